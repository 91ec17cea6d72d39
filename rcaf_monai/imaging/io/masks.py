"""The reader of mask files: any supported format in, depth-first boolean planes out."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.geometry import MASK_AS_STORED
from rcaf_monai.imaging.io import slicer
from rcaf_monai.imaging.io.annotations import reader as annotations
from rcaf_monai.imaging.io.raster import iterate_pages, read_raster_header
from rcaf_monai.imaging.io.readers import is_dicom, translate_read_errors
from rcaf_monai.imaging.io.volume import is_volume, read_volume_frames, read_volume_header
from rcaf_monai.imaging.io.volume_formats.header import NOTES_KEY
from rcaf_monai.imaging.segments import (
    MAX_SEGMENTS,
    MIN_FOREGROUND_LEVEL,
    compute_border_fraction,
    convert_to_mask,
)

STORED_GRID_NOTE = f"rcaf {MASK_AS_STORED}"
"""The note with which `write_mask` marks a volume as lying on the stored pixels of its image."""
UNSUPPORTED_FORMATS = {
    ".geojson": "a GeoJSON annotation file",
    ".txt": "a text annotation file (YOLO or similar)",
    ".roi": "an ImageJ ROI file",
}


def read_mask(path: Path, target: MaskTarget, segment: str = "") -> Mask:
    """Return a mask as depth-first planes, shape (1 or frames, rows, columns).

    Args:
        path: a raster, volume, DICOM SEG, labelme, COCO or CVAT file.
        target: the image that the mask belongs to.
        segment: values, `#rrggbb` colours, names or labels joined by `+`; empty if there is one segment.

    Raises:
        InputError: the file is unreadable, does not fit the image, or has several interpretations.
    """
    name = f"mask {path.name}"
    with translate_read_errors(path):
        if is_volume(path):
            return _read_volume_mask(path, target, name, segment)
        if is_dicom(path):
            from rcaf_monai.imaging.io.dicom_seg import read_dicom_segmentation

            return read_dicom_segmentation(path, target, name, segment)
        if path.suffix.lower() in annotations.SUFFIXES:
            return annotations.read_annotation_mask(path, target, name, segment)
        if description := UNSUPPORTED_FORMATS.get(path.suffix.lower()):
            raise InputError(f"{name} is {description}, which is not supported.", annotations.EXPORT_FIX)
        return _read_raster_mask(path, target, name, segment)


def _read_raster_mask(path: Path, target: MaskTarget, name: str, segment: str) -> Mask:
    header = read_raster_header(path)
    target.validate_size(header.shape, name, allow_transposed=True)
    pages = [_read_page_values(page, name, segment) for page in iterate_pages(path, range(header.shape[0]))]
    values = np.stack(pages)
    if header.is_white_zero and not header.is_high_depth and _prefers_stored_values(~values, segment):
        values = ~values  # Pillow has applied the inverting display table
    mask = convert_to_mask(header.page_transform.apply(values), name, segment)
    if header.exif_orientation == 1:
        return target.align_mask(mask, name)
    target.validate_size(mask.shape, name)
    return mask


def _read_page_values(page: Image.Image, name: str, segment: str) -> NDArray[Any]:
    """Return shape (rows, columns, channels): palette indices if they are labels, else displayed values."""
    if page.format == "JPEG" and 0 < np.asarray(page).max() < MIN_FOREGROUND_LEVEL:
        raise InputError(
            f"{name} is a JPEG with values below {MIN_FOREGROUND_LEVEL}, too faint to survive compression.",
            "Save the original mask as PNG.",
        )
    if page.mode != "P":
        return np.atleast_3d(np.asarray(page.convert("RGB") if page.mode in ("CMYK", "YCbCr") else page))
    indices, colors = np.asarray(page)[..., None], np.asarray(page.convert("RGBA"))
    if len(page.getcolors() or ()) > MAX_SEGMENTS or segment.startswith("#"):
        return colors
    is_foreground = indices[..., 0] > 0
    if np.array_equal(is_foreground, colors[..., :3].any(-1) & (colors[..., 3] > 0)):
        return indices
    # Otherwise index 0 may be a background that is displayed in a colour, as by ImageJ's inverting table.
    is_label_map = _prefers_stored_values(indices[None], segment) and np.array_equal(
        is_foreground, (colors != colors[~is_foreground][0]).any(-1)
    )
    return indices if is_label_map else colors


def _prefers_stored_values(stored_values: NDArray[Any], segment: str) -> bool:
    """Return whether the border is stored as 0, unless `segment` names the displayed black."""
    return segment != "0" and compute_border_fraction(stored_values[..., 0] != 0) < 0.5


def _read_volume_mask(path: Path, target: MaskTarget, name: str, segment: str) -> Mask:
    header = read_volume_header(path)
    if slicer.is_slicer_segmentation(header):
        mask = slicer.select_slicer_segment(header.read_voxels(), header, name, segment)
        if slicer.OFFSET_KEY in header.metadata:
            mask, header = slicer.pad_to_reference(mask, header, target, name)
        mask = convert_to_mask(mask[..., None], name)
    else:
        target.validate_size((math.prod(header.size[2:]), *header.shape), name, allow_transposed=True)
        mask = convert_to_mask(read_volume_frames(header), name, segment)
    if target.has_reversed_frames(header.grid):
        mask = mask[::-1]
    if header.metadata.get(NOTES_KEY) == STORED_GRID_NOTE and not target.geometry.grid:
        target = replace(target, orientation=MASK_AS_STORED)
    grid = header.grid if header.has_grid and not header.is_bottom_up else None
    return target.align_mask(mask, name, target.list_volume_transforms(grid, header.infer_transform()))
