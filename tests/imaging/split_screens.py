"""Generate split screens, as arrays and as DICOM files."""

import numpy as np
from scipy import ndimage

from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from tests.data.samples import build_dicom, make_speckle, save_dicom
from tests.dicom_studies import build_region

PANE_SHAPE = (240, 160)


def make_view(seed, shape=PANE_SHAPE):
    """Return speckle over tissue layers, whose depths depend on `seed`."""
    layers = ndimage.gaussian_filter(np.random.default_rng([seed, 1]).normal(size=shape), (5, 30))
    return (make_speckle(seed, shape) * np.exp(0.3 * layers / layers.std())).clip(10, 255).astype(np.uint8)


def make_ellipse(height, width, center=(100, 80), shape=PANE_SHAPE):
    """Return an ellipse whose bounding box has the even sides `height` and `width`."""
    rows, columns = np.indices(shape) + 0.5
    return np.hypot((rows - center[0]) / height, (columns - center[1]) / width) <= 0.5


def make_split_screen(left_size=(60, 40), right_size=(60, 100), spacing=(0.1, 0.1)):
    """Return two views without a gutter, each with a hypoechoic ellipse of (height, width) pixels."""
    mask = np.hstack([make_ellipse(*left_size), make_ellipse(*right_size)])
    pixels = np.hstack([make_view(0), make_view(1)])
    return AnnotatedFrame(Frame(np.where(mask, pixels // 2, pixels), spacing), mask)


def build_pane_region(corners, spacing_mm=0.1, **options):
    """Return an ultrasound region with the inclusive `corners` (x0, y0, x1, y1)."""
    region = build_region(spacing_mm / 10, spacing_mm / 10, corner=corners[2:], **options)
    region.RegionLocationMinX0, region.RegionLocationMinY0 = corners[:2]
    return region


def save_two_scale_dicom(path, pixels):
    """Save a frame of two panes, at 0.1 mm on the left and 0.2 mm on the right."""
    regions = [build_pane_region((0, 0, 159, 239)), build_pane_region((160, 0, 319, 239), 0.2)]
    return save_dicom(path, build_dicom(pixels, SequenceOfUltrasoundRegions=regions))
