import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.quantitative.chance import ChanceTest
from rcaf_monai.quantitative.features import measure_frame
from rcaf_monai.quantitative.forest import Forest, SubtypeModel
from rcaf_monai.quantitative.nodule import describe_nodule, measure_nodule_size
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.reporting.exam.nodule import build_nodule_section
from rcaf_monai.reporting.html.page import write_page


def make_rectangle_frame(rows, columns, spacing=(0.1, 0.2)):
    mask = np.zeros((200, 120), dtype=bool)
    mask[50 : 50 + rows, 30 : 30 + columns] = True
    return AnnotatedFrame(Frame(np.where(mask, 64, 128).astype(np.uint8), spacing), mask)


TALL, WIDE = make_rectangle_frame(80, 30), make_rectangle_frame(80, 60)  # 8 x 6 mm and 8 x 12 mm


@pytest.fixture(scope="module")
def model():
    """A model that predicts PTC for a tall nodule."""
    rows = np.column_stack([np.linspace(0.5, 1.5, 20), np.zeros(20)])
    forest = Forest.fit(
        rows, np.repeat([0, 1], 10), ("aspect_ratio", "cystic_area_pct"), tree_count=10, seed=0
    )
    return SubtypeModel(
        forest,
        ("FTC", "PTC"),
        FeatureSettings(refine=False),
        "subtype",
        True,
        (0.1, 0.15),
        ChanceTest(1, 0.5, 0.001, 20),
    )


def test_size_is_that_of_largest_component_in_mm():
    mask = TALL.mask.copy()
    mask[0, 0] = True
    expected = {"height_mm": 8, "width_mm": 6, "diameter_mm": np.hypot(7.9, 5.8) + 0.02**0.5, "area_mm2": 48}
    assert asdict(measure_nodule_size(mask, (0.1, 0.2))) == pytest.approx(expected)
    assert measure_nodule_size(mask, None) is measure_nodule_size(mask & False, (0.1, 0.2)) is None


def test_aspect_ratio_uses_transverse_view_and_size_uses_largest_mask(model):
    result = describe_nodule([WIDE, TALL], ["longitudinal", "transverse"], model)
    assert (result.size["width_mm"], result.features["aspect_ratio"]) == pytest.approx((12, 8 / 6))
    assert result.taller_than_wide is True
    assert (result.subtype_votes, result.reasons, result.warnings) == ({"FTC": 0, "PTC": 1}, {}, ())
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["subtype_model_synthetic"] is True


def test_features_use_subtype_model_settings(model):
    given, refined = (describe_nodule([TALL], [""], candidate).features for candidate in (model, None))
    assert given["entropy_mean"] == measure_frame(TALL, model.settings).values["entropy_mean"]
    assert refined["entropy_mean"] == measure_frame(TALL).values["entropy_mean"] != given["entropy_mean"]


def test_taller_than_wide_is_undefined_without_transverse_view(model):
    result = describe_nodule([TALL], ["longitudinal"], model)
    assert result.taller_than_wide is None
    assert result.reasons == dict.fromkeys(["aspect_ratio", "taller_than_wide"], "no frame is transverse")
    assert result.warnings == ("the subtype votes use training medians for aspect_ratio",)


def test_unknown_view_and_out_of_range_pixel_size_give_warnings(model):
    first, second = describe_nodule([make_rectangle_frame(80, 30, (0.3, 0.3))], [""], model).warnings
    assert "unknown view" in first
    assert "0.100 to 0.150 mm" in second


def test_size_and_votes_are_undefined_without_spacing(model):
    result = describe_nodule([make_rectangle_frame(80, 30, None)], ["transverse"], model)
    assert result.size is result.taller_than_wide is result.subtype_votes is None
    assert result.reasons["size"] == "the pixel spacing is unknown"
    assert result.features["glcm_energy"] == 1


def test_nodule_section_shows_votes_and_reasons(model, tmp_path):
    sections = [
        build_nodule_section(describe_nodule([frame], [""], model))
        for frame in (TALL, make_rectangle_frame(80, 30, None))
    ]
    write_page(tmp_path / "p.html", "Exam", sections, synthetic=False)
    page = (tmp_path / "p.html").read_text(encoding="utf-8")
    for text in "if malignant", "trained on phantoms", "<td>8.0 mm</td>", "not measured: the pixel spacing":
        assert text in page


def test_model_at_chance_gives_reason_by_default_and_warning_if_overridden(model):
    rejected_model = replace(model, chance_test=ChanceTest(0.5, 0.5, 0.6, 20))
    refused = describe_nodule([TALL], ["transverse"], rejected_model)
    assert refused.subtype_votes is None
    assert "no better than chance" in refused.reasons["subtype_votes"]
    overridden = describe_nodule([TALL], ["transverse"], replace(rejected_model, refuse=False))
    assert overridden.subtype_votes == {"FTC": 0, "PTC": 1}
    assert "no better than chance" in overridden.warnings[0]


def test_untested_model_votes_with_warning(model):
    result = describe_nodule([TALL], ["transverse"], replace(model, chance_test=None))
    assert result.subtype_votes == {"FTC": 0, "PTC": 1}
    assert "not tested against chance" in result.warnings[0]


def test_pixel_aspect_ratio_gives_shape_without_spacing():
    stated_frame = replace(TALL.frame, spacing=None, pixel_aspect_ratio=0.5)
    expected, measurement = (
        measure_frame(TALL, FeatureSettings(refine=False)),
        measure_frame(replace(TALL, frame=stated_frame)),
    )
    for name in "aspect_ratio", "circularity":
        assert measurement.values[name] == pytest.approx(expected.values[name])
    assert {"perimeter_area_ratio", "diameter_mm", "profile_mean"} <= set(measurement.reasons)

    result = describe_nodule([AnnotatedFrame(stated_frame, WIDE.mask)], ["transverse"])  # 80 x 60 pixels
    assert (result.size, result.taller_than_wide) == (None, False)
    assert result.features["aspect_ratio"] == pytest.approx(8 / 12)
