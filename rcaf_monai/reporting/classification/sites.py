"""Leave-one-site-out results: the report's section, warning and Methods text, and the terminal's lines."""

from rcaf_monai.data.sites import MIN_TRAINING_FRACTION
from rcaf_monai.evaluation.analysis import ClassificationMetrics, CohortAnalysis
from rcaf_monai.evaluation.sites import SiteMetrics, SiteValidation
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, format_interval

_HOLDOUT_SENTENCE = (
    "Each {column}'s development exams were scored by one model that was trained on no patient of that "
    "{column}, with a calibration and a sensitivity threshold fitted on the other patients' scores."
)
_THRESHOLD_SENTENCE = (
    "The bundle's sensitivity threshold was the highest that reached the target both overall and on each "
    "{column}'s held-out scores."
)


def build_site_section(analysis: CohortAnalysis) -> Section:
    """Return each site's metrics as a new site, and at the bundle's threshold.

    Args:
        analysis: the statistics of a run with `metrics.sites`.
    """
    validation, threshold = analysis.metrics.sites, analysis.metrics.rule.thresholds["sensitivity"]
    assert validation is not None
    column, held_out = validation.column, _select_held_out_sites(validation)
    blocks: list[Block] = [
        f"{_HOLDOUT_SENTENCE.format(column=column)} These figures estimate what to expect at a new {column}."
    ]
    if analysis.metrics.segmenter and not analysis.metrics.predicted_masks:
        blocks.append(f"The segmenter was held out by patient only, so it has seen every {column}.")
    header = [
        column.capitalize(),
        "Exams (malignant)",
        "ROC-AUC",
        "Sensitivity",
        "Specificity",
        "Brier score",
    ]
    rows = [
        [name, f"{site.counts.exams:,} ({site.counts.malignant:,})"]
        + [format_interval(x, 2) for x in (site.roc_auc, site.sensitivity, site.specificity, site.brier)]
        for name, site in held_out.items()
    ]
    blocks += [TableBlock(header, rows)] if rows else []
    blocks.append(
        f"{_THRESHOLD_SENTENCE.format(column=column)} It is {threshold:.3f}, against "
        f"{validation.pooled_threshold:.3f} for all exams pooled."
    )
    rows = [
        [name, format_interval(site.bundle_sensitivity, 2), format_interval(site.bundle_specificity, 2)]
        for name, site in held_out.items()
    ]
    caption = "At the bundle's threshold, which was fitted to these scores"
    blocks += [TableBlock([header[0], "Sensitivity", "Specificity"], rows, caption)] if rows else []
    if names := [name for name in validation.sites if name not in held_out]:
        blocks.append(
            f"Not held out: {', '.join(names)}. That would leave under {MIN_TRAINING_FRACTION:.0%} of the "
            "patients, or too few of one class. The threshold holds on their out-of-fold scores instead."
        )
    if validation.exams_without_site:
        blocks.append(
            f"{validation.exams_without_site:,} exams name no {column}, or several, and are in no row. Those "
            "that name none were used for training."
        )
    return Section(f"Leave one {column} out", blocks)


def format_site_warnings(analysis: CohortAnalysis) -> list[str]:
    """Return one paragraph if a threshold from the other sites clearly missed its target at some site.

    Args:
        analysis: the run's statistics.
    """
    validation, calibrator = analysis.metrics.sites, analysis.calibrator
    if validation is None or calibrator is None:
        return []
    misses = [
        f"{format_interval(site.sensitivity, 2)} at {name}"
        for name, site in _select_held_out_sites(validation).items()
        if site.sensitivity.high is not None and site.sensitivity.high < calibrator.sensitivity
    ]
    warning = (
        f"The sensitivity threshold may not hold at a new {validation.column}. Fitted on the others, it gave "
        f"{'; '.join(misses)}. Run `rcaf recalibrate` wherever the bundle is newly used."
    )
    return [warning] if misses else []


def format_site_methods(validation: SiteValidation | None) -> list[str]:
    """Return the Methods paragraph, or none for a run without sites.

    Args:
        validation: the run's leave-one-site-out results.
    """
    if validation is None:
        return []
    counts = (
        f"Of {len(validation.sites)} {{column}}s, {len(_select_held_out_sites(validation))} were held out."
    )
    return [f"{counts} {_HOLDOUT_SENTENCE} {_THRESHOLD_SENTENCE}".format(column=validation.column)]


def format_site_lines(metrics: ClassificationMetrics) -> list[str]:
    """Return the terminal's line on the range of the sites' ROC-AUCs, or none if no site has one.

    Args:
        metrics: the run's metrics.
    """
    if metrics.sites is None:
        return []
    sites = _select_held_out_sites(metrics.sites).values()
    values = [site.roc_auc.value for site in sites if site.roc_auc.value is not None]
    title = f"Leave-one-{metrics.sites.column}-out ROC-AUC{' on synthetic data' * metrics.synthetic}"
    return [f"{title}: {min(values):.3f} to {max(values):.3f}"] if values else []


def _select_held_out_sites(validation: SiteValidation) -> dict[str, SiteMetrics]:
    return {name: site for name, site in validation.sites.items() if site is not None}
