"""The shared encoder φ of Eq. 3: the default ResNet, and the trunk of frozen layers of any encoder."""

from collections import OrderedDict
from collections.abc import Sequence
from copy import deepcopy
from typing import Self

import torch
from monai.networks.nets import ResNet
from torch import Tensor, nn

from rcaf_monai.networks.frame_encoder import IMAGENET_MEAN, IMAGENET_STD, FrameEncoder

BRANCH_CHANNELS = {"context": (0, 0, 0), "lesion": (1, 1, 1), "context+mask": (0, 0, 2)}
"""For each branch, the packed channels (frame, lesion, mask) that form its red, green and blue input."""

STEM_LAYERS = ("conv1", "bn1", "act", "maxpool")
_FROZEN_LAYERS = (*STEM_LAYERS, "layer1", "layer2")
_TRAINABLE_LAYERS = ("layer3", "layer4")


class Layers(nn.Sequential):
    """A channels-last copy of some layers of a network, with fixed BatchNorm statistics.

    Args:
        encoder: the network to copy from.
        names: the names of its submodules, in execution order.
    """

    def __init__(self, encoder: nn.Module, names: Sequence[str]) -> None:
        super().__init__(OrderedDict((name, deepcopy(encoder.get_submodule(name))) for name in names))
        self.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode.

        Args:
            mode: ignored, because MONAI's trainer calls `train()` at every iteration.
        """
        return super().train(False)


class ResNetEncoder(ResNet):
    """MONAI's 2D ResNet as a `FrameEncoder`, with the stride and biases that ImageNet weights expect.

    Args:
        layers: the block count of each of the four residual layers.
        planes: the base channel count of each residual layer.
        block: `basic` or `bottleneck`.
    """

    def __init__(self, layers: Sequence[int], planes: Sequence[int], block: str) -> None:
        super().__init__(
            block,
            list(layers),
            list(planes),
            spatial_dims=2,
            n_input_channels=3,
            conv1_t_stride=2,
            bias_downsample=False,
            feed_forward=False,
        )
        self.feature_count: int = self.in_planes

    def build_frozen_layers(self) -> Layers:
        """Return the stem and the first two residual layers, which have an output stride of 8."""
        return Layers(self, _FROZEN_LAYERS)

    def build_trainable_layers(self) -> Layers:
        """Return the last two residual layers."""
        return Layers(self, _TRAINABLE_LAYERS)


def resnet(
    layers: Sequence[int] = (3, 4, 6, 3),
    planes: Sequence[int] = (64, 128, 256, 512),
    block: str = "bottleneck",
) -> ResNetEncoder:
    """Build a ResNet encoder with random weights: ResNet50 by default.

    Args:
        layers: the block count of each of the four residual layers.
        planes: the base channel count of each residual layer.
        block: `basic` or `bottleneck`.
    """
    return ResNetEncoder(layers, planes, block)


class Trunk(nn.Module):
    """An encoder's frozen layers, applied to each branch of each frame. All folds have the same trunk.

    Args:
        encoder: a `FrameEncoder`, or a stock MONAI ResNet, which is split like `ResNetEncoder`.
        branches: keys of `BRANCH_CHANNELS`.
    """

    mean: Tensor
    sd: Tensor
    colours: Tensor

    def __init__(
        self, encoder: FrameEncoder | ResNet, branches: Sequence[str] = ("lesion", "context")
    ) -> None:
        super().__init__()
        if isinstance(encoder, FrameEncoder):
            self.layers = deepcopy(encoder.build_frozen_layers())
        else:
            self.layers = Layers(encoder, _FROZEN_LAYERS)
        channels = [channel for name in branches for channel in BRANCH_CHANNELS[name]]
        self.register_buffer("colours", torch.tensor(channels))
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("sd", torch.tensor(IMAGENET_STD).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, frames: Tensor) -> Tensor:
        """Return feature maps, shape (frame_count × branch_count, C, h, w).

        Args:
            frames: packed frames in [0, 1], shape (frame_count, 3, H, W).
        """
        images = frames.index_select(1, self.colours).reshape(-1, 3, frames.shape[2], frames.shape[3])
        maps: Tensor = self.layers((images - self.mean) / self.sd)
        return maps
