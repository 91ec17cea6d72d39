"""A segmenter's steps, applied to each pane of a frame, for stock MONAI workflows.

Those workflows add the batch axis themselves, so the panes are stacked on the channel axis.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import MapTransform
from torch import Tensor

from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.imaging.panes import Pane, find_panes, join_pane_masks
from rcaf_monai.imaging.scan_area import ScanArea


class ResizePanesd(MapTransform):
    """Applies a segmenter's `resize` to each pane of a frame.

    Args:
        resize: the transform of one pane.
        split_panes: whether to find panes; if not, the frame is the only pane.
    """

    def __init__(self, resize: DictTransform, split_panes: bool) -> None:
        super().__init__("image")
        self.resize, self.split_panes = resize, split_panes

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` of shape (pane_count, size, size), the `panes` and their `areas`.

        Args:
            data: the `frame` from `LoadFramed`.
        """
        frame, shape = data["frame"], data["frame"].pixels.shape
        whole_frame = Pane(0, ScanArea.from_shape(shape).box, frame, shape)
        panes = find_panes(frame) if self.split_panes else (whole_frame,)
        resized = [self.resize({"image": pane.frame.pixels}) for pane in panes]
        image = torch.cat([entry["image"] for entry in resized])
        return {**data, "image": image, "panes": panes, "areas": [entry["area"] for entry in resized]}


class PaneInferer(Inferer):
    """Runs a network on each channel separately."""

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """Return logits with the shape of `inputs`.

        Args:
            inputs: shape (batch_size, pane_count, size, size).
            network: maps one channel to one channel.
            args: passed to `network`.
            kwargs: passed to `network`.
        """
        return torch.cat([network(pane, *args, **kwargs) for pane in inputs.split(1, dim=1)], dim=1)


class RestorePanesd(MapTransform):
    """Applies a segmenter's `restore` to each pane, and joins their masks.

    Args:
        restore: the transform of one pane.
    """

    def __init__(self, restore: DictTransform) -> None:
        super().__init__("pred")
        self.restore = restore

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `pred` as a mask of the whole frame, shape (1, rows, columns).

        Args:
            data: `pred`, logits of shape ([1,] pane_count, size, size), and the keys of `ResizePanesd`.
        """
        masks = [
            self.restore({"pred": logits, "area": area})["pred"][0] & (np.ptp(pane.frame.pixels) > 0)
            for logits, area, pane in zip(
                data["pred"].flatten(0, -3), data["areas"], data["panes"], strict=True
            )
        ]
        return {**data, "pred": join_pane_masks(data["panes"], masks)[None]}
