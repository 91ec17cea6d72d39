"""The segmenter's `metrics.json`, and the input of its report and case page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.evaluation.segmentation import SegmentationMetrics, SegmentationSummary
from rcaf_monai.files import parse_dataclass, to_json_compatible
from rcaf_monai.training.segmentation.dataset import SegmentationCase

METRICS_FORMAT = 1
_TRAINING_FIELDS = ("synthetic", "patients", "frames", "steps", "parameters")

ScoredCase = tuple[SegmentationCase, SegmentationMetrics]


@dataclass(frozen=True)
class SegmenterMetrics:
    """The `metrics.json` of `rcaf train_segmenter`."""

    synthetic: bool
    training: Mapping[str, int]
    """`synthetic`, and the number of training `patients`, `frames`, `steps` and `parameters`."""
    splits: Mapping[str, SegmentationSummary]
    """Under `test` or `validation`; empty if no patient was held out."""

    @classmethod
    def from_metadata(cls, model: SegmenterMetadata) -> Self:
        """Return the content of the file.

        Args:
            model: the metadata of the run's bundle.
        """
        training = {name: getattr(model, name) for name in _TRAINING_FIELDS}
        splits = {
            split: parse_dataclass(SegmentationSummary, summary)
            for split, summary in to_json_compatible(model.metrics).items()
        }
        return cls(model.synthetic, training, splits)

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the file, which has each split at its top level."""
        return {
            "format": METRICS_FORMAT,
            "synthetic": self.synthetic,
            "training": self.training,
            **self.splits,
        }


@dataclass(frozen=True)
class SegmenterReport:
    """A run of `rcaf train_segmenter`."""

    cohort: Cohort
    model: SegmenterMetadata
    settings: Mapping[str, object]
    """Values by option name, among them those that `format_training_text` reads."""
    losses: Sequence[float]
    """The training loss of each step."""
    scored_cases: Sequence[ScoredCase]
    """The held-out frames."""

    @property
    def summaries(self) -> Mapping[str, SegmentationSummary]:
        """The metrics of each held-out split."""
        return SegmenterMetrics.from_metadata(self.model).splits
