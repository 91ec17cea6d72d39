import numpy as np
import pytest

from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.refine import refine_mask
from tests.quantitative import reference_features
from tests.quantitative.phantoms import SPACINGS, make_dark_disc, make_disc_mask, make_speckled_nodule


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("radius", [4.7, 5.0, 5.3])
def test_contour_converges_to_nearby_edge(spacing, radius):
    pixels, true_mask = make_dark_disc(spacing)
    assert compute_dice(refine_mask(pixels, make_disc_mask(spacing, radius), spacing), true_mask) >= 0.99


@pytest.mark.parametrize(("spacing", "centre"), [((0.1, 0.1), (9, 9)), ((0.08, 0.15), (2, 17))])
def test_refined_mask_matches_reference_implementation(spacing, centre):
    pixels, mask = make_speckled_nodule((200, 190), spacing, 8, seed=3, centre=centre)
    assert np.array_equal(
        refine_mask(pixels, mask, spacing), reference_features.refine_mask(pixels, mask, spacing)
    )


def test_displacement_is_limited_to_half_a_millimetre():
    spacing = (0.06, 0.06)
    refined = refine_mask(make_dark_disc(spacing)[0], make_disc_mask(spacing, 5.8), spacing)
    assert np.sqrt(refined.sum() * 0.06**2 / np.pi) == pytest.approx(5.3, abs=0.03)


def test_uniform_frame_only_removes_spurs_and_holes():
    spacing = (0.1, 0.1)
    disc = make_disc_mask(spacing, 5)
    ragged = disc & ~make_disc_mask(spacing, 1)
    ragged[120, 160:200] = True
    assert compute_dice(refine_mask(np.full(disc.shape, 77, np.uint8), ragged, spacing), disc) > 0.995


def test_features_use_refined_mask_and_size_uses_given_mask():
    spacing = (0.1, 0.1)
    result = measure(make_dark_disc(spacing)[0], make_disc_mask(spacing, 5.3), spacing)
    assert result.values["perimeter_area_ratio"] == pytest.approx(2 / 5, rel=0.02)
    assert result.values["area_mm2"] == pytest.approx(5.3**2 * np.pi, rel=0.01)
    assert result.values["diameter_mm"] == pytest.approx(10.6, abs=0.1)
    assert result.refinement_dice == pytest.approx(2 * 5**2 / (5**2 + 5.3**2), abs=0.01)
