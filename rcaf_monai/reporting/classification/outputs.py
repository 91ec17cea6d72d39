"""The result files that `rcaf train` and `rcaf evaluate` share, and their summary on the terminal."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, Exam
from rcaf_monai.files import write_csv, write_json
from rcaf_monai.reporting.classification.cases import write_classification_cases
from rcaf_monai.reporting.classification.report import write_classification_report
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.classification.shift import format_shift_warnings
from rcaf_monai.reporting.classification.sites import format_site_lines
from rcaf_monai.reporting.html.export import write_figures, write_tables
from rcaf_monai.reporting.html.page import FigureBlock, format_interval

_LEADING_COLUMNS = [*ID_COLUMNS, "split", "fold", "label", "status", "reason", "probability"]


def write_classification_outputs(
    directory: Path,
    report: ClassificationReport,
    table: pd.DataFrame,
    draw_frames: Callable[[Exam], Sequence[FigureBlock]],
    *,
    figures: bool,
) -> None:
    """Write `predictions.csv`, `metrics.json`, the pages, `tables/` and `figures/`, and print the ROC-AUCs.

    Args:
        directory: the run directory.
        report: the results.
        table: a row for each exam.
        draw_frames: returns the figures of an exam's scored frames.
        figures: whether to write `figures/`.
    """
    metrics = report.analysis.metrics
    write_predictions(directory / "predictions.csv", table, metrics.synthetic)
    write_json(directory / "metrics.json", metrics)
    sections = write_classification_report(directory / "report.html", report)
    write_tables(directory / "tables", sections, synthetic=metrics.synthetic)
    if figures:
        write_figures(directory / "figures", sections, synthetic=metrics.synthetic)
    write_classification_cases(directory / "cases.html", report, draw_frames)
    for warning in format_shift_warnings(metrics.shift, "the test cohort"):
        print(f"warning: {warning}", file=sys.stderr)
    results = {f"{split.capitalize()} ROC-AUC": value for split, value in metrics.splits.items()}
    if bare := metrics.predicted_masks:
        results[f"{'Test' if bare.test else 'Development'} ROC-AUC from bare images"] = (
            bare.test or bare.development
        )
    for name, split_metrics in results.items():
        title = name + " on synthetic data" * metrics.synthetic
        unscored_count = split_metrics.counts.exams - split_metrics.counts.scored
        remark = f"; {unscored_count} of {split_metrics.counts.exams} exams have no score"
        print(f"{title}: {format_interval(split_metrics.roc_auc)}{remark if unscored_count else ''}")
    for line in format_site_lines(metrics):
        print(line)
    rules = [metrics.rule, *([bare.rule] if bare else [])]
    for note in dict.fromkeys(note for rule in rules for note in rule.notes):
        print(f"warning: {note}", file=sys.stderr)
    if not all(rule.is_informative for rule in rules):
        print("warning: `rcaf predict` gives no result with this bundle.", file=sys.stderr)
    print(f"Report: {directory / 'report.html'}")


def write_predictions(path: Path, table: pd.DataFrame, synthetic: bool) -> None:
    """Write a predictions table, sorted by split and id.

    Args:
        path: the CSV file.
        table: a row for each exam.
        synthetic: whether the results come from phantoms.
    """
    table = table.sort_values(["split", *ID_COLUMNS]).assign(synthetic=synthetic)
    write_csv(path, table[[*_LEADING_COLUMNS, *table.columns.drop(_LEADING_COLUMNS)]])
