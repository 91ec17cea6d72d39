"""Pixel-level masks that separate ultrasound echoes from a screen's background, panels and text."""

import numpy as np

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask, erode_mask

NOISE_LEVEL = 4
"""The amplitude of JPEG noise above the background, in grey levels."""
MIN_PANEL_LEVEL = 25
"""The minimum grey level of a panel, such as a banner. A darker constant run may be an acoustic shadow."""
PANEL_KERNEL = (3, 41)
"""Rows and columns of a window in which speckle is never constant along every row."""
SEED_KERNEL = 7
"""The side of a square that no text stroke fills, in pixels."""
ECHO_KERNEL = (3, 5)
"""Rows and columns of a window that an echo fills and JPEG ringing does not."""
MIN_TEXT_LEVEL = 96
"""The minimum grey level of text; a background is darker."""
MIN_GLYPH_STEP = 64
"""The minimum grey-level difference across two columns at the edge of a glyph."""
MAX_LATERAL_RATIO = 0.6
"""The maximum ratio of an echo's lateral to its axial gradient energy. For text it is 1 or more."""
MIN_WALL_AREA = 1000
"""The minimum area of a component that cannot be a fragment of a glyph, in pixels."""
MIN_TEXTURE_FRACTION = 0.25
"""The minimum fraction of an echo's pixels that differ from their left neighbour."""
MIN_SEED_FRACTION = 0.1
"""The minimum texture of a further seed component, as a fraction of the largest one's."""
TEXT_KERNEL = 15
"""The side of the square around a glyph that JPEG ringing reaches, in pixels."""


def segment_foreground(pixels: Pixels, texture: Mask) -> Mask:
    """Return the pixels that are neither the screen's background nor a constant panel.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
        texture: the pixels that differ from their left neighbour, shape (rows, columns).
    """
    border = np.sort(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]))
    low, high = int(border[len(border) // 10]), int(border[len(border) * 6 // 10])
    background_level = low if high - low <= NOISE_LEVEL and low < MIN_TEXT_LEVEL else 0
    panels = erode_mask(~texture & (pixels >= MIN_PANEL_LEVEL), PANEL_KERNEL)
    if panels.any():
        panels = dilate_mask(panels, (PANEL_KERNEL[0], PANEL_KERNEL[1] + 2))
    return (pixels > background_level + NOISE_LEVEL) & ~panels


def segment_seed(foreground: Mask, texture: Mask) -> Mask:
    """Return the solid component with the most texture, and comparable ones, such as a second view.

    Args:
        foreground: the result of `segment_foreground`.
        texture: the pixels that differ from their left neighbour, shape (rows, columns).
    """
    from scipy import ndimage

    labels, label_count = ndimage.label(erode_mask(foreground, SEED_KERNEL))
    scores = np.bincount(labels[::2, ::2][texture[::2, ::2]], minlength=label_count + 1)
    scores[0] = 0
    components = [
        labels == int(label)
        for label in np.argsort(-scores)[:8]
        if scores[label] > MIN_SEED_FRACTION * scores.max()
    ]
    rows = [component.any(1) for component in components]
    seed = np.zeros(foreground.shape, bool)
    for component, component_rows in zip(components, rows, strict=True):
        # Banners, toolbars and ECG traces are low, and lie above or below the scan.
        min_height_fraction = 0.2 if (component_rows & rows[0]).any() else 0.5
        if component_rows.sum() >= min_height_fraction * rows[0].sum():
            seed |= component
    return dilate_mask(seed, SEED_KERNEL)


def segment_glyph_edges(pixels: Pixels) -> Mask:
    """Return the pixels whose lateral neighbours differ by `MIN_GLYPH_STEP` or more.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
    """
    edges = np.zeros(pixels.shape, bool)
    left, right = pixels[:, :-2], pixels[:, 2:]
    edges[:, 1:-1] = np.maximum(left, right) - np.minimum(left, right) >= MIN_GLYPH_STEP
    return edges


def segment_echoes(pixels: Pixels, candidates: Mask, texture: Mask) -> Mask:
    """Return the textured components of `candidates` that are faint or laterally blurred.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
        candidates: the foreground outside the seed, shape (rows, columns).
        texture: the pixels that differ from their left neighbour, shape (rows, columns).
    """
    from scipy import ndimage

    opened = dilate_mask(erode_mask(candidates, ECHO_KERNEL), ECHO_KERNEL)
    indices = np.flatnonzero(opened)
    labels = ndimage.label(opened)[0].take(indices).astype(np.intp)
    flat_pixels = pixels.ravel()
    levels = flat_pixels[indices].astype(np.float32)
    left, right, below = (
        (flat_pixels.take(indices + offset, mode="clip") - levels) ** 2 for offset in (-1, 1, pixels.shape[1])
    )
    # Upper and lower edges add no axial energy, or a banner's long edges would outweigh its text. Nor do
    # they add lateral energy to a large component, such as a sloping cyst wall.
    is_interior = erode_mask(opened, (3, 1)).take(indices)
    is_small = (np.bincount(labels) < MIN_WALL_AREA)[labels]
    lateral = (left + right) / 2 * (is_interior | is_small)
    axial = below * opened.take(indices + pixels.shape[1], mode="clip")
    # Faint noise is part of the scan, unless it is JPEG ringing next to a glyph.
    near_glyph = dilate_mask(segment_glyph_edges(pixels) & candidates, TEXT_KERNEL).take(indices)
    is_blurred = np.bincount(labels, lateral - MAX_LATERAL_RATIO * axial - NOISE_LEVEL**2 * ~near_glyph) <= 0
    is_textured = np.bincount(labels, texture.take(indices) - MIN_TEXTURE_FRACTION) >= 0
    opened.put(indices, (is_blurred & is_textured)[labels])
    return opened
