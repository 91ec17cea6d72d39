import pytest
import torch

from rcaf_monai.inference.ood import cross_fit_detector

CHANNEL_COUNT = 64


def sample_features(count, seed, offset=0.0):
    """Return features whose variance decays over the channels, as an encoder's does."""
    noise = torch.randn((count, CHANNEL_COUNT), generator=torch.Generator().manual_seed(seed))
    return noise / torch.arange(1, CHANNEL_COUNT + 1).sqrt() + offset


def compute_refused_fraction(detector, features):
    return (detector.compute_distance(features) > 1).float().mean().item()


@pytest.mark.parametrize(("frame_count", "outlier_count"), [(10, 0), (10, 1), (50, 0), (50, 1), (50, 4)])
def test_few_frames_with_outliers_give_a_detector_that_separates_held_out_frames(frame_count, outlier_count):
    features = torch.cat([sample_features(frame_count, 0), sample_features(outlier_count, 1, offset=2)])
    detector = cross_fit_detector(features, torch.arange(len(features)) % 5).detector
    assert compute_refused_fraction(detector, sample_features(500, 2)) <= 0.03
    assert compute_refused_fraction(detector, sample_features(100, 3, offset=2)) == 1


def test_an_outlier_among_the_development_frames_is_the_only_one_flagged():
    features = torch.cat([sample_features(50, 0), sample_features(1, 1, offset=2)])
    cross_fit = cross_fit_detector(features, torch.arange(51) % 5)
    assert cross_fit.is_out_of_distribution.tolist() == [False] * 50 + [True]


def test_a_distant_subpopulation_is_kept():
    features = torch.cat([sample_features(40, 0), sample_features(10, 1, offset=2)])
    detector = cross_fit_detector(features, torch.arange(50) % 5).detector
    assert compute_refused_fraction(detector, sample_features(200, 2, offset=2)) <= 0.03
