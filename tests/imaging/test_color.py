import numpy as np
import pytest
from PIL import Image

from rcaf_monai import InputError
from rcaf_monai.imaging.color import convert_to_frame, convert_to_uint8
from tests.data.samples import make_speckle

GRAY = make_speckle(0, (240, 320))


def test_luminance_uses_bt601_weights():
    rgb = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [10, 200, 90], [255, 255, 255]]], np.uint8)
    assert convert_to_frame(rgb, "a").pixels.tolist() == [[76, 150, 29, 131, 255]]


def test_gray_pixels_of_color_image_are_unchanged():
    rgb = np.repeat(np.arange(257).clip(0, 255).astype(np.uint8), 3).reshape(1, -1, 3)
    rgb[0, -1, 0] = 0
    assert convert_to_frame(rgb, "a").pixels[0, :256].tolist() == list(range(256))


def test_unit_range_and_integral_floats_give_same_levels():
    assert np.array_equal(convert_to_frame(GRAY / 255, "a").pixels, GRAY)
    assert np.array_equal(convert_to_frame(GRAY.astype(float), "a").pixels, GRAY)


@pytest.mark.parametrize("values", [GRAY - 128.0, GRAY * np.nan, np.stack([GRAY] * 3)])
def test_negative_nan_or_channel_first_array_is_refused(values):
    with pytest.raises(InputError, match="a has"):
        convert_to_frame(values, "a")


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_inferred_bit_depth_recovers_gray_levels(bits):
    noise = np.random.default_rng(0).integers(2 ** (bits - 8), size=GRAY.shape)
    assert np.array_equal(convert_to_uint8(GRAY.astype(int) * 2 ** (bits - 8) + noise, "a"), GRAY)


@pytest.mark.parametrize("multiplier", [1, 16, 256, 257])
def test_dark_frame_widened_from_8_bits_stays_dark(multiplier):
    assert np.array_equal(convert_to_uint8(GRAY // 5 * np.uint16(multiplier), "a"), GRAY // 5)


@pytest.mark.parametrize("multiplier", [1, 4, 16])
def test_outlying_pixel_saturates_and_does_not_change_scale(multiplier):
    values, expected = GRAY * np.uint16(multiplier), GRAY.copy()
    values[5, 5], expected[5, 5] = 65535, 255
    assert np.array_equal(convert_to_uint8(values, "a"), expected)


@pytest.mark.parametrize("tint", [(1, 1, 1), (1, 0.78, 0.55), (0.47, 0.7, 1)])
@pytest.mark.parametrize("gain", [0.25, 1])
@pytest.mark.parametrize("margin", [0, 100])
def test_rgb_and_ycbcr_give_same_luminance(tint, gain, margin):
    rgb = (np.pad(GRAY, margin)[..., None] * gain * np.array(tint)).astype(np.uint8)
    image = Image.fromarray(rgb)
    expected = np.array(image.convert("L"), int)
    for values in (rgb, np.array(image.convert("YCbCr"))):
        frame = convert_to_frame(values, "a")
        assert abs(frame.pixels - expected).max() <= 2
        assert frame.rejection_reason == ""
