"""Reading and writing the manifest: one row per image."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from PIL import Image

from rcaf_monai.data.cohort import CHARACTERISTIC_COLUMNS, CLASS_NAMES, Cohort, Exam, Sample
from rcaf_monai.data.issues import DataRequirements, ValidationResult, build_frame_exclusion
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.sources.column_inference import ALIASES
from rcaf_monai.data.sources.manifest_checks import find_row_issues, group_rows
from rcaf_monai.data.sources.manifest_columns import (
    COLUMNS,
    COLUMNS_BY_KEY,
    REQUIRED_COLUMNS,
    ManifestColumns,
    map_columns,
)
from rcaf_monai.data.sources.manifest_rows import (
    MANIFEST_VERSION,
    MASK_SEPARATOR,
    NO_NODULE_MASK,
    ManifestRow,
    parse_row,
)
from rcaf_monai.data.sources.table import Table, normalize_column_name, read_table
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically, write_csv
from rcaf_monai.imaging.frame import MaskFiles

T = TypeVar("T")
_PathFormatter = Callable[[Path | None], str]
PENDING_MASK_REASON = "it has no mask yet; `rcaf segment` predicts one"


def read_manifest(path: Path, requirements: DataRequirements) -> ValidationResult:
    """Return the exams in a manifest, with every error that can be found without opening an image.

    Args:
        path: a CSV or xlsx file.
        requirements: what the command requires of the cohort.
    """
    path = path.absolute()
    table = read_table(path, {name: ALIASES[name] for name in REQUIRED_COLUMNS})
    if not table.rows:
        raise InputError(f"{path.name} has a header but no rows.", "Add a row for each image.")
    columns = map_columns(table, path.name, _request_characteristics(table, requirements))
    rows, notes = list(_parse_rows(path, table, columns, requirements)), list(columns.notes)
    if any(row.is_validation for row in rows) and not any(row.split == "test" for row in rows):
        rows = [replace(row, split="test") if row.is_validation else row for row in rows]
        notes.append("No row is in the test split, so the validation rows are held out as the test split.")
    patient_ids = {row.key[0] for row in rows}
    if len({text.casefold().lstrip("0") for text in patient_ids}) < len(patient_ids):
        notes.append(
            "Some patient ids differ only in letter case or zeros. They count as different patients."
        )
    cohort = Cohort(
        tuple(map(_build_exam, group_rows(rows, lambda row: row.key).values())),
        name=path.resolve().parent.name if path.stem.lower() == "manifest" else path.stem,
        label_kind="; ".join(sorted(group_rows(rows, lambda row: row.label_kind))) or Cohort.label_kind,
        per_image=any(row.per_image for row in rows),
        notes=tuple(notes),
    )
    cohort = _exclude_pending_samples(cohort) if requirements.masks else cohort
    return ValidationResult(cohort, list(find_row_issues(rows, requirements)))


def _request_characteristics(table: Table, requirements: DataRequirements) -> DataRequirements:
    """Add each of `CHARACTERISTIC_COLUMNS` that the table has once to the requested columns."""
    keys = list(map(normalize_column_name, table.header))
    requested_keys = set(map(normalize_column_name, requirements.columns))
    names = [name for name in CHARACTERISTIC_COLUMNS if keys.count(name) == 1 and name not in requested_keys]
    return replace(requirements, columns=(*requirements.columns, *names))


def _exclude_pending_samples(cohort: Cohort) -> Cohort:
    exclusions = tuple(
        build_frame_exclusion(exam, sample, PENDING_MASK_REASON)
        for exam in cohort.exams
        for sample in exam.samples
        if sample.mask_source == "pending"
    )
    exams = tuple(
        replace(exam, samples=tuple(sample for sample in exam.samples if sample.mask_source != "pending"))
        for exam in cohort.exams
    )
    return replace(cohort, exams=exams, excluded=exclusions)


def _parse_rows(
    path: Path, table: Table, columns: ManifestColumns, requirements: DataRequirements
) -> Iterator[ManifestRow]:
    for index, (number, cells) in enumerate(table.rows):
        row = parse_row(columns, index, number, path, requirements)
        if any(cells[len(table.header) :]):
            cause = f"it has {len(cells)} cells but the header has {len(table.header)}."
            row = replace(
                row, sample=None, errors=(InputError(cause, "Quote each cell that contains a comma."),)
            )
        yield row


def _build_exam(rows: Sequence[ManifestRow]) -> Exam:
    """Merge the rows of one exam. A value that is given in one row applies to all."""
    patient_id, exam_id, lesion_id = rows[0].key
    return Exam(
        patient_id,
        tuple(row.sample for row in rows if row.sample),
        exam_id,
        lesion_id,
        label=_get_unique_value(row.label for row in rows),
        subtype=_get_unique_value(row.subtype for row in rows) or "",
        split=_get_unique_value(row.split for row in rows),
        fold=_get_unique_value(row.fold for row in rows),
    )


def _get_unique_value(values: Iterable[T | None]) -> T | None:
    distinct_values = {value for value in values if value is not None}
    return distinct_values.pop() if len(distinct_values) == 1 else None


def write_manifest(cohort: Cohort, path: Path) -> None:
    """Write a manifest that reads back as the same cohort.

    Args:
        cohort: the exams to list.
        path: the CSV file to write. Polygon masks are rasterized into `<stem>-masks/` beside it.
    """
    import pandas as pd

    path = path.absolute()
    cohort_cells = {
        "label_kind": None if cohort.label_kind == Cohort.label_kind else cohort.label_kind,
        "per_image": cohort.per_image or None,
        "manifest_version": MANIFEST_VERSION,
    } | ({"synthetic": True} if cohort.synthetic else {})
    format_path = _build_path_formatter(path)
    rows = [
        _format_row(exam, sample, path, format_path) | cohort_cells
        for exam in cohort.exams
        for sample in exam.samples
    ]
    table = (
        pd.DataFrame(rows, columns=None if rows else REQUIRED_COLUMNS, dtype=object).fillna("").astype(str)
    )
    kept_columns = [*REQUIRED_COLUMNS] + ["mask"] * any(row["mask_source"] for row in rows)
    empty_columns = [
        name for name in table if name in COLUMNS and name not in kept_columns and (table[name] == "").all()
    ]
    write_csv(path, table.drop(columns=empty_columns))


def _format_row(
    exam: Exam, sample: Sample, manifest: Path, format_path: _PathFormatter
) -> dict[str, str | float | None]:
    row_mm, column_mm = sample.spacing or (None, None)
    is_square = row_mm == column_mm
    requested_cells = {
        COLUMNS_BY_KEY.get(normalize_column_name(name), name): text for name, text in sample.columns.items()
    }
    return {
        **exam.ids,
        "image": format_path(sample.image),
        "frame": sample.frame,
        "mask": _format_mask(sample, manifest, format_path),
        "segment": sample.segment,
        "mask_source": sample.mask_source
        if sample.mask is not None or sample.mask_source == "pending"
        else None,
        "parenchyma": format_path(sample.parenchyma),
        "label": None if exam.label is None else CLASS_NAMES[exam.label],
        "subtype": exam.subtype,
        "split": exam.split,
        "fold": exam.fold,
        "spacing_mm": row_mm if is_square else None,
        "spacing_row_mm": None if is_square else row_mm,
        "spacing_column_mm": None if is_square else column_mm,
        "view": sample.view,
        "orientation": sample.orientation or requested_cells.get("orientation"),
        **{name: text for name, text in requested_cells.items() if name not in COLUMNS},
        "synthetic": sample.synthetic or None,
    }


def _build_path_formatter(manifest: Path) -> _PathFormatter:
    """Paths are relative for files under the manifest's directory, and absolute otherwise."""
    root = manifest.parent.resolve()

    @cache
    def convert_directory(directory: Path) -> Path:
        directory = directory.resolve()
        return directory.relative_to(root) if directory.is_relative_to(root) else directory

    return lambda path: "" if path is None else (convert_directory(path.parent) / path.name).as_posix()


def _format_mask(sample: Sample, manifest: Path, format_path: _PathFormatter) -> str:
    if isinstance(sample.mask, MaskFiles):
        return MASK_SEPARATOR.join(map(format_path, sample.mask.paths))
    if sample.mask is None or isinstance(sample.mask, Path):
        return format_path(sample.mask)
    return format_path(_write_polygon_mask(sample, manifest)) if sample.mask else NO_NODULE_MASK


def _write_polygon_mask(sample: Sample, manifest: Path) -> Path:
    """Rasterize the polygons into a PNG file that is named after their hash."""
    mask = load_sample(sample).mask
    assert mask is not None
    name = hashlib.sha256(repr((sample.mask, mask.shape)).encode()).hexdigest()[:16]
    path = manifest.with_name(f"{manifest.stem}-masks") / f"{name}.png"
    with write_atomically(path) as temporary_path:
        Image.fromarray(mask).save(temporary_path, "PNG")
    return path
