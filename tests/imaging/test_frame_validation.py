import numpy as np
import pytest
from PIL import Image, ImageDraw

from rcaf_monai import Frame, InputError
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom.screen import render_blank_screen
from rcaf_monai.imaging.frame_validation import BLANK_FRAME_REASON, MIN_IMAGE_SIZE, find_frame_defect
from rcaf_monai.imaging.scan_area import ScanArea
from tests.data.samples import make_speckle, save_image

SHAPE = (320, 480)
SCREEN = np.pad(make_speckle(0, (240, 320)), ((40, 40), (80, 80)))


def draw_mask(method, *arguments, **options):
    image = Image.new("1", SHAPE[::-1])
    getattr(ImageDraw.Draw(image), method)(*arguments, fill=1, **options)
    return np.array(image)


NODULE = draw_mask("ellipse", (180, 120, 280, 180))
INVALID_MASKS = {
    "two_pixels": (draw_mask("point", [(200, 150), (201, 150)]), "area 2 px"),
    "distant_pixels": (draw_mask("point", [(150, 100), (300, 200)]), "area 2 px"),
    "line": (draw_mask("line", (150, 150, 300, 150)), "thickness 1 px"),
    "diagonal_brush_stroke": (draw_mask("line", (120, 80, 330, 220), width=9), "a dot or a line"),
    "open_arc": (draw_mask("arc", (150, 90, 300, 220), 0, 270, width=5), "a dot or a line"),
    "vanishing_dot": (draw_mask("rectangle", (200, 150, 203, 153)), "area 16 px"),
    "mostly_outside": (draw_mask("rectangle", (12, 100, 91, 159)), "85% of its mask lies outside"),
    "wholly_outside": (draw_mask("rectangle", (10, 100, 60, 160)), "100% of its mask lies outside"),
}


@pytest.mark.parametrize("name", INVALID_MASKS)
def test_degenerate_mask_is_an_error_unless_predicted(name):
    mask, expected_reason = INVALID_MASKS[name]
    defect = find_frame_defect(Frame(SCREEN), mask)
    assert defect.kind == "invalid_mask"
    assert expected_reason in defect.reason
    assert find_frame_defect(Frame(SCREEN), mask, is_predicted=True).kind == "no_nodule"


@pytest.mark.parametrize(
    "mask",
    [
        NODULE,
        NODULE | draw_mask("point", [(100, 60)]),
        draw_mask("ellipse", (200, 150, 210, 160)),
        draw_mask("ellipse", (120, 150, 300, 180)),
        draw_mask("ellipse", (60, 100, 160, 160)),
    ],
)
def test_small_flat_or_peripheral_nodule_is_valid(mask):
    assert find_frame_defect(Frame(SCREEN), mask) is None


def test_anechoic_cyst_is_valid():
    assert find_frame_defect(Frame(np.where(NODULE, 0, SCREEN).astype(np.uint8)), NODULE) is None


def test_mask_on_black_padding_is_invalid_for_any_area():
    defect = find_frame_defect(Frame(SCREEN), INVALID_MASKS["wholly_outside"][0], ScanArea.from_shape(SHAPE))
    assert "100% of its mask" in defect.reason


def test_valid_mask_survives_resizing():
    rng = np.random.default_rng(0)
    valid_count = 0
    for _ in range(200):
        shape = tuple(rng.integers(40, 700, 2))
        mask = np.zeros(shape, bool)
        row, column, height, width = *rng.integers(0, shape), *rng.integers(1, 16, 2)
        mask[row : row + height, column : column + width] = True
        frame = Frame(rng.integers(20, 200, shape, np.uint8))
        if find_frame_defect(frame, mask, ScanArea.from_shape(shape)) is None:
            valid_count += 1
            size = int(rng.integers(MIN_IMAGE_SIZE, 100))
            assert np.any(Image.fromarray(mask).resize((size, size), Image.Resampling.NEAREST))
    assert 20 < valid_count < 180


BLANK_FRAMES = {
    "black": np.zeros(SHAPE, np.uint8),
    "white": np.full(SHAPE, 255, np.uint8),
    "grey": np.full(SHAPE, 128, np.uint8),
    "compression_noise": np.random.default_rng(0).integers(0, 4, SHAPE, np.uint8),
    "caption_only": render_blank_screen(SHAPE, 50, True),
}


@pytest.mark.parametrize("name", BLANK_FRAMES)
def test_blank_frame_is_refused_by_every_reader(tmp_path, name):
    for mask in None, NODULE:
        defect = find_frame_defect(Frame(BLANK_FRAMES[name]), mask)
        assert (defect.kind, defect.reason) == ("rejected_frame", BLANK_FRAME_REASON)
    inputs = open_inputs(save_image(tmp_path / "blank.png", BLANK_FRAMES[name]), masks=False)
    (key,) = inputs.refused
    assert BLANK_FRAME_REASON in inputs.failed[key]
    cohort = open_cohort(write_manifest(tmp_path, "blank.png", NODULE))
    assert [exam.patient_id for exam in cohort.exams] == ["a"]
    assert cohort.excluded[0].reason == BLANK_FRAME_REASON


def write_manifest(directory, image_name, mask, mask_source="expert"):
    """Write a valid development row, and a test row with this image and mask."""
    save_image(directory / "valid.png", make_speckle(1, SHAPE))
    save_image(directory / "screen.png", SCREEN)
    save_image(directory / "valid_mask.png", NODULE)
    save_image(directory / "mask.png", mask)
    (directory / "cohort.csv").write_text(
        "patient_id,image,mask,label,split,mask_source\na,valid.png,valid_mask.png,0,train,expert\n"
        f"b,{image_name},mask.png,1,test,{mask_source}"
    )
    return directory / "cohort.csv"


@pytest.mark.parametrize("name", INVALID_MASKS)
def test_open_cohort_names_the_row_of_an_invalid_test_mask(tmp_path, name):
    with pytest.raises(InputError, match=r"cohort.csv row 3: "):
        open_cohort(write_manifest(tmp_path, "screen.png", INVALID_MASKS[name][0]))


def test_open_cohort_excludes_a_degenerate_predicted_mask(tmp_path):
    cohort = open_cohort(write_manifest(tmp_path, "screen.png", INVALID_MASKS["two_pixels"][0], "predicted"))
    assert (cohort.excluded[0].item, cohort.excluded[0].reason) == (
        "screen.png of patient b",
        "it shows no nodule",
    )


def test_mask_is_validated_against_the_whole_frame_without_scan_area(tmp_path):
    path = write_manifest(tmp_path, "screen.png", INVALID_MASKS["mostly_outside"][0])
    assert len(open_cohort(path, scan_area=False).exams) == 2
