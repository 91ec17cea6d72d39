"""Erosion and dilation by a rectangle, as a few shifted ANDs, since they run on every frame."""

import numpy as np

from rcaf_monai.imaging.frame import Mask

Size = int | tuple[int, int]
"""The odd side of a square, or odd (rows, columns)."""


def erode_mask(mask: Mask, size: Size) -> Mask:
    """Return the pixels whose centred rectangle lies inside `mask`. The image border does not erode.

    Args:
        mask: shape (rows, columns).
        size: the odd side of a square, or odd (rows, columns), in pixels.
    """
    rows, columns = (size, size) if isinstance(size, int) else size
    result = np.ones((mask.shape[0] + rows - 1, mask.shape[1] + columns - 1), bool)
    result[rows // 2 :, columns // 2 :][: mask.shape[0], : mask.shape[1]] = mask
    for side in (rows, columns):
        covered = 1
        while covered < side:
            shift = min(covered, side - covered)
            result = result[shift:] & result[:-shift]
            covered += shift
        result = result.T
    return result


def dilate_mask(mask: Mask, size: Size) -> Mask:
    """Return the pixels whose centred rectangle intersects `mask`.

    Args:
        mask: shape (rows, columns).
        size: the odd side of a square, or odd (rows, columns), in pixels.
    """
    return ~erode_mask(~mask, size)
