"""`rcaf segment`: a mask for every frame, and a manifest that the other commands accept."""

from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.inference import SegmentConfig
from rcaf_monai.data.cohort import Cohort, Exclusion, Sample, format_exam_name
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.opening import find_manifest
from rcaf_monai.data.sources.manifest import read_manifest, write_manifest
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.anatomy import THYROID_BODY_PARTS
from rcaf_monai.inference.dicom_segmentations import write_dicom_segmentations
from rcaf_monai.inference.mask_files import MaskFileWriter
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.reporting.failures import raise_for_failures, write_skipped_items


def run(config: SegmentConfig) -> Cohort:
    """Write `masks/`, `manifest.csv`, `skipped.csv` and optionally `dicom_seg/`, and return the exams.

    Args:
        config: the settings.

    Raises:
        InputError: some exams failed. The masks of the others have been written.
    """
    with open_run_directory(config.output_dir, "segment", config, editable_names=["masks"]) as run_directory:
        directory, outliner = run_directory.path, Outliner.load(config.bundle, config.device_name)
        body_parts = None if config.any_body_part else THYROID_BODY_PARTS
        inputs = open_inputs(
            config.dataset_dir, masks=False, body_parts=body_parts, output_directory=directory
        )
        run_directory.begin_retryable(inputs.exams, outliner.model_id)

        images = [sample.image for exam in inputs.exams for sample in exam.samples]
        writer = MaskFileWriter(outliner, directory / "masks", images, run_directory.journal.is_replaceable)
        exams, reasons, given_rows = [], dict(inputs.failed), _read_given_rows(config.dataset_dir)
        for exam in tqdm(inputs.exams, "Segmenting", unit="exam", delay=2):
            try:
                rows = [
                    row
                    for sample in exam.samples
                    for row in given_rows.get(sample.origin) or writer.segment_sample(sample)
                ]
                exams.append(replace(exam, samples=tuple(rows)))
            except InputError as error:
                reasons[exam.key] = error.single_line

        cohort = replace(inputs.cohort, exams=tuple(exams), synthetic=inputs.synthetic or outliner.synthetic)
        write_manifest(cohort, directory / "manifest.csv")
        _print_summary(writer, cohort)
        if given_rows:
            print(f"Kept {len(given_rows)} given masks, since the manifest marks other rows as pending.")
        seg_exclusions = []
        if config.dicom_seg:
            seg_exclusions = write_dicom_segmentations(writer, directory / "dicom_seg", cohort.synthetic)
        unused_exams = [
            Exclusion(format_exam_name(key), "patient", reason) for key, reason in reasons.items()
        ]
        write_skipped_items(
            directory, [*inputs.skipped, *writer.excluded_frames, *seg_exclusions, *unused_exams]
        )
        failures = {key: reason for key, reason in reasons.items() if key not in inputs.refused or not exams}
        completed_exams = [exam for exam in inputs.exams if exam.key not in reasons]
        run_directory.end_retryable(completed_exams, allow_retry=bool(failures))
    raise_for_failures(failures, len(exams) + len(reasons), "skipped.csv")
    return cohort


def _read_given_rows(data: Path) -> dict[str, list[Sample]]:
    """Return each row that has a mask, by its origin, if a manifest marks other rows as `pending`."""
    if not (manifest := find_manifest(data)):
        return {}
    cohort = read_manifest(manifest, DataRequirements(labels=False, masks=False, predicting=True)).cohort
    samples = [sample for exam in cohort.exams for sample in exam.samples]
    if all(sample.mask_source != "pending" for sample in samples):
        return {}
    return {sample.origin: [sample] for sample in samples if sample.mask is not None}


def _print_summary(writer: MaskFileWriter, cohort: Cohort) -> None:
    written_count = len(writer.mask_paths) - len(writer.corrected_paths)
    manifest_path = writer.directory.with_name("manifest.csv")
    print(f"Wrote {written_count} masks, {len(writer.empty_paths)} with no nodule found: {manifest_path}")
    if writer.corrected_paths:
        print(
            f"Kept {len(writer.corrected_paths)} masks that you changed; the manifest lists them as expert."
        )
    if cohort.synthetic:
        print("Synthetic: the frames, or those that the segmenter was trained on, are phantoms.")
