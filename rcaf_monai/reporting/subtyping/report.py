"""The pages of `rcaf subtype`: `report.html`, which can be shared, and `cases.html`, which shows patients."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.quantitative.features import group_by_reason
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, WarningBlock, write_page
from rcaf_monai.reporting.sharing import (
    build_exclusion_section,
    build_exclusion_summary,
    build_settings_section,
)
from rcaf_monai.reporting.subtyping.forest import build_forest_sections, build_overview_table
from rcaf_monai.reporting.subtyping.regions import build_regions_section
from rcaf_monai.reporting.subtyping.statistics import Tests, build_statistics_sections
from rcaf_monai.subtyping.dataset import SubtypeDataset
from rcaf_monai.subtyping.metrics import SubtypeMetrics
from rcaf_monai.subtyping.summary import DataSummary

_MIN_TEST_PATIENTS = 10
_REPORTED_OPTIONS = (
    *("protocol", "feature_set", "trees", "top", "test_fraction"),
    *("repeats", "resamples", "seed", "split_seed"),
)


@dataclass(frozen=True, eq=False)
class SubtypeResults:
    """Everything that `report.html` shows."""

    cohort: Cohort
    dataset: SubtypeDataset
    summary: DataSummary
    tests: Tests
    dropped_features: Mapping[str, str]
    """The reason for each feature that selection on all rows drops."""
    metrics: SubtypeMetrics
    config: SubtypeConfig
    settings: FeatureSettings


def write_subtype_report(path: Path, results: SubtypeResults) -> None:
    """Write the report. It holds no patient id, frame, file name or path.

    Args:
        path: the HTML file to write.
        results: the results of the run.
    """
    metrics = results.metrics
    options = {name: getattr(results.config, name) for name in _REPORTED_OPTIONS}
    sections = [
        Section("Result", [*map(WarningBlock, _find_warnings(results)), *build_overview_table(metrics)]),
        Section("Data", list(_build_data_blocks(results))),
        *build_statistics_sections(results.dataset, results.tests, results.dropped_features),
        *build_forest_sections(metrics),
        build_settings_section(options | asdict(results.settings)),
    ]
    write_page(path, f"Quantitative features by {metrics.target}", sections, synthetic=metrics.synthetic)


def write_subtype_cases(path: Path, cohort: Cohort, frames: pd.DataFrame, settings: FeatureSettings) -> None:
    """Write the confidential page: figures of the measured regions, and every exclusion.

    Args:
        path: the HTML file to write.
        cohort: the measured cohort.
        frames: its table from `build_frame_table`, with a `class` column.
        settings: the settings with which `frames` was measured.
    """
    sections = [build_regions_section(cohort.exams, frames, settings), build_exclusion_section(cohort)]
    write_page(path, f"Cases: {cohort.name}", sections, synthetic=cohort.synthetic, confidential=True)


def list_study_warnings(results: SubtypeResults) -> list[str]:
    """Return the sentences, for the terminal and the report, on a model at chance and on unused data.

    Args:
        results: the results of the run.
    """
    chance_test, warnings = results.metrics.chance_test, []
    if not chance_test.is_above_chance:
        warnings.append(
            f"Do not use this model: it is no better than chance ({chance_test.format_result()}). "
            "It gives no votes unless --refuse False is set."
        )
    for reason, count in results.summary.exclusion_counts.items():
        warnings.append(f"Excluded {count} lesion{'s' * (count > 1)}: {reason}.")
    for reason, names in group_by_reason(results.dataset.unusable_features).items():
        warnings.append(f"Not used by the forests ({reason}): {', '.join(names)}.")
    if results.config.refine and not results.settings.refine:
        warnings.append("No mask was refined, because refinement needs a pixel spacing on every frame.")
    return warnings


def _find_warnings(results: SubtypeResults) -> Iterator[str]:
    yield from list_study_warnings(results)
    if results.metrics.protocol == "paper":
        yield (
            "Optimistic: this is the paper's protocol, which splits images, so a test image's other view is "
            "usually in training. It ignores any given split, and its p-values count a lesion's images as "
            "independent. Report the default, --protocol lesion."
        )
    elif results.summary.has_repeated_patients:
        yield (
            "Some patients have several rows. Splits and intervals keep them together, but p-values count "
            "them as independent, and the out-of-bag scores are optimistic."
        )
    small_classes = [
        f"{name} ({counts.test_patient_count})"
        for name, counts in results.summary.class_counts.items()
        if counts.test_patient_count < _MIN_TEST_PATIENTS
    ]
    if small_classes:
        yield f"The test split has few patients of {', '.join(small_classes)}, so their scores are imprecise."


def _build_data_blocks(results: SubtypeResults) -> Iterator[Block]:
    summary = results.summary
    rows = [
        [name, counts.patient_count, counts.frame_count, counts.row_count, counts.test_row_count]
        for name, counts in summary.class_counts.items()
    ]
    yield TableBlock(["Class", "Patients", "Frames", "Rows", "Test rows"], rows)
    row_kind = "an image" if results.metrics.protocol == "paper" else "a lesion: the mean over its frames"
    split_kind = "given by the data" if summary.has_given_split else "a stratified random sample"
    yield f"A row is {row_kind}. The test rows are {split_kind}."
    if results.metrics.target == "label":
        yield f"Labels: {results.cohort.public_label_kind}."
    if dice := summary.refinement_dice:
        yield (
            f"Refined masks overlap the given ones by a Dice of {dice.mean:.3f} "
            f"(SD {dice.standard_deviation:.3f}, minimum {dice.minimum:.3f}). "
            "That is the amount of change, not accuracy."
        )
    if summary.remark_counts:
        yield TableBlock(
            ["Frames", "Remark"], [[count, text] for text, count in summary.remark_counts.items()]
        )
    yield from build_exclusion_summary(results.cohort)
    yield "cases.html shows the measured regions on frames of each class."
