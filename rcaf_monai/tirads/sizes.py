"""Parsing a nodule's size: `12`, `1,2 cm` or `12 x 8 x 9`. The cell's unit overrides the title's."""

import re
import statistics
from collections.abc import Iterable

from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.data.sources.spacing import MM_PER_UNIT
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError

MAX_DIAMETER_MM = 200
_UNITLESS_RANGES = {"mm": (2, MAX_DIAMETER_MM), "cm": (0.2, 10)}
"""The largest axis, in the title's unit, that is accepted from a cell without a unit."""
_LENGTH = re.compile(r"\s*((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\s*([mc]m)?\.?\s*")
_UNIT_FIX = "Write the unit in the cell, as in 12 mm or 1.2 cm."


def parse_axes(column: str, text: str) -> tuple[float, ...]:
    """Return one to three lengths in mm, in the order written.

    Args:
        column: the column title, which may end in the unit.
        text: a cell that is not missing.
    """
    lengths = _split_lengths(text)
    units = {unit for _, unit in lengths}
    if not lengths or not all(value for value, _ in lengths) or (len(units) > 2 and "" in units):
        raise InputError(
            f"{column} is {text!r}.", "Write a size such as 12, 1.2 cm or 12 x 8 x 9; or leave it blank."
        )
    default_unit = max(units) or _get_title_unit(column)
    if not default_unit:
        raise InputError(f"{column} is {text!r}, without a unit.", "End the column title in _mm or _cm.")
    low, high = _UNITLESS_RANGES[default_unit]
    if units == {""} and not low <= max(lengths)[0] <= high:
        raise InputError(f"{column} is {text!r}, which is unlikely to be in {default_unit}.", _UNIT_FIX)
    axes = tuple(round(value * MM_PER_UNIT[unit or default_unit], 6) for value, unit in lengths)
    if max(axes) > MAX_DIAMETER_MM:
        raise InputError(f"{column} is {text!r}, which is over {MAX_DIAMETER_MM} mm.", _UNIT_FIX)
    return axes


def validate_size_unit(column: str, texts: Iterable[str]) -> None:
    """Refuse a column in mm whose unitless sizes are distributed as sizes in cm are.

    Args:
        column: the column title.
        texts: its cells.
    """
    cells = [lengths for lengths in map(_split_lengths, texts) if lengths]
    values = [max(lengths)[0] for lengths in cells if not any(unit for _, unit in lengths)]
    if _get_title_unit(column) != "mm" or len(set(values)) < 4:
        return
    if (median := statistics.median(values)) < 4.5:
        raise InputError(
            f"the median of {column} is {median:g}, which is unlikely to be in mm.",
            "If the sizes are in cm, end the column title in _cm; if not, write mm in each cell.",
        )


def _split_lengths(text: str) -> list[tuple[float, str]]:
    """Return the value and the unit of each axis; empty unless the text is one to three lengths."""
    matches = [_LENGTH.fullmatch(part) for part in re.split(r"[x×*]|by", normalize_text(text))]
    lengths = [(float(match[1].replace(",", ".")), match[2] or "") for match in matches if match]
    return lengths if len(lengths) == len(matches) <= 3 else []


def _get_title_unit(column: str) -> str:
    suffix = normalize_column_name(column)[-2:]
    return suffix if suffix in _UNITLESS_RANGES else ""
