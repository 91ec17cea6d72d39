"""PNG, JPEG, BMP and TIFF, through Pillow."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.color import convert_to_frame, convert_to_uint8
from rcaf_monai.imaging.frame import Clip, Frame, Pixels
from rcaf_monai.imaging.geometry import EXIF_TRANSFORMS, IDENTITY, ImageGeometry, Transform
from rcaf_monai.imaging.limits import check_size

FORMATS = ("PNG", "JPEG", "BMP", "TIFF")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
SYNTHETIC_CHUNK = "rcaf-synthetic"


@dataclass(frozen=True)
class RasterHeader:
    """The header of a raster file."""

    shape: tuple[int, int, int]
    """Pages, rows and columns, as displayed."""
    exif_orientation: int
    page_transform: Transform
    """From Pillow's pixels to displayed pixels. Pillow applies the orientation tag of a TIFF itself."""
    is_high_depth: bool
    """Whether samples have more than 8 bits."""
    is_white_zero: bool
    """Whether the TIFF tag PhotometricInterpretation displays 0 as white."""
    is_synthetic: bool


def read_raster_header(path: Path) -> RasterHeader:
    """Read and validate the header without decoding pixels.

    Args:
        path: a file in one of `FORMATS`.
    """
    with _open_image(path) as image:
        page_count = getattr(image, "n_frames", 1) if image.format in ("TIFF", "PNG") else 1
        check_size(path.name, image.height, image.width, page_count)
        is_tiff = image.format == "TIFF"
        # Without the test, getexif decodes a PNG to search for a trailing chunk.
        tags = image.getexif() if is_tiff or "exif" in image.info else Image.Exif()
        tag = tags.get(ExifTags.Base.Orientation, 1)
        exif_orientation = int(tag) if tag in EXIF_TRANSFORMS else 1
        transform = IDENTITY if is_tiff else EXIF_TRANSFORMS[exif_orientation]
        return RasterHeader(
            shape=(page_count, *transform.permute_pair((image.height, image.width))),
            exif_orientation=exif_orientation,
            page_transform=transform,
            is_high_depth=image.mode.startswith(("I", "F")),
            is_white_zero=is_tiff and tags.get(ExifTags.Base.PhotometricInterpretation) == 0,
            is_synthetic=SYNTHETIC_CHUNK in image.info,
        )


def iterate_pages(path: Path, indices: Sequence[int]) -> Iterator[Image.Image]:
    """Yield pages, to which `RasterHeader.page_transform` has yet to be applied.

    Args:
        path: a file in one of `FORMATS`.
        indices: zero-based page indices.
    """
    with _open_image(path) as image:
        size = image.size
        for index in indices:
            image.seek(index)
            if image.size != size:
                raise InputError(
                    f"{path.name} has pages of different sizes.", "Save each page as a separate file."
                )
            yield image


def open_raster(path: Path) -> Clip:
    """Open a raster image. Its dots per inch describe a print, so it has no spacing.

    Args:
        path: a file in one of `FORMATS`.
    """
    header = read_raster_header(path)

    @cache
    def scale_all_pages() -> Pixels:
        pages = np.stack([np.array(page) for page in iterate_pages(path, range(header.shape[0]))])
        pixels = convert_to_uint8(pages, path.name)
        return ~pixels if header.is_white_zero else pixels  # Pillow inverts only up to 8 bits

    def decode_frames(indices: Sequence[int]) -> Iterator[Frame]:
        pages = (
            scale_all_pages()[list(indices)]
            if header.is_high_depth
            else map(_convert_page_to_array, iterate_pages(path, indices))
        )
        for values in pages:
            yield replace(
                convert_to_frame(header.page_transform.apply(values[None])[0], path.name),
                spacing_reason="an ordinary image file does not record its spacing",
                synthetic=header.is_synthetic,
            )

    geometry = ImageGeometry(EXIF_TRANSFORMS[header.exif_orientation], None, header.exif_orientation)
    return Clip(header.shape[0], header.shape[1:], decode_frames, geometry)


class _BoundedReader(io.BufferedReader):
    """A file whose `read` allocates at most the file's size, whatever a damaged chunk length requests."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._file_size = path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._file_size))


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    with _BoundedReader(path) as file, Image.open(file, formats=FORMATS) as image:
        yield image


def _convert_page_to_array(page: Image.Image) -> NDArray[Any]:
    return np.array(page if page.mode in ("1", "L", "LA", "RGB", "RGBA") else page.convert("RGBA"))
