"""The masks that `rcaf segment` has written, as a DICOM Segmentation for each DICOM image."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from pathlib import Path

import numpy as np

from rcaf_monai.data.cohort import Exclusion
from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.contours import fill_contours
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.masks import read_mask
from rcaf_monai.imaging.io.readers import is_dicom, open_clip
from rcaf_monai.inference.mask_files import MaskFileWriter


def write_dicom_segmentations(writer: MaskFileWriter, directory: Path, synthetic: bool) -> list[Exclusion]:
    """Write a SEG for each DICOM image that has masks, and return the images for which that is impossible.

    Args:
        writer: the writer that has segmented the images. Masks that the user corrected are used as they are.
        directory: receives `<stem>.dcm`; stems that repeat get `-1`, `-2` and so on.
        synthetic: whether the images or the segmenter come from phantoms.
    """
    from rcaf_monai.imaging.io.dicom_seg_writer import write_dicom_segmentation

    paths_by_image: dict[Path, dict[int, Path]] = defaultdict(dict)
    for (image, number), path in writer.mask_paths.items():
        paths_by_image[image][(number or 1) - 1] = path
    exclusions, used_stems = [], set()
    for image in filter(is_dicom, paths_by_image):
        mask_paths = paths_by_image[image]
        first_path = next(iter(mask_paths.values()))
        base = first_path.stem if (image, None) in writer.mask_paths else get_image_stem(image)
        stems = (f"{base}-{suffix}" if suffix else base for suffix in count())
        stem = next(stem for stem in stems if stem.casefold() not in used_stems)
        used_stems.add(stem.casefold())
        is_corrected = not writer.corrected_paths.isdisjoint(mask_paths.values())
        try:
            write_dicom_segmentation(
                directory / f"{stem}.dcm",
                _read_mask_stack(image, mask_paths, writer.corrected_paths),
                image,
                algorithm_type="SEMIAUTOMATIC" if is_corrected else "AUTOMATIC",
                model_id=writer.outliner.model_id,
                synthetic=synthetic,
            )
        except InputError as error:
            exclusions.append(Exclusion(f"the SEG of {image.name}", "file", error.cause))
    return exclusions


def _read_mask_stack(image: Path, mask_paths: Mapping[int, Path], corrected_paths: set[Path]) -> Mask:
    """Return shape (frames, rows, columns), from the mask file of each zero-based frame index."""
    clip = open_clip(image)
    target = MaskTarget((clip.length, clip.shape[0], clip.shape[1]))
    stack = np.zeros(target.shape, bool)
    for index, path in mask_paths.items():
        mask = read_mask(path, target)[0]
        stack[index] = fill_contours(mask, path.name, lines_only=True) if path in corrected_paths else mask
    return stack
