"""95% intervals from resampling whole patients.

A resample is a column of weights: how often each case's patient was drawn. A statistic takes a matrix of
them, shape (case_count, resample_count), and returns one value for each column.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtrit

from rcaf_monai.evaluation.rule import Floats

Statistic = Callable[[Floats], Floats]
Key = TypeVar("Key", bound=Hashable)

Z_95 = float(ndtri(0.975))
_MAX_WEIGHTS_PER_BATCH = 500_000


@dataclass(frozen=True)
class Interval:
    """A point estimate and its 95% confidence limits. Each is None where it is undefined."""

    value: float | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Estimate:
    """A statistic on the sample, and on each resample where it is defined."""

    value: float
    replicates: Floats
    patient_count: int

    @property
    def standard_error(self) -> float:
        """The standard deviation of the replicates; NaN with fewer than two."""
        return float(self.replicates.std(ddof=1)) if len(self.replicates) > 1 else np.nan

    def compute_percentile_interval(self) -> Interval:
        """Return the percentile interval, expanded by Student's t for few patients (Hesterberg 2015)."""
        if np.isnan(self.standard_error):
            return make_interval(self.value)
        count = self.patient_count
        tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.025))
        return make_interval(self.value, *np.quantile(self.replicates, [tail, 1 - tail]))

    def compute_wilson_interval(self, fallback_size: int) -> Interval:
        """Return Wilson's interval at the sample size that gives the bootstrap variance.

        It suits a statistic in [0, 1]. Percentile intervals undercover near 0 and 1, and have no width there.

        Args:
            fallback_size: the sample size to use where the replicates do not vary: the number of patients
                that the statistic is computed from.
        """
        error = self.standard_error
        if np.isnan(self.value) or np.isnan(error):
            return make_interval(self.value)
        proportion = min(max(self.value, 0.0), 1.0)
        variance = proportion * (1 - proportion)
        inverse_size = error**2 / variance if min(error, variance) > 1e-12 else 1 / fallback_size
        low, high = compute_wilson_limits(proportion, inverse_size)
        return make_interval(proportion, np.clip(low, 0, proportion), np.clip(high, proportion, 1))


@dataclass(frozen=True)
class Metric:
    """A statistic, and the method of its interval."""

    statistic: Statistic
    compute_interval: Callable[[Estimate], Interval] = Estimate.compute_percentile_interval

    def __sub__(self, other: "Metric") -> "Metric":
        """Return the paired difference: both statistics are computed on each resample."""
        return Metric(lambda weights: self.statistic(weights) - other.statistic(weights))


def compute_wilson_limits(proportion: float, inverse_size: float) -> tuple[float, float]:
    """Return the lower and upper limit of Wilson's 95% interval.

    Args:
        proportion: the estimate, in [0, 1].
        inverse_size: 1 divided by the effective sample size.
    """
    shrinkage, variance = Z_95**2 * inverse_size, proportion * (1 - proportion)
    radius = np.sqrt(shrinkage * variance + shrinkage**2 / 4)
    low, high = ((proportion + shrinkage / 2 + sign * radius) / (1 + shrinkage) for sign in (-1, 1))
    return float(low), float(high)


def make_interval(value: float, low: float = np.nan, high: float = np.nan) -> Interval:
    """Return an interval of Python floats, with None for each number that is not finite.

    Args:
        value: the point estimate.
        low: the lower confidence limit.
        high: the upper confidence limit.
    """
    return Interval(*(float(number) if np.isfinite(number) else None for number in (value, low, high)))


def generate_resample_weights(groups: ArrayLike, resamples: int, seed: int) -> Iterator[Floats]:
    """Yield weights of shape (case_count, batch_size): first the sample itself, then batches of resamples.

    Args:
        groups: each case's patient, shape (case_count,).
        resamples: the number of resamples. None is drawn from fewer than two patients.
        seed: the random seed. The same `groups` and `seed` give the same resamples.
    """
    patients, patient_indices = np.unique(np.asarray(groups, str), return_inverse=True)
    yield np.ones((len(patient_indices), 1))
    if len(patients) < 2:
        return
    rng = np.random.default_rng(seed)
    max_batch_size = max(1, _MAX_WEIGHTS_PER_BATCH // len(patient_indices))
    for start in range(0, resamples, max_batch_size):
        size = min(max_batch_size, resamples - start)
        draws = rng.integers(len(patients), size=(size, len(patients))) * size + np.arange(size)[:, None]
        counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(-1, size)
        yield counts[patient_indices].astype(float)


def run_bootstrap(
    metrics: Mapping[Key, Metric], groups: ArrayLike, resamples: int, seed: int
) -> dict[Key, Interval]:
    """Return the interval of every metric, all from the same resamples.

    Args:
        metrics: the metrics, under the keys of the result.
        groups: each case's patient, shape (case_count,).
        resamples: the number of resamples.
        seed: the random seed.
    """
    patients = np.asarray(groups, str)
    batches: dict[Key, list[Floats]] = {key: [] for key in metrics}
    with np.errstate(divide="ignore", invalid="ignore"):  # a resample that lacks a class gives NaN
        for weights in generate_resample_weights(patients, resamples, seed):
            for key, metric in metrics.items():
                batches[key].append(metric.statistic(weights))
    patient_count, intervals = len(np.unique(patients)), {}
    for key, metric in metrics.items():
        values = np.concatenate(batches[key])
        estimate = Estimate(float(values[0]), values[1:][np.isfinite(values[1:])], patient_count)
        intervals[key] = metric.compute_interval(estimate)
    return intervals


def build_mean_statistic(values: ArrayLike, subset: ArrayLike = True) -> Statistic:
    """Return the statistic that averages per-case values.

    Args:
        values: shape (case_count,). NaN is excluded.
        subset: True for the cases to average over, shape (case_count,).
    """
    numbers = np.asarray(values, float)
    included = np.asarray(subset, bool) & ~np.isnan(numbers)
    terms = np.array([np.where(included, numbers, 0), included])
    return lambda weights: np.divide(*(terms @ weights))


def build_fold_mean_statistic(fold_metrics: Sequence[Metric]) -> Statistic:
    """Return the statistic that averages a metric over the folds in which it is defined.

    Args:
        fold_metrics: the metric of each fold.
    """

    def compute_fold_mean(weights: Floats) -> Floats:
        values = np.array([metric.statistic(weights) for metric in fold_metrics])
        mean: Floats = np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
        return mean

    return compute_fold_mean


def compute_mean_interval(
    values: ArrayLike, groups: ArrayLike, resamples: int = 2000, seed: int = 0
) -> Interval:
    """Return the mean of a per-case value, such as Dice, with a patient-level interval.

    Args:
        values: shape (case_count,). NaN is excluded.
        groups: each case's patient, shape (case_count,).
        resamples: the number of resamples.
        seed: the random seed.
    """
    numbers = np.asarray(values, float)
    is_defined = ~np.isnan(numbers)
    metric = Metric(build_mean_statistic(numbers[is_defined]))
    return run_bootstrap({"mean": metric}, np.asarray(groups)[is_defined], resamples, seed)["mean"]
