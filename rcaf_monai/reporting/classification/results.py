"""The input of a classifier's report, case page and model card."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rcaf_monai.artifacts.metadata import ClassifierMetadata
from rcaf_monai.evaluation.analysis import CohortAnalysis
from rcaf_monai.evaluation.history import EpochRecord


@dataclass(frozen=True)
class ClassificationReport:
    """A training or evaluation run. An evaluation has no `model`, `methods` or `history`.

    `methods` and `warnings` are published as given, so they must hold no id, file name or manifest text.
    """

    analysis: CohortAnalysis
    settings: Mapping[str, object]
    """Values by option name."""
    model: ClassifierMetadata | None = None
    methods: Sequence[str] = ()
    """Paragraphs on preprocessing, the network and its training."""
    history: Sequence[EpochRecord] = ()
    """Every epoch of every fold, in order."""
    warnings: Sequence[str] = ()
    target_sensitivity: float | None = None
    """In an evaluation, the sensitivity that the bundle's threshold was chosen for."""
