"""The scanner's screen around the scan: a caption, a grey bar and depth marks."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from rcaf_monai.imaging.frame import Pixels

Size = int | tuple[int, int] | None
"""Rows and columns; or columns alone, for a 4:3 screen; or None for 312 × 416."""

ROWS, COLUMNS = 312, 416
_TOP, _BOTTOM, _LEFT, _RIGHT = 42, 294, 48, 368


def get_screen_shape(size: Size) -> tuple[int, int]:
    """Return the rows and columns of the whole screen for `size`, in pixels."""
    if size is None:
        return ROWS, COLUMNS
    return (size * 3 // 4, size) if isinstance(size, int) else (size[0], size[1])


def get_scan_window(shape: tuple[int, int]) -> tuple[slice, slice]:
    """Return the rows and columns that the scan occupies on a screen of `shape` (rows, columns)."""
    rows, columns = shape
    return (
        slice(_TOP * rows // ROWS, _BOTTOM * rows // ROWS),
        slice(_LEFT * columns // COLUMNS, _RIGHT * columns // COLUMNS),
    )


@cache
def render_blank_screen(shape: tuple[int, int], gain: int, shows_diagnosis: bool) -> Pixels:
    """Return a read-only screen with no scan on it.

    Args:
        shape: rows and columns, in pixels.
        gain: the value printed in the caption.
        shows_diagnosis: whether a malignant diagnosis is burnt into the margin.
    """
    screen = Image.new("L", (COLUMNS, ROWS))
    draw = ImageDraw.Draw(screen)
    draw.text((8, 6), f"PHANTOM   THYROID   12 MHz   GAIN {gain}", fill=210)
    screen.paste(Image.linear_gradient("L").rotate(180).resize((6, 90)), (14, 70))
    for row in range(_TOP, _BOTTOM, 42):
        draw.line((394, row, 400, row), fill=210)
    if shows_diagnosis:
        draw.text((290, 3), "BIOPSY: CA", fill=255, font_size=18)
    return np.asarray(screen.resize(shape[::-1], Image.Resampling.BOX))
