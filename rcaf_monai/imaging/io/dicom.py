"""Decoding of DICOM stills and clips, through pydicom."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import cache, partial
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from threading import Lock

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.pixels import get_decoder, iter_pixels, pixel_array

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.anatomy import read_body_part
from rcaf_monai.imaging.color import convert_to_frame, is_mostly_gray
from rcaf_monai.imaging.frame import Clip, Frame, Pixels
from rcaf_monai.imaging.io.dicom_calibration import (
    find_pane_regions,
    find_spacing,
    get_geometry,
    get_mode_reason,
    get_pixel_aspect_ratio,
)
from rcaf_monai.imaging.io.dicom_display import DisplayTransform, Values, build_display_transform
from rcaf_monai.imaging.io.video import decode_video, find_missing_decoder, read_video_index
from rcaf_monai.imaging.limits import check_size

PLUGINS = {
    **dict.fromkeys(
        (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000Lossless, uid.JPEG2000), "pillow"
    ),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1), "gdcm"),
    uid.RLELossless: "pydicom",
}
"""The decoder of each transfer syntax. pydicom would try GDCM first, which aborts on some damaged streams."""
MAX_SCALE_FRAMES = 32
"""The number of evenly spaced frames from which a clip's bit depth is inferred."""
_JPEG_XL_SYNTAXES = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_GDCM_LOCK = Lock()


class _BoundedReader(BufferedReader):
    """Caps reads at the file size: Python first allocates the length that a damaged element declares."""

    def __init__(self, path: Path) -> None:
        super().__init__(FileIO(str(path)))
        self.file_size = path.stat().st_size

    def read(self, size: int | None = -1) -> bytes:
        """Return at most `size` bytes.

        Args:
            size: the byte count; negative or None for the rest of the file.
        """
        return super().read(size and min(size, self.file_size))


def read_dataset(path: Path, *, stop_before_pixels: bool = False) -> Dataset:
    """Return the attributes of a file.

    Args:
        path: a DICOM file, with or without a preamble.
        stop_before_pixels: omit the pixel data and all later attributes.
    """
    with _BoundedReader(path) as file:
        return pydicom.dcmread(file, stop_before_pixels=stop_before_pixels, force=True)


def read_header(path: Path) -> Dataset:
    """Return all attributes that precede the pixel data.

    Args:
        path: a DICOM file, with or without a preamble.
    """
    return read_dataset(path, stop_before_pixels=True)


def get_sop_class_name(header: Dataset) -> str:
    """Return the name of the SOP class, its UID if pydicom has no name for it, or "".

    Args:
        header: the result of `read_header`.
    """
    return getattr(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID"), "name", "")


def find_unsupported_encoding(header: Dataset, name: str) -> InputError | None:
    """Return the error for an image whose SOP class or transfer syntax is not supported, or None.

    Args:
        header: the result of `read_header`.
        name: how the message refers to the file.
    """
    if get_sop_class_name(header) == uid.EnhancedUSVolumeStorage.name:
        return InputError(
            f"{name} is an Enhanced US Volume, a 3D data set, which is not supported.",
            "Export 2D B-mode stills or clips.",
        )
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax in uid.MPEGTransferSyntaxes:
        return find_missing_decoder(name)
    if not syntax or _has_decoder(syntax, header):
        return None
    encoding = "JPEG XL" if syntax in _JPEG_XL_SYNTAXES else syntax.name
    if PLUGINS.get(syntax) == "pillow":
        encoding += f" at {header.BitsStored} bits"
    return InputError(
        f"{name} has the transfer syntax {encoding}, for which there is no decoder.",
        "Export it uncompressed, or as baseline JPEG, lossless JPEG, JPEG-LS or RLE.",
    )


def _has_decoder(syntax: uid.UID, header: Dataset) -> bool:
    if PLUGINS.get(syntax) == "pillow" and (header.get("BitsStored") or 8) > 8:
        return syntax in uid.JPEG2000TransferSyntaxes and header.get("SamplesPerPixel") == 1
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def open_dicom(path: Path) -> Clip:
    """Read the header of a DICOM still or clip.

    Args:
        path: the file.
    """
    header = read_header(path)
    if error := find_unsupported_encoding(header, path.name):
        raise error
    if "Rows" not in header or "Columns" not in header:
        raise InputError(
            f"{path.name} is DICOM with no image in it, or is truncated.", "Export the image again."
        )
    length = int(header.get("NumberOfFrames") or 1)
    check_size(path.name, header.Rows, header.Columns, length)
    spacing, spacing_reason = find_spacing(header)
    pane_regions = find_pane_regions(header)
    mode_reason, body_part = get_mode_reason(header), read_body_part(header)
    is_video = header.file_meta.get("TransferSyntaxUID") in uid.MPEGTransferSyntaxes

    @cache
    def get_display_transform() -> DisplayTransform:
        indices = np.linspace(0, length - 1, min(length, MAX_SCALE_FRAMES), dtype=int).tolist()
        return build_display_transform(
            header, path.name, lambda: np.stack(list(decode_values(path, header, indices)))
        )

    def decode_pixels(indices: Sequence[int]) -> Iterator[Pixels]:
        for index, values in zip(indices, decode_values(path, header, indices), strict=True):
            if header.PhotometricInterpretation.startswith("YBR_FULL") and not is_mostly_gray(values):
                # A program that decompresses to RGB may leave the YBR header, so pydicom converts twice.
                (unconverted,) = decode_values(path, header, [index], raw=True)
                values = unconverted if is_mostly_gray(unconverted) else values
            yield get_display_transform()(values)

    def decode_frames(indices: Sequence[int]) -> Iterator[Frame]:
        for pixels in _decode_video_stream(path, header, indices) if is_video else decode_pixels(indices):
            frame = convert_to_frame(pixels, path.name)
            yield replace(
                frame,
                spacing=spacing,
                spacing_reason=spacing_reason,
                rejection_reason=mode_reason or frame.rejection_reason,
                modality=str(header.get("Modality") or ""),
                body_part=body_part,
                pixel_aspect_ratio=get_pixel_aspect_ratio(header),
                pane_regions=pane_regions,
            )

    return Clip(length, (header.Rows, header.Columns), decode_frames, get_geometry(header))


def _decode_video_stream(path: Path, header: Dataset, indices: Sequence[int]) -> Iterator[Pixels]:
    """The RGB values of each frame of an MPEG-2, H.264 or HEVC stream, which must agree with the header."""
    pixel_data = BytesIO(read_dataset(path).PixelData)
    parse_basic_offsets(pixel_data)
    open_stream = partial(BytesIO, b"".join(generate_fragments(pixel_data)))
    index = read_video_index(open_stream, path.name)
    frame_count = int(header.get("NumberOfFrames") or 1)
    if (len(index.timestamps), *index.shape) != (frame_count, header.Rows, header.Columns):
        raise InputError(
            f"{path.name} declares {frame_count} frames of {header.Columns}x{header.Rows}, but its video "
            f"stream has {len(index.timestamps)} of {index.shape[1]}x{index.shape[0]}.",
            "Export it again, uncompressed or as JPEG.",
        )
    if index.exif_orientation != 1:
        raise InputError(
            f"{path.name} holds a video stream with a display rotation, which DICOM does not define.",
            "Export it again, uncompressed or as JPEG.",
        )
    return decode_video(open_stream, index, indices, path.name)


def decode_values(path: Path, header: Dataset, indices: Sequence[int], raw: bool = False) -> Iterator[Values]:
    """Yield the stored values of frames, shape (rows, columns) or (rows, columns, 3).

    Args:
        path: a DICOM file that holds no video stream.
        header: the result of `read_header`.
        indices: zero-based frame indices.
        raw: keep YBR values, which pydicom otherwise converts to RGB.
    """
    source = _get_pixel_source(path, header)
    plugin = PLUGINS.get(header.file_meta.get("TransferSyntaxUID"), "")
    if plugin != "gdcm":
        if indices:  # pydicom takes an empty list for all frames
            yield from iter_pixels(source, indices=indices, decoding_plugin=plugin, raw=raw)
        return
    for index in indices:
        with _GDCM_LOCK:  # One file at a time, in another process, so that a crash fails only this file.
            try:
                values = _get_gdcm_executor().submit(pixel_array, source, index=index, raw=raw).result()
            except BrokenProcessPool as error:
                _get_gdcm_executor.cache_clear()
                raise InputError(f"{path.name} holds damaged JPEG data.", "Export it again.") from error
        yield values


@cache
def _get_gdcm_executor() -> Executor:
    from joblib.externals import loky  # unlike multiprocessing, it does not rerun the caller's script

    executor: Executor = loky.ProcessPoolExecutor(1, timeout=60)
    return executor


def _get_pixel_source(path: Path, header: Dataset) -> Path | Dataset:
    """The path, from which pydicom reads single frames, or the dataset if the file must be read whole."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if header.preamble and syntax not in (None, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian):
        return path
    dataset = read_dataset(path)
    dataset.file_meta.TransferSyntaxUID = syntax or uid.ImplicitVRLittleEndian
    return dataset
