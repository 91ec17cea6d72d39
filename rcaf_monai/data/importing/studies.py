"""From the headers of an export to its studies and their usable images. No pixel data is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path

from joblib import Parallel, cpu_count, delayed
from pydicom import Dataset
from tqdm import tqdm

from rcaf_monai.data.dicom_identity import get_identity
from rcaf_monai.data.importing.records import ExportedStudy, Instance, Unmatched
from rcaf_monai.data.sources.dicom import (
    Study,
    get_attribute_text,
    get_rejection_reason,
    group_instances,
    parse_instance_header,
)
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.anatomy import find_body_part_terms
from rcaf_monai.imaging.io.dicom import read_header
from rcaf_monai.imaging.io.dicom_calibration import get_mode_reason
from rcaf_monai.imaging.io.readers import is_dicom, translate_read_errors

FILES_PER_WORKER = 3000
"""With fewer files, starting a further worker process takes longer than it saves."""
_UNITS_PER_YEAR = {"Y": 1, "M": 12, "W": 52, "D": 365}
_get_rejection_reason = lru_cache(maxsize=1024)(get_rejection_reason)


@dataclass(frozen=True)
class Export:
    """The content of a DICOM directory or server."""

    studies: list[ExportedStudy]
    instances: list[Instance]
    """Every DICOM file, usable or not."""
    unmatched: list[Unmatched]
    """The files that are unusable by themselves."""


def read_export(names: Mapping[Path, str], body_parts: tuple[str, ...] | None) -> Export:
    """Read the header of each file, and group the files into studies.

    Args:
        names: the `Instance.name` of each file.
        body_parts: the accepted BodyPartExamined terms, or None for any.
    """
    parallel = Parallel(min(cpu_count(), 1 + len(names) // FILES_PER_WORKER), return_as="generator")
    results = parallel(delayed(read_instance)(path, name) for path, name in names.items())
    progress = tqdm(results, "Reading headers", len(names), leave=False, unit="file", delay=3)
    instances = {instance.path: instance for instance in progress if instance}
    groups = group_instances({path: instances[path].header if path in instances else None for path in names})
    unmatched = [Unmatched("file", names[path], reason) for path, reason in groups.skipped.items()]
    studies = []
    for group in groups.studies:
        members = [instances[path] for path in group.headers]
        reasons = _find_rejection_reasons(members, body_parts)
        studies.append(study := _build_study(group, members, reasons))
        if study.instances:
            reasons |= group.copy_reasons
            unmatched += [
                Unmatched("file", names[path], text, study.accession) for path, text in reasons.items()
            ]
    return Export(studies, list(instances.values()), unmatched)


def read_instance(path: Path, name: str) -> Instance | None:
    """Return the attributes of a file, or None if it is not DICOM or its header is unreadable.

    Args:
        path: any file.
        name: as `Instance.name`.
    """
    try:
        with translate_read_errors(path):
            return parse_instance(read_header(path), path, name) if is_dicom(path) else None
    except InputError:
        return None


def parse_instance(header: Dataset, path: Path, name: str) -> Instance:
    """Return the attributes that an import uses.

    Args:
        header: the result of `read_header`.
        path: the file.
        name: as `Instance.name`.
    """

    def get_text(keyword: str) -> str:
        return " ".join(get_attribute_text(header, keyword).split())

    study_date = _parse_date(get_text("StudyDate") or get_text("ContentDate"))
    instance_header = parse_instance_header(header)
    return Instance(
        path=path,
        name=name,
        header=instance_header,
        accession=get_text("AccessionNumber"),
        study_date=study_date,
        study_time=get_text("StudyTime"),
        description=get_text("StudyDescription").upper(),
        mode_reason=get_mode_reason(header),
        site=get_text("InstitutionName"),
        scanner=f"{get_text('Manufacturer')} {get_text('ManufacturerModelName')}".strip(),
        age=_compute_age(get_text("PatientAge"), _parse_date(get_text("PatientBirthDate")), study_date),
        sex=get_text("PatientSex").upper(),
        laterality=instance_header.laterality,
    )


def _parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None


def _compute_age(stated_age: str, birth_date: date | None, study_date: date | None) -> str:
    """Return completed years. PatientAge comes first, since anonymisers replace the birth date."""
    if (match := re.fullmatch(r"(\d{1,3})([YMWD]?)", stated_age)) and int(match[1]):
        return str(int(match[1]) // _UNITS_PER_YEAR[match[2] or "Y"])
    if not birth_date or not study_date or not date(1901, 1, 1) < birth_date < study_date:
        return ""
    is_before_birthday = (study_date.month, study_date.day) < (birth_date.month, birth_date.day)
    return str(study_date.year - birth_date.year - is_before_birthday)


def _find_rejection_reasons(
    members: Sequence[Instance], body_parts: tuple[str, ...] | None
) -> dict[Path, str]:
    """Return the reason for each unusable image of one study."""
    modalities = {instance.header.modality.upper() for instance in members}
    # The screen captures of a CT or MR study are filed as OT or SC too.
    other_modality = "" if "US" in modalities else min(modalities - {"", "OT", "SC"}, default="")
    stated = sorted(filter(find_body_part_terms, {instance.header.body_part for instance in members}))
    # An image that names no body part takes that of another image, or else of the StudyDescription.
    accepted = [body_part for body_part in stated if not _get_rejection_reason("", body_part, body_parts)]
    study_body_part = [*accepted, *stated, members[0].description][0]
    reasons = {
        instance.path: _get_rejection_reason(
            other_modality or instance.header.modality,
            instance.header.body_part if instance.header.body_part in stated else study_body_part,
            body_parts,
        )
        or instance.mode_reason
        or instance.header.unsupported_reason
        for instance in members
    }
    return {path: reason for path, reason in reasons.items() if reason}


def _build_study(group: Study, members: Sequence[Instance], reasons: Mapping[Path, str]) -> ExportedStudy:
    members = sorted(members, key=lambda item: (item.header.instance, item.header.sop_instance_uid))
    usable = tuple(instance for instance in members if instance.path not in reasons)
    accessions = sorted({instance.accession for instance in members} - {""})
    reason = "" if usable else f"it has no usable image: {reasons[members[0].path]}"
    if len(accessions) > 1:
        usable, reason = (), f"its files have different accession numbers: {', '.join(accessions)}"
    return ExportedStudy(
        name=members[0].name,
        uid=group.study_uid,
        identity=get_identity(members[0].header),
        accession=next(iter(accessions), ""),
        study_date=min((instance.study_date for instance in members if instance.study_date), default=None),
        instances=usable,
        rejection_reason=reason,
    )
