"""The acquisition site of each exam, and the hold-outs of leave-one-site-out validation."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rcaf_monai.data.adjacency import sort_naturally
from rcaf_monai.data.cohort import Exam, ExamKey
from rcaf_monai.data.sources.cells import MISSING
from rcaf_monai.data.sources.table import normalize_column_name

SITE_COLUMNS = ("site", "scanner")
"""In order of precedence."""
MIN_SITE_PATIENTS = 5
SMALL_SITES = "(small sites)"
"""The common name of the sites with fewer patients, whose own names could identify one."""
MIN_TRAINING_FRACTION = 0.25
"""Of the development patients. A model on fewer would measure the loss of data rather than the site."""

_ANATOMICAL_SITE = re.compile(r"^[lr]$|\b(?:left|right|isthmus|lobe|pole|bilateral)\b", re.IGNORECASE)


@dataclass(frozen=True)
class SiteHoldout:
    """The exams of some sites, and those on which a model for them may be trained."""

    held_out: Sequence[Exam]
    training: Sequence[Exam]
    """No patient among them has a frame from those sites."""


@dataclass(frozen=True)
class SiteAssignment:
    """The sites of the development exams."""

    column: str
    """One of `SITE_COLUMNS`."""
    sites_by_exam: Mapping[ExamKey, frozenset[str]]
    """The sites that each exam's rows name."""

    def get_site(self, key: ExamKey) -> str | None:
        """Return an exam's site; None if its rows name none or several.

        Args:
            key: the exam's key.
        """
        sites = self.sites_by_exam[key]
        return next(iter(sites)) if len(sites) == 1 else None

    def plan_holdouts(self, exams: Sequence[Exam], max_count: int) -> list[SiteHoldout]:
        """Return hold-outs of whole sites, without those that leave under `MIN_TRAINING_FRACTION`.

        Args:
            exams: the development exams.
            max_count: the maximum number of hold-outs. More sites than that are packed into even sets.
        """
        exam_counts = Counter(site for exam in exams if (site := self.get_site(exam.key)))
        site_sets: list[set[str]] = [set() for _ in range(min(max_count, len(exam_counts)))]
        for site in sorted(exam_counts, key=lambda name: (-exam_counts[name], name)):
            min(site_sets, key=lambda names: sum(exam_counts[name] for name in names)).add(site)
        holdouts, group_count = [], len({exam.group for exam in exams})
        for sites in site_sets:
            groups = {exam.group for exam in exams if sites & self.sites_by_exam[exam.key]}
            if 1 - len(groups) / group_count >= MIN_TRAINING_FRACTION:
                held_out = [exam for exam in exams if self.get_site(exam.key) in sites]
                holdouts.append(SiteHoldout(held_out, [exam for exam in exams if exam.group not in groups]))
        return holdouts


def find_sites(exams: Sequence[Exam]) -> SiteAssignment | None:
    """Return the sites from the first of `SITE_COLUMNS` that has two or more; None if neither has.

    A column of anatomical sites, such as `left lobe`, is ignored. Letter case and spacing do not matter.

    Args:
        exams: the development exams, with the frames that the manifest lists.
    """
    for column in SITE_COLUMNS:
        texts_by_exam = {exam.key: _read_cells(exam, column) for exam in exams}
        texts = sort_naturally(set[str]().union(*texts_by_exam.values()))
        if sum(bool(_ANATOMICAL_SITE.search(text)) for text in texts) > len(texts) / 2:
            continue
        patients: dict[str, set[str]] = defaultdict(set)
        for exam in exams:
            for text in texts_by_exam[exam.key]:
                patients[text.casefold()].add(exam.patient_id)
        names = {
            text.casefold(): text if len(patients[text.casefold()]) >= MIN_SITE_PATIENTS else SMALL_SITES
            for text in reversed(texts)
        }
        assignment = SiteAssignment(
            column,
            {key: frozenset(names[t.casefold()] for t in cells) for key, cells in texts_by_exam.items()},
        )
        if len({assignment.get_site(exam.key) for exam in exams} - {None}) > 1:
            return assignment
    return None


def _read_cells(exam: Exam, column: str) -> set[str]:
    return {
        " ".join(text.split())
        for sample in exam.samples
        for name, text in sample.columns.items()
        if normalize_column_name(name) == column and text.strip().casefold() not in MISSING
    }
