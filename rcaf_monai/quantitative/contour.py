"""Conversion between masks and closed contours."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import find_contours

from rcaf_monai.imaging.frame import Mask, Spacing
from rcaf_monai.quantitative.morphology import find_bounding_window

Points = NDArray[np.float64]
"""(y, x) coordinates in mm, shape (point_count, 2). The last point of a contour connects to the first."""

_PADDING = 5
_MIN_POINT_COUNT = 16


def trace_contour(mask: Mask, spacing: Spacing) -> Points | None:
    """Return the longest 0.5-level contour of the blurred mask, or None if the mask is too thin to have one.

    Without the Gaussian blur of one pixel, the pixel grid makes a perimeter 5 to 9% too long.

    Args:
        mask: non-empty boolean mask, shape (rows, columns).
        spacing: mm between rows and between columns.
    """
    rows, columns = find_bounding_window(mask)
    blurred = ndimage.gaussian_filter(np.pad(mask[rows, columns], _PADDING).astype(float), 1, mode="constant")
    origin = rows.start - _PADDING, columns.start - _PADDING
    contours = [(contour[:-1] + origin) * spacing for contour in find_contours(blurred, 0.5)]
    return max(contours, key=compute_contour_length, default=None)


def compute_contour_length(contour: Points) -> float:
    """Return the length of a closed contour, in mm.

    Args:
        contour: (y, x) in mm, shape (point_count, 2).
    """
    return float(_compute_segment_lengths(contour).sum())


def resample_contour(contour: Points, step_mm: float) -> Points:
    """Return at least 16 points at equal arc length, starting at the top-most, then left-most, vertex.

    Args:
        contour: (y, x) in mm, shape (point_count, 2).
        step_mm: approximate arc length between two returned points.
    """
    y, x = contour.round(9).T
    contour = np.roll(contour, -np.lexsort((x, y))[0], axis=0)
    arc_lengths = np.concatenate([[0], _compute_segment_lengths(contour).cumsum()])
    point_count = max(_MIN_POINT_COUNT, round(arc_lengths[-1] / step_mm))
    positions = np.linspace(0, arc_lengths[-1], point_count, endpoint=False)
    return np.column_stack(
        [np.interp(positions, arc_lengths, np.append(axis, axis[0])) for axis in contour.T]
    )


def compute_normals(contour: Points, span: int) -> Points:
    """Return the unit normal at each point, shape (point_count, 2).

    Args:
        contour: (y, x) in mm, shape (point_count, 2).
        span: the normal at point k is perpendicular to the chord from point k - span to point k + span.
    """
    wrapped = np.concatenate([contour[-span:], contour, contour[:span]])
    chords = wrapped[2 * span :] - wrapped[: -2 * span]
    normals: Points = chords[:, ::-1] * (1, -1) / np.maximum(np.hypot(*chords.T), 1e-12)[:, None]
    return normals


def fill_contour(contour: Points, spacing: Spacing, shape: tuple[int, ...]) -> Mask:
    """Return the mask of the pixels whose centres are inside the contour, by the even-odd rule.

    Args:
        contour: (y, x) in mm, shape (point_count, 2).
        spacing: mm between rows and between columns.
        shape: (rows, columns) of the returned mask.
    """
    y, x = (contour / spacing).T
    next_y, next_x = np.roll(y, -1), np.roll(x, -1)
    rows = np.arange(shape[0])[:, None]
    row, segment = np.nonzero((y <= rows) != (next_y <= rows))
    crossing_x = x[segment] + (row - y[segment]) * (next_x - x)[segment] / (next_y - y)[segment]
    crossings = np.zeros((shape[0], shape[1] + 1), dtype=bool)
    np.logical_xor.at(crossings, (row, np.ceil(crossing_x).clip(0, shape[1]).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _compute_segment_lengths(contour: Points) -> NDArray[np.float64]:
    lengths: NDArray[np.float64] = np.hypot(*(np.roll(contour, -1, axis=0) - contour).T)
    return lengths
