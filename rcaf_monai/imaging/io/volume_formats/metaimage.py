"""MetaImage: `.mha`, and `.mhd` with its data file."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.io.volume_formats.data_block import (
    MAX_HEADER_BYTES,
    Encoding,
    find_data_file,
    read_data_block,
)
from rcaf_monai.imaging.io.volume_formats.header import VolumeHeader, build_grid, has_bottom_up_plus_code

_TYPES = {
    "CHAR": "i1",
    "UCHAR": "u1",
    "SHORT": "i2",
    "USHORT": "u2",
    "INT": "i4",
    "UINT": "u4",
    "LONG": "i4",
    "ULONG": "u4",
    "LONG_LONG": "i8",
    "ULONG_LONG": "u8",
    "FLOAT": "f4",
    "DOUBLE": "f8",
}


def read_metaimage_header(path: Path) -> VolumeHeader:
    """Parse the header.

    Args:
        path: a `.mha` or `.mhd` file.
    """
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    last_line = re.search(rb"^[ \t]*ElementDataFile[^\n]*\n?", start, re.MULTILINE)
    if last_line is None:
        raise ValueError("the header has no ElementDataFile")
    lines = [line.partition("=") for line in start[: last_line.end()].decode(errors="replace").split("\n")]
    fields = {key.strip(): value.strip() for key, _, value in lines}

    def parse_numbers(*synonyms: str) -> list[float]:
        return [float(text) for text in next((fields[key] for key in synonyms if key in fields), "").split()]

    def parse_flag(key: str, default: str = "False") -> bool:
        return fields.get(key, default).upper().startswith(("T", "1"))

    size = tuple(int(text) for text in fields["DimSize"].split())
    if not len(size) == int(fields["NDims"]) <= 10:
        raise ValueError("DimSize disagrees with NDims")
    component_count = int(fields.get("ElementNumberOfChannels", 1))
    matrix = parse_numbers("TransformMatrix", "Rotation", "Orientation")
    directions = np.reshape(matrix, (len(size), len(size))) if matrix else np.eye(len(size))
    spacing = parse_numbers("ElementSpacing", "ElementSize") or [1.0]

    def read_values() -> NDArray[Any]:
        is_big_endian = parse_flag("BinaryDataByteOrderMSB") or parse_flag("ElementByteOrderMSB")
        type_code = _TYPES[fields["ElementType"].removeprefix("MET_").removesuffix("_ARRAY")]
        dtype = np.dtype((">" if is_big_endian else "<") + type_code)
        encoding: Encoding = "deflate" if parse_flag("CompressedData") else "raw"
        encoding = encoding if parse_flag("BinaryData", "True") else "text"
        is_local = fields["ElementDataFile"].upper() == "LOCAL"
        data_path = path if is_local else find_data_file(path, fields["ElementDataFile"])
        header_size = int(fields.get("HeaderSize", 0))
        offset = header_size if header_size > 0 else last_line.end() if is_local else 0
        count = math.prod(size) * component_count
        return read_data_block(data_path, offset, encoding, dtype, count, min(header_size, 0))

    return VolumeHeader(
        size=size,
        component_count=component_count,
        grid=build_grid((directions.T * spacing).T.tolist(), parse_numbers("Offset", "Origin", "Position")),
        read_values=read_values,
        metadata=fields,
        units=fields.get("DistanceUnits", "").replace("?", "").split(),
        is_bottom_up=has_bottom_up_plus_code(fields),
    )
