"""Open every file of a cohort, on all cores, and keep the usable frames."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.dicom_identity import Headers, find_mixed_patients
from rcaf_monai.data.duplicates import hash_pixels
from rcaf_monai.data.file_names import qualify_file_names
from rcaf_monai.data.issues import (
    DataRequirements,
    ValidationIssue,
    ValidationResult,
    build_frame_exclusion,
    format_frame_location,
    format_frame_title,
)
from rcaf_monai.data.loading import load_sample, load_sample_frames
from rcaf_monai.data.signatures import compute_signature
from rcaf_monai.data.sources.dicom import InstanceHeader, read_instance_header
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame
from rcaf_monai.imaging.frame_validation import compute_outside_fraction, find_frame_defect
from rcaf_monai.imaging.measurement import compute_largest_diameter
from rcaf_monai.imaging.panes import split_annotated_frame
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area

Item = TypeVar("Item")
Result = TypeVar("Result")
WARNING_OUTSIDE_FRACTION = 0.1
"""The fraction of a mask outside the scan area that gives a warning. Traced masks overshoot a little."""
CLIPPED_MASK_WARNING = "part of the mask lies outside the scan area, where the networks do not look"
REPEATED_FRAME_WARNING = "the frame and its mask repeat another of the same exam, so they count twice"


@dataclass(frozen=True)
class SampleInspection:
    """The result of opening one sample."""

    sample: Sample
    error: InputError | None = None
    exclusion_reason: str = ""
    """Why a readable frame is of no use to this command."""
    is_mask_clipped: bool = False
    header: InstanceHeader | None = None
    """None unless the image is DICOM."""


def map_in_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], title: str
) -> Iterator[Result]:
    """Yield `function(item)` for each item in order, computed on a thread for each core.

    Args:
        function: should release the GIL, as image decoders do.
        items: its arguments.
        title: the label of the progress bar, which appears after three seconds.
    """
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 32))
    try:
        yield from tqdm(
            pool.map(function, items), title, len(items), leave=False, unit="file", delay=3, mininterval=1
        )
    finally:
        pool.shutdown(cancel_futures=True)


def validate_files(
    result: ValidationResult, requirements: DataRequirements
) -> tuple[ValidationResult, Headers]:
    """Return the cohort with only its usable samples, and the headers of those that are DICOM.

    Args:
        result: the cohort as its manifest or layout lists it.
        requirements: what the command requires of each frame.
    """
    samples = [sample for exam in result.cohort.exams for sample in exam.samples]
    inspect = partial(_inspect_sample, requirements=requirements)
    inspections = iter(list(map_in_parallel(inspect, samples, "Checking frames")))
    exams: list[Exam] = []
    headers = {}
    excluded, issues = list(result.cohort.excluded), list(result.issues)
    for exam in result.cohort.exams:
        usable = []
        for inspection in (next(inspections) for _ in exam.samples):
            if inspection.error and (requirements.predicting or not result.public):
                issues.append(ValidationIssue(inspection.error, exam.key))
            elif reason := inspection.error.cause if inspection.error else inspection.exclusion_reason:
                excluded.append(build_frame_exclusion(exam, inspection.sample, reason))
            else:
                usable.append(inspection)
                if inspection.header:
                    headers[inspection.sample.image] = inspection.header
        issues += _find_warnings(exam, usable)
        exams.append(replace(exam, samples=tuple(inspection.sample for inspection in usable)))
    issues += find_mixed_patients(exams, headers)
    synthetic = any(sample.synthetic for exam in exams for sample in exam.samples)
    cohort = replace(result.cohort, exams=tuple(exams), excluded=tuple(excluded), synthetic=synthetic)
    return replace(result, cohort=cohort, issues=issues), headers


def _find_warnings(exam: Exam, inspections: Sequence[SampleInspection]) -> Iterator[ValidationIssue]:
    digests = set()
    for inspection in inspections:
        sample = inspection.sample
        for applies, cause in (
            (inspection.is_mask_clipped, CLIPPED_MASK_WARNING),
            (sample.digest in digests, REPEATED_FRAME_WARNING),
        ):
            if applies:
                yield ValidationIssue(
                    InputError(cause), exam.key, "warning", format_frame_title(exam, sample)
                )
        digests.add(sample.digest)


def _inspect_sample(sample: Sample, requirements: DataRequirements) -> SampleInspection:
    if requirements.predicting and not requirements.masks:
        sample = replace(sample, mask=None, parenchyma=None)
    try:
        frames = (
            [annotated for _, annotated in load_sample_frames(sample, _select_probe_indices)]
            if requirements.predicting or sample.mask_source == "pending"
            else [load_sample(sample)]
        )
    except InputError as error:
        return SampleInspection(sample, qualify_file_names(error, sample))
    frame = frames[0].frame
    pixel_hashes = [hash_pixels(annotated.frame.pixels) for annotated in frames]
    sample = replace(
        sample,
        digest=_compute_digest(pixel_hashes, frames),
        pixel_hash=pixel_hashes[0],
        synthetic=frame.synthetic,
        has_spacing=frame.has_spacing,
    )
    header = read_instance_header(sample.image)
    # A prediction's masks are validated when it is made, against the area that its bundle sees.
    if requirements.predicting:
        defects = [find_frame_defect(annotated.frame) for annotated in frames]
        reason = defects[0].reason if defects[0] and all(defects) else ""
        return SampleInspection(sample, exclusion_reason=reason, header=header)
    return replace(_inspect_frame(sample, frames[0], requirements), header=header)


def _inspect_frame(
    sample: Sample, annotated: AnnotatedFrame, requirements: DataRequirements
) -> SampleInspection:
    frame, mask = annotated.frame, annotated.mask if requirements.masks else None
    scan_area = find_scan_area(frame.pixels)
    area = scan_area if requirements.scan_area else ScanArea.from_shape(frame.pixels.shape)
    defect = find_frame_defect(frame, mask, area, is_predicted=sample.mask_source == "predicted")
    if defect and defect.kind == "invalid_mask":
        return SampleInspection(sample, defect.to_error(format_frame_location(sample)))
    if defect and defect.kind == "rejected_frame":
        return SampleInspection(sample, exclusion_reason=defect.reason)
    if defect and not (requirements.nodule_free and mask is not None and not mask.any()):
        return SampleInspection(sample, exclusion_reason="it shows no nodule")
    if frame.has_spacing and sample.mask_source != "box":
        diameters = [
            compute_largest_diameter(cropped.mask, pane.frame.spacing)
            for pane, cropped in split_annotated_frame(annotated)
            if pane.frame.spacing and cropped.mask is not None
        ]
        sample = replace(sample, diameter_mm=max(diameters, default=None))
    return SampleInspection(
        replace(sample, signature=compute_signature(scan_area.crop(frame.pixels))),
        is_mask_clipped=mask is not None and compute_outside_fraction(mask, area) > WARNING_OUTSIDE_FRACTION,
    )


def _select_probe_indices(frame_count: int) -> list[int]:
    """Return the frames of a clip to validate. The last one shows whether the file is truncated."""
    return sorted({0, frame_count // 2, frame_count - 1})


def _compute_digest(pixel_hashes: Sequence[str], frames: Sequence[AnnotatedFrame]) -> str:
    digest = hashlib.sha256("".join(pixel_hashes).encode())
    for mask in (mask for annotated in frames for mask in (annotated.mask, annotated.parenchyma)):
        digest.update(b"-" if mask is None else np.packbits(mask).tobytes())
    return digest.hexdigest()[:32]
