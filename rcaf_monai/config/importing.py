"""Settings of `rcaf import`. The docstring is the command's `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl

from rcaf_monai.config.base import Config, NonNegativeInt
from rcaf_monai.errors import InputError


@dataclass(frozen=True)
class ImportConfig(Config):
    """Join DICOM studies to a pathology table, and write manifest.csv, unmatched.csv and id_key.csv.

    The manifest has pseudonyms, but the DICOM files in images/ are not de-identified.

    Args:
        source: a directory of DICOM files, or a DICOMweb URL. A token goes in RCAF_DICOMWEB_TOKEN.
        labels: the pathology table, in CSV or xlsx: a diagnosis, with an accession number or with a patient
            id and a date.
        output_dir: the output directory.
        masks: a directory of masks, each named after its image's file or SOPInstanceUID.
        diagnosis_map: a table with the columns diagnosis and label (benign, malignant or exclude).
        date_order: dmy or mdy, for dates such as 01/02/2024 in a column that does not show its order.
        max_days: the maximum number of days from a study to its pathology date.
        id_key: the id_key.csv of an earlier import, whose patients keep their pseudonyms.
        any_body_part: also import studies that name a body part other than the neck.
        search: filters for a DICOMweb server, such as 'StudyDate=20200101-20241231&ModalitiesInStudy=US'.
    """

    source: str
    labels: Path
    output_dir: Path
    masks: Path | None = None
    diagnosis_map: Path | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    max_days: NonNegativeInt = 180
    id_key: Path | None = None
    any_body_part: bool = False
    search: str = ""

    def __post_init__(self) -> None:
        if self.search and not self.is_url:
            raise InputError("--search applies only to a DICOMweb URL.", "Omit it for a directory.")
        if self.search and len(self.search_filters) != len(self.search.split("&")):
            raise InputError(f"--search is {self.search!r}.", "Write Keyword=value pairs, joined by &.")

    @property
    def is_url(self) -> bool:
        """Whether `source` is a DICOMweb URL."""
        return self.source.lower().startswith(("http://", "https://"))

    @property
    def search_filters(self) -> dict[str, str]:
        """The value of each keyword in `search`."""
        return dict(parse_qsl(self.search))
