"""The base class of the model that is fitted for each fold, and the pooling that its subclasses use."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class FoldModel(nn.Module, ABC):
    """Everything between the trunk's feature maps and an exam's logit.

    Only real frames are encoded. They arrive concatenated, exam after exam, and `valid_mask` marks their
    positions in the padded bags. Without `valid_mask`, all frames form one exam.

    Attributes:
        net: the trainable encoder layers, from maps to maps; `nn.Identity` if there are none.
        branches: the number of feature maps that the trunk returns for each frame.
    """

    net: nn.Module
    branches: int

    def forward(self, maps: Tensor, valid_mask: Tensor | None = None) -> Tensor:
        """Return the logits, shape (exam_count, 1).

        Args:
            maps: the trunk's output, shape (frame_count × branches, C, h, w).
            valid_mask: True for real frames and False for padding, shape (exam_count, max_bag_size).
        """
        return self.classify(apply_global_average_pooling(self.net(maps)), valid_mask)[0]

    @abstractmethod
    def classify(self, features: Tensor, valid_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the logits (exam_count, 1) and each frame's weight (exam_count, max_bag_size).

        Args:
            features: the spatial mean of the output of `net`, shape (frame_count × branches, C).
            valid_mask: True for real frames and False for padding, shape (exam_count, max_bag_size).
        """


def apply_global_average_pooling(maps: Tensor) -> Tensor:
    """Return the spatial mean in float32, shape (N, C).

    Args:
        maps: feature maps, shape (N, C, h, w).
    """
    return maps.mean(dim=(2, 3), dtype=torch.float32)


def build_padded_bags(embeddings: Tensor, valid_mask: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the bags (exam_count, max_bag_size, width) and their mask. Padding repeats a real frame.

    Args:
        embeddings: the frames of all exams, concatenated, shape (frame_count, width).
        valid_mask: True for real frames, shape (exam_count, max_bag_size); None for a single exam.
    """
    if valid_mask is None:
        bags = embeddings.unsqueeze(0)
        return bags, torch.ones_like(bags[:, :, 0]) > 0
    bags = embeddings.index_select(0, (valid_mask.flatten().long().cumsum(0) - 1).clamp(min=0))
    return bags.reshape(valid_mask.shape[0], valid_mask.shape[1], -1), valid_mask


def apply_masked_softmax(scores: Tensor, valid_mask: Tensor) -> Tensor:
    """Return weights that sum to 1 over the real frames of each bag, and are 0 for padding.

    Args:
        scores: unnormalised log-weights, shape (exam_count, max_bag_size).
        valid_mask: True for real frames, same shape.
    """
    return scores.masked_fill(~valid_mask, -torch.inf).softmax(1)
