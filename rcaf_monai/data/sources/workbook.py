"""Reading the cells of an xlsx workbook as text, in memory proportional to the cells that have a value."""

import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from rcaf_monai.errors import InputError

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet
    from openpyxl.worksheet.cell_range import CellRange

NumberedRows = list[tuple[int, list[str]]]
"""The number, from 1, and the cells of each row."""
MAX_ROW_COUNT = 1_048_576
"""The number of rows in an Excel sheet."""


def read_sheets(path: Path) -> list[NumberedRows]:
    """Return the non-empty rows of each sheet. A merged cell applies to each of its rows.

    Args:
        path: an xlsx file.
    """
    import openpyxl

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            # The default mode allocates an object for every cell in a formatted or merged range.
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            return [_read_sheet(sheet) for sheet in workbook.worksheets]
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl
        raise InputError(
            f"{path.name} is not a readable workbook ({error}).", "Save it again as xlsx."
        ) from error


def _read_sheet(sheet: "ReadOnlyWorksheet") -> NumberedRows:
    sheet.reset_dimensions()  # the declared range includes cells that are only formatted
    texts: dict[int, dict[int, str]] = {}
    for number, cells in enumerate(islice(sheet.iter_rows(), MAX_ROW_COUNT), 1):
        if cells and (row := {cell.column: _format_cell(cell) for cell in cells if cell.value is not None}):
            texts[number] = row
    numbers = list(texts)
    for merged in _iterate_merged_ranges(sheet):
        if text := texts.get(merged.min_row, {}).get(merged.min_col):
            for number in numbers[
                bisect_right(numbers, merged.min_row) : bisect_right(numbers, merged.max_row)
            ]:
                texts[number][merged.min_col] = text
    # Columns without any value are omitted, so one cell in column XFD does not lengthen every row.
    columns = sorted({column for row in texts.values() for column in row})
    return [(number, [row.get(column, "") for column in columns]) for number, row in texts.items()]


def _iterate_merged_ranges(sheet: "ReadOnlyWorksheet") -> Iterator["CellRange"]:
    """Parse the merged ranges from the sheet's XML, since a read-only worksheet does not expose them."""
    from openpyxl.worksheet.cell_range import CellRange

    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            if element.tag.endswith("}mergeCell"):
                yield CellRange(element.attrib["ref"])
            element.clear()


def _format_cell(cell: "ReadOnlyCell") -> str:
    """Return the displayed text as far as an id depends on it: 7 in the number format `000` is `007`."""
    if type(cell.value) in (int, float) and cell.value == int(cell.value):
        is_padded = re.fullmatch("0+", cell.number_format)
        return str(int(cell.value)).zfill(len(cell.number_format) if is_padded else 0)
    return str(cell.value)
