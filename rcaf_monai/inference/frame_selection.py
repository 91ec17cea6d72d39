"""From an exam's images to the validated frames that are scored, each with its mask."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rcaf_monai.data.sources.dicom import get_rejection_reason
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Mask, Pixels
from rcaf_monai.imaging.frame_validation import NO_NODULE_REASON, FrameDefect, find_frame_defect
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area
from rcaf_monai.inference.image_sources import ImageSource
from rcaf_monai.inference.key_frames import sample_frame_indices, select_key_frames
from rcaf_monai.inference.result import ExamFrame, ExcludedImage
from rcaf_monai.inference.views import Track, group_views_by_frame, merge_view_masks


@dataclass(frozen=True)
class ClipSelection:
    """Some valid frames of one image, and the defects of its invalid sampled frames."""

    indices: tuple[int, ...]
    areas: tuple[ScanArea, ...]
    """The scan area of each selected frame."""
    defects: dict[int, FrameDefect]
    """By frame index."""


def select_clip_frames(
    frames: Sequence[AnnotatedFrame],
    find_area: Callable[[Pixels], ScanArea] = find_scan_area,
    *,
    is_predicted: bool,
) -> ClipSelection:
    """Sample the frames of one image, validate them, and select the key frames among the valid ones.

    Args:
        frames: a still, or a clip's frames in order. A frame without a mask is never selected.
        find_area: returns the region of a frame that the network receives.
        is_predicted: whether a segmenter produced the masks.
    """
    valid = _validate_clip_frames(frames, find_area, is_predicted)
    scans = [area.crop(frames[i].frame.pixels) for i, area in zip(valid.indices, valid.areas, strict=True)]
    masks = [mask for index in valid.indices if (mask := frames[index].mask) is not None]
    positions = select_key_frames(scans, masks)
    return ClipSelection(
        tuple(valid.indices[p] for p in positions), tuple(valid.areas[p] for p in positions), valid.defects
    )


def validate_exam_frames(
    sources: Sequence[ImageSource],
    predict_mask: Callable[[Frame], Mask] | None,
    find_area: Callable[[Pixels], ScanArea],
    body_parts: Collection[str] | None,
) -> tuple[list[ExamFrame], list[ExcludedImage]]:
    """Return the valid sampled frames, and the excluded images and clip frames with invalid masks.

    Args:
        sources: the exam's images.
        predict_mask: the segmenter, whose masks replace the given ones; None to use the given masks.
        find_area: returns the region of a frame that the network receives.
        body_parts: the accepted DICOM body parts; None accepts any.

    Raises:
        InputError: an image has an invalid mask, and no valid frame.
    """
    valid_frames, excluded_images = [], []
    for source_index, source in enumerate(sources):
        frames = [_prepare_frame(frame, predict_mask, body_parts) for _, frame in source.frames]
        is_predicted = predict_mask is not None or source.is_mask_predicted
        selection = _validate_clip_frames(frames, find_area, is_predicted)
        for index, area in zip(selection.indices, selection.areas, strict=True):
            number, annotated = source.frames[index][0], frames[index]
            assert annotated.mask is not None
            details = source_index, number, source.view, annotated.parenchyma
            origin = source.path, source.laterality, source.columns
            name = _format_frame_name(source, index)
            valid_frames.append(ExamFrame(name, annotated.frame, annotated.mask, area, *details, *origin))
        if not selection.indices:
            excluded_images.append(ExcludedImage(source.name, _get_exclusion_reason(source, selection)))
        excluded_images += [
            ExcludedImage(_format_frame_name(source, index), defect.reason)
            for index, defect in selection.defects.items()
            if defect.kind == "invalid_mask"
        ]
    return valid_frames, excluded_images


def select_key_views(
    frames: Sequence[ExamFrame], tracks: Sequence[Track], *, by_track: bool, is_predicted: bool
) -> list[Track]:
    """Return the tracks, reduced to the views that are scored. No view of a still is dropped.

    Args:
        frames: the result of `validate_exam_frames`.
        tracks: the tracks of those frames.
        by_track: whether each track has its own key frames, so that a large nodule cannot displace a small
            one. Otherwise the key frames are those of the whole masks.
        is_predicted: whether a segmenter produced the masks. A track of one view is then dropped as noise,
            unless it is in a key frame of the whole masks.
    """
    key_frames = _select_frames_by_mask({frame: frame.mask for frame in frames})
    reduced_tracks = []
    for track in tracks:
        selected_frames = key_frames
        if by_track and (len(track) > 1 or not is_predicted):
            masks = {frame: merge_view_masks(views) for frame, views in group_views_by_frame(track).items()}
            selected_frames = _select_frames_by_mask(masks)
        reduced_tracks.append(tuple(view for view in track if view.frame in selected_frames))
    return list(filter(None, reduced_tracks))


def _select_frames_by_mask(masks: Mapping[ExamFrame, Mask]) -> set[ExamFrame]:
    """Return the key frames of each source."""
    key_frames: set[ExamFrame] = set()
    for source in {frame.source for frame in masks}:
        frames = [frame for frame in masks if frame.source == source]
        scans = [frame.area.crop(frame.frame.pixels) for frame in frames]
        key_frames.update(frames[index] for index in select_key_frames(scans, [masks[f] for f in frames]))
    return key_frames


def _validate_clip_frames(
    frames: Sequence[AnnotatedFrame], find_area: Callable[[Pixels], ScanArea], is_predicted: bool
) -> ClipSelection:
    areas, defects = {}, {}
    for index in sample_frame_indices(len(frames)):
        frame, mask = frames[index].frame, frames[index].mask
        area = find_area(frame.pixels) if mask is not None and mask.any() else None
        if defect := find_frame_defect(frame, mask, area, is_predicted=is_predicted):
            defects[index] = defect
        elif area is not None:
            areas[index] = area
    return ClipSelection(tuple(areas), tuple(areas.values()), defects)


def _prepare_frame(
    annotated: AnnotatedFrame,
    predict_mask: Callable[[Frame], Mask] | None,
    body_parts: Collection[str] | None,
) -> AnnotatedFrame:
    """Reject another modality or body part, and segment a frame that is not rejected."""
    frame = annotated.frame
    if reason := frame.rejection_reason or get_rejection_reason(frame.modality, frame.body_part, body_parts):
        return AnnotatedFrame(replace(frame, rejection_reason=reason))
    if predict_mask is None:
        return annotated
    return replace(annotated, mask=None if find_frame_defect(frame) else predict_mask(frame))


def _get_exclusion_reason(source: ImageSource, selection: ClipSelection) -> str:
    """Return why no frame of an image is scored, or raise if the cause is an invalid mask."""
    for index, defect in selection.defects.items():
        if defect.kind == "invalid_mask":
            raise defect.to_error(_format_frame_name(source, index))
    defects = list(selection.defects.values())
    if defects and all(defect.kind == "rejected_frame" for defect in defects):
        return defects[0].reason
    return source.exclusion_reason or NO_NODULE_REASON


def _format_frame_name(source: ImageSource, index: int) -> str:
    number = source.frames[index][0]
    return f"{source.name} frame {number}" if number else source.name
