"""The result files of `rcaf recalibrate`, and its summary on the terminal."""

import sys
from pathlib import Path

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.files import write_csv, write_json
from rcaf_monai.reporting.html.page import format_interval, write_page
from rcaf_monai.reporting.recalibration.report import write_recalibration_report
from rcaf_monai.reporting.recalibration.results import SPLIT_TITLES, RecalibrationReport, format_warnings
from rcaf_monai.reporting.sharing import build_exclusion_section

_EXAM_COLUMNS = [*ID_COLUMNS, "group", "split", "fold", "label"]


def write_recalibration_outputs(
    directory: Path, report: RecalibrationReport, before: pd.DataFrame, after: pd.DataFrame
) -> None:
    """Write `predictions.csv`, `metrics.json`, `report.html` and, if it has content, `cases.html`.

    Args:
        directory: the run directory.
        report: the results.
        before: the predictions table of the source bundle. Its columns get the prefix `before_`.
        after: the cross-fitted table, with the same index.
    """
    metrics, cohort = report.metrics, report.cohort
    table = after.join(before.drop(columns=_EXAM_COLUMNS).add_prefix("before_"))
    table = table.sort_values(["split", *ID_COLUMNS]).assign(synthetic=metrics.synthetic)
    write_csv(directory / "predictions.csv", table)
    write_json(directory / "metrics.json", metrics)
    write_recalibration_report(directory / "report.html", report)
    if cohort.excluded or cohort.notes:
        sections = [build_exclusion_section(cohort)]
        write_page(
            directory / "cases.html", "Cases", sections, synthetic=metrics.synthetic, confidential=True
        )
    _print_summary(directory, report)


def _print_summary(directory: Path, report: RecalibrationReport) -> None:
    for split, comparison in report.metrics.splits.items():
        print(f"{SPLIT_TITLES[split]}{' (synthetic)' * report.metrics.synthetic}:")
        for name, metrics in comparison.to_dict().items():
            point = metrics.thresholds["sensitivity"]
            print(
                f"  {name}: {metrics.counts.scored} of {metrics.counts.exams} exams scored, "
                f"sensitivity {format_interval(point.sensitivity, 2)}, "
                f"specificity {format_interval(point.specificity, 2)}"
            )
    for warning in format_warnings(report):
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Bundle: {directory / 'bundle'}\nReport: {directory / 'report.html'}")
