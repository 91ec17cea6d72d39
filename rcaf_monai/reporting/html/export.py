"""A page's charts and tables as files for a manuscript: `figures/` and `tables/`."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from rcaf_monai.files import escape_formula, write_atomically, write_text
from rcaf_monai.reporting.html.page import FigureBlock, Section, TableBlock

SINGLE_COLUMN_MM, DOUBLE_COLUMN_MM = 89, 183
PNG_DPI = 300
_MM_PER_INCH = 25.4
_MIN_HEIGHT_INCHES = 2.8
_LEGEND_POINTS = 7
_TRUETYPE = 42
_SYNTHETIC_NOTICE = "Synthetic data"


def write_tables(directory: Path, sections: Sequence[Section], *, synthetic: bool) -> None:
    """Write each table as CSV, with the cells that the page shows, and `captions.txt`.

    Args:
        directory: the directory to create or replace.
        sections: the content of a page.
        synthetic: whether to mark the captions as derived from phantom frames.
    """
    tables = {name: b for name, b in _name_blocks(sections, TableBlock) if isinstance(b, TableBlock)}
    with write_atomically(directory) as temporary_directory:
        _write_captions(temporary_directory, {name: t.caption for name, t in tables.items()}, synthetic)
        for name, table in tables.items():
            # With a byte order mark, Excel reads the file as UTF-8.
            with (temporary_directory / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(map(escape_formula, row) for row in (table.header, *table.rows))


def write_figures(directory: Path, sections: Sequence[Section], *, synthetic: bool) -> None:
    """Write each chart as PDF and PNG at a journal's column width, and `captions.txt`. Images are omitted.

    Args:
        directory: the directory to create or replace.
        sections: the content of a page. Its charts are resized, so write the page first.
        synthetic: whether to mark the charts as derived from phantom frames.
    """
    captions = {}
    with write_atomically(directory) as temporary_directory, rc_context({"pdf.fonttype": _TRUETYPE}):
        temporary_directory.mkdir()
        for name, block in _name_blocks(sections, FigureBlock):
            if isinstance(block, FigureBlock) and isinstance(figure := block.source, Figure):
                _fit_to_column(figure, synthetic)
                path, captions[name] = temporary_directory / name, block.caption
                figure.savefig(f"{path}.pdf", metadata={"CreationDate": None})
                figure.savefig(f"{path}.png", dpi=PNG_DPI)
        _write_captions(temporary_directory, captions, synthetic)


def _name_blocks(
    sections: Sequence[Section], block_type: type[TableBlock | FigureBlock]
) -> Iterator[tuple[str, TableBlock | FigureBlock]]:
    """Yield each block under its `name`, or else its section's title and the split that its caption names.

    The rest of a caption is not used, since it can hold counts and users' text.
    """
    counts = Counter[str]()
    for section in sections:
        for block in (block for block in section.blocks if isinstance(block, block_type)):
            split = re.match(r"(Development|Test)\b|", block.caption)
            title = block.name or f"{section.title} {split[0] if split else ''}"
            name = "_".join(re.findall(r"[a-z0-9]+", title.lower()))
            counts[name] += 1
            yield name + f"_{counts[name]}" * (counts[name] > 1), block


def _fit_to_column(figure: Figure, synthetic: bool) -> None:
    """Resize to the nearer column width. Text keeps its size in points, and the layout is computed once."""
    width, height = figure.get_size_inches()
    is_wide = width * _MM_PER_INCH > (SINGLE_COLUMN_MM + DOUBLE_COLUMN_MM) / 2
    new_width = (DOUBLE_COLUMN_MM if is_wide else SINGLE_COLUMN_MM) / _MM_PER_INCH
    figure.set_size_inches(new_width, max(height * new_width / width, min(height, _MIN_HEIGHT_INCHES)))
    for legend in filter(None, (axes.get_legend() for axes in figure.axes)):
        for text in legend.get_texts():
            text.set_fontsize(_LEGEND_POINTS)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
    if synthetic:
        figure.text(0.99, 0.99, _SYNTHETIC_NOTICE, ha="right", va="top", fontsize=_LEGEND_POINTS)


def _write_captions(directory: Path, captions: dict[str, str], synthetic: bool) -> None:
    lines = [f"{_SYNTHETIC_NOTICE}."] * synthetic + [f"{k}: {text}" for k, text in captions.items() if text]
    write_text(directory / "captions.txt", "".join(f"{line}\n" for line in lines))
