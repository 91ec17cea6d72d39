"""Modules that merge a frame's branch embeddings into one embedding."""

import torch
from torch import Tensor, nn


class GatedFusion(nn.Module):
    """Blends the lesion and context embeddings channel by channel (Eqs. 4-5).

    Args:
        width: the embedding size.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Linear(2 * width, width, bias=False)

    def compute_gate(self, branches: Tensor) -> Tensor:
        """Return g = σ(W [z_les ‖ z_ctx]), the lesion's weight in each channel: (frame_count, width).

        Args:
            branches: lesion and context embeddings, shape (frame_count, 2, width).
        """
        return torch.sigmoid(self.weights(branches.flatten(1)))

    def forward(self, branches: Tensor) -> Tensor:
        """Return z = g ⊙ z_les + (1 − g) ⊙ z_ctx, shape (frame_count, width).

        Args:
            branches: lesion and context embeddings, shape (frame_count, 2, width).
        """
        gate = self.compute_gate(branches)
        return gate * branches[:, 0] + (1 - gate) * branches[:, 1]


class MeanFusion(nn.Module):
    """Weights the branches equally: a gate fixed at 0.5, or the identity for a single branch."""

    def forward(self, branches: Tensor) -> Tensor:
        """Return the mean over branches, shape (frame_count, width).

        Args:
            branches: embeddings, shape (frame_count, branch_count, width).
        """
        return branches.mean(1)
