"""The consistency rules between the rows of one exam or patient."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from rcaf_monai.data.cohort import CLASS_NAMES, ID_COLUMNS
from rcaf_monai.data.issues import DataRequirements, ValidationIssue
from rcaf_monai.data.sources.manifest_rows import ManifestRow
from rcaf_monai.errors import InputError

Key = TypeVar("Key", bound=Hashable)


def group_rows(
    rows: Iterable[ManifestRow], get_key: Callable[[ManifestRow], Key | None]
) -> dict[Key, list[ManifestRow]]:
    """Group rows by a value, in the order of first occurrence.

    Args:
        rows: parsed rows.
        get_key: returns the value of a row, or None to omit the row.
    """
    groups = defaultdict(list)
    for row in rows:
        if (key := get_key(row)) is not None:
            groups[key].append(row)
    return dict(groups)


def find_row_issues(rows: Sequence[ManifestRow], requirements: DataRequirements) -> Iterator[ValidationIssue]:
    """Yield the errors in single rows, and then the conflicts between rows.

    Args:
        rows: all rows of a manifest.
        requirements: what the command requires. Prediction ignores labels and splits.
    """
    yield from (_build_issue(row, error.cause, error.fix) for row in rows for error in row.errors)
    yield from _find_float_ids(rows)
    if requirements.predicting:
        return
    for exam_rows in group_rows(rows, lambda row: row.key).values():
        yield from _find_label_issues(exam_rows, requirements)
    has_splits, has_folds = any(row.split for row in rows), any(row.fold is not None for row in rows)
    for patient_rows in group_rows(rows, lambda row: row.key[0]).values():
        yield from _find_split_issues(patient_rows, has_splits, has_folds)


def _find_float_ids(rows: Sequence[ManifestRow]) -> Iterator[ValidationIssue]:
    """Refuse `12.0` beside `12`: merging tables with pandas writes one id in both ways."""
    for index, column in enumerate(ID_COLUMNS):
        key_prefixes = {row.key[: index + 1] for row in rows}
        for row in rows:
            text = row.key[index]
            if text.endswith(".0") and (*row.key[:index], text[:-2]) in key_prefixes:
                cause = f"{column} is {text!r} here and {text[:-2]!r} in another row."
                yield _build_issue(row, cause, f"Write each {column} in one way.")


def _find_label_issues(
    rows: Sequence[ManifestRow], requirements: DataRequirements
) -> Iterator[ValidationIssue]:
    labels = group_rows(rows, lambda row: None if row.label is None else CLASS_NAMES[row.label])
    for column, groups in (("label", labels), ("subtype", group_rows(rows, lambda row: row.subtype))):
        fix = f"Correct the {column}, or distinguish the nodules with a lesion_id or exam_id column."
        yield from _find_conflict(groups, f"two {column}s in one exam", fix)
    if requirements.labels and not labels and not any(row.errors for row in rows):
        yield _build_issue(rows[0], "label is blank.", "Write benign or malignant as the label.")


def _find_split_issues(
    rows: Sequence[ManifestRow], has_splits: bool, has_folds: bool
) -> Iterator[ValidationIssue]:
    """A patient has one split and one fold, and each is given for all patients or for none."""
    splits, folds = group_rows(rows, lambda row: row.split), group_rows(rows, lambda row: row.fold)
    yield from _find_conflict(splits, "rows in both splits", "Give all of a patient's rows one split.")
    if "test" in splits:
        return
    yield from _find_conflict(folds, "rows in two folds", "Give all of a patient's rows one fold.")
    if any(row.errors for row in rows):
        return
    if has_splits and not splits:
        fix = "Fill in the split of every patient, or of none."
        yield _build_issue(rows[0], f"patient {rows[0].key[0]} has no split.", fix)
    if has_folds and not folds:
        fix = "Fill in the fold of every development patient, or of none."
        yield _build_issue(rows[0], f"patient {rows[0].key[0]} has no fold.", fix)


def _find_conflict(
    groups: dict[Key, list[ManifestRow]], conflict: str, fix: str
) -> Iterator[ValidationIssue]:
    if len(groups) > 1:
        first, second, *_ = groups
        row, first_number = groups[second][0], groups[first][0].number
        cause = f"patient {row.key[0]} has {conflict}: {second} here and {first} in row {first_number}."
        yield _build_issue(row, cause, fix)


def _build_issue(row: ManifestRow, cause: str, fix: str) -> ValidationIssue:
    return ValidationIssue(InputError(f"{row.origin}: {cause}", fix), row.key)
