"""Frames with mask contours drawn on them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area

Color = tuple[int, int, int]
NODULE: Color = (255, 200, 0)
REFERENCE: Color = (0, 200, 255)


def draw_overlay(pixels: Pixels, masks: Sequence[tuple[Mask, Color]], side: int | None = 320) -> Image.Image:
    """Return an RGB image of the pixels with the contour of each mask.

    Args:
        pixels: uint8, shape (height, width) or (height, width, 3).
        masks: each mask, shape (height, width), with its RGB colour.
        side: the length of the result's longer side, in pixels. None keeps the size.
    """
    rows, columns = pixels.shape[:2]
    scale = side / max(rows, columns) if side else 1
    size = max(1, round(columns * scale)), max(1, round(rows * scale))
    canvas = np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR).convert("RGB"))
    for mask, color in masks:
        padded = np.pad(np.asarray(Image.fromarray(mask).resize(size, Image.Resampling.NEAREST)), 1)
        interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
        canvas[padded[1:-1, 1:-1] & ~interior] = color
    return Image.fromarray(canvas)


def draw_scan_overlay(
    pixels: Pixels, masks: Sequence[tuple[Mask, Color]], area: ScanArea | None = None, side: int = 320
) -> Image.Image:
    """Return `draw_overlay` of the scan area only, since a frame's margins can show a name.

    Args:
        pixels: the whole frame, uint8, shape (height, width).
        masks: each mask, shape (height, width), with its RGB colour.
        area: the frame's scan area. By default it is detected.
        side: the length of the result's longer side, in pixels.
    """
    area = area or find_scan_area(pixels)
    return draw_overlay(area.crop(pixels), [(area.crop_mask(mask), color) for mask, color in masks], side)
