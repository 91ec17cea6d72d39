"""The XML format "CVAT for images 1.1"."""

from collections.abc import Callable, Mapping
from functools import partial
from xml.etree.ElementTree import Element

from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.annotations.shapes import (
    ImageAnnotation,
    Shape,
    Size,
    decode_runs,
    pad_patch,
    rasterize_ellipse,
    rasterize_rings,
    validate_patch,
)


def parse_cvat(root: Element) -> list[ImageAnnotation]:
    """Return the images of a CVAT file, with their polygons, ellipses and masks.

    Args:
        root: the `annotations` element.
    """
    return [
        ImageAnnotation(
            image.attrib["name"],
            (int(image.attrib["height"]), int(image.attrib["width"])),
            [_parse_shape(element) for element in image if element.tag != "tag"],
        )
        for image in root.findall("image")
    ]


def _parse_shape(element: Element) -> Shape:
    attributes = element.attrib
    rasterize: Callable[[Size], Mask] | None = None
    if element.tag == "polygon":
        points = [[float(text) for text in point.split(",")] for point in attributes["points"].split(";")]
        rasterize = partial(rasterize_rings, [points])
    elif element.tag == "ellipse":
        x, y, *radii = (float(attributes[key]) for key in ("cx", "cy", "rx", "ry"))
        rasterize = partial(rasterize_ellipse, (x, y), radii, float(attributes.get("rotation", 0)))
    elif element.tag == "mask":
        rasterize = partial(_decode_patch, attributes)
    return Shape(attributes["label"], element.tag, rasterize)


def _decode_patch(attributes: Mapping[str, str], size: Size) -> Mask:
    top, left, height, width = (int(attributes[key]) for key in ("top", "left", "height", "width"))
    validate_patch(top, left, (height, width), size)
    counts = [int(text) for text in attributes["rle"].split(",")]
    return pad_patch(decode_runs(counts, (height, width)), top, left, size)
