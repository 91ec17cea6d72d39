"""`report.html` of `rcaf train_segmenter`. It shows no id, frame, file name or path."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rcaf_monai.evaluation.segmentation import compute_median_dice
from rcaf_monai.reporting.html.charts import create_chart
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section, TableBlock, WarningBlock, write_page
from rcaf_monai.reporting.segmentation.model_card import (
    METRIC_HEADER,
    build_metric_rows,
    format_training_text,
)
from rcaf_monai.reporting.segmentation.results import SegmenterReport
from rcaf_monai.reporting.sharing import build_exclusion_summary, build_settings_section

_MIN_PATIENTS = 30
_DEFINITIONS = (
    "Metrics are means over frames at their full size, and intervals come from resampling whole patients. "
    "HD95 is the larger of the two 95th percentiles of the distance from one boundary to the other. The "
    "diameter error is the absolute difference in longest diameter between a frame's largest nodule and the "
    "predicted component that overlaps it most, and is the whole diameter where none does. Lengths are given "
    "in mm only if every frame has a spacing."
)


def write_segmenter_report(path: Path, report: SegmenterReport) -> None:
    """Write the shareable report as one self-contained page.

    Args:
        path: the HTML file.
        report: the run's results.
    """
    warnings = map(WarningBlock, _format_warnings(report))
    sections = [
        Section("Summary", [*_build_summary(report), *warnings, *build_exclusion_summary(report.cohort)]),
        Section("Loss and Dice distribution", list(_build_charts(report))),
        Section("Methods", [format_training_text(report.model, report.settings), _DEFINITIONS]),
        build_settings_section(report.settings),
    ]
    write_page(path, "Segmenter report", sections, synthetic=report.cohort.synthetic)


def _build_summary(report: SegmenterReport) -> Iterator[Block]:
    for split, summary in report.summaries.items():
        caption = f"{summary.frames_with_nodule:,} frames of {summary.patients:,} {split} patients"
        yield TableBlock(METRIC_HEADER, build_metric_rows(summary), caption)
        if summary.frames_left_blank:
            yield (
                f"The predicted mask is empty on {summary.frames_left_blank:,} of these frames. They have a "
                "Dice of 0, and no HD95."
            )
        if summary.nodule_free_frames:
            yield (
                f"A nodule was predicted on {summary.nodule_free_frames_marked:,} of "
                f"{summary.nodule_free_frames:,} further frames that are free of nodules."
            )
        yield "cases.html shows the worst and the typical frames."


def _format_warnings(report: SegmenterReport) -> Iterator[str]:
    metrics = report.summaries
    if not metrics:
        yield "No patient was held out, so the accuracy of the masks was not measured."
    if "validation" in metrics:
        yield "These metrics are for choosing settings. The test patients were not scored."
    for split, summary in metrics.items():
        if summary.patients < _MIN_PATIENTS:
            yield f"There are too few {split} patients for precise estimates. Quote the intervals."
        if not summary.nodule_free_frames:
            yield f"Every {split} frame shows a nodule, so false positives were not measured."
    if any(sample.mask_source == "predicted" for exam in report.cohort.exams for sample in exam.samples):
        yield "Some given masks come from a segmenter. Agreement with those is not accuracy."


def _build_charts(report: SegmenterReport) -> Iterator[Block]:
    if report.losses:
        figure, axes = create_chart("Step", "Training loss", size=(5, 3))
        window = len(report.losses) // 40 + 1
        axes.plot(pd.Series(report.losses).rolling(window).mean())
        yield FigureBlock(figure, f"Running mean of {window} steps.")
    scores = [metrics for _, metrics in report.scored_cases]
    if dice := [metrics.dice for metrics in scores if metrics.has_nodule]:
        figure, axes = create_chart("Dice", "Frames", size=(5, 3))
        axes.hist(dice, bins=20, range=(0, 1), rwidth=0.9)
        axes.locator_params(axis="y", integer=True)
        yield FigureBlock(figure, f"The median Dice is {compute_median_dice(scores):.3f}.")
