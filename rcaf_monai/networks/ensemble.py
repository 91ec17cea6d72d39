"""The exported network: the fold models on one trunk, followed by the calibration."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from rcaf_monai.config.base import Pooling
from rcaf_monai.networks.fold_model import FoldModel


class Ensemble(nn.Module):
    """Averages the fold models' logits, then calibrates (Eq. 10, with an intercept).

    Args:
        trunk: the frozen layers, from packed frames to feature maps.
        member: the fold model, which is copied for each fold.
        folds: the number of folds.
        pooling: `nodule` scores each frame alone and takes the highest, as `Predictor` does for stills
            without a `lesion_id`; `exam` pools the frames.
    """

    temperature: Tensor
    intercept: Tensor

    def __init__(self, trunk: nn.Module, member: FoldModel, folds: int, pooling: Pooling = "exam") -> None:
        super().__init__()
        self.trunk, self.pools_exams = trunk, pooling == "exam"
        self.members = nn.ModuleList(deepcopy(member) for _ in range(folds))
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("intercept", torch.zeros(()))
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        """Return the probabilities of malignancy, shape (exam_count, 1).

        Args:
            image: unpadded exams in [0, 1], shape (exam_count, 3, frame_count, H, W). The channels are the
                frame, the frame times its mask, and the mask.
        """
        maps = self.trunk(image.transpose(1, 2).flatten(0, 1))
        valid_mask = torch.ones_like(image[:, 0, :, 0, 0]) > 0
        if not self.pools_exams:
            valid_mask = valid_mask.reshape(-1, 1)
        bag_logits = torch.stack([member(maps, valid_mask) for member in self.members]).mean(0)
        logits = bag_logits.reshape(image.shape[0], -1).amax(1, keepdim=True)
        return torch.sigmoid(logits / self.temperature + self.intercept)
