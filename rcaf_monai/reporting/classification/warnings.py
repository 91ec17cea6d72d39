"""The warnings at the top of a classifier's report."""

from collections.abc import Iterator

from rcaf_monai.evaluation.analysis import CohortAnalysis
from rcaf_monai.evaluation.summary import SplitMetrics
from rcaf_monai.reporting.classification.caveats import format_audit_caveats, format_threshold_caveats
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.classification.sites import format_site_warnings
from rcaf_monai.reporting.html.page import format_interval

_MIN_EXAMS_PER_CLASS = 30
_MAX_POOLING_LOSS = 0.02
_MAX_PREVALENCE_DIFFERENCE = 0.1
_MASK_WARNINGS = {
    "box": "Some or all masks are bounding boxes. The results do not apply to delineated nodules.",
    "predicted": "Some or all masks come from a segmenter. The results include its errors.",
}


def format_warnings(report: ClassificationReport) -> list[str]:
    """Return a paragraph for each limitation of the main metrics.

    Args:
        report: the run's statistics and description.
    """
    analysis, metrics = report.analysis, report.analysis.metrics
    warnings = format_audit_caveats(metrics)
    warnings += [*report.warnings, *metrics.rule.notes, *format_site_warnings(analysis)]
    warnings += _format_cohort_warnings(analysis)
    for split, split_metrics in metrics.splits.items():
        warnings += [*_format_split_warnings(split, split_metrics), *_format_pooling_warning(split_metrics)]
    target = analysis.calibrator.sensitivity if analysis.calibrator else report.target_sensitivity
    warnings += format_threshold_caveats(metrics, target)
    return warnings + list(_format_test_warnings(analysis))


def _format_cohort_warnings(analysis: CohortAnalysis) -> Iterator[str]:
    if analysis.cohort.per_image:
        yield (
            "This set has no patient ids, so each image counts as a patient. One patient's images may be in "
            "both splits: metrics may be too high and intervals too narrow."
        )
    sources = {sample.mask_source for exam in analysis.cohort.exams for sample in exam.samples}
    yield from (warning for source, warning in _MASK_WARNINGS.items() if source in sources)


def _format_split_warnings(split: str, metrics: SplitMetrics) -> Iterator[str]:
    counts = metrics.counts
    if (minority_count := min(counts.malignant, counts.benign)) < _MIN_EXAMS_PER_CLASS:
        consequence = (
            "too few for precise estimates. Quote the intervals"
            if minority_count
            else "so ROC-AUC is undefined"
        )
        classes = f"{counts.malignant} malignant and {counts.benign} benign"
        yield f"The {split} cohort has {classes} exams, {consequence}."
    for opening, exams in (
        ("No nodule was found in", metrics.no_nodule),
        ("The model refused", metrics.refused),
    ):
        if exams:
            yield (
                f"{opening} {sum(exams.counts.values()):,} of {counts.exams:,} {split} exams: a fraction of "
                f"{format_interval(exams.malignant)} of the malignant and {format_interval(exams.benign)} of "
                "the benign. They count as referred at every threshold, and are excluded from ROC-AUC, "
                "PR-AUC and calibration."
            )
    if metrics.unfamiliar and metrics.unfamiliar.value:
        yield (
            f"A fraction of {format_interval(metrics.unfamiliar)} of the {split} exams is out of "
            "distribution: every frame is far from the training data."
        )


def _format_pooling_warning(metrics: SplitMetrics) -> Iterator[str]:
    """Warn if pooling the folds lowers the out-of-fold ROC-AUC, and name the larger cause."""
    intervals = metrics.roc_auc, metrics.roc_auc_logit, metrics.roc_auc_fold_mean
    pooled, on_logits, fold_mean = (interval.value if interval else None for interval in intervals)
    if pooled is None or on_logits is None or fold_mean is None or fold_mean - pooled <= _MAX_POOLING_LOSS:
        return
    cause = (
        "The fold models score on different scales, which weakens calibration and thresholds."
        if fold_mean - on_logits > on_logits - pooled
        else "Each fold has its own calibration, and those differ where a cohort is small or a model weak."
    )
    yield f"The pooled out-of-fold ROC-AUC is {pooled:.3f}, but the fold mean is {fold_mean:.3f}. {cause}"


def _format_test_warnings(analysis: CohortAnalysis) -> Iterator[str]:
    test, rule = analysis.metrics.splits.get("test"), analysis.metrics.rule
    if test is None:
        yield "There is no test cohort. If settings were chosen on these results, they are optimistic."
    elif abs((prevalence := test.prevalence.value or 0) - rule.prevalence) > _MAX_PREVALENCE_DIFFERENCE:
        yield (
            f"{prevalence:.0%} of the test exams are malignant, but the model was calibrated at "
            f"{rule.prevalence:.0%}. That alone shifts the calibration intercept."
        )
