"""Agreement of predicted masks with reference masks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage, spatial

from rcaf_monai.evaluation.bootstrap import Interval, compute_mean_interval
from rcaf_monai.imaging.frame import Mask, Spacing
from rcaf_monai.imaging.measurement import compute_diameter, compute_dice

_EIGHT_CONNECTIVITY = np.ones((3, 3), bool)
_UNIT_SPACING = (1.0, 1.0)


@dataclass(frozen=True)
class SegmentationMetrics:
    """One frame's columns of `overlap.csv`. Each is NaN where undefined; lengths in mm need a spacing."""

    has_nodule: bool
    found: bool
    """Whether the predicted mask has any pixel, correct or not."""
    dice: float = math.nan
    iou: float = math.nan
    hd95_px: float = math.nan
    hd95_mm: float = math.nan
    diameter_error_px: float = math.nan
    diameter_error_mm: float = math.nan
    diameter_error_percent: float = math.nan


@dataclass(frozen=True)
class SegmentationSummary:
    """The means of `SegmentationMetrics` over one split, as `metrics.json` holds them."""

    dice: Interval
    iou: Interval
    hd95_px: Interval
    hd95_mm: Interval
    diameter_error_px: Interval
    diameter_error_mm: Interval
    diameter_error_percent: Interval
    frames_with_nodule: int
    frames_left_blank: int
    """Frames with a nodule and an empty predicted mask."""
    nodule_free_frames: int
    nodule_free_frames_marked: int
    """Frames without a nodule whose predicted mask is not empty."""
    patients: int


def compute_segmentation_metrics(
    predicted: Mask, reference: Mask, spacing: Spacing | None = None
) -> SegmentationMetrics:
    """Score one frame. A frame without a nodule has no Dice; a missed nodule has Dice 0 and no HD95.

    Args:
        predicted: shape (height, width).
        reference: shape (height, width).
        spacing: mm between rows and between columns, if known.
    """
    if not reference.any():
        return SegmentationMetrics(has_nodule=False, found=bool(predicted.any()))
    nodule = _select_overlapping_component(reference, reference)
    matched = _select_overlapping_component(predicted, nodule)

    def compute_diameter_error(scale: Spacing) -> float:
        return abs(compute_diameter(matched, scale) - compute_diameter(nodule, scale))

    scale = spacing or _UNIT_SPACING
    return SegmentationMetrics(
        has_nodule=True,
        found=bool(predicted.any()),
        dice=compute_dice(predicted, reference),
        iou=int((predicted & reference).sum()) / int((predicted | reference).sum()),
        hd95_px=compute_hd95(predicted, reference, _UNIT_SPACING),
        hd95_mm=compute_hd95(predicted, reference, spacing) if spacing else math.nan,
        diameter_error_px=compute_diameter_error(_UNIT_SPACING),
        diameter_error_mm=compute_diameter_error(spacing) if spacing else math.nan,
        diameter_error_percent=compute_diameter_error(scale) / compute_diameter(nodule, scale) * 100,
    )


def summarize_segmentation(
    scores: Sequence[SegmentationMetrics],
    groups: Sequence[str],
    patient_count: int,
    resamples: int,
    seed: int,
) -> SegmentationSummary:
    """Return means over frames. Lengths in mm are given only if every frame with a nodule has a spacing.

    Args:
        scores: the metrics of each frame.
        groups: each frame's resampling unit: its patient, with any patient who shares a frame.
        patient_count: the number of patients.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    table = pd.DataFrame(scores)
    has_nodule, has_prediction = table.pop("has_nodule"), table.pop("found")
    if table["diameter_error_mm"][has_nodule].isna().any():
        table[["hd95_mm", "diameter_error_mm"]] = math.nan
    return SegmentationSummary(
        **{name: compute_mean_interval(table[name], groups, resamples, seed) for name in table},
        frames_with_nodule=int(has_nodule.sum()),
        frames_left_blank=int((has_nodule & ~has_prediction).sum()),
        nodule_free_frames=int((~has_nodule).sum()),
        nodule_free_frames_marked=int((~has_nodule & has_prediction).sum()),
        patients=patient_count,
    )


def compute_median_dice(scores: Sequence[SegmentationMetrics]) -> float:
    """Return the median Dice of the frames with a nodule.

    Args:
        scores: the metrics of each frame. At least one frame has a nodule.
    """
    return float(np.median([score.dice for score in scores if score.has_nodule]))


def compute_hd95(first: Mask, second: Mask, spacing: Spacing) -> float:
    """Return the larger directed 95th percentile of boundary distances, as MONAI does; NaN if one is empty.

    Args:
        first: shape (height, width).
        second: shape (height, width).
        spacing: the distance between rows and between columns, in the unit of the result.
    """
    if not (first.any() and second.any()):
        return math.nan
    first_points, second_points = _find_boundary(first) * spacing, _find_boundary(second) * spacing
    forward = spatial.KDTree(second_points).query(first_points)[0]
    backward = spatial.KDTree(first_points).query(second_points)[0]
    return float(max(np.percentile(forward, 95), np.percentile(backward, 95)))


def _find_boundary(mask: Mask) -> NDArray[np.intp]:
    return np.argwhere(mask & ~ndimage.binary_erosion(mask))


def _select_overlapping_component(mask: Mask, target: Mask) -> Mask:
    """Return the connected component of `mask` that overlaps `target` most; empty if none does."""
    labels, _ = ndimage.label(mask, _EIGHT_CONNECTIVITY)
    overlap = labels[target & mask]
    return labels == np.bincount(overlap).argmax() if overlap.size else np.zeros_like(mask)
