"""What the result series of one study have in common: their sources, their UIDs and their headers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import UID, generate_uid

from rcaf_monai import __version__
from rcaf_monai.imaging.io.dicom_references import (
    RESEARCH_USE,
    SYNTHETIC,
    build_series_attributes,
    copy_patient_and_study,
)
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.reporting.dicom.source_attributes import copy_institution, copy_requests
from rcaf_monai.reporting.exam.card import NoduleCard, build_nodule_cards

_IDENTITY_KEYWORDS = ("PatientID", "PatientName", "PatientBirthDate", "StudyInstanceUID", "AccessionNumber")


@dataclass(frozen=True, eq=False)
class StudyContent:
    """The content of one study's DICOM results."""

    result: ExamResult
    headers: Sequence[Dataset]
    """The datasets of the exam's images, in the order of `ExamFrame.source`."""
    model_id: str
    precision: str
    creation_time: datetime = field(default_factory=datetime.now)

    @cached_property
    def cards(self) -> list[NoduleCard]:
        """The card of each nodule, most suspicious first."""
        return build_nodule_cards(self.result)

    @property
    def disclaimers(self) -> list[str]:
        """The statements that every result carries."""
        return [RESEARCH_USE, *[SYNTHETIC] * self.result.synthetic]

    def derive_uid(self, *names: str | int) -> UID:
        """Return a UID that is the same whenever this software and model give these images this result.

        Args:
            names: what the UID identifies among the study's results.
        """
        return generate_uid(entropy_srcs=[self._uid_seed, json.dumps(names)])

    def build_instance_attributes(self, series_number: int, title: str, number: int = 1) -> dict[str, Any]:
        """Return highdicom's keyword arguments for an instance of a result series.

        Args:
            series_number: the SeriesNumber.
            title: one word for the SeriesDescription, which also names the model.
            number: the InstanceNumber.
        """
        warning = "SYNTHETIC" if self.result.synthetic else "research use only"
        return build_series_attributes(series_number, f"RCAF {title} {self.model_id}, {warning}") | {
            "series_instance_uid": self.derive_uid(series_number),
            "series_date": self.creation_time.date(),
            "series_time": self.creation_time.time(),
            "sop_instance_uid": self.derive_uid(series_number, number),
            "instance_number": number,
        }

    def copy_study_attributes(self, instance: hd.SOPClass) -> None:
        """Copy the images' patient, study, institution and requests.

        Args:
            instance: a result, which is modified.
        """
        copy_patient_and_study(instance, self.headers[0])
        copy_institution(instance, self.headers)
        copy_requests(instance, self.headers)

    @cached_property
    def _uid_seed(self) -> str:
        """File names and unrounded probabilities are omitted: they vary between retrievals and machines."""
        identity = [str(self.headers[0].get(keyword, "")) for keyword in _IDENTITY_KEYWORDS]
        sources = sorted(header.SOPInstanceUID for header in self.headers)
        model = __version__, self.model_id, self.precision, self.result.prevalence
        findings = [[card.title, *(item.text for item in card.fields)] for card in self.cards]
        return json.dumps([identity, sources, model, self.result.status, len(self.result.frames), findings])
