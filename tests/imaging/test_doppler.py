import numpy as np
import pytest
from PIL import Image, ImageDraw

from rcaf_monai import read_frames
from rcaf_monai.imaging.color import convert_to_frame
from rcaf_monai.imaging.frame import DOPPLER_REASON
from tests.data.samples import make_speckle, save_image

GRAY = make_speckle(0, (240, 320))
LEVELS = GRAY[..., None] / 255
TINTS = {
    "grey": 255 * LEVELS ** np.ones(3),
    "faint": LEVELS * (255, 250, 240),
    "sepia": LEVELS * (255, 200, 140),
    "blue": LEVELS * (120, 180, 255),
    "gold": 255 * LEVELS ** np.array([0.6, 1, 2.2]),
}
FLOWS = [(220, 20, 20), (20, 60, 230), (250, 200, 0)]


@pytest.mark.parametrize("tint", TINTS)
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_tint_with_thin_annotations_is_b_mode(tmp_path, tint, suffix):
    image = Image.fromarray(TINTS[tint].astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.line((60, 60, 200, 150), (0, 255, 255), 2)
    draw.text((50, 50), "+ A 12.4 mm", (255, 255, 0), font_size=16)
    draw.ellipse((4, 4, 12, 12), (0, 255, 0))
    assert not read_frames(save_image(tmp_path / f"a.{suffix}", np.array(image)))[0].rejection_reason


@pytest.mark.parametrize("tint", ["grey", "faint", "sepia", "blue"])
@pytest.mark.parametrize("flow", FLOWS)
def test_solid_color_region_is_doppler(tint, flow):
    rgb = TINTS[tint].astype(np.uint8)
    rgb[100:112, 100:130] = flow
    assert convert_to_frame(rgb, "a").rejection_reason


@pytest.mark.parametrize("flow", FLOWS)
def test_flow_covering_most_of_scan_is_doppler(flow):
    rgb = TINTS["grey"].astype(np.uint8)
    rgb[20:220, 30:290] = (flow * (0.5 + LEVELS / 2))[20:220, 30:290]
    assert convert_to_frame(rgb, "a").rejection_reason


def test_colored_banner_outside_scan_area_is_b_mode():
    rgb = np.pad(TINTS["grey"].astype(np.uint8), ((50, 20), (40, 40), (0, 0)))
    rgb[:30] = (30, 80, 200)
    assert not convert_to_frame(rgb, "a").rejection_reason


def draw_annotation(draw, shape, color):
    for x, y in ((60, 70), (150, 70), (100, 30), (100, 110)):
        if shape == "plus":
            draw.line((x - 11, y, x + 11, y), color, 5)
            draw.line((x, y - 11, x, y + 11), color, 5)
        elif shape == "cross":
            draw.line((x - 12, y - 12, x + 12, y + 12), color, 7)
            draw.line((x - 12, y + 12, x + 12, y - 12), color, 7)
        elif shape == "dot":
            draw.ellipse((x - 6, y - 6, x + 6, y + 6), color)
        elif shape == "line":
            draw.line((x, y, x + 90, y + 20), color, 7)
        else:
            draw.text((x, y), "T", color, font_size=36, stroke_width=2)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
@pytest.mark.parametrize("shape", ["plus", "cross", "dot", "line", "text"])
@pytest.mark.parametrize("color", ["yellow", "lime", "cyan", "magenta"])
def test_bold_annotations_are_b_mode(tmp_path, color, shape, suffix):
    image = Image.fromarray(GRAY).convert("RGB")
    draw_annotation(ImageDraw.Draw(image), shape, color)
    image.save(tmp_path / f"a.{suffix}", quality=90)
    assert read_frames(tmp_path / f"a.{suffix}")[0].rejection_reason == ""


@pytest.mark.parametrize("color", ["red", "orange", "blue"])
def test_bold_calipers_in_flow_hues_are_b_mode(color):
    image = Image.fromarray(GRAY).convert("RGB")
    draw_annotation(ImageDraw.Draw(image), "plus", color)
    assert convert_to_frame(np.array(image), "a").rejection_reason == ""


@pytest.mark.parametrize("flow", [*FLOWS, (255, 255, 0)])
def test_flow_beside_bold_calipers_is_doppler(flow):
    image = Image.fromarray(GRAY).convert("RGB")
    draw = ImageDraw.Draw(image)
    draw_annotation(draw, "plus", "yellow")
    draw.ellipse((200, 150, 230, 166), flow)
    assert convert_to_frame(np.array(image), "a").rejection_reason == DOPPLER_REASON


def test_branching_vessel_with_varying_velocity_is_doppler():
    vessel = np.zeros(GRAY.shape, bool)
    vessel[100:108, 80:160] = vessel[60:140, 116:124] = True
    velocity = np.linspace(-1, 2, 320).clip(0.3, 1)[:, None]
    rgb = np.where(vessel[..., None], velocity * (255, 40, 0), TINTS["grey"]).astype(np.uint8)
    assert convert_to_frame(rgb, "a").rejection_reason == DOPPLER_REASON
