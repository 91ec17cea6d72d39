"""The cohort types: exams and their samples. They hold paths; `data.loading` decodes the pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal

from rcaf_monai.imaging.frame import MaskFiles, Polygons, Spacing

MaskSource = Literal["expert", "predicted", "box", "pending"]
"""`pending` declares that a sample has no mask yet."""
Split = Literal["development", "test"]
ExamKey = tuple[str, str, str]
ID_COLUMNS = ("patient_id", "exam_id", "lesion_id")
"""The column name of each element of an `ExamKey`, in every table and result."""
CHARACTERISTIC_COLUMNS = ("site", "scanner", "age", "sex", "laterality")
"""The further manifest columns that are kept in `Sample.columns` without being requested."""
CLASS_NAMES = ("benign", "malignant")
SUBTYPES = ("PTC", "FTC", "MTC")
"""The classes of the subtype job."""


class LabelKind(StrEnum):
    """The fixed descriptions of a reference standard. Unlike free text, they cannot identify a patient."""

    MANIFEST = "as given in the manifest"
    DIRECTORY_NAMES = "as given by the directory names"
    HISTOLOGY = "histology"
    CYTOLOGY = "cytology"
    CYTOLOGY_OR_HISTOLOGY = "cytology or histology"
    PATHOLOGY = "pathology"
    BIOPSY = "biopsy"
    FNA = "FNA"
    FOLLOW_UP = "follow-up"
    TIRADS = "TI-RADS"
    DDTI = "radiologists' TI-RADS, 2-3 against 4a-5: suspicion, not pathology"
    TN3K = "benign or malignant, as published with TN3K"
    TN5000 = "benign or malignant, as published with TN5000"


@dataclass(frozen=True)
class Sample:
    """One frame of one file, with its annotations: a row of the manifest."""

    image: Path
    frame: int | None = None
    """The frame number in a clip, from 1."""
    mask: Path | MaskFiles | Polygons | None = None
    """An empty tuple declares that the frame has no nodule."""
    segment: str = ""
    mask_source: MaskSource = "expert"
    parenchyma: Path | None = None
    spacing: Spacing | None = None
    """Millimetres between rows and between columns, from the manifest. It overrides the file's."""
    view: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The cell of each additional column that an option requested, and of each clinical column."""
    origin: str = ""
    """The location for error messages, such as `cohort.csv row 14`."""
    digest: str = ""
    """A hash of the pixels and masks. Validation sets it."""
    pixel_hash: str = ""
    """`duplicates.hash_pixels` of the stored pixels. Validation sets it."""
    synthetic: bool = False
    has_spacing: bool = False
    """Whether the row or the file gives a spacing. Validation sets it."""
    orientation: str = ""
    """The declared axis order of the file, from `imaging.geometry.ORIENTATIONS`; empty if undeclared."""
    signature: bytes = field(default=b"", compare=False, repr=False)
    """The texture signature from `data.signatures`. Validation sets it."""
    root: Path | None = field(default=None, compare=False)
    """The input directory, or the manifest's."""
    diameter_mm: float | None = field(default=None, compare=False)
    """That of the mask's largest nodule, if the spacing is known. Validation sets it."""

    @property
    def name(self) -> str:
        """The image's path as `format_path` gives it, with the frame number for a clip."""
        return self.format_path(self.image) + (f" frame {self.frame}" if self.frame else "")

    def format_path(self, path: Path) -> str:
        """Return a path relative to `root`; the full path if it is outside, and the name without a `root`.

        Args:
            path: one of the sample's files.
        """
        if self.root is None:
            return path.name
        path, root = path.absolute(), self.root.absolute()
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


@dataclass(frozen=True)
class Exam:
    """One bag of frames with one label."""

    patient_id: str
    samples: tuple[Sample, ...]
    exam_id: str = ""
    lesion_id: str = ""
    label: int | None = None
    """An index into `CLASS_NAMES`: 1 is malignant."""
    subtype: str = ""
    """Empty, one of `SUBTYPES`, or another fixed word such as `anaplastic` or `other`; never free text."""
    split: Split | None = None
    fold: int | None = None
    group: str = ""
    """Equal for exams that stay in one split and fold: one patient's, or those with a duplicate frame."""

    @property
    def mask_sources(self) -> list[str | None]:
        """The source of each sample's mask; None for a sample without one."""
        return [None if sample.mask is None else sample.mask_source for sample in self.samples]

    @property
    def key(self) -> ExamKey:
        """The unique key of this exam in its cohort."""
        return self.patient_id, self.exam_id, self.lesion_id

    @property
    def ids(self) -> dict[str, str]:
        """`key`, by column name."""
        return dict(zip(ID_COLUMNS, self.key, strict=True))


def format_exam_name(key: ExamKey) -> str:
    """Return the name of an exam for lists and messages.

    Args:
        key: the patient, exam and lesion ids; empty ones are omitted.
    """
    return " / ".join(filter(None, key))


@dataclass(frozen=True)
class Exclusion:
    """An excluded frame, patient or file, with the reason."""

    item: str
    kind: Literal["frame", "patient", "file"]
    reason: str
    exam: ExamKey | None = None
    """The excluded exam, or that of an excluded frame."""


@dataclass(frozen=True)
class Cohort:
    """Exams, with the metadata that a report on them must state."""

    exams: tuple[Exam, ...]
    name: str
    synthetic: bool = False
    label_kind: str = LabelKind.MANIFEST.value
    """The reference standard. It may be a manifest's free text, so shared files use `public_label_kind`."""
    per_image: bool = False
    """The data set has no patient ids, so each image counts as a patient."""
    excluded: tuple[Exclusion, ...] = ()
    notes: tuple[str, ...] = ()
    needs_labels: bool = True
    """The job trains on the diagnosis, so each fold needs both classes."""

    @property
    def public_label_kind(self) -> str:
        """`label_kind` with each description that is not a `LabelKind` replaced by the default."""
        fixed_kinds = {kind.casefold(): kind.value for kind in LabelKind}
        kinds = {fixed_kinds.get(text.casefold(), Cohort.label_kind) for text in self.label_kind.split("; ")}
        return "; ".join(sorted(kinds))

    def select_split(self, split: Split) -> tuple[Exam, ...]:
        """Return the exams of one split.

        Args:
            split: `development` or `test`.
        """
        return tuple(exam for exam in self.exams if exam.split == split)
