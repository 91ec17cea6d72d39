import pytest
import torch

from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.networks.plus import PlusHead, PlusTrunk

WIDTH, SIDE = 12, 56


@pytest.fixture
def trunk():
    torch.manual_seed(0)
    return PlusTrunk(Dinov2(depth=3, width=WIDTH, heads=2), SIDE, [1, 3], [2]).eval()


@pytest.fixture
def ensemble(trunk):
    return Ensemble(trunk, PlusHead(trunk.view_branches, WIDTH), 2).requires_grad_(False)


def build_packed_frames(count):
    image = torch.rand((count, SIDE, SIDE), generator=torch.Generator().manual_seed(count))
    mask = torch.zeros_like(image)
    for index in range(count):
        mask[index, 10 + index : 30, 8 : 24 + 2 * index] = 1
    return torch.stack([image, image * mask, mask], 1)


def build_exam(count):
    return build_packed_frames(count).transpose(0, 1).unsqueeze(0)


def test_frame_features_are_independent_of_the_batch(trunk):
    frames = build_packed_frames(3)
    batched = trunk(frames)
    assert batched.shape == (3 * sum(trunk.view_branches), WIDTH, 1, 1)
    torch.testing.assert_close(batched, torch.cat([trunk(frame[None]) for frame in frames]))


def test_only_the_last_branch_ignores_the_mask(trunk):
    frames, shifted = build_packed_frames(1), build_packed_frames(1)
    shifted[:, 2] = shifted[:, 2].roll(20, 2)
    changed = (trunk(frames) != trunk(shifted)).flatten(1).any(1)
    assert changed[:-1].all() and not changed[-1]


def test_crop_features_are_invariant_to_a_horizontal_flip(trunk):
    crops = sum(trunk.view_branches[:2])
    torch.testing.assert_close(
        trunk(build_packed_frames(1))[:crops],
        trunk(build_packed_frames(1).flip(3))[:crops],
        atol=1e-4,
        rtol=0,
    )


@pytest.mark.parametrize("pixels", [0, 1, SIDE])
def test_empty_tiny_and_full_masks_give_finite_features(trunk, pixels):
    frames = build_packed_frames(1)
    frames[:, 2] = 0
    frames[:, 2, :pixels, :pixels] = 1
    assert trunk(frames).isfinite().all()


def test_bfloat16_features_approximate_float32(trunk):
    with torch.autocast("cpu", torch.bfloat16):
        bfloat16_features = trunk(build_packed_frames(2))
    torch.testing.assert_close(bfloat16_features, trunk(build_packed_frames(2)), atol=0.05, rtol=0)


def test_exam_logit_is_the_mean_of_its_frame_logits(trunk):
    head, maps = PlusHead(trunk.view_branches, WIDTH), trunk(build_packed_frames(3))
    frame_logits = head(maps, torch.ones((3, 1), dtype=torch.bool))
    bags = head(maps, torch.tensor([[True, False], [True, True]]))
    torch.testing.assert_close(bags, torch.stack([frame_logits[0], frame_logits[1:].mean(0)]))


def test_torchscript_output_equals_eager_output(ensemble):
    scripted = torch.jit.script(ensemble)
    for count in (1, 3):
        torch.testing.assert_close(scripted(build_exam(count)), ensemble(build_exam(count)))


@pytest.mark.slow
def test_onnx_output_equals_eager_output_for_any_frame_count(ensemble, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    path, axes = str(tmp_path / "plus.onnx"), {"image": {2: "frames"}}
    torch.onnx.export(
        ensemble, (build_exam(2),), path, input_names=["image"], dynamic_axes=axes, dynamo=False
    )
    session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for count in (1, 3):
        (result,) = session.run(None, {"image": build_exam(count).numpy()})
        assert result == pytest.approx(ensemble(build_exam(count)).numpy(), abs=1e-5)
