"""Batched augmentation with an independent random draw for each frame, on the frames' device.

MONAI's stock transforms draw once per call, so they would need a call and its kernel launches for each frame.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform, Randomizable
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional


class RandFrameAffined(Randomizable, MapTransform):
    """Flips horizontally, rotates, translates and scales each frame together with its mask.

    Args:
        flip: the probability of a flip.
        degrees: the maximum rotation.
        shift: the maximum translation, as a fraction of the side.
        zoom: the maximum change of scale, as a fraction.
    """

    def __init__(self, flip: float, degrees: float, shift: float, zoom: float) -> None:
        MapTransform.__init__(self, ("image", "mask"))
        self.flip, self.degrees, self.shift, self.zoom = flip, degrees, shift, zoom

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` and `mask` transformed.

        Args:
            data: `image` and `mask`, each of shape (frame_count, H, W).
        """
        image, mask = data["image"].unsqueeze(1), data["mask"].unsqueeze(1)
        matrices = _to_tensor_like(self._sample_matrices(len(image)), image)
        grid = functional.affine_grid(matrices, image.shape, align_corners=False)
        image = functional.grid_sample(image, grid, "bilinear", align_corners=False)
        mask = functional.grid_sample(mask, grid, "nearest", align_corners=False)
        return {**data, "image": image[:, 0], "mask": mask[:, 0]}

    def _sample_matrices(self, frame_count: int) -> NDArray[np.float64]:
        """Return affine matrices from output to input coordinates, shape (frame_count, 2, 3)."""
        angle, zoom, x, y = self.R.uniform(-1, 1, (4, frame_count))
        flip_sign = np.where(self.R.random(frame_count) < self.flip, -1, 1)
        angle, scale = np.radians(self.degrees * angle), 1 + self.zoom * zoom
        cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
        matrices = [[flip_sign * cos, -sin, 2 * self.shift * x], [flip_sign * sin, cos, 2 * self.shift * y]]
        return np.moveaxis(np.array(matrices), 2, 0)


class RandFrameIntensityd(Randomizable, MapTransform):
    """Changes each frame's brightness and contrast.

    Args:
        brightness: the maximum change of gain, as a fraction.
        contrast: the maximum change of contrast about the frame's mean, as a fraction.
    """

    def __init__(self, brightness: float, contrast: float) -> None:
        MapTransform.__init__(self, "image")
        self.limits = np.array([brightness, contrast]).reshape(2, 1, 1, 1)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` transformed, and clamped to [0, 1].

        Args:
            data: `image` in [0, 1], shape (frame_count, H, W).
        """
        image = data["image"]
        factors = 1 + self.limits * self.R.uniform(-1, 1, (2, len(image), 1, 1))
        brightness, contrast = _to_tensor_like(factors, image)
        mean = image.mean((1, 2), keepdim=True)
        return {**data, "image": (brightness * torch.lerp(mean, image, contrast)).clamp(0, 1)}


def _to_tensor_like(values: NDArray[np.float64], image: Tensor) -> Tensor:
    return torch.from_numpy(values).to(image.dtype).to(image.device, non_blocking=True)
