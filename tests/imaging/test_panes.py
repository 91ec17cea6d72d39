import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.imaging.io.readers import read_frames
from rcaf_monai.imaging.panes import find_panes, join_pane_masks, split_annotated_frame
from rcaf_monai.imaging.seam import find_seam
from tests.data.samples import build_dicom, save_dicom, save_image
from tests.imaging.split_screens import (
    build_pane_region,
    make_ellipse,
    make_split_screen,
    make_view,
    save_two_scale_dicom,
)

SHAPE = (240, 320)
LEFT, RIGHT = (0, 0, 159, 239), (160, 0, 319, 239)


def read_declared_panes(path, regions, **tags):
    """Return the inclusive corners and the row spacing of each pane of a file without a visible seam."""
    dataset = build_dicom(make_view(0, SHAPE), SequenceOfUltrasoundRegions=regions, **tags)
    panes = find_panes(read_frames(save_dicom(path / "a.dcm", dataset))[0])
    boxes = [pane.box for pane in panes]
    corners = [(columns.start, rows.start, columns.stop - 1, rows.stop - 1) for rows, columns in boxes]
    return corners, [pane.frame.spacing and pane.frame.spacing[0] for pane in panes]


@pytest.mark.parametrize(("gutter_width", "level"), [(0, 0), (1, 255), (2, 0), (4, 128), (24, 0)])
@pytest.mark.parametrize("seed", range(4))
def test_seam_is_found_in_jpeg_with_margins(tmp_path, seed, gutter_width, level):
    left_width = 150 + 13 * seed
    gutter = np.full((240, gutter_width), level, np.uint8)
    scan = np.hstack([make_view(seed, (240, left_width)), gutter, make_view(seed + 10)])
    path = save_image(tmp_path / "a.jpg", np.pad(scan, [(30, 20), (70, 25)]), quality=85)
    seam = find_seam(read_frames(path)[0].pixels)
    assert 70 + left_width <= seam <= 70 + left_width + gutter_width


@pytest.mark.parametrize("scale", [1.5, 2, 3])
def test_seam_is_found_after_upscaling(scale):
    image = Image.fromarray(make_split_screen().frame.pixels)
    pixels = np.asarray(image.resize((int(320 * scale), int(240 * scale)), Image.Resampling.BICUBIC))
    assert find_seam(pixels) == pytest.approx(160 * scale, abs=1)


@pytest.mark.parametrize("seed", range(8))
def test_single_view_is_not_split_by_line_shadow_or_noise(seed):
    view = make_view(seed, SHAPE)
    dotted, solid, shadowed = view.copy(), view.copy(), view.copy()
    dotted[20:220:3, 160], solid[:, 160], shadowed[40:, 140:180] = 255, 255, 0
    shadowed = ndimage.gaussian_filter(shadowed, (0, 2))
    noise = np.random.default_rng(seed).integers(0, 256, (100, 320), np.uint8)
    assert [find_seam(pixels) for pixels in (view, dotted, solid, shadowed, noise)] == [None] * 5


@pytest.mark.parametrize("shape", [(1, 1), (2, 500), (500, 2), (96, 96), (4000, 100), SHAPE])
def test_constant_frame_is_its_own_pane(shape):
    frame = Frame(np.zeros(shape, np.uint8))
    (pane,) = find_panes(frame)
    assert pane.frame is frame
    assert pane.number is None


def test_panes_tile_the_frame_and_are_not_split_again():
    frame = make_split_screen().frame
    panes = find_panes(frame)
    assert [(pane.number, pane.frame.spacing) for pane in panes] == [(1, (0.1, 0.1)), (2, (0.1, 0.1))]
    assert np.array_equal(sum(pane.paste(pane.frame.pixels) for pane in panes), frame.pixels)
    assert all(find_panes(pane.frame)[0].frame is pane.frame for pane in panes)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ([RIGHT, LEFT], [LEFT, RIGHT]),
        ([(0, 0, 160, 240), (160, 0, 320, 240)], [LEFT, RIGHT]),
        ([LEFT, LEFT, RIGHT, (0, 0, 9, 100)], [LEFT, RIGHT]),
        ([(0, 120, 319, 239), (8, 0, 319, 120)], [(8, 0, 319, 119), (0, 120, 319, 239)]),
        ([(160, 0, 319, 239), (0, 30, 159, 239)], [(0, 30, 159, 239), RIGHT]),
        ([(0, 0, 319, 239), (200, 10, 300, 100)], [(0, 0, 319, 239)]),
        ([(0, 0, 199, 299), (200, 0, 399, 299)], [(0, 0, 319, 239)]),
    ],
    ids=["unordered", "exclusive", "duplicate", "stacked", "offset", "inset", "rescaled"],
)
def test_dicom_regions_give_disjoint_panes_in_reading_order(tmp_path, declared, expected):
    assert read_declared_panes(tmp_path, list(map(build_pane_region, declared)))[0] == expected


def test_uncalibrated_pane_does_not_take_spacing_of_other_pane(tmp_path):
    left, right = (build_pane_region(corners, units=(0, 0)) for corners in (LEFT, RIGHT))
    assert read_declared_panes(tmp_path, [left, right], PixelSpacing=[0.3, 0.3])[1] == [0.3, 0.3]
    assert read_declared_panes(tmp_path, [build_pane_region(LEFT), right])[1] == [0.1, None]
    frame = read_frames(tmp_path / "a.dcm")[0]
    assert frame.spacing is None
    assert "disagree" in find_panes(frame)[1].frame.spacing_reason


def test_declared_spacing_overrides_one_scale_but_not_two(tmp_path):
    annotated = make_split_screen()
    path = save_two_scale_dicom(tmp_path / "a.dcm", annotated.frame.pixels)
    (loaded,) = load_annotated_frames(path, make_ellipse(60, 40, shape=SHAPE), 0.15)
    assert split_annotated_frame(loaded)[0][1].frame.spacing == (0.15, 0.15)
    with pytest.raises(InputError, match=r"panes of 0\.1 and 0\.2 mm"):
        load_annotated_frames(path, annotated.mask, 0.15)


@pytest.mark.parametrize(
    ("ellipses", "expected_widths"),
    [
        ([], {}),
        ([(100, 240)], {2: 100}),
        ([(100, 114)], {1: 96}),
        ([(100, 112), (100, 208)], {1: 98, 2: 98}),
        ([(100, 170)], {None: 100}),
    ],
    ids=["empty", "one_pane", "overshoot", "touching", "one_contour"],
)
def test_mask_is_assigned_to_panes(ellipses, expected_widths):
    mask = np.zeros(SHAPE, bool)
    for width, column in ellipses:
        mask |= make_ellipse(60, width, (100, column), SHAPE)
    panes = split_annotated_frame(AnnotatedFrame(make_split_screen().frame, mask, ~mask))
    assert {pane.number: cropped.mask.any(0).sum() for pane, cropped in panes} == expected_widths
    assert all(np.array_equal(cropped.parenchyma, ~mask[pane.box]) for pane, cropped in panes)


def test_joined_masks_have_no_component_across_seam():
    frame = make_split_screen().frame
    panes = find_panes(frame)
    joined = join_pane_masks(panes, [np.ones(pane.frame.pixels.shape, bool) for pane in panes])
    assert np.flatnonzero(~joined.all(0)).tolist() == [160]
    assert ndimage.label(joined, np.ones((3, 3)))[1] == 2
    assert len(split_annotated_frame(AnnotatedFrame(frame, joined))) == 2
