"""Phantom frames with elliptical masks of known size, and a stored bundle that pools by nodule."""

from dataclasses import replace

import numpy as np

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.imaging.frame import Frame
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.result import ExamFrame
from tests.inference.exams import BUNDLE

SHAPE, SPACING_MM = (160, 160), 0.25


def draw_ellipse(height, width, center=(80, 80), shape=SHAPE):
    """Return a mask whose bounding box has the given even height and width, in pixels."""
    rows, columns = np.indices(shape) + 0.5
    return np.hypot((rows - center[0]) / height, (columns - center[1]) / width) <= 0.5


def simulate_pixels(seed):
    return simulate_frames(label=seed % 2, seed=seed, frames=1, size=SHAPE)[0].frame.pixels


def build_exam_frame(mask, source=0, spacing=SPACING_MM, **fields):
    pixels = np.random.default_rng(source).integers(40, 200, mask.shape, np.uint8)
    frame = Frame(pixels, spacing and (spacing, spacing))
    return ExamFrame(f"image {source}", frame, mask, ScanArea.from_shape(mask.shape), source, **fields)


def save_nodule_bundle(directory):
    """Save the released bundle with `pooling: nodule`, so that these tests train nothing."""
    bundle = ClassifierBundle.load(BUNDLE)
    replace(bundle, metadata=replace(bundle.metadata, pooling="nodule")).save(directory)
    return directory
