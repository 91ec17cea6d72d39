"""The wording of the cohort shift test, for the terminal and the report."""

from rcaf_monai.evaluation.shift import MIN_DISTANCE, MIN_PATIENTS, SIGNIFICANCE_LEVEL, ShiftResult

SHIFT_METHOD = (
    "Shift was tested on the mean of the frozen encoder's features, in the leading principal components of "
    "the calibration cohort, against the mixture of that cohort's classes with the same prevalence. It "
    f"required p < {SIGNIFICANCE_LEVEL:g}, with variances from blocks of whole patients, and a distance of "
    f"at least {MIN_DISTANCE:g} standard deviations."
)


def format_shift_warnings(result: ShiftResult | None, cohort_name: str = "this cohort") -> list[str]:
    """Return one paragraph if the cohort is shifted, and otherwise none.

    Args:
        result: the test's result, if there was a cohort to test.
        cohort_name: how the paragraph refers to that cohort.
    """
    if result is None or not result.is_shifted:
        return []
    return [
        f"The thresholds and probabilities cannot be trusted on {cohort_name}. Its images differ from those "
        f"that the model was calibrated on, by more than prevalence explains ({_format_statistics(result)}). "
        "Before you use them, refit them on labelled exams from the same source with `rcaf recalibrate`."
    ]


def format_shift_notes(result: ShiftResult | None) -> list[str]:
    """Return one paragraph if no shift was detected or the test could not run, and otherwise none.

    Args:
        result: the test's result, if there was a cohort to test.
    """
    if result is None or result.is_shifted:
        return []
    if result.status == "not_detected":
        return [f"No shift from the calibration cohort was detected ({_format_statistics(result)})."]
    if result.status == "too_few_patients":
        return [f"Shift was not tested: that needs {MIN_PATIENTS} patients, and there are {result.patients}."]
    return [
        "Shift was not tested: this bundle stores no reference for the test. `rcaf recalibrate` adds one."
    ]


def _format_statistics(result: ShiftResult) -> str:
    p_value = "p < 0.001" if (result.p_value or 0) < 0.001 else f"p = {result.p_value:.3f}"
    return f"distance {result.distance:.2f} standard deviations, {p_value}, {result.patients:,} patients"
