"""Binary morphology with distances in millimetres, for square and non-square pixels."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Spacing

Window = tuple[slice, slice]
"""A range of rows and a range of columns."""
TOLERANCE = 1e-9
"""Absorbs rounding error where a length or an area equals its threshold."""

_EXTRA_MARGIN_PIXELS = 4


def make_disc(radius_mm: float, spacing: Spacing) -> Mask:
    """Return the footprint of the pixel offsets within `radius_mm` of its centre. Both sides are odd.

    Args:
        radius_mm: radius of the disc.
        spacing: mm between rows and between columns.
    """
    limit = radius_mm + TOLERANCE
    y, x = (np.arange(-int(limit / step), int(limit / step) + 1) * step for step in spacing)
    disc: Mask = np.hypot(y[:, None], x) <= limit
    return disc


def dilate_by_disc(mask: Mask, radius_mm: float, spacing: Spacing) -> Mask:
    """Return the dilation of a mask by `make_disc(radius_mm, spacing)`.

    The disc is decomposed into horizontal runs: the mask is widened one pixel at a time and combined at each
    row offset. The cost is linear in the radius; that of `ndimage.binary_dilation` is quadratic.

    Args:
        mask: boolean mask, shape (rows, columns).
        radius_mm: radius of the disc.
        spacing: mm between rows and between columns.
    """
    half_widths = make_disc(radius_mm, spacing).sum(axis=1) // 2
    row_count, column_count = mask.shape
    stride = column_count + half_widths.max()  # Padding between rows makes each shift one contiguous slice.
    flat_mask = np.pad(mask, [(0, 0), (0, half_widths.max())]).ravel()
    widened, dilated, applied_half_width = flat_mask.copy(), flat_mask.copy(), 0
    for row_offset, half_width in zip(range(len(half_widths) // 2, -1, -1), half_widths, strict=False):
        for shift in range(applied_half_width + 1, half_width + 1):
            _merge_shifted_copies(widened, flat_mask, shift)
        _merge_shifted_copies(dilated, widened, row_offset * stride)
        applied_half_width = half_width
    return dilated.reshape(row_count, stride)[:, :column_count].copy()


def _merge_shifted_copies(target: Mask, source: Mask, shift: int) -> None:
    """OR `source`, shifted by `shift` in each direction, into `target`."""
    overlap = max(len(source) - shift, 0)
    target[shift:] |= source[:overlap]
    target[:overlap] |= source[shift:]


def erode_by_disc(mask: Mask, radius_mm: float, spacing: Spacing) -> Mask:
    """Return the erosion of a mask by a disc. Pixels outside the array count as background.

    Args:
        mask: boolean mask, shape (rows, columns).
        radius_mm: radius of the disc.
        spacing: mm between rows and between columns.
    """
    eroded = np.zeros_like(mask)
    if mask.any():
        window = find_bounding_window(mask)
        eroded[window] = ~dilate_by_disc(~np.pad(mask[window], 1), radius_mm, spacing)[1:-1, 1:-1]
    return eroded


def open_by_disc(mask: Mask, radius_mm: float, spacing: Spacing) -> Mask:
    """Return the morphological opening of a mask by a disc.

    Args:
        mask: boolean mask, shape (rows, columns).
        radius_mm: radius of the disc.
        spacing: mm between rows and between columns.
    """
    opened = erode_by_disc(mask, radius_mm, spacing)
    if opened.any():
        window = find_bounding_window(opened, compute_pixel_radius(radius_mm, spacing))
        opened[window] = dilate_by_disc(opened[window], radius_mm, spacing)
    return opened


def compute_boundary_band(mask: Mask, radius_mm: float, spacing: Spacing) -> Mask:
    """Return the dilation minus the erosion of a mask: the pixels near its boundary, on both sides.

    Args:
        mask: boolean mask, shape (rows, columns).
        radius_mm: half the width of the band.
        spacing: mm between rows and between columns.
    """
    return dilate_by_disc(mask, radius_mm, spacing) & ~erode_by_disc(mask, radius_mm, spacing)


def find_bounding_window(mask: Mask, margin: tuple[int, int] = (0, 0)) -> Window:
    """Return the bounding box of a mask, extended by `margin` and clipped to the array.

    Args:
        mask: non-empty boolean mask, shape (rows, columns).
        margin: rows and columns to add on each side.
    """
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return (
        slice(max(rows[0] - margin[0], 0), min(rows[-1] + 1 + margin[0], mask.shape[0])),
        slice(max(columns[0] - margin[1], 0), min(columns[-1] + 1 + margin[1], mask.shape[1])),
    )


def compute_pixel_radius(distance_mm: float, spacing: Spacing) -> tuple[int, int]:
    """Return the row and column counts that cover a distance, plus 4 for derivatives and interpolation.

    Args:
        distance_mm: the distance to cover.
        spacing: mm between rows and between columns.
    """
    row_count, column_count = (math.ceil(distance_mm / step) + _EXTRA_MARGIN_PIXELS for step in spacing)
    return row_count, column_count


def label_components(mask: Mask) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the labels, from 1, of the 8-connected components, and each label's pixel count (0 for label 0).

    Args:
        mask: boolean mask, shape (rows, columns).
    """
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return labels, np.bincount(labels[mask], minlength=1)


def select_largest_component(mask: Mask) -> tuple[Mask, int]:
    """Return the largest 8-connected component and the number of components.

    Args:
        mask: boolean mask, shape (rows, columns). An empty mask is returned unchanged.
    """
    if not mask.any():
        return mask, 0
    window, component = find_bounding_window(mask), np.zeros_like(mask)
    labels, pixel_counts = label_components(mask[window])
    component[window] = labels == pixel_counts.argmax()
    return component, len(pixel_counts) - 1
