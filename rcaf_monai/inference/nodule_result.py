"""The result for one nodule of an exam."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Mask
from rcaf_monai.imaging.panes import Pane
from rcaf_monai.inference.descriptors import Suggestion
from rcaf_monai.inference.records import NoduleRecord, ViewRecord
from rcaf_monai.quantitative.morphology import find_bounding_window
from rcaf_monai.tirads.descriptors import Descriptors, Shape
from rcaf_monai.tirads.findings import NO_FINDINGS, Findings
from rcaf_monai.tirads.management import Assessment, System, assess_nodule

if TYPE_CHECKING:
    from rcaf_monai.inference.result import ExamFrame
    from rcaf_monai.quantitative.dimensions import NoduleDimensions
    from rcaf_monai.quantitative.forest import SubtypeModel
    from rcaf_monai.quantitative.nodule import NoduleDescription


@dataclass(frozen=True, eq=False)
class NoduleView:
    """A nodule in one pane of one frame."""

    frame: "ExamFrame"
    frame_index: int
    """The index of `frame` in `ExamResult.frames`."""
    pane: Pane
    mask: Mask
    """This nodule in this pane alone, with the shape of the whole frame."""
    attention: float
    """Its weight in the nodule's probability."""

    def to_record(self) -> ViewRecord:
        """Return the view's entry in the exam's JSON file."""
        return ViewRecord(self.frame.name, self.pane.index, find_box_edges(self.mask), self.attention)


@dataclass(frozen=True, eq=False, kw_only=True)
class NoduleResult:
    """One nodule's probability, size and TI-RADS assessment. Measurements are computed on first access."""

    number: int
    """Its rank in the exam, from 1 for the highest probability."""
    lesion_id: str = ""
    laterality: str = ""
    """`left`, `right`, `isthmus`, or empty if unknown."""
    views: tuple[NoduleView, ...] = field(repr=False)
    probability: float
    logit: float
    decisions: Mapping[str, bool]
    """Whether each threshold refers this nodule."""
    fold_probabilities: tuple[float, ...] = ()
    findings: Findings = NO_FINDINGS
    """The descriptors and the size that were typed in the manifest."""
    suggestions: tuple[Suggestion, ...] = ()
    """The bundle's predictions for missing descriptors. They never enter `assessment`."""
    system: System = "acr"
    has_box_masks: bool = False
    """Whether the masks are boxes, which are not measured."""
    notes: tuple[str, ...] = ()
    """The warnings about which views and manifest rows belong to it."""
    subtype_model: "SubtypeModel | None" = field(default=None, repr=False)

    @cached_property
    def dimensions(self) -> "NoduleDimensions | None":
        """The measured axes, volume and taller-than-wide; None if the masks are boxes."""
        from rcaf_monai.quantitative.dimensions import measure_dimensions

        return None if self.has_box_masks else measure_dimensions(*self._build_frames())

    @cached_property
    def description(self) -> "NoduleDescription | None":
        """The 21 features and the subtype votes; None if the masks are boxes."""
        from rcaf_monai.quantitative.nodule import describe_nodule

        return None if self.has_box_masks else describe_nodule(*self._build_frames(), self.subtype_model)

    @property
    def diameter_mm(self) -> float | None:
        """The size that `assessment` uses: the typed one, or else the measured one."""
        return self.findings.size.diameter_mm or (self.dimensions.diameter_mm if self.dimensions else None)

    @property
    def descriptors(self) -> Descriptors:
        """The typed descriptors, with the measured shape where none was typed."""
        typed = self.findings.descriptors
        return replace(typed, shape=typed.shape or self._measured_shape)

    @property
    def assessment(self) -> Assessment:
        """Points, level and management, as ranges over the values of missing descriptors."""
        try:
            return assess_nodule(self.descriptors, self.diameter_mm, self.system)
        except InputError as error:
            consistent = replace(self.descriptors, echogenicity=None)
            assessment = assess_nodule(consistent, self.diameter_mm, self.system)
            return replace(assessment, warnings=(f"Echogenicity counts as missing: {error.single_line}",))

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences about ambiguous, invalid and inconsistent findings."""
        return (*self.notes, *self._find_finding_warnings(), *self.assessment.warnings)

    def to_record(self) -> NoduleRecord:
        """Return the nodule's entry in the exam's JSON file."""
        return NoduleRecord(
            number=self.number,
            laterality=self.laterality,
            probability=self.probability,
            logit=self.logit,
            decisions=self.decisions,
            views=tuple(view.to_record() for view in self.views),
            dimensions=self.dimensions,
            diameter_mm=self.diameter_mm,
            descriptors=self.descriptors.to_columns(),
            suggestions=self.suggestions,
            tirads=self.assessment.to_columns(),
            warnings=self.warnings,
            description=self.description,
        )

    @property
    def _measured_shape(self) -> Shape | None:
        if self.dimensions is None or self.dimensions.taller_than_wide is None:
            return None
        return Shape.TALLER_THAN_WIDE if self.dimensions.taller_than_wide else Shape.WIDER_THAN_TALL

    def _find_finding_warnings(self) -> Iterator[str]:
        for error in self.findings.errors:
            yield f"A typed value counts as missing: {error.single_line}"
        typed, measured = self.findings.descriptors.shape, self._measured_shape
        if typed and measured and (typed == Shape.TALLER_THAN_WIDE) != (measured == Shape.TALLER_THAN_WIDE):
            yield f"The typed shape, {typed}, is used, although the mask is {measured}."

    def _build_frames(self) -> tuple[list[AnnotatedFrame], list[str]]:
        """Return each frame once, with only this nodule in its mask, and its declared plane."""
        frames = list(dict.fromkeys(view.frame for view in self.views))
        masks = [np.logical_or.reduce([v.mask for v in self.views if v.frame is frame]) for frame in frames]
        annotated = [AnnotatedFrame(f.frame, m, f.parenchyma) for f, m in zip(frames, masks, strict=True)]
        return annotated, [frame.view for frame in frames]


def find_box_edges(mask: Mask) -> tuple[int, int, int, int]:
    """Return the top, left, bottom and right of a mask, in pixels; bottom and right are exclusive.

    Args:
        mask: a non-empty mask, shape (rows, columns).
    """
    rows, columns = find_bounding_window(mask)
    return int(rows.start), int(columns.start), int(rows.stop), int(columns.stop)
