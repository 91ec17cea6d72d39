"""Locate the seam between two side-by-side views, from the pixels alone.

The beam's width correlates neighbouring columns of one view. At a seam that correlation vanishes, and the
grey level steps at most depths. Views may also be separated by a gutter without speckle. See docs/panes.md.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.echoes import MIN_TEXT_LEVEL, NOISE_LEVEL
from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.scan_area import find_scan_area

Levels = NDArray[np.float32]

MIN_SCAN_SIDE = 96
"""The minimum rows and columns of a scan with two panes."""
MAX_SCAN_ROWS = 450
"""A scan with more rows is subsampled, so that the distances below hold at any resolution."""
MIN_PANE_FRACTION = 1 / 3
"""The minimum width of a pane, as a fraction of the scan's."""
MAX_CORRELATION_RATIO = 0.5
"""The maximum correlation of speckle across a seam, relative to the median of nearby columns."""
MIN_STEP_FRACTION = 0.5
"""The minimum fraction of depth bands in which the step at a seam exceeds four nearby ones; 0.2 by chance."""
MIN_MISMATCH_RATIO = 1.6
"""The minimum grey-level difference across a seam, relative to that over the same distance beside it."""
MAX_GUTTER_ENERGY = 0.5
"""The maximum speckle energy of a gutter's column, relative to the tissue; JPEG ringing adds some."""
MAX_LINE_WIDTH = 5
"""The maximum width of a bright line drawn over one view, in columns. Any other gutter is a seam."""
BAND_HEIGHT = 6
"""The number of rows that are averaged into a depth band."""
_CONTEXT_RADIUS = 10


def find_seam(pixels: Pixels) -> int | None:
    """Return the first column of the right-hand view, or None if the frame shows one view.

    Args:
        pixels: 8-bit grey levels of an uncropped frame, shape (rows, columns).
    """
    rows, columns = find_scan_area(pixels).box
    stride = -(-(rows.stop - rows.start) // MAX_SCAN_ROWS)
    scan = pixels[rows, columns][::stride, ::stride].astype(np.float32)
    if min(scan.shape) < MIN_SCAN_SIDE:
        return None
    gradient = scan[2:] - scan[:-2]
    speckle = gradient / (np.abs(gradient) + NOISE_LEVEL)  # saturates, so bright layers do not dominate
    energy = np.square(speckle).mean(0) + 1e-6
    bands = scan[: len(scan) // BAND_HEIGHT * BAND_HEIGHT].reshape(-1, BAND_HEIGHT, scan.shape[1]).mean(1)
    margin = int(MIN_PANE_FRACTION * scan.shape[1])
    candidates = np.arange(margin, scan.shape[1] - margin)
    column = _find_gutter(energy, bands, candidates) or _find_discontinuity(
        speckle, energy, bands, candidates
    )
    if column is None:
        return None
    # The seam is the boundary with the largest step among those that the subsampled column covers.
    start = columns.start + (column - 1) * stride
    steps = np.abs(np.diff(pixels[rows, start : start + 2 * stride + 1].astype(np.int16))).sum(0)
    return int(start + steps.argmax() + 1)


def _find_gutter(energy: Levels, bands: Levels, candidates: NDArray[np.intp]) -> int | None:
    """Return the centre of a run of constant columns, unless it is a line drawn over one view."""
    tissue_energy = min(np.median(energy[: candidates[0]]), np.median(energy[candidates[-1] :]))
    columns = candidates[energy[candidates] <= MAX_GUTTER_ENERGY * tissue_energy]
    if not len(columns):
        return None
    # A shadow lies under tissue, whereas a gutter is constant from the skin down.
    deviations = np.abs(bands[:, columns] - np.median(bands[:, columns], axis=0))
    columns = columns[np.quantile(deviations, 0.97, axis=0) <= NOISE_LEVEL]
    run = max(np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1), key=len)
    if not len(run):
        return None
    first, last = int(run[0]), int(run[-1])
    is_line = len(run) <= MAX_LINE_WIDTH and bands[:, run].mean() >= MIN_TEXT_LEVEL
    return None if is_line and not _is_mismatched(bands, first - 2, last + 2) else (first + last + 1) // 2


def _find_discontinuity(
    speckle: Levels, energy: Levels, bands: Levels, candidates: NDArray[np.intp]
) -> int | None:
    """Return the column across which the speckle is uncorrelated and the grey level steps."""
    # Entry i compares the columns on either side of column i + 1, which may blend both views.
    correlation = (speckle[:, :-2] * speckle[:, 2:]).mean(0) / np.sqrt(energy[:-2] * energy[2:])
    context = sliding_window_view(correlation, 2 * _CONTEXT_RADIUS + 1)[candidates - 1 - _CONTEXT_RADIUS]
    ratios = correlation[candidates - 1] / np.maximum(np.median(context, axis=1), 0.1)
    # With few bands, the fraction must still be 4.5 binomial standard deviations above chance.
    min_step_fraction = max(MIN_STEP_FRACTION, 0.2 + 4.5 * 0.4 / len(bands) ** 0.5)
    for column in candidates[ratios <= MAX_CORRELATION_RATIO].tolist():
        steps = _compute_differences(bands, column - 1, column + 1, (0, -5, -3, 3, 5))
        is_step = (steps[:, 0] > steps[:, 1:].max(1)).mean() >= min_step_fraction
        if is_step and _is_mismatched(bands, column - 3, column + 3):
            return int(column)
    return None


def _is_mismatched(bands: Levels, left: int, right: int) -> bool:
    """Return whether two columns differ more than nearby pairs do, unlike those beside a caliper's line."""
    distances = range(right - left + 1, right - left + 11, 3)
    offsets = (0, *distances, *(-distance for distance in distances))
    without_lines = ndimage.grey_opening(bands, size=(1, MAX_LINE_WIDTH + 2))
    differences = np.sqrt(1 + _compute_differences(without_lines, left, right, offsets))
    return bool(differences[:, 0].mean() ** 2 > MIN_MISMATCH_RATIO * differences[:, 1:].mean() ** 2)


def _compute_differences(bands: Levels, left: int, right: int, offsets: tuple[int, ...]) -> Levels:
    """Return the absolute difference of two columns at each offset, shape (bands, offsets)."""
    differences: Levels = np.abs(bands[:, np.add(right, offsets)] - bands[:, np.add(left, offsets)])
    return differences
