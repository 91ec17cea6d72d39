"""Labelled shapes, and their rasterization. In every format, (0, 0) is the corner of the first pixel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rcaf_monai.imaging.frame import Mask

Size = tuple[int, int]
"""Rows and columns."""
MAX_COORDINATE = 10**6
ELLIPSE_VERTEX_COUNT = 180
_PIXEL_CENTER = np.array(
    [0.5 + 1e-6, 0.5 + 2e-6]
)  # offset so that a centre on an edge counts on one side only


@dataclass(frozen=True)
class Shape:
    """One annotated object."""

    label: str
    kind: str
    """The format's word for it, such as `polygon`."""
    rasterize: Callable[[Size], Mask] | None
    """Returns its mask in an image of the given size. None for a box, a line or a point."""


@dataclass(frozen=True)
class ImageAnnotation:
    """The shapes of one image."""

    file_name: str
    """The image's name or path, as the tool saved it."""
    size: Size
    shapes: list[Shape]


def rasterize_rings(rings: Sequence[ArrayLike], size: Size) -> Mask:
    """Return the pixels whose centres lie inside any polygon, which preserves its area on average.

    Args:
        rings: the vertices of each polygon, as (x, y) pairs or as a flat list of x and y.
        size: the image's rows and columns.
    """
    from skimage.draw import polygon

    mask = np.zeros(size, bool)
    for ring in rings:
        points = np.asarray(ring, float).reshape(-1, 2) - _PIXEL_CENTER
        if len(points) < 3 or not (abs(points) < MAX_COORDINATE).all():
            raise ValueError(f"a polygon needs 3 or more points with coordinates below {MAX_COORDINATE}")
        mask[polygon(points[:, 1], points[:, 0], size)] = True
    return mask


def rasterize_ellipse(center: Sequence[float], radii: Sequence[float], degrees: float, size: Size) -> Mask:
    """Return a filled ellipse.

    Args:
        center: (x, y) in pixels.
        radii: the semi-axes along x and y before the rotation, in pixels.
        degrees: the clockwise rotation.
        size: the image's rows and columns.
    """
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTEX_COUNT, endpoint=False)
    offsets = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * np.exp(
        1j * math.radians(degrees)
    )
    return rasterize_rings([np.column_stack([offsets.real, offsets.imag]) + center], size)


def decode_runs(counts: Sequence[int], size: Size) -> Mask:
    """Return the mask of a row-major run-length encoding that starts with background.

    Args:
        counts: the lengths of alternate background and foreground runs.
        size: the rows and columns that the runs cover.
    """
    if min(counts) < 0 or sum(counts) != math.prod(size):
        raise ValueError(f"its run lengths cover {sum(counts)} pixels, not {math.prod(size)}")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(size)


def validate_patch(top: int, left: int, patch_size: Size, size: Size) -> None:
    """Raise `ValueError` unless a rectangular patch lies inside the image.

    Args:
        top: the patch's first row.
        left: its first column.
        patch_size: its rows and columns.
        size: the image's rows and columns.
    """
    if not (0 <= top < top + patch_size[0] <= size[0] and 0 <= left < left + patch_size[1] <= size[1]):
        raise ValueError(f"a mask of {patch_size[1]}x{patch_size[0]} at ({left}, {top}) exceeds the image")


def pad_patch(patch: Mask, top: int, left: int, size: Size) -> Mask:
    """Return the mask of a whole image from that of a patch that `validate_patch` accepts.

    Args:
        patch: shape (rows, columns).
        top: the patch's first row.
        left: its first column.
        size: the image's rows and columns.
    """
    return np.pad(patch, ((top, size[0] - top - patch.shape[0]), (left, size[1] - left - patch.shape[1])))
