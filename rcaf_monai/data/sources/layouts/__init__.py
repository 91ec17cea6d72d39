"""Data sets that are indexed by their directory structure and need no manifest."""

from dataclasses import replace
from pathlib import Path
from typing import Protocol

from rcaf_monai.data.cohort import Exam, Exclusion, Sample
from rcaf_monai.data.issues import DataRequirements, ValidationResult
from rcaf_monai.data.sources.clinical_columns import list_unrequested_titles
from rcaf_monai.data.sources.layouts.busbra import BusBraLayout
from rcaf_monai.data.sources.layouts.ddti import DdtiLayout
from rcaf_monai.data.sources.layouts.pairs import PairsLayout, SiblingMasksLayout
from rcaf_monai.data.sources.layouts.thyroidxl import ThyroidXlLayout
from rcaf_monai.data.sources.layouts.tn3k import Tn3kLayout
from rcaf_monai.data.sources.layouts.tn5000 import Tn5000Layout
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError


class Layout(Protocol):
    """A directory structure that gives the images, masks and labels of a cohort."""

    name: str
    """The name of the layout in messages."""
    label_source: str
    """What a directory without labels lacks. It completes the sentence "Add ..."."""

    def match_directory(self, directory: Path) -> bool:
        """Return whether a directory has this layout.

        Args:
            directory: the root of the data set.
        """

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return the exams, with every available descriptor in `Sample.columns`. No image is decoded.

        Args:
            directory: the absolute path of a directory that `match_directory` accepts.
            requirements: what the command requires of the cohort.
        """


LAYOUTS: list[Layout] = [
    ThyroidXlLayout(),
    Tn3kLayout(),
    Tn5000Layout(),
    BusBraLayout(),
    PairsLayout(),
    DdtiLayout(),
    SiblingMasksLayout(),
]
"""The supported layouts. The first that matches a directory reads it."""


def read_layout(directory: Path, requirements: DataRequirements) -> ValidationResult | None:
    """Return the cohort in a directory, or None if no layout in `LAYOUTS` matches it.

    Args:
        directory: the root of the data set.
        requirements: what the command requires. If that includes labels, unlabelled exams are excluded.
    """
    layout = next((layout for layout in LAYOUTS if layout.match_directory(directory)), None)
    if layout is None:
        return None
    result = layout.read_cohort(directory.absolute(), requirements)
    exams: list[Exam] = []
    exclusions = list(result.cohort.excluded)
    if requirements.labels and all(exam.label is None for exam in result.cohort.exams):
        raise InputError(
            f"{directory} is in the {layout.name} layout but holds no diagnoses.",
            f"Add {layout.label_source}, or write a manifest with a label column.",
        )
    for exam in result.cohort.exams:
        if requirements.labels and exam.label is None:
            exclusions.append(Exclusion(f"patient {exam.patient_id}", "patient", "it has no label"))
        else:
            samples = tuple(_select_columns(sample, requirements, layout) for sample in exam.samples)
            exams.append(replace(exam, samples=samples))
    return replace(result, cohort=replace(result.cohort, exams=tuple(exams), excluded=tuple(exclusions)))


def _select_columns(sample: Sample, requirements: DataRequirements, layout: Layout) -> Sample:
    """Keep the clinical columns, and the requested descriptors under the requested names."""
    cells = {normalize_column_name(name): text for name, text in sample.columns.items()}
    cells["view"] = sample.view
    for name in requirements.columns:
        if normalize_column_name(name) not in cells:
            raise InputError(
                f"The {layout.name} layout has no {name} column.",
                f"Write a manifest, or request one of its columns: {', '.join(sample.columns) or 'none'}.",
            )
    names = [*requirements.columns, *list_unrequested_titles(sample.columns, requirements.columns)]
    return replace(sample, columns={name: cells[normalize_column_name(name)] for name in names})
