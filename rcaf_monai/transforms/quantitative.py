"""The 21 quantitative features as a MONAI dictionary transform."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.features import measure_frame
from rcaf_monai.quantitative.loading import load_nodule
from rcaf_monai.quantitative.settings import FEATURES, FeatureSettings


class QuantitativeFeaturesd(MapTransform):
    """Add `features`, a tensor of the 21 values in the order of `FEATURES`, and `features_reasons` for NaNs.

    `image`, `mask` and the optional `parenchyma` are paths or 2D arrays, with or without a leading channel.
    The optional `spacing` is in mm: one number, or (along depth, across). A DICOM path brings its own. An
    affine is never used, because MONAI gives a file without one an identity affine.

    Apply this before any transform that resizes or rescales: the features are defined on the frame as stored.
    """

    def __init__(
        self,
        image_key: str = "image",
        mask_key: str = "mask",
        depth_axis: int | None = None,
        refine: bool = True,
        feature_settings: Mapping[str, float] | None = None,
    ) -> None:
        """Validate the options.

        Args:
            image_key: the key of the frame.
            mask_key: the key of the nodule mask.
            depth_axis: 0 for arrays of (rows, columns), and 1 for the (x, y) that `LoadImaged` returns. It is
                required for an image that MONAI loaded.
            refine: whether to move the mask's contour to the nearest edge before measuring.
            feature_settings: other fields of `FeatureSettings`, by name.
        """
        super().__init__((image_key, mask_key))
        if depth_axis not in (None, 0, 1):
            raise InputError(f"depth_axis is {depth_axis!r}.", "Set depth_axis to 0 or 1.")
        self.depth_axis, self.settings = depth_axis, FeatureSettings.from_options(refine, feature_settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        """Return a copy of `data` with `features` and `features_reasons` added.

        Args:
            data: the image and the mask, and optionally `spacing`, `parenchyma` and `orientation`.
        """
        image, mask = (self._convert_to_depth_first(data[key]) for key in self.keys)
        parenchyma = self._convert_to_depth_first(data.get("parenchyma"))
        nodule = load_nodule(image, mask, data.get("spacing"), parenchyma, data.get("orientation", ""))
        measurement = measure_frame(nodule, self.settings)
        values = torch.tensor([measurement.values[name] for name in FEATURES], dtype=torch.float64)
        return {**data, "features": values, "features_reasons": measurement.format_reasons()}

    def _convert_to_depth_first(self, source: Any) -> Any:
        """Return an array with rows as depth and channels last, and any other value unchanged."""
        if not isinstance(source, np.ndarray | torch.Tensor):
            return source
        if isinstance(source, MetaTensor) and "filename_or_obj" in source.meta and self.depth_axis is None:
            raise InputError(
                f"{source.meta['filename_or_obj']} was loaded by MONAI, which may have swapped its axes.",
                "Set depth_axis=1 after LoadImaged's default readers, or give this transform the path.",
            )
        array = source.detach().cpu().numpy() if isinstance(source, torch.Tensor) else source
        if array.ndim == 3 and len(array) <= 4:
            array = np.moveaxis(array, 0, -1)
        return array.swapaxes(0, 1) if self.depth_axis else array
