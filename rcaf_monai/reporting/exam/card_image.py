"""A card, or any image and text, as one raster for viewers that show only pixels."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from rcaf_monai.reporting.exam.card import NoduleCard

_MIN_WIDTH = 560
_MIN_FONT_SIZE = 18


def draw_card(card: NoduleCard, footer_lines: Sequence[str] = ()) -> Image.Image:
    """Return the card's image above its text.

    Args:
        card: the card.
        footer_lines: further text, such as `format_exam_lines`.
    """
    return draw_caption(card.draw_image(), [*card.format_lines(), *footer_lines])


def draw_caption(image: Image.Image | None, lines: Sequence[str]) -> Image.Image:
    """Return an RGB image with `image` unscaled at the top left, and white text on black below it.

    Args:
        image: None for text alone.
        lines: the text. A line that is too long is wrapped and indented.
    """
    from matplotlib import get_data_path  # Pillow's own font has little beyond ASCII

    image_width, image_height = image.size if image else (0, 0)
    width = max(image_width, _MIN_WIDTH)
    font_size = max(_MIN_FONT_SIZE, width // 48)
    font = ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), font_size)
    margin, line_height = font_size // 2, font_size * 3 // 2
    rows = [row for line in lines for row in _wrap_line(line, font, width - 2 * margin)]
    canvas = Image.new("RGB", (width, image_height + len(rows) * line_height + margin))
    if image:
        canvas.paste(image)
    draw = ImageDraw.Draw(canvas)
    for index, row in enumerate(rows):
        draw.text((margin, image_height + margin + index * line_height), row, "white", font)
    return canvas


def _wrap_line(line: str, font: ImageFont.FreeTypeFont, max_width: int) -> list[str]:
    """Wrap at the largest character count at which every row fits in `max_width` pixels."""
    character_count = int(max_width / font.getlength("t"))
    while True:
        rows = textwrap.wrap(line, character_count, subsequent_indent="  ")
        excess = max(map(font.getlength, rows), default=0) / max_width
        if excess <= 1:
            return rows
        character_count = min(character_count - 1, int(max(map(len, rows)) / excess))
