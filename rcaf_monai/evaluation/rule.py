"""From a logit to a probability and to decisions. Imports NumPy only, since prediction imports it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Booleans = NDArray[np.bool_]

REJECTION_SENTENCE = "Do not use this model."
"""Ends the note on an uninformative model. Stored rules are recognised by it, so it must not change."""


@dataclass(frozen=True)
class DecisionRule:
    """Calibration (Eq. 10, with an intercept) and thresholds, frozen before any test exam is scored."""

    temperature: float
    intercept: float
    thresholds: Mapping[str, float]
    """The probability at or above which an exam is referred, under `default`, `youden` and `sensitivity`."""
    prevalence: float
    """The malignant fraction of the exams that the rule was fitted on."""
    notes: tuple[str, ...] = ()

    @property
    def is_informative(self) -> bool:
        """False if calibration found that higher logits are not more often malignant."""
        return not any(REJECTION_SENTENCE in note for note in self.notes)

    def compute_probability(self, logits: ArrayLike) -> Floats:
        """Return sigmoid(logit / temperature + intercept).

        Args:
            logits: of any shape. NaN marks an unscored exam, and stays NaN.
        """
        return compute_sigmoid(np.asarray(logits, float) / self.temperature + self.intercept)

    def apply_thresholds(self, probabilities: ArrayLike) -> dict[str, Booleans]:
        """Return whether each exam is referred, by threshold name.

        Args:
            probabilities: of any shape. NaN marks an unscored exam, which is always referred.
        """
        values = np.asarray(probabilities, float)
        return {name: np.isnan(values) | (values >= threshold) for name, threshold in self.thresholds.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the rule in JSON types."""
        return asdict(self) | {"notes": list(self.notes)}

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "DecisionRule":
        """Return a stored rule.

        Args:
            content: the result of `to_dict`.
        """
        return cls(**{**content, "notes": tuple(content["notes"])})


def shift_prevalence(probability: ArrayLike, source: float, target: float) -> Floats:
    """Return probabilities adjusted to another prevalence by Bayes' rule.

    Args:
        probability: calibrated probabilities, of any shape.
        source: the prevalence that they are calibrated at, in (0, 1).
        target: the prevalence of the new population, in (0, 1).
    """
    values = np.asarray(probability, float)
    scaled = values * (target / source)
    shifted: Floats = scaled / (scaled + (1 - values) * (1 - target) / (1 - source))
    return shifted


def compute_sigmoid(logits: Floats) -> Floats:
    """Return the logistic function, without overflow.

    Args:
        logits: of any shape.
    """
    exponential = np.exp(-np.abs(logits))
    probabilities: Floats = np.where(logits >= 0, 1, exponential) / (1 + exponential)
    return probabilities
