"""The result of scoring one exam."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rcaf_monai.config.base import Pooling
from rcaf_monai.evaluation.rule import Floats
from rcaf_monai.files import JsonObject, to_json_compatible
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Mask
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.nodule_result import NoduleResult
from rcaf_monai.inference.records import (
    ComponentRecord,
    ExamRecord,
    ExamRow,
    ExclusionRecord,
    FrameRecord,
    Status,
)

if TYPE_CHECKING:
    from rcaf_monai.inference.explanation import Explanation
    from rcaf_monai.quantitative.forest import SubtypeModel
    from rcaf_monai.quantitative.nodule import NoduleDescription


class ExcludedImage(NamedTuple):
    """An image or frame that was not scored."""

    name: str
    reason: str


@dataclass(frozen=True, eq=False)
class ExamFrame:
    """A frame of the exam, with the mask of all its nodules."""

    name: str
    frame: Frame
    mask: Mask
    area: ScanArea
    source: int
    """The index of its image among the exam's images."""
    number: int | None = None
    """Its number in a clip, from 1."""
    view: str = ""
    parenchyma: Mask | None = None
    path: Path | None = None
    """Its file; None for an array."""
    laterality: str = ""
    """`left`, `right`, `isthmus`, or empty if unknown."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The `Sample.columns` of its manifest row."""

    @property
    def file_key(self) -> Path | int:
        """A value that is equal for the frames of one file, even if several manifest rows name it."""
        return self.path or self.source


@dataclass(frozen=True, eq=False)
class ExamResult:
    """A probability of malignancy, or the reason why there is none.

    `nodule` and the properties of `explanation` are computed on first access.
    """

    status: Status
    reason: str = ""
    probability: float | None = None
    logit: float | None = None
    """The mean of the fold models' logits, before calibration."""
    decisions: Mapping[str, bool] = field(default_factory=dict)
    """Whether each threshold refers the exam. A `no_nodule` or `refused` exam is always referred."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    prevalence: float | None = None
    """The fraction of malignant exams that the probability and the thresholds assume."""
    fold_probabilities: tuple[float, ...] = ()
    frames: tuple[ExamFrame, ...] = ()
    attention: tuple[float, ...] = ()
    """The weight of each of `frames` in `probability`, averaged over the fold models."""
    nodules: tuple[NoduleResult, ...] = ()
    """Highest probability first."""
    pooling: Pooling = "nodule"
    """With `nodule`, `probability` is that of the first of `nodules`; with `exam`, it pools all frames."""
    left_out: tuple[tuple[str, str], ...] = ()
    """The name of each excluded image or frame, and the reason."""
    unfamiliar: bool | None = None
    """Whether every frame is out of distribution."""
    mask_source: str = ""
    notes: tuple[str, ...] = ()
    synthetic: bool = False
    explanation: "Explanation | None" = field(default=None, repr=False)
    subtype_model: "SubtypeModel | None" = field(default=None, repr=False)
    mean_features: Floats | None = field(default=None, repr=False)
    """The trunk's pooled features, averaged over the frames, out-of-distribution ones included: (C,)."""

    @property
    def spread(self) -> float | None:
        """The standard deviation of the fold models' probabilities."""
        return float(np.std(self.fold_probabilities)) if self.fold_probabilities else None

    @cached_property
    def nodule(self) -> "NoduleDescription | None":
        """Size, features and subtype votes of the scored nodule; None without a probability, or for boxes."""
        if self.status != "ok" or self.mask_source == "box":
            return None
        has_whole_masks = len(self.nodules) == 1 and all(
            np.array_equal(view.mask, view.frame.mask) for view in self.nodules[0].views
        )
        if self.nodules and (self.pooling == "nodule" or has_whole_masks):
            return self.nodules[0].description
        from rcaf_monai.quantitative.nodule import describe_nodule

        frames = [AnnotatedFrame(frame.frame, frame.mask, frame.parenchyma) for frame in self.frames]
        return describe_nodule(frames, [frame.view for frame in self.frames], self.subtype_model)

    def to_row(self) -> ExamRow:
        """Return the exam's result columns in `predictions.csv`."""
        return ExamRow(**{column.name: getattr(self, column.name) for column in fields(ExamRow)})

    def to_record(self) -> ExamRecord:
        """Return the content of the exam's JSON file, which has no pixel data."""
        return ExamRecord(
            status=self.status,
            reason=self.reason,
            synthetic=self.synthetic,
            probability=self.probability,
            logit=self.logit,
            prevalence=self.prevalence,
            thresholds=self.thresholds,
            decisions=self.decisions,
            fold_probabilities=self.fold_probabilities,
            spread=self.spread,
            unfamiliar=self.unfamiliar,
            mask_source=self.mask_source,
            notes=self.notes,
            frames=tuple(map(self._build_frame_record, range(len(self.attention)))),
            left_out=tuple(ExclusionRecord(name, reason) for name, reason in self.left_out),
            nodule=self.nodule,
            pooling=self.pooling,
            nodules=tuple(nodule.to_record() for nodule in self.nodules),
        )

    def to_dict(self) -> JsonObject:
        """Return `to_record()` in JSON's types."""
        content: JsonObject = to_json_compatible(self.to_record())
        return content

    def _build_frame_record(self, index: int) -> FrameRecord:
        assert self.explanation is not None
        components = tuple(
            ComponentRecord(component.probability, component.box, component.size)
            for component in self.explanation.outlines
            if component.frame == index
        )
        frame, lesion_weight = self.frames[index], self.explanation.lesion_shares[index]
        return FrameRecord(frame.name, frame.frame.spacing, self.attention[index], lesion_weight, components)


def format_refusal_reason(frame_reason: str) -> str:
    """Return the `reason` of an exam whose frames were all excluded.

    Args:
        frame_reason: why its first frame was excluded.
    """
    return f"no frame can be scored: {frame_reason}"
