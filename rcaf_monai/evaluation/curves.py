"""The points of the ROC, precision-recall, reliability and decision curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rcaf_monai.evaluation.bootstrap import generate_resample_weights, run_bootstrap
from rcaf_monai.evaluation.metrics import build_proportion_metric
from rcaf_monai.evaluation.reliability import assign_bins
from rcaf_monai.evaluation.rule import Floats

BAND_GRID = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Curve:
    """Points, with pointwise 95% limits of y."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class RankingCurves:
    """The exact curves of one score. Their limits are at each x of `BAND_GRID`."""

    roc: Curve
    precision_recall: Curve


@dataclass(frozen=True)
class DecisionCurve:
    """Net benefit at each threshold probability, of the model and of referring every exam."""

    thresholds: Floats
    model: Floats
    refer_all: Floats
    prevalence: float


def compute_ranking_curves(
    table: pd.DataFrame, scores: ArrayLike, resamples: int, seed: int
) -> RankingCurves | None:
    """Return the ROC and precision-recall curves; None unless both classes have scores.

    Args:
        table: a row for each exam, with `label` and `group`.
        scores: higher for malignant, shape (exam_count,). NaN is excluded.
        resamples: the number of bootstrap resamples for the bands.
        seed: the random seed.
    """
    rows = table.assign(score=scores).dropna(subset="score").sort_values("score", ascending=False)
    if rows["label"].nunique() < 2:
        return None
    labels = rows["label"].to_numpy(float)[:, None]
    is_last_of_tie = ~rows["score"].duplicated(keep="last").to_numpy()
    sample_points, heights = None, []
    for weights in generate_resample_weights(rows["group"], resamples, seed):
        counts = (np.cumsum(weights * members, axis=0)[is_last_of_tie].T for members in (labels, 1 - labels))
        for true_positives, false_positives in zip(*counts, strict=True):
            if true_positives[-1] and false_positives[-1]:
                fpr, recall, precision = points = _compute_rates(true_positives, false_positives)
                sample_points = sample_points or points
                heights.append(
                    (np.interp(BAND_GRID, fpr, recall), precision[np.searchsorted(recall, BAND_GRID)])
                )
    assert sample_points is not None  # the first column of weights is the sample itself
    (fpr, recall, precision), (low, high) = sample_points, np.quantile(heights, [0.025, 0.975], axis=0)
    return RankingCurves(Curve(fpr, recall, low[0], high[0]), Curve(recall, precision, low[1], high[1]))


def _compute_rates(true_positives: Floats, false_positives: Floats) -> tuple[Floats, Floats, Floats]:
    """Return false-positive rate, recall and precision by descending threshold, from cumulative counts."""
    has_referrals = true_positives + false_positives > 0
    tp, fp = true_positives[has_referrals], false_positives[has_referrals]
    precision = tp / (tp + fp)
    return np.r_[0, fp / fp[-1]], np.r_[0, tp / tp[-1]], np.r_[precision[0], precision]


def compute_reliability_curve(table: pd.DataFrame, resamples: int, seed: int) -> Curve:
    """Return the malignant fraction (y) against the mean probability (x) in 3 to 10 bins, by cohort size.

    Args:
        table: a row for each exam, with `label`, `group` and `probability`. NaN is excluded.
        resamples: the number of bootstrap resamples for each bin's interval.
        seed: the random seed.
    """
    rows = table.dropna(subset="probability")
    probability = rows["probability"].to_numpy(float)
    bin_indices = assign_bins(probability, int(np.clip(np.sqrt(len(rows)) / 2, 3, 10)))
    metrics = {
        index: build_proportion_metric(rows, rows["label"], bin_indices == index)
        for index in np.unique(bin_indices)
    }
    intervals = run_bootstrap(metrics, rows["group"], resamples, seed).values()
    fractions = np.array([(interval.value, interval.low, interval.high) for interval in intervals], float)
    means = np.array([probability[bin_indices == index].mean() for index in metrics])
    return Curve(means, *fractions.reshape(-1, 3).T)


def compute_decision_curve(table: pd.DataFrame) -> DecisionCurve:
    """Return the net benefit at threshold probabilities from 0.01 to 0.9.

    Args:
        table: a row for each exam, with `label` and `probability`. NaN counts as referred.
    """
    thresholds, labels = np.linspace(0.01, 0.9, 90), table["label"]
    return DecisionCurve(
        thresholds,
        model=compute_net_benefit(labels, table["probability"], thresholds),
        refer_all=compute_net_benefit(labels, np.ones(len(table)), thresholds),
        prevalence=float(labels.mean()),
    )


def compute_net_benefit(labels: ArrayLike, probability: ArrayLike, thresholds: Floats) -> Floats:
    """Return true positives per exam, minus false positives weighted by the threshold's odds.

    Args:
        labels: 1 for malignant and 0 for benign, shape (exam_count,).
        probability: of malignancy, shape (exam_count,). NaN counts as referred.
        thresholds: probabilities in [0, 1), shape (threshold_count,).
    """
    scores, is_malignant = np.nan_to_num(np.asarray(probability, float), nan=1.0), np.asarray(labels, bool)
    tp, fp = ((scores[subset, None] >= thresholds).sum(axis=0) for subset in (is_malignant, ~is_malignant))
    net_benefit: Floats = (tp - fp * thresholds / (1 - thresholds)) / len(scores)
    return net_benefit
