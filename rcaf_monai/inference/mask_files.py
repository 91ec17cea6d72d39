"""Predicting the masks of input images into a directory."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path

from rcaf_monai.data.cohort import Exclusion, Sample
from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.data.loading import load_sample_frames
from rcaf_monai.imaging.frame import AnnotatedFrame
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.imaging.io.mask_writer import write_mask
from rcaf_monai.inference.frame_selection import select_clip_frames
from rcaf_monai.inference.outliner import Outliner


class MaskFileWriter:
    """Writes a PNG mask for each frame, named after its image.

    Args:
        outliner: the segmenter.
        directory: where the masks go.
        images: every image that will be segmented, so that equal file names can be told apart.
        is_replaceable: whether a path is free, or holds an unchanged mask of an earlier attempt.
    """

    def __init__(
        self,
        outliner: Outliner,
        directory: Path,
        images: Iterable[Path],
        is_replaceable: Callable[[Path], bool],
    ) -> None:
        self.outliner, self.directory, self.is_replaceable = outliner, directory, is_replaceable
        self.mask_paths: dict[tuple[Path, int | None], Path] = {}
        """By image and frame number."""
        self.empty_paths: set[Path] = set()
        self.corrected_paths: set[Path] = set()
        """Masks that the user changed after an earlier attempt. They are kept, and listed as `expert`."""
        self.excluded_frames: list[Exclusion] = []
        self._stem_counts = Counter(get_image_stem(image).casefold() for image in set(images))
        self._used_stems = set(self._stem_counts)

    def segment_sample(self, sample: Sample) -> list[Sample]:
        """Write the masks of one image, and return its manifest rows.

        A clip gets rows only for the frames that `rcaf predict` would select, so it cannot outweigh stills.

        Args:
            sample: a still, a clip, or one frame of a clip.
        """
        rows: dict[int, Sample] = {}
        annotated_frames = []
        for index, (number, annotated) in enumerate(load_sample_frames(sample, range)):
            frame, row = annotated.frame, replace(sample, frame=number, segment="")
            if defect := find_frame_defect(frame):
                self.excluded_frames.append(Exclusion(row.name, "frame", defect.reason))
                annotated_frames.append(AnnotatedFrame(frame))
                continue
            path = self._assign_path(sample.image, number)
            if self._has_unique_stem(sample.image) and not self.is_replaceable(path):
                self.corrected_paths.add(path)
                corrected = load_sample_frames(replace(row, mask=path, mask_source="predicted"), range)[0][1]
                has_nodule = corrected.mask is not None and corrected.mask.any()
                rows[index] = replace(row, mask=path if has_nodule else (), mask_source="expert")
                annotated_frames.append(corrected)
                continue
            mask = self.outliner.outline(frame)
            write_mask(path, mask, sample.image, sample.orientation)
            if not mask.any():
                self.empty_paths.add(path)
            rows[index] = replace(row, mask=path, mask_source="predicted")
            annotated_frames.append(AnnotatedFrame(frame, mask))
        selected_indices = (
            select_clip_frames(annotated_frames, is_predicted=True).indices if len(rows) > 1 else ()
        )
        return [rows[index] for index in selected_indices] or list(rows.values())[:1]

    def _has_unique_stem(self, image: Path) -> bool:
        return self._stem_counts[get_image_stem(image).casefold()] == 1

    def _assign_path(self, image: Path, number: int | None) -> Path:
        """A still keeps its stem unless another image has it too. No other mask takes an image's stem."""
        if (image, number) not in self.mask_paths:
            name = stem = get_image_stem(image) + (f"-frame{number:04d}" if number else "")
            if number or not self._has_unique_stem(image):
                candidates = (f"{stem}-{suffix}" if suffix else stem for suffix in count())
                name = next(name for name in candidates if name.casefold() not in self._used_stems)
                self._used_stems.add(name.casefold())
            self.mask_paths[image, number] = self.directory / f"{name}.png"
        return self.mask_paths[image, number]
