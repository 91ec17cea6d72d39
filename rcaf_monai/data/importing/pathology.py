"""Reading the pathology table: its columns by their usual titles, and its rows as typed values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import product
from pathlib import Path

from rcaf_monai.data.importing.dates import DateOrder, parse_dates
from rcaf_monai.data.importing.diagnoses import DiagnosisMap, normalize_diagnosis, parse_diagnosis
from rcaf_monai.data.importing.records import BLANK_DIAGNOSIS, SIDES, Diagnosis, PathologyRow
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.manifest_columns import TableColumn
from rcaf_monai.data.sources.table import Table, normalize_column_name, read_table
from rcaf_monai.errors import InputError


def _combine_words(*alternatives: str) -> frozenset[str]:
    """Return each concatenation of one word from each argument; `_` stands for no word."""
    return frozenset("".join(words).replace("_", "") for words in product(*map(str.split, alternatives)))


def _combine_date_titles(events: str) -> frozenset[str]:
    return _combine_words(events, "date datetime") | _combine_words("date dateof", events)


_NUMBER = "_ id no nr num number"
_RESULT = "_ result results diagnosis dx report finding findings"
TITLES = {
    "accession": _combine_words(
        "_ us ultrasound radiology imaging exam study", "accession acc accn", _NUMBER
    ),
    "patient_id": _combine_words("mrn patientmrn medicalrecord hospital patient pat pt subject", _NUMBER)
    - {"hospital", "pt"}
    | {"pid"},
    "exam_date": _combine_date_titles("us usg ultrasound exam examination study scan imaging usexam"),
    "pathology_date": _combine_date_titles(
        "pathology path histology cytology biopsy fna fnac surgery operation op procedure specimen sample "
        "collection report result diagnosis"
    ),
    "date": frozenset({"date"}),
    "diagnosis": _combine_words(
        "_ final surgical",
        "pathology path pathologic pathological histology histological histopathology",
        _RESULT,
    )
    | _combine_words("_ final", "diagnosis dx result")
    | {"label", "outcome", "malignant", "ismalignant", "malignancy", "cancer", "benignmalignant"},
    "cytology": _combine_words("cytology cytopathology fna fnac fnab bethesda", f"{_RESULT} category class"),
    "side": _combine_words("_ nodule lesion specimen thyroid", "side laterality lobe"),
    "location": _combine_words("_ nodule lesion specimen biopsy", "location site") | {"specimen"},
}
"""The normalized titles of each column."""
_SIDE_WORDS = {
    **dict.fromkeys(("left", "lt"), frozenset({"left"})),
    **dict.fromkeys(("right", "rt"), frozenset({"right"})),
    **dict.fromkeys(("isthmus", "isthmic"), frozenset({"isthmus"})),
    **dict.fromkeys(("bilateral", "both"), SIDES),
}
_SIDE_LETTERS = {"l": frozenset({"left"}), "r": frozenset({"right"}), "b": SIDES}
_BETHESDA_CATEGORY = re.compile(r"(category |cat |class )?([1-6]|i{1,3}|iv|vi?)\b(?![.,]?\d)(?! ?[cm]m)")
_QUESTION_TITLE = re.compile(r"label|cancer|(is)?malignan(t|cy)")


@dataclass(frozen=True)
class PathologyTable:
    """The rows of a pathology table."""

    rows: list[PathologyRow]
    titles: dict[str, list[str]]
    """The titles of the columns that were read, for each key of `TITLES` that has any."""


def read_pathology_table(path: Path, diagnosis_map: DiagnosisMap, order: DateOrder | None) -> PathologyTable:
    """Read a pathology table. A row with an unreadable cell carries the reason.

    Args:
        path: a CSV or xlsx file.
        diagnosis_map: the user's labels, which take precedence over the known words.
        order: as in `parse_dates`.
    """
    table = _find_table(path)
    columns = {name: _find_columns(table, path, name) for name in TITLES}
    if columns["exam_date"] or columns["pathology_date"]:
        columns["date"] = []
    if [column.title.casefold() for column in columns["diagnosis"]] == ["label"]:
        columns["cytology"] = []
    if not columns["accession"] and not any(columns[name] for name in TITLES if name.endswith("date")):
        raise InputError(
            f"{path.name} has neither an accession column nor a date column.",
            "Add a column named accession, exam_date or pathology_date.",
        )
    blank_column = TableColumn("", [""] * len(table.rows))
    accessions, patient_ids, *date_columns = (
        next(iter(candidates), blank_column)
        for candidates in (
            *(columns[name] for name in ("accession", "patient_id", "exam_date")),
            columns["pathology_date"] + columns["date"],
        )
    )
    dates = [parse_dates(column.texts, order) for column in date_columns]
    histology = [_parse_diagnoses(column, diagnosis_map, False) for column in columns["diagnosis"]]
    cytology = [_parse_diagnoses(column, diagnosis_map, True) for column in columns["cytology"]]
    rows = []
    for index, (number, row_cells) in enumerate(table.rows):
        sides, error = SIDES, ""
        try:
            if any(row_cells[len(table.header) :]):
                raise InputError("it has more cells than the header.", "Quote each cell that has a comma.")
            for column in (accessions, patient_ids):
                cells.parse_identifier(column.title, column.texts[index])
            sides = _parse_sides(columns, index)
        except InputError as input_error:
            error = input_error.single_line
        results = [result for column in histology if (result := column[index])]
        cytology_results = [result for column in cytology if (result := column[index])]
        rows.append(
            PathologyRow(
                number=number,
                accession=accessions.texts[index],
                patient_id=patient_ids.texts[index],
                exam_dates=dates[0][index],
                pathology_dates=dates[1][index],
                sides=sides,
                diagnosis=_merge_diagnoses(results or cytology_results),
                is_cytology=not results,
                error=error,
                date_error=next(_find_date_errors(date_columns, dates, index), ""),
            )
        )
    titles = {name: [column.title for column in matches] for name, matches in columns.items() if matches}
    return PathologyTable(rows, titles)


def _find_table(path: Path) -> Table:
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give the pathology table, as CSV or xlsx.")
    table = read_table(
        path,
        {
            "accession or patient_id": TITLES["accession"] | TITLES["patient_id"],
            "diagnosis": TITLES["diagnosis"] | TITLES["cytology"],
        },
    )
    if not table.rows:
        raise InputError(f"{path.name} has a header but no rows.", "Add a row for each pathology result.")
    return table


def _find_columns(table: Table, path: Path, name: str) -> list[TableColumn]:
    """Return the columns with one meaning, with missing values as blanks. Ids and dates have one at most."""
    columns = [
        TableColumn(
            title, ["" if text.casefold() in cells.MISSING else text for text in table.get_column(index)]
        )
        for index, title in enumerate(table.header)
        if normalize_column_name(title) in TITLES[name]
    ]
    columns = [column for column in columns if column.has_values]
    preferred_title = "label" if name == "diagnosis" else name
    columns = [column for column in columns if column.title.casefold() == preferred_title] or columns
    if name in ("diagnosis", "cytology", "side", "location"):
        return columns
    if any(column.texts != columns[0].texts for column in columns):
        raise InputError(
            f"{path.name}: {' and '.join(repr(column.title) for column in columns)} may each be the {name}.",
            f"Rename the one to be read to {name}.",
        )
    return columns[:1]


def _find_date_errors(
    columns: Sequence[TableColumn], dates: Sequence[Sequence[frozenset[date]]], index: int
) -> Iterator[str]:
    for column, readings in zip(columns, dates, strict=True):
        if column.texts[index] and not readings[index]:
            yield f"{column.title} is {column.texts[index]!r}, which is not a date; write it as 2024-01-31"


def _parse_diagnoses(
    column: TableColumn, diagnosis_map: DiagnosisMap, is_cytology: bool
) -> list[Diagnosis | None]:
    """Return the meaning of each cell of a column; None for a blank one."""
    keys = {
        text: re.sub(r"^(\d+)[.,]0$", r"\1", normalize_diagnosis(text)) for text in set(column.texts) - {""}
    }
    codes = dict(cells.LABELS)
    if is_cytology or {key for key in keys.values() if key.isdecimal()} - {"0", "1"}:
        del codes["0"], codes["1"]  # on any other scale, 1 need not be malignant
    if not _QUESTION_TITLE.fullmatch(normalize_column_name(column.title)):
        codes = {
            word: label
            for word, label in codes.items()
            if word not in ("y", "n", "yes", "no", "true", "false")
        }
    diagnoses = {}
    for text, key in keys.items():
        diagnosis = parse_diagnosis(
            f"Bethesda {key}" if is_cytology and _BETHESDA_CATEGORY.match(key) else text
        )
        if key in diagnosis_map:
            label = diagnosis_map[key]
            reason = f"--diagnosis_map excludes {text!r}" if label is None else ""
            diagnosis = Diagnosis(label, diagnosis.subtype if label else "", reason)
        elif key in codes:
            diagnosis = Diagnosis(codes[key])
        diagnoses[text] = diagnosis
    return [diagnoses.get(text) for text in column.texts]


def _merge_diagnoses(diagnoses: Sequence[Diagnosis]) -> Diagnosis:
    """Return the diagnosis on which several columns agree."""
    if not diagnoses:
        return BLANK_DIAGNOSIS
    if len(diagnoses) > 1 and (len({item.label for item in diagnoses}) > 1 or diagnoses[0].label is None):
        cause = next((item.reason for item in diagnoses if item.reason), "its diagnosis columns disagree")
        return Diagnosis(None, reason=f"{cause}; to read one column alone, rename it to label")
    subtypes = {diagnosis.subtype for diagnosis in diagnoses} - {""}
    return Diagnosis(diagnoses[0].label, subtypes.pop() if len(subtypes) == 1 else "", diagnoses[0].reason)


def _parse_sides(columns: dict[str, list[TableColumn]], index: int) -> frozenset[str]:
    """Return the sides on which the side, location and diagnosis cells of a row agree."""
    sides = SIDES
    for name in ("side", "location", "diagnosis", "cytology"):
        for column in columns[name]:
            words = re.findall(r"\w+", cells.normalize_text(column.texts[index]))
            named_sides = [_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS]
            if name == "side" or (name == "location" and {"lobe", "thyroid"} & set(words)):
                named_sides += [_SIDE_LETTERS[word] for word in words if word in _SIDE_LETTERS]
            if name == "side" and words and not named_sides and words != ["unknown"]:
                raise InputError(
                    f"{column.title} is {column.texts[index]!r}.", "Write left, right, isthmus or bilateral."
                )
            sides &= frozenset().union(*named_sides) or SIDES
    if not sides:
        raise InputError("its cells name different sides.", "Give each lobe a row of its own.")
    return sides
