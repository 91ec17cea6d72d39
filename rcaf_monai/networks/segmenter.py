"""The nodule segmenter: DINOv2's patch tokens from several depths, and a small convolutional decoder."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from rcaf_monai.networks.adapters import list_adapter_parameters
from rcaf_monai.networks.dinov2 import PATCH_SIZE, Dinov2, arrange_patch_tokens


class ParameterGroup(TypedDict):
    """A parameter group of a torch optimizer."""

    params: list[nn.Parameter]
    lr: NotRequired[float]


class Segmenter(nn.Module):
    """Computes one nodule logit for each pixel.

    Args:
        encoder: the transformer. The decoder reads its tokens at 1/2, 3/4 and all of its depth.
        width: the channel count of the decoder's widest layer, a multiple of 48.
        mirror: in eval mode, average the logits of the frame and of its horizontal flip.
        gain: multiplies the last layer's output, so that the logits saturate within a short run.
    """

    def __init__(self, encoder: Dinov2, width: int = 96, mirror: bool = False, gain: float = 8.0) -> None:
        super().__init__()
        self.encoder, self.mirror, self.gain, self.patch_size = encoder, mirror, gain, PATCH_SIZE
        self.output_blocks = sorted({max(1, len(encoder.blocks) * quarters // 4) for quarters in (2, 3, 4)})
        self.decoder = nn.Sequential(
            _build_convolution(len(self.output_blocks) * encoder.width, width, kernel_size=1),
            _build_convolution(width, width),
            nn.Upsample(scale_factor=2.0, mode="bilinear"),
            _build_convolution(width, width // 2),
            nn.Upsample(scale_factor=2.0, mode="bilinear"),
            _build_convolution(width // 2, width // 6),
            nn.Conv2d(width // 6, 1, 1),
        )
        nn.init.normal_(self.decoder.get_parameter("6.weight"), std=0.15 / gain)
        nn.init.constant_(self.decoder.get_parameter("6.bias"), -1.5 / gain)  # background is the majority

    def forward(self, image: Tensor) -> Tensor:
        """Return logits with the shape of `image`.

        Args:
            image: grey frames in [0, 1], shape (frame_count, 1, H, W); H and W are multiples of 14.
        """
        if self.training or not self.mirror:
            return self._compute_logits(image)
        logits, flipped_logits = self._compute_logits(torch.cat([image, image.flip(3)])).chunk(2)
        return (logits + flipped_logits.flip(3)) / 2

    def load_pretrained_state(self, weights: Mapping[str, Tensor]) -> None:
        """Load the encoder; the decoder keeps its initial weights.

        Args:
            weights: the tensors of a DINOv2 checkpoint.
        """
        self.encoder.load_pretrained_state(weights)

    def _compute_logits(self, image: Tensor) -> Tensor:
        block_outputs = [
            functional.layer_norm(tokens[:, 1:], [self.encoder.width])
            for tokens in self.encoder.compute_block_outputs(image, self.output_blocks)
        ]
        maps = arrange_patch_tokens(torch.cat(block_outputs, 2), image, self.patch_size)
        coarse_logits = self.gain * self.decoder(maps).float()
        logits: Tensor = functional.interpolate(coarse_logits, size=image.shape[2:], mode="bilinear")
        return logits


def build_parameter_groups(
    network: Segmenter, encoder_lr: float, layer_decay: float, frozen_blocks: int
) -> list[ParameterGroup]:
    """Freeze the start of the encoder, and return parameter groups with layer-wise learning-rate decay.

    A block with adapters trains only those.

    Args:
        network: the segmenter. Its decoder uses the optimizer's default learning rate.
        encoder_lr: the learning rate of the encoder's last block.
        layer_decay: the ratio of each block's learning rate to that of the next block.
        frozen_blocks: the number of initial blocks that are frozen along with the patch embedding.
    """
    network.encoder.requires_grad_(False)
    groups = [ParameterGroup(params=list(network.decoder.parameters()))]
    for index, block in enumerate(reversed(network.encoder.blocks[frozen_blocks:])):
        parameters = list_adapter_parameters(block) or list(block.parameters())
        nn.ParameterList(parameters).requires_grad_(True)
        groups.append(ParameterGroup(params=parameters, lr=encoder_lr * layer_decay**index))
    return groups


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int = 3) -> Convolution:
    norm = ("group", {"num_groups": 8})
    return Convolution(
        2, in_channels, out_channels, kernel_size=kernel_size, adn_ordering="NA", norm=norm, act="gelu"
    )
