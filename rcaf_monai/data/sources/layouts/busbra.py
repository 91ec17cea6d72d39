"""The layout of BUS-BRA (Gómez-Flores et al., 2024), a breast data set."""

from collections import defaultdict
from pathlib import Path

from rcaf_monai.data.cohort import Cohort, Exam, LabelKind, Sample
from rcaf_monai.data.issues import DataRequirements, ValidationResult
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.table import normalize_column_name, read_table
from rcaf_monai.errors import InputError

TABLE_NAME = "bus_data.csv"
DESCRIPTORS = {"histology": "histology", "birads": "birads", "scanner": "device"}
"""The table's column for each key of `Sample.columns`."""
_REQUIRED_COLUMNS = ("id", "case", "pathology", *DESCRIPTORS.values())


class BusBraLayout:
    """`Images/bus_<id>.png`, `Masks/mask_<id>.png` and `bus_data.csv`."""

    name = "BUS-BRA"
    label_source = f"the Pathology column of {TABLE_NAME}"

    def match_directory(self, directory: Path) -> bool:
        """Return whether the table and `Images/` exist.

        Args:
            directory: the root of the data set.
        """
        return (directory / TABLE_NAME).is_file() and (directory / "Images").is_dir()

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each case, which is a patient with one or two views of one lesion.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, each sample names its mask file even if that is missing.
        """
        table = read_table(directory / TABLE_NAME, dict.fromkeys(_REQUIRED_COLUMNS, ()))
        columns = {normalize_column_name(title): table.get_column(i) for i, title in enumerate(table.header)}
        samples, labels = defaultdict(list), dict[str, int]()
        for index, (number, _) in enumerate(table.rows):
            row, origin = (
                {key: columns[key][index] for key in _REQUIRED_COLUMNS},
                f"{TABLE_NAME} row {number}",
            )
            patient_id = cells.parse_identifier(f"Case in {origin}", row["case"])
            label = cells.parse_choice(f"Pathology in {origin}", row["pathology"], cells.LABELS)
            if labels.setdefault(patient_id, label) != label:
                raise InputError(
                    f"{origin}: case {patient_id} is both benign and malignant.", "Correct its Pathology."
                )
            mask = directory / "Masks" / f"mask_{row['id'].removeprefix('bus_')}.png"
            samples[patient_id].append(
                Sample(
                    directory / "Images" / f"{row['id']}.png",
                    mask=mask if requirements.masks or mask.exists() else None,
                    columns={key: row[column] for key, column in DESCRIPTORS.items()},
                    origin=origin,
                )
            )
        exams = tuple(Exam(key, tuple(samples[key]), label=label) for key, label in labels.items())
        return ValidationResult(Cohort(exams, self.name, label_kind=LabelKind.BIOPSY.value), public=True)
