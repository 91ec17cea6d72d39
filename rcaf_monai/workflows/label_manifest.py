"""`rcaf label_manifest`: the labels submitted in MONAI Label, as a manifest."""

from pathlib import Path

from rcaf_monai.config.analysis import LabelManifestConfig
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.errors import InputError
from rcaf_monai.output_journal import OutputJournal

MANIFEST_FILE = "labelled.csv"


def run(config: LabelManifestConfig) -> Path:
    """Write the manifest, and return its path. One that has been edited since is not replaced.

    Args:
        config: the settings.
    """
    directory = config.studies
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory.", "Give the directory that MONAI Label served.")
    cohort, path = Datastore(directory).read_labeled_cohort(), directory / MANIFEST_FILE
    with OutputJournal(directory).activate():
        write_manifest(cohort, path)
    mask_sources = [sample.mask_source for exam in cohort.exams for sample in exam.samples]
    patient_count = len({exam.patient_id for exam in cohort.exams})
    print(f"Wrote {path}: {len(mask_sources)} frames of {patient_count} patients.")
    print(f"Unchanged proposals, marked as predicted: {mask_sources.count('predicted')}.")
    for exclusion in cohort.excluded:
        print(f"Excluded: {exclusion.reason}")
    return path
