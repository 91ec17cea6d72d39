"""Parsing one manifest row into typed values."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from rcaf_monai.data.cohort import ID_COLUMNS, ExamKey, Sample, Split
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.manifest_columns import EXAM_COLUMNS, REQUIRED_COLUMNS, ManifestColumns
from rcaf_monai.data.sources.paths import resolve_file_path
from rcaf_monai.data.sources.spacing import SPACING_COLUMNS, parse_spacing
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import MaskFiles, Polygons, Spacing

T = TypeVar("T")

MANIFEST_VERSION = 1
NO_NODULE_MASK = "none"
MASK_SEPARATOR = "|"
DICOM_UID = re.compile(r"[0-2](\.\d+){2,}(-\d+)?")


@dataclass(frozen=True)
class ManifestRow:
    """The values of one row. None stands for a cell that is absent, blank or invalid."""

    number: int
    """The row number that a spreadsheet shows, from 1."""
    origin: str
    key: ExamKey
    sample: Sample | None
    """None if the image or the frame number is invalid."""
    label: int | None
    subtype: str | None
    split: Split | None
    is_validation: bool
    """The split is written as `val` or a synonym. `split` is then `development`."""
    fold: int | None
    label_kind: str | None
    per_image: bool
    errors: tuple[InputError, ...]


def parse_row(
    columns: ManifestColumns, index: int, number: int, manifest: Path, requirements: DataRequirements
) -> ManifestRow:
    """Parse a row, and collect the errors of all its cells.

    Args:
        columns: the columns of the manifest.
        index: the index of the row in `columns`.
        number: the row number that a spreadsheet shows, from 1.
        manifest: the path of the manifest.
        requirements: what the command requires of the cohort.
    """
    parser = _RowParser(columns, index, manifest.parent, requirements)
    if (parser.read_integer("manifest_version", 1) or MANIFEST_VERSION) > MANIFEST_VERSION:
        raise InputError(f"{manifest.name} was written by a later rcaf-monai.", "Upgrade rcaf-monai.")
    origin = f"{manifest.name} row {number}"
    key, sample = parser.read_key(origin), parser.read_sample(origin)
    label, split = parser.read_choice("label", cells.LABELS), parser.read_cell("split", cells.parse_split)
    # Without "carcinoma", these words also describe benign nodules, such as a follicular adenoma.
    is_benign_pattern = label == 0 and (parser.read_text("subtype") or "").casefold() in (
        "follicular",
        "papillary",
    )
    return ManifestRow(
        number=number,
        origin=origin,
        key=key,
        sample=sample,
        label=label,
        subtype=cells.OTHER_SUBTYPE
        if is_benign_pattern
        else parser.read_cell("subtype", cells.parse_subtype),
        split="development" if split == "validation" else split,
        is_validation=split == "validation",
        fold=parser.read_cell("fold", cells.parse_fold),
        label_kind=parser.read_text("label_kind"),
        per_image=bool(parser.read_choice("per_image", cells.FLAGS)),
        errors=tuple(parser.errors.values()),
    )


def _build_blank_error(name: str) -> InputError:
    return InputError(f"{name} is blank.", f"Fill in the {name}, or remove the row.")


class _RowParser:
    """Reads the cells of one row, and records an error for each invalid one."""

    def __init__(
        self, columns: ManifestColumns, index: int, directory: Path, requirements: DataRequirements
    ) -> None:
        self.columns, self.index, self.directory, self.requirements = columns, index, directory, requirements
        self.errors: dict[str, InputError] = {}

    def read_key(self, origin: str) -> ExamKey:
        patient_id, exam_id, lesion_id = (
            self.read_cell(name, cells.parse_identifier) or "" for name in ID_COLUMNS
        )
        # Prediction pools rows only within an exam, and a StudyInstanceUID identifies one by itself.
        is_identified = self.requirements.predicting and DICOM_UID.fullmatch(exam_id)
        if patient_id and cells.PLACEHOLDER_ID.fullmatch(patient_id) and not is_identified:
            self.errors["patient_id"] = InputError(
                f"patient_id is {patient_id!r}, a placeholder that would pool different patients.",
                "Give each patient an id of their own, or remove the row.",
            )
            patient_id = ""
        return patient_id or origin, exam_id, lesion_id

    def read_sample(self, origin: str) -> Sample | None:
        image = self.read_cell("image", self._parse_path)
        mask_source = self.read_choice("mask_source", cells.MASK_SOURCES) or "expert"
        mask = self.read_cell("mask", self._parse_mask)
        if mask is None and self.requirements.masks and mask_source != "pending":
            self.errors.setdefault("mask", _build_blank_error("mask"))
        sample = Sample(
            image=image or Path(),
            frame=self.read_integer("frame", 1),
            orientation=self.read_choice("orientation", cells.ORIENTATION_WORDS) or "",
            mask=mask,
            segment=self.read_text("segment") or "",
            mask_source="expert" if mask_source == "pending" and mask is not None else mask_source,
            parenchyma=self.read_cell("parenchyma", self._parse_path),
            spacing=self.read_spacing(),
            view=self.read_choice("view", cells.VIEWS) or "",
            columns={name: column.texts[self.index] for name, column in self.columns.requested.items()},
            origin=origin,
            synthetic=bool(self.read_choice("synthetic", cells.FLAGS)),
        )
        return None if image is None or self.errors.keys() & {"frame", "orientation"} else sample

    def read_spacing(self) -> Spacing | None:
        spacing, row_spacing, column_spacing = (
            self.read_cell(name, parse_spacing) for name in SPACING_COLUMNS
        )
        if row_spacing and column_spacing and spacing in (None, (row_spacing[0], column_spacing[1])):
            return row_spacing[0], column_spacing[1]
        if (row_spacing or column_spacing) and not self.errors.keys() & SPACING_COLUMNS:
            self.errors["spacing"] = InputError(
                "the spacing columns are incomplete or disagree.",
                "Give spacing_mm alone, or both spacing_row_mm and spacing_column_mm.",
            )
        return spacing

    def read_choice(self, name: str, options: Mapping[str, T]) -> T | None:
        return self.read_cell(name, partial(cells.parse_choice, options=options))

    def read_integer(self, name: str, minimum: int) -> int | None:
        return self.read_cell(name, partial(cells.parse_integer, minimum=minimum))

    def read_text(self, name: str) -> str | None:
        return self.read_cell(name, lambda _, text: text)

    def read_cell(self, name: str, parse: Callable[[str, str], T]) -> T | None:
        try:
            return self._parse_cells(name, parse)
        except InputError as error:
            if not (self.requirements.predicting and name in EXAM_COLUMNS):
                self.errors[name] = error
            return None

    def _parse_cells(self, name: str, parse: Callable[[str, str], T]) -> T | None:
        """Return the value on which all the table's columns for one documented name agree."""
        texts = [(column.title, column.texts[self.index]) for column in self.columns.documented.get(name, ())]
        texts = [
            (title, text)
            for title, text in texts
            if text and (name in ID_COLUMNS or text.casefold() not in cells.MISSING)
        ]
        if not texts and name in REQUIRED_COLUMNS:
            raise _build_blank_error(name)
        values = [parse(title, text) for title, text in texts]
        if any(value != values[0] for value in values):
            raise InputError(
                " but ".join(f"{title} is {text!r}" for title, text in texts) + ".",
                f"Each of these columns may be the {name}. Rename the one to be read to {name}.",
            )
        return values[0] if values else None

    def _parse_path(self, _title: str, text: str) -> Path:
        return resolve_file_path(text, self.directory)

    def _parse_mask(self, title: str, text: str) -> Path | MaskFiles | Polygons:
        if text.casefold() == NO_NODULE_MASK:
            return ()
        names = [name.strip() for name in text.split(MASK_SEPARATOR) if name.strip()]
        paths = tuple(self._parse_path(title, name) for name in names)
        if len(paths) > 1 and any(map(os.path.isfile, paths)):  # otherwise one name contains the separator
            return MaskFiles(paths)
        return self._parse_path(title, text)
