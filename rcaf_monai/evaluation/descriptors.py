"""Agreement between predicted and typed descriptors: Cohen's kappa, with a patient-level interval."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rcaf_monai.evaluation.bootstrap import Interval, Metric, run_bootstrap
from rcaf_monai.evaluation.rule import Floats

MIN_KAPPA_LOWER_BOUND = 0.2
"""A finding is suggested only if the lower 95% limit of its out-of-fold kappa exceeds this."""
MIN_PATIENTS_PER_CLASS = 10


@dataclass(frozen=True)
class FindingAgreement:
    """The out-of-fold result of one of `BINARY_FINDINGS`."""

    descriptor: str
    exams: int
    """The development exams whose typed value is in either class."""
    positive_exams: int
    kappa: Interval | None
    """None if a class has fewer than `MIN_PATIENTS_PER_CLASS` patients, or nearly all of them in one fold."""
    suggested: bool


@dataclass(frozen=True)
class DescriptorMetrics:
    """The `descriptors` entry of `metrics.json`."""

    findings: Mapping[str, FindingAgreement]
    invalid_exams: int
    """The development exams with an invalid descriptor cell, or with rows that disagree."""


def compute_kappa(
    labels: ArrayLike, predictions: ArrayLike, groups: ArrayLike, resamples: int, seed: int
) -> Interval:
    """Return Cohen's kappa of two binary ratings, with a percentile interval from resampling patients.

    Args:
        labels: the typed class of each exam, boolean, shape (exam_count,).
        predictions: the predicted class, boolean, shape (exam_count,).
        groups: each exam's patient, shape (exam_count,).
        resamples: the number of bootstrap resamples.
        seed: the seed of the resamples.
    """
    first, second = np.asarray(labels, bool), np.asarray(predictions, bool)
    indicators = np.array([first, second, first == second], float)

    def compute_statistic(weights: Floats) -> Floats:
        first_rate, second_rate, observed = indicators @ weights / weights.sum(axis=0)
        expected = first_rate * second_rate + (1 - first_rate) * (1 - second_rate)
        kappa: Floats = (observed - expected) / (1 - expected)
        return kappa

    return run_bootstrap({"kappa": Metric(compute_statistic)}, groups, resamples, seed)["kappa"]


def is_suggestible(kappa: Interval | None) -> bool:
    """Return whether a finding agrees with the typed values well enough to be suggested.

    Args:
        kappa: its out-of-fold kappa; None if no head was fitted.
    """
    return kappa is not None and kappa.low is not None and kappa.low > MIN_KAPPA_LOWER_BOUND
