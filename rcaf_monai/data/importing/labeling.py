"""Giving each image the diagnosis on which all rows that may concern it agree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from rcaf_monai.data.dicom_identity import is_different_person
from rcaf_monai.data.importing.linking import Link
from rcaf_monai.data.importing.records import (
    SIDES,
    ExportedStudy,
    Instance,
    LabeledExam,
    PathologyRow,
    Unmatched,
)

NO_ROW_REASON = "no row of the table matches it"


@dataclass(frozen=True)
class LabelingResult:
    """Each study and each row is either part of an exam or unmatched."""

    exams: list[LabeledExam] = field(default_factory=list)
    unmatched: list[Unmatched] = field(default_factory=list)


def label_studies(studies: Sequence[ExportedStudy], links: Sequence[Link]) -> LabelingResult:
    """Return the exams that have a certain diagnosis, and the reason for every other study, image and row.

    Args:
        studies: every study of the export.
        links: the result of `RowLinker.link_rows`.
    """
    links_by_study = defaultdict(list)
    for link in links:
        for study in link.studies:
            links_by_study[study].append(link)
    shared_ids = _find_shared_patient_ids(studies)
    result, row_reasons = LabelingResult(), {}
    for study in studies:
        study_links = links_by_study[study]
        exams: list[LabeledExam] = []
        image_reasons: dict[Instance, str] = {}
        reason = study.rejection_reason or _find_study_reason(study, study_links, shared_ids)
        if not reason:
            exams, image_reasons = _label_images(study, study_links)
            reason = next(iter(image_reasons.values()), "no image is of its side")
        if exams:
            result.exams.extend(exams)
            result.unmatched.extend(
                Unmatched("file", instance.name, text, study.accession)
                for instance, text in image_reasons.items()
            )
        else:
            result.unmatched.append(Unmatched("study", study.name, reason, study.accession))
        used_numbers = {row.number for exam in exams for row in exam.rows}
        for row in (link.row for link in study_links if link.row.number not in used_numbers):
            row_reasons[row.number] = (
                "its study has no usable image of that side" if exams else f"its study is unmatched: {reason}"
            )
    for link in links:
        if reason := link.reason or link.row.diagnosis.reason or row_reasons.get(link.row.number, ""):
            result.unmatched.append(Unmatched("row", str(link.row.number), reason, link.row.accession))
    return result


def _find_shared_patient_ids(studies: Iterable[ExportedStudy]) -> set[str]:
    identities = defaultdict(set)
    for study in studies:
        identities[study.patient_id].add(study.identity)
    return {
        patient_id
        for patient_id, people in identities.items()
        if patient_id and any(is_different_person(*pair) for pair in combinations(people, 2))
    }


def _find_study_reason(study: ExportedStudy, links: Sequence[Link], shared_ids: set[str]) -> str:
    if not study.patient_id:
        return "its PatientID is blank or a placeholder, so the patient's studies cannot be kept together"
    if study.patient_id in shared_ids:
        return "its PatientID belongs to several people, by PatientName or PatientBirthDate"
    if not study.uid:
        return "it has no StudyInstanceUID"
    if not links:
        return NO_ROW_REASON
    if all(link.reason for link in links):
        return f"row {links[0].row.number} may concern it, but {links[0].reason}"
    return ""


def _label_images(
    study: ExportedStudy, links: Sequence[Link]
) -> tuple[list[LabeledExam], dict[Instance, str]]:
    """Return one exam, or one for each lobe if their labels differ, and the reason for each other image."""
    results = {side: _select_rows(side, links) for side in {item.laterality for item in study.instances}}
    if "" in results and not results[""][1] and any(reason for _, reason in results.values()):
        results[""] = [], "it states no laterality, and the study also shows a lobe that has no diagnosis"
    rows_by_side = {side: rows for side, (rows, reason) in results.items() if not reason}
    is_split = len({rows[0].diagnosis.label for rows in rows_by_side.values()}) > 1
    groups = {side: [side] for side in sorted(rows_by_side)} if is_split else {"": sorted(rows_by_side)}
    exams = [
        LabeledExam(
            study,
            lesion_id,
            tuple(instance for instance in study.instances if instance.laterality in sides),
            tuple(dict.fromkeys(row for side in sides for row in rows_by_side[side])),
        )
        for lesion_id, sides in groups.items()
        if sides
    ]
    return exams, {item: reason for item in study.instances if (reason := results[item.laterality][1])}


def _select_rows(side: str, links: Sequence[Link]) -> tuple[list[PathologyRow], str]:
    """Return the rows that label the images of one side, or the reason why there are none."""
    links = [link for link in links if link.row.sides & ({side} if side else SIDES)]
    rows = [link.row for link in links if not link.reason]
    if not rows:
        return [], f"it shows the {side} lobe, and the diagnosis is of another side"
    for link in links:
        if link.row.diagnosis.label is None:
            return [], f"in row {link.row.number}, {link.row.diagnosis.reason}"
        if link.row.diagnosis.label != rows[0].diagnosis.label and rows[0].diagnosis.label is not None:
            numbers = sorted((rows[0].number, link.row.number))
            reason = f"rows {numbers[0]} and {numbers[1]} have conflicting diagnoses"
            is_other_side = link.row.sides.isdisjoint(rows[0].sides)
            return [], reason + " for different sides, and the image states no laterality" * is_other_side
    return rows, ""
