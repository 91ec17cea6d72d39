"""Multiclass scores with patient-level intervals (the paper's Tables 4 to 7)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rcaf_monai.evaluation.bootstrap import (
    Interval,
    Metric,
    Statistic,
    build_mean_statistic,
    make_interval,
    run_bootstrap,
)
from rcaf_monai.quantitative.forest import Integers

RowMask = NDArray[np.bool_]


@dataclass(frozen=True)
class ClassScores:
    """The scores of one class against the others."""

    precision: Interval
    recall: Interval
    f1: Interval


@dataclass(frozen=True)
class Scores:
    """The scores of one forest."""

    balanced_accuracy: Interval
    accuracy: Interval
    majority_baseline: Interval
    """The accuracy of always predicting the most frequent training class."""
    classes: dict[str, ClassScores]


@dataclass(frozen=True)
class SplitScores(Scores):
    """The scores of one forest on one set of rows."""

    confusion: list[list[int]]
    """Row counts, indexed by true class and then by predicted class."""
    rows: int


def compute_class_metrics(
    labels: Integers,
    predictions: Integers,
    classes: Sequence[str],
    majority_label: int,
    groups: ArrayLike,
    resamples: int,
    seed: int,
) -> SplitScores:
    """Compute every score, with a 95% interval from resampling patients.

    Args:
        labels: the true index in `classes`, shape (row_count,).
        predictions: the predicted index in `classes`, shape (row_count,).
        classes: the class names.
        majority_label: the class that the baseline always predicts.
        groups: each row's patient, shape (row_count,).
        resamples: the number of bootstrap resamples; 0 for no intervals.
        seed: seed of the resamples.
    """
    patients, is_correct = np.asarray(groups), labels == predictions

    def build_metric(statistic: Statistic, rows: RowMask | slice = slice(None)) -> Metric:
        return Metric(statistic, lambda estimate: estimate.compute_wilson_interval(len(set(patients[rows]))))

    metrics = {
        ("accuracy", ""): build_metric(build_mean_statistic(is_correct)),
        ("majority_baseline", ""): build_metric(build_mean_statistic(labels == majority_label)),
    }
    for label, name in enumerate(classes):
        is_actual, is_predicted = labels == label, predictions == label
        metrics["precision", name] = build_metric(
            build_mean_statistic(is_correct, is_predicted), is_predicted
        )
        metrics["recall", name] = build_metric(build_mean_statistic(is_correct, is_actual), is_actual)
        metrics["f1", name] = build_metric(
            _build_f1_statistic(is_actual, is_predicted), is_actual | is_predicted
        )
    intervals = run_bootstrap(metrics, patients, resamples, seed)
    confusion = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(confusion, (labels, predictions), 1)
    return SplitScores(
        balanced_accuracy=_compute_balanced_accuracy([intervals["recall", name] for name in classes]),
        accuracy=intervals["accuracy", ""],
        majority_baseline=intervals["majority_baseline", ""],
        classes={
            name: ClassScores(intervals["precision", name], intervals["recall", name], intervals["f1", name])
            for name in classes
        },
        confusion=confusion.tolist(),
        rows=len(labels),
    )


def summarize_scores(split_scores: Sequence[Scores]) -> Scores:
    """Return each score's mean over splits, with the 2.5th and 97.5th percentiles as `low` and `high`.

    Args:
        split_scores: the test scores of at least one split. Undefined values are ignored.
    """
    return Scores(
        balanced_accuracy=_summarize_values([scores.balanced_accuracy for scores in split_scores]),
        accuracy=_summarize_values([scores.accuracy for scores in split_scores]),
        majority_baseline=_summarize_values([scores.majority_baseline for scores in split_scores]),
        classes={
            name: ClassScores(
                _summarize_values([scores.classes[name].precision for scores in split_scores]),
                _summarize_values([scores.classes[name].recall for scores in split_scores]),
                _summarize_values([scores.classes[name].f1 for scores in split_scores]),
            )
            for name in split_scores[0].classes
        },
    )


def _summarize_values(intervals: Sequence[Interval]) -> Interval:
    values = [interval.value for interval in intervals if interval.value is not None]
    if len(values) < 2:
        return make_interval(values[0] if values else np.nan)
    return make_interval(float(np.mean(values)), *np.percentile(values, [2.5, 97.5]))


def _compute_balanced_accuracy(recalls: Sequence[Interval]) -> Interval:
    """Return the mean recall, with the half-widths of the recalls' intervals added in quadrature.

    Resampling the mean directly gives zero variance for a rare class whose few patients are all correct.
    """
    values, lows, highs = np.array([(recall.value, recall.low, recall.high) for recall in recalls], float).T
    below, above = (np.linalg.norm(values - limits) / len(recalls) for limits in (lows, highs))
    return make_interval(values.mean(), values.mean() - below, values.mean() + above)


def _build_f1_statistic(is_actual: RowMask, is_predicted: RowMask) -> Statistic:
    is_true_positive = is_actual & is_predicted
    return lambda weights: 2 * (is_true_positive @ weights) / (is_actual @ weights + is_predicted @ weights)
