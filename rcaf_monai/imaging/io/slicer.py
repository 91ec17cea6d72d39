"""3D Slicer's `.seg.nrrd`: named segments in layers, optionally cropped to their bounding box."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.geometry import MASK_AS_DISPLAYED, MASK_AS_STORED, TRANSPOSE, Grid
from rcaf_monai.imaging.io.volume_formats.header import VolumeHeader
from rcaf_monai.imaging.segments import match_segment_names

OFFSET_KEY = "Segmentation_ReferenceImageExtentOffset"


@dataclass(frozen=True, eq=False)
class _Segment:
    name: str
    label: str
    """Empty in old files, which have one layer for each segment."""
    layer: NDArray[Any]

    def build_mask(self) -> Mask:
        mask: Mask = self.layer == int(self.label) if self.label else self.layer > 0
        return mask


def is_slicer_segmentation(header: VolumeHeader) -> bool:
    """Return whether the header describes named segments.

    Args:
        header: the header of a volume file.
    """
    return "Segment0_ID" in header.metadata or "Segment0_Name" in header.metadata


def select_slicer_segment(values: NDArray[Any], header: VolumeHeader, name: str, segment: str) -> Mask:
    """Return the requested segments, or the only one that is not empty, shape (frames, rows, columns).

    Args:
        values: the stored voxels, shape (frames, rows, columns, layers).
        header: the file's header.
        name: the mask's name, for messages.
        segment: names or label values joined by `+`; may be empty.
    """
    metadata = header.metadata
    numbers = {int(match[1]) for key in metadata if (match := re.fullmatch(r"Segment(\d+)_(ID|Name)", key))}
    segments = []
    for number in sorted(numbers):
        label = metadata.get(f"Segment{number}_LabelValue", "")
        layer = values[..., int(metadata.get(f"Segment{number}_Layer", 0 if label else number))]
        segments.append(_Segment(metadata.get(f"Segment{number}_Name", f"Segment{number}"), label, layer))
    selected = [entry for entry in segments if entry.build_mask().any()]
    if segment or len(selected) > 1:
        names = [entry.name for entry in segments]
        labels = [entry.label for entry in segments if entry.label]
        requested = match_segment_names(segment, names + labels, name, listed=names)
        selected = [
            entry
            for entry in segments
            if entry.name in requested or (entry.label in requested and entry.label not in names)
        ]
        if len(selected) > len(requested):
            raise InputError(
                f"{name} has several segments that match {segment!r}.", "Give each segment a unique name."
            )
    mask = np.zeros(values.shape[:3], bool)
    for entry in selected:
        mask |= entry.build_mask()
    return mask


def pad_to_reference(
    mask: Mask, header: VolumeHeader, target: MaskTarget, name: str
) -> tuple[Mask, VolumeHeader]:
    """Undo Slicer's cropping. Return the mask and its header on the grid of the image it was drawn on.

    Args:
        mask: the stored mask, shape (frames, rows, columns).
        header: the file's header, which has `OFFSET_KEY`.
        target: the image.
        name: the mask's name, for messages.
    """
    grid = header.grid
    assert grid.origin is not None and grid.spacing is not None
    offset = np.array(header.metadata[OFFSET_KEY].split(), int)
    grid = replace(grid, origin=grid.origin - grid.directions @ (grid.spacing * offset))
    frame_count, rows, columns = target.shape
    if offset.any() or len(mask) > 1 or sorted(header.shape) != sorted((rows, columns)):
        shape = _find_reference_shape(header) or _infer_reference_shape(grid, target, name)
        before = offset[::-1]
        after = np.array([frame_count, *shape]) - before - mask.shape
        if sorted(shape) != sorted((rows, columns)) or min(*before, *after) < 0:
            raise InputError(
                f"{name} was not drawn on an image of {columns}x{rows}.",
                "Check that it belongs to this image, or export it as a label map with the image as "
                "reference.",
            )
        mask = np.pad(mask, list(zip(before, after, strict=True)))
    return mask, replace(header, size=mask.shape[::-1], grid=grid)


def _infer_reference_shape(grid: Grid, target: MaskTarget, name: str) -> tuple[int, int]:
    """Return the (rows, columns) that the image has in the axis order of the mask."""
    geometry, shape = target.geometry, target.shape[1:]
    if geometry.grid and geometry.grid.is_aligned_with(grid):
        return geometry.transform.permute_pair(shape)
    if geometry.exif_orientation > 4 and target.orientation != MASK_AS_DISPLAYED:
        if target.orientation != MASK_AS_STORED:
            raise target.build_exif_error(name)
        shape = geometry.transform.permute_pair(shape)
    return TRANSPOSE.permute_pair(shape) if abs(grid.directions[0, 1]) > 0.5 else shape


def _find_reference_shape(header: VolumeHeader) -> tuple[int, int] | None:
    """Return the (rows, columns) of the image that was segmented, if the file records them."""
    parameters = header.metadata.get("Segmentation_ConversionParameters", "")
    match = re.search(r"Reference image geometry\|([^|]*)\|", parameters)
    extent = [int(float(text)) for text in match[1].strip(";").split(";")[16:]] if match else []
    return (extent[3] - extent[2] + 1, extent[1] - extent[0] + 1) if len(extent) == 6 else None
