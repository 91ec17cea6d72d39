"""One fold's RCAF model: the trainable encoder layers, fusion and attention pooling (Eqs. 3-8)."""

from copy import deepcopy

import torch
from monai.networks.nets import MILModel
from torch import Tensor, nn

from rcaf_monai.networks.fold_model import FoldModel, apply_masked_softmax, build_padded_bags


class RCAF(FoldModel, MILModel):  # type: ignore[misc]  # `forward` takes feature maps, not MILModel's images
    """MONAI's `MILModel` with several branches for each frame, the paper's attention, and masked padding.

    Args:
        backbone: the trainable encoder layers, which are copied so that no two folds train the same
            parameters; None if the whole encoder is frozen.
        features: the channel count of the encoder's last feature maps.
        fusion: merges (frame_count, branches, width) into (frame_count, width).
        branches: the number of branches for each frame.
        width: the embedding size.
        dropout: the dropout probability of the pooled features.
        mil_mode: `att`, `att_trans`, `mean` or `max`.
        trans_blocks: the transformer depth for `att_trans`.
    """

    centre: Tensor
    """Each branch's mean features on the training frames. Without centering, the features' large common
    component offsets each fold model's logits differently, which degrades pooled ROC-AUC and calibration."""

    def __init__(
        self,
        backbone: nn.Module | None,
        features: int,
        fusion: nn.Module,
        branches: int = 2,
        width: int = 256,
        dropout: float = 0.0,
        mil_mode: str = "att",
        trans_blocks: int = 2,
    ) -> None:
        layers = nn.Identity() if backbone is None else deepcopy(backbone)
        super().__init__(1, mil_mode, backbone=layers, backbone_num_features=width, trans_blocks=trans_blocks)
        self.branches = branches
        self.register_buffer("centre", torch.zeros(branches, features))
        self.project = nn.Linear(features, width)
        self.fusion = fusion
        self.dropout = nn.Dropout(dropout)
        if mil_mode.startswith("att"):
            self.attention = nn.Sequential(
                nn.Linear(width, width // 2, bias=False), nn.Tanh(), nn.Linear(width // 2, 1, bias=False)
            )

    def embed_branches(self, features: Tensor) -> Tensor:
        """Return the embeddings of Eq. 3, shape (frame_count, branches, width).

        Args:
            features: pooled features, shape (frame_count × branches, C).
        """
        centered = features.reshape(-1, self.branches, features.shape[1]) - self.centre
        embeddings: Tensor = self.project(self.dropout(centered))
        return embeddings

    def classify(self, features: Tensor, valid_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the logits (exam_count, 1) and attention weights (exam_count, max_bag_size): Eqs. 4-8.

        Args:
            features: pooled features, shape (frame_count × branches, C).
            valid_mask: True for real frames, shape (exam_count, max_bag_size); None for a single exam.
        """
        bags, bag_mask = build_padded_bags(self.fusion(self.embed_branches(features)), valid_mask)
        if self.transformer is not None:
            bags = self.transformer(bags.transpose(0, 1), src_key_padding_mask=~bag_mask).transpose(0, 1)
        weights = self.compute_attention_weights(bags, bag_mask)
        return self.myfc((weights.unsqueeze(2) * bags).sum(1)), weights

    def compute_attention_weights(self, bags: Tensor, valid_mask: Tensor) -> Tensor:
        """Return softmax(wᵀ tanh(V z)) over each bag (Eq. 6), or the weights of mean or max pooling.

        Args:
            bags: fused frame embeddings, shape (exam_count, max_bag_size, width).
            valid_mask: True for real frames and False for padding, shape (exam_count, max_bag_size).
        """
        if self.mil_mode == "mean":
            scores = torch.zeros_like(bags[:, :, 0])
        elif self.mil_mode == "max":
            logits = self.myfc(bags).squeeze(2).masked_fill(~valid_mask, -torch.inf)
            scores = torch.zeros_like(logits).masked_fill(logits < logits.amax(1, keepdim=True), -torch.inf)
        else:
            scores = self.attention(bags).squeeze(2)
        return apply_masked_softmax(scores, valid_mask)
