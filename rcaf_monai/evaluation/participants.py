"""Table 1 and the participant flow. Neither holds an id or the text of an exclusion."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rcaf_monai.data.characteristics import read_cells
from rcaf_monai.data.cohort import Cohort, Exam, Exclusion
from rcaf_monai.evaluation.measurements import read_nodule_sizes, read_numbers
from rcaf_monai.evaluation.subgroups import NOT_GIVEN, assign_categories

_SEXES = {"f": "female", "w": "female", "woman": "female", "m": "male", "man": "male", "o": "other"}
_UNKNOWN_WORDS = ("u", "unknown")
_EXCLUSION_KINDS = {
    "copy_of_test_frame": "^it copies the test frame",
    "no_usable_frame": "^none of its frames",
    "no_label": "^it has no label",
    "outside_split": r"^it is (not in the test split|in none of the published splits)",
    "no_nodule": "^it shows no nodule",
    "no_image": "^it has no image",
    "conflicting_labels": "labelled both",
    "not_b_mode": "B-mode|^it is blank",
    "no_valid_mask": "mask|annotation|contour|XML",
    "other": "",
}
"""The pattern that an `Exclusion.reason` of each kind matches. The first match counts."""


@dataclass(frozen=True)
class Distribution:
    """A measurement with one value per patient. A statistic is NaN where it is undefined."""

    count: int
    missing: int
    mean: float
    standard_deviation: float
    median: float
    lower_quartile: float
    upper_quartile: float


@dataclass(frozen=True)
class Characteristics:
    """One column of Table 1, in patients. A variable that no patient of the cohort has is None."""

    patients: int
    malignant: int
    """The patients with at least one malignant exam."""
    age: Distribution | None
    """In years; each patient's lowest."""
    size_mm: Distribution | None
    """The diameter of each patient's largest nodule."""
    sizes_from_masks: int
    sex: Mapping[str, int] | None
    scanner: Mapping[str, int] | None


@dataclass(frozen=True)
class SplitFlow:
    """The exams of one split. `scored`, `refused` and `no_nodule` add up to `exams`."""

    patients: int
    exams: int
    frames: int
    scored: int
    scored_malignant: int
    refused: int
    no_nodule: int


@dataclass(frozen=True)
class ParticipantFlow:
    """From the input to the scored exams. The excluded exams and those of the splits add up to the input."""

    input_patients: int
    input_exams: int
    excluded_exams: Mapping[str, int]
    """By kind of reason, like the next two."""
    excluded_frames: Mapping[str, int]
    excluded_files: Mapping[str, int]
    splits: Mapping[str, SplitFlow]


def compute_characteristics(exams: Sequence[Exam], splits: Sequence[str]) -> dict[str, Characteristics]:
    """Return Table 1: a column for each split, and one under `all` if there are two.

    Args:
        exams: the exams as the manifest lists them.
        splits: the split of each exam.
    """
    rows = read_nodule_sizes(exams).assign(
        patient=[exam.patient_id for exam in exams],
        split=splits,
        label=[exam.label for exam in exams],
        age=read_numbers(exams, "age"),
        sex=[[_SEXES.get(t.casefold(), t.casefold()) for t in cells] for cells in read_cells(exams, "sex")],
        scanner=read_cells(exams, "scanner"),
    )
    exams_by_patient = rows.sort_values("size_mm", ascending=False, kind="stable").groupby("patient")
    patients = exams_by_patient.agg(
        {"split": "first", "label": "max", "age": "min", "size_mm": "first", "from_mask": "first"}
    )
    for column in ("sex", "scanner"):
        texts = exams_by_patient[column].agg(_join_cells).astype(str)
        patients[column] = assign_categories(texts, patients.index.to_series())
    subsets = {str(split): members for split, members in patients.groupby("split")}
    subsets |= {"all": patients} if len(subsets) > 1 else {}
    return {name: _summarize_patients(members, patients) for name, members in subsets.items()}


def compute_participant_flow(table: pd.DataFrame, exams: Sequence[Exam], cohort: Cohort) -> ParticipantFlow:
    """Return the counts of the flow diagram.

    Args:
        table: the predictions table of `evaluation.summary`.
        exams: the exam of each of its rows, as the manifest lists it.
        cohort: the cohort, with its exclusions. One of the kind `patient` stands for one exam.
    """
    is_scored = table["probability"].notna()
    is_refused = ~is_scored & (table.get("status", "no_nodule") != "no_nodule")
    table = table.assign(frames=[len(exam.samples) for exam in exams], scored=is_scored, refused=is_refused)
    splits = {
        str(split): SplitFlow(
            patients=rows["patient_id"].nunique(),
            exams=len(rows),
            frames=int(rows["frames"].sum()),
            scored=int(rows["scored"].sum()),
            scored_malignant=int(rows["label"][rows["scored"]].sum()),
            refused=int(rows["refused"].sum()),
            no_nodule=int((~rows["scored"] & ~rows["refused"]).sum()),
        )
        for split, rows in table.groupby("split")
    }
    excluded_exams, frames, files = (
        [exclusion for exclusion in cohort.excluded if exclusion.kind == kind]
        for kind in ("patient", "frame", "file")
    )
    patient_ids = {*table["patient_id"], *(e.exam[0] if e.exam else e.item for e in excluded_exams)}
    return ParticipantFlow(
        len(patient_ids),
        len(table) + len(excluded_exams),
        _count_kinds(excluded_exams),
        _count_kinds(frames),
        _count_kinds(files),
        splits,
    )


def _join_cells(exam_cells: Iterable[list[str]]) -> str:
    texts = {text for cells in exam_cells for text in cells if text.casefold() not in _UNKNOWN_WORDS}
    return " / ".join(sorted(texts))


def _summarize_patients(members: pd.DataFrame, patients: pd.DataFrame) -> Characteristics:
    def describe_numbers(column: str) -> Distribution | None:
        if patients[column].isna().all():
            return None
        values = members[column].dropna().astype(float)
        statistics = values.mean(), values.std(), *values.quantile([0.5, 0.25, 0.75])
        return Distribution(len(values), len(members) - len(values), *map(float, statistics))

    def count_categories(column: str) -> dict[str, int] | None:
        if (patients[column] == NOT_GIVEN).all():
            return None
        return {str(name): int(count) for name, count in members[column].value_counts(sort=False).items()}

    return Characteristics(
        patients=len(members),
        malignant=int(members["label"].sum()),
        age=describe_numbers("age"),
        size_mm=describe_numbers("size_mm"),
        sizes_from_masks=int((members["from_mask"] & members["size_mm"].notna()).sum()),
        sex=count_categories("sex"),
        scanner=count_categories("scanner"),
    )


def _count_kinds(exclusions: Sequence[Exclusion]) -> dict[str, int]:
    kinds = (
        next(kind for kind, pattern in _EXCLUSION_KINDS.items() if re.search(pattern, exclusion.reason))
        for exclusion in exclusions
    )
    return dict(Counter(kinds).most_common())
