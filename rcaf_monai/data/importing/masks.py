"""Finding the image of each mask file, and merging an image's masks into one file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from rcaf_monai.data.folders import get_image_stem
from rcaf_monai.data.importing.records import Instance, Unmatched
from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.data.sources.dicom import read_instance_header
from rcaf_monai.data.sources.layouts.pairs import MASK_STEM
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.io.dicom import read_header
from rcaf_monai.imaging.io.mask_writer import write_mask
from rcaf_monai.imaging.io.masks import read_mask
from rcaf_monai.imaging.io.readers import open_clip, translate_read_errors

_FRAME_STEM = re.compile(r"(?P<image>.+)[_\- .]frame[_\- ]?(?P<number>\d{1,6})")


@dataclass(frozen=True)
class MaskFile:
    """A file in the directory of masks."""

    path: Path
    name: str
    """Its path relative to that directory."""
    frame: int | None = None
    """The frame number that its name states, from 1."""


def match_masks(
    names: Mapping[Path, str], instances: Sequence[Instance], stems: Mapping[Instance, str]
) -> tuple[dict[Instance, list[MaskFile]], list[Unmatched]]:
    """Return the masks of each imported image, and the reason for every other mask.

    A mask is named after a SOPInstanceUID or a pseudonymous file name, or its relative path is the end of the
    path of exactly one DICOM file. Files that are not imported count too, since their masks may be present.
    A DICOM SEG may have any name.

    Args:
        names: the relative path of each file in the directory of masks.
        instances: every DICOM file of the export.
        stems: the pseudonymous file name of each imported image.
    """
    by_uid, by_path = defaultdict(list), defaultdict(list)
    for instance in instances:
        components = _split_path(instance.name)
        for start in range(len(components)):
            by_path[components[start:]].append(instance)
        by_uid[instance.header.sop_instance_uid].append(instance)
    for instance, stem in stems.items():
        by_uid[normalize_text(stem)].append(instance)
    masks, unmatched = defaultdict(list), []
    for path, name in names.items():
        header = read_instance_header(path)
        if header and header.modality == "SEG":
            if "AUTOMATIC" in _read_nested_values(path, "SegmentAlgorithmType"):
                unmatched.append(Unmatched("mask", name, "it is an automatic SEG, not an expert's mask"))
                continue
            uids = _read_nested_values(path, "ReferencedSOPInstanceUID")
            images = [item for uid in uids for item in by_uid[uid] if item in stems]
            for image in images:
                masks[image].append(MaskFile(path, name))
            if not images:
                unmatched.append(Unmatched("mask", name, "it is a SEG that references no imported image"))
            continue
        *directories, stem = _split_path(re.sub(r"(?i)\.json$", "", name))
        candidates: list[Instance] = []
        for image_stem, frame in _list_image_stems(stem):
            if candidates := by_uid.get(image_stem) or by_path.get((*directories, image_stem)) or []:
                imported = [instance for instance in candidates if instance in stems]
                if len(imported) == len({instance.header.sop_instance_uid for instance in candidates}) == 1:
                    masks[imported[0]].append(MaskFile(path, name, frame))
                else:
                    unmatched.append(
                        Unmatched("mask", name, _describe_candidates(len(candidates), bool(imported)))
                    )
                break
        if not candidates:
            unmatched.append(Unmatched("mask", name, "no DICOM file has its name, path or SOPInstanceUID"))
    return dict(masks), unmatched


def _read_nested_values(path: Path, keyword: str) -> list[str]:
    """Return the distinct values of an attribute, at any depth of a DICOM header."""
    with translate_read_errors(path):
        elements = read_header(path).iterall()
        return sorted({str(element.value) for element in elements if element.keyword == keyword})


def _split_path(name: str) -> tuple[str, ...]:
    path = PurePosixPath(normalize_text(name))
    return *path.parent.parts, get_image_stem(Path(path.name))


def _list_image_stems(stem: str) -> list[tuple[str, int | None]]:
    """Return each image stem and frame number that a mask's stem may state, the most literal first."""
    stems = [stem, *([match["image"]] if (match := MASK_STEM.fullmatch(stem)) else [])]
    frame_matches = filter(None, map(_FRAME_STEM.fullmatch, stems))
    readings = [(text, None) for text in stems] + [
        (item["image"], int(item["number"])) for item in frame_matches
    ]
    return [(get_image_stem(Path(text)), frame) for text, frame in readings]


def _describe_candidates(count: int, is_imported: bool) -> str:
    if not is_imported:
        return "its image is not imported"
    return f"{count} DICOM files have its name; repeat the image's directories, or use the SOPInstanceUID"


def write_merged_mask(image: Path, files: Sequence[MaskFile], stem: Path) -> tuple[Path, list[int | None]]:
    """Write the union of an image's masks, and return the file and its non-empty frame numbers.

    A still gets a PNG file and the frame number None; a clip gets a NRRD file. The image is not decoded.

    Args:
        image: a DICOM file.
        files: its masks.
        stem: the path to write, without an extension.

    Raises:
        InputError: a mask is unreadable or does not fit the image, or all are empty.
    """
    clip = open_clip(image)
    target = MaskTarget((clip.length, clip.shape[0], clip.shape[1]), clip.geometry, path=image)
    merged = np.zeros(target.shape, bool)
    for file in files:
        planes = read_mask(file.path, target)
        if len(planes) == clip.length and file.frame is None:
            merged |= planes
        elif len(planes) == 1 and file.frame is not None and 1 <= file.frame <= clip.length:
            merged[file.frame - 1] |= planes[0]
        else:
            raise InputError(
                f"mask {file.path.name} names none of the image's {clip.length} frames.",
                "Give a plane for each frame, or end the name of one plane in -frame0001, counting from 1.",
            )
    if not merged.any():
        raise InputError("the mask is empty.", "Segment the nodule, or remove the file.")
    path = stem.with_name(stem.name + (".png" if clip.length == 1 else ".nrrd"))
    write_mask(path, merged, image, geometry=clip.geometry)
    return path, [int(index) + 1 if clip.length > 1 else None for index in np.flatnonzero(merged.any((1, 2)))]
