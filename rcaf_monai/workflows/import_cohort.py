"""`rcaf import`: DICOM studies and a pathology table, to a manifest with pseudonyms. Imports no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, fields
from pathlib import Path

import pandas as pd

from rcaf_monai.artifacts.run_directory import RunDirectory, open_run_directory
from rcaf_monai.config.importing import ImportConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.data.folders import OUTPUT_REASON, scan_directory
from rcaf_monai.data.importing.cohort_files import IMAGE_DIRECTORY, MASK_DIRECTORY, write_cohort_files
from rcaf_monai.data.importing.diagnoses import read_diagnosis_map
from rcaf_monai.data.importing.labeling import label_studies
from rcaf_monai.data.importing.linking import RowLinker
from rcaf_monai.data.importing.masks import match_masks
from rcaf_monai.data.importing.pathology import PathologyTable, read_pathology_table
from rcaf_monai.data.importing.pseudonyms import KEY_FILE, assign_pseudonyms, read_id_key, write_id_key
from rcaf_monai.data.importing.records import Unmatched
from rcaf_monai.data.importing.studies import Export, read_export
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv
from rcaf_monai.imaging.anatomy import THYROID_BODY_PARTS
from rcaf_monai.imaging.io.readers import is_dicom

UNMATCHED_FILE = "unmatched.csv"
DOWNLOAD_DIRECTORY = "downloads"
_RECORDED_SETTINGS = ("date_order", "max_days", "any_body_part")
"""A path, URL or search filter may name a patient, so `run.json` holds none."""


def run(config: ImportConfig) -> Cohort:
    """Write `manifest.csv`, `unmatched.csv`, `id_key.csv`, `images/` and `masks/`, and return the cohort.

    Args:
        config: the settings.

    Raises:
        InputError: an input is unreadable, or no study matches. The command can then be run again.
    """
    diagnosis_map = read_diagnosis_map(config.diagnosis_map) if config.diagnosis_map else {}
    table = read_pathology_table(config.labels, diagnosis_map, config.date_order)
    known_pseudonyms = read_id_key(config.id_key) if config.id_key else {}
    mask_names, unmatched = _list_directory(config.masks, config.output_dir) if config.masks else ({}, [])
    settings = {name: getattr(config, name) for name in _RECORDED_SETTINGS}
    with open_run_directory(config.output_dir, "import", settings) as run_directory:
        directory = run_directory.path
        for name in (IMAGE_DIRECTORY, MASK_DIRECTORY):
            if (directory / name).exists():
                raise InputError(f"{directory} already holds {name}.", "Choose another --output_dir.")
        for name in (UNMATCHED_FILE, KEY_FILE):
            run_directory.journal.check_replaceable(directory / name)
        export = _read_source(config, table, run_directory)
        linker = RowLinker(table, export.studies, config.max_days)
        _print_columns(table, linker)
        labeling = label_studies(export.studies, linker.link_rows())
        unmatched += labeling.unmatched + export.unmatched
        if not labeling.exams:
            _write_unmatched(unmatched, directory)
            raise InputError(
                f"none of the {len(export.studies)} studies has a diagnosis from {config.labels.name}.",
                f"See the reasons in {directory / UNMATCHED_FILE}, then rerun the command.",
            )

        exams = assign_pseudonyms(labeling.exams, export.studies, known_pseudonyms)
        stems = {instance: stem for exam in exams for instance, stem in exam.stems.items()}
        for instance in export.instances:  # the masks may lie beside their images
            if instance.header.modality != "SEG":
                mask_names.pop(instance.path, None)
        masks, unmatched_masks = match_masks(mask_names, export.instances, stems)
        write_id_key(exams, directory / KEY_FILE)
        cohort, unusable_masks = write_cohort_files(exams, masks, directory)
        _write_unmatched(unmatched + unmatched_masks + unusable_masks, directory)
        run_directory.journal.remove_outputs(directory / DOWNLOAD_DIRECTORY)
    _print_summary(cohort, directory)
    return cohort


def _list_directory(directory: Path, output_directory: Path) -> tuple[dict[Path, str], list[Unmatched]]:
    """Return the relative path of each file, and the entries that cannot be read."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Check the path; unpack an archive first.")
    listing = scan_directory(directory, output_directory)
    unreadable = [
        Unmatched("file", path.relative_to(directory).as_posix(), reason)
        for path, reason in listing.skipped.items()
        if reason != OUTPUT_REASON
    ]
    return {path: path.relative_to(directory).as_posix() for path in listing.files}, unreadable


def _read_source(config: ImportConfig, table: PathologyTable, run_directory: RunDirectory) -> Export:
    body_parts = None if config.any_body_part else THYROID_BODY_PARTS
    if config.is_url:
        from rcaf_monai.data.importing.dicomweb import DicomwebSource

        source = DicomwebSource(config.source)
        listed_studies = source.list_studies(config.search_filters)
        run_directory.begin()
        download = source.download_studies(
            listed_studies, table.rows, run_directory.path / DOWNLOAD_DIRECTORY
        )
        names, skipped_studies, unmatched = download.names, download.skipped_studies, download.unmatched
    else:
        names, unmatched = _list_directory(Path(config.source).expanduser().resolve(), run_directory.path)
        names, skipped_studies = (
            {path: name for path, name in names.items() if not _is_mask(path, config)},
            [],
        )
        run_directory.begin()
    export = read_export(names, body_parts)
    return Export(export.studies + skipped_studies, export.instances, export.unmatched + unmatched)


def _is_mask(path: Path, config: ImportConfig) -> bool:
    return config.masks is not None and path.is_relative_to(config.masks) and not is_dicom(path)


def _write_unmatched(unmatched: Sequence[Unmatched], directory: Path) -> None:
    kinds = ("study", "row", "file", "mask")
    rows = [astuple(item) for item in sorted(unmatched, key=lambda item: kinds.index(item.kind))]
    write_csv(
        directory / UNMATCHED_FILE, pd.DataFrame(rows, columns=[field.name for field in fields(Unmatched)])
    )
    counts = Counter(item.kind for item in unmatched)
    print(
        f"Not imported: {counts['study']} studies, {counts['row']} table rows, {counts['file']} files and "
        f"{counts['mask']} masks. The reasons are in {directory / UNMATCHED_FILE}"
    )


def _print_columns(table: PathologyTable, linker: RowLinker) -> None:
    columns = [f"{title!r} as {name}" for name, titles in table.titles.items() for title in titles]
    print(f"Read {len(table.rows)} rows, with {', '.join(columns)}.")
    if "accession" in table.titles and not linker.uses_accessions:
        print("No study has any of these accession numbers, so rows are joined by patient id and date.")


def _print_summary(cohort: Cohort, directory: Path) -> None:
    samples = [sample for exam in cohort.exams for sample in exam.samples]
    pending_count = sum(sample.mask is None for sample in samples)
    print(
        f"Imported {len(cohort.exams)} exams ({sum(exam.label == 1 for exam in cohort.exams)} malignant) of "
        f"{len({exam.patient_id for exam in cohort.exams})} patients: {directory / 'manifest.csv'}"
    )
    if pending_count:
        image_count = len({sample.image for sample in samples})
        print(f"{pending_count} of {image_count} images have no mask yet; `rcaf segment` predicts them.")
    print(
        f"The DICOM files in {IMAGE_DIRECTORY}/ are not de-identified. They, {KEY_FILE} and "
        f"{UNMATCHED_FILE} are confidential."
    )
