"""Opening a labelled cohort for a trained bundle, as `evaluate` and `recalibrate` do."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from rcaf_monai.data.cohort import Cohort, Exam, Exclusion, format_exam_name
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.errors import InputError
from rcaf_monai.inference.predictor import Predictor


def open_labelled_cohort(
    data: Path, predictor: Predictor, columns: Sequence[str] = (), split: Literal["all", "test"] = "all"
) -> Cohort:
    """Return the validated exams, without the masks that the bundle's segmenter will replace.

    Args:
        data: a manifest, a directory that contains `manifest.csv`, or a directory in a known layout.
        predictor: the model that will score the exams.
        columns: further manifest columns to keep in `Sample.columns`.
        split: `test` selects only the exams that the data mark as test.
    """
    cohort = open_cohort(
        data, masks=predictor.outliner is None, columns=columns, scan_area=predictor.resize.scan_area
    )
    exams = tuple(exam for exam in cohort.exams if split in ("all", exam.split))
    if not exams:
        raise InputError(f"{data} marks no exam as test.", "Add a split column, or omit --split.")
    excluded = cohort.excluded + tuple(
        Exclusion(f"patient {format_exam_name(exam.key)}", "patient", "it is not in the test split", exam.key)
        for exam in cohort.exams
        if split not in ("all", exam.split)
    )
    is_predicted = [predictor.should_predict_masks(exam.mask_sources) for exam in exams]
    if predictor.bundle.metadata.given_mask_rule:  # one calibration must apply to the whole cohort
        is_predicted = [any(is_predicted)] * len(exams)
    exams = tuple(_drop_masks(exam) if drop else exam for exam, drop in zip(exams, is_predicted, strict=True))
    return replace(cohort, exams=exams, excluded=excluded, synthetic=cohort.synthetic or predictor.synthetic)


def remove_masks(cohort: Cohort) -> Cohort:
    """Return the cohort as bare images.

    Args:
        cohort: a validated cohort.
    """
    return replace(cohort, exams=tuple(map(_drop_masks, cohort.exams)))


def get_mask_source(cohort: Cohort) -> str:
    """Return a source that selects the cohort's calibration: `predicted` unless some other mask is scored.

    Args:
        cohort: the result of `open_labelled_cohort`.
    """
    sources = {sample.mask_source for exam in cohort.exams for sample in exam.samples if sample.mask}
    return min(sources - {"predicted"}, default="predicted")


def _drop_masks(exam: Exam) -> Exam:
    return replace(exam, samples=tuple(replace(s, mask=None, mask_source="predicted") for s in exam.samples))
