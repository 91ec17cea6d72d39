"""Compare a manifest's patient ids with the patients and studies that its DICOM headers name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.issues import ValidationIssue, format_frame_location
from rcaf_monai.data.sources.dicom import InstanceHeader
from rcaf_monai.errors import InputError

Headers = Mapping[Path, InstanceHeader]
PLACEHOLDER_PATTERN = re.compile(
    r"(anon(ymous|ymi[sz]ed)?|deidentified|removed|unknown|none|null|na|no(id|name)|patient|[0x])*"
)
"""What anonymisers write in place of an id or a name, in lower case without punctuation."""
MAX_STUDIES_PER_PATIENT = 10
"""A PatientID that links more studies than this, under different patient ids, is an anonymiser's constant."""


def find_mixed_patients(exams: Sequence[Exam], headers: Headers) -> list[ValidationIssue]:
    """Return an error for each exam whose `patient_id` covers the DICOM files of several people.

    Args:
        exams: the exams to validate.
        headers: the header of each DICOM image.
    """
    identities: dict[object, dict[tuple[str, ...], Sample]] = defaultdict(dict)
    issues = {}
    for exam, sample, header in _list_instances(exams, headers):
        # Only a manifest asserts that several exams are one patient's.
        known = identities[exam.patient_id if sample.origin else exam.key]
        identity = get_identity(header)
        if other := next((known[key] for key in known if is_different_person(key, identity)), None):
            error = InputError(
                f"{format_frame_location(sample)} and {format_frame_location(other)} have patient_id "
                f"{exam.patient_id}, but their DICOM PatientID, PatientName or PatientBirthDate differ.",
                "Give each person their own patient_id, or correct the DICOM headers.",
            )
            issues[exam.key] = ValidationIssue(error, exam.key)
        known.setdefault(identity, sample)
    return list(issues.values())


def link_dicom_patients(
    exams: Sequence[Exam], headers: Headers
) -> tuple[list[tuple[str, str]], list[ValidationIssue]]:
    """Return the pairs of patient ids with one DICOM patient or study, and errors where their splits differ.

    Args:
        exams: the exams to validate.
        headers: the header of each DICOM image.
    """
    members: dict[tuple[str, ...], dict[tuple[str, tuple[str, ...]], tuple[Exam, Sample]]] = defaultdict(dict)
    for exam, sample, header in _list_instances(exams, headers):
        identity = patient_id, name, birth_date = get_identity(header)
        for key in ("study", header.study), ("patient", patient_id), ("patient", name, birth_date):
            if all(key):
                members[key].setdefault(
                    (exam.patient_id, () if key[0] == "study" else identity), (exam, sample)
                )
    links, issues = [], {}
    for (kind, *_), frames in members.items():
        if len({headers[sample.image].study for _, sample in frames.values()}) > MAX_STUDIES_PER_PATIENT:
            continue
        first_frames: dict[tuple[str, ...], tuple[Exam, Sample]] = {}
        for (_, identity), (exam, sample) in frames.items():
            person = next((key for key in first_frames if not is_different_person(key, identity)), identity)
            first_exam, first_sample = first_frames.setdefault(person, (exam, sample))
            if (exam.split == "test") == (first_exam.split == "test"):
                links.append((first_exam.patient_id, exam.patient_id))
                continue
            error = InputError(
                f"{format_frame_location(sample)} and {format_frame_location(first_sample)} belong to one "
                f"DICOM {kind}, but patients {exam.patient_id} and {first_exam.patient_id} differ in split.",
                "Give that person one patient_id and one split.",
            )
            issues[exam.patient_id] = ValidationIssue(error, exam.key)
    return links, list(issues.values())


def _list_instances(exams: Sequence[Exam], headers: Headers) -> Iterator[tuple[Exam, Sample, InstanceHeader]]:
    for exam in exams:
        yield from (
            (exam, sample, headers[sample.image]) for sample in exam.samples if sample.image in headers
        )


def get_identity(header: InstanceHeader) -> tuple[str, ...]:
    """Return the PatientID, name and birth date, each empty if it is absent or a placeholder.

    Args:
        header: the header of a DICOM file.
    """
    name, _, birth_date = header.person.rpartition("/")
    return tuple(
        "" if PLACEHOLDER_PATTERN.fullmatch(re.sub(r"[\W_]", "", value.casefold())) else value
        for value in (header.patient, name, birth_date)
    )


def is_different_person(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Return whether two identities conflict. One name and birth date may have a PatientID at each site.

    Args:
        first: a result of `get_identity`.
        second: another.
    """
    if all(first[1:]) and first[1:] == second[1:]:
        return False
    return any(value and other and value != other for value, other in zip(first, second, strict=True))
