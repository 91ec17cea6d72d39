"""Heads that suggest TI-RADS descriptors: ridge regressions on the frozen trunk's pooled features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler, scale
from torch import Tensor

from rcaf_monai.artifacts.descriptor_heads import DescriptorHead
from rcaf_monai.data.adjacency import assign_blocks
from rcaf_monai.data.cohort import Exam, ExamKey
from rcaf_monai.evaluation.descriptors import (
    MIN_PATIENTS_PER_CLASS,
    DescriptorMetrics,
    FindingAgreement,
    compute_kappa,
    is_suggestible,
)
from rcaf_monai.tirads.binary_findings import BINARY_FINDINGS
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES
from rcaf_monai.tirads.exams import select_cohort_titles
from rcaf_monai.tirads.findings import parse_findings
from rcaf_monai.training.estimators.ridge import PENALTIES, compute_held_out_residuals, fit_views

Labels = NDArray[np.bool_]


@dataclass(frozen=True)
class DescriptorTrainingResult:
    """The agreement of every finding that the cohort records, and the heads of those that are suggested."""

    metrics: DescriptorMetrics | None
    """None if the cohort records no finding."""
    heads: Mapping[str, DescriptorHead]


def train_descriptor_heads(
    exams: Sequence[Exam], features: Mapping[ExamKey, Tensor], resamples: int, seed: int
) -> DescriptorTrainingResult:
    """Cross-validate a head for each finding on the run's folds, and refit those that pass on all exams.

    Args:
        exams: the development exams.
        features: the `OutOfFoldScore.trunk_features` of each exam that was scored; the others are omitted.
        resamples: the number of bootstrap resamples.
        seed: the seed of the resamples.
    """
    exams = [exam for exam in exams if exam.key in features]
    # The clinical comparison reports ambiguous columns, so their errors are dropped here.
    cohort_titles = select_cohort_titles(exams, [], with_descriptors=True)
    titles = {name: title for name, title in cohort_titles.items() if name in DESCRIPTOR_NAMES}
    typed = [parse_findings([sample.columns for sample in exam.samples], titles) for exam in exams]
    agreements, heads = {}, {}
    for name, finding in BINARY_FINDINGS.items():
        exam_labels = [finding.get_label(findings.descriptors) for findings in typed]
        labeled_exams = [exam for exam, label in zip(exams, exam_labels, strict=True) if label is not None]
        if not labeled_exams:
            continue
        labels, kappa = np.array([label for label in exam_labels if label is not None]), None
        groups, folds = np.array([e.group for e in labeled_exams]), np.array([e.fold for e in labeled_exams])
        if _has_enough_patients(labels, groups, folds):
            exam_features = torch.stack([features[exam.key] for exam in labeled_exams])
            predictions = predict_out_of_fold_classes(exam_features, labels, groups, folds)
            kappa = compute_kappa(labels, predictions, groups, resamples, seed)
            if is_suggestible(kappa):
                heads[name] = fit_descriptor_head(exam_features, labels, groups)
        agreements[name] = FindingAgreement(
            finding.descriptor, len(labels), int(labels.sum()), kappa, name in heads
        )
    invalid_count = sum(bool(findings.errors) for findings in typed)
    metrics = DescriptorMetrics(agreements, invalid_count) if agreements or invalid_count else None
    return DescriptorTrainingResult(metrics, heads)


def predict_out_of_fold_classes(
    features: Tensor, labels: Labels, groups: NDArray[np.str_], folds: NDArray[np.intp]
) -> Labels:
    """Return each exam's class from a head whose weights, penalty and threshold never saw its fold.

    Args:
        features: shape (exam_count, width).
        labels: shape (exam_count,).
        groups: each exam's `Exam.group`, shape (exam_count,).
        folds: each exam's fold, shape (exam_count,).
    """
    predictions = np.zeros_like(labels)
    for fold in np.unique(folds):
        is_training = folds != fold
        head = fit_descriptor_head(features[is_training], labels[is_training], groups[is_training])
        predictions[~is_training] = head.predict_classes(features[~is_training]).numpy()
    return predictions


def fit_descriptor_head(features: Tensor, labels: Labels, groups: NDArray[np.str_]) -> DescriptorHead:
    """Fit a ridge regression that predicts the positive class at the rate at which it was typed.

    The penalty and the threshold come from held-out blocks of patients: with more features than exams, the
    fitted scores of the training exams are too widely spread to place a threshold on.

    Args:
        features: shape (exam_count, width).
        labels: shape (exam_count,), with both classes.
        groups: each exam's `Exam.group`, shape (exam_count,).
    """
    values, targets = features.double().numpy(), scale(labels.astype(float))
    standardized = StandardScaler().fit_transform(values)
    residuals = compute_held_out_residuals(standardized, targets, assign_blocks(groups), PENALTIES)
    best_index = int(np.argmin(np.sum(residuals**2, axis=1)))
    weights, bias = fit_views(values, labels, [values.shape[1]], PENALTIES[best_index])
    threshold = float(np.quantile(targets - residuals[best_index], 1 - labels.mean()))
    return DescriptorHead(torch.tensor(weights, dtype=torch.float32), bias - threshold)


def _has_enough_patients(labels: Labels, groups: NDArray[np.str_], folds: NDArray[np.intp]) -> bool:
    """Require `MIN_PATIENTS_PER_CLASS` of each class, and two of each outside every fold."""

    def count_rarer_class(subset: Labels) -> int:
        return min(len(set(groups[subset & (labels == label)])) for label in (False, True))

    return count_rarer_class(np.ones_like(labels)) >= MIN_PATIENTS_PER_CLASS and all(
        count_rarer_class(folds != fold) >= 2 for fold in np.unique(folds)
    )
