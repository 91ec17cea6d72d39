from copy import deepcopy

import torch

from rcaf_monai.networks.adapters import AdaptedLinear, list_adapter_parameters, merge_adapters
from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.segmenter import Segmenter, build_parameter_groups

IMAGE = torch.rand(2, 3, 28, 28, generator=torch.Generator().manual_seed(0))


def build_adapted_encoder():
    torch.manual_seed(0)
    return Dinov2(depth=3, width=24, heads=2, adapter_rank=2, plain_blocks=1)


def test_new_adapters_change_neither_the_output_nor_a_tensor_name():
    adapted, plain = build_adapted_encoder(), Dinov2(depth=3, width=24, heads=2)
    result = plain.load_state_dict(adapted.state_dict(), strict=False)
    assert not result.missing_keys
    assert len(result.unexpected_keys) == 2 * 4 * 2  # blocks, layers, factors
    torch.testing.assert_close(adapted(IMAGE), plain(IMAGE))


def test_merged_network_computes_the_same_function():
    adapted = build_adapted_encoder()
    initial_output = adapted(IMAGE)
    for factor in list_adapter_parameters(adapted):
        torch.nn.init.normal_(factor, std=0.2)
    merged = merge_adapters(deepcopy(adapted))
    assert not any(isinstance(layer, AdaptedLinear) for layer in merged.modules())
    assert (adapted(IMAGE) - initial_output).abs().max() > 0.1
    torch.testing.assert_close(merged(IMAGE), adapted(IMAGE), atol=1e-5, rtol=1e-4)


def test_only_adapters_and_decoder_are_trained():
    model = Segmenter(build_adapted_encoder(), width=48)
    groups = build_parameter_groups(model, encoder_lr=1.0, layer_decay=0.5, frozen_blocks=1)
    model(IMAGE[:, :1]).sum().backward()
    expected = {*list_adapter_parameters(model), *model.decoder.parameters()}
    assert {parameter for parameter in model.parameters() if parameter.grad is not None} == expected
    assert {parameter for group in groups for parameter in group["params"]} == expected
