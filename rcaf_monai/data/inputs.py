"""The input of `predict` and `segment`: a cohort, an image, a DICOM file, or a directory of them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rcaf_monai.data.cohort import Cohort, Exam, ExamKey, Exclusion, Sample
from rcaf_monai.data.file_names import assign_root
from rcaf_monai.data.folders import DirectoryListing, get_image_stem, is_image, scan_directory
from rcaf_monai.data.issues import DataRequirements, ValidationResult, build_frame_exclusion
from rcaf_monai.data.opening import read_cohort_index
from rcaf_monai.data.sources.dicom import (
    InstanceHeader,
    get_rejection_reason,
    group_instances,
    read_instance_header,
)
from rcaf_monai.data.sources.layouts.pairs import MASK_STEM
from rcaf_monai.data.validation import map_in_parallel, validate_files
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.anatomy import THYROID_BODY_PARTS
from rcaf_monai.imaging.io.video import find_missing_decoder, is_video

MAX_LISTED_REASONS = 5
Headers = Mapping[Path, InstanceHeader | None]


@dataclass(frozen=True)
class PredictionInputs:
    """The exams to process, and the reason for every exam, frame and file that is not processed."""

    cohort: Cohort
    """All exams that the input lists, with its name and label kind."""
    exams: tuple[Exam, ...]
    """The exams that can be processed."""
    failed: Mapping[ExamKey, str] = field(default_factory=dict)
    """The reason why each other exam can have no result."""
    skipped: tuple[Exclusion, ...] = ()
    refused: frozenset[ExamKey] = frozenset()
    """The keys of `failed` whose files are intact, but hold no frame that may be scored."""
    synthetic: bool = False


def open_inputs(
    path: str | Path,
    *,
    masks: bool,
    body_parts: Collection[str] | None = THYROID_BODY_PARTS,
    output_directory: Path | None = None,
) -> PredictionInputs:
    """Find and validate the exams under `path`. An invalid exam does not affect the others.

    Args:
        path: a manifest, a known layout, an image, a DICOM file, or a directory of images and DICOM.
        masks: whether each frame needs a mask; if not, masks are not read.
        body_parts: the accepted BodyPartExamined terms, or None for any. A file that names none is accepted.
        output_directory: the directory that the command writes to; it is never searched for input.
    """
    path = Path(path)
    requirements = DataRequirements(labels=False, masks=masks, predicting=True)
    index = read_cohort_index(path, requirements)
    if index:
        headers = _read_headers([sample.image for exam in index.cohort.exams for sample in exam.samples])
    elif masks:
        raise InputError(
            f"{path} holds frames without masks, and this bundle needs a mask for each.",
            "Give a manifest with a mask column, or train a bundle that predicts its own masks with "
            "`rcaf train DATA --masks predicted`.",
        )
    else:
        listing = scan_directory(path, output_directory) if path.is_dir() else DirectoryListing([path], {})
        headers = _read_headers(listing.files)
        index = ValidationResult(_build_cohort(path, headers, listing.skipped))
    cohort = _exclude_rejected_instances(index.cohort, headers, body_parts)
    if not cohort.exams:
        reasons = {exclusion.reason: exclusion.item for exclusion in reversed(cohort.excluded)}
        examples = [f"{item}: {reason}" for reason, item in reversed(reasons.items())][:MAX_LISTED_REASONS]
        raise InputError(
            "\n".join([f"{path} holds no ultrasound image that can be read.", *examples]),
            "Give a manifest, an image, or a directory of DICOM files.",
        )
    result, _ = validate_files(replace(index, cohort=cohort), requirements)
    return _partition_exams(result)


def _read_headers(paths: Sequence[Path]) -> Headers:
    return dict(zip(paths, map_in_parallel(read_instance_header, paths, "Reading headers"), strict=True))


def _partition_exams(result: ValidationResult) -> PredictionInputs:
    """Separate the usable exams from the failed and the refused ones."""
    cohort = result.cohort
    failed: dict[ExamKey, str] = {}
    for issue in result.errors:
        if issue.key is None:
            raise issue.error
        failed.setdefault(issue.key, issue.error.single_line)
    reasons = {exclusion.exam: exclusion.reason for exclusion in cohort.excluded}
    refused = {
        exam.key: f"no frame can be scored: {reasons[exam.key]}"
        for exam in cohort.exams
        if not exam.samples and exam.key not in failed
    }
    exams = tuple(exam for exam in cohort.exams if exam.samples and exam.key not in failed)
    return PredictionInputs(
        cohort, exams, failed | refused, cohort.excluded, frozenset(refused), cohort.synthetic
    )


def _build_cohort(path: Path, headers: Headers, unlisted: Mapping[Path, str]) -> Cohort:
    """One exam for each DICOM study of each patient, and one for each other image, in path order."""
    root = path if path.is_dir() else path.parent
    skipped = {**unlisted, **_find_skipped_files(headers)} if path.is_dir() else {}
    names = _build_short_names([file for file in headers if file not in skipped], root)
    groups = group_instances({file: headers[file] for file in names})
    exams = {file: Exam(names[file], (Sample(file),)) for file in groups.skipped}
    key_counts = Counter[tuple[str, str]]()
    for study in groups.studies:
        skipped |= study.copy_reasons
        first_file = min(study.headers)
        exam_id = study.study_uid or names[first_file]
        key = study.patient_id or exam_id, exam_id
        key_counts[key] += 1
        suffix = f"-{key_counts[key]}" if key_counts[key] > 1 else ""
        exams[first_file] = Exam(key[0], tuple(map(Sample, study.headers)), exam_id + suffix)
    excluded = (Exclusion(file.relative_to(root).as_posix(), "file", skipped[file]) for file in skipped)
    cohort = Cohort(tuple(exams[file] for file in sorted(exams)), path.name, excluded=tuple(excluded))
    return assign_root(cohort, root)


def _find_skipped_files(headers: Headers) -> dict[Path, str]:
    reasons = {file: _get_skip_reason(file, header) for file, header in headers.items()}
    stems = {file.with_name(get_image_stem(file)) for file, reason in reasons.items() if not reason}
    for file, header in headers.items():
        match = None if header or reasons[file] else MASK_STEM.fullmatch(get_image_stem(file))
        if match and file.with_name(match["image"]) in stems:
            reasons[file] = f"it is named as a mask of {match['image']}; give a manifest to use it"
    if all(reasons.values()):  # Without any ultrasound, other modalities become exams, refused by name.
        reasons |= {file: header.skip_reason for file, header in headers.items() if header}
    return {file: reason for file, reason in reasons.items() if reason}


def _get_skip_reason(file: Path, header: InstanceHeader | None) -> str:
    if header is None and is_video(file):
        return error.single_line if (error := find_missing_decoder("it")) else ""
    if header is None:
        return "" if is_image(file) else "it is not an image"
    return header.skip_reason or get_rejection_reason(header.modality, "", None)


def _build_short_names(files: Sequence[Path], root: Path) -> dict[Path, str]:
    """Each file's path relative to `root`, without its extension unless the stem is ambiguous."""
    stems = {file: file.relative_to(root).with_name(get_image_stem(file)).as_posix() for file in files}
    counts = Counter(stems.values())
    return {
        file: stem if counts[stem] == 1 else file.relative_to(root).as_posix() for file, stem in stems.items()
    }


def _exclude_rejected_instances(
    cohort: Cohort, headers: Headers, body_parts: Collection[str] | None
) -> Cohort:
    """Exclude the DICOM files whose header rules out scoring."""
    exams, excluded = [], list(cohort.excluded)
    for exam in cohort.exams:
        accepted_samples = []
        for sample in exam.samples:
            header = headers[sample.image]
            if header and (
                reason := header.skip_reason
                or get_rejection_reason(header.modality, header.body_part, body_parts)
                or header.unsupported_reason
            ):
                excluded.append(build_frame_exclusion(exam, sample, reason))
            else:
                accepted_samples.append(sample)
        exams.append(replace(exam, samples=tuple(accepted_samples)))
    return replace(cohort, exams=tuple(exams), excluded=tuple(excluded))
