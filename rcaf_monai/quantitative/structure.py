"""Calcifications and cystic regions (features 17 to 21)."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Spacing
from rcaf_monai.imaging.measurement import compute_diameter
from rcaf_monai.quantitative.lesion import LEVELS, Lesion
from rcaf_monai.quantitative.morphology import (
    TOLERANCE,
    erode_by_disc,
    find_bounding_window,
    label_components,
    open_by_disc,
)


def segment_calcifications(lesion: Lesion) -> Mask:
    """Return the components above `settings.bright` with an area of at least `settings.min_focus_mm2`.

    Args:
        lesion: the lesion to search. The result has the shape of its crop.
    """
    max_tissue_level = int(np.count_nonzero(lesion.settings.bright >= LEVELS / 255)) - 1
    bright_mask = lesion.mask & (lesion.pixels > max_tissue_level)
    return _remove_small_components(bright_mask, lesion.settings.min_focus_mm2, lesion.pixel_area_mm2)


def segment_cystic_regions(lesion: Lesion, reference_level: float) -> Mask:
    """Return the opened components below `settings.dark` with an area of at least `settings.min_cyst_mm2`.

    Args:
        lesion: the lesion to search. The result has the shape of its crop.
        reference_level: the grey level (0 to 255) by which pixels are divided before thresholding.
    """
    settings = lesion.settings
    min_solid_level = int(np.count_nonzero(settings.dark > LEVELS / reference_level))
    dark_mask = lesion.mask & (lesion.pixels < min_solid_level)
    opened_mask = open_by_disc(dark_mask, settings.opening_mm, lesion.spacing)
    return _remove_small_components(opened_mask, settings.min_cyst_mm2, lesion.pixel_area_mm2)


def measure_calcification(lesion: Lesion) -> tuple[float, ...]:
    """Return micro- and macrocalcifications per mm², their area in %, and the peripheral count and mm².

    Args:
        lesion: the lesion to measure.
    """
    foci_mask, rim_mm = segment_calcifications(lesion), lesion.require_resolution(lesion.settings.rim_mm)
    if not foci_mask.any():
        return 0, 0, 0, 0, 0
    window = find_bounding_window(foci_mask)
    labels, pixel_counts = label_components(foci_mask[window])
    rim_mask = (foci_mask & ~erode_by_disc(lesion.mask, rim_mm, lesion.spacing))[window]
    is_peripheral = (2 * np.bincount(labels[rim_mask], minlength=len(pixel_counts)) >= pixel_counts)[1:]
    is_micro = _compute_component_diameters(labels, lesion.spacing) <= lesion.settings.micro_mm + TOLERANCE
    return (
        is_micro.sum() / lesion.area_mm2,
        (~is_micro).sum() / lesion.area_mm2,
        _compute_area_percentage(foci_mask, lesion),
        is_peripheral.sum(),
        pixel_counts[1:][is_peripheral].sum() * lesion.pixel_area_mm2,
    )


def measure_cystic_fraction(lesion: Lesion) -> tuple[float, ...]:
    """Return the percentage of the area that is dark relative to the reference region.

    Args:
        lesion: the lesion to measure.
    """
    return (_compute_area_percentage(segment_cystic_regions(lesion, lesion.reference_level), lesion),)


def measure_anechoic_fraction(lesion: Lesion) -> tuple[float, ...]:
    """Return the percentage of the area that is dark relative to grey level 255.

    Args:
        lesion: the lesion to measure. It needs no reference region.
    """
    return (_compute_area_percentage(segment_cystic_regions(lesion, 255), lesion),)


def _remove_small_components(mask: Mask, min_area_mm2: float, pixel_area_mm2: float) -> Mask:
    filtered_mask = np.zeros_like(mask)
    if mask.any():
        window = find_bounding_window(mask)
        labels, pixel_counts = label_components(mask[window])
        is_large = pixel_counts * pixel_area_mm2 >= min_area_mm2 - TOLERANCE
        filtered_mask[window] = is_large.take(labels) & mask[window]
    return filtered_mask


def _compute_component_diameters(labels: NDArray[np.int32], spacing: Spacing) -> NDArray[np.float64]:
    windows = enumerate(ndimage.find_objects(labels), 1)
    return np.array([compute_diameter(labels[window] == label, spacing) for label, window in windows])


def _compute_area_percentage(region: Mask, lesion: Lesion) -> float:
    return float(100 * np.count_nonzero(region) / lesion.histogram.sum())
