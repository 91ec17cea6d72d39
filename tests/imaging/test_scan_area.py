"""The scan area excludes what surrounds the scan, and keeps every echo."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydicom.data import get_testdata_file
from scipy import ndimage

from rcaf_monai import read_frames
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import read_cohort_index
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.phantom.screen import get_scan_window
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area
from tests.data.samples import make_speckle

SCAN = make_speckle(0, (200, 300))
CAPTIONS = [("", 12, 0), ("IZQ", 12, 0), ("TIRADS 5: CA PAPILAR " * 4, 14, 0), ("BENIGN", 22, 1)]


def crop_scan(pixels):
    return find_scan_area(pixels).crop(pixels)


def compute_scan_mask(pixels):
    area = find_scan_area(pixels)
    return area.paste(area.crop(np.ones(pixels.shape, bool)))


def add_text(pixels, position, text, size=14, bold=0):
    """Return a copy of `pixels` with white `text` at `position` (column, row)."""
    image = Image.fromarray(pixels.copy())
    ImageDraw.Draw(image).text(position, text, 255, font_size=size, stroke_width=bold)
    return np.array(image)


def render_screen(scan, background=0):
    """Return a screen with `scan` at row 50 and column 60, a banner, a grey bar and settings."""
    pixels = np.pad(scan, ((50, 50), (60, 70)), constant_values=background)
    pixels[:36] = 90
    pixels[80:200, 10:26] = np.linspace(255, 0, 120)[:, None]
    return add_text(
        add_text(pixels, (8, 8), "DOE, JANE  1964-02-11"), (scan.shape[1] + 66, 60), "12 MHz\nG 60"
    )


def compress_jpeg(pixels, quality):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def make_sparse_echoes(seed, peak):
    """Return laterally blurred speckle, about half of it clipped to black, as at a low gain."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SCAN.shape), (1, 3))
    return (peak * (noise / noise.std() / 3 + 0.1).clip(0, 1)).astype(np.uint8)


def make_difficult_scan(kind, seed):
    """Return a scan in which some tissue is not part of the largest solid component."""
    scan = make_speckle(seed, SCAN.shape)
    rows, columns = np.indices(scan.shape)
    depth = rows + 8 * np.sin(columns / 30)
    if kind == "sparse near field":
        return np.where(depth < 70, make_sparse_echoes(seed, 150), scan)
    if kind == "faint far field":
        return np.where(depth > 110, make_sparse_echoes(seed, 40), scan)
    if kind == "sparse side":
        return np.where(columns + 10 * np.sin(rows / 15) < 100, make_sparse_echoes(seed, 150), scan)
    if kind == "layer above anechoic band":
        return scan * ((rows < 14) | (rows > 40))
    scan[depth > 110] = 0
    if kind == "bright foci in shadow":
        for row, column in (140, 60), (150, 200), (175, 130):
            focus = 255 * np.exp(-(((rows - row) / 2.5) ** 2) - ((columns - column) / 6) ** 2)
            scan = np.maximum(scan, focus.astype(np.uint8))
    if kind == "wall below cyst":
        scan = np.maximum(scan, make_speckle(seed, SCAN.shape) * (abs(depth - 165) < 6))
    return scan


DIFFICULT_KINDS = [
    "sparse near field",
    "faint far field",
    "sparse side",
    "layer above anechoic band",
    "bright foci in shadow",
    "wall below cyst",
]


@pytest.mark.parametrize("background", [0, 3, 40])
@pytest.mark.parametrize("caption", CAPTIONS)
def test_screenshot_is_cropped_exactly_to_scan(background, caption):
    scan = np.maximum(SCAN, 50)
    assert np.array_equal(crop_scan(add_text(render_screen(scan, background), (30, 252), *caption)), scan)


def test_banner_adjacent_to_scan_is_excluded():
    pixels = render_screen(SCAN)
    pixels[36:50] = 90
    assert np.array_equal(crop_scan(pixels), SCAN)


def test_split_screen_keeps_both_views():
    views = np.hstack([SCAN, np.zeros((200, 12), np.uint8), SCAN[::-1, :180]])
    assert np.array_equal(crop_scan(render_screen(views)), views)


def test_sector_is_kept_and_corner_text_is_blanked():
    rows, columns = np.indices(SCAN.shape)
    sector = SCAN * (abs(columns - 150) < 30 + 0.6 * rows)
    pixels = render_screen(sector)
    assert np.array_equal(crop_scan(add_text(pixels, (64, 52), "Doe, J")), crop_scan(pixels))
    assert crop_scan(pixels).sum() > 0.999 * sector.sum()


@pytest.mark.parametrize(
    "shadow", [np.s_[:0], np.s_[90:], np.s_[25:, :120], np.s_[:, 240:], np.s_[60:110], np.s_[20:, 90:200]]
)
def test_cropped_frame_keeps_its_shadow(shadow):
    pixels = SCAN.copy()
    pixels[shadow] //= 50
    assert np.array_equal(crop_scan(pixels), pixels)


@pytest.mark.parametrize("black_level", [0, 40])
@pytest.mark.parametrize("kind", DIFFICULT_KINDS)
def test_cropped_frame_keeps_every_pixel(kind, black_level):
    for seed in range(3):
        scan = make_difficult_scan(kind, seed)
        assert compute_scan_mask(np.minimum(scan, 255 - black_level) + black_level).all()


@pytest.mark.parametrize("kind", DIFFICULT_KINDS)
def test_screenshot_keeps_detached_echoes_independently_of_caption(kind):
    scan = make_difficult_scan(kind, 0)
    pixels = render_screen(scan)
    scan_mask = compute_scan_mask(pixels)
    assert scan_mask[50:250, 60:360][scan > 20].mean() > 0.999
    assert scan_mask.sum() == scan_mask[50:250, 60:360].sum()
    for caption in CAPTIONS:
        assert np.array_equal(crop_scan(add_text(pixels, (30, 258), *caption)), crop_scan(pixels))


@pytest.mark.parametrize("quality", [60, 75, 90])
@pytest.mark.parametrize("kind", DIFFICULT_KINDS)
def test_jpeg_ringing_does_not_extend_scan_to_text(kind, quality):
    pixels = add_text(render_screen(make_difficult_scan(kind, 0)), (30, 262), *CAPTIONS[2])
    graphics = pixels > 80
    graphics[50:250, 60:360] = False
    assert not compute_scan_mask(compress_jpeg(pixels, quality))[graphics].any()


def test_calipers_in_anechoic_corner_blank_nothing():
    pixels = SCAN.copy()
    pixels[80:, 170:] = 0
    for position in (200, 120), (270, 120), (235, 160):
        pixels = add_text(pixels, position, "+", 18)
    assert compute_scan_mask(pixels).all()


def test_cropped_frame_keeps_anechoic_sides():
    rows, columns = np.indices(SCAN.shape)
    assert compute_scan_mask(SCAN * (abs(columns - 150) < 90 + 25 * np.sin(rows / 20))).all()


@pytest.mark.parametrize("caption", [*CAPTIONS, ("5", 12, 0)])
def test_caption_under_full_width_scan_is_blanked(caption):
    pixels = np.pad(SCAN, ((0, 50), (0, 0)))
    assert np.array_equal(crop_scan(add_text(pixels, (10, 215), *caption)), pixels)


def test_caption_beside_cropped_scan_is_blanked():
    pixels = np.pad(SCAN, ((0, 0), (0, 100)))
    assert np.array_equal(crop_scan(add_text(pixels, (315, 90), "TIRADS 5")), pixels)


@pytest.mark.parametrize("size", [48, 128, 192, None])
def test_phantom_box_equals_simulated_window(size):
    pixels = simulate_frames(label=1, seed=0, frames=1, size=size)[0].frame.pixels
    assert np.array_equal(crop_scan(pixels), pixels[get_scan_window(pixels.shape)])


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (64, 64)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_constant_frame_stays_whole(shape, level):
    assert compute_scan_mask(np.full(shape, level, np.uint8)).all()


def test_crop_and_margins_partition_random_frames():
    rng = np.random.default_rng(0)
    for _ in range(200):
        shape = rng.integers(1, 70, 2)
        support = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0, 8)) > 0
        pixels = (rng.integers(0, 256, shape, np.uint8) * support)[:: rng.choice([1, -1])]
        area = find_scan_area(pixels)
        assert area.crop(pixels).size > 0
        assert area.crop(pixels).sum() + area.extract_margins(pixels).sum() == pixels.sum()


def test_margins_equal_screen_without_scan():
    pixels = render_screen(SCAN)
    area, scan_mask = find_scan_area(pixels), compute_scan_mask(pixels)
    assert np.array_equal(area.extract_margins(pixels), render_screen(SCAN * 0))
    assert np.array_equal(area.paste(area.crop_mask(scan_mask)), scan_mask)
    assert np.array_equal(ScanArea.from_shape(pixels.shape).crop(pixels), pixels)


def test_blurred_settings_and_toolbar_are_excluded():
    scan_mask = compute_scan_mask(read_frames(get_testdata_file("examples_ybr_color.dcm"))[0].pixels)
    assert scan_mask[60:180, 150:200].all()
    assert not scan_mask[222:].any() and not scan_mask[:, 280:].any()


def load_real_frames(directory, step=1):
    exams = read_cohort_index(directory, DataRequirements(labels=False)).cohort.exams
    return ((sample.name, load_sample(sample)) for exam in exams[::step] for sample in exam.samples)


@pytest.mark.slow
def test_ddti_crop_is_independent_of_caption_and_keeps_nodule(real_data):
    for index, (name, loaded) in enumerate(load_real_frames(real_data / "ddti")):
        pixels = loaded.frame.pixels
        area = find_scan_area(pixels)
        assert area.crop(loaded.mask).sum() > 0.975 * loaded.mask.sum(), name  # three masks overhang the scan
        top = 337 if area.box[1].stop > 545 else 313  # a few frames are enlarged to the screen's edge
        erased = np.vstack([pixels[:top], pixels[top:] * 0])
        rewritten = add_text(erased, (20, top + 1), *CAPTIONS[index % 4])
        assert np.array_equal(crop_scan(rewritten), area.crop(pixels)), name


@pytest.mark.parametrize(
    ("directory", "step"), [pytest.param("breast", 2, marks=pytest.mark.slow), ("tn3k-sample", 1)]
)
def test_real_cropped_frames_stay_whole(real_data, directory, step):
    for name, loaded in load_real_frames(real_data / directory, step):
        assert np.array_equal(crop_scan(loaded.frame.pixels), loaded.frame.pixels), name


@pytest.mark.parametrize(
    ("name", "scan", "margins"),
    [
        (  # the sector's shallowest echo is at row 129, column 486
            "JPGLosslessP14SV1_1s_1f_8b",
            np.s_[300:500, 400:650],
            [np.s_[:129], np.s_[:140, :470], np.s_[:140, 500:], np.s_[680:], np.s_[:, :125]],
        ),
        ("OBXXXX1A", np.s_[90:130, 400:520], [np.s_[:58], np.s_[:, :300], np.s_[:, 700:]]),
        ("US1_UNCR", np.s_[112:335, 20:620], [np.s_[:105], np.s_[345:]]),
    ],
)
def test_real_screens_keep_scan_and_exclude_margins(real_data, name, scan, margins):
    scan_mask = compute_scan_mask(read_frames(real_data / "dicom" / f"{name}.dcm")[0].pixels)
    assert scan_mask[scan].all()
    assert not any(scan_mask[margin].any() for margin in margins)
