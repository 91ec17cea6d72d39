import math

import numpy as np
import pytest
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_iou
from scipy import ndimage

from rcaf_monai.evaluation.segmentation import (
    compute_segmentation_metrics,
    summarize_segmentation,
)
from rcaf_monai.quantitative.nodule import measure_nodule_size


def make_box_mask(*corners):
    mask = np.zeros((60, 100), bool)
    for top, left, bottom, right in corners:
        mask[top:bottom, left:right] = True
    return mask


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(5))
def test_scores_equal_monais_on_random_blobs(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 48, 70))
    predicted, reference = ndimage.gaussian_filter(noise, (0.6, 4, 4)) > 0.02
    pair = [torch.tensor(mask)[None, None] for mask in (predicted, reference)]
    scores = compute_segmentation_metrics(predicted, reference, (0.1, 0.3))
    assert scores.dice == pytest.approx(compute_dice(*pair).item())
    assert scores.iou == pytest.approx(compute_iou(*pair).item())
    for actual, spacing in ((scores.hd95_px, None), (scores.hd95_mm, [0.1, 0.3])):
        expected = compute_hausdorff_distance(*pair, include_background=True, percentile=95, spacing=spacing)
        assert actual == pytest.approx(expected.item(), rel=1e-5)


def test_diameter_error_uses_the_diameter_of_features_csv():
    predicted, reference, spacing = make_box_mask((0, 0, 9, 9)), make_box_mask((0, 0, 20, 20)), (0.1, 0.3)
    small, large = (measure_nodule_size(mask, spacing).diameter_mm for mask in (predicted, reference))
    scores = compute_segmentation_metrics(predicted, reference, spacing)
    assert scores.diameter_error_mm == pytest.approx(large - small)
    assert scores.diameter_error_percent == pytest.approx(100 * (1 - small / large))
    assert scores.diameter_error_px == pytest.approx(11 * math.sqrt(2))


def test_diameter_error_pairs_the_largest_nodule_with_its_overlapping_component():
    reference = make_box_mask((0, 0, 31, 41), (0, 60, 10, 70))
    predicted = make_box_mask((0, 0, 25, 33), (0, 45, 60, 100))
    scores = compute_segmentation_metrics(predicted, reference, (0.5, 0.5))
    assert scores.diameter_error_px == pytest.approx(10)
    assert scores.diameter_error_mm == pytest.approx(5)
    assert scores.diameter_error_percent == pytest.approx(100 * 10 / 51)


def test_a_missed_nodule_counts_against_dice_and_diameter():
    scores = compute_segmentation_metrics(make_box_mask(), make_box_mask((5, 5, 20, 20)))
    assert (scores.dice, scores.iou, scores.diameter_error_percent, scores.found) == (0, 0, 100, False)
    assert math.isnan(scores.hd95_px)
    assert math.isnan(scores.diameter_error_mm)


def test_a_frame_free_of_nodules_has_no_dice():
    assert math.isnan(compute_segmentation_metrics(make_box_mask(), make_box_mask()).dice)
    assert not compute_segmentation_metrics(make_box_mask(), make_box_mask()).found
    assert compute_segmentation_metrics(make_box_mask((1, 1, 9, 9)), make_box_mask()).found


def test_a_summary_averages_frames_with_nodules_and_counts_the_others():
    nodule, half = make_box_mask((0, 0, 20, 20)), make_box_mask((0, 0, 10, 20))
    pairs = [
        (nodule, nodule),
        (half, nodule),
        (make_box_mask(), nodule),
        (half, make_box_mask()),
        (make_box_mask(), make_box_mask()),
    ]
    scores = [compute_segmentation_metrics(*pair, (0.5, 0.5)) for pair in pairs]
    summary = summarize_segmentation(scores, list("aabcd"), 4, resamples=100, seed=0)
    assert summary.iou.value == pytest.approx(0.5)
    assert summary.hd95_mm.value == pytest.approx(2.5)
    counts = ("frames_with_nodule", "frames_left_blank", "nodule_free_frames", "nodule_free_frames_marked")
    assert [getattr(summary, name) for name in counts] == [3, 1, 2, 1]
    mixed_spacing = summarize_segmentation(
        [*scores, compute_segmentation_metrics(half, nodule)], list("aabcde"), 4, resamples=100, seed=0
    )
    assert mixed_spacing.hd95_mm.value is None
