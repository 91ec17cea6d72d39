"""Synthetic frames with masks: the analytic phantoms, and a nodule in speckle."""

import numpy as np
from scipy import ndimage

SPACINGS = [(0.06, 0.06), (0.05, 0.10)]


def make_disc_mask(spacing, radius, centre=(0, 0), side=24):
    """Return a disc in a square frame. Lengths are in mm, and `centre` is relative to the frame's."""
    y, x = ((np.arange(count := round(side / step)) - (count - 1) / 2) * step for step in spacing)
    return np.hypot(y[:, None] - centre[0], x - centre[1]) <= radius


def make_dark_disc(spacing):
    mask = make_disc_mask(spacing, 5)
    return np.where(mask, 64, 128).astype(np.uint8), mask


def make_calcified_disc(spacing):
    """Return the dark disc with one large and two small calcifications, one at the rim, and a cyst."""
    pixels, mask = make_dark_disc(spacing)
    for radius, centre in (1, (0, 0)), (0.4, (2.4, 0)), (0.4, (0, 4.4)):
        pixels[make_disc_mask(spacing, radius, centre)] = 255
    pixels[make_disc_mask(spacing, 1, (-2.7, 0))] = 0
    return pixels, mask


def make_speckled_nodule(shape, spacing, diameter, seed, centre=None):
    """Return a lobed, hypoechoic nodule with a cyst and foci in Rayleigh speckle. Lengths are in mm."""
    rng = np.random.default_rng(seed)
    centre = np.multiply(shape, spacing) / 2 if centre is None else centre
    y, x = np.indices(shape) * np.reshape(spacing, (2, 1, 1)) - np.reshape(centre, (2, 1, 1))
    radius = diameter / 2
    mask = np.hypot(y, x) <= radius * (1 + 0.06 * np.sin(5 * np.arctan2(y, x) + rng.uniform(0, 6)))
    echo = np.where(mask, 85.0, 125.0)
    for level, size in (6, 0.9), (700, 0.9), (700, 0.3), (700, 0.4), (700, 0.25):
        angle, distance = rng.uniform(0, 2 * np.pi), radius * rng.uniform(0.2, 0.95)
        echo[np.hypot(y - distance * np.sin(angle), x - distance * np.cos(angle)) <= size] = level
    speckle = np.hypot(*ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 1, 2)))
    return (echo * (speckle / speckle.mean()) ** 0.6).clip(0, 255).astype(np.uint8), mask
