import numpy as np
import pytest
import SimpleITK as sitk

from rcaf_monai import InputError
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_annotated_frames, load_image_frames, load_sample, load_sample_frames
from rcaf_monai.imaging.frame import Frame, MaskFiles
from tests.data.samples import build_dicom, make_nodule_mask, make_speckle, save_dicom, save_image

GREY, MASK = make_speckle(0), make_nodule_mask()
CLIP = np.stack([make_speckle(seed) for seed in range(5)])
PLANES = np.stack([np.roll(MASK, shift, 1) & (shift in (1, 2, 4)) for shift in range(5)])


@pytest.fixture
def clip(tmp_path):
    return save_dicom(tmp_path / "clip.dcm", build_dicom(CLIP, PixelSpacing=[0.2, 0.1]))


def test_paths_frames_and_arrays_agree(tmp_path):
    image, mask = save_image(tmp_path / "a.png", GREY), save_image(tmp_path / "m.png", MASK)
    for given in ((str(image), mask), (Frame(GREY), MASK * 255), (np.dstack([GREY] * 3), MASK.astype(float))):
        (loaded,) = load_annotated_frames(*given, spacing=0.1)
        assert np.array_equal(loaded.frame.pixels, GREY)
        assert np.array_equal(loaded.mask, MASK)
        assert loaded.frame.spacing == (0.1, 0.1)


def test_spacing_comes_from_the_row_then_the_image_and_never_the_mask(tmp_path, clip):
    volume = sitk.GetImageFromArray(MASK[None].astype(np.uint8))
    volume.SetSpacing((0.3, 0.3, 1))
    sitk.WriteImage(volume, mask := tmp_path / "m.nrrd")
    assert load_sample(Sample(clip, 1, mask, spacing=(0.4, 0.5))).frame.spacing == (0.4, 0.5)
    assert load_sample(Sample(clip, 1, mask)).frame.spacing == (0.2, 0.1)
    assert load_sample(Sample(save_image(tmp_path / "a.png", GREY), mask=mask)).frame.spacing is None


def test_frames_are_selected_among_those_with_a_mask(clip):
    selected = load_image_frames(clip, PLANES, None, lambda count: [0, count - 1])
    assert [number for number, _ in selected] == [2, 5]
    for number, loaded in selected:
        assert np.array_equal(loaded.frame.pixels, CLIP[number - 1])
        assert np.array_equal(loaded.mask, PLANES[number - 1])
    assert [number for number, _ in load_sample_frames(Sample(clip), range)] == [1, 2, 3, 4, 5]
    assert [number for number, _ in load_image_frames(GREY, None, None, range)] == [None]


def test_a_numbered_frame_takes_its_own_plane(tmp_path, clip):
    sitk.WriteImage(sitk.GetImageFromArray(PLANES.astype(np.uint8)), mask := tmp_path / "m.nii.gz")
    assert np.array_equal(load_sample(Sample(clip, 3, mask)).mask, PLANES[2])
    with pytest.raises(InputError, match=r"m\.nii\.gz is empty in frame 4"):
        load_sample(Sample(clip, 4, mask))


def test_a_clip_needs_a_frame_number_for_a_flat_mask(tmp_path, clip):
    sample = Sample(clip, mask=save_image(tmp_path / "m.png", MASK), origin="a.csv row 2")
    for load in (load_sample, lambda sample: load_sample_frames(sample, range)):
        with pytest.raises(InputError, match=r"row 2: clip\.dcm is a clip of 5 frames"):
            load(sample)
    with pytest.raises(InputError, match="has no frame 6"):
        load_sample(Sample(clip, 6))


def test_a_mask_may_be_empty_only_if_declared_so_or_predicted(tmp_path):
    image, empty = save_image(tmp_path / "a.png", GREY), save_image(tmp_path / "m.png", MASK & False)
    assert not load_sample(Sample(image, mask=())).mask.any()
    assert not load_sample(Sample(image, mask=empty, mask_source="predicted")).mask.any()
    with pytest.raises(InputError, match=r"mask m\.png is empty"):
        load_sample(Sample(image, mask=empty))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((GREY, MASK, -1), "spacing is -1"),
        ((GREY, MASK, "0.1"), "spacing is '0.1'"),
        ((GREY, MASK.T), "is 72x96 but its image is 96x72"),
        ((GREY, PLANES), "has 5 frames but its image has 1"),
        ((GREY, MASK * np.nan), "missing values"),
        ((None,), "not a numeric array"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        load_annotated_frames(*arguments)


def test_several_mask_files_are_read_as_their_union(tmp_path):
    second = np.zeros_like(MASK)
    second[50:65, 60:90] = True
    contour = second.copy()
    contour[51:64, 61:89] = False
    masks = MaskFiles((save_image(tmp_path / "m.png", MASK), save_image(tmp_path / "m_1.png", contour)))
    loaded = load_sample(Sample(save_image(tmp_path / "a.png", GREY), mask=masks))
    assert np.array_equal(loaded.mask, MASK | second)


@pytest.mark.parametrize(("row_count", "spacing"), [(240, 0.01), (200, 0.02), (1080, 0.008), (720, 0.8)])
def test_spacing_that_implies_an_impossible_depth_is_refused(tmp_path, row_count, spacing):
    image = save_image(tmp_path / "a.png", make_speckle(0, (row_count, 8)))
    with pytest.raises(InputError, match=rf"(?s)row 2: .* {row_count * spacing:.3g} mm deep.*not in cm"):
        load_sample(Sample(image, spacing=(spacing, spacing), origin="a.csv row 2"))


@pytest.mark.parametrize(("row_count", "spacing"), [(64, 0.06), (800, 0.025), (1080, 0.3)])
def test_spacing_of_a_crop_or_a_shallow_or_deep_scan_is_accepted(row_count, spacing):
    (loaded,) = load_annotated_frames(make_speckle(0, (row_count, 8)), spacing=spacing)
    assert loaded.frame.spacing == (spacing, spacing)


def test_pixel_aspect_ratio_gives_shape_and_requires_two_spacings(tmp_path):
    image = save_dicom(tmp_path / "a.dcm", build_dicom(GREY, PixelAspectRatio=[2, 1]))
    frame = load_sample(Sample(image)).frame
    assert (frame.spacing, frame.relative_spacing) == (None, (2, 1))
    assert load_sample(Sample(image, spacing=(0.2, 0.1))).frame.relative_spacing == (0.2, 0.1)
    with pytest.raises(InputError, match=r"(?s)PixelAspectRatio of 2.*spacing_row_mm"):
        load_sample(Sample(image, spacing=(0.1, 0.1)))
