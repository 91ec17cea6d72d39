import numpy as np
import pytest

from rcaf_monai.transforms.letterbox import LetterboxScand


@pytest.mark.parametrize("shape", [(100, 200), (200, 100), (200, 200)])
def test_letterbox_preserves_aspect_ratio_and_mask_alignment(shape):
    mask = np.zeros(shape, bool)
    mask[20:60, 40:80] = True
    pixels = np.where(mask, 255, 60).astype(np.uint8)
    data = LetterboxScand(50, scan_area=False)({"image": [pixels], "mask": [mask]})
    image, resized_mask = data["image"][0], data["mask"][0] > 0
    assert resized_mask.any(0).sum() == resized_mask.any(1).sum() == 10
    assert image[resized_mask].mean() > 0.9
    assert (image > 0.1).float().mean() == pytest.approx(mask.size / 200**2, abs=0.03)


@pytest.mark.parametrize(
    ("use_spacing", "spacing", "expected_sides"),
    [(True, (0.2, 0.1), (10, 10)), (True, (0.07, 0.07), (5, 10)), (False, (0.2, 0.1), (5, 10))],
)
def test_use_spacing_preserves_the_physical_aspect_ratio(use_spacing, spacing, expected_sides):
    mask = np.zeros((80, 200), bool)
    mask[20:40, 40:80] = True
    data = {"image": [mask * np.uint8(255)], "mask": [mask], "spacing": [spacing]}
    resized_mask = LetterboxScand(50, scan_area=False, use_spacing=use_spacing)(data)["mask"][0] > 0
    assert (resized_mask.any(1).sum(), resized_mask.any(0).sum()) == expected_sides
