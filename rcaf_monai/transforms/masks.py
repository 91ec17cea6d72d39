"""Mask perturbations for the shortcut audit."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from monai.transforms import MapTransform
from torch import Tensor
from torch.nn import functional

MaskAlteration = Literal["dilated", "eroded", "box"]
_RADIUS_FRACTION = 0.15


class AlterMaskd(MapTransform):
    """Dilates or erodes each mask by 15% of its equivalent radius, or replaces it with its bounding box.

    Args:
        alteration: `dilated`, `eroded` or `box`.
    """

    def __init__(self, alteration: MaskAlteration) -> None:
        super().__init__("mask")
        self.alteration = alteration

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `mask` altered. A mask that erosion would empty is unchanged.

        Args:
            data: `mask`, binary, shape (frame_count, H, W).
        """
        masks = data["mask"]
        if self.alteration == "box":
            return {**data, "mask": compute_bounding_boxes(masks)}
        altered_masks = []
        for mask, mask_radius in zip(masks, (masks.sum((1, 2)) / torch.pi).sqrt().tolist(), strict=True):
            radius = max(1, round(_RADIUS_FRACTION * mask_radius))
            is_dilated = self.alteration == "dilated"
            altered = _dilate_mask(mask, radius) if is_dilated else 1 - _dilate_mask(1 - mask, radius)
            altered_masks.append(torch.where(altered.any(), altered, mask))
        return {**data, "mask": torch.stack(altered_masks)}


def compute_bounding_boxes(masks: Tensor) -> Tensor:
    """Return each mask's filled bounding box, except for the columns in which the mask is empty.

    Args:
        masks: binary, shape (frame_count, H, W).
    """
    return _fill_gaps(masks.amax(2)).unsqueeze(2) * masks.amax(1).unsqueeze(1)


def _fill_gaps(projections: Tensor) -> Tensor:
    return projections.cummax(1).values * projections.flip(1).cummax(1).values.flip(1)


def _dilate_mask(mask: Tensor, radius: int) -> Tensor:
    dilated: Tensor = functional.max_pool2d(mask[None], (2 * radius + 1, 1), 1, (radius, 0))
    dilated = functional.max_pool2d(dilated, (1, 2 * radius + 1), 1, (0, radius))
    return dilated[0]
