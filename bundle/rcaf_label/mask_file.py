"""Write a task's mask in the format that the client requested."""

import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path

from rcaf_monai.data.cohort import Sample
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io import mask_writer, raster

_DTYPES = ("uint8", "int16", "uint16", "int32", "float32")


def write_result_mask(planes: Mask, sample: Sample, request: Mapping[str, object]) -> str:
    """Write a mask as 0 and 1 to a temporary file, which Label sends and then deletes, and return its path.

    Args:
        planes: the depth-first mask, shape (frames, rows, columns).
        sample: the image that the mask belongs to.
        request: the inference request, which may set `result_extension` and `result_dtype`.
    """
    is_raster_still = sample.image.suffix.lower() in raster.SUFFIXES and len(planes) == 1
    default_extension = ".png" if is_raster_still else ".nrrd"
    extension = _get_choice(request, "result_extension", mask_writer.SUFFIXES, default_extension)
    dtype = _get_choice(request, "result_dtype", _DTYPES, "uint8")
    path = create_result_path(extension)
    mask_writer.write_mask(path, planes, sample.image, sample.orientation, foreground=1, dtype=dtype)
    return str(path)


def create_result_path(extension: str) -> Path:
    """Return an unused path in the temporary directory.

    Args:
        extension: with its leading dot.
    """
    return Path(tempfile.gettempdir()) / f"{uuid.uuid4().hex}{extension}"


def _get_choice(request: Mapping[str, object], key: str, choices: tuple[str, ...], default: str) -> str:
    value = request.get(key) or default
    if value not in choices:
        raise InputError(f"the {key} cannot be {value!r}.", f"Give one of {', '.join(choices)}.")
    return str(value)
