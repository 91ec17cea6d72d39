"""ResNet layers for inference: each convolution is fused with its BatchNorm, ReLU and residual sum."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from rcaf_monai.acceleration.operators import PackedWeight, has_operators
from rcaf_monai.acceleration.resnet_layers import (
    ConvNorm,
    Network,
    get_conv_norm,
    get_main_path,
    get_residual_layers,
    get_shortcut,
    has_stem,
    replace_resnet_layers,
)
from rcaf_monai.networks.encoder import Layers

FUSION_OPERATORS = (
    *PackedWeight.OPERATORS,
    "ops.mkldnn._reorder_convolution_weight",
    "ops.mkldnn._convolution_pointwise",
    "ops.mkldnn._convolution_pointwise_.binary",
)


class FusedConv(nn.Module):
    """Computes relu(batch_norm(conv(x)) + residual), in one oneDNN kernel if torch has the operators.

    Args:
        layer: the convolution and its BatchNorm.
        relu: whether to apply the ReLU.
        dtype: float32 or bfloat16; autocast does not change it.
    """

    def __init__(self, layer: ConvNorm, relu: bool, dtype: torch.dtype) -> None:
        super().__init__()
        (weight, bias), conv = layer.fold_batch_norm(), layer.conv
        self.weight, self.bias, self.relu = weight.to(dtype), bias.to(dtype), relu
        self.geometry = list(map(int, conv.padding)), list(conv.stride), list(conv.dilation), conv.groups
        self.packed_weight: PackedWeight | None = None
        if weight.is_cpu and has_operators(*FUSION_OPERATORS):
            reorder = torch.ops.mkldnn._reorder_convolution_weight
            self.packed_weight = PackedWeight(partial(reorder, self.weight, *self.geometry))

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Return the output maps, shape (N, C', h', w').

        Args:
            x: input maps, shape (N, C, h, w).
            residual: added before the ReLU, and may be overwritten; shape (N, C', h', w').
        """
        x = x.to(self.bias.dtype, memory_format=torch.channels_last)
        if self.packed_weight is None:
            padding, stride, dilation, groups = self.geometry
            with torch.autocast(x.device.type, enabled=False):
                y = functional.conv2d(x, self.weight, self.bias, stride, padding, dilation, groups)
            y = y if residual is None else y.add_(residual)
            return y.relu_() if self.relu else y
        operators, activation = torch.ops.mkldnn, "relu" if self.relu else "none"
        arguments = x, self.packed_weight(x.shape), self.bias, *self.geometry
        output: Tensor = (
            operators._convolution_pointwise(*arguments, activation, [], None)
            if residual is None
            else operators._convolution_pointwise_.binary(
                residual, *arguments, "add", None, activation, [], None
            )
        )
        return output


class FusedBlock(nn.Module):
    """A residual block of fused convolutions.

    Args:
        block: a basic or bottleneck block.
        dtype: float32 or bfloat16.
    """

    def __init__(self, block: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        *inner, self.last = [FusedConv(layer, True, dtype) for layer in get_main_path(block).values()]
        self.inner = nn.Sequential(*inner)
        shortcut = get_shortcut(block)
        self.shortcut = nn.Identity() if shortcut is None else FusedConv(shortcut, False, dtype)

    def forward(self, x: Tensor) -> Tensor:
        """Return the block's output maps.

        Args:
            x: input maps, shape (N, C, h, w); overwritten if the shortcut is the identity.
        """
        output: Tensor = self.last(self.inner(x), self.shortcut(x))
        return output


def fuse_layers(layers: Layers, dtype: torch.dtype) -> nn.Sequential:
    """Return fused layers that compute the same function.

    The stem and `layer1` always use float32: their rounding error reaches every fold model, and changes a
    logit more than that of all later layers together.

    Args:
        layers: layers that satisfy `is_resnet_layers`.
        dtype: float32 or bfloat16, for the later layers.
    """
    fused = nn.Sequential()
    if has_stem(layers):
        fused.append(FusedConv(get_conv_norm(layers, "conv1", "bn1"), True, torch.float32))
        fused.append(layers.get_submodule("maxpool"))
    for name, layer in get_residual_layers(layers).items():
        fused.extend(
            FusedBlock(block, torch.float32 if name == "layer1" else dtype) for block in layer.children()
        )
    return fused


def fuse_network(network: Network, dtype: torch.dtype) -> Network:
    """Return a frozen copy of `network` with its ResNet layers fused.

    Args:
        network: any module, already on its device. The layers of other architectures are copied unchanged.
        dtype: float32 or bfloat16; see `fuse_layers`.
    """
    return replace_resnet_layers(network, lambda _, layers: fuse_layers(layers, dtype))
