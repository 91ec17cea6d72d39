"""The transform from a file's stored pixels to depth-first pixels, and the words that state it."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError

_Scalar = TypeVar("_Scalar", bound=np.generic)
_Item = TypeVar("_Item")

MASK_AS_STORED, MASK_AS_DISPLAYED = "mask_as_stored", "mask_as_displayed"
"""Whether a mask was drawn before or after the EXIF rotation of its image was applied."""
_AXIS_ORDERS = {
    first_axis + bottom_up + mirrored: (first_axis, bool(bottom_up), bool(mirrored))
    for mirrored, bottom_up, first_axis in product(
        ("", "_mirrored"), ("", "_bottom_up"), ("rows_first", "columns_first")
    )
}
ORIENTATIONS = (*_AXIS_ORDERS, MASK_AS_STORED, MASK_AS_DISPLAYED)
"""The values of the manifest column and of the keyword `orientation`. The empty string states nothing."""


@dataclass(frozen=True)
class Transform:
    """A transposition followed by flips: one of the eight symmetries of a pixel grid."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply(self, values: NDArray[_Scalar]) -> NDArray[_Scalar]:
        """Return a depth-first view of stored values.

        Args:
            values: stored values, shape (frames, stored rows, stored columns, ...).
        """
        values = values.swapaxes(1, 2) if self.transpose else values
        return values[:, :: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def apply_to_point(self, point: tuple[int, int], shape: tuple[int, int]) -> tuple[int, int]:
        """Return the (row, column) to which `apply` moves a pixel.

        Args:
            point: the pixel's (row, column) before the transform.
            shape: the (rows, columns) of the array before the transform.
        """
        (row, column), (row_count, column_count) = self.permute_pair(point), self.permute_pair(shape)
        return (
            row_count - 1 - row if self.flip_rows else row,
            column_count - 1 - column if self.flip_columns else column,
        )

    def invert(self) -> "Transform":
        """Return the transform from depth-first pixels to stored pixels."""
        return Transform(True, self.flip_columns, self.flip_rows) if self.transpose else self

    def permute_pair(self, pair: tuple[_Item, _Item]) -> tuple[_Item, _Item]:
        """Return a shape or spacing in the axis order on the other side of the transform.

        Args:
            pair: the values for (rows, columns).
        """
        return (pair[1], pair[0]) if self.transpose else pair


IDENTITY = Transform()
TRANSPOSE = Transform(transpose=True)
EXIF_TRANSFORMS = {
    1: IDENTITY,
    2: Transform(flip_columns=True),
    3: Transform(flip_rows=True, flip_columns=True),
    4: Transform(flip_rows=True),
    5: TRANSPOSE,
    6: Transform(transpose=True, flip_columns=True),
    7: Transform(transpose=True, flip_rows=True, flip_columns=True),
    8: Transform(transpose=True, flip_rows=True),
}
"""The transform for each value of the EXIF and TIFF orientation tag."""
AXIS_ORDER_FIX = (
    "State it in the manifest column or keyword `orientation`: rows_first if an image array of (rows, "
    "columns) was saved as it is, columns_first if the first axis runs along a row. Append _bottom_up if "
    "the deepest row comes first."
)


@dataclass(frozen=True, eq=False)
class Grid:
    """The position of stored voxels in LPS coordinates, as ITK and therefore 3D Slicer read it."""

    directions: NDArray[Any]
    """Shape (3, 3). The columns are the unit vectors of increasing column, row and frame index."""
    origin: NDArray[Any] | None = None
    """The position of the first voxel in mm, shape (3,); None if the file gives only directions."""
    spacing: NDArray[Any] | None = None
    """The step between columns, rows and frames in mm, shape (3,); None likewise."""

    def build_affine(self) -> NDArray[np.float64]:
        """Return the matrix from (column, row, frame, 1) indices to LPS coordinates in mm, shape (4, 4)."""
        assert self.origin is not None and self.spacing is not None
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = self.directions * self.spacing, self.origin
        return affine

    def is_aligned_with(self, other: "Grid") -> bool:
        """Return whether equal row and column indices have equal positions, as far as both grids tell.

        Args:
            other: the grid of another file.
        """
        return np.allclose(self.directions[:, :2], other.directions[:, :2], atol=1e-3) and all(
            first is None or second is None or np.allclose(first[:2], second[:2], rtol=1e-3, atol=1e-3)
            for first, second in ((self.origin, other.origin), (self.spacing, other.spacing))
        )

    def infer_transform(self, shape: tuple[int, int]) -> Transform | None:
        """Return the inverse of an axis reordering, such as to RAS, or None if the grid is ambiguous.

        Converters put a frame's top left pixel at the origin, with columns along +x and rows along +y.
        An axis that runs backwards and ends at the origin has therefore been flipped. Any other backward
        axis, as in an affine of `np.eye(4)`, says nothing about how the array was stored.

        Args:
            shape: the stored (rows, columns).
        """
        world_axes = abs(self.directions[:, :2]).argmax(axis=0)
        if set(world_axes) != {0, 1} or self.origin is None or self.spacing is None:
            return None
        is_flipped = [False, False]
        for axis, world_axis in enumerate(world_axes):
            extent = (shape[1 - axis] - 1) * self.spacing[axis] * self.directions[world_axis, axis]
            ends_at_origin = extent != 0 and math.isclose(self.origin[world_axis], -extent, rel_tol=1e-3)
            if ends_at_origin != (extent < 0):
                return None
            is_flipped[world_axis] = bool(ends_at_origin)
        return Transform(bool(world_axes[0] == 1), flip_rows=is_flipped[1], flip_columns=is_flipped[0])


@dataclass(frozen=True)
class ImageGeometry:
    """How an image file is stored. Its masks are read and written with reference to this."""

    transform: Transform = IDENTITY
    grid: Grid | None = None
    """None if the file has no position in space."""
    exif_orientation: int = 1
    """The EXIF or TIFF orientation tag from which `transform` derives, 1 to 8."""


def validate_orientation(orientation: str) -> None:
    """Raise `InputError` unless `orientation` is empty or one of `ORIENTATIONS`.

    Args:
        orientation: the value of the manifest column or keyword.
    """
    if orientation and orientation not in ORIENTATIONS:
        raise InputError(f"orientation is {orientation!r}.", f"Give one of {', '.join(ORIENTATIONS)}.")


def get_stated_transform(orientation: str, stored_first_axis: str) -> Transform | None:
    """Return the transform for a stated axis order, or None if `orientation` states no axis order.

    Args:
        orientation: empty, or one of `ORIENTATIONS`.
        stored_first_axis: the order that needs no transposition: `rows_first` for a NumPy array, and
            `columns_first` for a volume file, whose axes ITK reverses.
    """
    validate_orientation(orientation)
    if orientation not in _AXIS_ORDERS:
        return None
    first_axis, bottom_up, mirrored = _AXIS_ORDERS[orientation]
    return Transform(first_axis != stored_first_axis, bottom_up, mirrored)
