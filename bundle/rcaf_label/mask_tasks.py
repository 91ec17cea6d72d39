"""The inference tasks that return a mask."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from rcaf_label.task_types import MISSING_MASK_FIX, TaskInput, TaskOutput
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_sample_frames
from rcaf_monai.data.sources.label import read_label
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Mask
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.imaging.panes import split_annotated_frame
from rcaf_monai.inference.clicks import apply_clicks
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.quantitative.morphology import label_components
from rcaf_monai.quantitative.refine import refine_mask


def propose_masks(task_input: TaskInput, outliner: Outliner) -> TaskOutput:
    """Return the segmenter's mask of every frame. A frame that `rcaf segment` would skip gets an empty one.

    Args:
        task_input: the image.
        outliner: the segmenter.
    """
    frames = predict_frames(task_input.sample, outliner)
    task_input.store.record_proposals(frames)
    masks = stack_masks(frames)
    values = {"mask_source": "predicted", "found": masks.any(), "synthetic": outliner.synthetic}
    return TaskOutput(values, masks)


def correct_masks(task_input: TaskInput, outliner: Outliner) -> TaskOutput:
    """Return the uploaded mask, or else the segmenter's, corrected by all clicks so far.

    The segmenter draws every contour, so a corrected proposal remains a proposal unless it is empty.

    Args:
        task_input: the image, with the clicks in the parameters `foreground` and `background`.
        outliner: the segmenter.
    """
    sample, store, grid = task_input.sample, task_input.store, task_input.grid
    clicks = [grid.parse_points(task_input.parameters.get(key), key) for key in ("foreground", "background")]
    if task_input.uploaded_label:
        frames = load_labeled_frames(sample, task_input.uploaded_label)
    else:
        frames = predict_frames(sample, outliner)
        store.record_proposals(frames)
    masks = stack_masks(frames)
    for index in {point.frame_index for points in clicks for point in points}:
        frame, is_model_drawn = (
            frames[index].frame,
            not masks[index].any() or store.is_proposal(frames[index]),
        )
        if defect := find_frame_defect(frame):
            raise defect.to_error(f"frame {index + 1} of {sample.name}")
        foreground, background = (
            [(point.row, point.column) for point in points if point.frame_index == index] for points in clicks
        )
        masks[index] = apply_clicks(outliner, frame, masks[index], foreground, background)
        if is_model_drawn and masks[index].any():
            store.record_proposals([AnnotatedFrame(frame, masks[index])])
    return TaskOutput({"found": masks.any(), "synthetic": outliner.synthetic}, masks)


def refine_label(task_input: TaskInput) -> TaskOutput:
    """Return the annotator's mask, moved to the nearest edges. A refined proposal remains a proposal.

    Args:
        task_input: the image and its label.
    """
    sample, label = task_input.sample, task_input.find_label(task_input.image)
    frames = load_labeled_frames(sample, label) if label else []
    masks = stack_masks(frames)
    if not masks.any():
        raise InputError(f"{sample.name} has no mask to refine.", MISSING_MASK_FIX)
    for index in np.flatnonzero(masks.any(axis=(1, 2))).tolist():
        masks[index] = _refine_components(frames[index], sample.name)
        if task_input.store.is_proposal(frames[index]):
            task_input.store.record_proposals([replace(frames[index], mask=masks[index])])
    return TaskOutput({}, masks)


def predict_frames(sample: Sample, outliner: Outliner) -> tuple[AnnotatedFrame, ...]:
    """Return every frame of an image with the segmenter's mask. The last result is cached, for clicks.

    Args:
        sample: a still or a clip.
        outliner: the segmenter.
    """
    return _predict_file(sample.image, sample.orientation, sample.image.stat().st_mtime_ns, outliner)


def load_labeled_frames(sample: Sample, label: Path) -> tuple[AnnotatedFrame, ...]:
    """Return every frame of an image with its plane of `label`, which may be empty.

    Args:
        sample: a still or a clip.
        label: its mask file.
    """
    labeled_frames = {(number or 1) - 1: annotated for number, annotated in read_label(sample, label)}
    return tuple(
        labeled_frames.get(index) or AnnotatedFrame(frame, np.zeros(frame.pixels.shape, bool))
        for index, frame in enumerate(_load_all_frames(sample))
    )


def stack_masks(frames: Sequence[AnnotatedFrame]) -> Mask:
    """Return a copy of the masks, shape (frame_count, rows, columns).

    Args:
        frames: the frames of one image, each with a mask.
    """
    return np.array([annotated.mask for annotated in frames])


@lru_cache(maxsize=1)
def _predict_file(
    image: Path, orientation: str, _modification_time: int, outliner: Outliner
) -> tuple[AnnotatedFrame, ...]:
    frames = _load_all_frames(Sample(image, orientation=orientation))
    defects = [find_frame_defect(frame) for frame in frames]
    if all(defects) and defects[0]:
        raise defects[0].to_error(image.name)
    return tuple(
        AnnotatedFrame(frame, np.zeros(frame.pixels.shape, bool) if defect else outliner.outline(frame))
        for frame, defect in zip(frames, defects, strict=True)
    )


def _load_all_frames(sample: Sample) -> list[Frame]:
    whole_clip = replace(sample, frame=None, parenchyma=None)
    return [annotated.frame for _, annotated in load_sample_frames(whole_clip, range)]


def _refine_components(annotated: AnnotatedFrame, name: str) -> Mask:
    """Refine each connected component at the spacing of its pane, and drop those that are too thin."""
    refined = np.zeros(annotated.frame.pixels.shape, bool)
    for pane, cropped in split_annotated_frame(annotated):
        frame = pane.frame
        if frame.spacing is None:
            cause = f"refinement works in millimetres, and {name} has no spacing: {frame.spacing_reason}."
            raise InputError(cause, "Give its spacing_mm in patients.csv.")
        assert cropped.mask is not None
        labels, pixel_counts = label_components(cropped.mask)
        for label in range(1, len(pixel_counts)):
            if (component := refine_mask(frame.pixels, labels == label, frame.spacing)) is not None:
                refined[pane.box] |= component
    if not refined.any():
        raise InputError(f"the mask of {name} is too thin to refine.", "Fill it in, or keep it as it is.")
    return refined
