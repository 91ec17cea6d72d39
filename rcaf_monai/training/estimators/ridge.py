"""The estimator of `plus`: a ridge regression of the label on each view, solved exactly."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler, scale

from rcaf_monai.data.adjacency import assign_blocks
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.rule import Floats
from rcaf_monai.networks.plus import PlusHead
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.estimators.base import FittedFold, FoldSplit

PENALTIES = (*(step * 10.0**exponent for exponent in range(-2, 2) for step in (1, 2, 3, 5)), 100.0)


class RidgeEstimator:
    """Solves for a `PlusHead` on each exam's mean features.

    Args:
        build_model: returns an unfitted head.
        penalty: the ridge penalty for each feature, or `auto` to select it on each fold's training exams.
    """

    def __init__(self, build_model: Callable[[], PlusHead], penalty: float | Literal["auto"]) -> None:
        is_number = (
            isinstance(penalty, int | float) and not isinstance(penalty, bool) and 0 <= penalty < np.inf
        )
        if not is_number and penalty != "auto":
            raise InputError(
                f"--penalty must be a number >= 0, or auto; got {penalty!r}.", "For example, give 0.3."
            )
        self.build_model, self.penalty = build_model, penalty
        self._penalty_by_fold: dict[int, float] = {}

    def fit(
        self, split: FoldSplit, features: FeatureStore, checkpoint_directory: Path, seed: int
    ) -> FittedFold:
        """Fit on the training exams, without augmentation.

        Args:
            split: the fold's exams.
            features: the frozen encoder's outputs.
            checkpoint_directory: unused, since the fit is immediate.
            seed: unused, since the fit is deterministic.
        """
        model, labels = self.build_model(), np.array([exam.label for exam in split.training])
        exam_features, penalty = features.compute_exam_means(split.training).numpy(), self.penalty
        if penalty == "auto":
            groups = [exam.group for exam in split.training]
            penalty = select_penalty(exam_features, labels, groups, model.view_widths)
        self._penalty_by_fold[split.fold_number] = penalty
        weights, bias = fit_views(exam_features, labels, model.view_widths, penalty)
        if self.penalty == "auto":  # else folds with different penalties would score on different scales
            deviation = float(np.std(exam_features @ weights)) or 1.0
            weights, bias = weights / deviation, bias / deviation
        model.myfc.load_state_dict({"weight": torch.tensor(weights[None]), "bias": torch.tensor([bias])})
        return FittedFold(model)

    def describe_method(self) -> str:
        """Return how the regressions were fitted, with the penalty of each fold."""
        text = (
            "Each fold model is the mean of ridge regressions of the label, one on the standardised features "
            "of each view. They were solved exactly, without augmentation"
        )
        if self.penalty != "auto":
            return f"{text}, with a penalty of {self.penalty:g} for each feature."
        values = ", ".join(f"{penalty:g}" for penalty in self._penalty_by_fold.values())
        return (
            f"{text}. The penalty for each feature was chosen between {PENALTIES[0]:g} and {PENALTIES[-1]:g} "
            "within each fold's training patients, by the squared error when blocks of whole patients were "
            f"held out in turn. In fold order it was {values}. Each model's scores were scaled to "
            "unit variance on its training exams."
        )


def fit_views(
    features: NDArray[np.floating], labels: ArrayLike, view_widths: Sequence[int], penalty: float
) -> tuple[NDArray[np.float64], float]:
    """Return the weights and the bias of the mean of one ridge regression for each view.

    Args:
        features: shape (exam_count, sum(view_widths)). They are standardized, as are the labels.
        labels: shape (exam_count,).
        view_widths: the number of consecutive columns in each view.
        penalty: multiplied by a view's width, so that it means the same for a wide and a narrow view.
    """
    scaler, targets = StandardScaler(), scale(np.asarray(labels, float))
    views = _split_views(scaler.fit_transform(features.astype(float)), view_widths)
    fits = [Ridge(penalty * view.shape[1], fit_intercept=False).fit(view, targets) for view in views]
    weights = np.concatenate([fit.coef_ for fit in fits]) / scaler.scale_ / len(views)
    return weights, float(-weights @ scaler.mean_)


def select_penalty(
    features: NDArray[np.floating], labels: ArrayLike, groups: ArrayLike, view_widths: Sequence[int]
) -> float:
    """Return the one of `PENALTIES` for which the mean of the views has the lowest held-out squared error.

    Args:
        features: shape (exam_count, sum(view_widths)).
        labels: shape (exam_count,).
        groups: each exam's `Exam.group`, shape (exam_count,). Blocks of whole groups are held out.
        view_widths: the number of consecutive columns in each view.
    """
    targets, blocks = scale(np.asarray(labels, float)), assign_blocks(groups)
    views = _split_views(StandardScaler().fit_transform(features.astype(float)), view_widths)
    residuals = [compute_held_out_residuals(view, targets, blocks, PENALTIES) for view in views]
    return PENALTIES[int(np.argmin(np.sum(np.mean(residuals, axis=0) ** 2, axis=1)))]


def compute_held_out_residuals(
    view: Floats, targets: Floats, blocks: NDArray[np.intp], penalties: Sequence[float]
) -> Floats:
    """Return each exam's residual under a ridge fit without its block, shape (penalty_count, exam_count).

    With the hat matrix H of the fit to all exams, those of block b are (I − H_bb)⁻¹ (y − Hy)_b. One
    eigendecomposition, of the smaller of XXᵀ and XᵀX, gives H for every penalty.

    Args:
        view: X, with centered columns, shape (exam_count, width). The intercept is not penalized.
        targets: y, centered, shape (exam_count,).
        blocks: each exam's block, shape (exam_count,), with at least two distinct values.
        penalties: positive values, which are multiplied by `width`.
    """
    exam_count, width = view.shape
    if exam_count <= width:
        eigenvalues, vectors = np.linalg.eigh(view @ view.T)
        scores = vectors * np.sqrt(eigenvalues.clip(0))
    else:
        eigenvalues, vectors = np.linalg.eigh(view.T @ view)
        scores = view @ vectors
    inverses = 1 / (eigenvalues + width * np.asarray(penalties)[:, None])
    residuals: Floats = targets - (inverses * (targets @ scores)) @ scores.T
    for block in np.unique(blocks):
        indices = np.flatnonzero(blocks == block)
        hats = (scores[indices] * inverses[:, None]) @ scores[indices].T + 1 / exam_count
        residuals[:, indices] = np.linalg.solve(np.eye(len(indices)) - hats, residuals[:, indices, None])[
            ..., 0
        ]
    return residuals


def _split_views(features: Floats, view_widths: Sequence[int]) -> list[Floats]:
    return np.split(features, np.cumsum(view_widths)[:-1], axis=1)
