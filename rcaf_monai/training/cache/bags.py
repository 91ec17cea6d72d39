"""The bags of a development exam, found as `Predictor` finds them, and stored without pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rcaf_monai.inference.pooling import Bag, build_exam_layout
from rcaf_monai.inference.result import ExamFrame
from rcaf_monai.inference.views import find_tracks
from rcaf_monai.transforms.bag import ResizeScand


@dataclass(frozen=True)
class ExamBags:
    """The bags of which an exam takes the highest score.

    Inputs 0 to frame_count - 1 are its frames with their whole masks. The others follow in `partial_masks`.
    """

    bags: tuple[Bag, ...]
    frame_positions: tuple[int, ...]
    """The position of each input's frame among the exam's samples."""
    partial_masks: tuple[Tensor, ...] = ()
    """A resized mask for each view of a frame that has several: boolean, shape (size, size)."""

    @classmethod
    def pool_frames(cls, frame_count: int) -> Self:
        """Return one bag of all frames.

        Args:
            frame_count: the number of the exam's samples.
        """
        positions = tuple(range(frame_count))
        return cls((positions,), positions)

    @classmethod
    def split_frames(cls, frames: Sequence[ExamFrame], resize: ResizeScand) -> Self:
        """Return a bag for each track.

        Args:
            frames: a frame for each of the exam's samples, whose `source` is its position.
            resize: the transform that resized the whole masks.
        """
        layout = build_exam_layout(find_tracks(frames), "nodule")
        positions, masks, indices = list(range(len(frames))), [], []
        for item in layout.inputs:
            if item.mask is frames[item.source].mask:
                indices.append(item.source)
                continue
            indices.append(len(positions))
            positions.append(item.source)
            mask = resize.pad_scan(item.area.crop_mask(item.mask), item.frame.relative_spacing)
            masks.append(torch.tensor(resize.resize_mask(mask)))
        bags = tuple(tuple(indices[index] for index in bag) for bag in layout.exam_bags)
        return cls(bags, tuple(positions), tuple(masks))
