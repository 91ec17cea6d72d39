import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.frame_encoder import IMAGENET_MEAN, IMAGENET_STD
from rcaf_monai.networks.pretrained import load_pretrained

WIDTH = 24
# `last_hidden_state[0, [0, 2, -2], ::96]` of transformers 5.27.1's `Dinov2Model`, by input shape.
REFERENCE_TOKENS = {
    (224, 224): [
        [1.0254, 3.3958, 0.7001, -5.9657],
        [1.0173, 2.5635, 2.1023, -1.6927],
        [1.3327, 2.9385, 2.1173, 1.0879],
    ],
    (140, 196): [
        [1.2515, 3.1007, -0.1433, -5.1563],
        [-0.0113, 2.1839, 2.6193, 0.3576],
        [1.1796, 3.4434, 1.0423, 0.2357],
    ],
}


def convert_to_huggingface_state(layer, scales):
    """Return the tensors of a torch transformer layer, under the names of the Hugging Face checkpoint."""
    attention = layer.self_attn
    modules = {
        "norm1": layer.norm1,
        "norm2": layer.norm2,
        "attention.output.dense": attention.out_proj,
        "mlp.fc1": layer.linear1,
        "mlp.fc2": layer.linear2,
    }
    state = {f"layer_scale{number}.lambda1": scale for number, scale in enumerate(scales, 1)}
    for kind in ("weight", "bias"):
        state |= {f"{name}.{kind}": getattr(module, kind).clone() for name, module in modules.items()}
        projections = zip(
            ("query", "key", "value"), getattr(attention, f"in_proj_{kind}").chunk(3), strict=True
        )
        state |= {f"attention.attention.{name}.{kind}": projection for name, projection in projections}
    return {f"encoder.layer.0.{name}": tensor for name, tensor in state.items()}


@pytest.mark.parametrize("grid", [(2, 3), (37, 37)])
@torch.no_grad()
def test_converted_weights_reproduce_torch_transformer_encoder_layer(grid):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0, "gelu", 1e-6, True, norm_first=True)
    patches, norm = nn.Conv2d(3, WIDTH, 14, 14), nn.LayerNorm(WIDTH, 1e-6)
    for parameter in (*layer.parameters(), *norm.parameters()):
        parameter.normal_(std=0.3)
    class_token, position, scales = (
        torch.randn(1, 1, WIDTH),
        torch.randn(1, 1370, WIDTH),
        torch.rand(2, WIDTH),
    )
    weights = convert_to_huggingface_state(layer, scales)
    weights |= {"embeddings.cls_token": class_token, "embeddings.position_embeddings": position}
    weights |= patches.state_dict(prefix="embeddings.patch_embeddings.projection.")
    network = Dinov2(depth=1, width=WIDTH, heads=2)
    network.load_pretrained_state(weights | norm.state_dict(prefix="layernorm."))

    for linear, scale in zip((layer.self_attn.out_proj, layer.linear2), scales, strict=True):
        linear.weight *= scale[:, None]
        linear.bias *= scale
    image = torch.rand(1, 1, 14 * grid[0], 14 * grid[1])
    normalized = (image - torch.tensor(IMAGENET_MEAN)[:, None, None]) / torch.tensor(IMAGENET_STD)[
        :, None, None
    ]
    position_grid = position[:, 1:].reshape(1, 37, 37, WIDTH).permute(0, 3, 1, 2)
    tokens = (patches(normalized) + functional.interpolate(position_grid, grid, mode="bicubic")).flatten(2).mT
    expected = norm(layer(torch.cat([class_token + position[:, :1], tokens], 1)))
    torch.testing.assert_close(network(normalized), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.network
@pytest.mark.parametrize("shape", REFERENCE_TOKENS)
@torch.no_grad()
def test_dinov2_small_reproduces_the_transformers_reference(shape):
    network = load_pretrained(Dinov2(), "facebook/dinov2-small")
    image = torch.from_numpy(np.random.RandomState(0).standard_normal((1, 3, *shape))).float()
    expected = torch.tensor(REFERENCE_TOKENS[shape])
    torch.testing.assert_close(network(image)[0, [0, 2, -2], ::96], expected, atol=1e-3, rtol=0)
    maps = network.build_frozen_layers()(image)[0, ::96]
    assert maps.shape[1:] == (shape[0] // 14, shape[1] // 14)
    torch.testing.assert_close(torch.stack([maps[:, 0, 1], maps[:, -1, -2]]), expected[1:], atol=1e-3, rtol=0)
