"""Prevent leakage between splits and folds through frames that several patients share."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rcaf_monai.data.cohort import Cohort, Exam, Sample
from rcaf_monai.data.dicom_identity import Headers, link_dicom_patients
from rcaf_monai.data.issues import (
    DataRequirements,
    ValidationIssue,
    ValidationResult,
    build_frame_exclusion,
    format_frame_location,
)
from rcaf_monai.data.signatures import find_duplicate_pairs
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Pixels

ImageIds = Mapping[str, str]
"""For each `pixel_hash`, an id that all copies of that image share."""
LABEL_CONFLICT_REASON = "the same image is labelled both benign and malignant"


def hash_pixels(pixels: Pixels) -> str:
    """Return a hash of `pixels`, shape (rows, columns), that is the same for any lossless file format."""
    return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()[:20]


def resolve_duplicates(
    result: ValidationResult, headers: Headers, requirements: DataRequirements
) -> ValidationResult:
    """Reject contradictory copies, exclude development copies of test frames, and set each `Exam.group`.

    Args:
        result: a cohort whose samples have been validated.
        headers: the header of each DICOM image.
        requirements: whether labels matter, and whether copies of test frames are excluded.
    """
    cohort = result.cohort
    image_ids = _assign_image_ids(cohort.exams)
    dicom_links, issues = link_dicom_patients(cohort.exams, headers)
    conflicts = _find_label_conflicts(cohort, image_ids) if requirements.labels else {}
    if result.public:
        cohort = _exclude_images(cohort, image_ids, dict.fromkeys(conflicts, LABEL_CONFLICT_REASON))
    else:
        issues += conflicts.values()
    cohort = _resolve_test_copies(cohort, image_ids, requirements.drop_test_copies)
    groups = _find_components(
        [exam.patient_id for exam in cohort.exams], [*dicom_links, *_link_patients(cohort.exams, image_ids)]
    )
    exams = tuple(replace(exam, group=groups[exam.patient_id]) for exam in cohort.exams)
    issues += _find_fold_conflicts(exams)
    return replace(result, cohort=replace(cohort, exams=exams), issues=result.issues + issues)


def _assign_image_ids(exams: Sequence[Exam]) -> ImageIds:
    signatures = {sample.pixel_hash: sample.signature for exam in exams for sample in exam.samples}
    pixel_hashes = sorted(signatures)  # so that the result is independent of the order of rows
    pairs = find_duplicate_pairs([signatures[pixel_hash] for pixel_hash in pixel_hashes])
    links = [(pixel_hashes[first], pixel_hashes[second]) for first, second in pairs.tolist()]
    return _find_components(pixel_hashes, links)


def _find_components(names: Sequence[str], links: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Return, for each name, the smallest name in its connected component."""
    from scipy.sparse import coo_array, csgraph

    indices = {name: index for index, name in enumerate(sorted(set(names)))}
    edges = np.array([(indices[first], indices[second]) for first, second in links], np.int32).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), (len(indices), len(indices)))
    components = csgraph.connected_components(graph, directed=False)[1]
    smallest_names: dict[int, str] = {}
    return {name: smallest_names.setdefault(components[index], name) for name, index in indices.items()}


def _find_label_conflicts(cohort: Cohort, image_ids: ImageIds) -> dict[str, ValidationIssue]:
    """Return an error for each image that has both labels, other than for separate lesions."""
    frames_by_image = defaultdict(list)
    for exam in (exam for exam in cohort.exams if exam.label is not None):
        for sample in exam.samples:
            frames_by_image[image_ids[sample.pixel_hash]].append((exam, sample))
    conflicts = {}
    for image_id, frames in frames_by_image.items():
        samples_by_label = {exam.label: sample for exam, sample in frames}
        if len(samples_by_label) > 1 and not _has_separate_lesions(frames, cohort.per_image):
            error = InputError(
                f"{format_frame_location(samples_by_label[0])} (benign) and "
                f"{format_frame_location(samples_by_label[1])} (malignant) are the same image.",
                "Correct a label or remove a row. Two nodules on one image each need a lesion_id and a mask.",
            )
            conflicts[image_id] = ValidationIssue(error, frames[-1][0].key)
    return conflicts


def _has_separate_lesions(frames: Sequence[tuple[Exam, Sample]], per_image: bool) -> bool:
    """Return whether the labels of one image belong to one patient's different lesion ids and masks."""
    labels_by_lesion: dict[object, set[int | None]] = defaultdict(set)
    for exam, sample in frames:
        mask_keys = () if sample.mask is None else (sample.digest, (sample.mask, sample.segment))
        for key in (exam.lesion_id, *mask_keys):
            labels_by_lesion[key].add(exam.label)
    return (
        "" not in labels_by_lesion
        and all(len(labels) == 1 for labels in labels_by_lesion.values())
        and (per_image or len({exam.patient_id for exam, _ in frames}) == 1)
    )


def _resolve_test_copies(cohort: Cohort, image_ids: ImageIds, drop_test_copies: bool) -> Cohort:
    reasons = {
        image_ids[sample.pixel_hash]: f"it copies the test frame {sample.name}"
        for exam in cohort.select_split("test")
        for sample in exam.samples
    }
    filtered = _exclude_images(cohort, image_ids, reasons, keep_test=True)
    copy_count = len(filtered.excluded) - len(cohort.excluded)
    if drop_test_copies or not copy_count:
        return filtered
    note = f"{copy_count} of the development frames copy a test frame and were kept."
    return replace(cohort, notes=(*cohort.notes, note))


def _exclude_images(
    cohort: Cohort, image_ids: ImageIds, reasons: Mapping[str, str], keep_test: bool = False
) -> Cohort:
    """Exclude each frame whose image id is a key of `reasons`."""
    exams, excluded = [], list(cohort.excluded)
    for exam in cohort.exams:
        samples = []
        for sample in exam.samples:
            reason = reasons.get(image_ids[sample.pixel_hash])
            if reason and not (keep_test and exam.split == "test"):
                excluded.append(build_frame_exclusion(exam, sample, reason))
            else:
                samples.append(sample)
        exams.append(replace(exam, samples=tuple(samples)))
    return replace(cohort, exams=tuple(exams), excluded=tuple(excluded))


def _link_patients(exams: Sequence[Exam], image_ids: ImageIds) -> Iterator[tuple[str, str]]:
    """Yield pairs of patient ids that share an image within one split."""
    first_patients: dict[tuple[str, bool], str] = {}
    for exam in exams:
        for sample in exam.samples:
            key = image_ids[sample.pixel_hash], exam.split == "test"
            yield first_patients.setdefault(key, exam.patient_id), exam.patient_id


def _find_fold_conflicts(exams: Sequence[Exam]) -> Iterator[ValidationIssue]:
    first_exams: dict[str, Exam] = {}
    for exam in (exam for exam in exams if exam.fold is not None and exam.split != "test" and exam.samples):
        other = first_exams.setdefault(exam.group, exam)
        if other.fold != exam.fold and other.patient_id != exam.patient_id:
            cause = (
                f"{exam.samples[0].origin}: patients {other.patient_id} and {exam.patient_id} share a frame, "
                f"or a DICOM patient or study, but are in folds {other.fold} and {exam.fold}."
            )
            yield ValidationIssue(InputError(cause, "Give them one fold, or remove the copy."))
