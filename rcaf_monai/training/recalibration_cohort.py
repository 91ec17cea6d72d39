"""Selecting the exams that a bundle is recalibrated on, and their folds."""

from collections.abc import Sequence
from dataclasses import replace

from rcaf_monai.artifacts.frame_registry import FrameRegistry
from rcaf_monai.data.cohort import CLASS_NAMES, Cohort, Exam, Exclusion
from rcaf_monai.data.splits import assign_splits
from rcaf_monai.errors import InputError

FOLD_COUNT = 5
TRAINING_PATIENT_REASON = "the bundle was trained on a frame of this patient, so their scores are optimistic"


def split_recalibration_cohort(cohort: Cohort, training_frames: FrameRegistry, seed: int) -> Cohort:
    """Exclude the training patients, keep the test rows as test, and assign folds to all other exams.

    Args:
        cohort: a validated cohort. Its own folds are ignored.
        training_frames: the frames that the network was trained on.
        seed: the seed of the folds.

    Raises:
        InputError: too few patients remain to fit on.
    """
    matches = zip(cohort.exams, training_frames.match_exams(cohort.exams), strict=True)
    training_groups = {exam.group for exam, is_match in matches if is_match}
    training_patients = sorted({exam.patient_id for exam in cohort.exams if exam.group in training_groups})
    exclusions = tuple(
        Exclusion(f"patient {name}", "patient", TRAINING_PATIENT_REASON) for name in training_patients
    )
    exams = tuple(replace(exam, fold=None) for exam in cohort.exams if exam.group not in training_groups)
    cohort = replace(cohort, exams=exams, excluded=cohort.excluded + exclusions)
    cohort = assign_splits(cohort, folds=0, test_fraction=0, split_seed=seed)
    causes = {
        "patients are excluded because the bundle was trained on them": len(training_patients),
        "exams are held out because they are marked test": len(cohort.select_split("test")),
    }
    explanation = " ".join(f"{count} {cause}." for cause, count in causes.items() if count)
    validate_class_sizes(cohort.name, cohort.select_split("development"), explanation)
    cohort = replace(cohort, needs_labels=False)  # no network is trained, so a fold may lack a class
    return assign_splits(cohort, folds=FOLD_COUNT, test_fraction=0, split_seed=seed)


def validate_class_sizes(cohort_name: str, exams: Sequence[Exam], explanation: str) -> None:
    """Raise `InputError` unless each class has a patient for every fold.

    Args:
        cohort_name: the location for the message.
        exams: the exams that can be fitted on.
        explanation: sentences on why the cohort's other exams cannot.
    """
    counts = {
        name: len({exam.group for exam in exams if exam.label == label})
        for label, name in enumerate(CLASS_NAMES)
    }
    if min(counts.values()) < FOLD_COUNT:
        cause = (
            f"{cohort_name} is too small to recalibrate on: it has {counts['malignant']} malignant and "
            f"{counts['benign']} benign patients to fit on, and each class needs at least {FOLD_COUNT}."
        )
        raise InputError(f"{cause} {explanation}".rstrip(), "Add labelled patients from this site.")
