from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.phantom.overlays import CaliperStyle, draw_calipers
from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.forest import SubtypeModel
from rcaf_monai.quantitative.settings import DEFAULTS, FeatureSettings

RAW_SETTINGS = FeatureSettings(remove_overlays=False)


def count_calcifications(pixels, annotated, settings=DEFAULTS):
    values = measure(pixels, annotated.mask, annotated.frame.spacing, settings=settings).values
    micro, macro = (values[f"{size}calc_density"] * values["area_mm2"] for size in ("micro", "macro"))
    return round(micro), round(macro), values["peripheral_calc_count"]


@pytest.mark.parametrize("seed", range(16))
def test_calipers_leave_calcification_counts_unchanged(seed):
    (annotated,) = simulate_frames(label=int(seed % 4 > 0), seed=seed, frames=1)
    pixels = annotated.frame.pixels
    marked = draw_calipers(pixels, annotated.mask, CaliperStyle.sample_style(np.random.default_rng(seed)))
    expected = count_calcifications(pixels, annotated, RAW_SETTINGS)
    assert count_calcifications(marked, annotated) == expected
    assert count_calcifications(marked, annotated, RAW_SETTINGS) != expected


def test_unmarked_frames_keep_their_exact_values():
    for annotated in simulate_frames(label=1, seed=1, frames=4):
        arguments = annotated.frame.pixels, annotated.mask, annotated.frame.spacing
        np.testing.assert_equal(measure(*arguments).values, measure(*arguments, settings=RAW_SETTINGS).values)


def test_subtype_model_keeps_its_overlay_setting(tmp_path):
    (path,) = (Path(__file__).parents[1] / "release" / "fixtures").rglob("*.skops")
    released = SubtypeModel.load(path)
    assert released.settings.remove_overlays is False
    replace(released, settings=DEFAULTS).save(tmp_path / "model.skops")
    assert SubtypeModel.load(tmp_path / "model.skops").settings.remove_overlays is True


def test_remove_overlays_option_must_be_boolean():
    assert FeatureSettings.from_options(True, {"remove_overlays": False}) == RAW_SETTINGS
    with pytest.raises(InputError, match="remove_overlays is 'no'"):
        FeatureSettings.from_options(True, {"remove_overlays": "no"})
