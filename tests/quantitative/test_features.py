import math
import subprocess
import sys

import numpy as np
import pytest

from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.imaging.morphology import erode_mask
from rcaf_monai.quantitative.features import measure, measure_frame
from rcaf_monai.quantitative.settings import EXTRAS, FEATURES, FeatureSettings
from tests.quantitative import reference_features
from tests.quantitative.phantoms import (
    SPACINGS,
    make_calcified_disc,
    make_dark_disc,
    make_disc_mask,
    make_speckled_nodule,
)

UNREFINED = FeatureSettings(refine=False)
GLCM = ("glcm_contrast", "glcm_correlation", "glcm_homogeneity", "glcm_energy")
REFERENCE_FEATURES = {"echogenicity_mean", "echogenicity_median", *FEATURES[11:16], "cystic_area_pct"}
both_spacings = pytest.mark.parametrize("spacing", SPACINGS)


def measure_values(*arguments, names=FEATURES + EXTRAS):
    result = measure(*arguments, settings=UNREFINED).values
    return {name: result[name] for name in names}


@both_spacings
def test_uniform_disc_has_analytic_values(spacing):
    result = measure_values(*make_dark_disc(spacing), spacing)
    assert result["aspect_ratio"] == pytest.approx(1, rel=0.01)
    assert result["perimeter_area_ratio"] == pytest.approx(0.4, rel=0.02)
    exact = dict(zip(GLCM, (0, 1, 1, 1), strict=True)) | dict.fromkeys(FEATURES[16:], 0)
    exact |= {"echogenicity_mean": 0.5, "echogenicity_median": 0.5, "echogenicity_std": 0}
    exact |= {"profile_mean": 0.5, "profile_std": 0}
    assert {name: result[name] for name in exact} == pytest.approx(exact, abs=1e-9)
    sizes = {"height_mm": 10, "width_mm": 10, "diameter_mm": 10, "area_mm2": 25 * math.pi, "circularity": 1}
    assert {name: result[name] for name in sizes} == pytest.approx(sizes, rel=0.025)


@both_spacings
def test_calcifications_and_cyst_are_counted(spacing):
    result = measure_values(*make_calcified_disc(spacing), spacing)
    assert result["microcalc_density"] * result["area_mm2"] == pytest.approx(2)
    assert result["macrocalc_density"] * result["area_mm2"] == pytest.approx(1)
    assert result["peripheral_calc_count"] == 1
    assert result["calcified_area_pct"] == pytest.approx(5.28, rel=0.02)
    assert result["cystic_area_pct"] == result["anechoic_area_pct"] == pytest.approx(4, rel=0.02)
    assert result["peripheral_calc_area_mm2"] == pytest.approx(math.pi * 0.4**2, rel=0.05)


@both_spacings
def test_gradient_and_profile_of_ramp_equal_its_slope(spacing):
    mask = make_disc_mask(spacing, 5)
    columns = np.broadcast_to(np.arange(mask.shape[1]) - mask.shape[1] // 2, mask.shape)
    # Three columns with a mean of 128: outside the lesion, one column of 0.06 mm is under min_reference_mm2.
    result = measure_values((128 + columns).clip(0, 255).astype(np.uint8), mask, spacing, abs(columns) <= 1)
    slope = 1 / (128 * spacing[1])
    assert (result["gradient_mean"], result["gradient_std"]) == pytest.approx((slope, 0), abs=1e-9)
    assert result["profile_mean"] == pytest.approx(2 * slope / math.pi, rel=0.01)
    assert result["profile_std"] == pytest.approx(slope * math.sqrt(1 / 2 - 4 / math.pi**2), rel=0.02)


@pytest.mark.parametrize("seed", range(12))
def test_features_match_reference_implementation(seed):
    """Spacing and position are random, some nodules cross the frame's edge, and both references occur."""
    rng = np.random.default_rng(seed)
    spacing = SPACINGS[seed] if seed < 2 else tuple(rng.uniform(0.06, 0.25, 2))
    shape = tuple(round(18 / step) for step in spacing)
    pixels, mask = make_speckled_nodule(
        shape, spacing, rng.uniform(4, 11), seed, centre=rng.uniform(1, 17, 2)
    )
    parenchyma = make_speckled_nodule(shape, spacing, 14, seed)[1] if seed % 3 == 2 else None
    expected = reference_features.compute_features(pixels, mask, spacing, parenchyma)
    assert tuple(expected) == FEATURES
    assert measure_values(pixels, mask, spacing, parenchyma, names=FEATURES) == pytest.approx(
        expected, rel=1e-6
    )


@pytest.mark.parametrize(("case", "spacing"), [("001", 0.078125), ("002", 0.06462)])
def test_features_match_reference_implementation_on_real_frames(real_data, case, spacing):
    images = real_data / "breast" / "images"
    (nodule,) = load_annotated_frames(images / f"case{case}.png", images / f"case{case}_tumor.png")
    arguments = nodule.frame.pixels, nodule.mask, (spacing, spacing)
    assert measure_values(*arguments, names=FEATURES) == pytest.approx(
        reference_features.compute_features(*arguments), rel=1e-6
    )


@both_spacings
def test_horizontal_flip_changes_only_profile_features(spacing):
    """A flip shifts the profiles along the contour, with the largest effect in sharp speckle."""
    speckled = make_speckled_nodule(make_disc_mask(spacing, 1).shape, spacing, 10, seed=1)
    for (pixels, mask), tolerance in (make_calcified_disc(spacing), 0.01), (speckled, 0.03):
        result, flipped = (
            measure_values(pixels, mask, spacing),
            measure_values(pixels[:, ::-1], mask[:, ::-1], spacing),
        )
        for name, value in result.items():
            assert flipped[name] == pytest.approx(value, rel=tolerance if "profile" in name else 1e-9), name


def test_features_that_need_spacing_are_undefined_without_it():
    pixels, mask = make_speckled_nodule((200, 200), (0.1, 0.1), 9, seed=0)
    result, spacing_free = measure(pixels, mask, None), ("echogenicity_std", *GLCM)
    assert {name: result.values[name] for name in spacing_free} == measure_values(
        pixels, mask, 0.1, names=spacing_free
    )
    assert result.reasons == {
        n: "the pixel spacing is unknown" for n in FEATURES + EXTRAS if n not in spacing_free
    }
    assert all(math.isnan(result.values[name]) for name in result.reasons)
    assert result.warnings == ("the mask was not refined, as the pixel spacing is unknown",)


def test_parenchyma_mask_defines_echogenicity_without_spacing():
    pixels, mask = make_dark_disc((0.1, 0.1))
    assert measure_values(pixels, mask, None, ~mask)["echogenicity_mean"] == 0.5


def test_black_reference_makes_normalised_features_undefined():
    pixels, mask = make_dark_disc((0.1, 0.1))
    result = measure(pixels * mask, mask, 0.1, settings=UNREFINED)
    assert result.reasons == dict.fromkeys(REFERENCE_FEATURES, "the reference region is under 1 mm²")
    assert "under half" in result.warnings[0]
    given = measure(pixels * mask, mask, 0.1, make_disc_mask((0.1, 0.1), 8), UNREFINED)
    assert given.reasons == dict.fromkeys(REFERENCE_FEATURES, "the reference region is black")


def test_single_pixel_mask_has_no_contour_or_glcm_features():
    pixels, mask = np.full((120, 120), 128, np.uint8), np.zeros((120, 120), bool)
    mask[60, 60] = True
    result = measure_frame(AnnotatedFrame(Frame(pixels, (0.1, 0.1)), mask))
    assert set(result.reasons) == {
        "perimeter_area_ratio",
        "circularity",
        "profile_mean",
        "profile_std",
        *GLCM,
    }
    assert result.values["area_mm2"] == pytest.approx(0.01)
    assert "the result would be empty" in result.warnings[0]
    assert math.isnan(result.refinement_dice)


def test_features_are_undefined_when_spacing_exceeds_their_radius():
    result = measure(*make_dark_disc((0.8, 0.8)), 0.8, settings=UNREFINED)
    assert set(result.reasons) == {"entropy_mean", "entropy_std", *FEATURES[11:16]}


@pytest.mark.parametrize("seed", range(30))
def test_every_undefined_value_of_random_mask_has_a_reason(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 40, 2)
    pixels, mask = rng.integers(0, 256, shape, np.uint8), rng.random(shape) < rng.uniform(0.02, 0.7)
    mask[1, 1] = True
    result = measure_frame(AnnotatedFrame(Frame(pixels, tuple(rng.uniform(0.05, 1.2, 2))), mask))
    assert {name for name, value in result.values.items() if not math.isfinite(value)} == set(result.reasons)


def test_largest_component_is_measured_and_others_are_excluded_from_reference():
    spacing = (0.1, 0.1)
    pixels, mask = make_dark_disc(spacing)
    other = make_disc_mask(spacing, 1, (0, 7.5))
    pixels[other] = 200
    result = measure(pixels, mask | other, spacing, settings=UNREFINED)
    assert result.component_count == 2
    assert result.values["area_mm2"] == pytest.approx(mask.sum() * 0.01)
    assert result.values["echogenicity_mean"] == 0.5


@pytest.mark.parametrize(
    ("level", "name", "expected"),
    [(216, "calcified_area_pct", 0), (217, "calcified_area_pct", 100), (51, "anechoic_area_pct", 0)],
)
def test_grey_thresholds_separate_adjacent_levels(level, name, expected):
    pixels, mask = make_dark_disc((0.1, 0.1))
    pixels[mask] = level
    assert measure_values(pixels, mask, 0.1)[name] == expected


def test_rgb_frame_and_uint8_mask_give_identical_values():
    pixels, mask = make_speckled_nodule((150, 150), (0.1, 0.1), 6, seed=2)
    assert measure_values(np.dstack([pixels] * 3), mask * np.uint8(255), 0.1) == measure_values(
        pixels, mask, (0.1, 0.1)
    )


def test_invalid_arguments_raise_input_error():
    pixels, mask = make_dark_disc((0.2, 0.2))
    for arguments, message in (
        ((mask & False, 0.2), "empty"),
        ((mask[1:], 0.2), "120x119"),
        ((mask, 0), "spacing"),
        ((None, 0.2), "empty"),
    ):
        with pytest.raises(InputError, match=message):
            measure(pixels, *arguments)


@pytest.mark.slow
def test_nodule_section_imports_no_heavy_module():
    heavy = "torch", "sklearn", "skops", "scipy.stats", "pandas", "matplotlib"
    code = f"import sys, rcaf_monai.reporting.exam.nodule; print([m for m in {heavy} if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_traced_contour_gives_values_of_filled_mask():
    pixels, mask = make_speckled_nodule((150, 150), (0.1, 0.1), 6, seed=2)
    assert measure(pixels, mask & ~erode_mask(mask, 3), 0.1).values == measure(pixels, mask, 0.1).values


def test_orientation_applies_to_image_and_both_masks():
    pixels, mask = make_speckled_nodule((150, 200), (0.1, 0.08), 6, seed=2)
    parenchyma = np.indices(mask.shape)[0] < 30
    expected = measure(pixels, mask, 0.1, parenchyma).values
    assert measure(pixels.T, mask.T, 0.1, parenchyma.T, orientation="columns_first").values == expected


@pytest.mark.parametrize(
    ("window", "message"),
    [
        (np.s_[90, 100:102], "dot or a line"),
        (np.s_[90:92, 80:180], "dot or a line"),
        (np.s_[80:120, 10:57], "outside the scan"),
    ],
)
@pytest.mark.parametrize("background", [0, 30])
def test_invalid_mask_is_refused(window, message, background):
    pixels = np.pad(
        make_speckled_nodule((150, 150), (0.1, 0.1), 6, seed=2)[0], 50, constant_values=background
    )
    mask = np.zeros(pixels.shape, bool)
    mask[window] = True
    with pytest.raises(InputError, match=message):
        measure(pixels, mask, 0.1)


def test_blank_and_doppler_frames_are_refused():
    pixels, mask = make_speckled_nodule((150, 150), (0.1, 0.1), 6, seed=2)
    doppler = np.dstack([pixels] * 3)
    doppler[20:50, 20:60] = (220, 30, 20)
    for image, message in (pixels * 0, "blank"), (doppler, "Doppler"):
        with pytest.raises(InputError, match=message):
            measure(image, mask, 0.1)
