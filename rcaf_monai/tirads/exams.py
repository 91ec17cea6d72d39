"""The level and the FNA decision of a cohort's exam, from the manifest columns of its frames."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.errors import InputError
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES
from rcaf_monai.tirads.findings import parse_findings, select_finding_titles
from rcaf_monai.tirads.management import Recommendation, System, assess_nodule, recommend_management
from rcaf_monai.tirads.sizes import validate_size_unit
from rcaf_monai.tirads.words import is_missing


@dataclass(frozen=True)
class ExamAssessment:
    """The result for an exam's most suspicious nodule. A value is None if a missing one could change it."""

    level: int | None
    needs_fna: bool | None
    diameter_mm: float | None
    """The largest size that is given."""
    errors: tuple[InputError, ...]
    """One for each invalid cell, which counts as missing."""


@dataclass(frozen=True)
class _Nodule:
    level_min: int
    level_max: int
    diameter_mm: float | None
    errors: tuple[InputError, ...]


def select_cohort_titles(
    exams: Sequence[Exam], errors: list[InputError], *, with_descriptors: bool
) -> dict[str, str]:
    """Return the result of `select_finding_titles` for a cohort; empty if its columns are ambiguous.

    Args:
        exams: the exams of the cohort.
        errors: the list to which the reason for an empty result is appended.
        with_descriptors: False selects only the size columns.
    """
    rows = [sample.columns for exam in exams for sample in exam.samples]
    candidates = dict.fromkeys(title for row in rows for title in row)
    try:
        titles = select_finding_titles(
            title
            for title in candidates
            if with_descriptors or find_clinical_column(title) not in DESCRIPTOR_NAMES
        )
        for title in titles.values():
            validate_size_unit(title, (row.get(title, "") for row in rows))
    except InputError as error:
        errors.append(error)
        return {}
    return titles


def assess_exam(
    exam: Exam, titles: Mapping[str, str], system: System, levels: Sequence[float] | None = None
) -> ExamAssessment:
    """Assess an exam's rows as one nodule if they agree, and otherwise each row as a nodule of its own.

    Args:
        exam: the exam.
        titles: the result of `select_cohort_titles`.
        system: `acr` or `eu`.
        levels: the typed level of each sample, NaN where blank; None to compute levels from descriptors.
    """

    def assess_rows(indices: Sequence[int]) -> _Nodule:
        findings = parse_findings([exam.samples[index].columns for index in indices], titles)
        errors, diameter_mm, possible_levels = list(findings.errors), findings.size.diameter_mm, [1, 5]
        if levels is not None:
            possible_levels = [
                int(levels[i]) for i in indices if not math.isnan(levels[i])
            ] or possible_levels
        else:
            try:
                assessment = assess_nodule(findings.descriptors, diameter_mm, system)
                possible_levels = [assessment.level_min, assessment.level_max]
            except InputError as error:
                errors.append(error)
        located = (InputError(f"{exam.samples[indices[0]].origin}: {e.cause}", e.fix) for e in errors)
        return _Nodule(min(possible_levels), max(possible_levels), diameter_mm, tuple(located))

    def has_findings(index: int) -> bool:
        if levels is not None:
            return not math.isnan(levels[index])
        return not all(is_missing(exam.samples[index].columns.get(title, "")) for title in titles.values())

    indices = range(len(exam.samples))
    nodules = [assess_rows(indices)]
    if nodules[0].errors or len({level for level in levels or () if not math.isnan(level)}) > 1:
        nodules = [assess_rows([index]) for index in indices if has_findings(index)] or nodules
    level_min, level_max = max(n.level_min for n in nodules), max(n.level_max for n in nodules)
    # FNA is monotone in level and size, so the two extremes bound the decision.
    at_min, at_max = (
        Recommendation.FNA in (recommend_management([level], diameter, system) for level, diameter in cases)
        for cases in (
            [(nodule.level_min, nodule.diameter_mm or 0) for nodule in nodules],
            [(nodule.level_max, nodule.diameter_mm or math.inf) for nodule in nodules],
        )
    )
    return ExamAssessment(
        level=level_min if level_min == level_max else None,
        needs_fna=at_min if at_min == at_max else None,
        diameter_mm=max((nodule.diameter_mm for nodule in nodules if nodule.diameter_mm), default=None),
        errors=tuple(error for nodule in nodules for error in nodule.errors),
    )
