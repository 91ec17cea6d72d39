"""The attributes that link a DICOM result to the patient and study of its images."""

from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from rcaf_monai import __version__
from rcaf_monai.imaging.io.readers import MANUFACTURER

RESEARCH_USE = "Research use only. Not a medical device."
SYNTHETIC = "SYNTHETIC: made with simulated data, and meaningless for a patient."
UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
"""The attributes that an image needs for a result to reference it."""
_TYPE_2_KEYWORDS = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def build_series_attributes(number: int, description: str) -> dict[str, Any]:
    """Return highdicom's keyword arguments for a new series. A later run skips it by its manufacturer.

    Args:
        number: the SeriesNumber.
        description: the SeriesDescription.
    """
    return {
        "series_instance_uid": hd.UID(),
        "series_number": number,
        "series_description": description,
        "manufacturer": MANUFACTURER,
        "manufacturer_model_name": "RCAF",
        "software_versions": __version__,
        "specific_character_set": "ISO_IR 192",
        "transfer_syntax_uid": ExplicitVRLittleEndian,
    }


def build_reference_dataset(header: Dataset) -> Dataset:
    """Return a dataset with only an image's UIDs, as the source of a highdicom object.

    highdicom rejects values that real files hold: no birth date, the sex U, a retired SOP class.

    Args:
        header: the image's dataset.
    """
    dataset = Dataset()
    for keyword in (*UIDS, *_TYPE_2_KEYWORDS):
        setattr(dataset, keyword, header[keyword].value if keyword in UIDS else None)
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    return dataset


def copy_patient_and_study(result: hd.SOPClass, header: Dataset) -> None:
    """Copy the patient and the study exactly as the image has them, since an archive matches on them.

    Args:
        result: the DICOM object, which is modified.
        header: the image's dataset.
    """
    source = Dataset({tag: element for tag, element in header.items() if not tag.is_private})
    source.decode()
    source.add_new("SOPClassUID", "UI", SecondaryCaptureImageStorage)
    result.copy_patient_and_study_information(source)
