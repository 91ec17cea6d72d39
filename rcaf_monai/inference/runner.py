"""Running the ensemble in a precision that its bundle was validated in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from rcaf_monai.acceleration.fusion import fuse_layers
from rcaf_monai.acceleration.precision import (
    enable_autocast,
    has_bfloat16,
    select_training_dtype,
    use_reproducible_backends,
)
from rcaf_monai.acceleration.quantization import (
    MAX_WEIGHT_BY_PRECISION,
    ActivationRanges,
    QuantizedLayers,
    list_integer_precisions,
)
from rcaf_monai.acceleration.resnet_layers import replace_resnet_layers
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.networks.encoder import Layers
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.networks.fold_model import FoldModel, apply_global_average_pooling


@dataclass(frozen=True)
class EncodedFrames:
    """The encoder's output for some frames."""

    summary: Tensor
    """The trunk's pooled features of each frame's last branch, shape (frame_count, C)."""
    maps: Mapping[int, Tensor]
    """By member index, the last feature maps, shape (frame_count × branches, C, h, w)."""
    trunk_features: Tensor | None = None
    """The trunk's pooled features of every branch, shape (frame_count, branches, C), if they were kept."""

    def select_frames(self, indices: Sequence[int]) -> "EncodedFrames":
        """Return the encoding of some of the frames.

        Args:
            indices: zero-based frame indices, in the order to return.
        """
        rows, frame_count = list(indices), len(self.summary)
        if rows == list(range(frame_count)):
            return self
        return EncodedFrames(
            self.summary[rows],
            {
                index: maps.unflatten(0, (frame_count, -1))[rows].flatten(0, 1)
                for index, maps in self.maps.items()
            },
            None if self.trunk_features is None else self.trunk_features[rows],
        )

    def append_frames(self, other: "EncodedFrames") -> "EncodedFrames":
        """Return these frames followed by others.

        Args:
            other: frames that the same members encoded. The result has pooled 1×1 maps.
        """
        maps = {
            index: torch.cat([apply_global_average_pooling(item.maps[index]) for item in (self, other)])
            for index in self.maps
        }
        features = [item.trunk_features for item in (self, other) if item.trunk_features is not None]
        return EncodedFrames(
            torch.cat([self.summary, other.summary]),
            {index: pooled[:, :, None, None] for index, pooled in maps.items()},
            torch.cat(features) if len(features) == 2 else None,
        )


class EnsembleRunner:
    """Computes the ensemble in two steps, and exposes each member's logit and attention.

    Args:
        ensemble: the trained network. It is moved to `device`.
        device: the device to compute on.
        precision: `float32`, `bfloat16`, or a key of `MAX_WEIGHT_BY_PRECISION`.
        ranges: by dotted path, the activation ranges of the layers that an integer precision quantizes.
            The trunk is not among them, because its errors would not average out over the members.
        checked_precisions: the precisions that were checked when the bundle was trained. Layers that are
            not quantized use bfloat16 only if it is one of them.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        device: torch.device,
        precision: str,
        ranges: Mapping[str, ActivationRanges],
        checked_precisions: Collection[str],
    ) -> None:
        self.device, self.precision = device, precision
        self.dtype = select_training_dtype(
            device, precision if "bfloat16" in checked_precisions else "float32"
        )

        def accelerate_layers(name: str, layers: Layers) -> nn.Module:
            if precision in MAX_WEIGHT_BY_PRECISION and name in ranges:
                return QuantizedLayers(layers, ranges[name], precision)
            return fuse_layers(layers, self.dtype)

        network = replace_resnet_layers(ensemble.to(device), accelerate_layers)
        self.trunk = network.trunk
        self.members: list[FoldModel] = list(network.members)  # type: ignore[arg-type]

    @classmethod
    def from_bundle(cls, bundle: ClassifierBundle, device: torch.device, precision: str) -> Self:
        """Build the runner of a trained classifier.

        Args:
            bundle: the classifier.
            device: the device to compute on.
            precision: `float32`, or `auto` for the fastest supported one that passed the bundle's check.
        """
        allowed = bundle.metadata.precisions if precision == "auto" else ()
        fastest = next((name for name in list_fast_precisions(device) if name in allowed), "float32")
        checked_precisions = bundle.metadata.precision_checks
        return cls(bundle.build_network(), device, fastest, bundle.activation_ranges, checked_precisions)

    def encode(self, frames: Tensor, member_indices: Sequence[int] | None = None) -> EncodedFrames:
        """Run the trunk and the members' trainable encoder layers.

        Args:
            frames: packed frames in [0, 1], shape (frame_count, 3, H, W).
            member_indices: the members to run; None for all.
        """
        indices = range(len(self.members)) if member_indices is None else member_indices
        pooled_chunks, maps = [], []
        with use_reproducible_backends(), enable_autocast(self.device, self.dtype):
            for chunk in frames.to(self.device).split(64 if self.device.type == "cuda" else 8):
                trunk_maps = self.trunk(chunk)
                pooled_chunks.append(apply_global_average_pooling(trunk_maps).unflatten(0, (len(chunk), -1)))
                maps.append([self.members[index].net(trunk_maps) for index in indices])
        member_maps = [torch.cat(chunks) for chunks in zip(*maps, strict=True)]
        features = torch.cat(pooled_chunks)
        return EncodedFrames(features[:, -1].clone(), dict(zip(indices, member_maps, strict=True)), features)

    def classify(self, encoding: EncodedFrames, valid_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return logits (member_count, exam_count) and attention (member_count, exam_count, max_bag_size).

        Args:
            encoding: the result of `encode`.
            valid_mask: True for real frames, shape (exam_count, max_bag_size); None for a single exam.
        """
        valid_mask = None if valid_mask is None else valid_mask.to(self.device)
        with use_reproducible_backends(), enable_autocast(self.device, torch.float32):
            outputs = [
                self.members[index].classify(apply_global_average_pooling(maps), valid_mask)
                for index, maps in encoding.maps.items()
            ]
        logits, attention = (torch.stack(tensors).cpu() for tensors in zip(*outputs, strict=True))
        return logits[:, :, 0], attention


def list_fast_precisions(device: torch.device) -> list[str]:
    """Return the precisions that are faster than float32, fastest first.

    Args:
        device: the device to query.
    """
    return list_integer_precisions(device) + ["bfloat16"] * has_bfloat16(device)
