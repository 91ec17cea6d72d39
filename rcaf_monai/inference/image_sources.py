"""Decoding the images of an exam for prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from numpy.typing import ArrayLike

from rcaf_monai.data.characteristics import read_laterality
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_image_frames, load_sample_frames
from rcaf_monai.data.sources.dicom import read_instance_header
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Spacing
from rcaf_monai.inference.key_frames import sample_frame_indices

ImageInput = str | Path | Frame | ArrayLike
MaskInput = str | Path | ArrayLike | None


@dataclass(frozen=True)
class ImageSource:
    """One image of an exam: a still, or the sampled frames of a clip."""

    name: str
    frames: Sequence[tuple[int | None, AnnotatedFrame]]
    """Each frame with its number in the clip, from 1; None for a still."""
    view: str = ""
    is_mask_predicted: bool = False
    """Whether a segmenter produced the given masks."""
    exclusion_reason: str = ""
    """Why `frames` is empty, if the file is intact but has no decoder."""
    path: Path | None = None
    """None for an array."""
    laterality: str = ""
    """From the manifest, or else from the DICOM header."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The `Sample.columns` of its manifest row."""


def pair_images_with_masks(
    images: Sequence[ImageInput], masks: Sequence[MaskInput] | None
) -> list[tuple[ImageInput, MaskInput]]:
    """Validate the two lists that a caller passes, and return them as pairs.

    Args:
        images: a non-empty list or tuple.
        masks: a list or tuple of the same length, or None for no masks.
    """
    if not isinstance(images, list | tuple) or not images:
        raise InputError("images must be a non-empty list.", "For one frame, give [image], [mask].")
    if masks is not None and (not isinstance(masks, list | tuple) or len(masks) != len(images)):
        raise InputError(
            f"masks must be a list as long as images ({len(images)}).", "Give one mask for each image."
        )
    return list(zip(images, masks or [None] * len(images), strict=True))


def load_image_source(
    image: ImageInput,
    mask: MaskInput,
    index: int,
    spacing: float | Spacing | None,
    orientation: str,
    mask_source: str,
) -> ImageSource:
    """Decode the sampled frames of an image that a caller passes.

    Args:
        image: a path, a `Frame` or an array.
        mask: a path, an array or None.
        index: the image's zero-based index in the exam, which names an array.
        spacing: mm per pixel, one number or (row, column); None for the file's own.
        orientation: one of `imaging.geometry.ORIENTATIONS`, or empty for the file's own.
        mask_source: `expert`, `predicted` or `box`.
    """
    source = ImageSource(f"image {index + 1}", ())
    if isinstance(image, str | Path):
        source = _read_file_source(Path(image), Path(image).name)
    if source.exclusion_reason:
        return source
    frames = load_image_frames(image, mask, spacing, sample_frame_indices, orientation=orientation)
    return replace(source, frames=frames, is_mask_predicted=mask_source == "predicted")


def load_sample_sources(samples: Sequence[Sample]) -> list[ImageSource]:
    """Decode the sampled frames of an exam. Files are named by relative path if any two have one name.

    Args:
        samples: each names an image and its masks.
    """
    paths = {sample.image for sample in samples}
    is_ambiguous = len({path.name for path in paths}) < len(paths)
    return [
        _load_sample_source(sample, sample.format_path(sample.image) if is_ambiguous else sample.image.name)
        for sample in samples
    ]


def _load_sample_source(sample: Sample, name: str) -> ImageSource:
    source = _read_file_source(sample.image, name)
    if source.exclusion_reason:
        return source
    return replace(
        source,
        frames=load_sample_frames(sample, sample_frame_indices),
        view=sample.view,
        is_mask_predicted=sample.mask_source == "predicted",
        laterality=read_laterality(sample.columns) or source.laterality,
        columns=sample.columns,
    )


def _read_file_source(path: Path, name: str) -> ImageSource:
    """Return a source without frames, with what the DICOM header states."""
    if header := read_instance_header(path):
        return ImageSource(
            name, (), exclusion_reason=header.unsupported_reason, path=path, laterality=header.laterality
        )
    return ImageSource(name, (), path=path)
