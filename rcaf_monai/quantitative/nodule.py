"""The description of one exam's nodule: size, features and, given a model, subtype votes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from rcaf_monai.imaging.frame import AnnotatedFrame, Mask, Spacing
from rcaf_monai.quantitative.dimensions import measure_dimensions
from rcaf_monai.quantitative.features import Measurement, measure_panes
from rcaf_monai.quantitative.forest import SubtypeModel
from rcaf_monai.quantitative.morphology import select_largest_component
from rcaf_monai.quantitative.settings import DEFAULTS
from rcaf_monai.quantitative.shape import NoduleSize
from rcaf_monai.quantitative.views import combine_views, get_pane_view

_PIXEL_SIZE_TOLERANCE_FACTOR = 1.1


@dataclass(frozen=True)
class NoduleDescription:
    """The `nodule` entry of an exam's JSON. Each value that is None has an entry in `reasons`."""

    size: dict[str, float] | None
    """The fields of `NoduleSize`, for the given mask with the largest diameter."""
    taller_than_wide: bool | None
    """Whether the given mask is taller than wide in the transverse view or, without one, in every view."""
    features: dict[str, float | None]
    """The 21 features under the lesion protocol."""
    subtype_votes: dict[str, float] | None
    """The fraction of trees that vote for each subtype, assuming malignancy. These are not probabilities."""
    subtype_model_synthetic: bool
    reasons: dict[str, str]
    warnings: tuple[str, ...]
    settings: dict[str, float]
    """The fields of the `FeatureSettings` that were used."""


def measure_nodule_size(mask: Mask | None, spacing: Spacing | None) -> NoduleSize | None:
    """Return the size of a mask's largest connected component, or None without a spacing or a nodule.

    Args:
        mask: the mask as given, not refined, shape (rows, columns).
        spacing: mm between rows and between columns.
    """
    if mask is None or spacing is None or not mask.any():
        return None
    return NoduleSize.measure_mask(select_largest_component(mask)[0], spacing)


def describe_nodule(
    frames: Sequence[AnnotatedFrame], views: Sequence[str], subtype_model: SubtypeModel | None = None
) -> NoduleDescription:
    """Describe one nodule from its frames. Each marked pane of a split screen counts as a frame.

    Args:
        frames: validated frames, not cropped or resized, each with a mask.
        views: `transverse`, `longitudinal` or an empty string for each frame.
        subtype_model: the model that votes. The features are measured with its settings.
    """
    settings = subtype_model.settings if subtype_model else DEFAULTS
    measurements, pane_views = [], []
    for frame, view in zip(frames, views, strict=True):
        panes = measure_panes(frame, settings)
        measurements += panes
        pane_views += [get_pane_view(view, len(panes))] * len(panes)
    means = combine_views([measurement.values for measurement in measurements], pane_views)
    features = {name: None if math.isnan(value) else value for name, value in means.items()}
    reasons = {name: _get_reason(name, measurements) for name, value in features.items() if value is None}
    warnings = [warning for measurement in measurements for warning in measurement.warnings]

    sizes = [measure_nodule_size(item.lesion.given_mask, item.lesion.known_spacing) for item in measurements]
    largest_size = max(filter(None, sizes), key=lambda size: size.diameter_mm, default=None)
    dimensions = measure_dimensions(frames, views)
    if largest_size is None:
        reasons["size"] = _get_reason("diameter_mm", measurements)
    if dimensions.taller_than_wide is None:
        reasons["taller_than_wide"] = dimensions.reasons["taller_than_wide"]
    if "aspect_ratio" not in reasons and "transverse" not in pane_views:
        warnings.append("no frame is marked transverse, so the aspect ratio is from frames of unknown view")

    votes = None
    if subtype_model is None:
        reasons["subtype_votes"] = "no subtype model was given"
    elif refusal_reason := _get_vote_refusal_reason(subtype_model, reasons):
        reasons["subtype_votes"] = refusal_reason
    else:
        votes = subtype_model.votes(features)
        warnings += _find_vote_warnings(subtype_model, reasons, measurements)
    return NoduleDescription(
        size=asdict(largest_size) if largest_size else None,
        taller_than_wide=dimensions.taller_than_wide,
        features=features,
        subtype_votes=votes,
        subtype_model_synthetic=bool(subtype_model and subtype_model.synthetic),
        reasons=reasons,
        warnings=tuple(dict.fromkeys(warnings)),
        settings=asdict(settings),
    )


def _get_reason(name: str, measurements: Sequence[Measurement]) -> str:
    """Return why `name` is missing. Only the aspect ratio can be missing although a frame has it."""
    reasons = [measurement.reasons[name] for measurement in measurements if name in measurement.reasons]
    return "; ".join(dict.fromkeys(reasons)) or "no frame is transverse"


def _get_vote_refusal_reason(model: SubtypeModel, reasons: Mapping[str, str]) -> str:
    if model.refuse and model.rejection_reason:
        return f"{model.rejection_reason}; --refuse False overrides this"
    missing_count = sum(name in reasons for name in model.forest.features)
    return (
        "most of the model's features are missing" if 2 * missing_count > len(model.forest.features) else ""
    )


def _find_vote_warnings(
    model: SubtypeModel, reasons: Mapping[str, str], measurements: Sequence[Measurement]
) -> Iterator[str]:
    if model.rejection_reason:
        yield f"{model.rejection_reason}, so its votes are meaningless"
    if model.chance_test is None:
        yield "the subtype model was not tested against chance, as its run's metrics.json is not beside it"
    if missing_features := [name for name in model.forest.features if name in reasons]:
        yield f"the subtype votes use training medians for {', '.join(missing_features)}"
    if model.pixel_mm:
        low, high = model.pixel_mm
        spacings = [measurement.lesion.known_spacing for measurement in measurements]
        sizes = [math.sqrt(math.prod(spacing)) for spacing in spacings if spacing]
        factor = _PIXEL_SIZE_TOLERANCE_FACTOR
        if any(not low / factor <= size <= high * factor for size in sizes):
            yield f"texture depends on pixel size, and the model was trained on {low:.3f} to {high:.3f} mm"
