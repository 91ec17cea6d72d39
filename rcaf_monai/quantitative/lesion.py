"""A lesion cropped from its frame, with the regions on which features are measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Mask, Pixels, Spacing
from rcaf_monai.quantitative.contour import Points, trace_contour
from rcaf_monai.quantitative.morphology import (
    TOLERANCE,
    Window,
    compute_boundary_band,
    compute_pixel_radius,
    dilate_by_disc,
    find_bounding_window,
)
from rcaf_monai.quantitative.settings import FeatureSettings

Histogram = NDArray[np.intp]
"""The pixel count of each grey level, shape (256,)."""
LEVELS = np.arange(256)


class UndefinedFeatureError(Exception):
    """A feature has no value for this lesion. The message is the reason."""


def get_relative_spacing(frame: Frame) -> Spacing | None:
    """Return `frame.relative_spacing`, or None if the shape of a pixel is unknown.

    Args:
        frame: any frame. DICOM defines pixels as square unless it has a PixelAspectRatio. Other files and
            arrays have often been resized, so their pixels are not assumed to be square.
    """
    return (
        frame.relative_spacing if frame.spacing or frame.modality or frame.pixel_aspect_ratio != 1 else None
    )


@dataclass(frozen=True, eq=False)
class Lesion:
    """A crop that contains every pixel that any feature reads, so cropping changes no value.

    Regions are computed on first use, and raise `UndefinedFeatureError` if they do not exist.
    """

    pixels: Pixels
    mask: Mask
    """The connected component that is measured, after any refinement."""
    given_mask: Mask
    """The same component before refinement. Unlike the other arrays, it is not cropped."""
    annotated_mask: Mask
    """`mask` and every annotated component. These pixels are excluded from the reference region."""
    parenchyma: Mask | None
    known_spacing: Spacing | None
    known_relative_spacing: Spacing | None
    settings: FeatureSettings
    window: Window
    """The position of the crop in the frame."""

    @classmethod
    def crop_frame(
        cls, nodule: AnnotatedFrame, given_mask: Mask, refined_mask: Mask | None, settings: FeatureSettings
    ) -> Self:
        """Crop a lesion and its reference region from a frame.

        Args:
            nodule: the frame with its annotated masks.
            given_mask: the connected component to measure, shape (rows, columns) of the frame.
            refined_mask: the result of refining it, or None if it is measured as given.
            settings: the distances that determine the margin of the crop.
        """
        mask = given_mask if refined_mask is None else refined_mask
        spacing, parenchyma = nodule.frame.spacing, nodule.parenchyma
        margin_mm = max(settings.ring_outer_mm, settings.band_mm, settings.entropy_radius_mm)
        margin = compute_pixel_radius(margin_mm, spacing) if spacing else (0, 0)
        window = find_bounding_window(mask if parenchyma is None else mask | parenchyma, margin)
        return cls(
            pixels=nodule.frame.pixels[window].copy(),
            mask=mask[window].copy(),
            given_mask=given_mask,
            annotated_mask=mask[window] if nodule.mask is None else nodule.mask[window] | mask[window],
            parenchyma=None if parenchyma is None else parenchyma[window],
            known_spacing=spacing,
            known_relative_spacing=get_relative_spacing(nodule.frame),
            settings=settings,
            window=window,
        )

    @property
    def spacing(self) -> Spacing:
        """Millimetres between rows and between columns."""
        if self.known_spacing is None:
            raise UndefinedFeatureError("the pixel spacing is unknown")
        return self.known_spacing

    @property
    def relative_spacing(self) -> Spacing:
        """The spacing for features that have no unit: in mm if it is known, otherwise in pixel widths."""
        return self.known_relative_spacing or self.spacing

    @property
    def pixel_area_mm2(self) -> float:
        """The area of one pixel."""
        return self.spacing[0] * self.spacing[1]

    @property
    def area_mm2(self) -> float:
        """The area of `mask`."""
        return self.pixel_area_mm2 * int(self.histogram.sum())

    @cached_property
    def histogram(self) -> Histogram:
        """The histogram of the pixels in `mask`."""
        return self.compute_histogram(self.mask)

    @property
    def tissue_levels(self) -> NDArray[np.bool_]:
        """True for each grey level that is neither fluid nor calcification, shape (256,)."""
        return (self.settings.dark <= LEVELS / 255) & (self.settings.bright >= LEVELS / 255)

    @cached_property
    def contour(self) -> Points:
        """The contour of `mask`, in the unit of `relative_spacing`."""
        contour = trace_contour(self.mask, self.relative_spacing)
        if contour is None:
            raise UndefinedFeatureError("the nodule is too small or thin to have a contour")
        return contour

    @cached_property
    def band(self) -> Mask:
        """The pixels within `settings.band_mm` of the contour, on both sides."""
        return compute_boundary_band(self.mask, self.require_resolution(self.settings.band_mm), self.spacing)

    @cached_property
    def ring(self) -> Mask:
        """The candidate pixels of the automatic reference region. The inner gap excludes a halo."""
        inner = dilate_by_disc(self.mask, self.settings.ring_inner_mm, self.spacing)
        outer = dilate_by_disc(self.mask, self.settings.ring_outer_mm, self.spacing)
        return outer & ~inner & ~self.annotated_mask

    @cached_property
    def reference(self) -> Mask:
        """The reference region: `parenchyma` if given, otherwise the pixels of `ring` in `tissue_levels`."""
        if self.parenchyma is not None:
            return self.parenchyma & ~self.annotated_mask
        return self.ring & self.tissue_levels.take(self.pixels)

    @cached_property
    def reference_histogram(self) -> Histogram:
        """The histogram of the reference region."""
        histogram, min_area = self.compute_histogram(self.reference), self.settings.min_reference_mm2
        is_too_small = self.known_spacing and histogram.sum() * self.pixel_area_mm2 < min_area - TOLERANCE
        if is_too_small or not histogram.any():
            raise UndefinedFeatureError(f"the reference region is under {min_area:g} mm²")
        if not histogram[1:].any():
            raise UndefinedFeatureError("the reference region is black")
        return histogram

    @cached_property
    def reference_level(self) -> float:
        """The mean grey level (0 to 255) of the reference region, by which grey levels are normalised."""
        return float(np.average(LEVELS, weights=self.reference_histogram))

    def compute_histogram(self, region: Mask) -> Histogram:
        """Return the histogram of a region.

        Args:
            region: boolean mask with the shape of `pixels`.
        """
        return np.bincount(self.pixels[region], minlength=256)

    def require_resolution(self, radius_mm: float) -> float:
        """Return `radius_mm`, or raise `UndefinedFeatureError` if a side of a pixel is longer.

        Args:
            radius_mm: the radius of the neighbourhood that a feature reads.
        """
        if max(self.spacing) > radius_mm + TOLERANCE:
            raise UndefinedFeatureError(f"the pixel spacing exceeds the feature's radius of {radius_mm:g} mm")
        return radius_mm
