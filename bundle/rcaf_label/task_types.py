"""What an inference task receives and returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rcaf_label.viewer_grid import FramePoint, ViewerGrid
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.files import JsonObject
from rcaf_monai.imaging.frame import Mask

MISSING_MASK_FIX = "Segment the nodule, then submit the label or send it as `label`."


@dataclass(frozen=True)
class TaskInput:
    """The image that a request is about."""

    store: Datastore
    image: Path
    uploaded_label: Path | None = None
    """A mask that came with the request. It replaces the image's submitted label."""
    parameters: Mapping[str, object] = field(default_factory=dict)
    """The request's `params`."""

    @property
    def is_upload(self) -> bool:
        """Whether the image came with the request, and is not in the datastore."""
        return self.image.parent != self.store.directory

    @property
    def sample(self) -> Sample:
        """The image without a mask. An upload has the request's `orientation`."""
        sample = self.store.get_sample(self.image)
        if self.is_upload:
            return replace(sample, orientation=str(self.parameters.get("orientation") or ""))
        return sample

    @cached_property
    def grid(self) -> ViewerGrid:
        """The image's voxels, as a viewer indexes them."""
        return ViewerGrid.read(self.sample)

    @property
    def is_standalone(self) -> bool:
        """Whether the image is an exam on its own: an upload, or sent with a mask and without a patient."""
        return self.is_upload or (self.uploaded_label is not None and not self.store.has_patient(self.image))

    @property
    def exam(self) -> Exam:
        """All images of the image's exam."""
        return Exam("", (self.sample,)) if self.is_standalone else self.store.get_exam(self.image)

    def find_label(self, image: Path) -> Path | None:
        """Return the path of an image's mask, or None.

        Args:
            image: an image of the exam.
        """
        if image == self.image and (self.uploaded_label or self.is_upload):
            return self.uploaded_label
        return self.store.labels.get(get_image_stem(image))


@dataclass(frozen=True)
class Caption:
    """Text for a viewer to show on the image."""

    lines: Sequence[str]
    anchor: FramePoint | None = None
    """The pixel that the text belongs to; None for text about the whole exam."""


@dataclass(frozen=True)
class TaskOutput:
    """The values for JSON, with a mask or with captions."""

    values: JsonObject
    mask: Mask | None = None
    """Depth-first, shape (frame_count, rows, columns)."""
    captions: Sequence[Caption] = ()
