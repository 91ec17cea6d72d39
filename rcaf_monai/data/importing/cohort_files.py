"""Writing an imported cohort: its images under pseudonymous names, its masks, and its manifests."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rcaf_monai.data.cohort import CHARACTERISTIC_COLUMNS, Cohort, Exam, LabelKind, Sample
from rcaf_monai.data.importing.masks import MaskFile, write_merged_mask
from rcaf_monai.data.importing.pseudonyms import PseudonymizedExam
from rcaf_monai.data.importing.records import Instance, Unmatched
from rcaf_monai.data.sources.label import PATIENT_TABLE
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.data.validation import map_in_parallel
from rcaf_monai.errors import InputError
from rcaf_monai.output_journal import TEMPORARY_PREFIX, remove_path

IMAGE_DIRECTORY, MASK_DIRECTORY = "images", "masks"
_MergedMask = tuple[Path, list[int | None]]


def write_cohort_files(
    exams: Sequence[PseudonymizedExam], masks: Mapping[Instance, Sequence[MaskFile]], directory: Path
) -> tuple[Cohort, list[Unmatched]]:
    """Write `images/`, `masks/` and `manifest.csv`, and return the cohort and the masks that are unusable.

    `images/` is also a datastore for MONAI Label, with `patients.csv` and the masks as submitted labels.

    Args:
        exams: the exams to import.
        masks: the result of `match_masks`.
        directory: the output directory, which has neither subdirectory yet.
    """
    # Staged outside the output journal, which would read every image to hash it.
    staging_directory = directory / f"{TEMPORARY_PREFIX}import"
    remove_path(staging_directory)
    datastore = staging_directory / IMAGE_DIRECTORY
    datastore.mkdir(parents=True)
    stems = {instance: stem for exam in exams for instance, stem in exam.stems.items()}
    for instance, stem in stems.items():
        _link_file(instance.path, datastore / f"{stem}.dcm")
    merged_masks, unmatched = _write_masks(masks, stems, staging_directory / MASK_DIRECTORY)
    if merged_masks:
        shutil.copytree(staging_directory / MASK_DIRECTORY, datastore / "labels" / "final")
    write_manifest(_build_cohort(exams, staging_directory, None), datastore / PATIENT_TABLE)
    cohort = _build_cohort(exams, directory, merged_masks)
    write_manifest(cohort, directory / "manifest.csv")
    for path in list(staging_directory.iterdir()):
        path.rename(directory / path.name)
    staging_directory.rmdir()
    return cohort, unmatched


def _link_file(source: Path, path: Path) -> None:
    """Make a hard link, or else a copy. Label would treat a symbolic link as its target."""
    try:
        path.hardlink_to(source.resolve() if source.is_symlink() else source)
    except OSError:
        shutil.copyfile(source, path)


def _write_masks(
    masks: Mapping[Instance, Sequence[MaskFile]], stems: Mapping[Instance, str], directory: Path
) -> tuple[dict[Instance, _MergedMask], list[Unmatched]]:
    def write_instance_mask(instance: Instance) -> _MergedMask | InputError:
        try:
            return write_merged_mask(instance.path, masks[instance], directory / stems[instance])
        except InputError as error:
            return error

    merged_masks, unmatched = {}, []
    results = map_in_parallel(write_instance_mask, list(masks), "Reading masks")
    for instance, result in zip(masks, results, strict=True):
        if isinstance(result, InputError):
            unmatched += [Unmatched("mask", file.name, result.single_line) for file in masks[instance]]
        else:
            merged_masks[instance] = result
    return merged_masks, unmatched


def _build_cohort(
    exams: Sequence[PseudonymizedExam], directory: Path, masks: Mapping[Instance, _MergedMask] | None
) -> Cohort:
    """With `masks` None, each image has one row and no mask source, as in Label's table."""
    results = []
    for exam in exams:
        samples = []
        for instance, stem in exam.stems.items():
            columns = {name: getattr(instance, name) for name in CHARACTERISTIC_COLUMNS}
            sample = Sample(directory / IMAGE_DIRECTORY / f"{stem}.dcm", columns=columns)
            if masks and instance in masks:
                path, frames = masks[instance]
                mask = directory / MASK_DIRECTORY / path.name
                samples += [replace(sample, frame=frame, mask=mask) for frame in frames]
            else:
                samples.append(sample if masks is None else replace(sample, mask_source="pending"))
        diagnoses = [row.diagnosis for row in exam.source.rows]
        subtypes = {diagnosis.subtype for diagnosis in diagnoses} - {""}
        subtype = subtypes.pop() if len(subtypes) == 1 else ""
        results.append(Exam(exam.key[0], tuple(samples), *exam.key[1:], diagnoses[0].label, subtype))
    is_cytology = {row.is_cytology for exam in exams for row in exam.source.rows}
    label_kind = LabelKind.CYTOLOGY if True in is_cytology else LabelKind.PATHOLOGY
    label_kind = LabelKind.CYTOLOGY_OR_HISTOLOGY if len(is_cytology) > 1 else label_kind
    return Cohort(tuple(results), directory.name, label_kind=label_kind.value)
