import numpy as np

from rcaf_monai.data.phantom import simulate_sweep
from rcaf_monai.inference.key_frames import (
    MAX_KEY_FRAMES,
    MAX_SAMPLED_FRAMES,
    sample_frame_indices,
    select_key_frames,
)


def test_sampled_indices_are_bounded_distinct_and_cover_the_clip():
    for length in (1, 2, 23, 24, 25, 300, 5000):
        indices = sample_frame_indices(length)
        assert len(set(indices)) == min(length, MAX_SAMPLED_FRAMES)
        assert np.diff([-1, *indices, length]).max() <= length / MAX_SAMPLED_FRAMES + 1


def test_near_duplicate_frames_are_selected_once():
    random, still = (
        np.random.default_rng(0),
        max(simulate_sweep(label=1, seed=0, frames=8), key=lambda f: f.mask.sum()),
    )
    noisy = [
        (still.frame.pixels + random.normal(0, 4, still.mask.shape)).clip(0, 255).astype(np.uint8)
        for _ in range(24)
    ]
    assert len(select_key_frames(noisy, [still.mask] * 24)) == 1


def test_largest_distinct_masks_are_selected_and_empty_masks_never():
    scans = list(np.random.default_rng(0).integers(0, 255, (7, 32, 32), np.uint8))

    def select_by_areas(*areas):
        return select_key_frames(scans, [np.arange(100) < area for area in areas])

    assert select_by_areas(0, 60, 80, 100, 90, 30, 0) == [2, 3, 4] and MAX_KEY_FRAMES == 3
    assert select_by_areas(0, 10, 20, 100, 49, 30, 0) == [3]
    assert select_by_areas(0, 0, 0) == []
