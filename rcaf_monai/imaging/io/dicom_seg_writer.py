"""The writer of DICOM Segmentation (SEG) objects."""

from copy import deepcopy
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.tag import Tag

from rcaf_monai import __version__
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.dicom import read_header
from rcaf_monai.imaging.io.dicom_references import (
    RESEARCH_USE,
    UIDS,
    build_reference_dataset,
    build_series_attributes,
    copy_patient_and_study,
)
from rcaf_monai.imaging.io.readers import MANUFACTURER, is_dicom, open_clip

SEGMENT_LABEL = "nodule"
SERIES_NUMBER = 9003


def write_dicom_segmentation(
    output_path: Path,
    mask: Mask,
    image_path: Path,
    *,
    algorithm_type: str = "MANUAL",
    model_id: str = "",
    synthetic: bool = False,
) -> None:
    """Write a nodule mask atomically as a binary SEG, in a new series of its image's study.

    Args:
        output_path: the file to write. It holds the patient's identifiers, as the image does.
        mask: shape (rows, columns) for a still, or (frames, rows, columns) with a plane for each frame.
        image_path: the DICOM still or clip that the mask belongs to.
        algorithm_type: `MANUAL`, `SEMIAUTOMATIC` or `AUTOMATIC`.
        model_id: the segmenter that predicted the mask, if any.
        synthetic: whether the image or the segmenter comes from phantoms.
    """
    clip = open_clip(image_path)
    header = read_header(image_path) if is_dicom(image_path) else Dataset()
    if keyword := next((keyword for keyword in UIDS if not header.get(keyword)), ""):
        raise InputError(
            f"{image_path.name} has no {keyword}, so no SEG can refer to it.", "Write its mask as PNG."
        )
    planes = mask.reshape(-1, *mask.shape[-2:]).astype(bool, copy=False)
    MaskTarget((clip.length, clip.shape[0], clip.shape[1])).validate_size(planes.shape, "the mask")
    if len(planes) != clip.length:
        raise InputError(
            f"the mask has one plane, but {image_path.name} has {clip.length} frames.",
            "Give a plane for each frame; it may be empty.",
        )
    source = build_reference_dataset(header)
    source.Modality, (source.Rows, source.Columns) = header.get("Modality"), clip.shape
    if header.get("LossyImageCompression") == "01":
        source.LossyImageCompression = "01"
    segmentation = hd.seg.Segmentation(
        source_images=[source],
        pixel_array=planes[:1],
        segmentation_type="BINARY",
        segment_descriptions=[_describe_segment(algorithm_type, model_id)],
        sop_instance_uid=hd.UID(),
        instance_number=1,
        device_serial_number=MANUFACTURER,
        content_description=RESEARCH_USE,
        omit_empty_frames=False,
        **build_series_attributes(SERIES_NUMBER, f"RCAF nodule mask{' (SYNTHETIC)' if synthetic else ''}"),
    )
    copy_patient_and_study(segmentation, header)
    segmentation.PatientOrientation = header.get("PatientOrientation")
    for element in segmentation.iterall():
        if element.keyword == "ReferencedSOPClassUID":
            element.value = header.SOPClassUID
    if clip.length > 1:
        _set_clip_frames(segmentation, planes)
    with write_atomically(output_path) as temporary_path:
        segmentation.save_as(temporary_path, enforce_file_format=True)


def _set_clip_frames(segmentation: Dataset, planes: Mask) -> None:
    """Extend a one-frame SEG to a clip's non-empty planes: highdicom needs a frame of reference for that."""
    indices = np.flatnonzero(planes.any(axis=(1, 2))).tolist() or [0]
    dimension = deepcopy(segmentation.DimensionIndexSequence[0])
    dimension.DimensionIndexPointer = Tag("TemporalPositionIndex")
    dimension.FunctionalGroupPointer = Tag("FrameContentSequence")
    dimension.DimensionDescriptionLabel = "Temporal Position Index"
    segmentation.DimensionIndexSequence.append(dimension)
    template = segmentation.PerFrameFunctionalGroupsSequence.pop()
    for position, index in enumerate(indices, 1):
        groups = deepcopy(template)
        groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = index + 1
        groups.FrameContentSequence[0].TemporalPositionIndex = position
        groups.FrameContentSequence[0].DimensionIndexValues = [1, position]
        segmentation.PerFrameFunctionalGroupsSequence.append(groups)
    segmentation.NumberOfFrames = len(indices)
    segmentation.PixelData = np.packbits(planes[indices], bitorder="little").tobytes()


def _describe_segment(algorithm_type: str, model_id: str) -> hd.seg.SegmentDescription:
    version = f"{__version__}, model {model_id}" if model_id else __version__
    algorithm = hd.AlgorithmIdentificationSequence("RCAF", codes.DCM.ArtificialIntelligence, version)
    return hd.seg.SegmentDescription(
        segment_number=1,
        segment_label=SEGMENT_LABEL,
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Nodule,
        algorithm_type=algorithm_type,
        algorithm_identification=None if algorithm_type == "MANUAL" else algorithm,
    )
