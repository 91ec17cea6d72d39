"""Collecting each exam's features while a cohort is scored, for `evaluation.shift`."""

from rcaf_monai.data.cohort import Exam
from rcaf_monai.evaluation.rule import Floats
from rcaf_monai.evaluation.shift import ShiftReference, ShiftResult, fit_shift_reference, run_shift_test


class ShiftMonitor:
    """Holds the features, label and patient group of each encoded exam."""

    def __init__(self) -> None:
        self._features: list[Floats] = []
        self._labels: list[int | None] = []
        self._groups: list[str] = []

    def add_exam(self, exam: Exam, mean_features: Floats | None) -> None:
        """Record one exam.

        Args:
            exam: supplies the label and the group.
            mean_features: `ExamResult.mean_features`, shape (C,). With None the exam is omitted.
        """
        if mean_features is not None:
            self._features.append(mean_features)
            self._labels.append(exam.label)
            self._groups.append(exam.group or exam.patient_id)

    def fit_reference(self) -> ShiftReference | None:
        """Return the reference of the recorded exams, which must have labels; None if they are too few."""
        return fit_shift_reference(self._features, list(map(bool, self._labels)), self._groups)

    def run_test(self, reference: ShiftReference | None, use_labels: bool = True) -> ShiftResult:
        """Return whether the recorded exams differ from a reference.

        Args:
            reference: `ClassifierBundle.shift_reference`.
            use_labels: whether the exams have labels, which then give the prevalence.
        """
        labels = list(map(bool, self._labels)) if use_labels else None
        return run_shift_test(reference, self._features, self._groups, labels)
