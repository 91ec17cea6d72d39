"""Paired comparison of scores on the same exams."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr

from rcaf_monai.evaluation.bootstrap import Interval, Metric, run_bootstrap
from rcaf_monai.evaluation.metrics import build_brier_metric, build_pr_auc_metric, build_roc_auc_metric
from rcaf_monai.evaluation.rule import Booleans, Floats


@dataclass(frozen=True)
class ModelScores:
    """A run's probabilities, or an ordinal score, for each shared exam."""

    scores: Floats
    is_probability: bool = True


@dataclass(frozen=True)
class DelongTest:
    """DeLong's test of a difference in ROC-AUC. Each value is NaN where the variance is undefined."""

    z: float
    p: float
    p_holm: float


@dataclass(frozen=True)
class ModelComparison:
    """One model's metrics and, unless it is the reference, their differences from the reference's."""

    metrics: Mapping[str, Interval]
    """`roc_auc`, `pr_auc` and, for probabilities, `brier`."""
    difference: Mapping[str, Interval] = field(default_factory=dict)
    delong: DelongTest | None = None


def compare_models(
    table: pd.DataFrame, models: Mapping[str, ModelScores], resamples: int, seed: int
) -> dict[str, ModelComparison]:
    """Compare each model with the first, on the same bootstrap resamples.

    Args:
        table: a row for each exam, with `label` and `group`.
        models: the scores by model name, each of shape (exam_count,) and without NaN.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    reference, *others = models
    metrics = {name: _build_metrics(table, model) for name, model in models.items()}
    tests = [run_delong_test(table, models[name].scores, models[reference].scores) for name in others]
    adjusted_p_values = adjust_p_values_holm([p for _, p in tests])
    results = {reference: ModelComparison(run_bootstrap(metrics[reference], table["group"], resamples, seed))}
    for name, (z, p), p_holm in zip(others, tests, adjusted_p_values, strict=True):
        differences = {
            key: metric - metrics[reference][key]
            for key, metric in metrics[name].items()
            if key in metrics[reference]
        }
        results[name] = ModelComparison(
            run_bootstrap(metrics[name], table["group"], resamples, seed),
            run_bootstrap(differences, table["group"], resamples, seed),
            DelongTest(z, p, float(p_holm)),
        )
    return results


def _build_metrics(table: pd.DataFrame, model: ModelScores) -> dict[str, Metric]:
    metrics = {
        "roc_auc": build_roc_auc_metric(table, model.scores),
        "pr_auc": build_pr_auc_metric(table, model.scores),
    }
    if model.is_probability:
        metrics["brier"] = build_brier_metric(table, model.scores)
    return metrics


def run_delong_test(table: pd.DataFrame, scores: ArrayLike, reference: ArrayLike) -> tuple[float, float]:
    """Return z and the two-sided p of a difference in ROC-AUC (DeLong 1988); NaN without a variance.

    The variance is Obuchowski's (1997) for several exams per patient. With one each, it is DeLong's.

    Args:
        table: a row for each exam, with `label` and `group`.
        scores: shape (exam_count,).
        reference: the scores to compare with, shape (exam_count,).
    """
    is_malignant = table["label"].to_numpy(bool)
    gains = _compute_placement_values(scores, is_malignant) - _compute_placement_values(
        reference, is_malignant
    )
    difference = gains[is_malignant].mean()
    patients = np.unique(np.asarray(table["group"], str), return_inverse=True)[1]
    sizes = [len(np.unique(patients[subset])) for subset in (is_malignant, ~is_malignant, slice(None))]
    if min(sizes) < 2:
        return np.nan, np.nan
    if not gains.any():
        return 0.0, 1.0
    positive, negative = (
        np.bincount(patients, (gains - difference) * subset) / subset.sum()
        for subset in (is_malignant, ~is_malignant)
    )
    terms = [positive @ positive, negative @ negative, 2 * positive @ negative]
    variance = np.dot(terms, [size / (size - 1) for size in sizes])
    z = difference / np.sqrt(variance) if variance > 1e-20 else np.nan
    return float(z), float(2 * ndtr(-abs(z)))


def _compute_placement_values(scores: ArrayLike, is_malignant: Booleans) -> Floats:
    """Return, for each exam, the fraction of the other class that it is correctly ordered against."""
    values = pd.Series(np.asarray(scores, float))
    lower_count = (values.rank() - values.groupby(is_malignant).rank()).to_numpy()
    benign_count, malignant_count = np.bincount(is_malignant, minlength=2)
    fractions: Floats = np.where(is_malignant, lower_count / benign_count, 1 - lower_count / malignant_count)
    return fractions


def adjust_p_values_holm(p_values: ArrayLike) -> Floats:
    """Return p-values adjusted for multiple testing by Holm's method.

    Args:
        p_values: shape (test_count,).
    """
    values = np.asarray(p_values, float)
    order = np.argsort(values)
    adjusted: Floats = np.minimum(np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1)), 1)
    return adjusted[np.argsort(order)]
