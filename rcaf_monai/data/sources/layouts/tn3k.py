"""The layout of TN3K (Gong et al., 2021)."""

import csv
from pathlib import Path

from rcaf_monai.data.cohort import Cohort, Exam, LabelKind, Sample, Split
from rcaf_monai.data.issues import DataRequirements, ValidationResult
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.table import read_text
from rcaf_monai.imaging.io.readers import translate_read_errors

SPLITS: dict[str, Split] = {"trainval": "development", "test": "test"}


class Tn3kLayout:
    """`{trainval,test}-{image,mask}/NNNN.jpg` and `label4{trainval,test}.csv`."""

    name = "TN3K"
    label_source = "label4trainval.csv and label4test.csv"

    def match_directory(self, directory: Path) -> bool:
        """Return whether the image directory of either split exists.

        Args:
            directory: the root of the data set.
        """
        return any((directory / f"{name}-image").is_dir() for name in SPLITS)

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each image. File names restart in each split, so ids include the split.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, each sample names its mask file even if that is missing.
        """
        exams = []
        for name, split in SPLITS.items():
            labels = _read_labels(directory / f"label4{name}.csv")
            for image in sorted((directory / f"{name}-image").glob("[!.]*.jpg")):
                mask = directory / f"{name}-mask" / image.name
                sample = Sample(image, mask=mask if requirements.masks or mask.exists() else None)
                exams.append(
                    Exam(f"{name}-{image.stem}", (sample,), label=labels.get(image.name), split=split)
                )
        cohort = Cohort(tuple(exams), self.name, label_kind=LabelKind.TN3K.value, per_image=True)
        return ValidationResult(cohort, public=True)


def _read_labels(path: Path) -> dict[str, int]:
    if not path.exists():
        return {}
    with translate_read_errors(path):
        rows = [row for row in csv.reader(read_text(path).splitlines()) if row]
        return {
            name.strip(): cells.parse_choice(f"label in {path.name}", text.strip(), cells.LABELS)
            for name, text in rows
        }
