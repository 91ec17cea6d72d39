"""Finding the study of each pathology row: by accession number, or else by patient id and date."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from rcaf_monai.data.importing.pathology import PathologyTable
from rcaf_monai.data.importing.records import BLANK_DIAGNOSIS, ExportedStudy, PathologyRow
from rcaf_monai.data.sources.cells import normalize_text


@dataclass(frozen=True)
class Link:
    """A row with its study or, if `reason` is set, with each study that it may concern."""

    row: PathologyRow
    studies: Sequence[ExportedStudy]
    reason: str = ""


def normalize_identifier(text: str) -> str:
    """Return a key that a spreadsheet does not change: `00123`, `123` and `123.0` have the same one.

    Args:
        text: an accession number or a patient id.
    """
    return re.sub(r"^0*(\d+)(\.0)?$", r"\1", normalize_text(text))


class IdentifierIndex:
    """The studies that a table's spelling of an id may stand for.

    Args:
        studies: each study with its id.
        table_ids: the ids in the table.
    """

    def __init__(self, studies: Iterable[tuple[str, ExportedStudy]], table_ids: Iterable[str]) -> None:
        self._studies: dict[str, dict[str, list[ExportedStudy]]] = defaultdict(dict)
        for text, study in studies:
            if text:
                self._studies[normalize_identifier(text)].setdefault(text, []).append(study)
        self._table_spellings: dict[str, set[str]] = defaultdict(set)
        for text in table_ids:
            self._table_spellings[normalize_identifier(text)].add(text)

    def find_studies(self, text: str) -> tuple[list[ExportedStudy], bool]:
        """Return the studies that an id may stand for, and whether it may stand for several ids.

        Args:
            text: an id from the table.
        """
        key = normalize_identifier(text)
        matches = self._studies.get(key, {})
        if text in matches and not text.isdecimal():
            return matches[text], False
        if text in matches and text.startswith("0"):  # its zeros have not been dropped
            return matches[text], False
        # If the table has both 007 and 7, then 7 may be another patient, who is not in the export.
        is_taken = text not in matches and any(
            other.startswith("0") and other in matches for other in self._table_spellings[key]
        )
        return [study for studies in matches.values() for study in studies], len(matches) > 1 or is_taken


class RowLinker:
    """Links the rows of a table to the studies of an export.

    Args:
        table: the pathology table.
        studies: every study of the export, usable or not.
        max_days: the maximum number of days from a study to its pathology date.
    """

    def __init__(self, table: PathologyTable, studies: Sequence[ExportedStudy], max_days: int) -> None:
        self._accessions = IdentifierIndex(
            ((study.accession, study) for study in studies), (row.accession for row in table.rows)
        )
        self._patients = IdentifierIndex(
            ((study.patient_id, study) for study in studies), (row.patient_id for row in table.rows)
        )
        self._rows = table.rows
        self._max_days, self._has_untitled_date = max_days, "date" in table.titles
        self.uses_accessions = "patient_id" not in table.titles or any(
            self._accessions.find_studies(row.accession)[0] for row in table.rows
        )
        """False if no accession number is in the export, as when they are the pathology laboratory's own."""

    def link_rows(self) -> list[Link]:
        """Return the study of each row, or the reason why it has none."""
        links: list[Link] = []
        for row in self._rows:
            link = self._link_row(row)
            # A further nodule of the same patient is often entered below, without repeating the ids.
            if (
                links
                and not re.search(r"\w", row.accession + row.patient_id)
                and row.diagnosis != BLANK_DIAGNOSIS
            ):
                link = Link(
                    row, links[-1].studies, "it has no ids, and may continue the row above; fill them in"
                )
            links.append(link)
        return links

    def _link_row(self, row: PathologyRow) -> Link:
        if row.error:
            by_accession = self._accessions.find_studies(row.accession)[0]
            return Link(row, by_accession or self._patients.find_studies(row.patient_id)[0], row.error)
        link = (
            self._link_by_accession(row)
            if row.accession and self.uses_accessions
            else self._link_by_date(row)
        )
        if not link.reason and (reason := link.studies[0].rejection_reason):
            return Link(row, (), f"its study cannot be used, as {reason}")
        return link

    def _link_by_accession(self, row: PathologyRow) -> Link:
        studies, is_ambiguous = self._accessions.find_studies(row.accession)
        if not studies:
            return Link(row, (), "no study has its accession number")
        if row.patient_id:
            key = normalize_identifier(row.patient_id)
            own_studies = [study for study in studies if normalize_identifier(study.patient_id) == key]
            if not own_studies:
                return Link(row, studies, "its accession number belongs to a study with another PatientID")
            studies, is_ambiguous = own_studies, len({study.accession for study in own_studies}) > 1
        if is_ambiguous:
            return Link(row, studies, _describe_collision("accession number"))
        studies = [study for study in studies if study.instances] or studies[:1]
        if len(studies) > 1:
            return Link(row, studies, f"{len(studies)} studies have its accession number")
        study_date = studies[0].study_date
        if study_date and row.exam_dates and study_date not in row.exam_dates:
            return Link(row, studies, "the study with its accession number has another date")
        return Link(row, studies)

    def _link_by_date(self, row: PathologyRow) -> Link:
        if not row.patient_id:
            return Link(row, (), "it has no patient id, and no accession number of a study")
        all_studies, is_ambiguous = self._patients.find_studies(row.patient_id)
        studies = [study for study in all_studies if study.instances]
        if not all_studies:
            return Link(row, (), "no study has its patient id")
        if is_ambiguous:
            return Link(row, studies, _describe_collision("patient id"))
        if not studies:
            return Link(row, all_studies[:1])
        if row.date_error or not (row.exam_dates or row.pathology_dates):
            return Link(row, studies, row.date_error or "it has no date, and no accession number of a study")
        if any(study.study_date is None for study in studies):
            return Link(row, studies, "a study of this patient has no StudyDate; give the accession number")
        if not row.exam_dates:
            return self._link_by_pathology_date(row, studies)
        studies = [study for study in studies if study.study_date in row.exam_dates]
        if len({study.study_date for study in studies}) > 1:
            return Link(row, studies, _describe_ambiguous_date(row.exam_dates))
        if len(studies) != 1:
            count = len(studies) or "no"
            return Link(row, studies, f"the patient has {count} usable studies on its exam date")
        return Link(row, studies)

    def _link_by_pathology_date(self, row: PathologyRow, studies: Sequence[ExportedStudy]) -> Link:
        selections = [self._select_preceding(studies, value) for value in sorted(row.pathology_dates)]
        candidates = list(dict.fromkeys(study for selection in selections for study in selection))
        period = f"in the {self._max_days} days up to its date (--max_days)"
        if not candidates:
            latest_date = max(row.pathology_dates)
            earlier_studies = [
                study for study in studies if study.study_date and study.study_date < latest_date
            ]
            return Link(row, earlier_studies, f"the patient has no usable study {period}")
        if selections[0] != selections[-1]:
            return Link(row, candidates, _describe_ambiguous_date(row.pathology_dates))
        if len(candidates) > 1:
            reason = f"the patient has {len(candidates)} studies {period}; give the accession number of one"
            return Link(row, candidates, reason)
        return Link(row, candidates)

    def _select_preceding(self, studies: Sequence[ExportedStudy], value: date) -> list[ExportedStudy]:
        """A column titled `date` may hold either date, so a study of that very day takes precedence."""
        same_day = [study for study in studies if self._has_untitled_date and study.study_date == value]
        return same_day or [
            study
            for study in studies
            if study.study_date and 0 <= (value - study.study_date).days <= self._max_days
        ]


def _describe_collision(name: str) -> str:
    return f"its {name} cannot be told from another that differs only in leading zeros or letter case"


def _describe_ambiguous_date(readings: Collection[date]) -> str:
    options = " or ".join(map(str, sorted(readings)))
    return f"its date is ambiguous: {options}; give --date_order dmy or mdy, or write dates as 2024-01-31"
