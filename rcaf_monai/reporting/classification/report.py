"""`report.html` of `rcaf train` and `rcaf evaluate`. It shows no id, frame, file name or path."""

from pathlib import Path

from rcaf_monai.data.cohort import Split
from rcaf_monai.evaluation.analysis import ClassificationMetrics, CohortAnalysis
from rcaf_monai.evaluation.subgroups import OTHER, SubgroupMetrics
from rcaf_monai.reporting.classification import performance
from rcaf_monai.reporting.classification.audit import build_audit_section
from rcaf_monai.reporting.classification.bare_images import build_bare_image_section
from rcaf_monai.reporting.classification.clinical import build_clinical_section
from rcaf_monai.reporting.classification.descriptors import build_descriptor_section
from rcaf_monai.reporting.classification.external import build_external_section
from rcaf_monai.reporting.classification.methods import format_methods
from rcaf_monai.reporting.classification.participants import build_participant_section
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.classification.sites import build_site_section
from rcaf_monai.reporting.classification.warnings import format_warnings
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, format_interval, write_page
from rcaf_monai.reporting.sharing import build_exclusion_summary, build_settings_section


def write_classification_report(path: Path, report: ClassificationReport) -> list[Section]:
    """Write the shareable report as one self-contained page, and return its sections.

    Args:
        path: the HTML file.
        report: the run's statistics and description.
    """
    analysis, metrics = report.analysis, report.analysis.metrics
    sections = [
        performance.build_summary_section(analysis, format_warnings(report)),
        build_bare_image_section(metrics),
        build_external_section(metrics),
        _build_cohort_section(analysis),
        build_participant_section(analysis),
        performance.build_learning_section(report.history),
        performance.build_discrimination_section(analysis),
        performance.build_calibration_section(analysis),
        performance.build_operating_points_section(metrics),
        performance.build_decision_curve_section(analysis),
        build_clinical_section({split.title(): value for split, value in (metrics.clinical or {}).items()}),
        build_descriptor_section(metrics.descriptors),
        *([build_site_section(analysis)] if metrics.sites else []),
        _build_subgroup_section(metrics),
        *([build_audit_section(metrics.audit)] if metrics.audit else []),
        _build_error_section(analysis),
        Section("Methods", format_methods(report)),
        build_settings_section(report.settings),
    ]
    title = "Training report" if "development" in metrics.splits else "Evaluation report"
    write_page(path, title, sections, synthetic=metrics.synthetic)
    return sections


def _build_cohort_section(analysis: CohortAnalysis) -> Section:
    columns = [_describe_split(analysis, split) for split in analysis.splits]
    rows = [[title, *(column[title] for column in columns)] for title in columns[0]]
    table = TableBlock(["", *(split.title() for split in analysis.splits)], rows)
    return Section("Cohort", [table, *build_exclusion_summary(analysis.cohort)])


def _describe_split(analysis: CohortAnalysis, split: Split) -> dict[str, str]:
    """Return the split's cells of the cohort table, by row title."""
    metrics, frames = analysis.metrics.splits[split], analysis.splits[split].frames
    counts, mask_counts = metrics.counts, analysis.splits[split].mask_counts
    masks = ", ".join(f"{count:,} {source}" for source, count in mask_counts.items()) or "predicted"
    unscored = {
        title: "{malignant:,} malignant, {benign:,} benign".format(**exams.counts) if exams else "0"
        for title, exams in (("No nodule found", metrics.no_nodule), ("Refused", metrics.refused))
    }
    return {
        "Patients": f"{counts.patients:,}",
        "Exams": f"{counts.exams:,}",
        "Malignant exams": f"{counts.malignant:,} ({counts.malignant / counts.exams:.1%})",
        "Benign exams": f"{counts.benign:,} ({counts.benign / counts.exams:.1%})",
        "Scored exams": f"{counts.scored:,}",
        **unscored,
        "Frames": f"{frames.total:,}",
        "Frames per exam, median (range)": (
            f"{frames.median_per_exam:g} ({frames.min_per_exam} to {frames.max_per_exam})"
        ),
        "Masks": masks.replace("expert", "simulated") if analysis.metrics.synthetic else masks,
    }


def _build_subgroup_section(metrics: ClassificationMetrics) -> Section:
    if not any(metrics.subgroups.values()):
        hint = (
            "Name manifest columns with --subgroups, such as age or scanner, to see results for each value."
        )
        return Section("Subgroups", [hint])
    blocks: list[Block] = [
        "Sensitivity and specificity are at the sensitivity threshold. Small subgroups differ by chance: "
        "read the intervals. A measurement without cut points is cut into thirds of the whole cohort. Rare "
        f"values, and values that could identify a patient, are pooled as {OTHER}."
    ]
    header = ["Subgroup", "Exams (malignant)", "ROC-AUC", "Sensitivity", "Specificity", "Brier score"]
    for split, columns in metrics.subgroups.items():
        rows = [
            [f"{column}: {level}", *_format_subgroup_cells(subgroup)]
            for column, levels in columns.items()
            for level, subgroup in levels.items()
        ]
        blocks.append(TableBlock(header, rows, split.title()))
    return Section("Subgroups", blocks)


def _format_subgroup_cells(subgroup: SubgroupMetrics) -> list[str]:
    counts = subgroup.counts
    intervals = subgroup.roc_auc, subgroup.sensitivity, subgroup.specificity, subgroup.brier
    size = f"{counts.exams:,} ({counts.malignant:,})"
    if unscored_count := counts.exams - counts.scored:
        size += f", {unscored_count:,} unscored"
    return [size, *(format_interval(interval, 2) for interval in intervals)]


def _build_error_section(analysis: CohortAnalysis) -> Section:
    error_count = sum(len(result.misclassified) for result in analysis.splits.values())
    scored_count = sum(metrics.counts.scored for metrics in analysis.metrics.splits.values())
    paragraph = (
        f"{error_count:,} of {scored_count:,} scored exams lie on the wrong side of a probability of 0.5."
    )
    return Section("Errors", [paragraph + " cases.html shows the most confident errors." * bool(error_count)])
