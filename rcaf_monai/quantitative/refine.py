"""Mask refinement: a morphological opening, then an active contour with edge and smoothness terms."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Pixels, Spacing
from rcaf_monai.quantitative.contour import (
    Points,
    compute_normals,
    fill_contour,
    resample_contour,
    trace_contour,
)
from rcaf_monai.quantitative.morphology import (
    compute_boundary_band,
    compute_pixel_radius,
    find_bounding_window,
    open_by_disc,
    select_largest_component,
)
from rcaf_monai.quantitative.settings import DEFAULTS, FeatureSettings

_POINT_SPACING_MM = 0.2
_MAX_STEP_MM = 0.02
_CONVERGENCE_STEP_MM = 0.001


def refine_mask(
    pixels: Pixels, mask: Mask, spacing: Spacing, settings: FeatureSettings = DEFAULTS
) -> Mask | None:
    """Return the refined mask, one connected component without holes, or None if it would be empty.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
        mask: non-empty boolean mask of the same shape.
        spacing: mm between rows and between columns.
        settings: `opening_mm`, `band_mm` and the `snake_` fields are used.
    """
    margin_mm = max(settings.snake_reach_mm, settings.band_mm) + 4 * settings.snake_blur_mm
    window = find_bounding_window(mask, compute_pixel_radius(margin_mm, spacing))
    opened_mask = _fill_largest_component(open_by_disc(mask[window], settings.opening_mm, spacing))
    if not opened_mask.any() or (contour := trace_contour(opened_mask, spacing)) is None:
        return None
    force = _compute_edge_force(pixels[window], opened_mask, spacing, settings)
    contour = _evolve_contour(resample_contour(contour, _POINT_SPACING_MM), force, spacing, settings)
    refined_mask = np.zeros_like(mask)
    refined_mask[window] = _fill_largest_component(fill_contour(contour, spacing, opened_mask.shape))
    return refined_mask if refined_mask.any() else None


def _fill_largest_component(mask: Mask) -> Mask:
    filled_mask: Mask = ndimage.binary_fill_holes(select_largest_component(mask)[0])
    return filled_mask


def _compute_edge_force(
    pixels: Pixels, mask: Mask, spacing: Spacing, settings: FeatureSettings
) -> NDArray[np.float64]:
    """Return the gradient of edge strength, shape (2, rows, columns), with an RMS of 1 over the band."""
    blurred = ndimage.gaussian_filter(pixels / 255, np.divide(settings.snake_blur_mm, spacing))
    force = np.array(np.gradient(np.hypot(*np.gradient(blurred, *spacing)), *spacing))
    band = compute_boundary_band(mask, settings.band_mm, spacing)
    scale = float(np.sqrt((force[:, band] ** 2).sum() / max(np.count_nonzero(band), 1)))
    return force / scale if scale > 1e-12 else np.zeros_like(force)


def _evolve_contour(
    initial_contour: Points, force: NDArray[np.float64], spacing: Spacing, settings: FeatureSettings
) -> Points:
    """Repeatedly move each point along its normal, smooth the contour and limit the total displacement."""
    point_count, contour = len(initial_contour), initial_contour
    stiffness = 1 + (2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(point_count)))[:, None] ** 2
    for _ in range(settings.snake_iterations):
        normals, coordinates = compute_normals(contour, 1), (contour / spacing).T
        force_y, force_x = (
            ndimage.map_coordinates(component, coordinates, order=1, mode="nearest") for component in force
        )
        steps = _MAX_STEP_MM * np.tanh(force_y * normals[:, 0] + force_x * normals[:, 1])
        spectrum = np.fft.rfft(contour + steps[:, None] * normals, axis=0)
        displacement = np.fft.irfft(spectrum / stiffness, point_count, axis=0) - initial_contour
        excess = np.maximum(np.hypot(*displacement.T) / settings.snake_reach_mm, 1)
        contour = initial_contour + displacement / excess[:, None]
        if np.abs(steps).max() < _CONVERGENCE_STEP_MM:
            break
    return contour
