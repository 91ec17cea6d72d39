"""Unpenalised logistic regression on one or two columns, for calibration and its metrics.

scikit-learn's takes neither an offset nor targets between 0 and 1.
"""

import numpy as np
from scipy.optimize import minimize

from rcaf_monai.evaluation.rule import Floats, compute_sigmoid


def fit_logistic(design: Floats, targets: Floats, offset: Floats | float = 0.0) -> Floats:
    """Return the maximum-likelihood coefficients of `sigmoid(design @ coefficients + offset)`.

    Args:
        design: shape (case_count, coefficient_count).
        targets: in [0, 1], shape (case_count,).
        offset: fixed log-odds, a scalar or shape (case_count,).
    """

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        logits = design @ coefficients + offset
        loss = np.sum(np.logaddexp(0, logits) - targets * logits)
        return loss, design.T @ (compute_sigmoid(logits) - targets)

    def compute_hessian(coefficients: Floats) -> Floats:
        return compute_fisher_information(design, compute_sigmoid(design @ coefficients + offset))

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(design.shape[1]),
        jac=True,
        hess=compute_hessian,
        method="trust-exact",
        options={"gtol": 1e-7},
    )
    return np.asarray(solution.x, float)


def compute_fisher_information(design: Floats, probabilities: Floats) -> Floats:
    """Return the Fisher information of the coefficients, shape (coefficient_count, coefficient_count).

    Args:
        design: shape (case_count, coefficient_count).
        probabilities: the fitted probabilities, shape (case_count,).
    """
    return (design.T * (probabilities * (1 - probabilities))) @ design


def has_class_overlap(scores: Floats, labels: Floats) -> bool:
    """Return whether no threshold separates the classes, in either direction. Only then is a slope finite.

    Args:
        scores: shape (case_count,).
        labels: 1 for malignant and 0 for benign, shape (case_count,). Both must occur.
    """
    malignant, benign = scores[labels == 1], scores[labels == 0]
    return bool(malignant.min() < benign.max() and benign.min() < malignant.max())
