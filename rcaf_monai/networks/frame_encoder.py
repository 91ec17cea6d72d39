"""The interface between a pretrained image network and the models that are built on it."""

from typing import Protocol, runtime_checkable

from torch import nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@runtime_checkable
class FrameEncoder(Protocol):
    """An image network, split into the layers that never train and those that stage 2 fine-tunes.

    `Trunk` and `RCAF` copy the layers, so an implementation may return its own submodules.
    """

    feature_count: int
    """The channel count of the last feature maps: those of the trainable layers, if there are any."""

    def build_frozen_layers(self) -> nn.Module:
        """Return the layers from ImageNet-normalised RGB (N, 3, H, W) to feature maps (N, C, h, w)."""

    def build_trainable_layers(self) -> nn.Module | None:
        """Return the layers from the frozen layers' maps to (N, feature_count, h', w'), or None."""
