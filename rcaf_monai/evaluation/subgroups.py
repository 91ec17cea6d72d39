"""Performance within subgroups, such as age bands or scanners.

Subgroup names appear in shared outputs, so none is an identifier, a file name or a path.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from rcaf_monai.data.characteristics import SIZE, Grouping, parse_grouping, read_cells
from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sources.cells import MISSING
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.bootstrap import Interval, run_bootstrap
from rcaf_monai.evaluation.identifiers import is_identifier_column, is_path_like
from rcaf_monai.evaluation.measurements import read_nodule_sizes, read_numbers
from rcaf_monai.evaluation.metrics import build_brier_metric, build_roc_auc_metric
from rcaf_monai.evaluation.summary import ExamCounts, compute_operating_point, count_exams

NOT_GIVEN, OTHER = "(not given)", "(other values)"
_MAX_DISCRETE_NUMBERS, _MAX_LEVELS = 6, 12
_TERTILE_NAMES = {0: "lowest third", 1: "middle third", 2: "highest third"}
_SIZE_GROUPING = Grouping(SIZE, (10, 20, 40))
_FRAME_COUNT_LEVELS = ("1", "2 or 3", "2 or 3", "4 or more")


@dataclass(frozen=True)
class SubgroupMetrics:
    """The metrics of one subgroup. Sensitivity and specificity are at the `sensitivity` threshold."""

    counts: ExamCounts
    roc_auc: Interval
    brier: Interval
    sensitivity: Interval
    specificity: Interval


def build_subgroup_table(exams: "pd.Series[Exam]", columns: Sequence[str]) -> pd.DataFrame:
    """Return each exam's subgroups, one categorical column for each way of grouping.

    The frame count is included if it varies, and the subtype and the nodule size if any exam has one.

    Args:
        exams: the exams as the manifest lists them, before any frame is dropped in scoring.
        columns: keys of `Sample.columns`, each optionally with cut points, as in `age:45:55`.
    """
    patients = exams.map(lambda exam: exam.patient_id)
    subgroups = pd.DataFrame(index=exams.index)
    frame_counts = exams.map(lambda exam: _FRAME_COUNT_LEVELS[min(len(exam.samples), 4) - 1])
    if frame_counts.nunique() > 1:
        subgroups["frames"] = frame_counts.astype("category")
    if any(exam.subtype for exam in exams):
        subtypes = exams.map(lambda exam: exam.subtype if exam.label else "benign")
        subgroups["subtype"] = assign_subgroups(subtypes, patients)
    if (
        sizes := _assign_bands(exams, _SIZE_GROUPING, read_nodule_sizes(list(exams))["size_mm"], " mm")
    ) is not None:
        subgroups[SIZE] = sizes
    for column in columns:
        if (grouping := parse_grouping(column)).cut_points:
            is_repeated = sum(parse_grouping(entry).name == grouping.name for entry in columns) > 1
            subgroups[column if is_repeated else grouping.name] = _apply_cut_points(exams, grouping)
            continue
        cells = ({sample.columns.get(column, "").strip() for sample in exam.samples} - {""} for exam in exams)
        values = pd.Series([" / ".join(sorted(cell)) for cell in cells], exams.index)
        subgroups[column] = assign_subgroups(values, patients)
    return subgroups


def validate_cut_points(exams: Sequence[Exam], columns: Sequence[str]) -> None:
    """Raise `InputError` if no exam has a number for an entry with cut points.

    Args:
        exams: the exams of a cohort.
        columns: the entries of `--subgroups`.
    """
    for grouping in map(parse_grouping, columns):
        if grouping.cut_points:
            _apply_cut_points(pd.Series(list(exams)), grouping)


def _apply_cut_points(exams: "pd.Series[Exam]", grouping: Grouping) -> "pd.Series[str]":
    """`size` is the nodule size in mm, unless a column of that title has only numbers, in its own unit."""
    numbers, unit = pd.Series(read_numbers(list(exams), grouping.name)), ""
    is_size, given_count = grouping.name.casefold() == SIZE, sum(map(bool, read_cells(list(exams), SIZE)))
    if is_size and not 0 < given_count == numbers.count():
        numbers, unit = read_nodule_sizes(list(exams))["size_mm"], " mm"
    if (bands := _assign_bands(exams, grouping, numbers, unit)) is None:
        source = (
            "a diameter_mm column, or masks with a spacing"
            if is_size
            else "a column of numbers with that title"
        )
        raise InputError(
            f"--subgroups has cut points for {grouping.name}, but no exam has a number for it.",
            f"Give {source}; or remove the cut points.",
        )
    return bands


def _assign_bands(
    exams: "pd.Series[Exam]", grouping: Grouping, numbers: "pd.Series[float]", unit: str
) -> "pd.Series[str] | None":
    if numbers.isna().all():
        return None
    points = grouping.cut_points
    names = [f"under {points[0]:g}{unit}", *(f"{a:g} to under {b:g}{unit}" for a, b in pairwise(points))]
    names.append(f"{points[-1]:g}{unit} or more")
    bands = pd.cut(numbers, [-np.inf, *points, np.inf], right=False, labels=names)
    return bands.cat.add_categories(NOT_GIVEN).fillna(NOT_GIVEN).set_axis(exams.index)


def assign_subgroups(values: "pd.Series[str]", patients: "pd.Series[str]") -> "pd.Series[str]":
    """Return each exam's subgroup, as a categorical: a tertile of a measurement, or else the value itself.

    Values that could identify a patient are pooled with the rarest ones under `OTHER`.

    Args:
        values: a manifest column as text, shape (exam_count,).
        patients: each exam's patient id, with the same index.
    """
    given = values[~values.str.casefold().isin(MISSING)]
    numbers = pd.to_numeric(given, errors="coerce")
    if not np.isfinite(numbers).all() or numbers.nunique() <= _MAX_DISCRETE_NUMBERS:
        return assign_categories(values, patients)
    is_identifier = is_identifier_column(given, patients[given.index])
    return _sort_categories(_name_tertiles(numbers, show_range=not is_identifier), numbers, values)


def assign_categories(values: "pd.Series[str]", patients: "pd.Series[str]") -> "pd.Series[str]":
    """Return the values as a categorical, with those that could identify a patient pooled under `OTHER`.

    Args:
        values: a manifest column as text, shape (row_count,).
        patients: each row's patient id, with the same index.
    """
    given = values[~values.str.casefold().isin(MISSING)]
    numbers = pd.to_numeric(given, errors="coerce")
    is_identifier = is_identifier_column(given, patients[given.index])
    patient_counts = patients[given.index].groupby(given).transform("nunique")
    is_shown = (bool(np.isfinite(numbers).all()) | (patient_counts > 1)) & ~given.map(is_path_like).astype(
        bool
    )
    levels = given[is_shown & (not is_identifier)].value_counts().index[:_MAX_LEVELS]
    return _sort_categories(given.where(given.isin(levels), OTHER), numbers, values)


def _sort_categories(
    names: "pd.Series[str]", numbers: "pd.Series[float]", values: "pd.Series[str]"
) -> "pd.Series[str]":
    sort_keys = pd.DataFrame({"is_other": names == OTHER, "number": numbers, "name": names})
    order = sort_keys.sort_values(["is_other", "number", "name"])["name"].unique()
    categories = pd.CategoricalDtype([*dict.fromkeys([*order, NOT_GIVEN])])
    return names.reindex(values.index, fill_value=NOT_GIVEN).astype(categories)


def _name_tertiles(numbers: "pd.Series[float]", show_range: bool) -> "pd.Series[str]":
    indices = pd.Series(np.searchsorted(numbers.quantile([1 / 3, 2 / 3]), numbers), numbers.index)
    if not show_range:
        return indices.map(_TERTILE_NAMES)
    tertiles = numbers.groupby(indices)
    return tertiles.transform("min").map("{:g} to ".format) + tertiles.transform("max").map("{:g}".format)


def compute_subgroup_metrics(table: pd.DataFrame, resamples: int, seed: int) -> SubgroupMetrics:
    """Return the metrics of one subgroup, with patient-level intervals.

    Args:
        table: the subgroup's rows of a predictions table, unscored exams included.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    point = compute_operating_point(table, "sensitivity", resamples, seed)
    metrics = {
        "roc_auc": build_roc_auc_metric(table, table["probability"]),
        "brier": build_brier_metric(table, table["probability"]),
    }
    return SubgroupMetrics(
        counts=count_exams(table),
        **run_bootstrap(metrics, table["group"], resamples, seed),
        sensitivity=point.sensitivity,
        specificity=point.specificity,
    )
