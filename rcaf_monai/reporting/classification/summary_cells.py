"""The main metrics of one split as text, for a compact table."""

from rcaf_monai.evaluation.summary import SplitMetrics, UnscoredExams
from rcaf_monai.reporting.html.page import format_interval


def format_summary_cells(metrics: SplitMetrics) -> dict[str, str]:
    """Return one column of a summary table, by row title.

    Args:
        metrics: one split under one bundle.
    """
    point = metrics.thresholds["sensitivity"]
    return {
        "Exams scored": f"{metrics.counts.scored:,} of {metrics.counts.exams:,}",
        "Exams refused": f"{count_unscored_exams(metrics.refused):,}",
        "Exams with no nodule found": f"{count_unscored_exams(metrics.no_nodule):,}",
        "Sensitivity at the sensitivity threshold": format_interval(point.sensitivity),
        "Specificity at the sensitivity threshold": format_interval(point.specificity),
        "ROC-AUC": format_interval(metrics.roc_auc),
        "Brier score": format_interval(metrics.brier),
        "ECE": format_interval(metrics.ece),
        "Calibration slope": format_interval(metrics.calibration_slope),
        "Calibration intercept": format_interval(metrics.calibration_intercept),
    }


def count_unscored_exams(exams: UnscoredExams | None) -> int:
    """Return the number of exams of both classes.

    Args:
        exams: `SplitMetrics.refused` or `SplitMetrics.no_nodule`.
    """
    return sum(exams.counts.values()) if exams else 0
