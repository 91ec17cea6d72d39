"""Out-of-distribution detection: whether a frame resembles the frames that a model was trained on."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

OUT_OF_DISTRIBUTION_REASON = "it is far from the frames that this bundle was trained on"

_SHRINKAGE = 0.1
_LIMIT_QUANTILE, _LIMIT_FACTOR = 0.99, 1.25
_OUTLIER_FACTOR, _MAX_OUTLIER_FRACTION = 3, 0.1


@dataclass(frozen=True)
class MahalanobisDetector:
    """The Mahalanobis distance from the training frames, in the trunk's pooled features."""

    mean: Tensor
    """Shape (C,)."""
    whitening: Tensor
    """Shape (C, C), scaled so that the limit is at distance 1."""

    def compute_distance(self, features: Tensor) -> Tensor:
        """Return the distances, shape (frame_count,). A distance above 1 is out of distribution.

        Args:
            features: `EncodedFrames.summary`, shape (frame_count, C).
        """
        distances: Tensor = ((features.cpu() - self.mean) @ self.whitening).norm(dim=1)
        return distances

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the constructor's arguments, which a bundle stores."""
        return {"mean": self.mean, "whitening": self.whitening}


@dataclass(frozen=True)
class OodCrossFit:
    """A detector, and an out-of-fold decision for each frame that it was fitted on."""

    detector: MahalanobisDetector
    is_out_of_distribution: Tensor
    """Shape (frame_count,): whether the distance from the other folds' frames exceeds the same limit."""


def cross_fit_detector(features: Tensor, folds: Tensor) -> OodCrossFit:
    """Fit a detector whose limit is 1.25 times the 99th percentile of the out-of-fold distances.

    Frames over 3 times the median distance from the median are not fitted on. Among fewer than 100 frames the
    99th percentile is the maximum, so one frame of noise would raise the limit until it accepts any image.

    Args:
        features: `EncodedFrames.summary` of the development frames, on the CPU, shape (frame_count, C).
        folds: the fold of each frame, shape (frame_count,), with at least two distinct values.
    """
    is_inlier, distances = _select_inliers(features, folds), torch.empty(len(features))
    for fold in folds.unique():
        is_held_out = folds == fold
        gaussian = _fit_gaussian(features[is_inlier & ~is_held_out])
        distances[is_held_out] = gaussian.compute_distance(features[is_held_out])
    limit = float(_LIMIT_FACTOR * np.quantile(distances[is_inlier].numpy(), _LIMIT_QUANTILE, method="higher"))
    gaussian = _fit_gaussian(features[is_inlier])
    detector = MahalanobisDetector(gaussian.mean, (gaussian.whitening / limit).contiguous())
    return OodCrossFit(detector, distances > limit)


def _select_inliers(features: Tensor, folds: Tensor) -> Tensor:
    """Over a tenth of distant frames are a subpopulation, such as a second scanner's, and are all kept."""
    distances = (features - features.median(0).values).norm(dim=1)
    is_outlier = distances > _OUTLIER_FACTOR * distances.median()
    is_subpopulation = is_outlier.sum() > math.ceil(_MAX_OUTLIER_FRACTION * len(features))
    if is_subpopulation or len(set(folds[~is_outlier].tolist())) < 2:
        return torch.ones(len(features), dtype=torch.bool)
    return torch.logical_not(is_outlier)


def _fit_gaussian(features: Tensor) -> MahalanobisDetector:
    covariance = features.double().T.cov(correction=0)
    identity = torch.eye(len(covariance), dtype=torch.float64)
    shrunk = covariance + (_SHRINKAGE * covariance.diagonal().mean() + 1e-12) * identity
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T
    return MahalanobisDetector(features.mean(0), whitening.float())
