"""Correcting a mask by clicks, with a segmenter that takes no prompt.

A foreground click selects the segmenter's field of view: the logits of the whole scan are averaged with those
of windows around the click, in which competing structures are absent and a small nodule is large.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Frame, Mask
from rcaf_monai.imaging.panes import find_panes
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.quantitative.morphology import label_components

Point = tuple[int, int]
"""The (row, column) of a pixel."""

WINDOW_FRACTIONS = (0.3, 0.45, 0.65)
"""The sides of the windows, as fractions of the scan's side, which is the square root of its area."""
THRESHOLD_FRACTION = 1 / 3
"""The threshold of a clicked region, as a fraction of the logit at the click."""
MIN_LOGIT_MARGIN = 2.0
"""The minimum difference between the logit at the click and the threshold."""
MAX_UNCERTAIN_RADIUS = 0.25
"""The maximum radius of a region whose logit at the click is negative, as a fraction of the scan's side."""
_MIN_PROBABILITY = 1e-6


def apply_clicks(
    outliner: Outliner, frame: Frame, mask: Mask, foreground: Sequence[Point], background: Sequence[Point]
) -> Mask:
    """Return a mask that contains every foreground click and no background click.

    Each connected component under a click is removed, and each foreground click adds the nodule around it,
    however low its probability. All other components are kept.

    Args:
        outliner: the segmenter.
        frame: an uncropped frame.
        mask: the mask to correct, with the frame's shape.
        foreground: pixels of the frame that are inside a nodule.
        background: pixels of the frame that are outside all nodules. One that lies in the region of a
            foreground click cuts that region halfway between the two.

    Raises:
        InputError: a foreground click is outside the scan area.
    """
    labels, _ = label_components(mask)
    corrected = mask & ~np.isin(labels, [labels[point] for point in (*foreground, *background)])
    for point in foreground:
        region = segment_clicked_nodule(outliner, frame, point)
        for other in background:
            if region[other]:
                region &= _compute_distances(mask.shape, point) < _compute_distances(mask.shape, other)
        corrected |= _select_component(region, point)
    return corrected


def segment_clicked_nodule(outliner: Outliner, frame: Frame, point: Point) -> Mask:
    """Return one connected component that contains a pixel, within its pane and with the frame's shape.

    Args:
        outliner: the segmenter.
        frame: an uncropped frame.
        point: the clicked pixel.

    Raises:
        InputError: the pixel is outside the scan area.
    """
    for pane in find_panes(frame):
        area: ScanArea = outliner.resize({"image": pane.frame.pixels})["area"]
        scan_mask = area.crop(np.ones(area.shape, bool))
        if pane.paste(area.paste(scan_mask))[point]:
            row, column = (point[axis] - pane.box[axis].start - area.box[axis].start for axis in (0, 1))
            logits = _compute_mean_logits(outliner, pane.frame, area, (row, column))
            region = _select_component(_threshold_logits(logits, (row, column)) & scan_mask, (row, column))
            return pane.paste(area.paste(ndimage.binary_fill_holes(region)))
    raise InputError(
        f"the click at row {point[0]}, column {point[1]} is outside the scan area.",
        "Delete that point, and click inside the nodule.",
    )


def _compute_mean_logits(
    outliner: Outliner, frame: Frame, area: ScanArea, point: Point
) -> NDArray[np.float64]:
    """Return the scan's logits, each averaged over the windows that contain it. `point` indexes the scan."""
    total, window_count = np.zeros(area.shape), np.zeros(area.shape)
    for window in (area, *(_build_window(area, point, fraction) for fraction in WINDOW_FRACTIONS)):
        probabilities = _predict_window(outliner, frame, window).clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
        total[window.box] += special.logit(probabilities)
        window_count[window.box] += 1
    return total[area.box] / window_count[area.box]


def _build_window(area: ScanArea, point: Point, side_fraction: float) -> ScanArea:
    """Return a square around a pixel of the scan, shifted and clipped to lie inside `area`."""
    lengths = [span.stop - span.start for span in area.box]
    side = math.ceil(side_fraction * math.sqrt(math.prod(lengths)))
    starts = [
        max(0, min(index - side // 2, length - side)) for index, length in zip(point, lengths, strict=True)
    ]
    rows, columns = (
        slice(span.start + start, min(span.start + start + side, span.stop))
        for span, start in zip(area.box, starts, strict=True)
    )
    blank = None if area.blank is None else area.paste(area.blank)[rows, columns]
    return ScanArea(area.shape, (rows, columns), blank)


def _predict_window(outliner: Outliner, frame: Frame, window: ScanArea) -> NDArray[np.float32]:
    """Return the probabilities inside `window`, when the network sees nothing else."""
    zoomed = replace(
        outliner, resize=lambda data: outliner.resize({**data, "area": window}), split_panes=False
    )
    return zoomed.predict_probabilities(frame)[window.box]


def _threshold_logits(logits: NDArray[np.float64], point: Point) -> Mask:
    """Threshold relative to the click. Where the segmenter disagrees, a distance penalty stops leakage."""
    click_logit = logits[point]
    if click_logit < 0:
        distances = _compute_distances(logits.shape, point) / (MAX_UNCERTAIN_RADIUS * math.sqrt(logits.size))
        logits = np.minimum(logits, click_logit + MIN_LOGIT_MARGIN) - 2 * MIN_LOGIT_MARGIN * distances
    mask: Mask = logits > min(THRESHOLD_FRACTION * click_logit, click_logit - MIN_LOGIT_MARGIN)
    return mask


def _select_component(mask: Mask, point: Point) -> Mask:
    labels, _ = label_components(mask)
    component: Mask = mask & (labels == labels[point])
    return component


def _compute_distances(shape: tuple[int, ...], point: Point) -> NDArray[np.float64]:
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    distances: NDArray[np.float64] = np.hypot(rows - point[0], columns - point[1])
    return distances
