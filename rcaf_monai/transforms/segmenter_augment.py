"""Augmentation that only the segmenter uses. `image` and `mask` have shape (frame_count, H, W)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform, Randomizable
from numpy.typing import NDArray
from scipy import ndimage
from torch.nn import functional

from rcaf_monai.transforms.augment import RandFrameAffined

_MIN_WINDOW_FRACTION, _MARGIN_FRACTION, _MAX_STRETCH = 0.3, 0.03, 1.4


class RandFrameStretchd(RandFrameAffined):
    """`RandFrameAffined` that also changes the aspect ratio, which differs between scans.

    Args:
        flip: the probability of a horizontal flip.
        degrees: the maximum rotation.
        shift: the maximum translation, as a fraction of the side.
        zoom: the maximum change of scale, as a fraction.
        stretch: the maximum fraction by which one side grows. The other shrinks, so the area is unchanged.
    """

    def __init__(self, flip: float, degrees: float, shift: float, zoom: float, stretch: float) -> None:
        super().__init__(flip, degrees, shift, zoom)
        self.stretch = stretch

    def _sample_matrices(self, frame_count: int) -> NDArray[np.float64]:
        matrices = super()._sample_matrices(frame_count)
        factor = (1 + self.stretch) ** self.R.uniform(-1, 1, (frame_count, 1))
        matrices[:, :, 0] *= factor
        matrices[:, :, 1] /= factor
        return matrices


class RandColumnWindowd(Randomizable, MapTransform):
    """Refills a frame from a window of its columns, repeated by reflection and slightly stretched.

    A window beside the nodules gives a nodule-free frame from the same scanner, patient and depths. Windows
    over a nodule are drawn as well, so that reflection does not tell the two kinds apart.

    Args:
        negative: the probability of a nodule-free window, for a frame that has room for one.
        positive: the probability of a window over a nodule, for such a frame that got no nodule-free one.
    """

    def __init__(self, negative: float, positive: float) -> None:
        MapTransform.__init__(self, ("image", "mask"))
        self.negative, self.positive = negative, positive

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with the same columns of `image` and `mask` selected.

        Args:
            data: `image` and `mask`, each of shape (frame_count, H, W).
        """
        occupied = (data["mask"].amax(1) > 0).cpu().numpy()
        positions = np.stack([self._sample_positions(columns) for columns in occupied])
        planes = torch.stack([data["image"], data["mask"]], 1)
        x = torch.from_numpy((2 * positions + 1) / planes.shape[3] - 1).to(planes)[:, None]
        y = ((2 * torch.arange(planes.shape[2]) + 1) / planes.shape[2] - 1).to(planes)[:, None]
        grid = torch.stack(torch.broadcast_tensors(x, y), 3)
        image, mask = functional.grid_sample(planes, grid, padding_mode="border", align_corners=False).unbind(
            1
        )
        return {**data, "image": image, "mask": mask}

    def _sample_positions(self, occupied: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the input column of each output column, given which input columns hold a nodule."""
        width = len(occupied)
        is_free = ~ndimage.maximum_filter1d(occupied, 2 * round(_MARGIN_FRACTION * width) + 1)
        runs = [box for (box,) in ndimage.find_objects(ndimage.label(is_free)[0])]
        runs = [run for run in runs if run.stop - run.start >= _MIN_WINDOW_FRACTION * width]
        if runs and self.R.random() < self.negative:
            run = runs[self.R.randint(len(runs))]
            start, length = float(run.start), float(run.stop - run.start - 1)
        elif runs and occupied.any() and self.R.random() < self.positive:
            length = self.R.uniform(_MIN_WINDOW_FRACTION, 2 * _MIN_WINDOW_FRACTION) * width
            center = self.R.choice(np.flatnonzero(occupied))
            start = float(np.clip(center - length / 2, 0, width - 1 - length))
        else:
            return np.arange(width, dtype=float)
        steps = np.arange(width) / self.R.uniform(1, _MAX_STRETCH) + self.R.uniform(0, 2 * length)
        positions: NDArray[np.float64] = start + np.abs(steps % (2 * length) - length)
        return positions
