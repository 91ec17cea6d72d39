"""labelme's JSON, which describes one image."""

import base64
import io
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.annotations.shapes import (
    ImageAnnotation,
    Shape,
    Size,
    pad_patch,
    rasterize_ellipse,
    rasterize_rings,
    validate_patch,
)


def parse_labelme(content: Mapping[str, Any]) -> list[ImageAnnotation]:
    """Return the one image of a labelme file, with its polygons, circles and masks.

    Args:
        content: the parsed JSON.
    """
    size = int(content["imageHeight"]), int(content["imageWidth"])
    return [ImageAnnotation(str(content["imagePath"]), size, list(map(_parse_shape, content["shapes"])))]


def _parse_shape(entry: Mapping[str, Any]) -> Shape:
    kind, points = entry.get("shape_type") or "polygon", entry["points"]
    rasterize: Callable[[Size], Mask] | None = None
    if kind == "polygon":
        rasterize = partial(rasterize_rings, [points])
    elif kind == "circle":
        rasterize = partial(rasterize_ellipse, points[0], [math.dist(*points)] * 2, 0)
    elif kind == "mask":
        rasterize = partial(_decode_png_patch, entry["mask"], int(points[0][1]), int(points[0][0]))
    return Shape(str(entry["label"]), kind, rasterize)


def _decode_png_patch(text: str, top: int, left: int, size: Size) -> Mask:
    with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
        validate_patch(top, left, (image.height, image.width), size)
        return pad_patch(np.asarray(image.convert("L")) > 0, top, left, size)
