"""Resizing that preserves a nodule's aspect ratio."""

import numpy as np

from rcaf_monai.imaging.frame import Spacing
from rcaf_monai.transforms.bag import Plane, ResizeScand


class LetterboxScand(ResizeScand):
    """Pads each scan area with zeros to a square before resizing it.

    Args:
        size: the output side, in pixels.
        scan_area: whether to crop to the scan area first.
        use_spacing: pad to a square in physical units, so that non-square pixels do not distort the nodule.
            A bundle that was trained without it must be scored without it.
        remove_overlays: as in `ResizeScand`.
    """

    def __init__(
        self, size: int, scan_area: bool = True, use_spacing: bool = False, remove_overlays: bool = False
    ) -> None:
        super().__init__(size, scan_area, remove_overlays)
        self.use_spacing = use_spacing

    def pad_scan(self, plane: Plane, spacing: Spacing) -> Plane:
        """Return the plane, centred in a square.

        Args:
            plane: a cropped frame or mask, shape (rows, columns).
            spacing: the row and column spacing, in any unit.
        """
        steps = np.array(spacing if self.use_spacing else (1.0, 1.0))
        padding = np.rint((steps * plane.shape).max() / steps).astype(int) - plane.shape
        return np.pad(plane, [(count // 2, count - count // 2) for count in padding])
