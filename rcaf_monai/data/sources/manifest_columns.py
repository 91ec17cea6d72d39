"""Mapping the columns of a table to the documented manifest columns."""

import difflib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.clinical_columns import list_unrequested_titles, select_visit_titles
from rcaf_monai.data.sources.column_inference import ColumnMatch, infer_column, resembles_exam_id
from rcaf_monai.data.sources.spacing import SPACING_COLUMNS
from rcaf_monai.data.sources.table import Table, normalize_column_name
from rcaf_monai.errors import InputError

REQUIRED_COLUMNS = ("patient_id", "image")
EXAM_COLUMNS = ("label", "subtype", "split", "fold")
COLUMNS = (
    *ID_COLUMNS, *EXAM_COLUMNS, *SPACING_COLUMNS, "image", "frame", "orientation", "mask", "segment",
    "mask_source", "parenchyma", "view", "label_kind", "synthetic", "per_image", "manifest_version",
)  # fmt: skip
COLUMNS_BY_KEY = {normalize_column_name(column): column for column in COLUMNS}


@dataclass(frozen=True)
class TableColumn:
    """One column of the table."""

    title: str
    """The documented name if the column has it in any spelling, and otherwise the title as written."""
    texts: Sequence[str]
    """The cell of each row."""

    @property
    def has_values(self) -> bool:
        """Whether any cell is not blank."""
        return any(text.casefold() not in cells.MISSING for text in self.texts)


@dataclass(frozen=True)
class ManifestColumns:
    """The columns that are read."""

    documented: Mapping[str, Sequence[TableColumn]]
    """The table columns for each name in `COLUMNS` that has any. Several must agree in each row."""
    requested: Mapping[str, TableColumn]
    """The table column for each name in `DataRequirements.columns`, and each clinical column by its title."""
    notes: Sequence[str]


def map_columns(table: Table, file_name: str, requirements: DataRequirements) -> ManifestColumns:
    """Decide which columns are read, and refuse one that may matter but cannot be interpreted.

    A column with a documented name takes precedence over all others of that meaning, unless it is blank.

    Args:
        table: the manifest.
        file_name: its file name, for error messages.
        requirements: what the command requires of the cohort.
    """
    named: dict[str, TableColumn] = {}
    other_columns: list[TableColumn] = []
    for column in _get_unique_columns(table, file_name, requirements):
        if column.title in COLUMNS and not _is_unrelated_orientation(column):
            named[column.title] = column
        else:
            other_columns.append(column)
    documented = defaultdict(list, {name: [column] for name, column in named.items() if column.has_values})
    settled_names = set(documented) | (set(SPACING_COLUMNS) if documented.keys() & SPACING_COLUMNS else set())
    similar_columns: list[tuple[TableColumn, str]] = []
    notes = []
    for column in other_columns:
        match = infer_column(column.title, column.texts, requirements.labels)
        if match and match.column == "patient_id" in settled_names and resembles_exam_id(column.title):
            match = ColumnMatch("exam_id", False)
        if match is None:
            notes += _describe_typo(
                column.title, [name for name in COLUMNS if name not in named], requirements
            )
        elif match.column in settled_names:
            if match.is_readable and match.column not in (*REQUIRED_COLUMNS, "mask", "label"):
                notes.append(f"The column {column.title!r} is not read, since {match.column} is given.")
        elif match.is_readable:
            documented[match.column].append(column)
        else:
            similar_columns.append((column, match.column))
    for name, column in named.items():
        documented.setdefault(name, [column])
    for name in [*REQUIRED_COLUMNS] + ["label"] * requirements.labels + ["mask"] * requirements.masks:
        if name not in documented:
            raise _build_missing_column_error(table, file_name, name)
    _reject_ambiguous_columns(documented, similar_columns, file_name, requirements)
    notes += [
        f"The column {column.title!r} is read as {name}."
        for name, columns in documented.items()
        for column in columns
        if column.title != name
    ]
    columns_by_key = {normalize_column_name(name): columns[0] for name, columns in documented.items()}
    columns_by_key |= {normalize_column_name(column.title): column for column in other_columns}
    for name in requirements.columns:
        if normalize_column_name(name) not in columns_by_key:
            raise _build_missing_column_error(table, file_name, name)
    requested = {name: columns_by_key[normalize_column_name(name)] for name in requirements.columns}
    clinical_titles = list_unrequested_titles(table.header, requirements.columns)
    clinical_titles += select_visit_titles(table.header) if requirements.predicting else []
    for column in (column for column in other_columns if column.title in clinical_titles):
        # A repeated title gets a trailing space, so that its reader sees both columns and reports them.
        requested[column.title + " " * (column.title in requested)] = column
    return ManifestColumns(dict(documented), requested, notes)


def _get_unique_columns(
    table: Table, file_name: str, requirements: DataRequirements
) -> Iterator[TableColumn]:
    """Yield the columns, and refuse two different ones with a documented or requested name."""
    names = {normalize_column_name(name): name for name in requirements.columns} | COLUMNS_BY_KEY
    texts_by_key: dict[str, list[str]] = {}
    for index, title in enumerate(table.header):
        key, texts = normalize_column_name(title), table.get_column(index)
        if key not in names or key not in texts_by_key:
            texts_by_key[key] = texts
            yield TableColumn(COLUMNS_BY_KEY.get(key, title), texts)
        elif texts != texts_by_key[key]:
            raise InputError(
                f"{file_name} has more than one {names[key]} column.", "Remove or rename all but one."
            )


def _is_unrelated_orientation(column: TableColumn) -> bool:
    """`orientation` is also a usual title for the scan plane, and for the orientation of the nodule."""
    return column.title == "orientation" and not any(
        difflib.get_close_matches(cells.normalize_text(text), cells.ORIENTATION_WORDS, 1, 0.7)
        for text in set(column.texts)
    )


def _describe_typo(title: str, absent_names: Sequence[str], requirements: DataRequirements) -> list[str]:
    key = normalize_column_name(title)
    if key in COLUMNS_BY_KEY or key in map(normalize_column_name, requirements.columns):
        return []
    return [
        f"The column {title!r} is ignored. If it is meant as {COLUMNS_BY_KEY[match]}, rename it."
        for match in difflib.get_close_matches(key, list(map(normalize_column_name, absent_names)), 1, 0.8)
    ]


def _reject_ambiguous_columns(
    documented: dict[str, list[TableColumn]],
    similar_columns: Sequence[tuple[TableColumn, str]],
    file_name: str,
    requirements: DataRequirements,
) -> None:
    """Refuse each column whose omission may change a result, and drop redundant id columns."""
    id_columns = documented["patient_id"][:1]
    for name in (name for name in ID_COLUMNS[1:] if name in documented):
        first, *others = documented[name]
        for other in others:
            if len({_count_groups([*id_columns, *ids]) for ids in ([first], [other], [first, other])}) > 1:
                raise InputError(
                    f"{file_name}: {first.title!r} and {other.title!r} group the rows differently.",
                    f"Rename the one to be read to {name}.",
                )
        documented[name] = [first]
        id_columns.append(first)
    for column, name in similar_columns:
        if name in ID_COLUMNS:
            if not _varies_within_groups(column, id_columns):
                continue
            cause = f"looks like {name}, and differs between the rows of one exam"
        elif requirements.predicting and name in EXAM_COLUMNS:
            continue
        else:
            example = next(text for text in column.texts if text)
            cause = f"looks like {name}, but its title or values (such as {example!r}) cannot be interpreted"
        raise InputError(
            f"{file_name}: the column {column.title!r} {cause}.",
            f"Give it as a column named {name}; if it means something else, remove it or change its title.",
        )


def _count_groups(columns: Sequence[TableColumn]) -> int:
    return len(set(zip(*(column.texts for column in columns), strict=True)))


def _varies_within_groups(column: TableColumn, id_columns: Sequence[TableColumn]) -> bool:
    """Blank cells do not count, since a value need be given in only one row of an exam."""
    rows = zip(column.texts, *(ids.texts for ids in id_columns), strict=True)
    filled_rows = {row for row in rows if row[0].casefold() not in cells.MISSING}
    return len(filled_rows) > len({row[1:] for row in filled_rows})


def _build_missing_column_error(table: Table, file_name: str, name: str) -> InputError:
    titles = ", ".join(filter(None, table.header))
    return InputError(f"{file_name} has no {name} column; it has {titles}.", f"Add one named {name}.")
