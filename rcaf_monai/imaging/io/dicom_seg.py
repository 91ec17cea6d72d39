"""DICOM Segmentation (SEG) objects as masks. Each of their frames references its image by UID."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.dicom import decode_values, read_dataset, read_header
from rcaf_monai.imaging.io.dicom_calibration import get_numbers
from rcaf_monai.imaging.io.dicom_display import Values
from rcaf_monai.imaging.io.file_cache import cache_by_file
from rcaf_monai.imaging.io.readers import is_dicom
from rcaf_monai.imaging.limits import check_size
from rcaf_monai.imaging.segments import match_segment_names

_EXPORT_FIX = "Export the segmentation as PNG, NIfTI or NRRD, for example with 3D Slicer."


@dataclass(frozen=True)
class _Plane:
    """One frame of a SEG, with its reference to one image."""

    index: int
    """The zero-based frame index in the SEG."""
    segment_number: int | None
    """None in a label map, whose pixel values are the segment numbers."""
    source: Dataset
    """The item that references the image."""
    direction_cosines: list[float]
    """ImageOrientationPatient, or empty."""


@dataclass(frozen=True)
class _SegmentationIndex:
    dataset: Dataset
    labels: Mapping[int, str]
    """The label of each segment number, except a label map's background."""
    planes: Mapping[str, list[_Plane]]
    """By the SOPInstanceUID of each referenced image. An image with an empty mask may have none."""


def read_dicom_segmentation(path: Path, target: MaskTarget, name: str, segment: str = "") -> Mask:
    """Return the segments that a SEG holds for one image, shape (frames, rows, columns).

    Args:
        path: a binary, fractional or label map SEG. A fractional one is thresholded at one half.
        target: the image, which must be a DICOM file that the SEG references.
        name: the mask's name, for messages.
        segment: segment labels or numbers joined by `+`; empty if there is one segment.
    """
    index = _read_index(path)
    if target.path is None or not is_dicom(target.path):
        raise InputError(
            f"{name} is a DICOM SEG, which is matched to its image by UID, but the image is not DICOM.",
            "Give the path of the DICOM file that was segmented.",
        )
    header, dataset = read_header(target.path), index.dataset
    planes = index.planes.get(str(header.get("SOPInstanceUID")))
    if planes is None:
        raise InputError(
            f"{name} does not reference the SOPInstanceUID of {target.path.name}.",
            "Give the SEG of this image. De-identify images and SEGs together, so that their UIDs match.",
        )
    target.validate_size((1, dataset.Rows, dataset.Columns), name)
    segment_numbers = _select_segment_numbers(index.labels, name, segment)
    threshold = dataset.MaximumFractionalValue / 2 if dataset.SegmentationType == "FRACTIONAL" else 1
    mask = np.zeros(target.shape, bool)
    for plane in planes:
        if plane.segment_number is None or plane.segment_number in segment_numbers:
            _validate_alignment(plane, header, name)
            values = _decode_plane(path, dataset, plane.index)
            selected = (
                np.isin(values, segment_numbers) if plane.segment_number is None else values >= threshold
            )
            mask[_get_frame_indices(plane.source, len(mask), name)] |= selected
    return mask


@cache_by_file
def _read_index(path: Path) -> _SegmentationIndex:
    name, header = f"mask {path.name}", read_header(path)
    if "SegmentationType" not in header:
        raise InputError(
            f"{name} is DICOM of modality {header.get('Modality')}, but not a Segmentation (SEG).",
            _EXPORT_FIX,
        )
    if header.SegmentationType not in ("BINARY", "FRACTIONAL", "LABELMAP"):
        raise InputError(
            f"{name} has the unsupported SegmentationType {header.SegmentationType}.", _EXPORT_FIX
        )
    check_size(name, header.Rows, header.Columns, int(header.get("NumberOfFrames") or 1))
    dataset = read_dataset(path) if header.BitsAllocated == 1 else header
    is_label_map = dataset.SegmentationType == "LABELMAP"
    background = dataset.get("PixelPaddingValue", 0) if is_label_map else None
    labels = {
        item.SegmentNumber: str(item.SegmentLabel)
        for item in dataset.SegmentSequence
        if item.SegmentNumber != background
    }
    instances = [
        item
        for series in dataset.get("ReferencedSeriesSequence", [])
        for item in series.get("ReferencedInstanceSequence", [])
    ] or list(dataset.get("SourceImageSequence", []))
    planes = defaultdict[str, list[_Plane]](list, {item.ReferencedSOPInstanceUID: [] for item in instances})
    for index, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        derivations = _get_group(dataset, groups, "DerivationImageSequence")
        sources = [source for item in derivations for source in item.get("SourceImageSequence", [])]
        if not sources and len(instances) != 1:
            raise InputError(f"frame {index + 1} of {name} does not reference its image.", _EXPORT_FIX)
        identification = _get_group(dataset, groups, "SegmentIdentificationSequence")
        segment_number = None if is_label_map else identification[0].ReferencedSegmentNumber
        orientation = _get_group(dataset, groups, "PlaneOrientationSequence")
        cosines = get_numbers(orientation[0], "ImageOrientationPatient") if orientation else []
        for source in sources or instances:
            planes[source.ReferencedSOPInstanceUID].append(_Plane(index, segment_number, source, cosines))
    return _SegmentationIndex(dataset, labels, dict(planes))


def _decode_plane(path: Path, dataset: Dataset, index: int) -> Values:
    """Unpack 1-bit frames here, since pydicom 3.0 misreads one that does not start on a byte boundary."""
    if dataset.BitsAllocated > 1 or dataset["PixelData"].is_undefined_length:
        return next(decode_values(path, dataset, [index]))
    pixel_count = dataset.Rows * dataset.Columns
    start, offset = divmod(index * pixel_count, 8)
    packed = np.frombuffer(dataset.PixelData, np.uint8, (offset + pixel_count + 7) // 8, start)
    return np.unpackbits(packed, count=offset + pixel_count, bitorder="little")[offset:].reshape(
        dataset.Rows, -1
    )


def _get_group(dataset: Dataset, frame_groups: Dataset, keyword: str) -> Sequence[Dataset]:
    """Return the items of a functional group of one frame, which may be shared by all frames."""
    shared_groups = (dataset.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    return frame_groups.get(keyword) or shared_groups.get(keyword) or []


def _select_segment_numbers(labels: Mapping[int, str], name: str, segment: str) -> list[int]:
    if not segment and len(labels) == 1:
        return list(labels)
    numbers_by_label = defaultdict(list)
    for number, label in labels.items():
        numbers_by_label[label.strip().casefold()].append(number)
    options = {str(number): [number] for number in labels} | numbers_by_label
    listed = [f"{label} ({number})" for number, label in labels.items()]
    matches = [options[option] for option in match_segment_names(segment, list(options), name, listed)]
    if any(len(numbers) > 1 for numbers in matches):
        raise InputError(
            f"{name} has several segments that match {segment!r}.",
            "Give segment numbers in the segment column, such as 1 or 1+2.",
        )
    return [number for (number,) in matches]


def _validate_alignment(plane: _Plane, header: Dataset, name: str) -> None:
    cosines = get_numbers(header, "ImageOrientationPatient")
    is_reoriented = len(cosines) == len(plane.direction_cosines) and not np.allclose(
        cosines, plane.direction_cosines, atol=1e-3
    )
    if is_reoriented or plane.source.get("SpatialLocationsPreserved") in ("NO", "REORIENTED_ONLY"):
        raise InputError(f"{name} was resampled or reoriented relative to its image.", _EXPORT_FIX)


def _get_frame_indices(source: Dataset, frame_count: int, name: str) -> list[int]:
    numbers = [int(number) for number in get_numbers(source, "ReferencedFrameNumber")]
    if not numbers and frame_count > 1:
        raise InputError(f"{name} references a clip without a frame number.", _EXPORT_FIX)
    if not all(1 <= number <= frame_count for number in numbers):
        raise InputError(
            f"{name} references frames {numbers}, but its image has {frame_count}.",
            "Give the clip that was segmented, with all its frames.",
        )
    return [number - 1 for number in numbers or [1]]
