"""A MONAI Label datastore as exams: the patient of each image, and the source of its mask.

Label keeps a flat directory of images, with their labels in `labels/final`, and stores no patient ids. Those
come from `patients.csv` in that directory or, without one, from DICOM headers; never from file names.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rcaf_monai.data.cohort import Cohort, Exam, ExamKey, Exclusion, Sample
from rcaf_monai.data.duplicates import hash_pixels
from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.data.issues import DataRequirements, ValidationIssue, merge_errors
from rcaf_monai.data.loading import load_sample_frames
from rcaf_monai.data.sources.dicom import group_instances, read_instance_header
from rcaf_monai.data.sources.manifest import read_manifest
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_text
from rcaf_monai.imaging.frame import AnnotatedFrame
from rcaf_monai.imaging.io import raster

PATIENT_TABLE = "patients.csv"
WORK_DIRECTORY = "rcaf"
"""The subdirectory of the datastore for all files that the app writes."""
SUFFIXES = (*raster.SUFFIXES, ".dcm", ".nii", ".nii.gz", ".nrrd", ".mha")


@dataclass(frozen=True)
class Datastore:
    """A snapshot of a datastore. Its listings are cached, so a new instance is needed to see changes."""

    directory: Path

    @cached_property
    def images(self) -> dict[str, Path]:
        """The path of each image, by Label's image id."""
        return _index_files(self.directory)

    @cached_property
    def labels(self) -> dict[str, Path]:
        """The path of each submitted label, by image id."""
        labels = _index_files(self.directory / "labels" / "final")
        return {image_id: path for image_id, path in labels.items() if image_id in self.images}

    def validate_index(self) -> None:
        """Raise `InputError` if `patients.csv` has an error, or if two files have one image id."""
        _ = self._table_exams, self.labels

    def get_sample(self, image: Path) -> Sample:
        """Return a sample without a mask, with the values of its row in `patients.csv`.

        Args:
            image: an image in the datastore, or an uploaded file.
        """
        return self._table_exams[image].samples[0] if image in self._table_exams else Sample(image)

    def has_patient(self, image: Path) -> bool:
        """Return whether the patient of an image is known.

        Args:
            image: an image in the datastore.
        """
        return image in self._exams

    def get_exam(self, image: Path) -> Exam:
        """Return the exam that contains an image, with a sample without a mask for each of its images.

        Args:
            image: an image in the datastore.
        """
        if not self.has_patient(image):
            raise self.build_unknown_patient_error(image)
        images = [path for path, exam in self._exams.items() if exam.key == self._exams[image].key]
        return replace(self._exams[image], samples=tuple(map(self.get_sample, images)))

    def read_labeled_cohort(self) -> Cohort:
        """Return the exams that have submitted labels, with a sample for each labelled frame.

        An image whose patient is unknown could leak between splits, so it is listed in `excluded` instead.
        """
        labels = {self.images[image_id]: label for image_id, label in self.labels.items()}
        if not labels:
            raise InputError(
                f"{self.directory} has no submitted labels.", "Submit some in MONAI Label first."
            )
        errors = {
            image: self.build_unknown_patient_error(image) for image in labels if not self.has_patient(image)
        }
        if len(errors) == len(labels):
            raise merge_errors(str(self.directory), list(map(ValidationIssue, errors.values())))
        exams: dict[ExamKey, Exam] = {}
        for image in filter(self.has_patient, labels):
            exam = exams.get(self._exams[image].key, replace(self._exams[image], samples=()))
            samples = self.iterate_labeled_samples(self.get_sample(image), labels[image])
            exams[exam.key] = replace(exam, samples=(*exam.samples, *samples))
        return Cohort(
            tuple(exam for exam in exams.values() if exam.samples),
            self.directory.name,
            excluded=tuple(
                Exclusion(image.name, "file", error.single_line) for image, error in errors.items()
            ),
        )

    def build_unknown_patient_error(self, image: Path) -> InputError:
        """Return the error that says how to name the patient of an image.

        Args:
            image: an image in the datastore.
        """
        return InputError(
            f"the patient of {image.name} is unknown.",
            f"List it in {self.directory / PATIENT_TABLE}, under the columns patient_id and image.",
        )

    def iterate_labeled_samples(self, sample: Sample, label: Path) -> Iterator[Sample]:
        """Yield a sample for each frame whose mask is not empty.

        Args:
            sample: the image, from `get_sample`.
            label: its mask file. An empty mask on a still declares that it has no nodule.
        """
        for frame_number, frame in read_label(sample, label):
            assert frame.mask is not None
            if frame.mask.any() or frame_number is None:
                yield replace(
                    sample,
                    frame=frame_number,
                    mask=label if frame.mask.any() else (),
                    mask_source="predicted" if self.is_proposal(frame) else "expert",
                    synthetic=frame.frame.synthetic,
                )

    def record_proposals(self, frames: Sequence[AnnotatedFrame]) -> None:
        """Record that a model predicted these masks, so that they are never exported as `expert` masks.

        Args:
            frames: frames with their predicted masks.
        """
        for frame in frames:
            write_text(self._get_marker_path(frame), "")

    def is_proposal(self, frame: AnnotatedFrame) -> bool:
        """Return whether `record_proposals` has recorded exactly this mask for exactly these pixels.

        Args:
            frame: a frame with its mask.
        """
        return self._get_marker_path(frame).exists()

    def _get_marker_path(self, frame: AnnotatedFrame) -> Path:
        assert frame.mask is not None
        mask_hash = hashlib.sha256(np.packbits(frame.mask).tobytes()).hexdigest()[:16]
        return (
            self.directory / WORK_DIRECTORY / "proposals-1" / f"{hash_pixels(frame.frame.pixels)}-{mask_hash}"
        )

    @cached_property
    def _table_exams(self) -> dict[Path, Exam]:
        """The exam of each image in `patients.csv`, with that image as its only sample."""
        path = self.directory / PATIENT_TABLE
        if not path.exists():
            return {}
        result = read_manifest(path, DataRequirements(labels=False, masks=False))
        if result.errors:
            raise merge_errors(PATIENT_TABLE, result.errors)
        exams: dict[Path, Exam] = {}
        for exam in result.cohort.exams:
            for sample in exam.samples:
                if sample.image.parent != self.directory:
                    cause = f"{sample.origin}: {sample.image} is not in {self.directory} itself."
                    raise InputError(cause, "Label serves a flat directory, so give only the file name.")
                if sample.image in exams:
                    cause = f"{sample.origin}: {sample.image.name} is listed twice."
                    raise InputError(
                        cause, "Label keeps one label for each image, so give each image one row."
                    )
                exams[sample.image] = replace(exam, samples=(replace(sample, mask=None),))
        return exams

    @cached_property
    def _exams(self) -> dict[Path, Exam]:
        """The exam of each image whose patient is known. A PatientID that several people have is unknown.

        The table is not mixed with DICOM headers, since one person could have a different id in each.
        """
        if self._table_exams:
            return self._table_exams
        groups = group_instances({image: read_instance_header(image) for image in self.images.values()})
        exams = {
            image: Exam(study.patient_id, (), study.study_uid)
            for study in groups.studies
            if study.patient_id and study.study_uid and not study.has_shared_patient_id
            for image in (*study.headers, *study.copies)
        }
        return dict(sorted(exams.items()))


def read_label(sample: Sample, label: Path) -> list[tuple[int | None, AnnotatedFrame]]:
    """Return the frame number and frame for each non-empty mask, or for all frames if all masks are empty.

    Args:
        sample: the image.
        label: its mask file, with one plane for each frame.
    """
    # Only a predicted mask may be empty.
    return load_sample_frames(replace(sample, mask=label, mask_source="predicted"), range)


def _index_files(directory: Path) -> dict[str, Path]:
    """Return the image files by Label's image id, which is the file name without its extension."""
    paths: dict[str, Path] = {}
    for path in sorted(directory.glob("[!.]*")):
        if path.name.lower().endswith(SUFFIXES):
            first_path = paths.setdefault(get_image_stem(path), path)
            if first_path != path:
                raise InputError(
                    f"{directory} holds {first_path.name} and {path.name}, which have one image id in Label.",
                    "Rename or remove one of them.",
                )
    return paths
