"""Parsing a manifest's pixel spacing. The column title gives the axis and the unit."""

import re
from dataclasses import dataclass
from functools import lru_cache

from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Spacing
from rcaf_monai.imaging.limits import is_plausible_spacing

SPACING_COLUMNS = ("spacing_mm", "spacing_row_mm", "spacing_column_mm")
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "um": 0.001, "μm": 0.001}
_AXIS_COLUMNS = dict.fromkeys(("y", "row", "rows"), "spacing_row_mm")
_AXIS_COLUMNS |= dict.fromkeys(("x", "col", "cols", "column", "columns"), "spacing_column_mm")
_AXIS, _UNIT = "|".join(_AXIS_COLUMNS), "|".join(MM_PER_UNIT)
_TITLE = re.compile(
    rf"(?P<prefix>{_AXIS})?(?P<name>(?:imager?)?(?:pixel|px|voxel)?spacing|(?:pixel|px|voxel)size)?"
    rf"(?P<infix>{_AXIS})?(?:(?:in)?(?P<unit>{_UNIT})(?P<per_pixel>(?:per)?(?:pixel|px))?)?(?P<suffix>{_AXIS})?"
)
_VALUE = rf"\+?((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\s*(?:({_UNIT})(?:/(?:pixel|px))?)?"
_PAIR = rf"[\[(]?'?{_VALUE}'?\s*(?:[\\x×;]|,\s|,(?=\d*\.))\s*'?{_VALUE}'?[\])]?"


@dataclass(frozen=True)
class SpacingTitle:
    """The meaning of a spacing column's title."""

    column: str
    """One of `SPACING_COLUMNS`."""
    unit: str | None
    """The unit in the title, from `MM_PER_UNIT`."""
    defaults_to_mm: bool
    """True for a `spacing`, as in DICOM and ITK. False for a `pixel size`, which is often in cm."""
    is_dicom: bool
    """The title is DICOM's PixelSpacing, in which a pair is (row, column)."""


@lru_cache(maxsize=256)
def parse_spacing_title(title: str) -> SpacingTitle | None:
    """Return the meaning of a title such as `pixel_spacing`, `Spacing X (cm)` or `mm/px`; None for others.

    Args:
        title: a column title.
    """
    match = _TITLE.fullmatch(normalize_column_name(title))
    if not match or not (match["name"] or match["per_pixel"]):
        return None
    name = match["name"] or ""
    column = _AXIS_COLUMNS.get(match["prefix"] or match["infix"] or match["suffix"], "spacing_mm")
    return SpacingTitle(column, match["unit"], "spacing" in name, "pixelspacing" in name)


def parse_spacing(title: str, text: str) -> Spacing:
    """Return the millimetres between rows and between columns.

    Args:
        title: a title that `parse_spacing_title` accepts.
        text: one number or a pair, each with a decimal point or comma and an optional unit.
    """
    meaning = parse_spacing_title(title)
    assert meaning is not None
    error = InputError(
        f"{title} is {text!r}.",
        f"Write the size of one pixel in {meaning.unit or 'mm'}, or leave it blank. It is about 0.08 mm.",
    )
    match = re.fullmatch(_VALUE, normalize_text(text)) or re.fullmatch(_PAIR, normalize_text(text))
    if not match:
        raise error
    units = {MM_PER_UNIT[unit] for unit in (meaning.unit, *match.groups()[1::2]) if unit}
    if not units and not meaning.defaults_to_mm:
        raise InputError(
            f"{title} is {text!r}, with no unit.", "Rename the column to spacing_mm or spacing_cm."
        )
    if len(units) > 1:
        raise error
    scale = units.pop() if units else 1.0
    sizes = [float(number.replace(",", ".")) * scale for number in match.groups()[::2]]
    if scale != 1:
        sizes = [round(size, 12) for size in sizes]
    if not is_plausible_spacing(*sizes):
        raise error
    if sizes[0] != sizes[-1] and not (meaning.is_dicom and meaning.column == "spacing_mm"):
        raise InputError(
            f"{title} is {text!r}, a pair whose axis order is unknown.",
            "Give the two values in spacing_row_mm and spacing_column_mm.",
        )
    return sizes[0], sizes[-1]
