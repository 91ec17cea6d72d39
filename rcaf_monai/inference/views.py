"""The views of an exam, and the tracks that link them along a clip.

A view is one nodule in one pane of one frame. A track is a set of views that are known to show one nodule.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy import ndimage

from rcaf_monai.imaging.frame import AnnotatedFrame, Mask
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.imaging.panes import Pane, split_annotated_frame
from rcaf_monai.inference.result import ExamFrame

MAX_COMPONENTS = 8
"""The number of largest connected components of a mask that are scored on their own."""
MIN_DIAMETER_MM, MIN_DIAMETER_FRACTION = 2.0, 0.05
"""The minimum equivalent diameter of a frame's further nodules; without a spacing, in scan depths."""
MIN_OVERLAP = 0.5
"""The fraction of the smaller mask that two views of one track have in common."""
MAX_MISSED_FRAMES = 1
"""The number of consecutive frames with other views that a track may be absent from."""


@dataclass(frozen=True, eq=False)
class View:
    """One nodule in one pane of a frame."""

    frame: ExamFrame
    pane: Pane
    mask: Mask
    """It has the shape of the whole frame."""
    frame_view_count: int
    """The number of views in its frame, including this one."""


Track = tuple[View, ...]


def find_views(frame: ExamFrame, is_one_nodule: bool = False) -> list[View]:
    """Return at least one view, largest first. Specks beside the largest component belong to no view.

    Args:
        frame: a validated frame.
        is_one_nodule: whether the mask is declared to show one nodule; each pane is then one view.
    """
    components = [
        (pane, pane.paste(mask))
        for pane, annotated in split_annotated_frame(AnnotatedFrame(frame.frame, frame.mask))
        if annotated.mask is not None
        for mask in ([annotated.mask] if is_one_nodule else split_components(annotated.mask))
    ]
    largest, *others = sorted(components, key=lambda component: -np.count_nonzero(component[1]))
    nodules = [largest, *(component for component in others if _is_nodule(frame, *component))]
    return [View(frame, pane, mask, len(nodules)) for pane, mask in nodules]


def split_components(mask: Mask) -> list[Mask]:
    """Return up to `MAX_COMPONENTS` largest connected components, from the top down.

    Args:
        mask: a non-empty mask, shape (rows, columns).
    """
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    indices = np.argsort(-np.bincount(labels[mask])[1:], kind="stable")[:MAX_COMPONENTS]
    return [labels == index + 1 for index in sorted(indices)]


def find_tracks(frames: Sequence[ExamFrame], is_one_nodule: bool = False) -> list[Track]:
    """Return the views of `frames`, linked where their masks overlap in successive frames of one file.

    Args:
        frames: the validated frames of one exam.
        is_one_nodule: whether a `lesion_id` declares that all views form one track.
    """
    if is_one_nodule:
        return [tuple(view for frame in frames for view in find_views(frame, True))] if frames else []
    frames_by_file = defaultdict(list)
    for frame in frames:
        frames_by_file[frame.file_key].append(frame)
    return [track for clip_frames in frames_by_file.values() for track in _link_views(clip_frames)]


def merge_view_masks(views: Sequence[View]) -> Mask:
    """Return the mask that the model receives: the frame's own, unless `views` omits one of its views.

    Args:
        views: views of one frame.
    """
    if len(views) == views[0].frame_view_count:
        return views[0].frame.mask
    mask: Mask = np.logical_or.reduce([view.mask for view in views])
    return mask


def group_views_by_frame(views: Iterable[View]) -> dict[ExamFrame, tuple[View, ...]]:
    """Return the views of each frame, in order of first occurrence.

    Args:
        views: any views.
    """
    groups: dict[ExamFrame, tuple[View, ...]] = {}
    for view in views:
        groups[view.frame] = (*groups.get(view.frame, ()), view)
    return groups


def compute_overlap(first: Mask, second: Mask) -> tuple[bool, float]:
    """Return whether the masks reach `MIN_OVERLAP`, and their Dice coefficient.

    Args:
        first: a non-empty mask, shape (rows, columns).
        second: a non-empty mask from the same file.
    """
    if first.shape != second.shape:  # two rows give one file different orientations
        return False, 0.0
    min_count = min(np.count_nonzero(first), np.count_nonzero(second))
    return bool(np.count_nonzero(first & second) >= MIN_OVERLAP * min_count), compute_dice(first, second)


def _is_nodule(frame: ExamFrame, pane: Pane, mask: Mask) -> bool:
    scan_depth = frame.area.box[0].stop - frame.area.box[0].start
    min_diameter = MIN_DIAMETER_MM if pane.frame.spacing else MIN_DIAMETER_FRACTION * scan_depth
    area = int(np.count_nonzero(mask)) * math.prod(pane.frame.relative_spacing)
    return area >= math.pi / 4 * min_diameter**2 and not find_frame_defect(frame.frame, mask, frame.area)


def _link_views(frames: Sequence[ExamFrame]) -> list[Track]:
    """Extend each track by at most one view for each frame number, highest overlap first."""
    tracks: list[list[View]] = []
    last_steps: list[int] = []
    ordered = sorted(frames, key=lambda frame: frame.number or 0)
    for step, (_, same_number) in enumerate(groupby(ordered, lambda frame: frame.number)):
        views = [view for frame in same_number for view in find_views(frame)]
        candidates = [
            (compute_overlap(track[-1].mask, view.mask), index, view)
            for index, track in enumerate(tracks)
            if step - last_steps[index] <= MAX_MISSED_FRAMES + 1
            for view in views
        ]
        for (is_linked, _), index, view in sorted(candidates, key=lambda item: item[0], reverse=True):
            if is_linked and view in views and last_steps[index] < step:
                tracks[index].append(view)
                last_steps[index] = step
                views.remove(view)
        tracks += [[view] for view in views]
        last_steps += [step] * len(views)
    return list(map(tuple, tracks))
