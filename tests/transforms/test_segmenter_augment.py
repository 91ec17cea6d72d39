import pytest
import torch

from rcaf_monai.transforms.segmenter_augment import RandColumnWindowd, RandFrameStretchd


def test_a_stretch_changes_each_frames_shape_but_not_its_area():
    square = torch.zeros(16, 200, 200)
    square[:, 50:150, 50:150] = 1
    stretch = RandFrameStretchd(flip=0, degrees=0, shift=0, zoom=0, stretch=0.3).set_random_state(0)
    result = stretch({"image": square, "mask": square})
    widths = result["mask"].amax(1).sum(1)
    assert 100 / 1.3 - 2 <= widths.min() < 90 < 110 < widths.max() <= 132
    assert result["mask"].sum((1, 2)).tolist() == pytest.approx([100 * 100] * 16, rel=0.03)
    assert ((result["image"] > 0.5) != result["mask"]).float().mean() < 0.001


def build_column_ramp(nodule_columns):
    """Each pixel's value is its column."""
    image = torch.arange(100.0).repeat(40, 100, 1)
    mask = torch.zeros_like(image)
    mask[:, 20:50, nodule_columns] = 1
    return {"image": image, "mask": mask}


def test_negative_window_holds_no_column_of_the_nodule_or_its_margin():
    result = RandColumnWindowd(1, 0).set_random_state(0)(build_column_ramp(slice(40, 60)))
    assert result["mask"].max() == 0
    assert not ((result["image"] > 36.001) & (result["image"] < 62.999)).any()
    assert 10 < (result["image"][:, 0, 0] < 50).sum() < 30  # both sides are used
    assert result["image"].diff(dim=2).abs().max() <= 1.001  # no seam


def test_positive_window_moves_image_and_mask_together():
    data = build_column_ramp(slice(40, 60))
    result = RandColumnWindowd(0, 1).set_random_state(0)(data)
    columns, mask = result["image"][:, 30], result["mask"][:, 30]
    assert (mask.amax(1) > 0.99).all()
    assert torch.equal(mask > 0.5, (columns > 39.5) & (columns < 59.5))
    assert not torch.allclose(result["image"], data["image"], atol=1)


def test_frame_without_room_for_a_window_is_unchanged():
    data = build_column_ramp(slice(20, 80))
    result = RandColumnWindowd(1, 1).set_random_state(0)(data)
    torch.testing.assert_close(result, data, atol=1e-4, rtol=0)
