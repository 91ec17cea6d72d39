"""The metrics of one split, as `metrics.json` holds them.

A predictions table has a row for each exam: the ids, `group`, `split`, `fold`, `label`, `logit`,
`probability`, a `decision_<name>` for each threshold, and optionally `status` and `unfamiliar`. An exam with
the status `no_nodule` or `refused` is unscored: its logit and probability are NaN, it counts as referred at
every threshold, and it is excluded from ranking and calibration.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rcaf_monai.evaluation.bootstrap import Interval, Metric, build_fold_mean_statistic, run_bootstrap
from rcaf_monai.evaluation.metrics import (
    build_f1_metric,
    build_pr_auc_metric,
    build_proportion_metric,
    build_roc_auc_metric,
)
from rcaf_monai.evaluation.reliability import CalibrationMetrics, compute_calibration_metrics
from rcaf_monai.evaluation.rule import Booleans


@dataclass(frozen=True)
class ExamCounts:
    """The size of a split or subgroup. All but `patients` count exams."""

    patients: int
    exams: int
    malignant: int
    benign: int
    scored: int


@dataclass(frozen=True)
class ConfusionCounts:
    """True and false positives and negatives, in exams."""

    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True)
class OperatingPoint:
    """The metrics of the decisions at one threshold."""

    sensitivity: Interval
    specificity: Interval
    precision: Interval
    npv: Interval
    f1: Interval
    counts: ConfusionCounts


@dataclass(frozen=True)
class UnscoredExams:
    """The fraction of each class that has one status other than `ok`."""

    malignant: Interval
    benign: Interval
    counts: Mapping[str, int]
    """The number of such exams, under `malignant` and `benign`."""


@dataclass(frozen=True)
class SplitMetrics(CalibrationMetrics):
    """The metrics of the development or the test exams. A field that does not apply is None."""

    counts: ExamCounts
    roc_auc: Interval
    """Of `probability`, pooled over folds that each have their own calibration."""
    pr_auc: Interval
    prevalence: Interval
    thresholds: Mapping[str, OperatingPoint]
    roc_auc_logit: Interval | None = None
    """Of `logit`, pooled over folds. Like the next two, it is for development exams only."""
    roc_auc_fold_mean: Interval | None = None
    roc_auc_by_fold: Mapping[str, Interval] | None = None
    no_nodule: UnscoredExams | None = None
    refused: UnscoredExams | None = None
    unfamiliar: Interval | None = None
    """The fraction of exams that are out of distribution."""
    seen_in_training: int | None = None
    """The number of exams with a frame that the bundle was trained on."""

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of `metrics.json`, which omits the fields that are None."""
        fields = {"counts": self.counts} | vars(self)
        return {name: value for name, value in fields.items() if value is not None}


def compute_metrics(
    table: pd.DataFrame, resamples: int = 2000, seed: int = 0, bins: int = 15
) -> SplitMetrics:
    """Return the metrics of one split, with patient-level 95% intervals.

    Args:
        table: the split's rows of a predictions table.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
        bins: the number of equal-width bins of the ECE.
    """
    fold_metrics = _build_fold_metrics(table)
    intervals = run_bootstrap(
        _build_pooled_metrics(table, fold_metrics) | fold_metrics, table["group"], resamples, seed
    )
    threshold_names = [column.removeprefix("decision_") for column in table.filter(regex="^decision_")]
    is_unscored = table["probability"].isna().to_numpy()
    has_no_nodule = is_unscored & np.asarray(table.get("status", "no_nodule") == "no_nodule")
    return SplitMetrics(
        **vars(compute_calibration_metrics(table, resamples, seed, bins)),
        counts=count_exams(table),
        roc_auc=intervals["roc_auc"],
        pr_auc=intervals["pr_auc"],
        prevalence=intervals["prevalence"],
        thresholds={name: compute_operating_point(table, name, resamples, seed) for name in threshold_names},
        roc_auc_logit=intervals.get("roc_auc_logit"),
        roc_auc_fold_mean=intervals.get("roc_auc_fold_mean"),
        roc_auc_by_fold={fold: intervals[fold] for fold in fold_metrics} or None,
        no_nodule=_summarize_unscored(table, has_no_nodule, resamples, seed),
        refused=_summarize_unscored(table, is_unscored & ~has_no_nodule, resamples, seed),
        unfamiliar=intervals.get("unfamiliar"),
    )


def count_exams(table: pd.DataFrame) -> ExamCounts:
    """Return the number of patients and exams.

    Args:
        table: rows of a predictions table.
    """
    return ExamCounts(
        patients=table["patient_id"].nunique(),
        exams=len(table),
        malignant=int((table["label"] == 1).sum()),
        benign=int((table["label"] == 0).sum()),
        scored=int(table["probability"].notna().sum()),
    )


def compute_operating_point(
    table: pd.DataFrame, threshold_name: str, resamples: int, seed: int
) -> OperatingPoint:
    """Return the metrics of the decisions at one threshold. An unscored exam counts as referred.

    Args:
        table: rows of a predictions table.
        threshold_name: selects the column `decision_<threshold_name>`.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    is_malignant = table["label"].to_numpy(bool)
    decisions = table[f"decision_{threshold_name}"].to_numpy(object)
    referred = np.where(table["probability"].isna(), True, decisions).astype(bool)
    metrics = {
        "sensitivity": build_proportion_metric(table, referred, is_malignant),
        "specificity": build_proportion_metric(table, ~referred, ~is_malignant),
        "precision": build_proportion_metric(table, is_malignant, referred),
        "npv": build_proportion_metric(table, ~is_malignant, ~referred),
        "f1": build_f1_metric(table, referred),
    }
    tn, fp, fn, tp = np.bincount(2 * is_malignant + referred, minlength=4).tolist()
    intervals = run_bootstrap(metrics, table["group"], resamples, seed)
    return OperatingPoint(**intervals, counts=ConfusionCounts(tp, fp, tn, fn))


def _build_fold_metrics(table: pd.DataFrame) -> dict[str, Metric]:
    """Return the ROC-AUC of each fold; none unless all exams are development exams."""
    if set(table["split"]) != {"development"}:
        return {}
    return {
        str(int(fold)): build_roc_auc_metric(table, table["logit"].where(table["fold"] == fold))
        for fold in sorted(table["fold"].unique())
    }


def _build_pooled_metrics(table: pd.DataFrame, fold_metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    metrics = {
        "roc_auc": build_roc_auc_metric(table, table["probability"]),
        "pr_auc": build_pr_auc_metric(table, table["probability"]),
        "prevalence": build_proportion_metric(table, table["label"].to_numpy(bool)),
    }
    if fold_metrics:
        metrics["roc_auc_logit"] = build_roc_auc_metric(table, table["logit"])
        fold_mean = build_fold_mean_statistic(list(fold_metrics.values()))
        metrics["roc_auc_fold_mean"] = Metric(fold_mean, metrics["roc_auc"].compute_interval)
    if "unfamiliar" in table and table["unfamiliar"].notna().any():
        metrics["unfamiliar"] = build_proportion_metric(table, table["unfamiliar"].astype(float))
    return metrics


def _summarize_unscored(
    table: pd.DataFrame, has_status: Booleans, resamples: int, seed: int
) -> UnscoredExams | None:
    if not has_status.any():
        return None
    is_malignant = table["label"].to_numpy(bool)
    classes = {"malignant": is_malignant, "benign": ~is_malignant}
    metrics = {name: build_proportion_metric(table, has_status, subset) for name, subset in classes.items()}
    counts = {name: int((has_status & subset).sum()) for name, subset in classes.items()}
    return UnscoredExams(**run_bootstrap(metrics, table["group"], resamples, seed), counts=counts)
