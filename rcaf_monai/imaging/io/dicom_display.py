"""DICOM's display pipeline: palette, modality LUT and VOI LUT, from stored values to 8 bits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing

from rcaf_monai.imaging.color import convert_to_uint8, infer_bit_depth
from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.io.dicom_calibration import get_numbers

Values = NDArray[Any]
DisplayTransform = Callable[[Values], Pixels]
"""Maps the stored values of one frame to 8-bit grey, shape (rows, columns), or RGB, (rows, columns, 3)."""


def build_display_transform(
    header: Dataset, name: str, read_sample: Callable[[], Values]
) -> DisplayTransform:
    """Return the transform for every frame of a file.

    Unsigned 8-bit values are the scanner's display values, so no modality or VOI transform applies to them.

    Args:
        header: the attributes of a DICOM image.
        name: the file name, for messages.
        read_sample: returns the stored values of frames throughout the file. It is called only if the header
            does not determine the scale.
    """
    if header.PhotometricInterpretation == "PALETTE COLOR":
        return partial(np.take, _build_palette(header), axis=0)
    is_deep_gray = header.SamplesPerPixel == 1 and (header.BitsStored > 8 or header.PixelRepresentation == 1)
    if is_deep_gray and header.get("VOILUTSequence"):
        transform: DisplayTransform = partial(_apply_voi_table, header, name)
    elif is_deep_gray and (window := _build_window(header)):
        transform = partial(_apply_window, header, window)
    elif is_deep_gray and header.get("ModalityLUTSequence"):
        transform = partial(_apply_modality_table, header, name)
    else:
        transform = _build_range_transform(header, name, read_sample)
    if header.PhotometricInterpretation == "MONOCHROME1":
        return lambda values: ~transform(values)
    return transform


def _build_palette(header: Dataset) -> Pixels:
    """The RGB colour of each stored value, shape (2 ** BitsStored, 3)."""
    indices = np.arange(2**header.BitsStored, dtype=np.uint8 if header.BitsAllocated == 8 else np.uint16)
    colors = apply_color_lut(indices, header)
    if header.original_encoding[1] is False and "RedPaletteColorLookupTableData" in header:
        colors = colors.byteswap()  # pydicom reads a big-endian table as little-endian
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)


def _build_window(header: Dataset) -> Dataset | None:
    """The file's first window, as a dataset for which pydicom's output range is 0 to 255."""
    center, width = (get_numbers(header, keyword) for keyword in ("WindowCenter", "WindowWidth"))
    if not center or not width or width[0] <= 1:
        return None
    window = Dataset()
    window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
    window.WindowCenter, window.WindowWidth = center[0], width[0]
    window.VOILUTFunction = header.get("VOILUTFunction") or "LINEAR"
    return window


def _apply_window(header: Dataset, window: Dataset, values: Values) -> Pixels:
    return apply_windowing(apply_modality_lut(values, header), window).round().astype(np.uint8)


def _apply_voi_table(header: Dataset, name: str, values: Values) -> Pixels:
    inputs = np.rint(apply_modality_lut(values, header)).astype(np.int32)
    return convert_to_uint8(apply_voi(inputs, header), name, header.VOILUTSequence[0].LUTDescriptor[2])


def _apply_modality_table(header: Dataset, name: str, values: Values) -> Pixels:
    bits = header.ModalityLUTSequence[0].LUTDescriptor[2]
    return convert_to_uint8(apply_modality_lut(values, header), name, bits)


def _build_range_transform(header: Dataset, name: str, read_sample: Callable[[], Values]) -> DisplayTransform:
    """Map the range of the stored values to 8 bits. Only the sign of a linear rescale affects that."""
    bits, offset = header.BitsStored, 0
    if bits >= 16 or header.PixelRepresentation == 1:  # containers, which the values may not fill
        sample = read_sample().astype(np.int32)
        rescaled = apply_modality_lut(sample, header)
        if rescaled.dtype.kind == "f" and rescaled.min() > -1 and 1 < rescaled.max() < 256:
            return lambda values: np.rint(apply_modality_lut(values, header)).clip(0, 255).astype(np.uint8)
        if -4 * sample.min() > sample.max():  # centred on 0, rather than undershooting black
            bits = min(bits, infer_bit_depth(2 * np.maximum(sample, ~sample)))
            offset = 2 ** (bits - 1)
        else:
            bits = min(bits - header.PixelRepresentation, infer_bit_depth(sample.clip(0)))
    is_inverted = bits > 8 and float(header.get("RescaleSlope") or 1) < 0

    def scale_values(values: Values) -> Pixels:
        levels = (values.astype(np.int32) + offset).clip(0) if header.PixelRepresentation == 1 else values
        pixels = convert_to_uint8(levels, name, bits)
        return ~pixels if is_inverted else pixels

    return scale_values
