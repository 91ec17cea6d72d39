import numpy as np
import torch
from scipy.spatial.distance import cdist

from rcaf_monai.inference.ood import cross_fit_detector

MIXING = torch.randn(8, 128, generator=torch.Generator().manual_seed(1))


def sample_features(frame_count):
    return torch.randn(frame_count, 8) @ MIXING + 0.3 * torch.randn(frame_count, 128)


def test_detector_accepts_new_samples_and_rejects_shifted_ones():
    torch.manual_seed(0)
    detector = cross_fit_detector(sample_features(100), torch.arange(100) % 5).detector  # fewer rows than C
    assert (detector.compute_distance(sample_features(2000)) > 1).float().mean() < 0.005
    assert (detector.compute_distance(sample_features(200) + torch.randn(128)) > 1).all()


def test_cross_fit_flags_equal_a_numpy_reference_fitted_without_each_fold():
    torch.manual_seed(0)
    features, folds, outlier_indices = sample_features(500), torch.arange(500) % 5, [3, 8, 103, 418]
    features[outlier_indices] += 2 * torch.randn(128)  # all in fold 3
    distances = np.empty(len(features))
    for fold in range(5):
        training, held_out = (features[rows].double().numpy() for rows in (folds != fold, folds == fold))
        covariance = np.cov(training.T, bias=True)
        inverse = np.linalg.inv(covariance + 0.1 * np.diag(covariance).mean() * np.eye(128))
        distances[fold::5] = cdist(held_out, training.mean(0)[None], "mahalanobis", VI=inverse)[:, 0]
    expected = distances > 1.25 * np.quantile(distances, 0.99, method="higher")
    assert np.flatnonzero(expected).tolist() == outlier_indices
    assert cross_fit_detector(features, folds).is_out_of_distribution.tolist() == expected.tolist()
