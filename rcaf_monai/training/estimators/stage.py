"""The dataset, the batches and the network of one stage of `TwoStageEstimator`."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.engines import PrepareBatch
from torch import Tensor, nn
from torch.utils.data import Dataset

from rcaf_monai.acceleration.precision import enable_autocast
from rcaf_monai.data.cohort import Exam
from rcaf_monai.networks.fold_model import FoldModel, apply_global_average_pooling
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.cache.frames import FrameStore, pack_bags
from rcaf_monai.training.distributed import gather_shards

Bag = tuple[Sequence[int], int]
"""An exam's frame indices and its label."""
_ENCODER_PREFIX = "net."


class BagDataset(Dataset[Bag]):
    """Each exam as a `Bag`.

    Args:
        frames: the store that indexes the frames.
        exams: the exams.
        max_frames: a longer exam gives a new random sample of this many frames each time; 0 for no limit.
    """

    def __init__(self, frames: FrameStore, exams: Sequence[Exam], max_frames: int = 0) -> None:
        self.frames, self.exams, self.max_frames = frames, exams, max_frames

    def __len__(self) -> int:
        return len(self.exams)

    def __getitem__(self, index: int) -> Bag:
        frame_indices: Sequence[int] = self.frames.get_frame_indices(self.exams[index])
        if self.max_frames and len(frame_indices) > self.max_frames:
            frame_indices = [frame_indices[i] for i in torch.randperm(len(frame_indices))[: self.max_frames]]
        return frame_indices, self.exams[index].label or 0


def collate_bags(bags: Sequence[Bag]) -> dict[str, Tensor]:
    """Return a batch: `frame_indices`, `valid_mask` (bag_count, max_bag_size) and `label` (bag_count, 1).

    Args:
        bags: items of a `BagDataset`.
    """
    frame_indices, valid_mask = pack_bags([frame_indices for frame_indices, _ in bags])
    labels = torch.tensor([[float(label)] for _, label in bags])
    return {"frame_indices": frame_indices, "valid_mask": valid_mask, "label": labels}


class PrepareBags(PrepareBatch):
    """Fetches the input of the first layer that trains.

    Args:
        features: the feature cache.
        stage: 1 reads pooled features, and 2 the trunk's maps.
        augment: whether to draw augmented frames.
    """

    def __init__(self, features: FeatureStore, stage: int, augment: bool) -> None:
        self.get_inputs = features.get_pooled_features if stage == 1 else features.get_trunk_maps
        self.augment = augment

    def __call__(
        self, batchdata: dict[str, Tensor], device: Any = None, non_blocking: bool = False, **_: Any
    ) -> tuple[Tensor, Tensor, tuple[Tensor], dict[str, Any]]:
        """Return the inputs, the labels, and the valid mask as the network's further argument."""
        labels, valid_mask = (batchdata[key].to(device, non_blocking=True) for key in ("label", "valid_mask"))
        return self.get_inputs(batchdata["frame_indices"], self.augment), labels, (valid_mask,), {}


class StageNetwork(nn.Module):
    """A fold's model from its first layer that trains.

    Args:
        model: the fold's model.
        stage: 1 trains the head; 2 also trains the encoder's trainable layers.
        device: the training device.
        dtype: the dtype of the encoder's computation. The head always computes in float32.
    """

    def __init__(self, model: FoldModel, stage: int, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__()
        self.model, self.stage, self.dtype = model.to(device), stage, dtype
        model.net.requires_grad_(stage == 2)

    def forward(self, inputs: Tensor, valid_mask: Tensor) -> Tensor:
        """Return the logits, shape (bag_count, 1).

        Args:
            inputs: what `PrepareBags` fetched.
            valid_mask: True for real frames and False for padding, shape (bag_count, max_bag_size).
        """
        if self.stage == 2:
            with enable_autocast(inputs.device, self.dtype):
                pooled = apply_global_average_pooling(self.model.net(inputs))
            inputs = gather_shards(pooled, valid_mask, self.model.branches)
        return self.model.classify(inputs, valid_mask)[0]

    def get_trainable_state_dict(self) -> dict[str, Tensor]:
        """Return the tensors of the model that this stage may change."""
        state = self.model.state_dict()
        return {
            name: state[name] for name in state if self.stage == 2 or not name.startswith(_ENCODER_PREFIX)
        }

    def build_parameter_groups(self, encoder_lr: float) -> list[dict[str, Any]]:
        """Return the optimizer's groups: the head, and in stage 2 the encoder.

        Args:
            encoder_lr: the encoder's learning rate.
        """
        head = [
            value for name, value in self.model.named_parameters() if not name.startswith(_ENCODER_PREFIX)
        ]
        encoder_group = {"params": list(self.model.net.parameters()), "lr": encoder_lr}
        return [{"params": head}, encoder_group] if self.stage == 2 else [{"params": head}]
