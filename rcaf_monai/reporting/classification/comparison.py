"""`comparison.csv` and `report.html` of `rcaf compare`. Neither shows an id or a frame."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from pathlib import Path

import pandas as pd

from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.evaluation.clinical import ClinicalComparison
from rcaf_monai.evaluation.pairing import ComparedModel, Comparison
from rcaf_monai.reporting.classification.clinical import build_clinical_section
from rcaf_monai.reporting.classification.curves import plot_ranking_curves
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    WarningBlock,
    format_interval,
    format_p_value,
    write_page,
)

_METRIC_TITLES = {"roc_auc": "ROC-AUC", "pr_auc": "PR-AUC", "brier": "Brier score"}
_PAGE_TITLES = {"development": "Comparison out of fold", "test": "Comparison on the test cohort"}
_MIN_PATIENTS_PER_CLASS = 20
_UNDEFINED = Interval(None, None, None)


def build_comparison_table(comparison: Comparison) -> pd.DataFrame:
    """Return `comparison.csv`: a row for each model but the reference.

    Args:
        comparison: the statistics.
    """
    (reference_name, reference), *others = comparison.models.items()
    counts, rows = comparison.counts, []
    for name, model in others:
        row: dict[str, object] = {"run": name, "reference": reference_name, "patients": counts.patients}
        row |= {"exams": counts.exams, "malignant": counts.malignant}
        for key in _METRIC_TITLES:
            row |= _flatten_interval(key, model.result.metrics.get(key))
            row |= _flatten_interval(f"reference_{key}", reference.result.metrics.get(key))
            row |= _flatten_interval(f"{key}_difference", model.result.difference.get(key))
        if model.result.delong:
            row |= {f"delong_{field}": value for field, value in asdict(model.result.delong).items()}
        rows.append(row)
    return pd.DataFrame(rows)


def write_comparison_report(
    path: Path,
    comparison: Comparison,
    titles: Mapping[str, str],
    split: str,
    clinical: Mapping[str, ClinicalComparison],
    *,
    synthetic: bool,
) -> None:
    """Write the paired differences, each model's metrics and curves, and the counts.

    Args:
        path: the HTML file.
        comparison: the statistics.
        titles: the text to show for each name in `comparison.models`.
        split: `development` or `test`.
        clinical: the clinical comparison of each run, by name; it may be empty.
        synthetic: whether any run used phantom frames.
    """
    models = {titles[name]: model for name, model in comparison.models.items()}
    rows = [[title, *_format_cells(model.result.metrics)] for title, model in models.items()]
    curves = {title: model.curves for title, model in models.items() if model.curves}
    roc_figure, pr_figure = plot_ranking_curves(curves, bands=False)
    figures = FigureBlock(roc_figure, "ROC curves."), FigureBlock(pr_figure, "Precision-recall curves.")
    warnings = map(WarningBlock, _format_warnings(comparison, models))
    sections = [
        Section("Paired differences", [*_build_difference_blocks(models), *warnings]),
        build_clinical_section({titles[name]: result for name, result in clinical.items()}),
        Section("Each on the shared exams", [TableBlock(["", *_METRIC_TITLES.values()], rows), *figures]),
        Section("Exams compared", list(_build_count_blocks(comparison, models))),
    ]
    write_page(path, _PAGE_TITLES[split], sections, synthetic=synthetic)


def _flatten_interval(column: str, interval: Interval | None) -> dict[str, float | None]:
    return dict(
        zip((column, f"{column}_low", f"{column}_high"), astuple(interval or _UNDEFINED), strict=True)
    )


def _build_difference_blocks(models: Mapping[str, ComparedModel]) -> list[Block]:
    rows = [
        [
            title,
            *_format_cells(model.result.difference),
            format_p_value(test.p),
            format_p_value(test.p_holm),
        ]
        for title, model in models.items()
        if (test := model.result.delong)
    ]
    header = ["", *_METRIC_TITLES.values(), "DeLong p", "After Holm"]
    return [
        TableBlock(header, rows, f"Each minus the reference, {next(iter(models))}"),
        "Higher is better, except for the Brier score. Brackets hold 95% intervals from resampling whole "
        "patients. DeLong's test is two-sided, for ROC-AUC, and allows for several exams per patient; Holm's "
        "adjustment allows for the number of rows. Both take the trained models as given: another seed "
        "would change each value too.",
    ]


def _format_warnings(comparison: Comparison, models: Mapping[str, ComparedModel]) -> Iterator[str]:
    if (patient_count := comparison.minority_patient_count) < _MIN_PATIENTS_PER_CLASS:
        yield f"One class has only {patient_count} patients, so p-values and intervals are approximate."
    for title, model in models.items():
        if count := model.seen_in_training_count:
            yield f"{title} was trained on frames of {count:,} of these exams, so its results are optimistic."


def _build_count_blocks(comparison: Comparison, models: Mapping[str, ComparedModel]) -> Iterator[Block]:
    counts = comparison.counts
    yield (
        f"All results are for the {counts.exams:,} exams ({counts.malignant:,} malignant) of "
        f"{counts.patients:,} patients that every side scored."
    )
    rows = [
        (title, model.exam_count, model.unscored_count, model.exam_count - counts.exams)
        for title, model in models.items()
        if model.rating_levels is None
    ]
    yield TableBlock(["Run", "Exams", "Refused, or no nodule found", "Not compared"], rows)
    for title, model in models.items():
        if model.rating_levels:
            header = [f"{title}, least suspicious first", "Exams", "Malignant"]
            yield TableBlock(header, [astuple(level) for level in model.rating_levels])


def _format_cells(intervals: Mapping[str, Interval]) -> list[str]:
    return [format_interval(intervals.get(key)) for key in _METRIC_TITLES]
