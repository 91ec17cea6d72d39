import numpy as np
import pytest
import torch
from monai.transforms import Compose, RandFlipd

from rcaf_monai.errors import InputError
from rcaf_monai.transforms.augment import RandFrameAffined, RandFrameIntensityd
from rcaf_monai.transforms.bag import MaskMultiplyd, ResizeScand
from rcaf_monai.transforms.masks import AlterMaskd


def build_square_nodules(frames=1):
    mask = torch.zeros(frames, 64, 64)
    mask[:, 10:30, 8:28] = 1
    return {"image": 0.2 + 0.6 * mask, "mask": mask}


def test_resizing_keeps_rows_as_depth_and_the_mask_binary():
    pixels, mask = np.full((100, 200), 51, np.uint8), np.zeros((100, 200), bool)
    pixels[:25], mask[:25, 100:] = 255, True
    resized = ResizeScand(40, scan_area=False)({"image": [pixels], "mask": [mask]})
    frame, lesion, packed_mask = MaskMultiplyd()(resized)["image"][:, 0]
    assert (frame[:9] == 1).all() and torch.allclose(frame[11:], torch.tensor(0.2))
    assert packed_mask.sum() == 200 and (packed_mask[:10, 20:] == 1).all()
    assert torch.equal(lesion, frame * packed_mask)


def test_mask_that_is_empty_after_resizing_raises():
    mask = np.zeros((400, 400), bool)
    mask[0, 0] = True
    with pytest.raises(InputError, match="too small"):
        ResizeScand(32, scan_area=False)({"image": [np.ones((400, 400), np.uint8)], "mask": [mask]})


def test_a_flip_is_left_to_right():
    flipped = RandFrameAffined(flip=1, degrees=0, shift=0, zoom=0)(build_square_nodules())
    torch.testing.assert_close(flipped["image"], build_square_nodules()["image"].flip(2))


def test_affine_is_sampled_per_frame_and_applied_to_its_mask():
    moved = RandFrameAffined(0.5, 8, 0.05, 0.08).set_random_state(0)(build_square_nodules(50))
    areas = moved["mask"].sum((1, 2)) / 400
    assert len(moved["mask"].unique(dim=0)) == 50
    assert ((moved["image"] > 0.5) != (moved["mask"] == 1)).sum((1, 2)).max() <= 6
    assert 0.78 < areas.min() < 0.92 and 1.08 < areas.max() < 1.24


def test_intensity_changes_stay_within_their_limits():
    changed = RandFrameIntensityd(0.15, 0).set_random_state(0)(build_square_nodules(200))
    gains = changed["image"][:, 0, 0] / 0.2
    assert 0.85 <= gains.min() < 0.87 and 1.13 < gains.max() <= 1.15


def test_stock_monai_transforms_compose_with_packing():
    packed = Compose([RandFlipd(["image", "mask"], 1, spatial_axis=1), MaskMultiplyd()])(
        build_square_nodules(2)
    )["image"]
    assert type(packed) is torch.Tensor
    assert torch.equal(packed[2], build_square_nodules(2)["mask"].flip(2))


@pytest.mark.parametrize(("alteration", "area"), [("dilated", 24 * 24), ("eroded", 16 * 16), ("box", 400)])
def test_altered_mask_has_the_expected_area(alteration, area):
    data = build_square_nodules()
    data["mask"][0, 10, 8] = alteration != "box"
    assert AlterMaskd(alteration)(data)["mask"].sum() == area
