"""Explanations of an exam's score: gate weights, heat maps, and a score for each mask component."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from monai.visualize import GradCAM
from numpy.typing import NDArray
from torch import Tensor, nn

from rcaf_monai.acceleration.precision import use_reproducible_backends
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.panes import find_panes
from rcaf_monai.inference.nodule_result import find_box_edges
from rcaf_monai.inference.pooling import Bag, BagLayout, score_bag
from rcaf_monai.inference.result import ExamFrame
from rcaf_monai.inference.runner import EncodedFrames, EnsembleRunner
from rcaf_monai.inference.views import split_components
from rcaf_monai.networks.fold_model import FoldModel, apply_global_average_pooling
from rcaf_monai.networks.fusion import GatedFusion
from rcaf_monai.networks.rcaf import RCAF
from rcaf_monai.quantitative.nodule import measure_nodule_size
from rcaf_monai.quantitative.shape import NoduleSize


@dataclass(frozen=True, eq=False)
class ComponentPrediction:
    """One connected component of a frame's mask."""

    frame: int
    """The index of its frame in the result."""
    mask: Mask
    box: tuple[int, int, int, int]
    """Top, left, bottom and right in the uncropped frame, in pixels; bottom and right are exclusive."""
    size: NoduleSize | None
    probability: float | None
    """The probability of an exam with only this frame and component; None if resizing erases it."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """Lazily computed explanations. `lesion_shares` and `heat_maps` have an entry for each frame."""

    runner: EnsembleRunner
    encoding: EncodedFrames
    """Of `layout.inputs`."""
    layout: BagLayout
    bags: Sequence[Bag]
    """The bags of which the exam's score is the highest, in descending order. They cover every frame."""
    encode_frames: Callable[[Sequence[ExamFrame]], EncodedFrames]
    compute_probability: Callable[[float], float]

    @property
    def frames(self) -> Sequence[ExamFrame]:
        """The exam's frames."""
        return self.layout.frames

    @cached_property
    def frame_inputs(self) -> list[int]:
        """For each frame, the index of its input in the highest bag that holds the frame."""
        inputs = {self.layout.frame_indices[index]: index for bag in reversed(self.bags) for index in bag}
        return [inputs[frame_index] for frame_index in range(len(self.frames))]

    @cached_property
    def lesion_shares(self) -> list[float | None]:
        """The gate g of Eq. 4, averaged over channels and fold models: 1 is all lesion, 0 all context."""
        with use_reproducible_backends():
            gates = [
                member.fusion.compute_gate(member.embed_branches(apply_global_average_pooling(maps))).mean(1)
                for member, maps in self._get_member_maps()
                if isinstance(member, RCAF) and isinstance(member.fusion, GatedFusion)
            ]
        if not gates:
            return [None] * len(self.frames)
        return list(torch.stack(gates).mean(0)[self.frame_inputs].tolist())

    @cached_property
    def heat_maps(self) -> list[NDArray[np.float32]]:
        """Grad-CAM of each frame's bag over its scan area, at feature-map resolution, with maximum 1."""
        members, member_maps = zip(*self._get_member_maps(), strict=True)
        input_count = len(self.layout.inputs)
        stacked = torch.cat([maps.float().unflatten(0, (input_count, -1)) for maps in member_maps], 1)
        cam = GradCAM(_EnsembleHead(members, self.bags), target_layers="maps")
        # `cam(...)` would rescale each frame separately and invert it, so call `compute_map`.
        with torch.enable_grad(), use_reproducible_backends():
            heat = cam.compute_map(stacked.flatten(1, 2).requires_grad_(), class_idx=0).detach()
        vars(cam.nn_module).clear()  # breaks a reference cycle through autograd, which leaks its tensors
        heat = heat[self.frame_inputs, 0].cpu()
        return list((heat / heat.max().clamp(min=1e-12)).numpy())

    @cached_property
    def outlines(self) -> list[ComponentPrediction]:
        """The result of `split_components` for each frame's mask."""
        return [
            ComponentPrediction(
                index,
                mask,
                find_box_edges(mask),
                _measure_component(frame, mask),
                self._score_component(index, mask),
            )
            for index, frame in enumerate(self.frames)
            for mask in split_components(frame.mask)
        ]

    def _score_component(self, frame_index: int, mask: Mask) -> float | None:
        """Encode the frame with `mask`, unless that is already one of the inputs."""
        for index, model_input in enumerate(self.layout.inputs):
            if self.layout.frame_indices[index] == frame_index and np.array_equal(model_input.mask, mask):
                return self.compute_probability(score_bag(self.runner, self.encoding, (index,)).logit)
        try:
            encoding = self.encode_frames([replace(self.frames[frame_index], mask=mask)])
        except InputError:  # the resized mask is empty
            return None
        return self.compute_probability(score_bag(self.runner, encoding, (0,)).logit)

    def _get_member_maps(self) -> list[tuple[FoldModel, Tensor]]:
        return [(self.runner.members[index], maps) for index, maps in self.encoding.maps.items()]


def _measure_component(frame: ExamFrame, mask: Mask) -> NoduleSize | None:
    """Measure at the spacing of the pane that contains the largest part of the mask."""
    pane = max(find_panes(frame.frame), key=lambda pane: int(mask[pane.box].sum()))
    return measure_nodule_size(mask, pane.frame.spacing)


class _EnsembleHead(nn.Module):
    """Each bag's mean logit, from maps whose spatially aligned members and branches stack as channels."""

    def __init__(self, members: Sequence[FoldModel], bags: Sequence[Bag]) -> None:
        super().__init__()
        self.maps, self.members, self.bags = nn.Identity(), members, bags

    def forward(self, stacked: Tensor) -> Tensor:
        shape = len(self.members), self.members[0].branches, -1
        features = apply_global_average_pooling(self.maps(stacked)).unflatten(1, shape)
        logits = [
            torch.cat([member.classify(features[list(bag), i].flatten(0, 1))[0] for bag in self.bags])
            for i, member in enumerate(self.members)
        ]
        return torch.stack(logits).mean(0)
