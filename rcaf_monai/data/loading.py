"""From a sample, or a caller's paths and arrays, to depth-first frames with their masks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rcaf_monai.data.cohort import Sample
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.color import convert_to_frame
from rcaf_monai.imaging.contours import fill_contours
from rcaf_monai.imaging.frame import AnnotatedFrame, Clip, Frame, Mask, MaskFiles, Polygons, Spacing
from rcaf_monai.imaging.geometry import (
    IDENTITY,
    Transform,
    get_stated_transform,
)
from rcaf_monai.imaging.io.masks import read_mask
from rcaf_monai.imaging.io.readers import open_clip
from rcaf_monai.imaging.limits import check_size, is_plausible_depth, is_plausible_spacing
from rcaf_monai.imaging.panes import split_annotated_frame
from rcaf_monai.imaging.segments import convert_to_mask

ImageInput = str | Path | Frame | ArrayLike
MaskInput = str | Path | ArrayLike | None
FrameSelector = Callable[[int], Sequence[int]]
"""Maps the number of candidate frames to the indices to load. With a mask, empty planes are no candidates."""
NumberedFrames = list[tuple[int | None, AnnotatedFrame]]
"""Frames with their one-based numbers in the clip; a still has None."""
_MaskSource = Path | MaskFiles | Polygons | NDArray[Any] | None


def load_sample(sample: Sample) -> AnnotatedFrame:
    """Load the one frame that a sample names, with its masks and spacing.

    Args:
        sample: a still, or a clip with a frame number.
    """
    with _prefix_errors(sample):
        clip = open_clip(sample.image, sample.orientation)
        if clip.length > 1 and sample.frame is None:
            raise _build_frame_number_error(sample, clip)
        return _load_frames(sample, clip, sample.mask, sample.parenchyma, range)[0][1]


def load_sample_frames(sample: Sample, select_frames: FrameSelector) -> NumberedFrames:
    """Load a sample that may be a whole clip.

    Args:
        sample: a still or a clip.
        select_frames: selects the frames to decode if the sample has no frame number.
    """
    with _prefix_errors(sample):
        clip = open_clip(sample.image, sample.orientation)
        return _load_frames(sample, clip, sample.mask, sample.parenchyma, select_frames)


def load_image_frames(
    image: ImageInput,
    mask: MaskInput,
    spacing: float | Spacing | None,
    select_frames: FrameSelector,
    *,
    orientation: str = "",
    parenchyma: MaskInput = None,
) -> NumberedFrames:
    """Load the selected frames of a file, or one frame given as a `Frame` or an array, with their masks.

    Args:
        image: a path, a `Frame`, or an array of shape (rows, columns) or (rows, columns, 3) in RGB.
        mask: the nodule: a path, or an array of shape (rows, columns) or (frames, rows, columns).
        spacing: mm per pixel, one number or (row, column). It overrides the file's.
        select_frames: selects the frames of a clip to decode.
        orientation: empty, or one of `ORIENTATIONS`. If `image` is an array, it applies to mask arrays too.
        parenchyma: a mask of normal tissue, given like `mask`.
    """
    array_transform = IDENTITY
    if isinstance(image, str | Path):
        path, clip = Path(image), open_clip(Path(image), orientation)
    else:
        stated_transform = get_stated_transform(orientation, "rows_first")
        if not isinstance(image, Frame):
            array_transform = stated_transform or IDENTITY
        frame = image if isinstance(image, Frame) else _convert_array_to_frame(image, array_transform)
        path, clip = Path("the image"), Clip(1, frame.pixels.shape, lambda _: iter([frame]))
    sample = Sample(path, spacing=_parse_spacing(spacing), orientation=orientation)
    mask_source, parenchyma_source = (_parse_mask(entry, array_transform) for entry in (mask, parenchyma))
    return _load_frames(sample, clip, mask_source, parenchyma_source, select_frames)


def load_annotated_frames(
    image: ImageInput,
    mask: MaskInput = None,
    spacing: float | Spacing | None = None,
    *,
    orientation: str = "",
    parenchyma: MaskInput = None,
) -> list[AnnotatedFrame]:
    """Load every frame of an image or, if `mask` is given, every frame in which it is not empty.

    Args:
        image: a path, a `Frame`, or an array of shape (rows, columns) or (rows, columns, 3) in RGB.
        mask: the nodule: a path, or an array of shape (rows, columns) or (frames, rows, columns).
        spacing: mm per pixel, one number or (row, column). It overrides the file's.
        orientation: empty, or one of `ORIENTATIONS`. If `image` is an array, it applies to mask arrays too.
        parenchyma: a mask of normal tissue, given like `mask`.
    """
    frames = load_image_frames(image, mask, spacing, range, orientation=orientation, parenchyma=parenchyma)
    return [frame for _, frame in frames]


@contextmanager
def _prefix_errors(sample: Sample) -> Iterator[None]:
    """Prefix an `InputError` with the sample's manifest row."""
    try:
        yield
    except InputError as error:
        if not sample.origin:
            raise
        raise InputError(f"{sample.origin}: {error.cause}", error.fix) from error


def _load_frames(
    sample: Sample, clip: Clip, mask: _MaskSource, parenchyma: _MaskSource, select_frames: FrameSelector
) -> NumberedFrames:
    if sample.frame is not None and not 1 <= sample.frame <= clip.length:
        raise InputError(
            f"{sample.image.name} has no frame {sample.frame}.", f"Give a frame from 1 to {clip.length}."
        )
    is_same_file = isinstance(mask, Path) and isinstance(parenchyma, Path) and mask == parenchyma
    nodule_stacks = _load_mask_stacks(mask, sample.segment, sample, clip)
    parenchyma_stacks = _load_mask_stacks(parenchyma, "parenchyma" if is_same_file else "", sample, clip)
    name = f"mask {mask.name}" if isinstance(mask, Path | MaskFiles) else f"the mask of {sample.image.name}"
    is_predicted = sample.mask_source == "predicted"

    indices = list(range(clip.length)) if sample.frame is None else [sample.frame - 1]
    candidates = [index for index in indices if mask is None or any(s[index].any() for s in nodule_stacks)]
    if not candidates and not (isinstance(mask, tuple) and not mask) and not is_predicted:
        raise InputError(
            f"{name} is empty{f' in frame {sample.frame}' if sample.frame else ''}.",
            "Segment the nodule, or remove this frame.",
        )
    if len(indices) > 1:
        candidates = candidates or indices
        indices = [candidates[position] for position in select_frames(len(candidates))]

    frames: NumberedFrames = []
    for index, frame in zip(indices, clip.decode(indices), strict=True):
        nodule_mask = parenchyma_mask = None
        if nodule_stacks:
            planes = [fill_contours(stack[index], name, lines_only=is_predicted) for stack in nodule_stacks]
            nodule_mask = np.logical_or.reduce(planes)
        if parenchyma_stacks:
            parenchyma_mask = _fill_parenchyma(parenchyma_stacks[0][index], nodule_mask)
        if sample.spacing and nodule_mask is not None:
            _validate_single_scale(AnnotatedFrame(frame, nodule_mask), sample.image.name)
        annotated_frame = AnnotatedFrame(_apply_declared_fields(frame, sample), nodule_mask, parenchyma_mask)
        frames.append((index + 1 if clip.length > 1 else None, annotated_frame))
    return frames


def _fill_parenchyma(mask: Mask, nodule_mask: Mask | None) -> Mask:
    """Fill a traced contour, except for a nodule that it encloses."""
    filled = fill_contours(mask, "the parenchyma mask", lines_only=True)
    return filled if nodule_mask is None else mask | (filled & ~nodule_mask)


def _apply_declared_fields(frame: Frame, sample: Sample) -> Frame:
    if sample.spacing:
        _validate_declared_spacing(sample.spacing, frame, sample.image.name)
        regions = tuple(replace(region, spacing=sample.spacing) for region in frame.pane_regions)
        frame = replace(frame, spacing=sample.spacing, spacing_reason="", pane_regions=regions)
    return replace(frame, synthetic=True) if sample.synthetic else frame


def _validate_declared_spacing(spacing: Spacing, frame: Frame, name: str) -> None:
    row_count = len(frame.pixels)
    if not is_plausible_depth(row_count, spacing[0]):
        raise InputError(
            f"a spacing of {spacing[0]:g} mm makes the {row_count} rows of {name} "
            f"{row_count * spacing[0]:.3g} mm deep, which no scan is.",
            "Give the spacing in mm per pixel, not in cm: the scan's depth in mm divided by its rows.",
        )
    if spacing[0] == spacing[1] and not math.isclose(frame.pixel_aspect_ratio, 1, rel_tol=0.02):
        raise InputError(
            f"{name} has a PixelAspectRatio of {frame.pixel_aspect_ratio:.3g}, but one spacing was given.",
            "Give the row and the column spacing (spacing_row_mm and spacing_column_mm).",
        )


def _validate_single_scale(annotated: AnnotatedFrame, name: str) -> None:
    """Raise if a declared spacing would replace the different spacings of the panes that a mask marks."""
    panes = split_annotated_frame(annotated) if annotated.frame.pane_regions else []
    spacings = sorted(pane.frame.spacing[0] for pane, _ in panes if pane.frame.spacing)
    if spacings and not math.isclose(spacings[0], spacings[-1], rel_tol=1e-3):
        raise InputError(
            f"the mask of {name} marks panes of {spacings[0]:g} and {spacings[-1]:g} mm per pixel, but one "
            "spacing was given.",
            "Leave the spacing empty, so that each pane has the spacing of its DICOM region.",
        )


def _load_mask_stacks(source: _MaskSource, segment: str, sample: Sample, clip: Clip) -> list[Mask]:
    """Return an array of shape (frames, rows, columns) for each file or array of `source`."""
    shape = clip.length, clip.shape[0], clip.shape[1]
    target = MaskTarget(shape, clip.geometry, sample.orientation, clip.path)
    if source is None:
        return []
    if isinstance(source, tuple):
        return [np.broadcast_to(target.align_polygons(source), target.shape)]
    if isinstance(source, np.ndarray):
        target.validate_size(source.shape[:3], "the mask", allow_transposed=True)
        stacks = [target.align_array(convert_to_mask(source, "the mask"), "the mask")]
    else:
        paths = source.paths if isinstance(source, MaskFiles) else [source]
        stacks = [read_mask(path, target, segment) for path in paths]
    if sample.frame is None and any(len(stack) < clip.length for stack in stacks):
        raise _build_frame_number_error(sample, clip)
    return [np.broadcast_to(stack, target.shape) for stack in stacks]


def _build_frame_number_error(sample: Sample, clip: Clip) -> InputError:
    return InputError(
        f"{sample.image.name} is a clip of {clip.length} frames, and no frame number is given.",
        "Give its number, from 1, in the manifest's frame column.",
    )


def _convert_array_to_frame(image: ArrayLike, transform: Transform) -> Frame:
    values = np.asarray(image)
    if values.dtype.kind not in "buif" or values.ndim < 2:
        raise InputError(
            f"The image is a {type(image).__name__}, not a numeric array.", "Give a path or a 2D array."
        )
    check_size("the image", *values.shape[:2])
    frame = convert_to_frame(transform.apply(values[None])[0], "the image")
    return replace(frame, spacing_reason="an array has no spacing")


def _parse_mask(mask: MaskInput, transform: Transform) -> _MaskSource:
    """Return a path, or an array of shape (frames, rows, columns, channels)."""
    if mask is None or isinstance(mask, str | Path):
        return None if mask is None else Path(mask)
    values = np.asarray(mask)
    if values.dtype.kind not in "buif" or values.ndim not in (2, 3) or not values.size:
        raise InputError(f"The mask has shape {values.shape}.", "Give a path or an array of (rows, columns).")
    is_stack = values.ndim == 3 and values.shape[2] > 4
    return transform.apply(values[..., None] if is_stack else np.atleast_3d(values)[None])


def _parse_spacing(spacing: float | Spacing | None) -> Spacing | None:
    if spacing is None:
        return None
    values = np.ravel(spacing)
    if values.dtype.kind not in "uif" or len(values) not in (1, 2) or not is_plausible_spacing(*values):
        raise InputError(
            f"The spacing is {spacing!r}.", "Give mm per pixel, such as 0.08: one number, or (row, column)."
        )
    return float(values[0]), float(values[-1])
