"""From an annotation file to the mask of one image: the image is found by name, the shapes by label."""

import filecmp
import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.annotations.coco import parse_coco
from rcaf_monai.imaging.io.annotations.cvat import parse_cvat
from rcaf_monai.imaging.io.annotations.labelme import parse_labelme
from rcaf_monai.imaging.io.annotations.shapes import ImageAnnotation
from rcaf_monai.imaging.io.file_cache import cache_by_file
from rcaf_monai.imaging.segments import match_segment_names

SUFFIXES = (".json", ".xml")
EXPORT_FIX = "Export it as labelme JSON, COCO JSON, CVAT for images, or a PNG mask of the size of the image."


@dataclass(frozen=True)
class _AnnotationIndex:
    images: list[ImageAnnotation]
    images_by_name: Mapping[str, list[ImageAnnotation]]
    """By normalized file name, both with and without its extension."""
    labels: list[str]
    """The normalized labels of the shapes that have an area, in all images."""


def read_annotation_mask(path: Path, target: MaskTarget, name: str, segment: str = "") -> Mask:
    """Return the union of an image's shapes that have the requested labels, shape (1, rows, columns).

    Args:
        path: a labelme, COCO or CVAT file.
        target: the image. If it has no path, the file must describe one image only.
        name: the mask's name, for messages.
        segment: labels joined by `+`; empty if the whole file has one label.
    """
    with _translate_format_errors(name):
        index = _read_index(path)
    image = _find_image(index, path, target.path, name)
    target.validate_size((1, *image.size), name, allow_transposed=True)
    labels = index.labels
    if labels and (segment or len(labels) > 1):
        labels = match_segment_names(_normalize_name(segment), labels, name, listed=labels)
    mask = np.zeros(image.size, bool)
    for shape in image.shapes:
        if labels and _normalize_name(shape.label) not in labels:
            continue
        if shape.rasterize is None:
            raise InputError(
                f"{name} marks {shape.label!r} in {image.file_name} with a {shape.kind}, not a region.",
                "Draw the nodule as a polygon or a mask, and give other shapes another label.",
            )
        with _translate_format_errors(name):
            mask |= shape.rasterize(image.size)
    return target.align_mask(mask[None], name)


@cache_by_file
def _read_index(path: Path) -> _AnnotationIndex:
    images = _parse_images(path)
    images_by_name = defaultdict(list)
    for image in images:
        image_path = PureWindowsPath(_normalize_name(image.file_name))
        for key in {image_path.name, image_path.stem}:
            images_by_name[key].append(image)
    labels = {_normalize_name(shape.label) for image in images for shape in image.shapes if shape.rasterize}
    return _AnnotationIndex(images, dict(images_by_name), sorted(labels))


def _parse_images(path: Path) -> list[ImageAnnotation]:
    if path.suffix.lower() == ".xml":
        root = ElementTree.parse(path).getroot()
        if root.tag == "annotations" and root.find("track") is None:
            return parse_cvat(root)
    else:
        content = json.loads(path.read_bytes())
        if isinstance(content, dict) and "shapes" in content:
            return parse_labelme(content)
        if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            return parse_coco(content)
    raise InputError(f"mask {path.name} is not in a supported annotation format.", EXPORT_FIX)


@contextmanager
def _translate_format_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, ValueError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{name} is invalid: {detail[:160]}.", EXPORT_FIX) from error


def _find_image(index: _AnnotationIndex, path: Path, image_path: Path | None, name: str) -> ImageAnnotation:
    """Match by file name, or else by stem; among several, by the number of equal parent directories."""
    if image_path is None:
        if len(index.images) != 1:
            raise InputError(f"{name} describes {len(index.images)} images.", "Give the image as a path.")
        return index.images[0]
    image_path = image_path.absolute()
    keys = _normalize_name(image_path.name), _normalize_name(image_path.stem)
    candidates = next((index.images_by_name[key] for key in keys if key in index.images_by_name), [])
    depths = [_count_common_parents(PureWindowsPath(image.file_name), image_path) for image in candidates]
    max_depth = max(depths, default=0)
    matches = [
        image
        for image, depth in zip(candidates, depths, strict=True)
        if depth == max_depth and not _is_other_image(image, path.parent, image_path)
    ]
    if len(matches) > 1:
        raise InputError(
            f"{name} has {len(matches)} entries that match {image_path.name}, such as "
            f"{matches[0].file_name} and {matches[1].file_name}.",
            "Keep one entry for each image, and keep the images in the directories that the entries name.",
        )
    if not matches:
        examples = ", ".join(image.file_name for image in (candidates or index.images)[:3]) or "no image"
        raise InputError(
            f"{name} has no entry for {image_path.parent.name}/{image_path.name}; it names {examples}.",
            "Give the annotation file of this image, and keep the file name under which it was annotated.",
        )
    return matches[0]


def _count_common_parents(first: PurePath, second: PurePath) -> int:
    pairs = zip(reversed(first.parent.parts), reversed(second.parent.parts), strict=False)
    return len(list(takewhile(lambda pair: _normalize_name(pair[0]) == _normalize_name(pair[1]), pairs)))


def _is_other_image(image: ImageAnnotation, directory: Path, image_path: Path) -> bool:
    """Return whether an entry's path leads to a different file with the image's name."""
    parent = PureWindowsPath(image.file_name).parent
    parent_names = parent.parts[1:] if parent.anchor else parent.parts
    if parent_names and _count_common_parents(parent / "image", image_path) == len(parent_names):
        return False
    roots = [directory, *image_path.parents[len(parent_names) :][:1]]
    paths = [root.joinpath(*parent_names, image_path.name) for root in roots]
    if parent.anchor:
        paths = [Path(parent.as_posix(), image_path.name)]
    named_path = next((path for path in paths if path.is_file()), None)
    return named_path is not None and not filecmp.cmp(named_path, image_path, shallow=False)


def _normalize_name(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()
