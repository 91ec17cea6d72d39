"""Metrics for the bootstrap: each sorts its scores once, then takes any number of resamples."""

from dataclasses import astuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rcaf_monai.evaluation.bootstrap import Estimate, Interval, Metric, build_mean_statistic
from rcaf_monai.evaluation.rule import Booleans, Floats


def build_proportion_metric(table: pd.DataFrame, values: ArrayLike, subset: ArrayLike = True) -> Metric:
    """Return the mean of per-exam values, with Wilson's interval.

    Args:
        table: a row for each exam, with its patient's `group`.
        values: in [0, 1], shape (exam_count,). NaN is excluded.
        subset: True for the exams to average over, shape (exam_count,).
    """
    patient_count = table["group"][np.broadcast_to(np.asarray(subset, bool), len(table))].nunique()
    return Metric(
        build_mean_statistic(values, subset), lambda estimate: estimate.compute_wilson_interval(patient_count)
    )


def build_roc_auc_metric(table: pd.DataFrame, scores: ArrayLike) -> Metric:
    """Return the probability that a malignant exam outranks a benign one; a tie counts half.

    Args:
        table: a row for each exam, with `label` and `group`.
        scores: higher for malignant, shape (exam_count,). NaN is excluded.
    """
    ranking = _Ranking(scores, table["label"])
    patient_count = min(table["group"].iloc[rows].nunique() for rows in (ranking.malignant, ranking.benign))
    return Metric(ranking.compute_roc_auc, lambda estimate: estimate.compute_wilson_interval(patient_count))


def build_pr_auc_metric(table: pd.DataFrame, scores: ArrayLike) -> Metric:
    """Return the average precision, without interpolation; undefined for one class.

    Args:
        table: a row for each exam, with `label` and `group`.
        scores: higher for malignant, shape (exam_count,). NaN is excluded.
    """
    ranking = _Ranking(scores, table["label"])
    return Metric(ranking.compute_pr_auc, build_roc_auc_metric(table, scores).compute_interval)


def build_brier_metric(table: pd.DataFrame, probability: ArrayLike) -> Metric:
    """Return the mean squared error of the probabilities.

    Args:
        table: a row for each exam, with `label` and `group`.
        probability: of malignancy, shape (exam_count,). NaN is excluded.
    """
    errors = np.asarray(probability, float) - table["label"].to_numpy(float)
    return build_proportion_metric(table, errors**2)


def build_f1_metric(table: pd.DataFrame, referred: Booleans) -> Metric:
    """Return F1 as 2J / (1 + J), where the Jaccard index J is a proportion and so has Wilson's interval.

    Args:
        table: a row for each exam, with `label` and `group`.
        referred: the decisions, shape (exam_count,).
    """
    is_malignant = table["label"].to_numpy(bool)
    jaccard = build_proportion_metric(table, referred & is_malignant, referred | is_malignant)

    def compute_interval(estimate: Estimate) -> Interval:
        return Interval(*(j and 2 * j / (1 + j) for j in astuple(jaccard.compute_interval(estimate))))

    return Metric(jaccard.statistic, compute_interval)


class _Ranking:
    """The row indices of each class by descending score, and each malignant exam's rank in both."""

    def __init__(self, scores: ArrayLike, labels: ArrayLike) -> None:
        negated, classes = -np.asarray(scores, float), np.asarray(labels, float)
        order = np.argsort(negated)[: np.count_nonzero(~np.isnan(negated))]
        self.malignant, self.benign = order[classes[order] == 1], order[classes[order] == 0]
        levels = negated[self.malignant]
        self._benign_above = np.searchsorted(negated[self.benign], levels, "left")
        self._benign_at_or_above = np.searchsorted(negated[self.benign], levels, "right")
        self._malignant_at_or_above = np.searchsorted(levels, levels, "right")

    def compute_roc_auc(self, weights: Floats) -> Floats:
        malignant, benign = weights[self.malignant], _compute_prefix_sums(weights[self.benign])
        outranking = (benign[self._benign_above] + benign[self._benign_at_or_above]) / 2
        error_rate: Floats = (malignant * outranking).sum(axis=0) / (malignant.sum(axis=0) * benign[-1])
        return 1 - error_rate

    def compute_pr_auc(self, weights: Floats) -> Floats:
        malignant, benign = weights[self.malignant], _compute_prefix_sums(weights[self.benign])
        true_positives = _compute_prefix_sums(malignant)[self._malignant_at_or_above]
        precision = true_positives / np.maximum(true_positives + benign[self._benign_at_or_above], 1)
        return np.where(benign[-1] > 0, (malignant * precision).sum(axis=0) / malignant.sum(axis=0), np.nan)


def _compute_prefix_sums(weights: Floats) -> Floats:
    """Return a matrix whose row k is the sum of the first k rows."""
    totals = np.zeros((len(weights) + 1, weights.shape[1]))
    np.cumsum(weights, axis=0, out=totals[1:])
    return totals
