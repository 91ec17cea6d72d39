"""The report's sections on the model's performance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rcaf_monai.evaluation.analysis import ClassificationMetrics, CohortAnalysis
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.reporting.classification.curves import (
    mark_operating_points,
    plot_decision_curve,
    plot_learning_curves,
    plot_ranking_curves,
    plot_reliability,
)
from rcaf_monai.reporting.classification.shift import format_shift_notes, format_shift_warnings
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    WarningBlock,
    format_interval,
    format_number,
)

_SPLIT_TITLES = {"development": "Development, out of fold", "test": "Test"}
_ROC_CAPTION = (
    "ROC curve, with a pointwise 95% band, and the AUC with its 95% interval. Markers are the operating "
    "points. They can lie off the curve, since unscored exams count as referred and each development fold "
    "has its own thresholds."
)
_CALIBRATION_TITLES = {
    "brier": "Brier score",
    "ece": "ECE",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
}
_SUMMARY_TITLES = {
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    **_CALIBRATION_TITLES,
    "prevalence": "Prevalence",
}
_METHOD_TITLES = {
    "none": "Uncalibrated",
    "temperature": "Temperature only",
    "temperature_and_intercept": "Temperature and intercept",
}
_DECISION_TITLES = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision (PPV)",
    "npv": "NPV",
    "f1": "F1",
}
_CONFUSION_TITLES = {
    "tp": "True positives",
    "fn": "False negatives",
    "tn": "True negatives",
    "fp": "False positives",
}


def build_summary_section(analysis: CohortAnalysis, warnings: Sequence[str]) -> Section:
    """Return the main metrics of each split, side by side, and the warnings. A shift precedes them all.

    Args:
        analysis: the run's statistics.
        warnings: paragraphs on what limits the metrics.
    """
    columns = {
        f"{_SPLIT_TITLES[split]} ({metrics.counts.exams:,} exams)": metrics
        for split, metrics in analysis.metrics.splits.items()
    }
    explanation = (
        f"Labels: {analysis.cohort.public_label_kind}. Brackets hold 95% intervals from resampling whole "
        "patients."
    )
    table = _build_interval_table(columns, _SUMMARY_TITLES)
    shift = analysis.metrics.shift
    blocks: list[Block] = [
        *map(WarningBlock, format_shift_warnings(shift, "the test cohort")),
        table,
        explanation,
    ]
    return Section("Summary", [*blocks, *format_shift_notes(shift), *map(WarningBlock, warnings)])


def build_learning_section(history: Sequence[EpochRecord]) -> Section:
    """Return the charts of loss and validation ROC-AUC by epoch; no blocks without a history.

    Args:
        history: every epoch of every fold, in order.
    """
    if not history:
        return Section("Learning curves", [])
    loss = FigureBlock(
        plot_learning_curves(history, "loss", "Training loss"), "Dashed lines are stage 1.", "learning_loss"
    )
    validation = FigureBlock(
        plot_learning_curves(history, "validation_auc", "Validation ROC-AUC"),
        "Dots mark the selected epochs. They were selected on this curve, so it is optimistic: do not quote "
        "it.",
        "learning_roc_auc",
    )
    return Section("Learning curves", [loss, validation])


def build_discrimination_section(analysis: CohortAnalysis) -> Section:
    """Return the ROC and precision-recall curves, and each form of the out-of-fold ROC-AUC.

    Args:
        analysis: the run's statistics.
    """
    curves = {
        split.title(): result.ranking_curves
        for split, result in analysis.splits.items()
        if result.ranking_curves
    }
    if not curves:
        return Section(
            "Discrimination", ["ROC and precision-recall curves need scored exams of both classes."]
        )
    roc_figure, pr_figure = plot_ranking_curves(curves, bands=True)
    splits = analysis.metrics.splits
    mark_operating_points(roc_figure, {s.title(): splits[s] for s in splits if s.title() in curves})
    blocks: list[Block] = [
        FigureBlock(roc_figure, _ROC_CAPTION, "roc"),
        FigureBlock(pr_figure, "Precision-recall curve. Chance is the prevalence.", "precision_recall"),
    ]
    if development := analysis.metrics.splits.get("development"):
        intervals = {
            "Pooled, on calibrated probabilities": development.roc_auc,
            "Pooled, on raw logits": development.roc_auc_logit,
            "Mean over folds": development.roc_auc_fold_mean,
            **{f"Fold {fold}": auc for fold, auc in (development.roc_auc_by_fold or {}).items()},
        }
        rows = [(title, format_interval(auc)) for title, auc in intervals.items()]
        blocks.append(TableBlock(["Out of fold", "ROC-AUC"], rows, name="roc_auc_by_fold"))
    return Section("Discrimination", blocks)


def build_calibration_section(analysis: CohortAnalysis) -> Section:
    """Return the reliability curves and metrics under each calibration method.

    Args:
        analysis: the run's statistics.
    """
    rule = analysis.metrics.rule
    blocks: list[Block] = [
        f"The bundle's probability is sigmoid(logit / {rule.temperature:.3f} {'−+'[rule.intercept >= 0]} "
        f"{abs(rule.intercept):.3f}), fitted at a prevalence of {rule.prevalence:.1%}. A calibrated model "
        "has slope 1 and intercept 0. A slope under 1 means overconfidence; a negative intercept, risks too "
        "high."
    ]
    results = {
        split.title(): {
            _METHOD_TITLES[method] + " (in use)" * calibration.is_in_use: calibration
            for method, calibration in result.calibrations.items()
        }
        for split, result in analysis.splits.items()
        if result.calibrations
    }
    for method in next(iter(results.values()), ()):
        curves = {split: calibrations[method].curve for split, calibrations in results.items()}
        blocks.append(
            FigureBlock(
                plot_reliability(curves), f"{method}.", f"calibration {method.removesuffix(' (in use)')}"
            )
        )
    for split, calibrations in results.items():
        columns = {method: calibration.metrics for method, calibration in calibrations.items()}
        blocks.append(replace(_build_interval_table(columns, _CALIBRATION_TITLES), caption=split))
    return Section("Calibration", blocks)


def build_operating_points_section(metrics: ClassificationMetrics) -> Section:
    """Return a table for each split of the metrics at each threshold.

    Args:
        metrics: the run's `metrics.json`.
    """
    blocks: list[Block] = [
        "An exam is referred when its probability reaches the threshold, or when it has none. The thresholds "
        "were fixed on development patients. Precision and NPV hold only at the prevalence of the cohort "
        "they come from."
    ]
    for split, split_metrics in metrics.splits.items():
        points = split_metrics.thresholds
        table = _build_interval_table(
            {name.title(): point for name, point in points.items()}, _DECISION_TITLES
        )
        rows = [*table.rows]
        rows += [
            [title, *(getattr(point.counts, field) for point in points.values())]
            for field, title in _CONFUSION_TITLES.items()
        ]
        if split == "test" or "test" not in metrics.splits:
            thresholds = (format_number(metrics.rule.thresholds[name]) for name in points)
            rows.insert(0, ["The bundle's threshold", *thresholds])
        caption = "Test" if split == "test" else "Development, each fold at thresholds from the other folds"
        blocks.append(TableBlock(table.header, rows, caption))
    return Section("Operating points", blocks)


def build_decision_curve_section(analysis: CohortAnalysis) -> Section:
    """Return a chart of net benefit for each split.

    Args:
        analysis: the run's statistics.
    """
    explanation = (
        "A threshold of 0.1 accepts nine needless referrals for each cancer found. The model helps at the "
        "thresholds where its line lies above both others."
    )
    figures = [
        FigureBlock(plot_decision_curve(result.decision_curve), f"{split.title()}.")
        for split, result in analysis.splits.items()
    ]
    return Section("Decision curve", [explanation, *figures])


def _build_interval_table(columns: Mapping[str, object], titles: Mapping[str, str]) -> TableBlock:
    """Return a column for each dataclass of intervals, and a row for each field in `titles`."""
    rows = [
        [title, *(format_interval(getattr(column, field)) for column in columns.values())]
        for field, title in titles.items()
    ]
    return TableBlock(["", *columns], rows)
