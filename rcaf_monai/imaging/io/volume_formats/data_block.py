"""The block of voxel values that follows a header, or that a detached header names."""

import zlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError

Encoding = Literal["raw", "deflate", "text"]
MAX_HEADER_BYTES = 2**25
"""A tracked sequence has several header lines for each of its frames."""
_ZLIB_OR_GZIP = 32 + zlib.MAX_WBITS


def find_data_file(path: Path, name: str) -> Path:
    """Return the data file that a detached header names.

    Args:
        path: the header file.
        name: the value of its data file field.
    """
    data_path = path.parent / name
    if not data_path.is_file():
        raise InputError(
            f"{path.name} refers to the data file {name[:80]!r}, which is not a single existing file.",
            "Copy the data file beside the header, or save the image as a single .nrrd or .mha file.",
        )
    return data_path


def read_data_block(
    path: Path, offset: int, encoding: Encoding, dtype: np.dtype[Any], count: int, skip: int = 0
) -> NDArray[Any]:
    """Return `count` values in native byte order. Memory use is bounded by the data that the file holds.

    Args:
        path: the file that holds the block.
        offset: the position of the block in the file, in bytes.
        encoding: `deflate` is a gzip or zlib stream, whose checksum is verified.
        dtype: the stored type, with its byte order.
        count: the number of values.
        skip: the number of decoded bytes before the first value; -1 if the values end the block.
    """
    with path.open("rb") as file:
        file.seek(offset)
        content = file.read()
    if encoding == "text":
        numbers = np.array(content[max(skip, 0) :].replace(b",", b" ").split()[:count], float)
        return numbers.reshape(count).astype(dtype.newbyteorder("="))
    byte_count = count * dtype.itemsize
    if encoding == "deflate":
        decompressor = zlib.decompressobj(_ZLIB_OR_GZIP)
        content = decompressor.decompress(content, max(skip, 0) + byte_count + MAX_HEADER_BYTES)
        if not decompressor.eof:
            raise EOFError("the compressed data does not end where the header says")
    start = len(content) - byte_count if skip == -1 else skip
    if not 0 <= start <= len(content) - byte_count:
        raise EOFError(f"{len(content)} bytes cannot hold {byte_count} bytes of voxels at offset {start}")
    return np.frombuffer(content, dtype, count, start).astype(dtype.newbyteorder("="))
