"""The 21 features of one nodule in one frame."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Spacing
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.imaging.overlays import remove_overlays
from rcaf_monai.imaging.panes import Pane, split_annotated_frame
from rcaf_monai.quantitative import margin, shape, structure, texture
from rcaf_monai.quantitative.lesion import Lesion, UndefinedFeatureError
from rcaf_monai.quantitative.loading import load_nodule
from rcaf_monai.quantitative.morphology import select_largest_component
from rcaf_monai.quantitative.refine import refine_mask
from rcaf_monai.quantitative.settings import DEFAULTS, EXTRAS, FEATURES, FeatureSettings

_FEATURE_NAMES_BY_FUNCTION: dict[Callable[[Lesion], tuple[float, ...]], tuple[str, ...]] = {
    shape.measure_aspect_ratio: ("aspect_ratio",),
    shape.measure_size: ("height_mm", "width_mm", "diameter_mm", "area_mm2"),
    shape.measure_perimeter_ratio: ("perimeter_area_ratio",),
    shape.measure_circularity: ("circularity",),
    texture.measure_echogenicity: ("echogenicity_mean", "echogenicity_median"),
    texture.measure_heterogeneity: ("echogenicity_std",),
    texture.measure_entropy: ("entropy_mean", "entropy_std"),
    texture.measure_glcm: ("glcm_contrast", "glcm_correlation", "glcm_homogeneity", "glcm_energy"),
    margin.measure_gradient: ("gradient_mean", "gradient_std"),
    margin.measure_profile: ("profile_mean", "profile_std"),
    margin.measure_divergence: ("kl_divergence",),
    structure.measure_calcification: (
        "microcalc_density",
        "macrocalc_density",
        "calcified_area_pct",
        "peripheral_calc_count",
        "peripheral_calc_area_mm2",
    ),
    structure.measure_cystic_fraction: ("cystic_area_pct",),
    structure.measure_anechoic_fraction: ("anechoic_area_pct",),
}


@dataclass(frozen=True)
class Measurement:
    """The features of one frame, or of one pane of a split screen."""

    values: dict[str, float]
    """The 21 features, then the extras, by name. An undefined value is NaN."""
    reasons: dict[str, str]
    """The reason for each undefined value, by name."""
    warnings: tuple[str, ...]
    component_count: int
    """The number of connected components in the mask. The largest is measured."""
    refinement_dice: float
    """The Dice coefficient of the refined and the given mask; NaN if the mask was not refined."""
    lesion: Lesion
    """The regions that were measured, in the coordinates of `pane`."""
    pane: Pane
    other_panes: tuple["Measurement", ...] = ()
    """From `measure` and `measure_frame`: the measurements of the other panes that the mask marks."""

    def format_reasons(self) -> str:
        """Return the reasons in one line, each followed by the names of the values that it applies to."""
        names_by_reason = group_by_reason(self.reasons)
        return "; ".join(f"{reason}: {', '.join(names)}" for reason, names in names_by_reason.items())


def measure(
    pixels: ArrayLike,
    mask: ArrayLike,
    spacing: float | Spacing | None,
    parenchyma: ArrayLike | None = None,
    settings: FeatureSettings = DEFAULTS,
    *,
    orientation: str = "",
) -> Measurement:
    """Validate and measure a nodule on arrays. For a split screen, see `measure_frame`.

    Args:
        pixels: the frame, neither rescaled nor resized, shape (rows, columns) or (rows, columns, 3).
        mask: the nodule, shape (rows, columns). A closed contour is filled.
        spacing: mm between pixels, as one number or (rows, columns). With None, the features that need it
            are NaN.
        parenchyma: mask of the reference tissue, shape (rows, columns). With None, a ring around the nodule
            is used.
        settings: thresholds and distances. `FeatureSettings(refine=False)` measures the mask as given.
        orientation: one of `ORIENTATIONS`, for arrays whose rows are not depth from the skin down.

    Raises:
        InputError: if `rcaf features` would refuse the frame or the mask.
    """
    return measure_frame(load_nodule(np.asarray(pixels), mask, spacing, parenchyma, orientation), settings)


def measure_frame(nodule: AnnotatedFrame, settings: FeatureSettings = DEFAULTS) -> Measurement:
    """Measure a frame. Of a split screen, return the largest nodule's pane, with `other_panes` set.

    Args:
        nodule: a loaded and validated frame with its masks.
        settings: thresholds and distances.
    """
    largest, *others = sorted(measure_panes(nodule, settings), key=_compute_relative_area, reverse=True)
    if not others:
        return largest
    warning = f"the mask marks {len(others) + 1} panes; these values are of pane {largest.pane.number}"
    return replace(largest, warnings=(*largest.warnings, warning), other_panes=tuple(others))


def measure_panes(nodule: AnnotatedFrame, settings: FeatureSettings = DEFAULTS) -> list[Measurement]:
    """Measure the largest connected component in each pane that the mask marks, at the pane's spacing.

    Args:
        nodule: a loaded and validated frame with its masks.
        settings: thresholds and distances.
    """
    if not (panes := split_annotated_frame(nodule)):
        raise InputError("the mask is empty.", "Give a mask that marks the nodule.")
    return [_measure_pane(pane, cropped, settings) for pane, cropped in panes]


def _compute_relative_area(measurement: Measurement) -> float:
    """Return the given mask's area in mm², or in pixels if the frame has no spacing."""
    frame = measurement.pane.frame
    return int(measurement.lesion.given_mask.sum()) * math.prod(frame.spacing or (1, 1))


def _measure_pane(pane: Pane, nodule: AnnotatedFrame, settings: FeatureSettings) -> Measurement:
    if settings.remove_overlays:
        nodule = replace(nodule, frame=replace(nodule.frame, pixels=remove_overlays(nodule.frame.pixels)))
    frame = nodule.frame
    assert nodule.mask is not None
    given_mask, component_count = select_largest_component(nodule.mask)
    refined_mask = None
    if settings.refine and frame.spacing:
        refined_mask = refine_mask(frame.pixels, given_mask, frame.spacing, settings)
    lesion = Lesion.crop_frame(nodule, given_mask, refined_mask, settings)

    values, reasons = dict.fromkeys(FEATURES + EXTRAS, math.nan), {}
    for measure_values, names in _FEATURE_NAMES_BY_FUNCTION.items():
        try:
            values.update(zip(names, map(float, measure_values(lesion)), strict=True))
        except UndefinedFeatureError as error:
            reasons.update(dict.fromkeys(names, str(error)))
    warnings = tuple(_find_warnings(frame, lesion, component_count, is_refined=refined_mask is not None))
    refinement_dice = math.nan if refined_mask is None else compute_dice(given_mask, refined_mask)
    return Measurement(values, reasons, warnings, component_count, refinement_dice, lesion, pane)


def group_by_reason(reasons: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the feature names that have each reason.

    Args:
        reasons: the reason for each feature, by feature name.
    """
    return {reason: [name for name in reasons if reasons[name] == reason] for reason in reasons.values()}


def _find_warnings(frame: Frame, lesion: Lesion, component_count: int, is_refined: bool) -> Iterator[str]:
    if component_count > 1:
        yield "the mask has several connected components, and the largest was measured"
    if lesion.settings.refine and not is_refined:
        cause = "the result would be empty" if frame.spacing else "the pixel spacing is unknown"
        yield f"the mask was not refined, as {cause}"
    if not frame.spacing and lesion.parenchyma is not None:
        yield "the area of the reference region could not be checked"
    if frame.spacing and lesion.parenchyma is None and 2 * lesion.reference.sum() < lesion.ring.sum():
        yield "under half of the automatic reference ring has the grey level of tissue"
