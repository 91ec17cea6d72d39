"""Small encoders for the tests of networks/ and acceleration/."""

import torch
from torch import nn

from rcaf_monai.networks.encoder import Layers, resnet

LAYERS, PLANES = [1, 1, 2, 2], [8, 16, 24, 32]


def build_small_resnet(block="bottleneck"):
    """Return a ResNet whose BatchNorm layers are not the identity."""
    torch.manual_seed(0)
    encoder = resnet(LAYERS, PLANES, block).requires_grad_(False)
    for module in encoder.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None  # a cumulative average
            module.weight.uniform_(0.8, 1.2)
            module.bias.uniform_(-0.1, 0.1)
    encoder(torch.rand(16, 3, 64, 64))
    return encoder.eval()


class CustomEncoder(nn.Module):
    """A user's `FrameEncoder` that reuses a ResNet's layer names for other modules."""

    feature_count = 6

    def __init__(self):
        super().__init__()
        self.conv1, self.act = nn.Conv2d(3, 4, 4, 4), nn.GELU()
        self.layer3 = nn.Sequential(nn.Conv2d(4, self.feature_count, 3, 2), nn.Tanh())

    def build_frozen_layers(self):
        return Layers(self, ["conv1", "act"])

    def build_trainable_layers(self):
        return self.layer3
