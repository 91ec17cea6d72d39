import numpy as np
import pytest
import torch
from monai.networks.nets import MILModel

from rcaf_monai.networks.fusion import GatedFusion
from rcaf_monai.networks.rcaf import RCAF

MODES = ["att", "mean", "max", "att_trans"]


def build_model(mode="att", features=6, width=8):
    torch.manual_seed(0)
    return RCAF(None, features, GatedFusion(width), width=width, mil_mode=mode).eval()


def test_classify_equals_a_numpy_implementation_of_equations_3_to_8():
    model, features = build_model(), torch.randn(3, 2, 6)
    model.centre.normal_()
    w = {name: value.double().numpy() for name, value in model.state_dict().items()}
    fused = []
    for lesion, context in features.double().numpy() - w["centre"]:
        z_les, z_ctx = (w["project.weight"] @ x + w["project.bias"] for x in (lesion, context))
        gate = 1 / (1 + np.exp(-w["fusion.weights.weight"] @ np.concatenate([z_les, z_ctx])))
        fused.append(gate * z_les + (1 - gate) * z_ctx)
    scores = np.array(
        [np.exp(w["attention.2.weight"][0] @ np.tanh(w["attention.0.weight"] @ z)) for z in fused]
    )
    alpha = scores / scores.sum()
    expected = w["myfc.weight"] @ (alpha @ np.array(fused)) + w["myfc.bias"]

    logit, attention = model.classify(features.flatten(0, 1))
    np.testing.assert_allclose(logit.item(), expected.item(), atol=1e-6)
    np.testing.assert_allclose(attention[0].detach(), alpha, atol=1e-6)


def test_the_default_sizes_are_the_papers():
    model = RCAF(None, 2048, GatedFusion(256))
    assert model.attention[0].weight.shape == (128, 256)
    assert model.fusion.weights.weight.shape == (256, 512)


@pytest.mark.parametrize("mode", MODES)
def test_pooling_equals_milmodel_on_an_unpadded_bag(mode):
    model, features = build_model(mode), torch.randn(8, 6)
    expected = MILModel.calc_head(model, model.fusion(model.embed_branches(features)).unsqueeze(0))
    torch.testing.assert_close(model.classify(features)[0], expected)


@pytest.mark.parametrize("mode", MODES)
def test_logit_is_invariant_to_padding_frame_order_and_batch(mode):
    model, random = build_model(mode), np.random.default_rng(0)
    for _ in range(20):
        lengths = random.integers(1, 12, random.integers(1, 6))
        bags = [torch.randn(length, 2, 6) for length in lengths]
        separate_logits = torch.cat([model.classify(bag.flatten(0, 1))[0] for bag in bags])
        shuffled = torch.cat([bag[random.permutation(len(bag))] for bag in bags])
        valid_mask = torch.arange(lengths.max() + 3) < torch.from_numpy(lengths)[:, None]
        batched_logits, attention = model.classify(shuffled.flatten(0, 1), valid_mask)
        torch.testing.assert_close(batched_logits, separate_logits)
        assert not attention[~valid_mask].any()
