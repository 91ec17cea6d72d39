"""Clicks, with a network whose logits are the grey levels, so that the expected regions are known."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Frame, PaneRegion
from rcaf_monai.inference.clicks import MAX_UNCERTAIN_RADIUS, apply_clicks
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.transforms.segmenter import ResizeFramed, RestoreMaskd
from tests.data.samples import make_speckle

SHAPE = (120, 160)
FIRST, SECOND, BACKGROUND = (40, 40), (70, 115), (100, 20)


class BrightnessNetwork(torch.nn.Module):
    """With `relative`, only the brightest structure in view is a nodule."""

    def __init__(self, relative):
        super().__init__()
        self.relative = relative

    def forward(self, image):
        return 40 * (image - (max(image.max() - 0.15, 0.25) if self.relative else 0.45))


def build_outliner(relative=False, peak=0.0, scan_area=False):
    resize, restore = ResizeFramed(160, scan_area), RestoreMaskd(0.5, 0.001, peak)
    return Outliner(BrightnessNetwork(relative), resize, restore, torch.device("cpu"))


def draw_disc(center, radius=12):
    rows, columns = np.indices(SHAPE)
    return np.hypot(rows - center[0], columns - center[1]) <= radius


def draw_frame(first_level, second_level, **fields):
    pixels = np.select([draw_disc(FIRST), draw_disc(SECOND)], [first_level, second_level], 30)
    return Frame(pixels.astype(np.uint8), **fields)


def assert_equal_within_one_pixel(actual, expected):
    assert not (actual & ~ndimage.binary_dilation(expected)).any()
    assert not (ndimage.binary_erosion(expected) & ~actual).any()


def test_click_adds_a_nodule_that_another_structure_suppressed_and_keeps_that_structure():
    outliner, frame = build_outliner(relative=True), draw_frame(220, 150)
    proposal = outliner.outline(frame)
    corrected = apply_clicks(outliner, frame, proposal, [SECOND], [])
    assert proposal[FIRST] and not proposal[SECOND]
    assert np.array_equal(corrected[:, :80], proposal[:, :80])
    assert_equal_within_one_pixel(corrected & ~proposal, draw_disc(SECOND))


def test_click_overrides_the_minimum_peak():
    outliner, frame = build_outliner(peak=0.99), draw_frame(125, 30)
    proposal = outliner.outline(frame)
    assert not proposal.any()
    assert_equal_within_one_pixel(apply_clicks(outliner, frame, proposal, [FIRST], []), draw_disc(FIRST))


def test_click_replaces_an_oversized_component():
    mask = draw_disc(FIRST, 30)
    corrected = apply_clicks(build_outliner(), draw_frame(200, 200), mask, [FIRST], [])
    assert_equal_within_one_pixel(corrected, draw_disc(FIRST))
    assert np.array_equal(mask, draw_disc(FIRST, 30))


def test_background_click_removes_only_the_component_under_it():
    mask, frame = draw_disc(FIRST) | draw_disc(SECOND), draw_frame(200, 200)
    assert np.array_equal(apply_clicks(build_outliner(), frame, mask, [], [FIRST]), draw_disc(SECOND))
    assert np.array_equal(apply_clicks(build_outliner(), frame, mask, [], [BACKGROUND]), mask)


def test_click_on_uniform_background_gives_a_bounded_region():
    corrected = apply_clicks(build_outliner(), draw_frame(30, 200), np.zeros(SHAPE, bool), [FIRST], [])
    radius = MAX_UNCERTAIN_RADIUS * np.sqrt(np.prod(SHAPE))
    assert corrected[draw_disc(FIRST, 5)].all() and not corrected[~draw_disc(FIRST, radius)].any()


def test_clicked_region_stays_in_its_pane():
    spans = slice(0, 112), slice(112, 160)
    frame = draw_frame(30, 200, pane_regions=tuple(PaneRegion((slice(0, 120), span), None) for span in spans))
    corrected = apply_clicks(build_outliner(), frame, np.zeros(SHAPE, bool), [(70, 120)], [])
    assert not corrected[:, :112].any()
    assert_equal_within_one_pixel(corrected[:, 112:], draw_disc(SECOND)[:, 112:])


@pytest.mark.parametrize("seed", range(4))
def test_mask_contains_each_foreground_click_and_no_background_click(seed):
    generator, outliner = np.random.default_rng(seed), build_outliner(scan_area=True)
    frame = Frame(np.pad(make_speckle(seed, (100, 130)), ((25, 10), (15, 30))))
    points = [tuple(point) for point in generator.integers((30, 20), (120, 140), (6, 2)).tolist()]
    corrected = apply_clicks(outliner, frame, outliner.outline(frame), points[:2], points[2:])
    assert [corrected[point] for point in points] == [True] * 2 + [False] * 4
    with pytest.raises(InputError, match="row 3, column 4 is outside the scan area"):
        apply_clicks(outliner, frame, corrected, [(3, 4)], [])
