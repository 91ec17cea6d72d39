import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import pdist

from rcaf_monai.imaging.measurement import compute_diameter
from rcaf_monai.quantitative.morphology import (
    dilate_by_disc,
    erode_by_disc,
    make_disc,
    open_by_disc,
    select_largest_component,
)
from tests.quantitative import reference_features


@pytest.mark.parametrize("seed", range(40))
def test_disc_morphology_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=rng.integers(1, 40, 2)), 2) > -0.05
    radius, spacing = rng.uniform(0.05, 0.8), tuple(rng.uniform(0.08, 0.4, 2))
    footprint = reference_features.make_disc(radius, spacing)
    assert np.array_equal(dilate_by_disc(mask, radius, spacing), ndimage.binary_dilation(mask, footprint))
    assert np.array_equal(erode_by_disc(mask, radius, spacing), ndimage.binary_erosion(mask, footprint))
    assert np.array_equal(open_by_disc(mask, radius, spacing), ndimage.binary_opening(mask, footprint))


def test_disc_includes_offsets_exactly_at_its_radius():
    assert make_disc(0.7, (0.1, 0.1)).shape == (15, 15)  # 0.7 / 0.1 is 6.999...
    assert make_disc(0.5, (0.1, 0.1)).sum() == 81  # Gauss's circle problem at radius 5


@pytest.mark.parametrize("seed", range(10))
def test_diameter_is_maximum_centre_distance_plus_one_pixel(seed):
    mask, spacing = np.random.default_rng(seed).random((15, 20)) < 0.1, (0.05, 0.2)
    assert compute_diameter(mask, spacing) == pytest.approx(pdist(np.argwhere(mask) * spacing).max() + 0.1)


def test_components_are_8_connected():
    mask = np.eye(6, dtype=bool)
    mask[0, 4:] = True
    component, count = select_largest_component(mask)
    assert count == 2
    assert np.array_equal(component, np.eye(6, dtype=bool))
