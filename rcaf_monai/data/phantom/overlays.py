"""Synthetic calipers and text, drawn on a frame as a scanner draws them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rcaf_monai.imaging.frame import Mask, Pixels

Point = tuple[int, int]
"""(x, y) in pixels."""


@dataclass(frozen=True)
class CaliperStyle:
    """The appearance of a pair of measurements. Lengths are in pixels."""

    shapes: str = "+x"
    """The cross of the width measurement, then that of the height measurement."""
    radius: int = 5
    stroke_width: int = 1
    level: int = 255
    """The grey level: 255 for white, 226 for yellow, 179 for cyan, 150 for green and 76 for red."""
    dash: tuple[int, int] | None = (1, 4)
    """The length and period of the measurement line's dashes; None for no line."""
    has_indices: bool = True

    @classmethod
    def sample_style(cls, rng: np.random.Generator) -> Self:
        """Return a random white or yellow style.

        Args:
            rng: the source of randomness.
        """
        stroke_width = int(rng.integers(1, 3))
        return cls(
            shapes=("++", "+x", "xx")[rng.integers(3)],
            radius=int(rng.integers(4, 8)) + stroke_width - 1,
            stroke_width=stroke_width,
            level=int(rng.choice([255, 255, 226])),
            dash=(None, (1, 3), (1, 6), (4, 8))[rng.integers(4)],
            has_indices=bool(rng.integers(2)),
        )


DEFAULT_STYLE = CaliperStyle()


def draw_calipers(pixels: Pixels, mask: Mask, style: CaliperStyle = DEFAULT_STYLE) -> Pixels:
    """Return a copy of a frame with calipers at the ends of the nodule's width and height.

    Args:
        pixels: grey levels, shape (rows, columns).
        mask: the nodule, of the same shape; not empty.
        style: the appearance of the calipers.
    """
    image = Image.fromarray(pixels.copy())
    draw = ImageDraw.Draw(image)
    points = np.argwhere(mask)[:, ::-1]
    for axis, shape in enumerate(style.shapes):
        start, end = (
            np.median(points[points[:, axis] == extreme], axis=0).astype(int)
            for extreme in (points[:, axis].min(), points[:, axis].max())
        )
        for x, y in (start.tolist(), end.tolist()):
            for step_x, step_y in ((1, 0), (0, 1)) if shape == "+" else ((1, 1), (1, -1)):
                dx, dy = step_x * style.radius, step_y * style.radius
                draw.line((x - dx, y - dy, x + dx, y + dy), style.level, style.stroke_width)
        if style.dash:
            line = np.rint(np.linspace(start, end, abs(end - start).max() + 1)).astype(int)
            dashes = line[np.arange(len(line)) % style.dash[1] < style.dash[0]]
            draw.point(dashes.ravel().tolist(), style.level)
        if style.has_indices:
            position = (start - style.radius - (8, 12)).tolist()
            draw.text(position, str(axis + 1), style.level, ImageFont.load_default_imagefont())
    return np.asarray(image)


def draw_text(pixels: Pixels, text: str, position: Point, font_size: int = 14, level: int = 255) -> Pixels:
    """Return a copy of a frame with anti-aliased text on it.

    Args:
        pixels: grey levels, shape (rows, columns).
        text: the annotation.
        position: its top left corner.
        font_size: in pixels.
        level: its grey level.
    """
    image = Image.fromarray(pixels.copy())
    ImageDraw.Draw(image).text(position, text, level, font_size=font_size)
    return np.asarray(image)
