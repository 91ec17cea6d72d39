"""The diameter and the overlap of masks. Every report, table and metric uses these definitions."""

import math

import numpy as np
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Spacing


def compute_diameter(mask: Mask, spacing: Spacing) -> float:
    """Return the largest distance between two pixel centres plus one pixel size, or 0 for an empty mask.

    Args:
        mask: boolean mask, shape (rows, columns).
        spacing: distance between rows and between columns, in the unit of the result.
    """
    rows = np.flatnonzero(mask.any(axis=1))
    if not len(rows):
        return 0.0
    # Of the two farthest pixels, one is the first of its row and the other is the last of its row.
    first_x = mask[rows].argmax(axis=1) * spacing[1]
    last_x = (mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)) * spacing[1]
    y = rows * spacing[0]
    squared_distances = np.subtract.outer(y, y) ** 2 + np.subtract.outer(first_x, last_x) ** 2
    return math.sqrt(squared_distances.max()) + math.sqrt(spacing[0] * spacing[1])


def compute_largest_diameter(mask: Mask, spacing: Spacing) -> float:
    """Return the largest diameter of any one connected component, or 0 for an empty mask.

    Args:
        mask: boolean mask, shape (rows, columns).
        spacing: distance between rows and between columns, in the unit of the result.
    """
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    boxes = enumerate(ndimage.find_objects(labels), 1)
    return max((compute_diameter(labels[box] == label, spacing) for label, box in boxes), default=0.0)


def compute_dice(first_mask: Mask, second_mask: Mask) -> float:
    """Return the Dice coefficient, in [0, 1], of two masks of which at least one is not empty.

    Args:
        first_mask: boolean mask, shape (rows, columns).
        second_mask: boolean mask of the same shape.
    """
    pixel_count = np.count_nonzero(first_mask) + np.count_nonzero(second_mask)
    return float(2 * np.count_nonzero(first_mask & second_mask) / pixel_count)
