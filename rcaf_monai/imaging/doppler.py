"""Detection of colour Doppler from the pixels: colour that is neither a tint nor an annotation."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import erode_mask
from rcaf_monai.imaging.scan_area import find_scan_area

MIN_FLOW_CHROMA = 45
"""The distance from the image's tint, in grey levels, above which a pixel is coloured."""
MIN_FLOW_FRACTION = 0.0005
"""The fraction of the scan area that the interior of flow must cover."""
MAX_ANNOTATION_WIDTH = 0.06
"""The maximum stroke width of an annotation, as a fraction of the longer side of the frame."""
MAX_ANNOTATION_SOLIDITY = 0.75
"""The maximum ratio of area to convex hull area for a cross, an arrow or a letter."""
_ANNOTATION_HUES = ((52, 185), (280, 330))
"""Yellow to cyan, and magenta, in degrees. Flow has these hues only beside the red or blue of slow flow."""
_EROSION_SIZE = 5


def has_color_flow(rgb: Pixels, gray: Pixels) -> bool:
    """Return whether the scan area holds solid regions of colour, other than calipers, arrows and text.

    Args:
        rgb: the frame, shape (rows, columns, 3).
        gray: its luminance, shape (rows, columns).
    """
    step = max(1, round(max(gray.shape) / 640))
    red, green, blue = (rgb[::step, ::step, channel].astype(np.int16) for channel in range(3))
    if np.count_nonzero(np.maximum(abs(red - green), abs(green - blue)) > MIN_FLOW_CHROMA / 2) < 16:
        return False
    max_width = MAX_ANNOTATION_WIDTH * max(red.shape)
    area = find_scan_area(gray[::step, ::step])
    red, green, blue = (area.crop(channel) for channel in (red, green, blue))
    chroma = (red - (green + blue) * np.float32(0.5)) + np.complex64(0.866j) * (green - blue)
    colored = abs(_remove_tint(chroma, red + green + blue > 60)) > MIN_FLOW_CHROMA
    interior = erode_mask(colored, _EROSION_SIZE)
    min_flow_area = MIN_FLOW_FRACTION * interior.size
    if np.count_nonzero(interior) <= min_flow_area:
        return False
    labels, _ = ndimage.label(colored, np.ones((3, 3)))
    flow_area = 0
    for label, box in enumerate(ndimage.find_objects(labels), 1):
        component = labels[box] == label
        interior_chroma = chroma[box][component & interior[box]]
        if interior_chroma.size and not _is_annotation(component, interior_chroma, max_width):
            flow_area += interior_chroma.size
        if flow_area > min_flow_area:
            return True
    return False


def _remove_tint(chroma: NDArray[Any], is_bright: Mask) -> NDArray[Any]:
    """Subtract the hue that nearly all bright pixels have, if any. The angle of `chroma` is the hue."""
    tissue = chroma[::3, ::3][is_bright[::3, ::3]]
    if not tissue.size or np.quantile(abs(tissue), 0.2) <= 4:
        return chroma
    tint = complex(np.median(tissue.real), np.median(tissue.imag))
    residual: NDArray[Any] = chroma * np.exp(-1j * np.angle(tint))
    residual -= residual.real.clip(0, 2 * np.quantile(abs(tissue), 0.9))
    return residual


def _is_annotation(component: Mask, interior_chroma: NDArray[Any], max_width: float) -> bool:
    """Whether a connected component is drawn in strokes, in one colour or in a hue that flow lacks."""
    from skimage.morphology import convex_hull_image

    width = 2 * float(ndimage.distance_transform_edt(np.pad(component, 1)).max())
    if width > max_width:
        return False
    area = np.count_nonzero(component)
    is_branched = area < MAX_ANNOTATION_SOLIDITY * np.count_nonzero(convex_hull_image(component))
    hues = np.angle(interior_chroma, deg=True) % 360
    if any(np.mean((low <= hues) & (hues <= high)) > 0.9 for low, high in _ANNOTATION_HUES):
        is_line, is_dot = area > 4 * width**2, max(component.shape) <= max_width
        return bool(is_branched or is_line or is_dot)
    return bool(is_branched and interior_chroma.std() < 0.1 * abs(interior_chroma.mean()))
