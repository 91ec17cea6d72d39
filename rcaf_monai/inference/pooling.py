"""From encoded frames to an exam's logit: pooling within each bag, then the most suspicious bag.

`predict`, `evaluate`, `recalibrate` and the out-of-fold scores of `train` all use `score_exam_bags`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from torch import Tensor

from rcaf_monai.config.base import Pooling
from rcaf_monai.inference.result import ExamFrame
from rcaf_monai.inference.runner import EncodedFrames, EnsembleRunner
from rcaf_monai.inference.views import Track, View, group_views_by_frame, merge_view_masks

Bag = tuple[int, ...]
"""The indices of the inputs that are pooled. An input is one frame with one mask."""


@dataclass(frozen=True)
class BagScore:
    """The result of one bag."""

    bag: Bag
    member_logits: Tensor
    """Shape (member_count,)."""
    attention: tuple[float, ...]
    """The weight of each input of `bag`, averaged over the members."""

    @property
    def logit(self) -> float:
        """The mean of the members' logits."""
        return float(self.member_logits.mean())


@dataclass(frozen=True)
class BagLayout:
    """The distinct inputs of one exam, and its bags. A frame with one view is one input in every bag."""

    frames: tuple[ExamFrame, ...]
    """In the order of the exam's images."""
    inputs: tuple[ExamFrame, ...]
    """A frame with the mask that the model receives."""
    frame_indices: tuple[int, ...]
    """The index in `frames` of each input."""
    tracks: Mapping[Bag, Track]
    """Each track, by its bag."""
    exam_bags: tuple[Bag, ...]
    """The bags of which the exam takes the highest: those of `tracks`, or one bag of all frames."""

    @property
    def first_inputs(self) -> list[int]:
        """The index of each frame's first input, whose trunk features decide whether the frame is refused."""
        return [self.frame_indices.index(index) for index in range(len(self.frames))]


def build_exam_layout(tracks: Sequence[Track], pooling: Pooling) -> BagLayout:
    """Return a bag for each track, with one input for each of its frames.

    Args:
        tracks: the views that are scored, at least one.
        pooling: `exam` adds one bag of all frames, with their whole masks.
    """
    views = sorted(chain(*tracks), key=lambda view: (view.frame.source, view.frame.number or 0))
    frames = tuple(group_views_by_frame(views))
    indices: dict[tuple[View, ...], int] = {}

    def build_bag(bag_views: Iterable[View]) -> Bag:
        groups = group_views_by_frame(bag_views).values()
        return tuple(indices.setdefault(group, len(indices)) for group in groups)

    pooled_bags = (build_bag(views),) if pooling == "exam" else ()
    tracks_by_bag = {build_bag(track): track for track in tracks}
    return BagLayout(
        frames,
        tuple(replace(group[0].frame, mask=merge_view_masks(group)) for group in indices),
        tuple(frames.index(group[0].frame) for group in indices),
        tracks_by_bag,
        pooled_bags or tuple(tracks_by_bag),
    )


def score_bag(runner: EnsembleRunner, encoding: EncodedFrames, bag: Bag) -> BagScore:
    """Pool the inputs of one bag.

    Args:
        runner: the ensemble.
        encoding: the encoded inputs.
        bag: non-empty indices into `encoding`.
    """
    logits, attention = runner.classify(encoding.select_frames(bag))
    return BagScore(bag, logits[:, 0], tuple(attention.mean(0)[0].tolist()))


def score_exam_bags(
    runner: EnsembleRunner, encoding: EncodedFrames, bags: Sequence[Bag], excluded: Collection[int] = ()
) -> list[BagScore]:
    """Return the score of each bag that retains an input, highest first. The first is the exam's score.

    Args:
        runner: the ensemble.
        encoding: the encoded inputs.
        bags: the bags of one exam, as indices into `encoding`.
        excluded: the indices of the inputs that are out of distribution.
    """
    retained_bags = (tuple(index for index in bag if index not in excluded) for bag in bags)
    scores = (score_bag(runner, encoding, bag) for bag in retained_bags if bag)
    return sorted(scores, key=lambda score: -score.logit)
