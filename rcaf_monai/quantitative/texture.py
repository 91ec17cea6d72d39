"""Echogenicity and echotexture (features 3 to 11)."""

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.quantitative.entropy import compute_local_entropy
from rcaf_monai.quantitative.lesion import LEVELS, Lesion, UndefinedFeatureError
from rcaf_monai.quantitative.morphology import find_bounding_window, make_disc

_GLCM_LEVEL_COUNT = 8


def measure_echogenicity(lesion: Lesion) -> tuple[float, ...]:
    """Return the mean and median grey level of the lesion's tissue, divided by the reference level.

    Args:
        lesion: the lesion to measure. Only pixels in its `tissue_levels` count.
    """
    reference_level, histogram = lesion.reference_level, lesion.histogram * lesion.tissue_levels
    pixel_count = histogram.sum()
    if not pixel_count:
        raise UndefinedFeatureError("no pixel of the nodule is between the dark and bright thresholds")
    middle_ranks = [(pixel_count - 1) // 2, pixel_count // 2]
    median_level = np.searchsorted(histogram.cumsum(), middle_ranks, side="right").mean()
    return histogram @ LEVELS / pixel_count / reference_level, median_level / reference_level


def measure_heterogeneity(lesion: Lesion) -> tuple[float, ...]:
    """Return the standard deviation of grey, on a scale of 0 to 1, over the whole lesion.

    Args:
        lesion: the lesion to measure.
    """
    mean_level = np.average(LEVELS, weights=lesion.histogram)
    return (np.sqrt(np.average((LEVELS - mean_level) ** 2, weights=lesion.histogram)) / 255,)


def measure_entropy(lesion: Lesion) -> tuple[float, ...]:
    """Return the mean and standard deviation of local entropy, in bits.

    Args:
        lesion: the lesion to measure.
    """
    footprint = make_disc(lesion.require_resolution(lesion.settings.entropy_radius_mm), lesion.spacing)
    entropy = compute_local_entropy(lesion.pixels, lesion.mask, footprint)
    return entropy.mean(), entropy.std()


def measure_glcm(lesion: Lesion) -> tuple[float, ...]:
    """Return contrast, correlation, homogeneity and energy of the co-occurrence matrix of 8 grey levels.

    Args:
        lesion: the lesion to measure.
    """
    window = find_bounding_window(lesion.mask)
    levels = lesion.pixels[window] // (256 // _GLCM_LEVEL_COUNT)
    return tuple(compute_cooccurrence_features(levels, lesion.mask[window]))


def compute_cooccurrence_features(levels: Pixels, mask: Mask) -> NDArray[np.float64]:
    """Return contrast, correlation, homogeneity and energy of the symmetric GLCM, averaged over 4 directions.

    Homogeneity is IBSI's inverse difference, and energy is its angular second moment.

    Args:
        levels: quantized grey levels from 0 to 7, shape (rows, columns).
        mask: boolean mask of the same shape. A pair counts only if both of its pixels are in it.
    """
    code_count = _GLCM_LEVEL_COUNT + 1
    codes = np.where(mask, levels, np.uint8(_GLCM_LEVEL_COUNT))  # The last code marks the background.
    neighbour_pairs = (
        (codes[:, :-1], codes[:, 1:]),
        (codes[:-1], codes[1:]),
        (codes[:-1, :-1], codes[1:, 1:]),
        (codes[:-1, 1:], codes[1:, :-1]),
    )
    features = []
    for first, second in neighbour_pairs:
        counts = np.bincount((first * code_count + second).ravel(), minlength=code_count**2)
        matrix = counts.reshape(code_count, code_count)[:-1, :-1]
        if matrix.any():
            features.append(_compute_matrix_features((matrix + matrix.T) / (2 * matrix.sum())))
    if not features:
        raise UndefinedFeatureError("the nodule has no two neighbouring pixels")
    means: NDArray[np.float64] = np.mean(features, axis=0)
    return means


def _compute_matrix_features(p: NDArray[np.float64]) -> tuple[float, ...]:
    i, j = np.indices(p.shape)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    correlation = ((i - mean) * (j - mean) * p).sum() / variance if variance else 1.0
    return ((i - j) ** 2 * p).sum(), correlation, (p / (1 + abs(i - j))).sum(), (p**2).sum()
