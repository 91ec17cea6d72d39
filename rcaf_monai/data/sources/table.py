"""Reading a CSV or xlsx table as text, with its header in any row."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.data.sources.workbook import NumberedRows, read_sheets
from rcaf_monai.errors import InputError
from rcaf_monai.files import unescape_formula

EXCEL_SUFFIXES = (".xlsx", ".xlsm")
UNSUPPORTED_SUFFIXES = (".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *UNSUPPORTED_SUFFIXES, *EXCEL_SUFFIXES)
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""In order of preference: most UTF-8 is also valid Windows-1252, and a short file cannot be scored."""
SAVE_AS_FIX = 'Save it as "CSV UTF-8" or as xlsx.'


@dataclass(frozen=True)
class Table:
    """A header and the rows below it. Each row has its number in the spreadsheet, from 1."""

    header: list[str]
    rows: NumberedRows

    def get_column(self, index: int) -> list[str]:
        """Return the cell of each row in one column; a row that is too short gives an empty string.

        Args:
            index: the index of the column in `header`.
        """
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]


def normalize_column_name(name: str) -> str:
    """Return a key that is equal for `Patient ID`, `patient_id` and `PatientID`.

    Args:
        name: a column title.
    """
    return re.sub(r"[\W_]+", "", normalize_text(name))


def read_text(path: Path) -> str:
    """Return the content of a text file in one of `ENCODINGS`.

    Args:
        path: the file.
    """
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    texts = {encoding: str(match) for match in matches for encoding in match.could_be_from_charset}
    text = next((texts[encoding] for encoding in ENCODINGS if encoding in texts), None)
    if text is None or "\0" in text[:100]:
        raise InputError(f"{path.name} is not text in UTF-8, Windows-1252 or UTF-16 with a BOM.", SAVE_AS_FIX)
    return text


def read_table(path: Path, required: Mapping[str, Collection[str]]) -> Table:
    """Return the table in a file, without blank rows and repeated headers.

    Args:
        path: a CSV or xlsx file.
        required: the columns that identify the header row, each with its normalized aliases. A header with
            the names themselves takes precedence over one with aliases.
    """
    sheets = [_clean_rows(rows) for rows in _read_candidate_sheets(path)]
    exact_keys = [{normalize_column_name(name)} for name in required]
    all_keys = [{normalize_column_name(name), *aliases} for name, aliases in required.items()]
    for keys in (exact_keys, all_keys):
        tables = [table for rows in sheets if (table := _find_table(rows, keys))]
        if len(tables) > 1:
            raise InputError(
                f"{path.name} has {len(tables)} sheets that look like a manifest.", "Keep only one."
            )
        if tables:
            _reject_unclosed_quotes(path, tables[0])
            return tables[0]
    missing_names = list(required)
    for _, cells in (row for rows in sheets for row in rows[:50]):
        row_keys = set(map(normalize_column_name, cells))
        names = [name for name, keys in zip(required, all_keys, strict=True) if not keys & row_keys]
        missing_names = min(missing_names, names, key=len)
    raise InputError(
        f"{path.name} has no {' or '.join(missing_names)} column.",
        f"Add a header row that names {' and '.join(required)}.",
    )


def _read_candidate_sheets(path: Path) -> Iterator[NumberedRows]:
    """Yield each sheet of a workbook, or a text file as split by each delimiter."""
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path.name} is in the {path.suffix} format, which is not read.", SAVE_AS_FIX)
    if path.suffix.lower() in EXCEL_SUFFIXES:
        yield from read_sheets(path)
        return
    text = read_text(path)
    for delimiter in [delimiter for delimiter in DELIMITERS if delimiter in text[:20_000]] or ",":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            yield list(enumerate(reader, 1))
        except csv.Error as error:
            raise InputError(f"{path.name} line {reader.line_num}: {error}.", "Check its quotes.") from error


def _find_table(rows: NumberedRows, required_keys: list[set[str]]) -> Table | None:
    for index, (_, header) in enumerate(rows):
        if len(header) >= len(required_keys):
            header_keys = set(map(normalize_column_name, header))
            if all(keys & header_keys for keys in required_keys):
                return Table(header, [row for row in rows[index + 1 :] if row[1] != header])
    return None


def _reject_unclosed_quotes(path: Path, table: Table) -> None:
    """Refuse a cell that contains whole rows, as the cell with an unclosed quotation mark does."""
    for number, cells in table.rows:
        for line in (line for cell in cells for line in cell.splitlines()[1:]):
            if max(map(line.count, DELIMITERS)) >= len(table.header) - 1:
                raise InputError(
                    f"{path.name} row {number}: a cell runs on into the rows below.",
                    "Close or remove its quotation mark.",
                )


def _clean_rows(rows: NumberedRows) -> NumberedRows:
    cleaned_rows = ((number, [cell and _clean_cell(cell) for cell in cells]) for number, cells in rows)
    return [(number, cells) for number, cells in cleaned_rows if any(cells)]


def _clean_cell(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", re.sub("[\u200b\u200e\u200f\ufeff]", "", cell))
    return unescape_formula(cell.replace("\xa0", " ").strip())
