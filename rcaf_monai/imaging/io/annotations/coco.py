"""COCO's JSON for instance segmentation: polygons, and plain or compressed run-length encodings."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.annotations.shapes import (
    ImageAnnotation,
    Shape,
    Size,
    decode_runs,
    rasterize_rings,
)

_MAX_COUNT_BITS = 35


def parse_coco(content: Mapping[str, Any]) -> list[ImageAnnotation]:
    """Return the images of a COCO file. The label of a shape is the name of its category.

    Args:
        content: the parsed JSON.
    """
    labels = {str(category["id"]): str(category["name"]) for category in content.get("categories", [])}
    images = {
        str(image["id"]): ImageAnnotation(
            str(image["file_name"]), (int(image["height"]), int(image["width"])), []
        )
        for image in content["images"]
    }
    if len(images) < len(content["images"]):
        raise ValueError("several of its images have the same id")
    for entry in content["annotations"]:
        category_id, segmentation = str(entry["category_id"]), entry.get("segmentation")
        label = labels.get(category_id, category_id)
        if not segmentation:
            shape = Shape(label, "box", None)
        elif isinstance(segmentation, dict):
            shape = Shape(label, "mask", partial(_decode_mask, segmentation))
        else:
            shape = Shape(label, "polygon", partial(rasterize_rings, segmentation))
        images[str(entry["image_id"])].shapes.append(shape)
    return list(images.values())


def _decode_mask(encoding: Mapping[str, Any], size: Size) -> Mask:
    if tuple(encoding["size"]) != size:
        raise ValueError(f"a run-length encoding has the size {encoding['size']}, and its image {list(size)}")
    counts = encoding["counts"]
    return decode_runs(
        _decompress_counts(counts) if isinstance(counts, str) else counts, (size[1], size[0])
    ).T


def _decompress_counts(text: str) -> list[int]:
    """Each character holds 5 bits of a signed number and a continuation bit, offset by 48.

    From the fourth on, a number is the difference from the last run of the same value.
    """
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if not 0 <= code < 64 or shift > _MAX_COUNT_BITS:
            raise ValueError("a compressed run-length encoding is invalid")
        if not code & 0x20:
            value -= 1 << shift if code & 0x10 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
