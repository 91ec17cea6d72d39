"""From a frame to the segmenter's input, and from its logits to a mask with the frame's shape."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import MapTransform
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.imaging.io.mask_writer import write_mask
from rcaf_monai.imaging.io.readers import open_clip
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.transforms.bag import ResizeScand
from rcaf_monai.transforms.stock_label import convert_mask_for_label, is_label_request, report_errors_to_label


class LoadFramed(MapTransform):
    """Reads a still with this package's readers, for stock MONAI workflows."""

    def __init__(self) -> None:
        super().__init__("image")

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with depth-first uint8 pixels in `image`, their `frame`, and the file's `path`.

        Args:
            data: `image`, a path, and optionally its `orientation`.
        """
        sample = Sample(Path(data["image"]), orientation=data.get("orientation", ""))
        with report_errors_to_label(data):
            if (frame_count := open_clip(sample.image, sample.orientation).length) > 1:
                raise InputError(
                    f"{sample.image.name} is a clip of {frame_count} frames, and this config takes stills.",
                    "Use `rcaf segment` or `python -m rcaf_label`.",
                )
            frame = load_sample(sample).frame
            if is_label_request(data) and (defect := find_frame_defect(frame)):
                raise defect.to_error(sample.image.name)
        return {**data, "image": frame.pixels, "frame": frame, "path": str(sample.image)}


class ResizeFramed(ResizeScand):
    """Crops one frame to its scan area, and resizes it to a square."""

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `image` as (1, size, size) in [0, 1], and `area`.

        Args:
            data: `image`, uint8 of shape (rows, columns); optionally the `area` to crop to; and optionally
                a mask in `label`, which becomes the fraction of each output pixel that it covers.
        """
        area = data.get("area") or self.find_area(data["image"])
        planes = {"image": self.crop_scan(data["image"], area)}
        if "label" in data:
            planes["label"] = area.crop_mask(data["label"]) * np.uint8(255)
        resized = {key: torch.tensor(self.resize(plane))[None] / 255 for key, plane in planes.items()}
        return {**data, **resized, "area": area}


class RestoreMaskd(MapTransform):
    """Converts logits to one mask of all nodules, with holes filled.

    Args:
        threshold: the probability above which a pixel is nodule.
        speck: the minimum area of a connected component, as a fraction of the scan area.
        peak: the probability that some pixel of a connected component must reach.
    """

    def __init__(self, threshold: float, speck: float, peak: float = 0.0) -> None:
        super().__init__("pred")
        self.threshold, self.min_area_fraction, self.min_peak = threshold, speck, peak

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Return `data` with `pred` as a mask of the uncropped frame, shape (1, rows, columns).

        Args:
            data: `pred`, logits of shape (1, size, size), and the `area` from `ResizeFramed`.
        """
        area = data["area"]
        mask = self._filter_components(compute_scan_probabilities(data["pred"], area))
        return {**data, "pred": area.paste(mask)[None]}

    def _filter_components(self, probabilities: NDArray[np.float32]) -> Mask:
        mask = probabilities > self.threshold
        labels, _ = ndimage.label(mask)
        filtered = np.zeros_like(mask)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            component = ndimage.binary_fill_holes(labels[box] == label)
            is_large = component.sum() >= self.min_area_fraction * mask.size
            if is_large and probabilities[box][component].max() >= self.min_peak:
                filtered[box] |= component
        return filtered


class SaveMaskd(MapTransform):
    """Writes `<image file name>-mask.png`, for stock MONAI workflows.

    Args:
        folder: the output directory.
    """

    def __init__(self, folder: str) -> None:
        super().__init__("pred")
        self.output_directory = Path(folder)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Write the mask, and return `data`. MONAI Label writes masks itself, and gets `pred` in its layout.

        Args:
            data: `pred`, a mask of shape (1, rows, columns), and `LoadFramed`'s `path` and `orientation`.
        """
        if is_label_request(data):
            return convert_mask_for_label(data)
        image_path = Path(data["path"])
        output_path = self.output_directory / f"{image_path.name}-mask.png"
        write_mask(output_path, data["pred"][0], image_path, data.get("orientation", ""))
        return dict(data)


def compute_scan_probabilities(logits: torch.Tensor, area: ScanArea) -> NDArray[np.float32]:
    """Return probabilities at the resolution of the cropped scan; 0 at blanked pixels.

    Args:
        logits: the segmenter's output, shape ([1,] size, size).
        area: the scan area that was resized to its input.
    """
    scan_mask = area.crop(np.ones(area.shape, np.float32))
    resized = Image.fromarray(logits.squeeze(0).cpu().numpy()).resize(
        scan_mask.shape[::-1], Image.Resampling.BILINEAR
    )
    probabilities: NDArray[np.float32] = scan_mask * torch.tensor(np.asarray(resized)).sigmoid().numpy()
    return probabilities
