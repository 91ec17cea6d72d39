"""The structure of MONAI's ResNet layers, as fusion and quantization need it."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple, TypeGuard, TypeVar

import torch
from monai.networks.nets import ResNetBlock, ResNetBottleneck
from torch import Tensor, nn

from rcaf_monai.networks.encoder import STEM_LAYERS, Layers

Network = TypeVar("Network", bound=nn.Module)

_BLOCK_TYPES = (ResNetBlock, ResNetBottleneck)
_SUPPORTED_TYPES = (*_BLOCK_TYPES, nn.Sequential, nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d)
_STEM_TYPES = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.MaxPool2d)


class ConvNorm(NamedTuple):
    """A convolution and the BatchNorm that follows it."""

    conv: nn.Conv2d
    norm: nn.BatchNorm2d

    def fold_batch_norm(self) -> tuple[Tensor, Tensor]:
        """Return the weight and bias of the single equivalent convolution.

        `torch.nn.utils.fuse_conv_bn_weights` multiplies the bias terms in another order. Its rounding would
        change the cached features, and so the weights that a seed reproduces.
        """
        conv, norm = self
        assert norm.running_var is not None and norm.running_mean is not None
        scale = norm.weight.detach() * torch.rsqrt(norm.running_var + norm.eps)
        offset = -norm.running_mean if conv.bias is None else conv.bias.detach() - norm.running_mean
        return conv.weight.detach() * scale.view(-1, 1, 1, 1), norm.bias.detach() + scale * offset


def get_conv_norm(module: nn.Module, conv_name: str, norm_name: str) -> ConvNorm:
    """Return a convolution and its BatchNorm.

    Args:
        module: their parent.
        conv_name: the convolution's dotted path in `module`.
        norm_name: the BatchNorm's dotted path in `module`.
    """
    conv, norm = module.get_submodule(conv_name), module.get_submodule(norm_name)
    assert isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d)
    return ConvNorm(conv, norm)


def get_main_path(block: nn.Module) -> dict[str, ConvNorm]:
    """Return the convolutions of a residual block, by name and in order, without the shortcut.

    Args:
        block: a basic or bottleneck block.
    """
    numbers = [number for number in "123" if hasattr(block, f"conv{number}")]
    return {f"conv{number}": get_conv_norm(block, f"conv{number}", f"bn{number}") for number in numbers}


def get_shortcut(block: nn.Module) -> ConvNorm | None:
    """Return the projection shortcut of a residual block, or None for an identity shortcut.

    Args:
        block: a basic or bottleneck block.
    """
    return None if block.downsample is None else get_conv_norm(block, "downsample.0", "downsample.1")


def has_stem(layers: Layers) -> bool:
    """Return whether the layers start with a ResNet's stem.

    Args:
        layers: consecutive layers of an encoder.
    """
    children = [(name, type(child)) for name, child in layers.named_children()]
    return children[: len(STEM_LAYERS)] == list(zip(STEM_LAYERS, _STEM_TYPES, strict=True))


def get_residual_layers(layers: Layers) -> dict[str, nn.Module]:
    """Return the layers after the stem, by name.

    Args:
        layers: consecutive layers of an encoder.
    """
    return dict(list(layers.named_children())[len(STEM_LAYERS) * has_stem(layers) :])


def is_resnet_layers(module: nn.Module) -> TypeGuard[Layers]:
    """Return whether fusion reproduces this module: an optional stem, then standard residual blocks.

    Args:
        module: any submodule of a network.
    """
    if not isinstance(module, Layers):
        return False
    _, *descendants = module.modules()
    residual_layers = get_residual_layers(module).values()
    blocks = [block for layer in residual_layers for block in layer.children()]
    return (
        all(type(descendant) in _SUPPORTED_TYPES for descendant in descendants)
        and all(type(layer) is nn.Sequential for layer in residual_layers)
        and all(type(b) in _BLOCK_TYPES and isinstance(b.downsample, nn.Sequential | None) for b in blocks)
        # A block with an identity shortcut overwrites its input, which must not be the caller's tensor.
        and (has_stem(module) or any(block.downsample is not None for block in blocks[:1]))
    )


def find_resnet_layers(network: nn.Module, prefix: str = "") -> dict[str, Layers]:
    """Return the submodules that satisfy `is_resnet_layers`, by dotted path.

    Args:
        network: the module to search, itself included.
        prefix: the path of `network` in its parent.
    """
    return {name: module for name, module in network.named_modules(prefix=prefix) if is_resnet_layers(module)}


def replace_resnet_layers(network: Network, build_replacement: Callable[[str, Layers], nn.Module]) -> Network:
    """Return a frozen copy of `network`, in eval mode, with its ResNet layers replaced.

    Args:
        network: any module. The layers of other architectures are copied unchanged.
        build_replacement: takes the dotted path and the layers, and returns an equivalent module.
    """
    memo = {
        id(layers): build_replacement(name, layers) for name, layers in find_resnet_layers(network).items()
    }
    return deepcopy(network, memo).eval().requires_grad_(False)
