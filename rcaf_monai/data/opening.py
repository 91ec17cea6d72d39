"""From a path to a validated cohort."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rcaf_monai.data.characteristics import list_required_columns
from rcaf_monai.data.cohort import Cohort, Exclusion, format_exam_name
from rcaf_monai.data.duplicates import resolve_duplicates
from rcaf_monai.data.file_names import assign_root
from rcaf_monai.data.issues import DataRequirements, ValidationIssue, ValidationResult, merge_errors
from rcaf_monai.data.sources import table
from rcaf_monai.data.sources.layouts import read_layout
from rcaf_monai.data.sources.manifest import read_manifest
from rcaf_monai.data.validation import validate_files
from rcaf_monai.errors import InputError

MANIFEST_NAMES = ("manifest.csv", "manifest.xlsx")


def open_cohort(
    data: str | Path,
    *,
    labels: bool = True,
    masks: bool = True,
    columns: Sequence[str] = (),
    nodule_free: bool = False,
    drop_test_copies: bool = True,
    scan_area: bool = True,
) -> Cohort:
    """Read a manifest or a known directory layout, validate every file, and resolve duplicate frames.

    Args:
        data: a manifest, a directory that contains `manifest.csv`, or a directory in a known layout.
        labels: whether each exam needs a diagnosis.
        masks: whether each frame needs a mask.
        columns: further columns to keep in `Sample.columns`, each optionally with cut points.
        nodule_free: keep frames whose mask is the word `none`; otherwise they are excluded and listed.
        drop_test_copies: exclude development frames that copy a test frame; otherwise a note counts them.
        scan_area: validate masks against the scan area; False validates them against the whole frame.

    Raises:
        InputError: listing the errors found.
    """
    requirements = DataRequirements(
        labels, masks, list_required_columns(columns), nodule_free, drop_test_copies, scan_area=scan_area
    )
    result = validate_cohort(Path(data), requirements)
    if result.errors:
        raise merge_errors(str(data), result.errors)
    return result.cohort


def find_manifest(data: Path) -> Path | None:
    """Return `data` if it is a manifest, the manifest in it if it is a directory, or else None."""
    if not data.exists():
        raise InputError(f"{data} does not exist.", "Check the path.")
    if data.is_file():
        return data if data.suffix.lower() in table.SUFFIXES else None
    manifests = sorted(path for path in data.iterdir() if path.name.lower() in MANIFEST_NAMES)
    if len(manifests) > 1:
        raise InputError(
            f"{data} holds {manifests[0].name} and {manifests[1].name}.", "Give the path of one."
        )
    return manifests[0] if manifests else None


def read_cohort_index(data: Path, requirements: DataRequirements) -> ValidationResult | None:
    """Return the exams that a manifest or layout lists, without opening an image.

    Args:
        data: a manifest or a directory; the result is None if it is neither a manifest nor a known layout.
        requirements: what the command requires of the cohort.
    """
    manifest = find_manifest(data)
    result = read_manifest(manifest, requirements) if manifest else read_layout(data, requirements)
    return result and replace(
        result, cohort=assign_root(result.cohort, manifest.parent if manifest else data)
    )


def validate_cohort(data: Path, requirements: DataRequirements) -> ValidationResult:
    """Return the usable exams of a cohort, with every issue found.

    Args:
        data: a manifest, a directory that contains `manifest.csv`, or a directory in a known layout.
        requirements: what the command requires of the cohort.
    """
    result = read_cohort_index(data, requirements)
    if result is None:
        raise InputError(
            f"{data} is not a manifest, a directory that contains manifest.csv, or a known layout.",
            "Give a CSV or xlsx file with the columns patient_id, image, mask and label; see docs/data.md.",
        )
    result, headers = validate_files(result, requirements)
    result = replace(result, cohort=_propagate_patient_splits(result.cohort))
    result = _exclude_empty_exams(resolve_duplicates(result, headers, requirements))
    cohort = result.cohort
    if not cohort.exams and not result.errors:
        examples = [f" For example, {item.item}: {item.reason.rstrip('.')}." for item in cohort.excluded[:1]]
        error = InputError(
            f"{data} has no usable frame.{''.join(examples)}", "Give B-mode frames with masks."
        )
        result = replace(result, issues=[ValidationIssue(error)])
    notes = cohort.notes + _build_notes(result)
    return replace(result, cohort=replace(cohort, notes=notes, needs_labels=requirements.labels))


def _propagate_patient_splits(cohort: Cohort) -> Cohort:
    """Extend a split that is given for one of a patient's exams to the others."""
    splits = {exam.patient_id: exam.split for exam in cohort.exams if exam.split}
    exams = tuple(replace(exam, split=exam.split or splits.get(exam.patient_id)) for exam in cohort.exams)
    return replace(cohort, exams=exams)


def _exclude_empty_exams(result: ValidationResult) -> ValidationResult:
    cohort = result.cohort
    failed_keys = {issue.key for issue in result.errors}
    exclusions = tuple(
        Exclusion(
            f"patient {format_exam_name(exam.key)}", "patient", "none of its frames can be used", exam.key
        )
        for exam in cohort.exams
        if not exam.samples and exam.key not in failed_keys
    )
    exams = tuple(exam for exam in cohort.exams if exam.samples)
    return replace(result, cohort=replace(cohort, exams=exams, excluded=cohort.excluded + exclusions))


def _build_notes(result: ValidationResult) -> tuple[str, ...]:
    """Return what any report on this cohort must state. Notes name no patient."""
    cohort, notes = result.cohort, []
    if cohort.per_image:
        notes.append(
            "This set has no patient ids: figures are per image, and a patient may be in both splits."
        )
    if any(sample.mask_source == "box" for exam in cohort.exams for sample in exam.samples):
        notes.append("Masks are bounding boxes, so shape and margin features mean little.")
    group_sizes = Counter(group for group, _ in {(exam.group, exam.patient_id) for exam in cohort.exams})
    if linked_count := sum(size for size in group_sizes.values() if size > 1):
        notes.append(
            f"{linked_count} patients share a frame, or a DICOM patient or study, with another. "
            "They are kept in one split and fold."
        )
    for reason, count in Counter(warning.error.cause for warning in result.warnings).items():
        notes.append(f"In {count} of the frames, {reason}. `rcaf check` lists them.")
    return tuple(notes)
