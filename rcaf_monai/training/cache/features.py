"""The frozen encoder's outputs for each frame. They are the same in every fold, so they are cached."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from monai.transforms import Compose
from torch import Tensor, nn
from tqdm import tqdm

from rcaf_monai.acceleration.fusion import fuse_network
from rcaf_monai.acceleration.precision import enable_autocast
from rcaf_monai.data.cohort import Exam
from rcaf_monai.inference.runner import EncodedFrames
from rcaf_monai.networks.fold_model import apply_global_average_pooling
from rcaf_monai.training.cache.frames import FrameStore
from rcaf_monai.training.cache.tensor_store import TensorStore
from rcaf_monai.training.distributed import select_shard


class FeatureStore:
    """Serves pooled features and trunk maps, of the plain frame or of an augmented copy.

    Pooled features are always cached. Trunk maps are cached on a CPU if they fit in `cache_gb`. What is not
    cached is augmented at each step.

    Args:
        frames: the development frames.
        trunk: the layers that never train.
        backbone: the encoder's trainable layers with their pretrained weights, if it has any.
        augmented_transform: from `image` and `mask` to the packed input, with augmentation.
        plain_transform: the same without augmentation.
        views: the number of cached augmented copies of each frame; 0 augments at each step.
        cache_gb: the maximum size of the cached trunk maps, in GB.
        dtype: the dtype of the encoder's computation.
        seed: the seed of the cached augmentation.
    """

    def __init__(
        self,
        frames: FrameStore,
        trunk: nn.Module,
        backbone: nn.Module | None,
        augmented_transform: Compose,
        plain_transform: Compose,
        views: int,
        cache_gb: float,
        dtype: torch.dtype,
        seed: int,
    ) -> None:
        self.frames, self.augmented_transform, self.plain_transform = (
            frames,
            augmented_transform,
            plain_transform,
        )
        self.views, self.cache_gb, self.dtype, self.seed = views, cache_gb, dtype, seed
        self.trunk = fuse_network(trunk.to(frames.device), dtype)
        self.backbone = fuse_network(
            (nn.Identity() if backbone is None else backbone).to(frames.device), dtype
        )
        self._has_backbone = backbone is not None
        self._stores: dict[str, TensorStore] = {}

    def fill_cache(self) -> None:
        """Encode all frames plain, then all frames in each augmented view. A second call does nothing."""
        if self._stores:
            return
        _ = self.frames.pixels  # decoded first, so that the two progress bars do not overlap
        frame_count, device = len(self.frames), self.frames.device
        row_count = frame_count * (self.views + 1)
        augmented_transform = deepcopy(self.augmented_transform).set_random_state(self.seed)
        chunks = torch.arange(frame_count).split(self.frames.chunk_size)
        steps = [(view, frame_indices) for view in range(self.views + 1) for frame_indices in chunks]
        for view, frame_indices in tqdm(steps, "Encoding frames", delay=2):
            transform = augmented_transform if view else self.plain_transform
            maps = self._run_trunk(self.frames.load_inputs(frame_indices, transform))
            outputs = {"pooled": self._run_backbone(maps)}
            if device.type == "cpu" and maps.nbytes / len(frame_indices) * row_count <= self.cache_gb * 1e9:
                outputs["maps"] = maps.permute(0, 2, 3, 1)
            for name, output in outputs.items():
                rows = output.unflatten(0, (len(frame_indices), -1))
                if name not in self._stores:
                    self._stores[name] = TensorStore(row_count, rows[0], self.frames.directory, device)
                self._stores[name].write_rows(view * frame_count + int(frame_indices[0]), rows)

    def get_pooled_features(self, frame_indices: Tensor, augment: bool) -> Tensor:
        """Return the pretrained encoder's pooled features, shape (frame_count × branches, channels).

        Args:
            frame_indices: shape (frame_count,).
            augment: whether to draw an augmented view of each frame.
        """
        self.fill_cache()
        if augment and not self.views:
            inputs = self.frames.load_inputs(frame_indices, self.augmented_transform)
            return self._run_backbone(self._run_trunk(inputs))
        return self._stores["pooled"][self._draw_rows(frame_indices, augment)].flatten(0, 1)

    def get_trunk_maps(self, frame_indices: Tensor, augment: bool) -> Tensor:
        """Return the maps of this rank's shard of the frames, shape (frame_count × branches, channels, h, w).

        Args:
            frame_indices: shape (frame_count,).
            augment: whether to draw an augmented view of each frame.
        """
        self.fill_cache()
        if "maps" not in self._stores or (augment and not self.views):
            transform = self.augmented_transform if augment else self.plain_transform
            return self._run_trunk(select_shard(self.frames.load_inputs(frame_indices, transform)))
        maps = self._stores["maps"][select_shard(self._draw_rows(frame_indices, augment))]
        return maps.flatten(0, 1).permute(0, 3, 1, 2)

    def get_frozen_encoding(
        self, frame_indices: Tensor, member_index: int, dtype: torch.dtype
    ) -> EncodedFrames | None:
        """Return the plain frames as `EnsembleRunner.encode` would, with 1×1 maps; None if they could differ.

        Args:
            frame_indices: shape (frame_count,).
            member_index: the ensemble member. The cache applies only if it has no trainable encoder layers.
            dtype: the runner's dtype, which must be that of the cache.
        """
        if self._has_backbone or dtype != self.dtype:
            return None
        self.fill_cache()
        features = self._stores["pooled"][frame_indices]
        maps = {member_index: features.flatten(0, 1)[:, :, None, None]}
        return EncodedFrames(features[:, -1].clone(), maps, features)

    def compute_exam_means(self, exams: Sequence[Exam]) -> Tensor:
        """Return each exam's mean plain features, shape (exam_count, branches × channels), on the CPU.

        Args:
            exams: development exams.
        """
        self.fill_cache()
        store = self._stores["pooled"]
        bags = (torch.tensor(self.frames.get_frame_indices(exam)) for exam in exams)
        return torch.stack([store[bag].flatten(1).cpu().mean(0) for bag in bags])

    def _draw_rows(self, frame_indices: Tensor, augment: bool) -> Tensor:
        if not augment:
            return frame_indices
        return frame_indices + len(self.frames) * torch.randint(self.views + 1, frame_indices.shape)

    def _run_trunk(self, inputs: Tensor) -> Tensor:
        with enable_autocast(self.frames.device, self.dtype):
            maps: Tensor = self.trunk(inputs)
        return maps

    def _run_backbone(self, maps: Tensor) -> Tensor:
        with enable_autocast(self.frames.device, self.dtype):
            return apply_global_average_pooling(self.backbone(maps))
