"""Tests that take the patient, not the exam, as the independent unit."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import orth
from scipy.special import ndtr

from rcaf_monai.evaluation.logistic import fit_logistic
from rcaf_monai.evaluation.rule import Booleans, Floats, compute_sigmoid


def run_mcnemar_test(first: Booleans, second: Booleans, groups: ArrayLike) -> float:
    """Return the exact two-sided p-value of a difference between two paired proportions.

    It is the permutation test that swaps the two decisions for all of a patient's exams at once. With one
    exam each, that is McNemar's exact test.

    Args:
        first: one side's decisions, shape (exam_count,).
        second: the other side's decisions, shape (exam_count,).
        groups: each exam's patient, shape (exam_count,).
    """
    differences = _sum_by_patient(first.astype(int) - second.astype(int), groups).astype(int)
    distribution = np.ones(1)
    for size in np.abs(differences[differences != 0]):
        distribution = (np.pad(distribution, (0, 2 * size)) + np.pad(distribution, (2 * size, 0))) / 2
    totals = np.arange(len(distribution)) - len(distribution) // 2
    return min(float(distribution[np.abs(totals) >= abs(differences.sum())].sum()), 1.0)


def run_score_test(
    design: Floats, predictor: Floats, labels: Floats, groups: ArrayLike
) -> tuple[float, float]:
    """Return z and the two-sided p of adding one predictor to a logistic regression; NaN if undefined.

    It is the generalized score test with a cluster-robust variance. DeLong's test is not valid for nested
    models, and Wald's fails if the larger model separates the classes.

    Args:
        design: the smaller model's columns, without an intercept, shape (exam_count, column_count).
        predictor: the added column, shape (exam_count,).
        labels: 1 for malignant and 0 for benign, shape (exam_count,).
        groups: each exam's patient, shape (exam_count,).
    """
    basis = orth(np.column_stack([np.ones(len(labels)), design])) * np.sqrt(len(labels))
    probabilities = compute_sigmoid(basis @ fit_logistic(basis, labels))
    weights = np.sqrt(probabilities * (1 - probabilities))
    projection = basis @ np.linalg.lstsq(basis * weights[:, None], predictor * weights)[0]
    scores = _sum_by_patient((predictor - projection) * (labels - probabilities), groups)
    if scores @ scores < 1e-8:  # the smaller model separates the classes, or determines the predictor
        return np.nan, np.nan
    z = scores.sum() / np.sqrt(scores @ scores)
    return float(z), float(2 * ndtr(-abs(z)))


def _sum_by_patient(values: ArrayLike, groups: ArrayLike) -> Floats:
    return np.bincount(pd.factorize(np.asarray(groups))[0], np.asarray(values, float)).astype(float)
