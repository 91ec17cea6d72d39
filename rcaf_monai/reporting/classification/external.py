"""The report's table of a bundle's internal results against those on the evaluated cohort."""

from rcaf_monai.evaluation.analysis import ClassificationMetrics
from rcaf_monai.evaluation.summary import SplitMetrics
from rcaf_monai.reporting.html.page import Section, TableBlock, format_interval

_TITLE = "Internal and external results"
_METRIC_TITLES = {"prevalence": "Prevalence", "roc_auc": "ROC-AUC", "pr_auc": "PR-AUC"}
_CALIBRATION_TITLES = {
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
_COUNT_TITLES = {
    "patients": "Patients",
    "exams": "Exams",
    "malignant": "Malignant exams",
    "scored": "Scored exams",
}


def build_external_section(metrics: ClassificationMetrics) -> Section:
    """Return the table for an evaluation; no blocks for a training run.

    Args:
        metrics: the run's `metrics.json`.
    """
    if "development" in metrics.splits:
        return Section(_TITLE, [])
    if metrics.internal is None:
        return Section(_TITLE, ["Neither this bundle nor its run directory holds results at its thresholds."])
    external = metrics.splits["test"]
    internal_test = metrics.internal.test
    is_internal_test = internal_test and (internal_test.counts, internal_test.roc_auc.value) == (
        external.counts,
        external.roc_auc.value,
    )
    splits = {
        "Internal, out of fold": metrics.internal.development,
        "Internal test": internal_test,
        "This cohort (not external)"
        if external.seen_in_training or is_internal_test
        else "External": external,
    }
    columns = {title: _format_cells(split) for title, split in splits.items() if split}
    rows = [[title, *(cells[title] for cells in columns.values())] for title in _format_cells(external)]
    explanation = (
        "The internal results are those of the run that trained the bundle. The cohort is external only if "
        "its patients come from another source than that run's."
    )
    return Section(_TITLE, [TableBlock(["", *columns], rows, name="internal_external"), explanation])


def _format_cells(metrics: SplitMetrics) -> dict[str, str]:
    cells = {title: f"{getattr(metrics.counts, field):,}" for field, title in _COUNT_TITLES.items()}
    for field, title in (_METRIC_TITLES | _CALIBRATION_TITLES).items():
        cells[title] = format_interval(getattr(metrics, field))
    for name in ("sensitivity", "youden"):
        for field in ("sensitivity", "specificity"):
            title = f"{field.title()} at the {name.replace('youden', 'Youden')} threshold"
            cells[title] = format_interval(getattr(metrics.thresholds[name], field))
    return cells
