"""The values that the steps of an import exchange."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

from rcaf_monai.data.sources.dicom import InstanceHeader

SIDES = frozenset({"left", "right", "isthmus"})


@dataclass(frozen=True)
class Unmatched:
    """A line of `unmatched.csv`. It holds no pseudonym, so that it is no part of the key."""

    kind: Literal["study", "row", "file", "mask"]
    item: str
    """A table row's number, or a path relative to the input directory, or a UID on a DICOMweb server."""
    reason: str
    accession: str = ""


@dataclass(frozen=True, eq=False)
class Instance:
    """One DICOM file of the export."""

    path: Path
    name: str
    """Its path relative to the export, or its SOPInstanceUID on a DICOMweb server."""
    header: InstanceHeader
    accession: str
    study_date: date | None
    study_time: str
    description: str
    """StudyDescription."""
    mode_reason: str
    """Why the header rules out B-mode; empty if it does not."""
    site: str
    scanner: str
    age: str
    """In completed years."""
    sex: str
    laterality: str
    """`left`, `right` or empty."""


@dataclass(frozen=True, eq=False)
class ExportedStudy:
    """One DICOM study of one person."""

    name: str
    """The `Instance.name` of its first file, or its StudyInstanceUID."""
    uid: str
    identity: tuple[str, ...]
    """The result of `dicom_identity.get_identity`."""
    accession: str
    study_date: date | None
    instances: tuple[Instance, ...] = ()
    """Its usable images, in the order of acquisition."""
    rejection_reason: str = ""
    """Why it has no usable image."""

    @property
    def patient_id(self) -> str:
        """PatientID; empty if it is absent or a placeholder."""
        return self.identity[0]


@dataclass(frozen=True)
class Diagnosis:
    """The meaning of a pathology result."""

    label: int | None
    """An index into `CLASS_NAMES`; None if `reason` says why there is none."""
    subtype: str = ""
    reason: str = ""


BLANK_DIAGNOSIS = Diagnosis(None, reason="the diagnosis is blank")


@dataclass(frozen=True)
class PathologyRow:
    """One row of the pathology table."""

    number: int
    """The row number that a spreadsheet shows, from 1."""
    accession: str
    patient_id: str
    exam_dates: frozenset[date]
    """Each possible reading of the date of the ultrasound exam; empty if it is not given."""
    pathology_dates: frozenset[date]
    """Each possible reading of the date of the biopsy, surgery or report."""
    sides: frozenset[str]
    """The subset of `SIDES` that the row concerns; all of them if it names none."""
    diagnosis: Diagnosis
    is_cytology: bool = False
    error: str = ""
    """Why the row's ids or side cannot be read."""
    date_error: str = ""
    """Why one of its dates cannot be read."""


@dataclass(frozen=True)
class LabeledExam:
    """The images of a study, or of one of its lobes, with their diagnosis."""

    study: ExportedStudy
    lesion_id: str
    instances: tuple[Instance, ...]
    rows: tuple[PathologyRow, ...]
    """The rows that give the diagnosis. They have one label."""
