"""The layout of DDTI (Pedraza et al., 2015)."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from rcaf_monai.data.cohort import Cohort, Exam, Exclusion, LabelKind, Sample
from rcaf_monai.data.issues import DataRequirements, ValidationResult, build_frame_exclusion
from rcaf_monai.imaging.frame import Polygons
from rcaf_monai.imaging.limits import MAX_SIDE

LABELS = {"2": 0, "3": 0, "4a": 1, "4b": 1, "4c": 1, "5": 1}
ROW_COUNT = 360
DESCRIPTORS = ("age", "sex", "tirads", "composition", "echogenicity", "margins", "calcifications")


class DdtiLayout:
    """`<case>.xml` beside `<case>_<n>.jpg`."""

    name = "DDTI"
    label_source = "the XML files with TI-RADS scores"

    def match_directory(self, directory: Path) -> bool:
        """Return whether any case has both its XML file and a frame.

        Args:
            directory: the root of the data set.
        """
        return any(
            path.stem.isdecimal() and any(directory.glob(f"{path.stem}_*.jpg"))
            for path in directory.glob("*.xml")
        )

    def read_cohort(self, directory: Path, requirements: DataRequirements) -> ValidationResult:
        """Return one exam for each case.

        Args:
            directory: the root of the data set.
            requirements: if masks are required, frames without a valid contour are excluded.
        """
        images_by_case = defaultdict(list)
        for image in sorted(directory.glob("[0-9]*_*.jpg")):
            images_by_case[image.stem.partition("_")[0]].append(image)
        exams, exclusions = [], []
        for case_id, images in sorted(images_by_case.items()):
            try:
                exam = _read_case(directory / f"{case_id}.xml", images)
            except (ElementTree.ParseError, OSError, LookupError, ValueError):
                reason = "its XML file is missing or damaged"
                exclusions.append(Exclusion(f"patient {case_id}", "patient", reason))
                continue
            unmasked = [sample for sample in exam.samples if requirements.masks and not sample.mask]
            if exam.label is not None or not requirements.labels:
                reason = "its contour is missing or truncated"
                exclusions += [build_frame_exclusion(exam, sample, reason) for sample in unmasked]
            samples = tuple(sample for sample in exam.samples if sample not in unmasked)
            exams.append(replace(exam, samples=samples))
        cohort = Cohort(tuple(exams), self.name, label_kind=LabelKind.DDTI.value, excluded=tuple(exclusions))
        return ValidationResult(cohort, public=True)


def _read_case(path: Path, images: list[Path]) -> Exam:
    case = ElementTree.parse(path).getroot()
    columns = {name: case.findtext(name, "").strip() for name in DESCRIPTORS}
    marks = {mark.findtext("image", "").strip(): mark.findtext("svg", "") for mark in case.iter("mark")}
    samples = tuple(
        Sample(
            image, mask=_parse_contours(marks.get(image.stem.partition("_")[2], "")) or None, columns=columns
        )
        for image in images
    )
    return Exam(path.stem, samples, label=LABELS.get(columns["tirads"].lower()))


def _parse_contours(svg: str) -> Polygons:
    """Return a mark's freehand regions, except arrows and regions that extend below the last row."""
    try:
        contours = [
            tuple((point["x"], point["y"]) for point in region["points"])
            for region in json.loads(svg)
            if region.get("regionType") != "arrow"
        ]
        return tuple(
            points
            for points in contours
            if len(points) > 2 and all(abs(x) <= MAX_SIDE and -MAX_SIDE <= y <= ROW_COUNT for x, y in points)
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):  # truncated or malformed JSON
        return ()
