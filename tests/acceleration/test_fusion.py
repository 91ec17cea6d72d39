from operator import attrgetter

import pytest
import torch
from monai.networks.nets import ResNet
from torch import nn

from rcaf_monai.acceleration.fusion import FUSION_OPERATORS, FusedConv, fuse_network
from rcaf_monai.acceleration.precision import enable_autocast, has_bfloat16
from rcaf_monai.acceleration.quantization import QUANTIZATION_OPERATORS, list_integer_precisions
from rcaf_monai.acceleration.resnet_layers import find_resnet_layers
from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.networks.encoder import STEM_LAYERS, Layers, Trunk
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.networks.fusion import MeanFusion
from rcaf_monai.networks.rcaf import RCAF
from tests.networks.encoders import LAYERS, PLANES, CustomEncoder, build_small_resnet

CPU = torch.device("cpu")
TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}


class ReducedNamespace:
    """A view of a torch namespace from which one attribute has been removed."""

    def __init__(self, namespace, removed_name):
        self.namespace, self.removed_name = namespace, removed_name

    def __getattr__(self, name):
        if name == self.removed_name:
            raise AttributeError(name)
        return getattr(self.namespace, name)


def remove_operator(monkeypatch, path):
    """Deleting is not enough, because `torch.ops` looks an operator up again on access."""
    namespace_path, _, name = path.rpartition(".")
    parent_path, _, namespace_name = namespace_path.rpartition(".")
    parent = attrgetter(parent_path)(torch) if parent_path else torch
    monkeypatch.setattr(parent, namespace_name, ReducedNamespace(getattr(parent, namespace_name), name))


@pytest.mark.parametrize("block", ["basic", "bottleneck"])
@pytest.mark.parametrize("missing_operator", [None, *FUSION_OPERATORS])
def test_fused_layers_equal_the_originals_and_preserve_their_input(block, missing_operator, monkeypatch):
    if missing_operator:
        remove_operator(monkeypatch, missing_operator)
    encoder, packed = build_small_resnet(block), torch.rand(3, 3, 64, 64)
    trunk, layers = Trunk(encoder), encoder.build_trainable_layers()
    fused_trunk, fused_layers = (fuse_network(network, torch.float32) for network in (trunk, layers))
    convolutions = [module for module in fused_trunk.modules() if isinstance(module, FusedConv)]
    uses_onednn = not missing_operator and torch.backends.mkldnn.is_available()
    assert {convolution.packed_weight is not None for convolution in convolutions} == {uses_onednn}
    maps = trunk(packed)
    original_maps = maps.clone()
    torch.testing.assert_close(fused_trunk(packed), maps, **TOLERANCE)
    for count in (6, 1):
        torch.testing.assert_close(fused_layers(maps[:count]), layers(original_maps[:count]), **TOLERANCE)
    assert torch.equal(maps, original_maps)


@pytest.mark.parametrize("missing_operator", QUANTIZATION_OPERATORS)
def test_integer_precisions_need_every_operator(missing_operator, monkeypatch):
    remove_operator(monkeypatch, missing_operator)
    assert list_integer_precisions(CPU) == []


@pytest.mark.parametrize("name", ["cpu._is_avx512_bf16_supported", "ops.mkldnn._is_mkldnn_bf16_supported"])
def test_bfloat16_is_disabled_without_its_capability_query(name, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    remove_operator(monkeypatch, name)
    assert not has_bfloat16(CPU)


@pytest.mark.parametrize("uses_onednn", [True, False])
def test_bfloat16_training_and_scoring_compute_the_same_maps_with_a_float32_stem(uses_onednn, monkeypatch):
    if not uses_onednn:
        remove_operator(monkeypatch, "ops.mkldnn._convolution_pointwise")
    elif not has_bfloat16(CPU):
        pytest.skip("this CPU has no bfloat16")
    monkeypatch.setattr("rcaf_monai.acceleration.precision.has_bfloat16", lambda device: True)
    encoder, packed = build_small_resnet(), torch.rand(2, 3, 64, 64)
    trunk = Trunk(encoder, ["context"])
    ensemble = Ensemble(trunk, RCAF(None, 64, MeanFusion(), branches=1), 1)
    training_trunk = fuse_network(trunk, torch.bfloat16)
    with enable_autocast(CPU, torch.bfloat16):
        training_maps, first_layer_maps = training_trunk(packed), training_trunk.layers[:-1](packed)
    scoring_maps = EnsembleRunner(ensemble, CPU, "bfloat16", {}, ["bfloat16"]).encode(packed).maps[0]
    assert training_maps.dtype == torch.bfloat16 and torch.equal(training_maps, scoring_maps)
    torch.testing.assert_close(
        first_layer_maps, Layers(encoder, [*STEM_LAYERS, "layer1"])(packed), **TOLERANCE
    )


@pytest.mark.parametrize(
    "build_layers",
    [
        lambda: CustomEncoder().build_frozen_layers(),
        lambda: Layers(ResNet("basic", LAYERS, PLANES, 2, act="gelu"), STEM_LAYERS),
        lambda: Layers(
            ResNet("basic", LAYERS, PLANES, 2, norm=("group", {"num_groups": 2})), [*STEM_LAYERS, "layer1"]
        ),
        lambda: Layers(
            ResNet("basic", LAYERS, PLANES, 2, shortcut_type="A"), [*STEM_LAYERS, "layer1", "layer2"]
        ),
        lambda: Layers(build_small_resnet(), [*STEM_LAYERS, "avgpool"]),
    ],
    ids=["custom", "gelu", "group norm", "parameter-free shortcut", "trailing pooling"],
)
def test_other_architectures_are_copied_unchanged(build_layers):
    network, images = nn.Sequential(build_layers()), torch.rand(2, 3, 32, 32)
    assert not find_resnet_layers(network)
    assert torch.equal(fuse_network(network, torch.float32)(images), network(images))
