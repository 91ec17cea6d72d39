"""DICOM images, and SEG files that highdicom writes for them."""

from copy import deepcopy

import highdicom as hd
import numpy as np
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes

from tests.data.samples import SHAPE, build_dicom, make_speckle, save_dicom

SOURCE_TAGS = {
    **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "ReferringPhysicianName"), ""),
    **{"PatientName": "A^B", "StudyID": "1", "StudyDate": "20200101", "StudyTime": "120000"},
    "SeriesInstanceUID": "1.2.3.4",
}


def save_source(path, frame_count=1, shape=SHAPE, seed=0, **tags):
    values = np.stack([make_speckle(seed + index, shape) for index in range(frame_count)])
    if frame_count > 1:
        tags = {"SOPClassUID": uid.UltrasoundMultiFrameImageStorage} | tags
    return save_dicom(path, build_dicom(values if frame_count > 1 else values[0], **SOURCE_TAGS | tags))


def build_positioned_source(datasets, index):
    """Return an image, or one frame of a clip, as a slice of a volume."""
    dataset = deepcopy(datasets[index % len(datasets)])
    if len(datasets) == 1:
        dataset.SOPInstanceUID, dataset.NumberOfFrames = uid.generate_uid(), 1
    dataset.SOPClassUID, dataset.FrameOfReferenceUID = uid.MRImageStorage, "1.2.3.5"
    dataset.ImageOrientationPatient, dataset.ImagePositionPatient = [1, 0, 0, 0, 1, 0], [0, 0, index]
    dataset.PixelSpacing, dataset.SliceThickness = [1, 1], 1
    return dataset


def reference_clip(segmentation, slices, clip_uid):
    numbers = {dataset.SOPInstanceUID: number for number, dataset in enumerate(slices, 1)}
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        (source,) = groups.DerivationImageSequence[0].SourceImageSequence
        source.ReferencedFrameNumber = numbers[source.ReferencedSOPInstanceUID]
        source.ReferencedSOPInstanceUID = clip_uid


def save_segmentation(path, image_paths, values, labels=("nodule",), kind="BINARY", **options):
    """`values` has shape (images or frames, rows, columns), or a last axis of segments."""
    descriptions = [
        hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL")
        for number, label in enumerate(labels, 1)
    ]
    sources = [dcmread(image_path) for image_path in image_paths]
    if len(values) > 1:  # highdicom then needs a frame of reference
        sources = [build_positioned_source(sources, index) for index in range(len(values))]
    segmentation = hd.seg.Segmentation(
        sources, values, kind, descriptions, hd.UID(), 2, hd.UID(), 1, "a", "b", "c", "d", **options
    )
    if len(values) > len(image_paths):
        reference_clip(segmentation, sources, dcmread(image_paths[0]).SOPInstanceUID)
    segmentation.save_as(path)
    return path
