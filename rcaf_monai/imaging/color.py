"""Conversion of stored pixel values, of any bit depth and colour space, to 8-bit grey."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.doppler import has_color_flow
from rcaf_monai.imaging.frame import DOPPLER_REASON, Frame, Pixels

BIT_DEPTHS = (8, 10, 12, 14, 16)
MAX_OUTLIER_FRACTION = 0.0005
"""The fraction of a file's values that may exceed its inferred bit depth. They become white."""
_DEPTH_BY_MULTIPLIER = {257: 16, 256: 16, 16: 12}
"""The factors by which programs widen 8-bit values, and the resulting bit depths."""
_NEUTRAL_CHROMA = 128


def convert_to_frame(values: NDArray[Any], name: str, bits: int | None = None) -> Frame:
    """Return the 8-bit grey frame of stored values. A colour Doppler frame has a `rejection_reason`.

    Args:
        values: shape (rows, columns) or (rows, columns, channels). Three channels are RGB, or YCbCr if the
            values show that. An alpha channel is ignored.
        name: the file name, for messages.
        bits: as in `convert_to_uint8`.
    """
    if values.ndim == 3 and values.shape[2] <= 4:
        values = values[..., :3] if values.shape[2] >= 3 else values[..., 0]
    elif values.ndim != 2:
        raise InputError(
            f"{name} has shape {values.shape}.", "Give one frame as (rows, columns) or (rows, columns, 3)."
        )
    values = convert_to_uint8(values, name, bits)
    if values.ndim == 2:
        return Frame(np.ascontiguousarray(values))
    if _is_ycbcr(values):
        values = np.asarray(Image.frombytes("YCbCr", values.shape[1::-1], values.tobytes()).convert("RGB"))
    red, green, blue = (np.ascontiguousarray(values[..., channel]) for channel in range(3))
    if np.array_equal(red, green) and np.array_equal(green, blue):
        return Frame(red)
    weighted = red * np.uint32(2989) + green * np.uint32(5870) + blue * np.uint32(1140)
    gray = ((weighted + 5000) // 10000).astype(np.uint8)
    return Frame(gray, rejection_reason=DOPPLER_REASON if has_color_flow(values, gray) else "")


def convert_to_uint8(values: NDArray[Any], name: str, bits: int | None = None) -> Pixels:
    """Return the 8 most significant bits of grey levels.

    Args:
        values: integers from 0 to 65535 or fractions from 0 to 1, of any shape. Give all frames of a file at
            once, or give `bits`, so that they have one scale.
        name: the file name, for messages.
        bits: the bit depth of `values`; by default `infer_bit_depth(values)`.
    """
    if values.dtype == np.uint8 and bits in (None, 8):
        return values
    minimum, maximum = float(values.min()), float(values.max())
    if not 0 <= minimum <= maximum < 2**16:
        raise InputError(
            f"{name} has values from {minimum:g} to {maximum:g}, which are not grey levels.",
            "Give the frame as displayed: 0 to 255, 0 to 65535, or fractions from 0 to 1.",
        )
    if values.dtype.kind in "fb":
        values = np.rint(values * 255.0 if maximum <= 1 else values)
    levels = values.astype(np.uint32)
    scaled_levels = (levels << 8) >> (bits or infer_bit_depth(levels))
    return scaled_levels.clip(max=255).astype(np.uint8)


def infer_bit_depth(values: NDArray[Any]) -> int:
    """Return the smallest of `BIT_DEPTHS` that holds all but `MAX_OUTLIER_FRACTION` of the values.

    Values that were widened from 8 bits by a constant factor get that factor's depth, however dark they are.

    Args:
        values: non-negative integers, of any shape.
    """
    maximum = int(np.quantile(values, 1 - MAX_OUTLIER_FRACTION, method="higher"))
    if maximum > 255:
        inliers = values[values <= maximum]
        for multiplier, depth in _DEPTH_BY_MULTIPLIER.items():
            if maximum < 2**depth and not np.any(inliers % multiplier):
                return depth
    return next((depth for depth in BIT_DEPTHS if maximum < 2**depth), 16)


def is_mostly_gray(values: NDArray[Any]) -> bool:
    """Return whether the three channels are nearly equal in at least half of the pixels.

    Args:
        values: shape (rows, columns, 3).
    """
    return bool(np.median(np.ptp(_subsample_pixels(values), axis=1)) <= 4)


def _is_ycbcr(values: Pixels) -> bool:
    """Whether the first channel holds the image and the others stay near 128, as no RGB ultrasound does."""
    pixels = _subsample_pixels(values)
    medians = np.median(pixels, axis=0)
    deviations = abs(pixels - medians).mean(axis=0)
    return bool(
        np.all(abs(medians[1:] - _NEUTRAL_CHROMA) < 48)
        and deviations[1:].mean() <= 0.4 * deviations[0]
        and not is_mostly_gray(values)
    )


def _subsample_pixels(values: NDArray[Any]) -> NDArray[Any]:
    step = max(1, min(values.shape[:2]) // 32)
    return values[::step, ::step].reshape(-1, 3)
