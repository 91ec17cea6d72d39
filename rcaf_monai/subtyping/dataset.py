"""The rows on which the statistics and the forests are computed, with their classes and splits."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcaf_monai.data.cohort import (
    CLASS_NAMES,
    ID_COLUMNS,
    SUBTYPES,
    Cohort,
    Exam,
    ExamKey,
    Exclusion,
    format_exam_name,
)
from rcaf_monai.data.sources.cells import MISSING
from rcaf_monai.data.splits import split_holdout
from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.forest import Integers
from rcaf_monai.quantitative.tables import build_image_rows, build_lesion_rows

MIN_PATIENTS = 3
"""The minimum number of patients in a class."""
_MAX_LISTED_NAMES = 8


def assign_classes(
    cohort: Cohort, target: str, requested_classes: Sequence[str] = ()
) -> tuple[Cohort, dict[ExamKey, str]]:
    """Return the cohort of the exams that have a requested class, and the class of each by exam key.

    Class names are compared without case. The other exams are added to `Cohort.excluded`.

    Args:
        cohort: a validated cohort.
        target: `subtype`, `label`, or a column of `Sample.columns`.
        requested_classes: the classes to keep; empty for all, which for `subtype` means `SUBTYPES`.
    """
    exam_classes = {exam.key: _get_class(exam, target) for exam in cohort.exams}
    spellings: dict[str, str] = {}
    for name in filter(None, exam_classes.values()):
        spellings.setdefault(name.casefold(), name)
    for name in requested_classes:
        if name.casefold() not in spellings:
            raise InputError(
                f"no {target} is {name!r}.", f"Give --classes from: {_format_names(spellings.values())}."
            )
    default_classes = SUBTYPES if target == "subtype" else spellings
    selected_names = {name.casefold() for name in requested_classes or default_classes}
    classes, exclusion_reasons = {}, {}
    for key, name in exam_classes.items():
        if name.casefold() in selected_names:
            classes[key] = spellings[name.casefold()]
        elif not name:
            exclusion_reasons[key] = f"it has no {target}"
        elif requested_classes:
            exclusion_reasons[key] = f"its {target} is not in --classes"
        else:
            exclusion_reasons[key] = f"its subtype is {name}, not one of {', '.join(SUBTYPES)}"
    cohort = exclude_exams(cohort, exclusion_reasons)
    _validate_class_sizes(cohort, target, classes)
    return cohort, classes


def exclude_exams(cohort: Cohort, reasons: Mapping[ExamKey, str]) -> Cohort:
    """Return the cohort with some exams moved from `exams` to `excluded`.

    Args:
        cohort: any cohort.
        reasons: the reason for each exam to exclude, by exam key.
    """
    exclusions = (
        Exclusion(f"patient {format_exam_name(key)}", "patient", reason) for key, reason in reasons.items()
    )
    exams = tuple(exam for exam in cohort.exams if exam.key not in reasons)
    return replace(cohort, exams=exams, excluded=(*cohort.excluded, *exclusions))


def _get_class(exam: Exam, target: str) -> str:
    if target == "subtype":
        return exam.subtype
    if target == "label":
        return "" if exam.label is None else CLASS_NAMES[exam.label]
    cells = [sample.columns[target].strip() for sample in exam.samples]
    names = list({cell.casefold(): cell for cell in cells if cell.casefold() not in MISSING}.values())
    if len(names) > 1:
        raise InputError(
            f"{exam.samples[0].origin}: one exam of patient {exam.patient_id} has "
            f"{target} {_format_names(names)}.",
            f"Correct the {target}, or distinguish the nodules with a lesion_id or exam_id column.",
        )
    return names[0] if names else ""


def _validate_class_sizes(cohort: Cohort, target: str, classes: Mapping[ExamKey, str]) -> None:
    patient_counts = Counter(name for name, _ in {(classes[exam.key], exam.group) for exam in cohort.exams})
    if len(patient_counts) < 2:
        cause = f"every {target} is {min(patient_counts)}" if patient_counts else f"no row has a {target}"
        raise InputError(
            f"{cohort.name}: {cause}.",
            f"Add a {target} column with at least two classes, or name another column with --target.",
        )
    if rare_classes := [
        f"{name} ({count})" for name, count in patient_counts.items() if count < MIN_PATIENTS
    ]:
        raise InputError(
            f"{cohort.name}: a {target} needs {MIN_PATIENTS} patients, and these have fewer: "
            f"{_format_names(rare_classes)}.",
            "Add patients, merge rare classes, or select the others with --classes A,B.",
        )


def _format_names(names: Iterable[str]) -> str:
    sorted_names = sorted(names)
    omitted_count = len(sorted_names) - _MAX_LISTED_NAMES
    return ", ".join(sorted_names[:_MAX_LISTED_NAMES]) + f" and {omitted_count} more" * (omitted_count > 0)


@dataclass(frozen=True, eq=False)
class SubtypeDataset:
    """The rows of the study."""

    table: pd.DataFrame
    """The ids, the 21 features, `class`, the patient's `group`, the `unit` that no split divides, and
    `given_test`, which is True for the rows that the data assigns to the test split."""
    unusable_features: Mapping[str, str] = field(default_factory=dict)
    """The reason for each feature that no forest may use, because missing data could reveal the class."""

    @classmethod
    def from_frames(
        cls, frames: pd.DataFrame, exams: Sequence[Exam], classes: Mapping[ExamKey, str], protocol: str
    ) -> Self:
        """Build the rows, sorted by id so that the manifest's order has no effect.

        Args:
            frames: a table from `build_frame_table`.
            exams: the exams of those frames.
            classes: the class of each exam, by exam key.
            protocol: `lesion` for one row per lesion, split by patient; `paper` for one row per image.
        """
        is_by_image = protocol == "paper"
        table = build_image_rows(frames) if is_by_image else build_lesion_rows(frames)
        table = table.sort_values([*ID_COLUMNS] + ["image", "frame"] * is_by_image, ignore_index=True)
        exams_by_key = {exam.key: exam for exam in exams}
        row_exams = [exams_by_key[key] for key in table[[*ID_COLUMNS]].itertuples(index=False, name=None)]
        groups = [exam.group for exam in row_exams]
        columns = {
            "class": [classes[exam.key] for exam in row_exams],
            "group": groups,
            "unit": table.index.astype(str) if is_by_image else groups,
            "given_test": [exam.split == "test" and not is_by_image for exam in row_exams],
        }
        return cls(table.assign(**columns))

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names in alphabetical order. A tied vote goes to the first."""
        return tuple(sorted(set(self.table["class"])))

    @property
    def labels(self) -> Integers:
        """Each row's index in `classes`, shape (row_count,)."""
        return np.asarray(np.searchsorted(self.classes, self.table["class"].to_numpy(str)), np.intp)

    def select_independent_rows(self) -> Self:
        """Return the dataset with only the first row of each patient in each class."""
        return replace(self, table=self.table.drop_duplicates(["group", "class"], ignore_index=True))

    def draw_test(self, fraction: float, seed: int) -> NDArray[np.bool_]:
        """Return True for each row of a stratified random sample of units, shape (row_count,).

        Args:
            fraction: the fraction of each class's units to hold out.
            seed: seed of the sample.
        """
        units = zip(self.table["unit"], self.labels.tolist(), strict=True)
        _, held_out = split_holdout([Exam(unit, (), label=label) for unit, label in units], fraction, seed)
        return np.asarray(self.table["unit"].isin({exam.patient_id for exam in held_out}), bool)
