"""Which transform takes a stored mask to the depth-first pixels of its image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.contours import rasterize_polygons
from rcaf_monai.imaging.frame import Mask, Polygons
from rcaf_monai.imaging.geometry import (
    AXIS_ORDER_FIX,
    IDENTITY,
    MASK_AS_DISPLAYED,
    MASK_AS_STORED,
    TRANSPOSE,
    Grid,
    ImageGeometry,
    Transform,
    get_stated_transform,
)

EXIF_FIX = (
    f"Set the manifest column or keyword `orientation` to {MASK_AS_STORED} or {MASK_AS_DISPLAYED}, or save "
    "the image without the tag."
)


@dataclass(frozen=True)
class MaskTarget:
    """The image onto which a mask is read."""

    shape: tuple[int, int, int]
    """Frames, rows and columns, depth-first."""
    geometry: ImageGeometry = field(default_factory=ImageGeometry)
    orientation: str = ""
    """Empty, or one of `ORIENTATIONS`."""
    path: Path | None = None
    """The image file, by which a SEG or an annotation file identifies it; None for an array."""

    def validate_size(self, mask_shape: Sequence[int], name: str, *, allow_transposed: bool = False) -> None:
        """Raise `InputError` unless the mask has the image's size, and one plane or one for each frame.

        Args:
            mask_shape: the mask's (frames, rows, columns).
            name: the mask's name, for messages.
            allow_transposed: accept exchanged rows and columns, since a transform is yet to be applied.
        """
        frame_count, rows, columns = self.shape
        is_transposed = tuple(mask_shape[1:]) == (columns, rows)
        if tuple(mask_shape[1:]) != (rows, columns) and not (is_transposed and allow_transposed):
            raise InputError(
                f"{name} is {mask_shape[2]}x{mask_shape[1]} but its image is {columns}x{rows}.",
                "It looks transposed: save it with the axis order of the image."
                if is_transposed
                else "Export the mask at the size of the image.",
            )
        if mask_shape[0] not in (1, frame_count):
            raise InputError(
                f"{name} has {mask_shape[0]} frames but its image has {frame_count}.",
                "Export one mask for each frame, or a single mask and name its frame.",
            )

    def align_mask(self, mask: Mask, name: str, transforms: Sequence[Transform] = (IDENTITY,)) -> Mask:
        """Return the depth-first mask, if the size and `orientation` leave exactly one interpretation.

        Args:
            mask: the stored mask, shape (frames, rows, columns). It has no EXIF orientation of its own.
            name: the mask's name, for messages.
            transforms: the transforms that the mask's header permits.
        """
        displayed = [transform.apply(mask) for transform in transforms]
        candidates = displayed
        if self.geometry.exif_orientation != 1 and self.orientation != MASK_AS_DISPLAYED:
            stored = [self.geometry.transform.apply(candidate) for candidate in displayed]
            candidates = stored if self.orientation == MASK_AS_STORED else displayed + stored
        first, *others = [entry for entry in candidates if entry.shape[1:] == self.shape[1:]] or candidates
        self.validate_size(first.shape, name)
        if all(np.array_equal(first, other) for other in others):
            return first
        if len(candidates) > len(displayed):
            raise self.build_exif_error(name)
        can_state_axis_order = self.geometry.transform == IDENTITY and not self.orientation
        raise InputError(
            f"{name} does not record how it lies on its image.",
            AXIS_ORDER_FIX
            if can_state_axis_order
            else "Save the mask with the header of its image (CopyInformation in SimpleITK, the image's "
            "affine and header in nibabel), or as a PNG with rows as depth.",
        )

    def align_array(self, mask: Mask, name: str) -> Mask:
        """Like `align_mask`, for an array that is depth-first or has the axis order stated for a volume.

        Args:
            mask: shape (frames, rows, columns).
            name: the mask's name, for messages.
        """
        stated = get_stated_transform(self.orientation, "rows_first") if self.geometry.grid else None
        return self.align_mask(mask, name, [IDENTITY, stated] if stated else [IDENTITY])

    def align_polygons(self, polygons: Polygons) -> Mask:
        """Return filled polygons as a depth-first mask, shape (1, rows, columns).

        Args:
            polygons: closed contours, as (x, y) points in pixels.
        """
        shape, transform = self.shape[1:], self.geometry.transform
        if not polygons or self.geometry.exif_orientation == 1 or self.orientation == MASK_AS_DISPLAYED:
            return rasterize_polygons(polygons, shape)[None]
        if self.orientation != MASK_AS_STORED:
            raise self.build_exif_error("its polygon")
        return transform.apply(rasterize_polygons(polygons, transform.permute_pair(shape))[None])

    def build_exif_error(self, name: str) -> InputError:
        """Return the error for a mask that fits its image both before and after the EXIF rotation.

        Args:
            name: the mask's name, for messages.
        """
        return InputError(
            f"the image has EXIF orientation {self.geometry.exif_orientation}, and {name} may have been "
            "drawn on either its stored or its displayed pixels.",
            EXIF_FIX,
        )

    def list_volume_transforms(self, grid: Grid | None, inferred: Transform | None) -> list[Transform]:
        """Return the transforms that a mask in a volume file may need.

        Args:
            grid: the grid of the mask, or None if the file has none or a field overrides it.
            inferred: the transform that the mask's own header implies, or None if it is ambiguous.
        """
        image_grid = self.geometry.grid
        image_transform = self.geometry.transform if image_grid else IDENTITY
        if grid and image_grid and grid.is_aligned_with(image_grid):
            return [image_transform]
        stated = get_stated_transform(self.orientation, "columns_first")
        if inferred is None:
            return [stated] if stated else [image_transform, IDENTITY, TRANSPOSE]
        if stated:
            return [inferred, stated]
        # A mask with ITK's default grid may be a copy of the image's array that lost its header.
        if inferred == IDENTITY and _has_unit_spacing(grid) and not _has_unit_spacing(image_grid):
            return [inferred, image_transform]
        return [inferred]

    def has_reversed_frames(self, grid: Grid) -> bool:
        """Return whether a mask's grid covers the image's frames in the opposite order.

        Args:
            grid: the mask's grid.
        """
        image_grid = self.geometry.grid or Grid(np.eye(3))
        if (
            grid.origin is None
            or grid.spacing is None
            or grid.directions[:, 2] @ image_grid.directions[:, 2] > 0
        ):
            return False
        offset = grid.origin - (0 if image_grid.origin is None else image_grid.origin)
        extent = (self.shape[0] - 1) * grid.spacing[2]
        return math.isclose(offset @ image_grid.directions[:, 2], extent, rel_tol=1e-3)


def _has_unit_spacing(grid: Grid | None) -> bool:
    return grid is not None and grid.spacing is not None and np.allclose(grid.spacing[:2], 1)
