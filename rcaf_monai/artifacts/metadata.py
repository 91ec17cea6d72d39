"""The `rcaf` section of a bundle's `configs/metadata.json`. The field names are the stored keys."""

from dataclasses import dataclass, field
from typing import Literal

from rcaf_monai.config.base import Pooling
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.segmentation import SegmentationSummary

BUNDLE_FORMAT = 1


@dataclass(frozen=True)
class PrecisionCheck:
    """How far a reduced precision moved the results from float32, on development exams."""

    exams: int
    probability: float
    """The largest absolute change of a probability."""
    roc_auc: float
    """The absolute change of the ROC-AUC."""
    passed: bool


@dataclass(frozen=True)
class RecalibrationRecord:
    """The origin of a bundle that `rcaf recalibrate` wrote."""

    source_model_id: str
    """The bundle that was recalibrated."""
    trained_model_id: str
    """The bundle that training exported. It differs from the source after a second recalibration."""
    sensitivity: float
    """The target of the sensitivity threshold."""


@dataclass(frozen=True, kw_only=True)
class BundleMetadata:
    """What every kind of bundle records."""

    format: int = BUNDLE_FORMAT
    model_id: str = ""
    """Set when the bundle is saved: the first 12 hexadecimal digits of the SHA-256 of `models/model.pt`.
    That of a recalibrated bundle also covers its origin, thresholds and out-of-distribution detector."""
    synthetic: bool
    """Whether the model was trained on phantoms."""
    parameters: int


@dataclass(frozen=True, kw_only=True)
class ClassifierMetadata(BundleMetadata):
    """A classifier's calibration, and the inputs and precisions that it is valid for."""

    kind: Literal["classifier"] = "classifier"
    rule: DecisionRule
    mask_sources: tuple[str, ...]
    has_segmenter: bool
    body_parts: tuple[str, ...]
    """The DICOM body parts that it accepts."""
    precisions: tuple[str, ...]
    """The reduced precisions that passed their check, fastest first."""
    precision_checks: dict[str, PrecisionCheck]
    flops_per_frame: int
    recalibration: RecalibrationRecord | None = None
    given_mask_rule: DecisionRule | None = None
    """The calibration for given masks, if `rule` is that for the segmenter's and the bundle accepts both."""
    pooling: Pooling = "exam"
    """How the logits that were calibrated were pooled. Release 0.1.0 stored none, and pooled whole exams."""

    @property
    def is_informative(self) -> bool:
        """False if the calibration for either kind of mask rejects the model."""
        return all(rule.is_informative for rule in (self.rule, self.given_mask_rule) if rule)

    def get_rule(self, mask_source: str) -> DecisionRule:
        """Return the calibration that is valid for a kind of mask.

        Args:
            mask_source: one of `mask_sources`.
        """
        return self.rule if mask_source == "predicted" else self.given_mask_rule or self.rule


@dataclass(frozen=True, kw_only=True)
class SegmenterMetadata(BundleMetadata):
    """The size of a segmenter's training set and schedule, and its accuracy."""

    kind: Literal["segmenter"] = "segmenter"
    patients: int
    frames: int
    steps: int
    metrics: dict[str, SegmentationSummary] = field(default_factory=dict)
    """The segmentation summary of each held-out split."""
