"""Predicting a frame's nodule mask with a trained segmenter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from rcaf_monai.acceleration.precision import enable_autocast, use_reproducible_backends
from rcaf_monai.artifacts.bundle import SegmenterBundle
from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.imaging.frame import Frame, Mask
from rcaf_monai.imaging.panes import find_panes, join_pane_masks
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.networks.precision import pick_device
from rcaf_monai.transforms.segmenter import compute_scan_probabilities


@dataclass(frozen=True)
class Outliner:
    """A trained segmenter with its transforms. It computes in float32, so that devices agree."""

    network: nn.Module
    """In eval mode, on `device`."""
    resize: DictTransform
    restore: DictTransform
    device: torch.device
    synthetic: bool = False
    """Whether it was trained on phantoms."""
    model_id: str = ""
    """That of its bundle; empty if it has not been exported."""
    split_panes: bool = False
    """Whether each pane of a split screen is segmented separately."""

    @classmethod
    def load(cls, bundle: str | Path, device: str | torch.device | None = None) -> Self:
        """Load a segmenter.

        Args:
            bundle: a segmenter bundle, a classifier bundle that contains one, or the run that made either.
            device: `cpu` or `cuda`; by default CUDA if it is available.
        """
        return cls.from_bundle(SegmenterBundle.load(bundle), pick_device(device))

    @classmethod
    def from_bundle(cls, bundle: SegmenterBundle, device: torch.device) -> Self:
        """Build the network and the transforms of a bundle.

        Args:
            bundle: the trained segmenter.
            device: the device to compute on.
        """
        resize, restore = bundle.components.build_segmenter_transforms()
        network, metadata = bundle.build_network().to(device), bundle.metadata
        split_panes = bundle.components.split_panes
        return cls(network, resize, restore, device, metadata.synthetic, metadata.model_id, split_panes)

    def outline(self, frame: Frame) -> Mask:
        """Return one mask of all nodules, with the frame's shape; all False if none is found.

        Args:
            frame: an uncropped frame.
        """
        if not self.split_panes:
            return self._predict_mask(frame)
        panes = find_panes(frame)
        return join_pane_masks(panes, [self._predict_mask(pane.frame) for pane in panes])

    def predict_probabilities(self, frame: Frame) -> NDArray[np.float32]:
        """Return each pixel's uncalibrated nodule probability, with the frame's shape; 0 outside the scan.

        Args:
            frame: an uncropped frame.
        """
        if not self.split_panes:
            return self._predict_probabilities(frame)
        probabilities = np.zeros(frame.pixels.shape, np.float32)
        for pane in find_panes(frame):
            probabilities[pane.box] = self._predict_probabilities(pane.frame)
        return probabilities

    def _predict_mask(self, frame: Frame) -> Mask:
        if np.ptp(frame.pixels) == 0:  # the network's output is undefined for a constant frame
            return np.zeros(frame.pixels.shape, bool)
        mask: Mask = self.restore(self._run_network(frame))["pred"][0]
        return mask

    def _predict_probabilities(self, frame: Frame) -> NDArray[np.float32]:
        data = self._run_network(frame)
        area: ScanArea = data["area"]
        return area.paste(compute_scan_probabilities(data["pred"], area))

    def _run_network(self, frame: Frame) -> dict[str, Any]:
        """Return the dictionary of `resize`, with the logits in `pred`."""
        data = self.resize({"image": frame.pixels})
        with torch.inference_mode(), use_reproducible_backends(), enable_autocast(self.device, torch.float32):
            return data | {"pred": self.network(data["image"][None].to(self.device))[0]}
