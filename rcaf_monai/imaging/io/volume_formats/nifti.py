"""NIfTI-1, with nibabel's description of the header."""

import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.geometry import Grid
from rcaf_monai.imaging.io.volume_formats.data_block import read_data_block
from rcaf_monai.imaging.io.volume_formats.header import NOTES_KEY, VolumeHeader, build_grid

_HEADER_BYTES = 348
_MIN_DATA_OFFSET = 352
_UNITS = {1: "m", 3: "um"}


def read_nifti_header(path: Path) -> VolumeHeader:
    """Parse the header.

    Args:
        path: a `.nii` or `.nii.gz` file.
    """
    import nibabel

    with path.open("rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"
    with (gzip.open if is_compressed else open)(path, "rb") as stream:
        header: Any = nibabel.Nifti1Header(stream.read(_HEADER_BYTES), check=False)
    if header["magic"] != b"n+1":
        raise InputError(f"{path.name} is not a NIfTI-1 file.", "Export it as NIfTI-1, NRRD or MHA.")
    sizes = [int(size) for size in header["dim"][1 : header["dim"][0] + 1]]
    size, vector_length = tuple(sizes[:4]), math.prod(sizes[4:])
    dtype = header.get_data_dtype()
    channel_count = len(dtype.names or "L")  # RGB and RGBA are structured types of one byte a channel

    def read_values() -> NDArray[Any]:
        values = read_data_block(
            path,
            0,
            "deflate" if is_compressed else "raw",
            np.dtype("u1") if dtype.names else dtype,
            math.prod(sizes) * channel_count,
            max(int(header["vox_offset"]), _MIN_DATA_OFFSET),
        )
        slope, intercept = header.get_slope_inter()
        if not dtype.names and slope is not None and (slope, intercept) != (1, 0):
            values = values.astype(np.float32) * slope + intercept
        return values.reshape(vector_length, -1).T

    steps = np.nan_to_num(abs(header["pixdim"][1:4].astype(float)))
    steps[steps == 0] = 1
    header["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *steps]
    forms = header.get_sform(coded=True), header.get_qform(coded=True)
    grids = [_convert_affine_to_grid(affine, steps) for affine, code in forms if code > 0]
    # dcm2niix records its row flip in an sform whose code is 0.
    _, row_step, _, row_offset = header["srow_y"].tolist()
    is_flipped = row_step > 0 and math.isclose(row_offset, (1 - size[1]) * row_step, rel_tol=1e-3)
    return VolumeHeader(
        size=size,
        component_count=vector_length * channel_count,
        grid=grids[0] if grids else build_grid(np.diag(steps).tolist()),
        read_values=read_values,
        metadata={NOTES_KEY: header["descrip"].item().decode(errors="replace")},
        units=[_UNITS.get(int(header["xyzt_units"]) & 7, "mm")],
        has_grid=bool(grids) and grids[0].is_aligned_with(Grid(grids[-1].directions)),
        is_bottom_up=not grids and is_flipped,
    )


def _convert_affine_to_grid(affine: NDArray[Any], steps: NDArray[Any]) -> Grid:
    """Take the directions and origin from an RAS affine, and the spacing from pixdim, as ITK does."""
    *axes, origin = (affine[:3].T * (-1, -1, 1)).tolist()
    grid = build_grid(axes, origin)
    return Grid(grid.directions, grid.origin, steps)
