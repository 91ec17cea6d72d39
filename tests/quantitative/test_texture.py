"""The IBSI digital phantom (Zwanenburg, Image Biomarker Standardisation Initiative; CC BY 4.0)."""

import numpy as np
import pytest

from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.quantitative.entropy import compute_local_entropy
from rcaf_monai.quantitative.lesion import Lesion
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.texture import (
    compute_cooccurrence_features,
    measure_echogenicity,
    measure_heterogeneity,
)

IBSI = np.array(
    [
        [[1, 4, 4, 1, 1], [1, 4, 6, 1, 1], [4, 1, 6, 4, 1], [4, 4, 6, 4, 1]],
        [[1, 4, 4, 1, 1], [1, 1, 6, 1, 1], [0, 1, 3, 1, 1], [4, 4, 6, 1, 1]],
        [[1, 4, 4, 0, 0], [1, 1, 1, 1, 1], [1, 1, 0, 1, 1], [1, 1, 6, 1, 1]],
        [[1, 4, 4, 0, 0], [1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [1, 1, 6, 1, 1]],
    ],
    dtype=np.uint8,
)


def test_glcm_features_match_ibsi():
    result = np.mean([compute_cooccurrence_features(plane, plane > 0) for plane in IBSI], axis=0)
    assert result == pytest.approx([5.277851, -0.012107, 0.677949, 0.367529], abs=1e-6)


def test_mean_median_and_variance_match_ibsi():
    pixels = np.hstack(IBSI).clip(1)  # the background is a reference of level 1
    mask = np.hstack(IBSI) > 0
    lesion = Lesion.crop_frame(
        AnnotatedFrame(Frame(pixels, (2, 2)), mask, ~mask), mask, None, FeatureSettings(dark=0.001)
    )
    assert measure_echogenicity(lesion) == pytest.approx((2.148649, 1), abs=1e-6)
    assert (255 * measure_heterogeneity(lesion)[0]) ** 2 == pytest.approx(3.045471, abs=1e-6)


def test_entropy_matches_ibsi():
    row = np.tile(IBSI[IBSI > 0], 3)[None]  # any 74 neighbours are the phantom's 74 voxels
    result = compute_local_entropy(row, np.arange(3 * 74)[None] == 111, np.ones((1, 74), dtype=bool))
    assert result == pytest.approx([1.265612], abs=1e-6)
