"""The layout of TN5000 (Zhang et al., 2025)."""

from pathlib import Path
from xml.etree import ElementTree

from rcaf_monai.data.cohort import Cohort, Exam, Exclusion, LabelKind, Sample, Split
from rcaf_monai.data.issues import DataRequirements, ValidationResult
from rcaf_monai.data.sources.table import read_text
from rcaf_monai.imaging.limits import MAX_SIDE

SPLITS: dict[str, Split] = {"train": "development", "val": "development", "test": "test"}
LABELS = {"0": 0, "1": 1}


class Tn5000Layout:
    """`JPEGImages/`, Pascal VOC boxes in `Annotations/`, and the splits in `ImageSets/Main/`."""

    name = "TN5000"
    label_source = "the Annotations directory"

    def match_directory(self, directory: Path) -> bool:
        """Return whether `JPEGImages/` and `Annotations/` exist.

        Args:
            directory: the root of the data set.
        """
        return (directory / "JPEGImages").is_dir() and (directory / "Annotations").is_dir()

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each image, with its boxes as the mask.

        Args:
            directory: the root of the data set.
            requirements: unused, since each annotation gives both the label and the boxes.
        """
        splits = _read_splits(directory / "ImageSets" / "Main")
        exams, exclusions = [], []
        for image in sorted((directory / "JPEGImages").glob("[!.]*.jpg")):
            try:
                nodules = ElementTree.parse(directory / "Annotations" / f"{image.stem}.xml").findall("object")
                label = max(LABELS[nodule.findtext("name", "").strip()] for nodule in nodules)
                boxes = tuple(map(_parse_box, nodules))
            except (ElementTree.ParseError, OSError, LookupError, ValueError):
                reason = "its annotation is missing or damaged"
                exclusions.append(Exclusion(f"patient {image.stem}", "patient", reason))
                continue
            if splits and image.stem not in splits:
                reason = "it is in none of the published splits"
                exclusions.append(Exclusion(f"patient {image.stem}", "patient", reason))
                continue
            sample = Sample(image, mask=boxes, mask_source="box")
            exams.append(Exam(image.stem, (sample,), label=label, split=splits.get(image.stem)))
        cohort = Cohort(
            tuple(exams),
            self.name,
            label_kind=LabelKind.TN5000.value,
            per_image=True,
            excluded=tuple(exclusions),
        )
        return ValidationResult(cohort, public=True)


def _read_splits(directory: Path) -> dict[str, Split]:
    """Return the split of each image stem."""
    splits: dict[str, Split] = {}
    for name, split in SPLITS.items():
        if (path := directory / f"{name}.txt").is_file():
            splits |= dict.fromkeys(read_text(path).split(), split)
    return splits


def _parse_box(nodule: ElementTree.Element) -> tuple[tuple[float, float], ...]:
    """Return the four (x, y) corners in pixels."""
    left, top, right, bottom = (
        float(nodule.findtext(f"bndbox/{name}", "")) for name in ("xmin", "ymin", "xmax", "ymax")
    )
    if not all(abs(value) <= MAX_SIDE for value in (left, top, right, bottom)):
        raise ValueError("a box coordinate is out of range")
    return (left, top), (right, top), (right, bottom), (left, bottom)
