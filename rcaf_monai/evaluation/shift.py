"""Whether a cohort, as a whole, differs from the one that a bundle was calibrated on.

The statistic is the distance between mean features, in the leading principal components of the reference
cohort. Each patient has the same weight, and sampling variances come from blocks of whole patients.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from rcaf_monai.data.adjacency import assign_blocks
from rcaf_monai.evaluation.rule import Floats

MIN_PATIENTS = 30
SIGNIFICANCE_LEVEL = 0.01
MIN_DISTANCE = 0.3
"""In standard deviations. Such a shift of a normal score would lower a sensitivity of 0.90 to 0.84."""

_MIN_PATIENTS_PER_CLASS = 5
_MAX_COMPONENTS, _PATIENTS_PER_COMPONENT = 64, 4
_MAX_RELATIVE_NORM = 2.0


@dataclass(frozen=True)
class ShiftReference:
    """Aggregate statistics of the cohort that a bundle was calibrated on."""

    center: Floats
    """The mean features, shape (C,)."""
    projection: Floats
    """Onto the leading principal components, each scaled to unit variance, shape (C, K)."""
    class_means: Floats
    """The projected means of the benign and the malignant exams, shape (2, K)."""
    class_variances: Floats
    """The expected squared error of each of those means, shape (2,)."""


@dataclass(frozen=True)
class ShiftResult:
    """The `shift` of `metrics.json`."""

    status: Literal["shifted", "not_detected", "too_few_patients", "no_reference"]
    patients: int
    distance: float | None = None
    """Between the means, in standard deviations of the reference exams, corrected for sampling error."""
    p_value: float | None = None

    @property
    def is_shifted(self) -> bool:
        """Whether the distance is both significant and at least `MIN_DISTANCE`."""
        return self.status == "shifted"


def fit_shift_reference(features: ArrayLike, labels: ArrayLike, groups: ArrayLike) -> ShiftReference | None:
    """Return the reference of a labelled cohort; None if a class has under 5 patients, or no feature varies.

    Args:
        features: each exam's `ExamResult.mean_features`, shape (exam_count, C).
        labels: 1 for malignant and 0 for benign, shape (exam_count,).
        groups: each exam's `Exam.group`, shape (exam_count,).
    """
    values, patients = np.asarray(features, float), np.asarray(groups)
    class_masks = [np.asarray(labels) == label for label in (0, 1)]
    if min(len(set(patients[mask])) for mask in class_masks) < _MIN_PATIENTS_PER_CLASS:
        return None
    if not np.ptp(values, axis=0).any():
        return None
    weights = _compute_patient_weights(patients)
    center = weights @ values
    variances, axes = np.linalg.eigh((values - center).T * weights @ (values - center))
    count = min(_MAX_COMPONENTS, max(len(set(patients)) // _PATIENTS_PER_COMPONENT, 1))
    selected = np.flatnonzero(variances > 1e-9 * variances[-1])[-count:]
    projection = axes[:, selected] / np.sqrt(variances[selected])
    scores = _project_features(values, center, projection)
    means, errors = zip(*(_estimate_mean(scores[mask], patients[mask]) for mask in class_masks), strict=True)
    return ShiftReference(center, projection, np.stack(means), np.array([np.sum(e**2) for e in errors]))


def run_shift_test(
    reference: ShiftReference | None, features: ArrayLike, groups: ArrayLike, labels: ArrayLike | None = None
) -> ShiftResult:
    """Test a cohort against the mixture of the reference's classes that has the cohort's prevalence.

    Without labels the prevalence is unknown, so the cohort must differ from every mixture.

    Args:
        reference: the bundle's reference, if it has one.
        features: each exam's `ExamResult.mean_features`, shape (exam_count, C).
        groups: each exam's `Exam.group`, shape (exam_count,).
        labels: 1 for malignant and 0 for benign, shape (exam_count,); None if they are unknown.
    """
    patients = np.asarray(groups)
    patient_count = len(set(patients))
    if patient_count < MIN_PATIENTS:
        return ShiftResult("too_few_patients", patient_count)
    if reference is None:
        return ShiftResult("no_reference", patient_count)
    scores = _project_features(np.asarray(features, float), reference.center, reference.projection)
    mean, errors = _estimate_mean(scores, patients)
    prevalences = np.linspace(0, 1, 101)
    if labels is not None:
        prevalences = np.atleast_1d(_compute_patient_weights(patients) @ np.asarray(labels, float))
    mixtures = np.column_stack([1 - prevalences, prevalences])
    observed = np.sum((mean - mixtures @ reference.class_means) ** 2, axis=1)
    expected = np.sum(errors**2) + mixtures**2 @ reference.class_variances
    dimension = _estimate_dimension(errors)
    p_value = float(fdtrc(dimension, dimension * (len(errors) - 1), np.min(observed / expected)))
    distance = float(np.sqrt(max(np.min(observed - expected), 0)))
    is_shifted = p_value < SIGNIFICANCE_LEVEL and distance >= MIN_DISTANCE
    return ShiftResult("shifted" if is_shifted else "not_detected", patient_count, distance, p_value)


def _compute_patient_weights(patients: ArrayLike) -> Floats:
    _, indices, exam_counts = np.unique(np.asarray(patients), return_inverse=True, return_counts=True)
    weights: Floats = 1 / exam_counts[indices] / len(exam_counts)
    return weights


def _project_features(features: Floats, center: Floats, projection: Floats) -> Floats:
    """Return the component scores, with their norm clipped so that a few outliers cannot decide the test."""
    scores = (features - center) @ projection
    max_norm = _MAX_RELATIVE_NORM * np.sqrt(projection.shape[1])
    clipped: Floats = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True) / max_norm, 1)
    return clipped


def _estimate_mean(scores: Floats, patients: ArrayLike) -> tuple[Floats, Floats]:
    """Return the mean (K,), and errors E (block_count, K) such that EᵀE is its cluster-robust covariance."""
    weights, blocks = _compute_patient_weights(patients), assign_blocks(patients)
    mean, errors = weights @ scores, np.zeros((blocks.max() + 1, scores.shape[1]))
    np.add.at(errors, blocks, weights[:, None] * (scores - mean))
    return mean, errors * np.sqrt(len(errors) / (len(errors) - 1))


def _estimate_dimension(errors: Floats) -> float:
    """Return the degrees of freedom of the squared error, tr(Σ)² / tr(Σ²), by Huynh and Feldt's estimator."""
    block_count, component_count = errors.shape
    covariance = errors.T @ errors
    plug_in = np.trace(covariance) ** 2 / max(np.sum(covariance**2), np.finfo(float).tiny)
    corrected = (block_count * plug_in - 2) / max(block_count - 1 - plug_in, 1e-9)
    return float(np.clip(corrected, 1, component_count))
