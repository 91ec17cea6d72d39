"""Edge-directed interpolation across thin strokes."""

import numpy as np

from rcaf_monai.imaging.frame import Mask, Pixels

MAX_DISTANCE = 16
"""How far to search for a known pixel in each direction, in pixels."""
_DIRECTIONS = (((0, 1), 2.0), ((1, 0), 1.0), ((1, 1), 0.5), ((1, -1), 0.5))
"""Steps and their weights. Speckle is correlated over a longer distance laterally than in depth."""
_LEVEL_TOLERANCE = 24.0
"""The difference between two end points, in grey levels, that halves the weight of their direction."""


def inpaint_pixels(pixels: Pixels, mask: Mask) -> Pixels:
    """Return a copy of `pixels` with the masked ones interpolated from the nearest unmasked ones.

    Each of four directions gives a linear interpolation. Short spans whose end points agree have the largest
    weight, so an edge or a bright focus continues under a stroke. No value exceeds its end points.

    Args:
        pixels: grey levels, shape (rows, columns).
        mask: the pixels to replace, of the same shape.
    """
    padded = np.pad(np.where(mask, np.int16(-1), pixels), MAX_DISTANCE, constant_values=-1)
    rows, columns = np.nonzero(mask)
    indices = (rows + MAX_DISTANCE) * padded.shape[1] + columns + MAX_DISTANCE
    total, total_weight = np.zeros(len(rows)), np.full(len(rows), 1e-12)
    for (row_step, column_step), direction_weight in _DIRECTIONS:
        offsets = np.arange(1, MAX_DISTANCE + 1) * (row_step * padded.shape[1] + column_step)
        rays = padded.take(indices[:, None] + np.stack([offsets, -offsets])[:, None])
        steps = (rays >= 0).argmax(2)
        values = np.take_along_axis(rays, steps[..., None], 2)[..., 0].astype(float)
        distances = np.where(values >= 0, steps + 1, 4 * MAX_DISTANCE)
        values = np.where(values >= 0, values, values[::-1])
        span = distances.sum(0)
        disagreement = ((values[0] - values[1]) / _LEVEL_TOLERANCE) ** 2
        weight = (values[0] >= 0) * direction_weight / (span**2 * np.sqrt(1 + 3 * disagreement))
        total += weight * (values * distances[::-1]).sum(0) / span
        total_weight += weight
    result = pixels.copy()
    result[rows, columns] = np.rint(total / total_weight)
    return result
