import numpy as np
import pytest
from scipy.special import ellipe
from skimage.measure import grid_points_in_poly

from rcaf_monai.quantitative.contour import compute_contour_length, fill_contour, trace_contour
from tests.quantitative.phantoms import SPACINGS


@pytest.mark.parametrize("spacing", SPACINGS)
def test_ellipse_perimeter_is_within_1_5_percent(spacing):
    y, x = np.indices((300, 300)) * np.reshape(spacing, (2, 1, 1)) - 7
    contour = trace_contour(np.hypot(y / 3, x / 6) <= 1, spacing)
    assert compute_contour_length(contour) == pytest.approx(4 * 6 * ellipe(1 - 0.5**2), rel=0.015)


@pytest.mark.parametrize("seed", range(10))
def test_fill_contour_matches_scikit_image_when_polygon_exceeds_frame(seed):
    polygon, spacing = np.random.default_rng(seed).uniform(-1, 5, (9, 2)), (0.1, 0.2)
    assert np.array_equal(
        fill_contour(polygon, spacing, (40, 20)), grid_points_in_poly((40, 20), polygon / spacing)
    )
