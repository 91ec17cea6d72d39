"""The result of validating a cohort: its usable exams, and the issues found in the rest."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from rcaf_monai.data.cohort import Cohort, Exam, ExamKey, Exclusion, Sample
from rcaf_monai.errors import InputError

MAX_EXAMPLES = 3
"""A problem that occurs more often is one line, with its count and this many examples."""
_VALUE = re.compile(r"""'[^']*'|"[^"]*"|(?<=patient )\S+|\S*(?:[\d/]|\.\w)\S*""")


@dataclass(frozen=True)
class ValidationIssue:
    """A defect in the input. An error stops the command; with a warning, the frame is still used."""

    error: InputError
    """The cause and the fix."""
    key: ExamKey | None = None
    """The affected exam, if the issue concerns only one."""
    severity: Literal["error", "warning"] = "error"
    frame_title: str = ""
    """The frame that a warning concerns, from `format_frame_title`. The cause of a warning names none."""


@dataclass(frozen=True)
class ValidationResult:
    """A cohort with the issues found in it so far."""

    cohort: Cohort
    issues: list[ValidationIssue] = field(default_factory=list)
    public: bool = False
    """Whether this is a published data set, whose defective frames are excluded and listed, not errors."""

    @property
    def errors(self) -> list[ValidationIssue]:
        """The issues of severity `error`."""
        return [issue for issue in self.issues if issue.severity == "error"]

    @property
    def warnings(self) -> list[ValidationIssue]:
        """The issues of severity `warning`."""
        return [issue for issue in self.issues if issue.severity == "warning"]


@dataclass(frozen=True)
class DataRequirements:
    """What a command requires of a cohort."""

    labels: bool = True
    """Each exam needs a diagnosis."""
    masks: bool = True
    """Each frame needs a mask."""
    columns: Sequence[str] = ()
    """Further columns to keep in `Sample.columns`."""
    nodule_free: bool = False
    """Frames declared free of nodules are kept."""
    drop_test_copies: bool = True
    """Development frames that duplicate a test frame are excluded."""
    predicting: bool = False
    """Clips need no frame number, and labels and splits are not validated."""
    scan_area: bool = True
    """Masks are validated against the scan area, not against the whole frame."""


def format_frame_title(exam: Exam, sample: Sample) -> str:
    """Return the name of a frame in lists and captions.

    Args:
        exam: the exam that contains the frame.
        sample: the frame.
    """
    return f"{sample.name} of patient {exam.patient_id}"


def format_frame_location(sample: Sample) -> str:
    """Return the name of `sample` in errors, such as `cohort.csv row 14: a.png`."""
    return f"{sample.origin}: {sample.name}" if sample.origin else sample.name


def build_frame_exclusion(exam: Exam, sample: Sample, reason: str) -> Exclusion:
    """Return the record of an excluded frame.

    Args:
        exam: the exam that contained the frame.
        sample: the frame.
        reason: a lower-case clause, such as `it shows no nodule`.
    """
    return Exclusion(format_frame_title(exam, sample), "frame", reason, exam.key)


def mask_values(text: str) -> str:
    """Return a message without its numbers, ids, file names and quotations, so that repeats are equal.

    Args:
        text: a cause, a fix or a reason.
    """
    return _VALUE.sub("…", text)


def merge_errors(
    source_name: str, issues: Sequence[ValidationIssue], max_count: int | None = MAX_EXAMPLES
) -> InputError:
    """Return one error that lists the causes of `issues`, grouped by their fix.

    Args:
        source_name: the manifest or directory that has the issues.
        issues: one or more issues.
        max_count: a problem that occurs more often is one line with this many examples; None lists all.
    """
    if len(issues) == 1:
        return issues[0].error
    causes_by_fix: dict[str, list[str]] = defaultdict(list)
    examples: dict[tuple[str, ...], list[InputError]] = defaultdict(list)
    for issue in issues:
        examples[_build_repeat_key(issue.error)].append(issue.error)
    lines = [f"{source_name} has {len(issues)} problems."]
    is_abridged = False
    for errors in examples.values():
        if max_count and len(errors) > max_count:
            causes = " | ".join(error.cause for error in errors[:max_count])
            errors = [InputError(f"{len(errors)} times, such as: {causes}", errors[0].fix)]
            is_abridged = True
        for error in errors:
            causes_by_fix[error.fix].append(error.cause)
    lines[0] += " `rcaf check --list_all` lists each one." * is_abridged
    for fix, fix_causes in causes_by_fix.items():
        lines += [*fix_causes, f"  {fix}"]
    return InputError("\n".join(lines[:-1]), lines[-1])


def _build_repeat_key(error: InputError) -> tuple[str, ...]:
    """Of the cause, only the last word counts: a file name with spaces cannot be masked."""
    return mask_values(error.fix), *mask_values(error.cause).split()[-1:]
