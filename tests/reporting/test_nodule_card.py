from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from rcaf_monai.imaging.frame import Frame, PaneRegion
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.descriptors import Suggestion
from rcaf_monai.reporting.exam import close_up
from rcaf_monai.reporting.exam.card import build_nodule_cards, format_exam_lines, format_risk
from rcaf_monai.reporting.exam.card_image import draw_caption, draw_card
from rcaf_monai.reporting.overlay import NODULE, REFERENCE
from tests.reporting.cards import SHAPE, TYPED, make_ellipse, make_nodule, make_result, make_view

BLACK = np.zeros(SHAPE, np.uint8)


def build_card(*arguments, **fields):
    return build_nodule_cards(make_result(make_nodule(*arguments, **fields)))[0]


def get_texts(card):
    return {field.label: field.text for field in card.fields}


def find_color(image, color):
    return np.argwhere((np.asarray(image) == color).all(axis=2))


@pytest.fixture
def labels(monkeypatch):
    """Collects the text that would be drawn on a close-up, and leaves the image without it."""
    texts = []
    monkeypatch.setattr(close_up, "_draw_label", lambda draw, position, text, *_: texts.append(text))
    return texts


def test_card_lists_risk_decision_size_and_tirads():
    views = [make_view(), make_view(make_ellipse(61, 161), "longitudinal", 1)]
    assert build_card(0.78, views, TYPED, laterality="left").format_lines() == [
        "Nodule 1, left",
        "Risk of malignancy: 78%",
        "Model decision: Refer (threshold 23%)",
        "Size: 16.1 mm (largest diameter)",
        "Measured: height 6.1, width 12.1, length 16.1 mm; 0.62 ml",
        "ACR TI-RADS: TR4 (4 points)",
        "TI-RADS advice: FNA",
        "Descriptors: solid; hypoechoic; wider than tall (measured); smooth margin; foci: none",
    ]


def test_indeterminate_descriptor_is_named_and_typed_shape_is_not_marked_as_measured():
    cells = dict.fromkeys(("composition", "margin"), "cannot be determined") | {"shape": "round"}
    expected = "composition cannot be determined; round; margin cannot be determined"
    assert get_texts(build_card(cells=cells))["Descriptors"] == expected


def test_card_states_why_the_shape_is_missing_unless_it_is_typed():
    views = [make_view(plane=""), make_view(make_ellipse(101, 61), "", 1)]
    assert get_texts(build_card(views=views))["Shape"].startswith("Not measured: the views disagree")
    assert "Shape" not in get_texts(build_card(views=views, cells={"shape": "round"}))


@pytest.mark.parametrize(("probability", "expected"), [(0.3, "Refer"), (0.2, "Do not refer")])
def test_decision_is_that_of_the_sensitivity_threshold(probability, expected):
    assert build_card(probability).decision == expected


def test_suggestions_are_marked_and_change_neither_points_nor_management():
    suggestions = (Suggestion("composition", "solid"), Suggestion("echogenicity", "isoechoic or hyperechoic"))
    texts = get_texts(build_card(suggestions=suggestions))
    assert texts.pop("Suggested") == "solid; isoechoic or hyperechoic (by the model; not in the points)"
    assert texts == get_texts(build_card())
    assert (texts["ACR TI-RADS"], texts["TI-RADS advice"]) == ("TR1 to TR5 (0 to 14 points)", "Undetermined")
    assert texts["Not entered"] == "composition, echogenicity, margin, foci"


@pytest.mark.parametrize(
    ("diameter", "system", "expected_size", "expected_management"),
    [
        ("14.96", "acr", "14.96", "Follow-up"),
        ("15.04", "acr", "15.0", "FNA"),
        ("15.04", "eu", "15.04", "FNA"),
        ("14.96", "eu", "15.0", "No FNA"),
    ],
)
def test_rounded_size_gives_the_recommendation_shown(diameter, system, expected_size, expected_management):
    texts = get_texts(build_card(cells=TYPED | {"diameter_mm": diameter}, system=system))
    assert (texts["Size"], texts["TI-RADS advice"]) == (
        f"{expected_size} mm (as entered)",
        expected_management,
    )


@pytest.mark.parametrize(
    ("probability", "threshold", "expected"),
    [
        (0.781, 0.23, ("78%", "23%")),
        (0.226, 0.234, ("22.6%", "23.4%")),
        (0.0001, 0.23, ("<1%", "23%")),
        (0.9999, 0.23, (">99%", "23%")),
        (0.002, 0.004, ("0.2%", "0.4%")),
        (0.23, 0.23, ("23%", "23%")),
    ],
)
def test_risk_is_distinct_from_the_threshold_and_never_certain(probability, threshold, expected):
    assert format_risk(probability, threshold) == expected


def test_pooled_decision_is_stated_where_no_card_has_it():
    pooled = make_nodule(0.1)
    result = make_result(make_nodule(0.78), pooled, pooling="exam")
    assert not any("pooled" in line for line in format_exam_lines(result))
    result = replace(result, probability=0.1, decisions=pooled.decisions)
    assert format_exam_lines(result)[0] == "With all frames pooled, the decision differs: do not refer (10%)."


@pytest.mark.parametrize("fields", [{"has_box_masks": True}, {"views": [make_view(frame=Frame(BLACK))]}])
def test_box_or_uncalibrated_mask_has_no_size_and_no_axes(fields):
    card = build_card(**fields)
    assert get_texts(card)["Size"].startswith("Not measured: ")
    assert len(find_color(card.draw_image(), NODULE)) and not len(find_color(card.draw_image(), REFERENCE))


def test_close_up_has_the_physical_proportions_and_labels_of_the_mask(labels):
    image = build_card(views=[make_view(frame=Frame(BLACK, (0.3, 0.1)))]).draw_image()
    height, width = np.ptp(find_color(image, NODULE), axis=0)
    assert height / width == pytest.approx(18.3 / 12.1, rel=0.02)
    assert labels[:3] == ["Transverse", "18.3\nmm", "12.1 mm"]


@pytest.mark.parametrize("seed", range(4))
def test_caliper_spans_the_largest_diameter(seed, labels):
    rng = np.random.default_rng(seed)
    mask = np.asarray(Image.fromarray(make_ellipse(51, 151)).rotate(rng.uniform(20, 160)))
    card = build_card(views=[make_view(mask, frame=Frame(BLACK, (0.1, 0.1)))])
    image = card.draw_image()
    contour, caliper = find_color(image, NODULE), find_color(image, REFERENCE)
    mm_per_pixel = card.nodule.dimensions.width_mm / np.ptp(contour[:, 1])
    length = np.linalg.norm(caliper[:, None] - caliper, axis=2).max() - 14  # less the arms of two crosses
    assert length * mm_per_pixel == pytest.approx(15.1, rel=0.04)
    assert labels[-1] == f"Largest {card.nodule.diameter_mm:.1f} mm"


def test_close_up_shows_only_its_pane_and_scan_area_at_the_pane_spacing(labels):
    pixels = np.full(SHAPE, 99, np.uint8)
    pixels[80:, 160:] = 0
    regions = tuple(
        PaneRegion((slice(0, 240), columns), (spacing, spacing))
        for columns, spacing in ((slice(0, 160), 0.1), (slice(160, 320), 0.2))
    )
    area = ScanArea(SHAPE, (slice(80, 240), slice(0, 320)))
    view = make_view(make_ellipse(61, 81, (115, 205)), frame=Frame(pixels, pane_regions=regions), area=area)
    assert not len(find_color(build_card(views=[view]).draw_image(), (99, 99, 99)))
    assert labels[:2] == ["12.2\nmm", "16.2 mm"]


def test_image_pairs_the_largest_view_with_one_in_another_plane():
    planes = {141: "transverse", 161: "transverse", 101: "longitudinal"}
    views = [make_view(make_ellipse(61, n), plane, index) for index, (n, plane) in enumerate(planes.items())]
    card = build_card(views=views)
    assert card.key_views == (views[1], views[2])
    assert card.caption == "scan_1.png and scan_2.png (2 of 3 views)"


def test_raster_card_starts_with_the_image_and_wraps_long_text():
    card = build_card(cells=TYPED)
    image, raster = card.draw_image(), draw_card(card)
    assert raster.crop((0, 0, *image.size)).tobytes() == image.tobytes()
    short, long = (draw_caption(None, [text]) for text in ("W", "W" * 200 + " Ж×≥" * 50))
    assert long.width == short.width and long.height > 8 * short.height
    assert not np.asarray(long)[:, -4:].any()
