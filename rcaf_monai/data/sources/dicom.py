"""DICOM headers: the patient and study of each file, and the grouping of files into studies."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.anatomy import THYROID_BODY_PARTS, find_rejected_terms, read_body_part
from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.io.readers import MANUFACTURER, is_dicom, open_clip, translate_read_errors

if TYPE_CHECKING:
    from pydicom import Dataset

ULTRASOUND_MODALITIES = ("", "US", "OT", "SC")
"""Modalities that are or may be ultrasound: screen captures are filed as OT or SC."""
_PLAIN_TEXT = re.compile(rb"[\w .,^/+-]*\0?")
"""A single value that is the same in every DICOM character set."""
_LATERALITIES = {"L": "left", "R": "right"}
MAX_COPY_ERROR = 0.2
"""The RMS difference between two encodings of one image, relative to its standard deviation."""


@dataclass(frozen=True)
class InstanceHeader:
    """The attributes of a DICOM file that identify it and decide whether it is scored."""

    patient: str
    """PatientID."""
    study: str
    """StudyInstanceUID."""
    person: str
    """PatientName and PatientBirthDate. Only compared, to separate people who have the same PatientID."""
    instance: int
    """InstanceNumber, or 0."""
    modality: str
    body_part: str
    """As `Frame.body_part`."""
    skip_reason: str
    """Why the file is not an acquired image, such as a report; empty for an image."""
    unsupported_reason: str = ""
    """Why the image cannot be decoded although it is intact, with the fix; empty if it can."""
    sop_instance_uid: str = ""
    laterality: str = ""
    """`left`, `right`, or empty if the file states neither."""


@dataclass(frozen=True)
class Study:
    """The images of one DICOM study of one person."""

    patient_id: str
    study_uid: str
    headers: Mapping[Path, InstanceHeader]
    """The header of each image, ordered by InstanceNumber and then by path."""
    has_shared_patient_id: bool = False
    """Whether another person, by name or birth date, has the same PatientID."""
    copies: Mapping[Path, Path] = field(default_factory=dict)
    """Each further copy of a SOP instance, mapped to the file in `headers` that it duplicates."""

    @property
    def copy_reasons(self) -> dict[Path, str]:
        """The reason why each of `copies` is not scored."""
        return {
            path: f"it is a copy of {original.name}, with the same SOPInstanceUID"
            for path, original in self.copies.items()
        }


@dataclass(frozen=True)
class StudyGroups:
    """Files grouped into studies."""

    studies: list[Study]
    skipped: dict[Path, str]
    """The reason why each other file belongs to no study."""


def read_instance_header(path: Path) -> InstanceHeader | None:
    """Return the header of a DICOM file, or None if the file is not DICOM or its header is unreadable.

    Args:
        path: any file.
    """
    try:
        with translate_read_errors(path):
            if not is_dicom(path):
                return None
            from rcaf_monai.imaging.io.dicom import read_header

            return parse_instance_header(read_header(path))
    except InputError:
        return None


def get_attribute_text(header: "Dataset", keyword: str) -> str:
    """Return a text attribute without padding, or "" if it is absent.

    Plain text skips pydicom's conversion to an element, which dominates the time to read a large export.

    Args:
        header: the attributes of a DICOM file.
        keyword: the attribute's keyword.
    """
    value = getattr(header.get_item(_get_tag(keyword)), "value", None)
    if isinstance(value, bytes):
        value = value.rstrip(b"\0").decode() if _PLAIN_TEXT.fullmatch(value) else header.get(keyword)
    return str(value or "").strip()


@cache
def _get_tag(keyword: str) -> int:
    from pydicom.tag import Tag

    return Tag(keyword)


def parse_instance_header(header: "Dataset") -> InstanceHeader:
    """Return the attributes that identify a DICOM file and decide whether it is scored.

    Args:
        header: the result of `imaging.io.dicom.read_header`.
    """
    from rcaf_monai.imaging.io.dicom import find_unsupported_encoding, get_sop_class_name

    get_text = partial(get_attribute_text, header)
    sop_class_name = get_sop_class_name(header)
    unsupported = find_unsupported_encoding(header, "it")
    skip_reason = ""
    if get_text("Manufacturer") == MANUFACTURER:
        skip_reason = "it is a result of rcaf-monai"
    elif "Storage" in sop_class_name and "Image" not in sop_class_name and "US Volume" not in sop_class_name:
        skip_reason = f"it is not an image but {sop_class_name}"
    return InstanceHeader(
        patient=get_text("PatientID"),
        study=get_text("StudyInstanceUID"),
        person=f"{get_text('PatientName').casefold().strip('^')}/{get_text('PatientBirthDate')}",
        instance=int(get_text("InstanceNumber")) if get_text("InstanceNumber").isdecimal() else 0,
        modality=get_text("Modality"),
        body_part=read_body_part(header),
        skip_reason=skip_reason,
        unsupported_reason=unsupported.single_line if unsupported else "",
        sop_instance_uid=get_text("SOPInstanceUID"),
        laterality=_LATERALITIES.get((get_text("ImageLaterality") or get_text("Laterality")).upper(), ""),
    )


def group_instances(headers: Mapping[Path, InstanceHeader | None]) -> StudyGroups:
    """Group files by PatientID, StudyInstanceUID, name and birth date, across series.

    A file without a StudyInstanceUID is a study of its own. Studies are ordered by their first path.

    Args:
        headers: the result of `read_instance_header` for each file.
    """
    groups: dict[tuple[str, str | Path, str], dict[Path, InstanceHeader]] = defaultdict(dict)
    persons_by_patient_id = defaultdict(set)
    skipped = {}
    for path in sorted(headers):
        header = headers[path]
        if header is None or header.skip_reason:
            skipped[path] = header.skip_reason if header else "it is not DICOM, or its header is damaged"
        else:
            groups[header.patient, header.study or path, header.person][path] = header
            persons_by_patient_id[header.patient].add(header.person)
    studies = [
        _build_study(group, has_shared_patient_id=len(persons_by_patient_id[patient_id]) > 1)
        for (patient_id, _, _), group in groups.items()
    ]
    return StudyGroups(studies, skipped)


def _build_study(headers: Mapping[Path, InstanceHeader], *, has_shared_patient_id: bool) -> Study:
    paths_by_uid = defaultdict(list)
    for path, header in headers.items():
        paths_by_uid[header.sop_instance_uid or path].append(path)
    copies: dict[Path, Path] = {}
    for paths in paths_by_uid.values():
        if len(paths) > 1:
            copies |= _find_copies(paths)
    paths = sorted((path for path in headers if path not in copies), key=lambda path: headers[path].instance)
    first = headers[paths[0]]
    unique_headers = {path: headers[path] for path in paths}
    return Study(first.patient, first.study, unique_headers, has_shared_patient_id, copies)


def _find_copies(paths: list[Path]) -> dict[Path, Path]:
    """Map each copy, among files with one SOPInstanceUID, to the largest readable file of the same image.

    Pixels are compared because some anonymisers give different images the same UID.
    """
    originals: dict[Path, Pixels] = {}
    copies, unreadable_paths = {}, []
    for path in sorted(paths, key=lambda path: -path.stat().st_size):
        try:
            clip = open_clip(path)
            pixels = next(clip.decode([clip.length - 1])).pixels
        except InputError:
            unreadable_paths.append(path)
            continue
        if original := next((other for other in originals if _is_same_image(originals[other], pixels)), None):
            copies[path] = original
        else:
            originals[path] = pixels
    if len(originals) == 1:
        copies |= dict.fromkeys(unreadable_paths, next(iter(originals)))
    return copies


def _is_same_image(first: Pixels, second: Pixels) -> bool:
    if first.shape != second.shape:
        return False
    return bool(np.sqrt(np.mean((first.astype(np.float32) - second) ** 2)) <= MAX_COPY_ERROR * first.std())


def get_rejection_reason(
    modality: str, body_part: str, body_parts: Collection[str] | None = THYROID_BODY_PARTS
) -> str:
    """Return why an image of this modality and body part must not be scored, or "" if it may be.

    Args:
        modality: DICOM's Modality; empty for other formats.
        body_part: as `Frame.body_part`.
        body_parts: the accepted BodyPartExamined terms, or None to accept any.
    """
    if modality.upper() not in ULTRASOUND_MODALITIES:
        return f"its modality is {modality}, not ultrasound"
    if body_parts is not None and (terms := find_rejected_terms(body_part, body_parts)):
        return f"its body part is {' and '.join(terms)}, not {' or '.join(body_parts).lower()}"
    return ""
