"""Choosing operating points. An exam is referred when its score is at or above the threshold."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from rcaf_monai.evaluation.rule import Floats

_MIN_SITE_PATIENTS = 10


def find_youden_threshold(scores: Floats, labels: Floats) -> float:
    """Return the threshold with the highest sensitivity + specificity, halfway to the next lower score.

    Args:
        scores: shape (exam_count,), without NaN.
        labels: 1 for malignant and 0 for benign, shape (exam_count,).
    """
    levels = np.unique(scores)
    malignant, benign = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    gain = np.searchsorted(benign, levels) * len(malignant) - np.searchsorted(malignant, levels) * len(benign)
    best_index = int(gain.argmax())
    return float(levels[max(best_index - 1, 0)] + levels[best_index]) / 2


def find_site_threshold(
    scores: Floats, groups: ArrayLike, sites: ArrayLike, sensitivity: float, confidence: float | None
) -> float:
    """Return the highest threshold that reaches the target sensitivity at every site; 1 without a score.

    Sites with under 10 malignant patients count as one. Where a site is too small for the confidence bound,
    its point estimate must reach the target.

    Args:
        scores: the probabilities of the malignant exams, shape (malignant_count,).
        groups: each one's patient, shape (malignant_count,).
        sites: each one's site, shape (malignant_count,).
        sensitivity: the target, in (0, 1).
        confidence: as in `count_allowed_misses`.
    """
    patients, names = np.asarray(groups), np.asarray(sites)
    large_sites = [name for name in set(names) if len(set(patients[names == name])) >= _MIN_SITE_PATIENTS]
    threshold = 1.0
    for is_member in [*(names == name for name in large_sites), ~np.isin(names, large_sites)]:
        if is_member.any():
            miss_count = count_allowed_misses(patients[is_member], sensitivity, confidence)
            if miss_count is None:
                miss_count = count_allowed_misses(patients[is_member], sensitivity, None)
            threshold = min(threshold, float(np.sort(scores[is_member])[miss_count]))
    return threshold


def count_allowed_misses(groups: ArrayLike, sensitivity: float, confidence: float | None) -> int | None:
    """Return how many malignant exams may fall below the threshold; None if even zero misses the target.

    Args:
        groups: each malignant exam's patient, shape (malignant_count,).
        sensitivity: the target, in (0, 1).
        confidence: the level at which the one-sided Clopper-Pearson bound must reach the target. With None
            or 0, the point estimate must.
    """
    exam_count = np.size(groups)
    if not confidence:
        return min(int(exam_count * (1 - sensitivity) + 1e-9), exam_count - 1)
    patient_count = compute_effective_size(groups)
    misses = np.arange(patient_count)
    allowed = misses[betainc(patient_count - misses, misses + 1, sensitivity) <= 1 - confidence]
    return int(allowed.max()) * exam_count // patient_count if len(allowed) else None


def count_required_patients(sensitivity: float, confidence: float) -> int:
    """Return the minimum effective number of malignant patients for which a threshold can be bounded.

    Args:
        sensitivity: the target, in (0, 1).
        confidence: the level of its lower bound, in (0, 1).
    """
    return math.ceil(math.log(1 - confidence) / math.log(sensitivity))


def compute_effective_size(groups: ArrayLike) -> int:
    """Return Kish's effective sample size, with each patient's exams taken as fully correlated.

    Args:
        groups: each exam's patient, shape (exam_count,).
    """
    sizes = np.unique(np.asarray(groups), return_counts=True)[1]
    return int(sizes.sum() ** 2 // max((sizes**2).sum(), 1))
