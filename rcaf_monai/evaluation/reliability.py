"""Calibration metrics: Brier score, ECE, slope and intercept."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import logit

from rcaf_monai.evaluation.bootstrap import (
    Z_95,
    Estimate,
    Interval,
    Metric,
    Statistic,
    make_interval,
    run_bootstrap,
)
from rcaf_monai.evaluation.logistic import compute_fisher_information, fit_logistic, has_class_overlap
from rcaf_monai.evaluation.metrics import build_brier_metric
from rcaf_monai.evaluation.rule import Booleans, Floats, compute_sigmoid


@dataclass(frozen=True)
class CalibrationMetrics:
    """How well probabilities match the observed malignant fraction."""

    brier: Interval
    ece: Interval
    calibration_slope: Interval
    calibration_intercept: Interval
    """With the slope fixed at 1 (calibration-in-the-large)."""


def compute_calibration_metrics(
    table: pd.DataFrame, resamples: int, seed: int, bins: int
) -> CalibrationMetrics:
    """Return the calibration metrics with patient-level intervals.

    Sampling noise biases an ECE upward, and again in each resample, so its percentiles would be too high.
    Its upper limit is 1.96 standard errors above it; its lower limit subtracts a bound on that noise.

    Args:
        table: a row for each exam, with `label`, `group` and `probability`. NaN is excluded.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
        bins: the number of equal-width bins of the ECE.
    """
    probability, labels = table["probability"].to_numpy(float), table["label"].to_numpy(float)
    error = _CalibrationError(probability, labels, bins)
    slope, intercept = _build_calibration_line(probability, labels)
    metrics = {
        "brier": build_brier_metric(table, probability),
        "ece": Metric(error.compute_ece, _compute_upper_limit),
        "noise": Metric(error.compute_noise, _compute_noise_bound),
        "calibration_slope": Metric(slope),
        "calibration_intercept": Metric(intercept),
    }
    intervals = run_bootstrap(metrics, table["group"], resamples, seed)
    noise, ece = intervals.pop("noise").value, intervals["ece"]
    if noise is not None and ece.value is not None:
        intervals["ece"] = replace(ece, low=max(0.0, ece.value - noise))
    return CalibrationMetrics(**intervals)


def assign_bins(probability: Floats, bins: int) -> NDArray[np.intp]:
    """Return each probability's bin index. An edge belongs to the bin below it.

    Args:
        probability: in [0, 1], shape (exam_count,).
        bins: the number of equal-width bins.
    """
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probability)


def _compute_noise_bound(noise: Estimate) -> Interval:
    """Add three standard errors, not two: resamples understate the noise of nearly empty bins."""
    bound = noise.replicates.mean() + 3 * noise.standard_error if len(noise.replicates) else np.nan
    return make_interval(bound)


def _compute_upper_limit(ece: Estimate) -> Interval:
    return make_interval(ece.value, high=np.minimum(1, ece.value + Z_95 * ece.standard_error))


class _CalibrationError:
    """ECE: |malignant fraction − mean probability| of each bin, weighted by the bin's size."""

    def __init__(self, probability: Floats, labels: Floats, bins: int) -> None:
        self._is_scored = ~np.isnan(probability)
        rows = np.flatnonzero(self._is_scored)
        coordinates = assign_bins(probability[rows], bins), rows
        self._residuals = csr_array(((labels - probability)[rows], coordinates), (bins, len(labels)))

    def compute_ece(self, weights: Floats) -> Floats:
        ece: Floats = np.abs(self._compute_bin_residuals(weights)).sum(axis=0)
        return ece

    def compute_noise(self, weights: Floats) -> Floats:
        """Return the L1 distance of a resample's residuals from the sample's, which bounds the bias."""
        observed = self._compute_bin_residuals(np.ones((len(weights), 1)))
        distance: Floats = np.abs(self._compute_bin_residuals(weights) - observed).sum(axis=0)
        return distance

    def _compute_bin_residuals(self, weights: Floats) -> Floats:
        residuals: Floats = self._residuals @ weights / (self._is_scored @ weights)
        return residuals


def _build_calibration_line(probability: Floats, labels: Floats) -> tuple[Statistic, Statistic]:
    """Return the statistics of the calibration slope and of the intercept."""
    is_scored = ~np.isnan(probability)
    log_odds, labels = logit(np.clip(probability[is_scored], 1e-15, 1 - 1e-15)), labels[is_scored]
    ones = np.ones((len(labels), 1))
    if len(np.unique(labels)) < 2:
        return _return_nan, _return_nan
    slope = (
        _build_coefficient_statistic(np.column_stack([log_odds, ones]), labels, 0.0, is_scored)
        if has_class_overlap(log_odds, labels)
        else _return_nan
    )
    return slope, _build_coefficient_statistic(ones, labels, log_odds, is_scored)


def _build_coefficient_statistic(
    design: Floats, labels: Floats, offset: Floats | float, is_scored: Booleans
) -> Statistic:
    """Return a logistic fit's first coefficient. A resample takes one Newton step, so it cannot diverge."""
    coefficients = fit_logistic(design, labels, offset)
    fitted = compute_sigmoid(design @ coefficients + offset)
    influence = np.zeros(len(is_scored))
    influence[is_scored] = (
        design @ np.linalg.pinv(compute_fisher_information(design, fitted))[0] * (labels - fitted)
    )
    return lambda weights: coefficients[0] + influence @ weights - influence.sum()


def _return_nan(weights: Floats) -> Floats:
    return np.full(weights.shape[1], np.nan)
