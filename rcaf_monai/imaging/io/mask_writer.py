"""The writer of mask files. It inverts the image's transform, so that `read_mask` returns the same mask."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.geometry import Grid, ImageGeometry
from rcaf_monai.imaging.io.masks import STORED_GRID_NOTE
from rcaf_monai.imaging.io.readers import is_dicom, open_clip, translate_read_errors
from rcaf_monai.imaging.io.video import is_video
from rcaf_monai.imaging.io.volume import is_volume, read_volume_header
from rcaf_monai.imaging.io.volume_formats.header import NOTES_KEY, build_grid

SUFFIXES = (".png", ".nrrd", ".nii", ".nii.gz", ".mha")


def write_mask(
    output_path: Path,
    mask: Mask,
    image_path: Path,
    orientation: str = "",
    *,
    foreground: int = 255,
    dtype: str = "uint8",
    geometry: ImageGeometry | None = None,
) -> None:
    """Write a mask atomically, so that it lies on its image both in this package and in a viewer.

    A volume is written on the image's stored grid. A PNG has the stored pixels and the EXIF orientation
    of a raster image, and is depth-first for any other image.

    Args:
        output_path: the file to write. Its suffix, one of `SUFFIXES`, selects the format.
        mask: depth-first, shape (rows, columns) or (frames, rows, columns). A PNG holds one plane.
        image_path: the image that the mask belongs to.
        orientation: the orientation stated for the image, if any.
        foreground: the value of the mask's pixels. The background is 0.
        dtype: the NumPy type of the stored values; `uint8` for a PNG.
        geometry: the image's `Clip.geometry`, which saves reopening a clip for each frame.
    """
    values = (mask.reshape(-1, *mask.shape[-2:]) * foreground).astype(dtype)
    is_png = output_path.suffix.lower() == ".png"
    if not output_path.name.lower().endswith(SUFFIXES):
        raise InputError(f"cannot write a mask as {output_path.name}.", f"Use one of {', '.join(SUFFIXES)}.")
    if is_png and (len(values) > 1 or dtype != "uint8"):
        raise InputError("a PNG holds one frame of uint8.", "Request the extension .nrrd.")
    if geometry is None:
        clip = open_clip(image_path, orientation)
        MaskTarget((clip.length, clip.shape[0], clip.shape[1])).validate_size(values.shape, "the mask")
        geometry = clip.geometry
    if not is_png or geometry.exif_orientation != 1:
        values = np.ascontiguousarray(geometry.transform.invert().apply(values))
    with write_atomically(output_path) as temporary_path:
        if is_png:
            _write_png(temporary_path, values[0], geometry.exif_orientation)
        else:
            _write_volume(temporary_path, values, image_path)


def read_viewer_grid(image_path: Path) -> Grid:
    """Return the grid that ITK, and so 3D Slicer, gives an image, whether or not it is to scale.

    Args:
        image_path: an image in any supported format.
    """
    with translate_read_errors(image_path):
        if is_volume(image_path):
            return read_volume_header(image_path).grid
        if is_video(image_path) and not is_dicom(image_path):  # ITK reads no video
            return Grid(np.eye(3), np.zeros(3), np.ones(3))
        return _read_itk_grid(image_path)


def _write_png(path: Path, values: NDArray[Any], exif_orientation: int) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = exif_orientation
    Image.fromarray(values).save(path, "PNG", compress_level=1, exif=exif if exif_orientation != 1 else None)


def _write_volume(path: Path, values: NDArray[Any], image_path: Path) -> None:
    import SimpleITK as sitk

    grid = read_viewer_grid(image_path)
    is_2d = is_volume(image_path) and len(values) == 1 and len(read_volume_header(image_path).size) == 2
    assert grid.origin is not None and grid.spacing is not None
    dimension = 2 if is_2d and abs(grid.directions[2, 2]) > 0.999999 else 3  # two axes cannot hold a tilt
    volume = sitk.GetImageFromArray(values[0] if dimension == 2 else values, isVector=False)
    volume.SetDirection(grid.directions[:dimension, :dimension].ravel().tolist())
    volume.SetOrigin(grid.origin[:dimension].tolist())
    volume.SetSpacing(grid.spacing[:dimension].tolist())
    volume.SetMetaData(NOTES_KEY, STORED_GRID_NOTE)
    sitk.WriteImage(volume, path, useCompression=True)


def _read_itk_grid(image_path: Path) -> Grid:
    import SimpleITK as sitk

    reader = sitk.ImageFileReader()
    reader.SetFileName(str(image_path))
    reader.ReadImageInformation()
    directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
    return build_grid((directions * reader.GetSpacing()).T.tolist(), reader.GetOrigin())
