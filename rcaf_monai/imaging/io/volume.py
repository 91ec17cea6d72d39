"""NIfTI, NRRD and MHA files as frames."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.color import convert_to_frame, convert_to_uint8
from rcaf_monai.imaging.frame import Clip, Frame
from rcaf_monai.imaging.geometry import AXIS_ORDER_FIX, ImageGeometry, get_stated_transform
from rcaf_monai.imaging.io.volume_formats.header import VolumeHeader
from rcaf_monai.imaging.io.volume_formats.metaimage import read_metaimage_header
from rcaf_monai.imaging.io.volume_formats.nifti import read_nifti_header
from rcaf_monai.imaging.io.volume_formats.nrrd import read_nrrd_header
from rcaf_monai.imaging.limits import check_size

_HEADER_READERS = {
    **dict.fromkeys((".nii", ".nii.gz"), read_nifti_header),
    **dict.fromkeys((".nrrd", ".nhdr"), read_nrrd_header),
    **dict.fromkeys((".mha", ".mhd"), read_metaimage_header),
}
SUFFIXES = tuple(_HEADER_READERS)


def is_volume(path: Path) -> bool:
    """Return whether the file name has the suffix of a volume format.

    Args:
        path: any file.
    """
    return path.name.lower().endswith(SUFFIXES)


def open_volume(path: Path, orientation: str = "") -> Clip:
    """Open a volume file as depth-first frames, with one intensity scale for the whole file.

    Args:
        path: a NIfTI, NRRD or MHA file.
        orientation: empty, or one of `ORIENTATIONS`. A stated axis order overrides the header.

    Raises:
        InputError: neither `orientation` nor the header determines the axis order.
    """
    header = read_volume_header(path)
    transform = get_stated_transform(orientation, "columns_first") or header.infer_transform()
    stored_values = read_volume_frames(header)
    if transform is None:
        raise InputError(f"the header of {path.name} does not say which axis is depth.", AXIS_ORDER_FIX)
    values = transform.apply(convert_to_uint8(stored_values, path.name))
    spacing, spacing_reason = header.find_spacing(transform)

    def decode_frames(indices: Sequence[int]) -> Iterator[Frame]:
        for index in indices:
            frame = convert_to_frame(values[index], path.name)
            yield replace(frame, spacing=spacing, spacing_reason=spacing_reason)

    return Clip(len(values), values.shape[1:3], decode_frames, ImageGeometry(transform, header.grid))


def read_volume_header(path: Path) -> VolumeHeader:
    """Read the header, and validate its sizes before any voxel is read.

    Args:
        path: a file with one of `SUFFIXES`.
    """
    read_header = next(read for suffix, read in _HEADER_READERS.items() if path.name.lower().endswith(suffix))
    header = read_header(path)
    other_sizes = header.size[2:]
    frame_count = math.prod(other_sizes)
    if (
        len(header.size) < 2
        or sum(size != 1 for size in other_sizes) > 1
        or (min(header.shape) == 1 and frame_count > 1)
    ):
        raise InputError(
            f"{path.name} has size {header.size}, which is not a frame or a clip.",
            "Save it with columns, rows and frames as its axes, in that order.",
        )
    check_size(path.name, *header.shape, frame_count)
    check_size(path.name, *header.shape, header.component_count)
    return header


def read_volume_frames(header: VolumeHeader) -> NDArray[Any]:
    """Return stored values of shape (frames, rows, columns, channels). A NRRD `list` axis holds frames.

    Args:
        header: the header of the file.
    """
    values = header.read_voxels()
    if len(values) > 1 or header.list_axis is None:
        return values
    if header.list_axis == 0 and values.shape[3] in (3, 4) and "axis 0 index type" not in header.metadata:
        # VTK also writes colour channels as a leading list. Those are equal on grey tissue; frames are not.
        red, green, blue = (values[..., channel] for channel in range(3))
        if np.count_nonzero((red != green) | (green != blue)) <= np.count_nonzero(green) / 2:
            return values
    return values.swapaxes(0, 3)
