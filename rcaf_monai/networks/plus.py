"""The `plus` model: frozen DINOv2 features of three views of a frame, and a linear head."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from rcaf_monai.networks.dinov2 import PATCH_SIZE, Dinov2
from rcaf_monai.networks.fold_model import FoldModel, apply_masked_softmax, build_padded_bags
from rcaf_monai.networks.plus_views import crop_nodule, pool_regions, resize_whole_frame


class PlusTrunk(nn.Module):
    """Encodes three views: a crop of the nodule, the same crop times its mask, and the whole frame.

    Each branch is one summary of one block's tokens in one view; `view_branches` counts them by view. The
    last branch is the class token of the whole frame, which is independent of the mask.

    Args:
        encoder: the transformer, which is frozen in place.
        size: the approximate side of the whole-frame view, in pixels. The crops have half that side.
        crop_blocks: the blocks, counted from 1, whose tokens are pooled for the two crops.
        frame_blocks: the blocks, counted from 1, whose tokens are pooled for the whole frame.
    """

    def __init__(self, encoder: Dinov2, size: int, crop_blocks: list[int], frame_blocks: list[int]) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False)
        self.patch_size, self.crop_size = PATCH_SIZE, PATCH_SIZE * max(1, round(size / 2 / PATCH_SIZE))
        self.crop_blocks, self.frame_blocks = list(crop_blocks), list(frame_blocks)
        self.view_branches = [3 * len(crop_blocks), 3 * len(crop_blocks), 4 * len(frame_blocks)]

    def forward(self, frames: Tensor) -> Tensor:
        """Return features as 1×1 maps, shape (frame_count × branch_count, C, 1, 1).

        Args:
            frames: packed square frames in [0, 1], shape (frame_count, 3, H, H).
        """
        image_and_mask = torch.cat([frames[:, :1], frames[:, 2:]], 1)
        crop = crop_nodule(image_and_mask, 1.25, self.crop_size)
        masked_crop = torch.cat([crop[:, :1] * crop[:, 1:], crop[:, 1:]], 1)
        whole_frame = resize_whole_frame(image_and_mask, 2 * self.crop_size)
        frame_features = self.summarize_view(whole_frame, self.frame_blocks).flatten(1, 2)
        features = torch.cat([self.encode_crop(crop), self.encode_crop(masked_crop), frame_features], 1)
        return features.reshape(-1, self.encoder.width, 1, 1)

    def encode_crop(self, crop: Tensor) -> Tensor:
        """Return the last three summaries, averaged over a horizontal flip: (frame_count, blocks × 3, C).

        Args:
            crop: image and mask, shape (frame_count, 2, S, S).
        """
        summaries = self.summarize_view(crop, self.crop_blocks)
        flipped_summaries = self.summarize_view(crop.flip(3), self.crop_blocks)
        return (summaries + flipped_summaries)[:, :, 1:].flatten(1, 2) / 2

    def summarize_view(self, view: Tensor, blocks: list[int]) -> Tensor:
        """Return the three statistics of `pool_regions` and the class token: (frame_count, blocks, 4, C).

        Args:
            view: image and mask, shape (frame_count, 2, S, S).
            blocks: the blocks to summarise, counted from 1.
        """
        coverage, summaries = functional.avg_pool2d(view[:, 1:], self.patch_size), []
        for tokens in self.encoder.compute_block_outputs(view[:, :1], blocks):
            normalized = self.encoder.norm(tokens).float()
            summaries.append(torch.cat([pool_regions(normalized[:, 1:], coverage), normalized[:, :1]], 1))
        return torch.stack(summaries, 1)

    def load_pretrained_state(self, weights: Mapping[str, Tensor]) -> None:
        """Load the encoder.

        Args:
            weights: the tensors of a DINOv2 checkpoint.
        """
        self.encoder.load_pretrained_state(weights)


class PlusHead(FoldModel):
    """One linear function of all branches, averaged over an exam's frames.

    Args:
        view_branches: the branch count of each view.
        features: the channel count of a branch.
    """

    centre: Tensor
    """An offset for each branch. The ridge fit leaves it at zero, and absorbs the means into the bias."""

    def __init__(self, view_branches: list[int], features: int) -> None:
        super().__init__()
        self.branches = sum(view_branches)
        self.view_widths = [branch_count * features for branch_count in view_branches]
        self.register_buffer("centre", torch.zeros(self.branches, 1))
        self.myfc = nn.Linear(self.branches * features, 1)
        self.net = nn.Identity()

    def classify(self, features: Tensor, valid_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the logits (exam_count, 1) and uniform frame weights (exam_count, max_bag_size).

        Args:
            features: the trunk's features, shape (frame_count × branches, C).
            valid_mask: True for real frames, shape (exam_count, max_bag_size); None for a single exam.
        """
        embeddings = (features.reshape(-1, self.branches, features.shape[1]) - self.centre).flatten(1)
        bags, bag_mask = build_padded_bags(embeddings, valid_mask)
        weights = apply_masked_softmax(torch.zeros_like(bags[:, :, 0]), bag_mask)
        return self.myfc((weights.unsqueeze(2) * bags).sum(1)), weights
