"""`report.html` of `rcaf recalibrate`. It shows no id, frame, file name or path."""

from dataclasses import asdict
from pathlib import Path

from rcaf_monai.evaluation.recalibration import RecalibrationMetrics, SplitComparison
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.reporting.classification.curves import plot_reliability
from rcaf_monai.reporting.classification.summary_cells import format_summary_cells
from rcaf_monai.reporting.exam.page import THRESHOLD_NAMES
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    WarningBlock,
    format_interval,
    format_number,
    write_page,
)
from rcaf_monai.reporting.recalibration.results import (
    SPLIT_TITLES,
    RecalibrationReport,
    format_warnings,
)
from rcaf_monai.reporting.sharing import build_exclusion_summary, build_settings_section

_TWO_RULES_METHOD = (
    " The segmenter's masks and the given masks each got their own calibration. Figures are from bare images "
    "unless they name the given masks."
)
_SHIFT_FINDINGS = {
    "shifted": "The local images differ from those that the source bundle was calibrated on.",
    "not_detected": "No shift was detected from the images that the source bundle was calibrated on.",
}


def write_recalibration_report(path: Path, report: RecalibrationReport) -> None:
    """Write the shareable report as one self-contained page.

    Args:
        path: the HTML file.
        report: the results.
    """
    metrics = report.metrics
    settings = asdict(report.config) | {"sensitivity": metrics.sensitivity, "precision": metrics.precision}
    sections = [
        _build_summary_section(report),
        _build_cohort_section(report),
        _build_calibration_section(metrics),
        _build_operating_points_section(metrics),
        Section("Methods", [format_method(report)]),
        build_settings_section(settings),
    ]
    write_page(path, "Recalibration report", sections, synthetic=metrics.synthetic)


def list_comparisons(metrics: RecalibrationMetrics) -> dict[str, SplitComparison]:
    """Return each split by its title, and again with given masks if the bundle has a rule for them.

    Args:
        metrics: the results.
    """
    return {SPLIT_TITLES[split]: comparison for split, comparison in metrics.splits.items()} | {
        f"{SPLIT_TITLES[split]}, with the given masks": comparison
        for split, comparison in (metrics.given_masks or {}).items()
    }


def list_summary_rows(comparison: SplitComparison) -> list[list[str]]:
    """Return rows of a title, the value before and the value after.

    Args:
        comparison: one split.
    """
    before, after = format_summary_cells(comparison.before), format_summary_cells(comparison.after)
    return [[title, before[title], after[title]] for title in before]


def format_method(report: RecalibrationReport) -> str:
    """Return a paragraph on what was refitted, and on how the figures were estimated.

    Args:
        report: the results.
    """
    metrics, fold_count = report.metrics, len({e.fold for e in report.cohort.select_split("development")})
    confidence = f"with {metrics.confidence:.0%} confidence" if metrics.confidence else "as a point estimate"
    return (
        "The network was not changed. A temperature and an intercept, the thresholds and the "
        "out-of-distribution check were refitted on the local cohort. The sensitivity threshold was to reach "
        f"{metrics.sensitivity:.0%} {confidence}. The figures after recalibration were cross-fitted in "
        f"{fold_count} folds of whole patients: each exam was judged by a check, a calibration and "
        "thresholds that were fitted on the other folds. The new bundle was fitted on all folds"
        f"{', and then scored the test rows' * ('test' in metrics.splits)}."
    ) + _TWO_RULES_METHOD * bool(metrics.given_masks)


def _build_summary_section(report: RecalibrationReport) -> Section:
    metrics = report.metrics
    blocks: list[Block] = [
        *map(WarningBlock, format_warnings(report)),
        f"What rcaf predict returns with the source bundle (before, model {metrics.source_model_id}) and "
        f"with the new one (after, model {metrics.model_id}).",
        *(
            TableBlock(["", "Before", "After"], list_summary_rows(comparison), title)
            for title, comparison in list_comparisons(metrics).items()
        ),
        "An exam without a score counts as referred, so refusals raise sensitivity and lower specificity. "
        "ROC-AUC and calibration cover scored exams only: ROC-AUC changes only where the two bundles refuse "
        "different frames. Brackets hold 95% intervals from resampling whole patients.",
    ]
    return Section("Summary", blocks)


def _build_cohort_section(report: RecalibrationReport) -> Section:
    splits = report.metrics.splits
    titles = {"patients": "Patients", "exams": "Exams", "malignant": "Malignant", "benign": "Benign"}
    rows = [
        [title, *(f"{getattr(comparison.after.counts, name):,}" for comparison in splits.values())]
        for name, title in titles.items()
    ]
    shift_finding = _SHIFT_FINDINGS.get(report.metrics.source_shift.status, "")
    blocks: list[Block] = [
        TableBlock(["", *(SPLIT_TITLES[split] for split in splits)], rows),
        f"Labels: {report.cohort.public_label_kind}. {shift_finding}",
        *build_exclusion_summary(report.cohort),
    ]
    return Section("Cohort", blocks)


def _build_calibration_section(metrics: RecalibrationMetrics) -> Section:
    before, after = _format_rule_cells(metrics.source_rule), _format_rule_cells(metrics.rule)
    blocks: list[Block] = [
        "The probability is sigmoid(logit / temperature + intercept). It holds at the prevalence that it was "
        "fitted at; for another, pass --prevalence to rcaf predict.",
        TableBlock(["", "Before", "After"], [[title, before[title], after[title]] for title in before]),
    ]
    for split, comparison in metrics.splits.items():
        if curves := {name.title(): curve for name, curve in comparison.reliability_curves.items()}:
            blocks.append(FigureBlock(plot_reliability(curves), f"{SPLIT_TITLES[split]}."))
    return Section("Calibration", blocks)


def _format_rule_cells(rule: DecisionRule) -> dict[str, str]:
    return {
        "Temperature": format_number(rule.temperature),
        "Intercept": format_number(rule.intercept),
        "Prevalence": f"{rule.prevalence:.1%}",
        **{f"{THRESHOLD_NAMES[name]} threshold": format_number(x) for name, x in rule.thresholds.items()},
    }


def _build_operating_points_section(metrics: RecalibrationMetrics) -> Section:
    header, tables = ["Threshold", "Bundle", "Sensitivity", "Specificity", "Precision (PPV)", "NPV"], []
    for split, comparison in metrics.splits.items():
        rows = []
        for name in metrics.rule.thresholds:
            for title, side in ("Before", comparison.before), ("After", comparison.after):
                point = side.thresholds[name]
                intervals = point.sensitivity, point.specificity, point.precision, point.npv
                rows.append([THRESHOLD_NAMES[name], title, *map(format_interval, intervals)])
        tables.append(TableBlock(header, rows, SPLIT_TITLES[split]))
    return Section("Operating points", tables)
