import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from rcaf_monai import InputError
from rcaf_monai.data.loading import load_annotated_frames
from tests.data.samples import make_speckle, save_image

SHAPE = (120, 160)
GREY = make_speckle(0, SHAPE)
BOX = (30, 20, 130, 80)


def draw_ellipse(box=BOX, **style):
    canvas = Image.new("1", SHAPE[::-1])
    ImageDraw.Draw(canvas).ellipse(box, **(style or {"fill": 1}))
    return np.array(canvas)


def load_mask(mask):
    return load_annotated_frames(GREY, mask)[0].mask


@pytest.mark.parametrize(("box", "width"), [(BOX, 1), (BOX, 3), (BOX, 7), ((30, 20, 50, 36), 3)])
def test_closed_contour_is_filled(tmp_path, box, width):
    contour = draw_ellipse(box, outline=1, width=width)
    assert np.array_equal(load_mask(save_image(tmp_path / "m.png", contour)), draw_ellipse(box))
    assert np.array_equal(load_mask(contour), draw_ellipse(box))


def test_contour_beside_a_filled_nodule_is_filled():
    other = draw_ellipse((5, 90, 40, 115))
    assert np.array_equal(load_mask(draw_ellipse(outline=1) | other), draw_ellipse() | other)


@pytest.mark.parametrize(
    "hole",
    [
        draw_ellipse((55, 35, 105, 65)),
        draw_ellipse((34, 28, 100, 72)),
        draw_ellipse((50, 10, 140, 70)),
        ndimage.binary_dilation(np.random.default_rng(0).random(SHAPE) < 0.02),
    ],
    ids=["central_cyst", "eccentric_cyst", "crescent", "spongiform"],
)
def test_holes_in_a_region_are_kept(hole):
    mask = draw_ellipse() & ~hole
    assert np.array_equal(load_mask(mask), mask)


def test_ring_that_may_be_a_wide_contour_is_refused():
    with pytest.raises(InputError, match=r"(?s)ring that is 5\d% hole.*Fill the mask"):
        load_mask(draw_ellipse(outline=1, width=10))


@pytest.mark.parametrize("width", [1, 4, 7])
def test_open_contour_is_refused(width):
    contour = draw_ellipse(outline=1, width=width)
    contour[:40, 78:82] = False
    with pytest.raises(InputError, match="open contour"):
        load_mask(contour)


def test_parenchyma_ring_is_kept_and_parenchyma_contour_is_filled_around_the_nodule():
    nodule, outer_box = draw_ellipse(), (20, 10, 140, 90)
    ring = draw_ellipse(outer_box) & ~nodule
    for parenchyma in (ring, draw_ellipse(outer_box, outline=1)):
        assert np.array_equal(load_annotated_frames(GREY, nodule, parenchyma=parenchyma)[0].parenchyma, ring)
