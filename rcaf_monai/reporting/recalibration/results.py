"""The input of a recalibration's report and model card, and the content that both show."""

from collections.abc import Iterator
from dataclasses import dataclass

from rcaf_monai.artifacts.metadata import ClassifierMetadata
from rcaf_monai.config.recalibration import RecalibrateConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.evaluation.recalibration import RecalibrationMetrics
from rcaf_monai.evaluation.summary import SplitMetrics
from rcaf_monai.reporting.classification.shift import format_shift_warnings
from rcaf_monai.reporting.classification.summary_cells import count_unscored_exams
from rcaf_monai.reporting.html.page import format_interval

SPLIT_TITLES = {"development": "Local cohort, cross-fitted", "test": "Test rows, held out"}
_MIN_EXAMS_PER_CLASS = 30
_MAX_REFUSED_FRACTION = 0.1


@dataclass(frozen=True)
class RecalibrationReport:
    """A finished recalibration."""

    metrics: RecalibrationMetrics
    cohort: Cohort
    model: ClassifierMetadata
    """That of the new bundle."""
    config: RecalibrateConfig
    has_shift_reference: bool


def format_warnings(report: RecalibrationReport) -> list[str]:
    """Return a paragraph for each limitation of the new bundle or its figures. None holds user text.

    Args:
        report: the results.
    """
    metrics = report.metrics
    warnings = [*metrics.rule.notes, *format_shift_warnings(metrics.test_shift)]
    if not metrics.rule.is_informative:
        warnings.append(
            "`rcaf predict` gives no result with the new bundle. The network's ROC-AUC on this cohort is "
            f"{format_interval(metrics.network_roc_auc)}, which recalibration cannot change. Check the "
            "labels, or train on local data with `rcaf train`."
        )
    else:
        warnings += _format_performance_warnings(metrics.splits["development"].after)
    return warnings + list(_format_cohort_warnings(report))


def _format_performance_warnings(metrics: SplitMetrics) -> Iterator[str]:
    if (metrics.roc_auc.low or 0) <= 0.5:
        yield (
            f"The ROC-AUC on this cohort, {format_interval(metrics.roc_auc)}, does not exclude chance. "
            "Recalibration cannot change how exams are ranked."
        )
    if (
        refused_count := count_unscored_exams(metrics.refused)
    ) > _MAX_REFUSED_FRACTION * metrics.counts.exams:
        yield (
            f"{refused_count:,} of {metrics.counts.exams:,} exams are still refused after recalibration. "
            "predictions.csv gives the reasons."
        )


def _format_cohort_warnings(report: RecalibrationReport) -> Iterator[str]:
    metrics, counts = report.metrics, report.metrics.splits["development"].after.counts
    if min(counts.malignant, counts.benign) < _MIN_EXAMS_PER_CLASS:
        yield (
            f"The cohort is small: {counts.malignant} malignant and {counts.benign} benign exams. With fewer "
            f"than {_MIN_EXAMS_PER_CLASS} in a class, the new probabilities and thresholds are imprecise."
        )
    if metrics.excluded_training_patients:
        yield (
            f"{metrics.excluded_training_patients:,} patients were excluded because the network was trained "
            "on their frames, which would bias the calibration. cases.html lists them."
        )
    if metrics.previously_fitted_exams:
        yield (
            f"An earlier recalibration was fitted on {metrics.previously_fitted_exams:,} of these exams, so "
            "the figures before may be optimistic. The figures after are not affected."
        )
    if report.cohort.per_image:
        yield (
            "This set has no patient ids, so each image counts as a patient. If patients have several "
            "images, the intervals and the bound on sensitivity are optimistic."
        )
    if not report.has_shift_reference:
        yield "The cohort is too small to be a reference for the shift test, so the new bundle runs none."
