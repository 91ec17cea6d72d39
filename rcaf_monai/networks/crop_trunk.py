"""The trunk of the `thyroid` model: frozen DINOv2 features of three crops round the nodule."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from rcaf_monai.networks.dinov2 import PATCH_SIZE, Dinov2
from rcaf_monai.networks.plus_views import (
    compute_mask_extent,
    compute_weighted_mean,
    pool_regions,
    sample_box,
    select_main_component,
)


class CropTrunk(nn.Module):
    """Encodes a close square crop, a wide one, and the nodule's bounding box stretched to a square.

    The close crop keeps the nodule's shape, the wide one shows its size and surroundings, and the stretched
    one shows its margin. Each branch summarises one region in one block and one crop. The last branch is the
    mean token of the whole frame, which is independent of the mask.

    Args:
        encoder: the transformer, which is frozen in place.
        crop_size: the side of each crop, in pixels; a multiple of 14.
        blocks: the blocks, counted from 1, whose tokens are pooled.
        mirror: average each crop's features with those of its horizontal flip.
    """

    def __init__(self, encoder: Dinov2, crop_size: int, blocks: list[int], mirror: bool) -> None:
        super().__init__()
        self.encoder, self.patch_size = encoder.requires_grad_(False), PATCH_SIZE
        self.crop_size, self.blocks, self.mirror = crop_size, list(blocks), mirror
        self.branch_count = 3 * len(blocks) * 4 + 1

    def forward(self, frames: Tensor) -> Tensor:
        """Return features as 1×1 maps, shape (frame_count × branch_count, C, 1, 1).

        Args:
            frames: packed square frames in [0, 1], shape (frame_count, 3, H, H).
        """
        crops = self.crop_views(torch.cat([frames[:, :1], select_main_component(frames[:, 2:])], 1))
        summaries = self.summarize_crops(torch.cat([crops, crops.flip(3)]) if self.mirror else crops)
        summaries = summaries.reshape(2 if self.mirror else 1, frames.shape[0], -1, self.encoder.width).mean(
            0
        )
        whole_frame = functional.adaptive_avg_pool2d(frames[:, :1], self.crop_size)
        tokens = self.encoder.compute_block_outputs(whole_frame, self.blocks[-1:])[0]
        frame_summary = self.encoder.norm(tokens).float()[:, 1:].mean(1, keepdim=True)
        return torch.cat([summaries, frame_summary], 1).reshape(-1, self.encoder.width, 1, 1)

    def crop_views(self, image_and_mask: Tensor) -> Tensor:
        """Return each frame's close, wide and stretched crops, shape (frame_count × 3, 2, S, S).

        Args:
            image_and_mask: shape (frame_count, 2, H, H).
        """
        center, half_sides = compute_mask_extent(image_and_mask[:, 1:])
        square = half_sides.amax(1, keepdim=True).expand(-1, 2)
        boxes = [1.25 * square, 1.5 * square + 0.15, 1.15 * half_sides]
        crops = [sample_box(image_and_mask, center, box, 2 * self.crop_size) for box in boxes]
        return functional.avg_pool2d(torch.stack(crops, 1).flatten(0, 1), 2)  # against aliasing

    def summarize_crops(self, crops: Tensor) -> Tensor:
        """Return `pool_regions` and the mean outside the mask, shape (crop_count, block_count × 4, C).

        Args:
            crops: image and mask, shape (crop_count, 2, S, S).
        """
        coverage, summaries = functional.avg_pool2d(crops[:, 1:], self.patch_size), []
        for output in self.encoder.compute_block_outputs(crops[:, :1], self.blocks):
            tokens = self.encoder.norm(output).float()[:, 1:]
            summaries += [pool_regions(tokens, coverage), compute_weighted_mean(tokens, 1 - coverage)]
        return torch.cat(summaries, 1)

    def load_pretrained_state(self, weights: Mapping[str, Tensor]) -> None:
        """Load the encoder.

        Args:
            weights: the tensors of a DINOv2 checkpoint.
        """
        self.encoder.load_pretrained_state(weights)
