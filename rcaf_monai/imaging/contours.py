"""Contours given as masks: polygons are rasterized, and traced lines are filled."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask, Polygons

MIN_BOX_AREA = 25
"""A component with a smaller bounding box, in pixels, is left as it is."""
MAX_LINE_WIDTH = 6
"""A component no wider than this anywhere, in pixels, is a drawn line."""
MIN_LINE_HOLE_FRACTION = 0.2
"""The fraction of its filled area that such a line must enclose to be a contour."""
MIN_CONTOUR_HOLE_FRACTION = 0.65
"""A nodule mask of any width that encloses this fraction is a contour."""
MAX_REGION_HOLE_FRACTION = 0.45
"""Below this fraction, holes belong to the annotation. Between the two limits an even ring is ambiguous."""
MAX_OPEN_CONTOUR_SOLIDITY = 0.4
"""An evenly thin component that covers less than this fraction of its convex hull is an open contour."""


def rasterize_polygons(polygons: Polygons, shape: Sequence[int]) -> Mask:
    """Return the union of filled polygons, clipped to the frame.

    Args:
        polygons: closed contours, as (x, y) points in pixels.
        shape: the frame's (rows, columns).
    """
    canvas = Image.new("1", (shape[1], shape[0]))
    for points in polygons:
        ImageDraw.Draw(canvas).polygon(points, fill=1)
    return np.asarray(canvas, dtype=np.uint8) > 0


def fill_contours(mask: Mask, name: str, *, lines_only: bool = False) -> Mask:
    """Return a copy of `mask` with each closed contour filled. Holes in a solid region are kept.

    Args:
        mask: shape (rows, columns).
        name: the mask's name, for messages.
        lines_only: fill only lines up to `MAX_LINE_WIDTH`, and refuse nothing. This is for masks, such as
            parenchyma, that may be rings or arcs.

    Raises:
        InputError: the largest component is an open contour, or a ring that may or may not be a contour.
    """
    from scipy import ndimage

    result = mask.copy()
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    if not rows.size:
        return result
    cropped = result[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    labels, _ = ndimage.label(cropped, np.ones((3, 3)))
    boxes = ndimage.find_objects(labels)
    box_areas = [labels[box].size for box in boxes]
    max_box_area = max(box_areas)
    for label, (box, box_area) in enumerate(zip(boxes, box_areas, strict=True), 1):
        if box_area < MIN_BOX_AREA:
            continue
        component = np.pad(labels[box] == label, 1)
        background, _ = ndimage.label(~component)
        filled = background != background[0, 0]
        if _is_closed_contour(component, filled, lines_only):
            cropped[box] |= filled[1:-1, 1:-1]
        elif not lines_only and box_area == max_box_area:
            _validate_region(component, filled, name)
    return result


def _is_closed_contour(component: Mask, filled: Mask, lines_only: bool) -> bool:
    hole_fraction = 1 - np.count_nonzero(component) / np.count_nonzero(filled)
    if hole_fraction >= MIN_CONTOUR_HOLE_FRACTION and not lines_only:
        return True
    return bool(hole_fraction >= MIN_LINE_HOLE_FRACTION and _compute_max_width(component) <= MAX_LINE_WIDTH)


def _validate_region(component: Mask, filled: Mask, name: str) -> None:
    area, filled_area = int(component.sum()), int(filled.sum())
    hole_area = filled_area - area
    if hole_area >= MAX_REGION_HOLE_FRACTION * filled_area:
        mean_width = math.sqrt(filled_area / math.pi) - math.sqrt(hole_area / math.pi)
        if _compute_max_width(component) <= 1.5 * mean_width + 2:
            raise InputError(
                f"{name} is a ring that is {hole_area / filled_area:.0%} hole, so it may be a contour drawn "
                "with a wide brush.",
                "Fill the mask: it must cover the whole nodule, cystic parts included.",
            )
    elif filled_area < MAX_OPEN_CONTOUR_SOLIDITY * component.size:
        from skimage.morphology import convex_hull_image

        hull_area = int(convex_hull_image(component).sum())
        is_thin = _compute_max_width(component) <= max(MAX_LINE_WIDTH, 0.15 * math.sqrt(hull_area))
        if is_thin and filled_area < MAX_OPEN_CONTOUR_SOLIDITY * hull_area:
            raise InputError(f"{name} is an open contour, not a region.", "Close the contour, or fill it.")


def _compute_max_width(component: Mask) -> float:
    """Return the diameter in pixels of the largest inscribed disc."""
    from scipy import ndimage

    return 2 * float(ndimage.distance_transform_edt(component).max()) - 1
