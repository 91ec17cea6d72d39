"""Separation of bright foci from the strokes that cross or touch them."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask

MIN_FOCUS_LEVEL = 200
"""The minimum grey level of a focus that a stroke could be mistaken for."""


def segment_foci(pixels: NDArray[np.integer], stroke_width: int) -> Mask:
    """Return the bright regions that are thicker than a stroke in both directions.

    Args:
        pixels: grey levels, shape (rows, columns).
        stroke_width: the width of the strokes, in pixels.
    """
    square = np.ones((stroke_width + 1, stroke_width + 1), bool)
    foci: Mask = ndimage.binary_opening(pixels >= MIN_FOCUS_LEVEL, square)
    return foci
