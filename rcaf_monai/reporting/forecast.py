"""The lines of `rcaf check` on the precision that a cohort can give, and on what to change."""

import math
from collections.abc import Sequence

from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.forecast import (
    ASSUMED_ROC_AUC,
    compute_class_sizes,
    compute_max_sensitivity,
    compute_required_factor,
    forecast_intervals,
)
from rcaf_monai.evaluation.thresholds import count_allowed_misses, count_required_patients

TARGET_WIDTH = 0.15
"""The widest ROC-AUC interval that gets no advice."""
_MAX_TEST_FRACTION = 0.5
_METRIC_TITLES = {"roc_auc": "ROC-AUC", "sensitivity": "sensitivity", "specificity": "specificity"}


def format_forecast(cohort: Cohort, calibrator: Calibrator, *, is_split_given: bool) -> list[str]:
    """Return the expected intervals, whether the sensitivity threshold can be bounded, and the advice.

    Args:
        cohort: a labelled cohort with its splits assigned.
        calibrator: the target sensitivity and its confidence.
        is_split_given: whether the data fix the splits, so that `--test_fraction` has no effect.
    """
    development, test = cohort.select_split("development"), cohort.select_split("test")
    exams, title = (test, "test") if test else (development, "out-of-fold")
    sizes = compute_class_sizes(exams)
    malignant_count = sum(exam.label == 1 for exam in exams)
    lines = [
        f"Forecast of the {title} intervals (95%), for {malignant_count} malignant and "
        f"{len(exams) - malignant_count} benign exams of {_count_patients(exams)} patients:"
    ]
    if min(sizes.malignant, sizes.benign) == 0:
        lines.append("  ROC-AUC will be undefined. Put patients of both classes in the test split.")
    else:
        forecast = forecast_intervals(sizes, calibrator.sensitivity)
        for field, name in _METRIC_TITLES.items():
            interval = getattr(forecast, field)
            lines.append(
                f"  {name:<12} {interval.low:.2f} to {interval.high:.2f} (width {interval.width:.2f}), "
                f"assuming {interval.value:.2f}"
            )
        if forecast.roc_auc.width > TARGET_WIDTH:
            lines += _format_size_advice(cohort, exams, calibrator, is_split_given)
    return lines + _format_threshold_lines(development, calibrator, has_test=bool(test))


def _count_patients(exams: Sequence[Exam]) -> int:
    return len({exam.patient_id for exam in exams})


def _format_size_advice(
    cohort: Cohort, exams: Sequence[Exam], calibrator: Calibrator, is_split_given: bool
) -> list[str]:
    factor = compute_required_factor(compute_class_sizes(exams), TARGET_WIDTH)
    required_count, total_count = math.ceil(factor * _count_patients(exams)), _count_patients(cohort.exams)
    has_test = len(exams) < len(cohort.exams)
    requirement = (
        f"  A ROC-AUC of {ASSUMED_ROC_AUC} needs about {required_count} {'test ' * has_test}patients at this "
        f"prevalence for a width of {TARGET_WIDTH}."
    )
    if not has_test:
        return [f"{requirement} Add patients, first of the rarer class."]
    fraction = math.ceil(100 * required_count / total_count) / 100
    remedy = "Add patients, first of the rarer class"
    if fraction <= _MAX_TEST_FRACTION:
        remedy = "Move patients to the test split" if is_split_given else f"Give --test_fraction {fraction}"
        remedy += ", which leaves fewer to train on"
    pooled = forecast_intervals(compute_class_sizes(cohort.exams), calibrator.sensitivity).roc_auc
    alternative = "no test split" if is_split_given else "--test_fraction 0"
    return [
        requirement,
        f"  {remedy}. Or report out-of-fold results with {alternative}: width {pooled.width:.2f}.",
    ]


def _format_threshold_lines(exams: Sequence[Exam], calibrator: Calibrator, *, has_test: bool) -> list[str]:
    sensitivity, confidence = calibrator.sensitivity, calibrator.confidence
    if not confidence:
        return ["The sensitivity threshold will be a point estimate, since --confidence is 0."]
    groups = [exam.group or exam.patient_id for exam in exams if exam.label == 1]
    count = int(compute_class_sizes(exams).malignant)
    required_count = count_required_patients(sensitivity, confidence)
    statement = (
        f"be bounded at {sensitivity:.0%} with {confidence:.0%} confidence: that needs {required_count} "
        f"malignant development patients, and there are {'effectively ' * (count < len(set(groups)))}{count}."
    )
    if count_allowed_misses(groups, sensitivity, confidence) is not None:
        return [f"The sensitivity threshold can {statement}"]
    return [
        f"The sensitivity threshold cannot {statement}",
        f"  Add {required_count - count} to development{', hold out fewer patients,' * has_test} or give "
        f"--sensitivity {compute_max_sensitivity(count, confidence)}.",
    ]
