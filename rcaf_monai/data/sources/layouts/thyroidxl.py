"""The layout of ThyroidXL (Duong Viet et al., 2025)."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rcaf_monai.data.cohort import Cohort, Exam, LabelKind, Sample, Split
from rcaf_monai.data.issues import DataRequirements, ValidationIssue, ValidationResult
from rcaf_monai.errors import InputError
from rcaf_monai.files import read_json
from rcaf_monai.imaging.io.readers import translate_read_errors

RECORDS_PATH = "stats/id2info_eng.json"
SPLITS: dict[str, Split] = {"train": "development", "test": "test"}
CONCLUSIONS = {"1": (1, "histology"), "2": (1, "cytology"), "3": (0, "cytology"), "4": (0, "histology")}
NODULE_FIELDS = ("TIRADS", "Width", "Height", "Histopathology")
MAX_AGE = 120


@dataclass(frozen=True)
class _PatientRecord:
    label: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


class ThyroidXlLayout:
    """`{train,test}/{images,masks}/` and `stats/id2info_eng.json`."""

    name = "ThyroidXL"
    label_source = RECORDS_PATH

    def match_directory(self, directory: Path) -> bool:
        """Return whether `stats/` and the images of either split exist.

        Args:
            directory: the root of the data set.
        """
        return (directory / "stats").is_dir() and any(
            (directory / name / "images").is_dir() for name in SPLITS
        )

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each patient. Each file name starts with the patient id.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, each sample names its mask file even if that is missing.
        """
        records = _read_records(directory / RECORDS_PATH)
        exams: dict[str, Exam] = {}
        issues = []
        for name, split in SPLITS.items():
            images_by_patient = defaultdict(list)
            for image in sorted((directory / name / "images").glob("[!.]*.png")):
                images_by_patient[image.stem.partition("_")[0]].append(image)
            for patient_id, images in images_by_patient.items():
                if patient_id in exams:
                    cause = f"{directory.name}: patient {patient_id} has images in both splits."
                    issues.append(
                        ValidationIssue(InputError(cause, "Keep each patient in train/ or in test/."))
                    )
                record = records.get(patient_id) or _parse_record({})
                masks = [directory / name / "masks" / image.name for image in images]
                samples = tuple(
                    Sample(
                        image,
                        mask=mask if requirements.masks or mask.exists() else None,
                        columns=record.columns,
                    )
                    for image, mask in zip(images, masks, strict=True)
                )
                exams[patient_id] = Exam(patient_id, samples, label=record.label, split=split)
        cohort = Cohort(tuple(exams.values()), self.name, label_kind=LabelKind.CYTOLOGY_OR_HISTOLOGY.value)
        return ValidationResult(cohort, issues, public=True)


def _read_records(path: Path) -> dict[str, _PatientRecord]:
    if not path.exists():
        return {}
    with translate_read_errors(path):
        return {patient_id: _parse_record(fields) for patient_id, fields in read_json(path).items()}


def _parse_record(fields: Mapping[str, object]) -> _PatientRecord:
    label, verification = CONCLUSIONS.get(str(fields.get("conclusion")), (None, ""))
    nodule = fields.get("nodule_1")
    nodule_fields = nodule if isinstance(nodule, dict) else {}
    age = str(fields.get("age"))
    columns = {
        "age": age if age.isdecimal() and int(age) <= MAX_AGE else "",  # some values are years of birth
        "sex": {"1": "M", "2": "F"}.get(str(fields.get("gender")), ""),
        "verification": verification,
        **{name.lower(): str(nodule_fields.get(name) or "") for name in NODULE_FIELDS},
    }
    return _PatientRecord(label, columns)
