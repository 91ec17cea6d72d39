import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.settings import FEATURES, PAPER_FEATURES, FeatureSettings
from tests.quantitative.phantoms import make_dark_disc, make_disc_mask


def test_paper_features_are_those_of_table_3():
    assert [FEATURES.index(name) + 1 for name in PAPER_FEATURES] == [1, 2, 3, 5, 6, 8, 13, 14, *range(16, 22)]


def test_setting_override_changes_measurement():
    pixels, mask = make_dark_disc((0.1, 0.1))
    pixels[~make_disc_mask((0.1, 0.1), 9.5)] = 160
    settings = FeatureSettings.from_options(False, {"ring_inner_mm": 5, "ring_outer_mm": 6})
    assert measure(pixels, mask, 0.1, settings=settings).values["echogenicity_mean"] == pytest.approx(
        64 / 160
    )


@pytest.mark.parametrize(
    ("refine", "overrides", "message"),
    [
        ("maybe", None, "refine"),
        (True, {"ring_mm": 5}, "ring_outer_mm"),
        (True, "ring_outer_mm", "Write it as"),
        (True, {"band_mm": 0}, "band_mm"),
        (True, {"band_mm": "wide"}, "band_mm"),
        (True, {"snake_iterations": 2.5}, "positive integer"),
        (True, {"bright": 217}, "dark < bright < 1"),
        (True, {"ring_inner_mm": 4}, "ring_inner_mm < ring_outer_mm"),
    ],
)
def test_invalid_settings_raise_input_error(refine, overrides, message):
    with pytest.raises(InputError, match=message):
        FeatureSettings.from_options(refine, overrides)
