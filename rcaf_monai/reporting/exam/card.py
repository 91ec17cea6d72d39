"""A nodule's card: its text and image, which the exam page, the DICOM results and Label all show."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from PIL import Image

from rcaf_monai.inference.nodule_result import NoduleResult, NoduleView
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.reporting.exam.close_up import draw_close_ups, select_card_views
from rcaf_monai.tirads.descriptors import Margin
from rcaf_monai.tirads.management import Recommendation, format_level, recommend_management

DECISION_THRESHOLD = "sensitivity"
"""The threshold of a card's one decision."""
_MANAGEMENT_TEXTS = {
    Recommendation.FNA: "FNA",
    Recommendation.FOLLOW_UP: "Follow-up",
    Recommendation.NONE: "No FNA",
    Recommendation.UNDETERMINED: "Undetermined",
}


class CardField(NamedTuple):
    """One line of a card."""

    label: str
    text: str
    is_key: bool = False
    """Whether to emphasize it."""


@dataclass(frozen=True, eq=False)
class NoduleCard:
    """What a clinician reads about one nodule."""

    nodule: NoduleResult
    title: str
    risk: str
    """The probability of malignancy, such as `78%`."""
    threshold: str
    """The sensitivity threshold, with as many decimal places as `risk`."""
    details: tuple[CardField, ...]
    """Size, TI-RADS and descriptors."""
    warnings: tuple[str, ...]

    @property
    def is_referred(self) -> bool:
        """The decision at the sensitivity threshold."""
        return self.nodule.decisions[DECISION_THRESHOLD]

    @property
    def decision(self) -> str:
        """`Refer` or `Do not refer`."""
        return format_decision(self.is_referred).capitalize()

    @property
    def fields(self) -> tuple[CardField, ...]:
        """The risk and the decision, then `details`."""
        decision = CardField("Model decision", f"{self.decision} (threshold {self.threshold})", is_key=True)
        return (CardField("Risk of malignancy", self.risk, is_key=True), decision, *self.details)

    @cached_property
    def key_views(self) -> tuple[NoduleView, ...]:
        """The one or two views in the image, from left to right."""
        return select_card_views(self.nodule.views)

    @property
    def key_view(self) -> NoduleView:
        """The view with the largest diameter."""
        return self.key_views[0]

    @property
    def caption(self) -> str:
        """The names of the frames shown. They can identify the patient, so `format_lines` omits them."""
        names = " and ".join(dict.fromkeys(view.frame.name for view in self.key_views))
        view_count = len(self.nodule.views)
        return names + f" ({len(self.key_views)} of {view_count} views)" * (view_count > len(self.key_views))

    def format_lines(self) -> list[str]:
        """Return the title, the fields and the warnings as plain text."""
        return [self.title, *(f"{field.label}: {field.text}" for field in self.fields), *self.warnings]

    def draw_image(self) -> Image.Image:
        """Return an RGB close-up of `key_views`, with the contour and the measured axes."""
        return draw_close_ups(self.key_views, with_axes=self.nodule.dimensions is not None)


def build_nodule_cards(result: ExamResult) -> list[NoduleCard]:
    """Return a card for each nodule, most suspicious first.

    Args:
        result: an exam's result. One without a probability has no card.
    """
    return [_build_card(nodule, result.thresholds[DECISION_THRESHOLD]) for nodule in result.nodules]


def format_exam_lines(result: ExamResult) -> list[str]:
    """Return the sentences that apply to all cards: `format_exam_warnings`, then `format_assumptions`.

    Args:
        result: an exam's result.
    """
    return [*format_exam_warnings(result), *format_assumptions(result)]


def format_exam_warnings(result: ExamResult) -> list[str]:
    """Return why there is no result, or else what the cards omit; then the result's notes.

    Args:
        result: an exam's result.
    """
    if result.probability is None:
        referred = " That is no sign of low risk: the exam counts as referred." if result.decisions else ""
        return [f"No probability: {result.reason.rstrip('.')}.{referred}", *result.notes]
    warnings = []
    is_referred = result.decisions[DECISION_THRESHOLD]
    if is_referred != any(nodule.decisions[DECISION_THRESHOLD] for nodule in result.nodules):
        risk, _ = format_risk(result.probability, result.thresholds[DECISION_THRESHOLD])
        warnings.append(
            f"With all frames pooled, the decision differs: {format_decision(is_referred)} ({risk})."
        )
    if result.left_out:
        warnings.append(f"Images or frames that were not scored: {len(result.left_out)}.")
    return [*warnings, *result.notes]


def format_assumptions(result: ExamResult) -> list[str]:
    """Return what the risks and decisions rest on; nothing for a result without a probability.

    Args:
        result: an exam's result.
    """
    if result.probability is None:
        return []
    return [
        f"Risks assume that {result.prevalence:.1%} of exams are malignant. Decisions are at the model's "
        f"sensitivity threshold, and independent of TI-RADS."
        + " The model drew the contours: check them."
        * (result.mask_source == "predicted")
    ]


def format_decision(is_referred: bool) -> str:
    """Return `refer` or `do not refer`.

    Args:
        is_referred: whether the probability reaches the threshold.
    """
    return "refer" if is_referred else "do not refer"


def format_risk(probability: float, threshold: float) -> tuple[str, str]:
    """Return both in whole percent, or with up to two decimal places if that tells them apart.

    Args:
        probability: in [0, 1]. It is never rounded to 0% or 100%.
        threshold: in [0, 1].
    """
    pairs = [(_format_percent(probability, n), _format_percent(threshold, n)) for n in range(3)]
    return next((pair for pair in pairs if pair[0] != pair[1]), pairs[0])


def _format_percent(fraction: float, digits: int) -> str:
    step = 10 ** -(digits + 2)
    prefix = "<" if fraction < step else ">" if fraction > 1 - step else ""
    return f"{prefix}{min(max(fraction, step), 1 - step):.{digits}%}"


def _build_card(nodule: NoduleResult, threshold: float) -> NoduleCard:
    names = f"Nodule {nodule.number}", nodule.laterality, nodule.lesion_id and f"lesion {nodule.lesion_id}"
    details = (*_build_size_fields(nodule), *_build_tirads_fields(nodule), *_build_descriptor_fields(nodule))
    risk, threshold_text = format_risk(nodule.probability, threshold)
    return NoduleCard(nodule, ", ".join(filter(None, names)), risk, threshold_text, details, nodule.warnings)


def _build_size_fields(nodule: NoduleResult) -> Iterator[CardField]:
    dimensions, diameter_mm = nodule.dimensions, nodule.diameter_mm
    if diameter_mm is None:
        reason = dimensions.reasons["diameter_mm"] if dimensions else "the masks are boxes"
        yield CardField("Size", f"Not measured: {reason}")
        return
    # 14.96 mm must not read as 15.0 mm beside a recommendation that changes at 15 mm.
    levels, system = range(nodule.assessment.level_min, nodule.assessment.level_max + 1), nodule.system
    recommendations = [recommend_management(levels, round(diameter_mm, n), system) for n in (1, 2, 6)]
    digits = (1, 2, 6)[recommendations.index(recommendations[-1])]
    source = "as entered" if nodule.findings.size.diameter_mm else "largest diameter"
    yield CardField("Size", f"{diameter_mm:.{digits}f} mm ({source})", is_key=True)
    if dimensions:
        lengths = {
            "height": dimensions.height_mm,
            "width": dimensions.width_mm,
            "length": dimensions.length_mm,
        }
        if axes := ", ".join(f"{name} {length:.1f}" for name, length in lengths.items() if length):
            volume = f"; {dimensions.volume_ml:.2f} ml" if dimensions.volume_ml else ""
            yield CardField("Measured", f"{axes} mm{volume}")


def _build_tirads_fields(nodule: NoduleResult) -> Iterator[CardField]:
    assessment = nodule.assessment
    levels = (
        format_level(level, assessment.system) for level in (assessment.level_min, assessment.level_max)
    )
    text = _format_range(*levels)
    if assessment.points_min is not None:
        text += f" ({_format_range(str(assessment.points_min), str(assessment.points_max))} points)"
    yield CardField("ACR TI-RADS" if assessment.system == "acr" else "EU-TIRADS", text, is_key=True)
    yield CardField("TI-RADS advice", _MANAGEMENT_TEXTS[assessment.recommendation])


def _build_descriptor_fields(nodule: NoduleResult) -> Iterator[CardField]:
    descriptors = nodule.descriptors
    templates = {"margin": "{} margin", "foci": "foci: {}"}
    if nodule.findings.descriptors.shape is None:
        templates["shape"] = "{} (measured)"
    texts = [
        f"{name} {text}" if text == Margin.INDETERMINATE else templates.get(name, "{}").format(text)
        for name, text in descriptors.to_columns().items()
        if name not in descriptors.missing_names
    ]
    if texts:
        yield CardField("Descriptors", "; ".join(texts))
    if descriptors.missing_names:
        yield CardField("Not entered", ", ".join(descriptors.missing_names))
    reasons = nodule.dimensions.reasons if nodule.dimensions and descriptors.shape is None else {}
    if reasons.get("taller_than_wide") not in (None, reasons.get("diameter_mm")):
        yield CardField("Shape", f"Not measured: {reasons['taller_than_wide']}")
    if nodule.suggestions:
        suggestions = "; ".join(suggestion.text for suggestion in nodule.suggestions)
        yield CardField("Suggested", f"{suggestions} (by the model; not in the points)")


def _format_range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
