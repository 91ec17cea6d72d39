"""The entry point for reading image files: it selects the reader of each format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Clip, Frame
from rcaf_monai.imaging.geometry import validate_orientation
from rcaf_monai.imaging.io.raster import open_raster
from rcaf_monai.imaging.io.video import is_video, open_video
from rcaf_monai.imaging.io.volume import is_volume, open_volume
from rcaf_monai.imaging.limits import MAX_SIDE

MANUFACTURER = "rcaf-monai"
"""The Manufacturer of the DICOM objects that this package writes."""


def read_frames(path: str | Path, orientation: str = "") -> list[Frame]:
    """Return every frame of an image file.

    Args:
        path: a DICOM, PNG, JPEG, BMP, TIFF, NIfTI, NRRD, MHA or video file.
        orientation: the axis order of a NIfTI, NRRD or MHA file, one of `imaging.geometry.ORIENTATIONS`.
            By default it comes from the header.

    Raises:
        InputError: the file is missing, damaged, of another format or over the size limits.
    """
    clip = open_clip(Path(path), orientation)
    return list(clip.decode(range(clip.length)))


def open_clip(path: Path, orientation: str = "") -> Clip:
    """Read a file's header, so that its frames can be decoded one at a time.

    Args:
        path: as in `read_frames`.
        orientation: as in `read_frames`.
    """
    validate_orientation(orientation)
    with translate_read_errors(path):
        if is_volume(path):
            clip = open_volume(path, orientation)
        elif is_dicom(path):
            from rcaf_monai.imaging.io.dicom import open_dicom

            clip = open_dicom(path)
        elif is_video(path):
            clip = open_video(path)
        else:
            clip = open_raster(path)

    def decode_frames(indices: Sequence[int]) -> Iterator[Frame]:
        with translate_read_errors(path):
            yield from clip.decode(indices)

    return replace(clip, decode=decode_frames, path=path)


def is_dicom(path: Path) -> bool:
    """Return whether a file has the DICM prefix or, without a preamble, starts with group 0002 or 0008.

    Args:
        path: an existing file.
    """
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\x00")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception that a decoder raises in the block into an `InputError`.

    Args:
        path: the file that the block reads.
    """
    try:
        if not path.is_file():
            raise InputError(
                f"{path} is {'a directory' if path.is_dir() else 'missing'}.", "Give the path of the file."
            )
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: permission denied.", "Grant read access to it.") from error
    except UnidentifiedImageError as error:
        raise InputError(
            f"{path.name} is damaged, or is not an image in a supported format.",
            "Export it as DICOM, PNG, JPEG, BMP, TIFF, NIfTI, NRRD, MHA or MP4.",
        ) from error
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path.name} is over the limit of {MAX_SIDE} pixels a side.",
            "Export it at the scanner's own size.",
        ) from error
    except Exception as error:  # decoders raise arbitrary exception types on a damaged file
        detail = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:160]
        raise InputError(
            f"{path.name} cannot be read, and may be truncated ({detail}).", "Copy or export it again."
        ) from error
