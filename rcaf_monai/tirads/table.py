"""Reading a table of nodules: one row for each nodule and visit, or a manifest with one for each image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rcaf_monai.data.cohort import ID_COLUMNS, ExamKey
from rcaf_monai.data.sources.cells import PLACEHOLDER_ID, parse_identifier
from rcaf_monai.data.sources.clinical_columns import find_clinical_column, select_visit_titles
from rcaf_monai.data.sources.column_inference import ALIASES
from rcaf_monai.data.sources.table import Table, normalize_column_name, read_table
from rcaf_monai.errors import InputError
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES
from rcaf_monai.tirads.findings import Findings, list_absent_names, parse_findings, select_finding_titles
from rcaf_monai.tirads.sizes import validate_size_unit
from rcaf_monai.tirads.words import is_missing

_ID_ALIASES = {**ALIASES, "patient_id": ALIASES["patient_id"] | {"id", "mrn"}}


@dataclass(frozen=True)
class NoduleRecord:
    """One nodule at one visit."""

    number: int
    """Of its first row, as a spreadsheet shows it."""
    origin: str
    key: ExamKey
    visit: str
    """Its date or visit number, as written; empty if missing."""
    findings: Findings
    errors: tuple[InputError, ...]
    """Of its ids and findings, without the location."""


@dataclass(frozen=True)
class NoduleTable:
    """The nodules of a table, in the order of its rows."""

    records: tuple[NoduleRecord, ...]
    absent_names: tuple[str, ...]
    """The descriptors, and `diameter_mm`, that have no column."""


def read_nodule_table(path: Path) -> NoduleTable:
    """Return the nodules in a table. Invalid cells are listed in each record's `errors`.

    Args:
        path: a CSV or xlsx file. If it has an `image` column, rows with equal ids and date are one nodule.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give the path of a CSV or xlsx table.")
    table = read_table(path, {"patient_id": _ID_ALIASES["patient_id"]})
    if not table.rows:
        raise InputError(f"{path.name} has a header but no rows.", "Add a row for each nodule.")
    try:
        titles = _select_titles(table)
    except InputError as error:
        raise InputError(f"{path.name}: {error.cause}", error.fix) from error
    is_manifest = any(normalize_column_name(title) in ALIASES["image"] for title in table.header)
    groups: dict[object, list[tuple[int, list[str]]]] = {}
    for number, cells in table.rows:
        ids = _read_ids(dict(zip(table.header, cells, strict=False)), titles)
        groups.setdefault(ids if is_manifest else number, []).append((number, cells))
    records = tuple(_build_record(path, table.header, rows, titles) for rows in groups.values())
    return NoduleTable(records, tuple(list_absent_names(titles)))


def _select_titles(table: Table) -> dict[str, str]:
    """Return the title of each column that is read, by its documented name; `visit` for the date."""
    titles = select_finding_titles(table.header)
    if not titles.keys() & DESCRIPTOR_NAMES:
        raise InputError(
            f"no column holds a descriptor; it has {', '.join(filter(None, table.header))}.",
            f"Add the columns {', '.join(DESCRIPTOR_NAMES)} and diameter_mm.",
        )
    for index, title in enumerate(table.header):
        if (find_clinical_column(title) or "").endswith("_mm") and title in titles.values():
            validate_size_unit(title, table.get_column(index))
    keys = [(normalize_column_name(title), title) for title in table.header]
    candidates = {
        name: [title for key, title in keys if key == normalize_column_name(name)]
        or [title for key, title in keys if key in _ID_ALIASES[name] - {"id"}]
        or [title for key, title in keys if key in _ID_ALIASES[name]]
        for name in ID_COLUMNS
    }
    candidates["visit"] = select_visit_titles(table.header)
    for name, matches in candidates.items():
        if len(matches) > 1:
            raise InputError(
                f"the columns {' and '.join(map(repr, matches))} may each be the {name}.",
                "Rename all but one.",
            )
    return titles | {name: matches[0] for name, matches in candidates.items() if matches}


def _read_ids(row: Mapping[str, str], titles: Mapping[str, str]) -> tuple[ExamKey, str]:
    patient_id, exam_id, lesion_id, visit = (
        row.get(titles[name], "") if name in titles else "" for name in (*ID_COLUMNS, "visit")
    )
    return (patient_id, exam_id, lesion_id), "" if is_missing(visit) else visit


def _build_record(
    path: Path, header: Sequence[str], rows: Sequence[tuple[int, list[str]]], titles: Mapping[str, str]
) -> NoduleRecord:
    cells_by_title = [dict(zip(header, cells, strict=False)) for _, cells in rows]
    key, visit = _read_ids(cells_by_title[0], titles)
    findings = parse_findings(cells_by_title, titles)
    errors = (*_find_id_errors(key), *findings.errors)
    if any(any(cells[len(header) :]) for _, cells in rows):
        errors = (InputError("it has more cells than the header.", "Quote each cell that contains a comma."),)
    number = rows[0][0]
    return NoduleRecord(number, f"{path.name} row {number}", key, visit, findings, errors)


def _find_id_errors(key: ExamKey) -> Iterator[InputError]:
    if PLACEHOLDER_ID.fullmatch(key[0]) or key[0].casefold() in ("total", "sum", "mean", "average"):
        yield InputError(f"patient_id is {key[0]!r}.", "Give each patient an id, or remove the row.")
    for name, text in zip(ID_COLUMNS, key, strict=True):
        try:
            parse_identifier(name, text)
        except InputError as error:
            yield error
