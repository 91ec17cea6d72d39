"""The training history that a report plots."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EpochRecord:
    """One epoch of one fold model."""

    fold: int
    stage: int
    """1 with the encoder frozen, 2 with its last layers trainable."""
    epoch: int
    loss: float
    """The mean training loss."""
    validation_auc: float | None
    """None or NaN without a validation split."""
    is_selected: bool
    """Whether the stage kept this epoch's weights."""
