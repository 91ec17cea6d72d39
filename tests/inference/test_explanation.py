import gc

import numpy as np
import pytest
import torch

from rcaf_monai import Predictor
from rcaf_monai.data.phantom import simulate_frames
from tests.inference.exams import BUNDLE, EXAM


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(BUNDLE, refuse=False)


def test_heat_maps_and_gate_equal_their_formulas(predictor):
    explanation = predictor.predict(*EXAM).explanation
    member_maps = [maps.clone().requires_grad_() for maps in explanation.encoding.maps.values()]
    pairs = list(zip(predictor.runner.members, member_maps, strict=True))
    torch.stack([member.classify(maps.mean((2, 3)))[0] for member, maps in pairs]).mean().backward()
    weighted = sum((maps.grad.mean((2, 3), keepdim=True) * maps).sum(1) for maps in member_maps)
    heat = weighted.unflatten(0, (-1, 2)).sum(1).relu().detach()
    np.testing.assert_allclose(explanation.heat_maps, heat / heat.max().clamp(min=1e-12), atol=1e-5)
    gates = [member.fusion.compute_gate(member.embed_branches(maps.mean((2, 3)))) for member, maps in pairs]
    assert explanation.lesion_shares[0] == pytest.approx(np.mean([gate[0].mean().item() for gate in gates]))


@pytest.mark.slow
def test_heat_maps_leak_no_tensor(predictor):
    def count_tensors_after_exam():
        assert predictor.predict(*EXAM).explanation.heat_maps
        gc.collect()
        return sum(type(instance) is torch.Tensor for instance in gc.get_objects())

    assert count_tensors_after_exam() == count_tensors_after_exam()


def test_component_probability_equals_that_of_an_exam_with_only_that_component(predictor):
    annotated = simulate_frames(label=1, seed=3, size=128)[0]
    second_mask = np.zeros_like(annotated.mask)
    second_mask[68:76, 30:42] = True
    components = predictor.predict([annotated.frame], [annotated.mask | second_mask]).explanation.outlines
    expected = [predictor.predict([annotated.frame], [m]).probability for m in (annotated.mask, second_mask)]
    assert [component.probability for component in components] == pytest.approx(expected)
    assert components[1].box == (68, 30, 76, 42)
    assert components[1].size.width_mm == pytest.approx(12 * annotated.frame.spacing[1])
