import pytest
import torch

from rcaf_monai.networks.crop_trunk import CropTrunk
from rcaf_monai.networks.dinov2 import Dinov2

WIDTH = 12


@pytest.fixture
def trunk():
    torch.manual_seed(0)
    return CropTrunk(Dinov2(depth=2, width=WIDTH, heads=2), 56, [1, 2], mirror=True).eval()


def build_frames(rows=slice(40, 60), columns=slice(30, 70), count=2):
    image = torch.rand(count, 112, 112, generator=torch.Generator().manual_seed(1))
    mask = torch.zeros_like(image)
    mask[:, rows, columns] = 1
    return torch.stack([image, image * mask, mask], 1)


def test_crops_hold_the_nodule_at_the_stated_scales(trunk):
    masks = trunk.crop_views(build_frames(count=1)[:, [0, 2]])[:, 1]
    wide_side = 1.5 * 40 + 0.15 * 112
    expected = [20 * 40 / 50**2, 20 * 40 / wide_side**2, 1 / 1.15**2]
    assert masks.mean((1, 2)).tolist() == pytest.approx(expected, rel=0.01)


def test_crop_features_are_invariant_to_a_mirror_image_and_independent_of_the_batch(trunk):
    frames = build_frames()
    features = trunk(frames).reshape(2, trunk.branch_count, WIDTH)
    mirrored = trunk(frames[1:].flip(3)).reshape(trunk.branch_count, WIDTH)
    torch.testing.assert_close(mirrored[:-1], features[1, :-1], atol=1e-4, rtol=1e-4)


def test_only_the_last_branch_is_independent_of_the_mask(trunk):
    first, second = (trunk(build_frames(rows, count=1)).flatten(1) for rows in (slice(40, 60), slice(5, 90)))
    assert (first == second).all(1).tolist() == [False] * (trunk.branch_count - 1) + [True]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_gives_the_same_features(trunk):
    torch.testing.assert_close(torch.jit.script(trunk)(build_frames()), trunk(build_frames()))
