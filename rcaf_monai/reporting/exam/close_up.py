"""A close-up of a nodule in each of its main views, with its contour and measured axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.distance import cdist

from rcaf_monai.imaging.frame import Mask, Spacing
from rcaf_monai.imaging.measurement import compute_diameter
from rcaf_monai.imaging.morphology import erode_mask
from rcaf_monai.inference.nodule_result import NoduleView
from rcaf_monai.quantitative.morphology import find_bounding_window, select_largest_component
from rcaf_monai.quantitative.shape import NoduleSize
from rcaf_monai.reporting.overlay import NODULE, REFERENCE

VIEW_SIZE = (560, 480)
"""The width and height of one view's close-up, in pixels."""
_VIEW_GAP = 8
_NODULE_FRACTION = 0.56
"""The fraction of the close-up's width or height, whichever is reached first, that the nodule spans."""
_MIN_ROW_COUNT = 96
"""The minimum number of the frame's rows in a close-up, which limits the magnification."""
_FONT_SIZE, _AXIS_OFFSET, _TICK_RADIUS, _DOT_PITCH = 28, 20, 8, 12

Point = NDArray[np.float64]


@dataclass(frozen=True)
class _Viewport:
    """The mapping from a frame to its close-up. Points are (x, y), with pixel edges at whole numbers."""

    origin: Point
    scale: Point

    def map_point(self, x: float, y: float) -> Point:
        point: Point = (np.array([x, y]) - self.origin) * self.scale
        return point

    def resample_array(self, values: NDArray[np.uint8], resample: Image.Resampling) -> Image.Image:
        extent = (*self.origin, *(self.origin + VIEW_SIZE / self.scale))
        return Image.fromarray(values).transform(VIEW_SIZE, Image.Transform.EXTENT, extent, resample)


def select_card_views(views: Sequence[NoduleView]) -> tuple[NoduleView, ...]:
    """Return the view with the largest diameter and, if there is one, the largest in another plane.

    Where planes are not declared, another pane or another file counts as another plane.

    Args:
        views: the views of one nodule, at least one.
    """

    def compute_rank(view: NoduleView) -> tuple[bool, float]:
        frame = view.pane.frame
        component = select_largest_component(view.mask)[0]
        return frame.spacing is not None, compute_diameter(component, frame.relative_spacing)

    first, *others = sorted(views, key=compute_rank, reverse=True)
    candidates = [
        *(view for view in others if view.frame is first.frame),
        *(view for view in others if view.frame.view != first.frame.view),
        *(view for view in others if view.frame.file_key != first.frame.file_key),
    ]
    return (first, *candidates[:1])


def draw_close_ups(views: Sequence[NoduleView], with_axes: bool) -> Image.Image:
    """Return an RGB image of the views, side by side. It shows nothing outside a view's pane and scan area.

    Args:
        views: the result of `select_card_views`.
        with_axes: whether to draw the height, width and largest diameter where the spacing is known.
    """
    pitch = VIEW_SIZE[0] + _VIEW_GAP
    canvas = Image.new("RGB", (pitch * len(views) - _VIEW_GAP, VIEW_SIZE[1]), "white")
    for index, view in enumerate(views):
        canvas.paste(_draw_close_up(view, with_axes), (index * pitch, 0))
    return canvas


def _draw_close_up(view: NoduleView, with_axes: bool) -> Image.Image:
    area, pane = view.frame.area, view.pane
    scan = np.zeros_like(view.frame.frame.pixels)
    scan[area.box] = area.crop(view.frame.frame.pixels)
    viewport = _fit_viewport(view.mask, pane.frame.relative_spacing)
    canvas = np.array(
        viewport.resample_array(pane.paste(scan[pane.box]), Image.Resampling.BICUBIC).convert("RGB")
    )
    mask = np.asarray(viewport.resample_array(view.mask * np.uint8(255), Image.Resampling.BILINEAR)) > 127
    canvas[mask & ~erode_mask(mask, (5, 5))] = NODULE
    image = Image.fromarray(canvas)
    draw = ImageDraw.Draw(image)
    if view.frame.view and pane.frame.pixels.shape == pane.parent_shape:  # a label cannot name one pane
        _draw_label(draw, (10, 8), view.frame.view.capitalize(), "la")
    if with_axes and pane.frame.spacing:
        _draw_axes(draw, viewport, select_largest_component(view.mask)[0], pane.frame.spacing)
    return image


def _fit_viewport(mask: Mask, relative_spacing: Spacing) -> _Viewport:
    """Centre the mask, at one physical scale in both directions."""
    rows, columns = find_bounding_window(mask)
    start, stop = np.array([columns.start, rows.start]), np.array([columns.stop, rows.stop])
    pixel_size = np.array(relative_spacing[::-1]) / relative_spacing[0]
    fitted_zoom = _NODULE_FRACTION * np.min(VIEW_SIZE / ((stop - start) * pixel_size))
    scale = min(fitted_zoom, VIEW_SIZE[1] / _MIN_ROW_COUNT) * pixel_size
    return _Viewport((start + stop - VIEW_SIZE / scale) / 2, scale)


def _draw_axes(draw: ImageDraw.ImageDraw, viewport: _Viewport, mask: Mask, spacing: Spacing) -> None:
    """Draw the height and width beside the nodule, and its largest diameter as a dotted caliper across it."""
    size, (rows, columns) = NoduleSize.measure_mask(mask, spacing), find_bounding_window(mask)
    left, top = viewport.map_point(columns.start, rows.start)
    right, bottom = viewport.map_point(columns.stop, rows.stop)
    x, y = left - _AXIS_OFFSET, bottom + _AXIS_OFFSET
    lines = [(x, top, x, bottom), (left, y, right, y)]
    lines += [(x - _TICK_RADIUS, end, x + _TICK_RADIUS, end) for end in (top, bottom)]
    lines += [(end, y - _TICK_RADIUS, end, y + _TICK_RADIUS) for end in (left, right)]
    for line in lines:
        draw.line(line, "white", 2)
    _draw_label(draw, (x - 12, (top + bottom) / 2), f"{size.height_mm:.1f}\nmm", "rm")
    _draw_label(draw, ((left + right) / 2, y + 8), f"{size.width_mm:.1f} mm", "ma")

    start, end = (viewport.map_point(*point) for point in _find_diameter_ends(mask, spacing))
    for x, y in np.linspace(start, end, max(2, round(math.dist(start, end) / _DOT_PITCH))):
        draw.circle((x, y), 1.5, REFERENCE)
    for x, y in start, end:
        draw.line((x - _TICK_RADIUS, y, x + _TICK_RADIUS, y), REFERENCE, 3)
        draw.line((x, y - _TICK_RADIUS, x, y + _TICK_RADIUS), REFERENCE, 3)
    _draw_label(draw, (VIEW_SIZE[0] - 10, 8), f"Largest {size.diameter_mm:.1f} mm", "ra", REFERENCE)


def _find_diameter_ends(mask: Mask, spacing: Spacing) -> NDArray[np.floating]:
    """Return the centres (x, y) of the two pixels that are farthest apart, shape (2, 2)."""
    rows, columns = np.nonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))), axis=1))  # starts and stops of runs
    columns[1::2] -= 1
    points = np.column_stack([columns, rows]) + 0.5
    distances = cdist(points * spacing[::-1], points * spacing[::-1])
    return points[list(np.unravel_index(distances.argmax(), distances.shape))]


def _draw_label(
    draw: ImageDraw.ImageDraw,
    position: tuple[float, float],
    text: str,
    anchor: str,
    color: tuple[int, int, int] = (255, 255, 255),
) -> None:
    font = ImageFont.load_default(_FONT_SIZE)
    left, top, right, bottom = draw.textbbox(position, text, font, anchor, align="right")
    draw.rectangle((left - 4, top - 4, right + 4, bottom + 4), "black")
    draw.text(position, text, color, font, anchor, align="right")
