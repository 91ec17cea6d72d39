"""From frames and masks to the classifier's input.

Between the two transforms, `image` and `mask` are (frame_count, H, W) in [0, 1]. The frames are on MONAI's
channel axis, so any of its 2D dictionary transforms can be inserted there.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from monai.transforms import MapTransform
from PIL import Image

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask, Pixels, Spacing
from rcaf_monai.imaging.overlays import remove_overlays
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area
from rcaf_monai.transforms.stock_label import refuse_label_classification

Plane = TypeVar("Plane", Pixels, Mask)


class ResizeScand(MapTransform):
    """Crops frames and masks to their scan areas, and resizes them to a square.

    Args:
        size: the output side, in pixels.
        scan_area: whether to crop; if not, the whole frame is resized.
        remove_overlays: whether to inpaint calipers and text first. A bundle that was trained without it
            must be scored without it.
    """

    def __init__(self, size: int, scan_area: bool = True, remove_overlays: bool = False) -> None:
        super().__init__(("image", "mask"))
        self.size, self.scan_area, self.remove_overlays = size, scan_area, remove_overlays

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` and `mask` as tensors of shape (frame_count, size, size), and `area`.

        Args:
            data: lists with an entry for each frame: `image` (uint8 pixels), `mask`, and optionally `area`
                (found if absent) and `spacing` (`Frame.relative_spacing`; square pixels if absent).
        """
        refuse_label_classification(data)
        areas = data.get("area") or [self.find_area(pixels) for pixels in data["image"]]
        spacings = data.get("spacing") or [(1.0, 1.0)] * len(areas)
        images, masks = [], []
        for pixels, mask, area, spacing in zip(data["image"], data["mask"], areas, spacings, strict=True):
            images.append(self.resize(self.pad_scan(self.crop_scan(pixels, area), spacing)))
            masks.append(self.resize_mask(self.pad_scan(area.crop_mask(mask), spacing)))
        image, mask = torch.from_numpy(np.stack(images)), torch.from_numpy(np.stack(masks))
        return {**data, "image": image / 255, "mask": mask.float(), "area": areas}

    def find_area(self, pixels: Pixels) -> ScanArea:
        """Return the region of a frame that the network receives.

        Args:
            pixels: the uncropped frame, shape (rows, columns).
        """
        return find_scan_area(pixels) if self.scan_area else ScanArea.from_shape(pixels.shape)

    def crop_scan(self, pixels: Pixels, area: ScanArea) -> Pixels:
        """Return the pixels of `area`, without overlays if `remove_overlays` is set.

        Args:
            pixels: the uncropped frame, shape (rows, columns).
            area: the region that the network receives.
        """
        return area.crop(remove_overlays(pixels, area) if self.remove_overlays else pixels)

    def pad_scan(self, plane: Plane, spacing: Spacing) -> Plane:
        """Return the plane to resize: here unpadded, so that it is stretched.

        Args:
            plane: a cropped frame or mask, shape (rows, columns).
            spacing: the row and column spacing, in any unit.
        """
        return plane

    def resize(self, pixels: Pixels) -> Pixels:
        """Return (size, size) pixels, by bilinear interpolation with anti-aliasing.

        Args:
            pixels: shape (rows, columns).
        """
        return np.asarray(Image.fromarray(pixels).resize((self.size, self.size), Image.Resampling.BILINEAR))

    def resize_mask(self, mask: Mask) -> Mask:
        """Return a (size, size) mask, by nearest-neighbour interpolation; raise if it is empty.

        Args:
            mask: shape (rows, columns).
        """
        resized = np.asarray(Image.fromarray(mask).resize((self.size, self.size), Image.Resampling.NEAREST))
        if not resized.any():
            raise InputError(
                f"the mask is empty, outside the scan area, or too small to show at {self.size}x{self.size}.",
                "Segment the nodule inside the scan area.",
            )
        return resized


class MaskMultiplyd(MapTransform):
    """Packs the frame, the lesion x ⊙ m of Eq. 2, and the mask as three channels."""

    def __init__(self) -> None:
        super().__init__(("image", "mask"))

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` as a plain tensor, not a `MetaTensor`, of shape (3, frame_count, H, W).

        Args:
            data: `image` and `mask`, each of shape (frame_count, H, W).
        """
        image, mask = (data[key].as_subclass(torch.Tensor) for key in ("image", "mask"))
        return {**data, "image": torch.stack([image, image * mask, mask])}
