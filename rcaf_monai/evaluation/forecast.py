"""The expected width of a split's 95% intervals, from its class counts and an assumed performance.

Scores are normal with equal variance in both classes, and a patient's exams are fully correlated.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import ndtr, ndtri, owens_t

from rcaf_monai.data.cohort import Exam
from rcaf_monai.evaluation.bootstrap import compute_wilson_limits
from rcaf_monai.evaluation.thresholds import compute_effective_size

ASSUMED_ROC_AUC = 0.85
_MAX_PATIENTS = 10**7


@dataclass(frozen=True)
class ClassSizes:
    """The effective number of patients in each class."""

    malignant: float
    benign: float


@dataclass(frozen=True)
class IntervalForecast:
    """An assumed value, and the interval that it would get."""

    value: float
    low: float
    high: float

    @property
    def width(self) -> float:
        """The distance between the limits."""
        return self.high - self.low


@dataclass(frozen=True)
class SplitForecast:
    """The intervals of one split. Sensitivity and specificity are at the sensitivity threshold."""

    roc_auc: IntervalForecast
    sensitivity: IntervalForecast
    specificity: IntervalForecast


def compute_class_sizes(exams: Sequence[Exam]) -> ClassSizes:
    """Return Kish's effective size of each class.

    Args:
        exams: labelled exams.
    """
    malignant, benign = (
        compute_effective_size([exam.group or exam.patient_id for exam in exams if exam.label == label])
        for label in (1, 0)
    )
    return ClassSizes(malignant, benign)


def forecast_intervals(sizes: ClassSizes, sensitivity: float) -> SplitForecast:
    """Return the intervals that a model with `ASSUMED_ROC_AUC` would get.

    Args:
        sizes: both positive.
        sensitivity: the assumed sensitivity, in (0, 1). It determines the specificity.
    """
    specificity = float(ndtr(math.sqrt(2) * ndtri(ASSUMED_ROC_AUC) - ndtri(sensitivity)))
    return SplitForecast(
        _forecast_roc_auc(sizes),
        _forecast_proportion(sensitivity, sizes.malignant),
        _forecast_proportion(specificity, sizes.benign),
    )


def compute_required_factor(sizes: ClassSizes, width: float) -> float:
    """Return the factor by which both classes must grow for a ROC-AUC interval to be `width` wide.

    Args:
        sizes: the present sizes, both positive.
        width: the distance between the limits, in (0, 1).
    """
    total = sizes.malignant + sizes.benign

    def is_sufficient(count: int) -> bool:
        scaled = ClassSizes(sizes.malignant * count / total, sizes.benign * count / total)
        return _forecast_roc_auc(scaled).width <= width

    return bisect_left(range(_MAX_PATIENTS), True, lo=1, key=is_sufficient) / total


def compute_max_sensitivity(malignant_count: float, confidence: float) -> float:
    """Return the highest target, in whole percent, for which a threshold can be bounded.

    Args:
        malignant_count: the effective number of malignant development patients, at least 1.
        confidence: the level of the lower bound, in (0, 1).
    """
    return math.floor(100 * math.pow(1 - confidence, 1 / malignant_count)) / 100


def _forecast_roc_auc(sizes: ClassSizes) -> IntervalForecast:
    """Use the exact variance of the Mann-Whitney statistic under binormal scores."""
    auc, malignant, benign = ASSUMED_ROC_AUC, sizes.malignant, sizes.benign
    pair_covariance = auc - 2 * float(owens_t(ndtri(auc), 1 / math.sqrt(3))) - auc**2
    variance = (auc * (1 - auc) + (malignant + benign - 2) * pair_covariance) / (malignant * benign)
    return _forecast_proportion(auc, auc * (1 - auc) / variance)


def _forecast_proportion(value: float, size: float) -> IntervalForecast:
    return IntervalForecast(value, *compute_wilson_limits(value, 1 / size))
