"""Sharpness and contrast of the margin (features 12 to 16)."""

import numpy as np
from scipy import ndimage

from rcaf_monai.quantitative.contour import compute_normals, resample_contour
from rcaf_monai.quantitative.lesion import Lesion, UndefinedFeatureError
from rcaf_monai.quantitative.morphology import find_bounding_window

_PROFILE_STEP_MM = 0.1
_PROFILE_SAMPLE_COUNT = 21
_KL_BIN_COUNT = 32
_KL_PSEUDOCOUNT = 0.5


def measure_gradient(lesion: Lesion) -> tuple[float, ...]:
    """Return the mean and standard deviation of the Sobel magnitude of normalised grey, in 1/mm.

    Args:
        lesion: the lesion over whose `band` the statistics are taken.
    """
    window = find_bounding_window(lesion.band, margin=(1, 1))
    band, reference_level = lesion.band[window], lesion.reference_level
    padded = np.pad(lesion.pixels[window], 1, mode="symmetric").astype(np.int16)
    dy, dx = padded[2:] - padded[:-2], padded[:, 2:] - padded[:, :-2]
    gradient_y = (dy[:, :-2] + 2 * dy[:, 1:-1] + dy[:, 2:])[band] / (8 * lesion.spacing[0])
    gradient_x = (dx[:-2] + 2 * dx[1:-1] + dx[2:])[band] / (8 * lesion.spacing[1])
    magnitude = np.sqrt(gradient_y**2 + gradient_x**2) / reference_level
    return magnitude.mean(), magnitude.std()


def measure_profile(lesion: Lesion) -> tuple[float, ...]:
    """Return the mean and standard deviation of the range of normalised grey along the contour's normals.

    Args:
        lesion: the lesion. Each profile extends `settings.band_mm` to both sides of its contour.
    """
    half_length_mm = lesion.require_resolution(lesion.settings.band_mm)
    reference_level = lesion.reference_level
    points = resample_contour(lesion.contour, _PROFILE_STEP_MM)
    offsets = np.linspace(-half_length_mm, half_length_mm, _PROFILE_SAMPLE_COUNT)[:, None]
    coordinates = (points[:, None] + offsets * compute_normals(points, 2)[:, None]) / lesion.spacing
    is_inside = (coordinates >= 0) & (coordinates <= np.subtract(lesion.pixels.shape, 1))
    coordinates = coordinates[is_inside.all(axis=(1, 2))]
    if not len(coordinates):
        raise UndefinedFeatureError("every profile across the margin extends outside the frame")
    profiles = ndimage.map_coordinates(lesion.pixels, coordinates.T, output=float, order=1)
    ranges = np.ptp(profiles, axis=0) / reference_level
    return ranges.mean(), ranges.std()


def measure_divergence(lesion: Lesion) -> tuple[float, ...]:
    """Return the Kullback-Leibler divergence, in nats, of the band's grey levels from the reference's.

    Args:
        lesion: the lesion whose `band` and `reference` are compared.
    """
    histograms = np.array([lesion.compute_histogram(lesion.band), lesion.reference_histogram])
    binned = histograms.reshape(2, _KL_BIN_COUNT, -1).sum(axis=2) + _KL_PSEUDOCOUNT
    p, q = binned / binned.sum(axis=1, keepdims=True)
    return (p @ np.log(p / q),)
