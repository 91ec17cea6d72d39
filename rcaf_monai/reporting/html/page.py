"""One self-contained HTML page, built from sections. All text is escaped."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader
from PIL import Image

from rcaf_monai import __version__
from rcaf_monai.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rcaf_monai.evaluation.bootstrap import Interval


@dataclass(frozen=True)
class TableBlock:
    """Rows of formatted cells under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    name: str = ""
    """The stem of its file in `tables/`; by default it is derived from the section's title."""


@dataclass(frozen=True)
class FigureBlock:
    """A chart or an image. Consecutive figures are laid out side by side where they fit."""

    source: "Figure | Image.Image"
    caption: str = ""
    name: str = ""
    """The stem of its files in `figures/`; by default it is derived from the section's title."""

    @property
    def uri(self) -> str:
        """The figure as a data URI: SVG for a chart, JPEG for an image."""
        buffer = io.BytesIO()
        if isinstance(self.source, Image.Image):
            media_subtype = "jpeg"
            self.source.convert("RGB").save(buffer, "JPEG", quality=90, subsampling=0)
        else:
            media_subtype = "svg+xml"
            self.source.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
        return f"data:image/{media_subtype};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class WarningBlock:
    """A highlighted paragraph."""

    text: str


Block = str | WarningBlock | TableBlock | FigureBlock


@dataclass(frozen=True)
class Section:
    """A heading and its blocks. A plain string is a paragraph."""

    title: str
    blocks: Sequence[Block]


_TEMPLATES = Environment(
    loader=PackageLoader("rcaf_monai.reporting.html", "."), autoescape=True, trim_blocks=True
)


def write_page(
    path: Path,
    title: str,
    sections: Sequence[Section],
    *,
    synthetic: bool,
    confidential: bool = False,
    template: str = "page.html",
    **variables: object,
) -> None:
    """Write a page atomically.

    Args:
        path: the HTML file.
        title: the page's heading.
        sections: the content, in order. A section without blocks is omitted.
        synthetic: whether to mark the page as derived from phantom frames.
        confidential: whether to mark the page as showing patients' ids, file names or images.
        template: `page.html`, or a template beside it that extends it.
        variables: the further variables of that template.
    """
    html = _TEMPLATES.get_template(template).render(
        title=title,
        sections=[section for section in sections if section.blocks],
        synthetic=synthetic,
        confidential=confidential,
        version=__version__,
        **variables,
    )
    write_text(path, html)


def format_interval(interval: "Interval | None", digits: int = 3) -> str:
    """Return text such as `0.871 (0.812 to 0.923)`; only the value if a limit is undefined.

    Args:
        interval: the estimate and its limits. None gives `n/a`.
        digits: the number of decimal places.
    """
    if interval is None:
        return format_number(None)
    value, low, high = (format_number(x, digits) for x in (interval.value, interval.low, interval.high))
    return value if "n/a" in (value, low, high) else f"{value} ({low} to {high})"


def format_number(value: float | None, digits: int = 3) -> str:
    """Return a number in fixed-point notation.

    Args:
        value: the number. None and NaN give `n/a`.
        digits: the number of decimal places.
    """
    return "n/a" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def format_p_value(value: float) -> str:
    """Return a p-value with three decimal places, or `< 0.001`.

    Args:
        value: the p-value. NaN gives `n/a`.
    """
    return "< 0.001" if value < 0.001 else format_number(value)
