import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image

from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.phantom.overlays import CaliperStyle, draw_calipers, draw_text
from rcaf_monai.imaging.io.readers import read_frames
from rcaf_monai.imaging.overlays import detect_overlays, remove_overlays
from rcaf_monai.imaging.overlays.inpainting import inpaint_pixels
from rcaf_monai.imaging.scan_area import find_scan_area


@cache
def simulate_still(seed, label=1, size=None):
    annotated = simulate_frames(label=label, seed=seed, frames=1, size=size)[0]
    return annotated.frame.pixels, annotated.mask


def compress_jpeg(pixels, quality=75):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def detect_in_frame(pixels):
    return detect_overlays(find_scan_area(pixels).crop(pixels))


def compute_residual_fraction(original, marked, restored):
    """The fraction of the clearly visible overlay pixels that are still clearly visible."""
    is_visible = abs(marked.astype(int) - original) > 70
    return np.mean(abs(restored.astype(int) - original)[is_visible] > 70)


@pytest.mark.parametrize("size", [128, 192, None, 640])
@pytest.mark.slow
def test_unmarked_frames_with_calcifications_are_returned_unchanged(size):
    for seed in range(12):
        pixels, _ = simulate_still(seed, size=size)
        for version in (pixels, compress_jpeg(pixels)):
            assert remove_overlays(version) is version


@pytest.mark.parametrize("level", [255, 226, 179, 150, 76, 29])
@pytest.mark.parametrize("shapes", ["++", "xx"])
def test_calipers_of_any_grey_level_are_located_at_the_ends_of_the_nodule(shapes, level):
    pixels, mask = simulate_still(1)
    area = find_scan_area(pixels)
    marked = draw_calipers(pixels, mask, CaliperStyle(shapes, level=level))
    overlays = detect_overlays(area.crop(marked))
    centers, points = np.array([c.center for c in overlays.calipers]), np.argwhere(area.crop_mask(mask))
    assert len(centers) == 4 and not overlays.has_text
    np.testing.assert_allclose([centers.min(0), centers.max(0)], [points.min(0), points.max(0)], atol=0.5)
    assert overlays.mask[area.crop(abs(marked.astype(int) - pixels) > 30)].mean() > 0.97


@pytest.mark.parametrize("quality", [None, 90, 75])
def test_random_styles_are_removed_with_their_lines_and_indices(quality):
    fractions = []
    for seed in range(12):
        pixels, mask = simulate_still(seed)
        marked = draw_calipers(pixels, mask, CaliperStyle.sample_style(np.random.default_rng(seed)))
        stored = compress_jpeg(marked, quality) if quality else marked
        fractions.append(compute_residual_fraction(pixels, marked, remove_overlays(stored)))
    assert np.mean(fractions) < (0.05 if quality else 0.02)


@pytest.mark.parametrize(("radius", "stroke_width"), [(4, 1), (8, 3), (12, 4), (18, 6)])
@pytest.mark.parametrize("shapes", ["++", "xx"])
def test_small_and_bold_calipers_are_removed(shapes, radius, stroke_width):
    pixels, mask = simulate_still(2, size=800)
    marked = draw_calipers(pixels, mask, CaliperStyle(shapes, radius, stroke_width, has_indices=False))
    assert compute_residual_fraction(pixels, marked, remove_overlays(marked)) < 0.03


def test_line_from_a_single_visible_caliper_is_removed():
    pixels, mask = simulate_still(3, label=0)
    marked = draw_calipers(pixels, mask, CaliperStyle("+", dash=(1, 3), has_indices=False))
    window = find_scan_area(pixels).box[0], slice(60, np.flatnonzero(mask.any(0))[-1] - 10)
    overlays = detect_overlays(marked[window])
    assert len(overlays.calipers) == 1
    assert overlays.mask[(marked != pixels)[window]].mean() > 0.95


@pytest.mark.parametrize("quality", [None, 75])
@pytest.mark.parametrize(
    ("text", "font_size"), [("RT LOBE", 12), ("1.24 cm", 14), ("FNA", 18), ("nodule", 16), ("SUSP", 28)]
)
def test_text_on_tissue_is_removed(text, font_size, quality):
    pixels, _ = simulate_still(4)
    marked = draw_text(pixels, text, (70, 250), font_size)
    stored = compress_jpeg(marked, quality) if quality else marked
    assert detect_in_frame(stored).has_text
    assert compute_residual_fraction(pixels, marked, remove_overlays(stored)) < 0.1


@pytest.mark.parametrize("radius", [1.5, 2.3, 3.2, 4.5])
def test_rows_and_crosses_of_bright_foci_are_not_overlays(radius):
    pixels = simulate_still(5, label=0)[0].copy()
    rows, columns = np.indices(pixels.shape)
    step = 2 * radius + 3
    centers = [(100, 120 + index * step) for index in range(8)]
    centers += [(200 + step * y, 200 + step * x) for y, x in ((0, 0), (0, 1), (1, 0), (0, -1), (-1, 0))]
    for row, column in centers:
        pixels[np.hypot(rows - row, columns - column) <= radius] = 255
    assert remove_overlays(pixels) is pixels


def test_removal_changes_neither_its_input_nor_the_margins():
    pixels, mask = simulate_still(6)
    marked = draw_calipers(pixels, mask)
    original, area = marked.copy(), find_scan_area(pixels)
    restored = remove_overlays(marked)
    np.testing.assert_array_equal(marked, original)
    np.testing.assert_array_equal(area.extract_margins(restored), area.extract_margins(pixels))
    assert restored.dtype == np.uint8 and not np.array_equal(pixels, marked)


def test_colored_calipers_in_a_png_are_removed(tmp_path):
    pixels, mask = simulate_still(7)
    is_overlay = draw_calipers(np.zeros_like(pixels), mask) > 0
    for color in ((255, 255, 0), (0, 255, 0), (0, 255, 255), (255, 0, 0)):
        rgb = np.where(is_overlay[..., None], np.uint8(color), pixels[..., None])
        Image.fromarray(rgb).save(tmp_path / "frame.png")
        (frame,) = read_frames(tmp_path / "frame.png")
        assert np.mean((remove_overlays(frame.pixels) != frame.pixels)[is_overlay]) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (2, 50), (50, 2), (9, 9), (40, 40)])
def test_tiny_and_constant_frames_have_no_overlays(shape):
    for level in (0, 128, 255):
        assert not detect_overlays(np.full(shape, level, np.uint8)).mask.any()
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert detect_overlays(noise).mask.shape == shape


def test_calipers_near_the_border_are_removed():
    pixels, _ = simulate_still(8, label=0)
    scan = find_scan_area(pixels).crop(pixels)
    mask = np.zeros(scan.shape, bool)
    mask[4:-4, 4:-4] = True
    overlays = detect_overlays(draw_calipers(scan, mask, replace(CaliperStyle(), radius=6)))
    assert len(overlays.calipers) == 4


def test_inpainting_reproduces_a_linear_ramp():
    rows, columns = np.indices((40, 40))
    ramp = (2 * rows + 3 * columns).astype(np.uint8)
    mask = np.zeros(ramp.shape, bool)
    mask[18:21, 8:32] = mask[8:32, 19] = True
    np.testing.assert_array_equal(inpaint_pixels(np.where(mask, np.uint8(255), ramp), mask), ramp)


def test_real_calipers_are_detected(real_data):
    for name in ("173_2", "226_1", "230_1", "234_1"):
        (frame,) = read_frames(real_data / "ddti" / f"{name}.jpg")
        assert len(detect_in_frame(frame.pixels).calipers) >= 2
