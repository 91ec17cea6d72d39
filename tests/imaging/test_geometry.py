"""An image and its masks go through one transform, and written masks through its inverse."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, ImageOps

from rcaf_monai import InputError, read_frames
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_annotated_frames, load_sample
from rcaf_monai.imaging.geometry import EXIF_TRANSFORMS, ORIENTATIONS
from rcaf_monai.imaging.io import mask_writer
from tests.data.samples import SHAPE, make_nodule_mask, make_speckle, save_image
from tests.imaging.encodings import (
    AXIS_CODES,
    BIT_DEPTHS,
    IMAGE_WRITERS,
    MASK_WRITERS,
    SPACING,
    save_dcm2niix,
    save_dicom_image,
    save_itk,
    save_nibabel,
    save_nrrd,
    save_raster,
    save_slicer,
    store_for_exif,
)

GREY, MASK = make_speckle(0), make_nodule_mask()
WHITE_MASK = MASK * np.uint8(255)
AMBIGUOUS_ORIENTATIONS = {
    "nibabel_rows_first": "rows_first",
    "nibabel_columns_first": "columns_first",
    "nibabel_no_affine": "rows_first",
    "pynrrd": "rows_first",
}


def assert_reads_as_expected(image_path, mask, orientation="", grey=GREY, expected_mask=MASK):
    """Every measurement is a function of the pixels, the mask and the spacing, so compare those."""
    (loaded,) = load_annotated_frames(image_path, mask, orientation=orientation)
    assert np.array_equal(loaded.mask, expected_mask)
    assert abs(loaded.frame.pixels - grey.astype(int)).max() <= (2 if image_path.suffix == ".jpg" else 0)
    assert loaded.frame.spacing in (None, SPACING)
    return loaded


def save_random_encoding(generator, writers, name, stem, values):
    write, depths = writers[name]
    return write(stem, BIT_DEPTHS[generator.choice(depths)](values))


@pytest.mark.parametrize("shape", [SHAPE, (72, 72)], ids=["wide", "square"])
@pytest.mark.slow
def test_every_encoding_gives_the_true_frame_and_mask_or_a_refusal(tmp_path, shape):
    generator = np.random.default_rng(0)
    grey, mask = make_speckle(1, shape), make_nodule_mask(shape)
    images, masks = (
        {
            name: save_random_encoding(generator, writers, name, tmp_path / f"{kind}{index}", values)
            for index, name in enumerate(writers)
        }
        for kind, writers, values in (("i", IMAGE_WRITERS, grey), ("m", MASK_WRITERS, mask * np.uint8(255)))
    )
    pairs = [(name, name) for name in images if name in masks]
    pairs += [(name, generator.choice(list(masks))) for name in images]
    pairs += [(generator.choice(list(images)), name) for name in masks]
    refused = []
    for image_name, mask_name in pairs:
        try:
            assert_reads_as_expected(images[image_name], masks[mask_name], "", grey, mask)
        except InputError:
            refused.append((image_name, mask_name))
    for image_name, mask_name in refused:  # only the pairs that the files cannot determine
        has_exif_rotation = "exif" in image_name and not image_name.endswith("1")
        assert (has_exif_rotation and image_name != mask_name) or {image_name, mask_name} & {
            *AMBIGUOUS_ORIENTATIONS
        }
    assert len(refused) < len(pairs) / 3


@pytest.mark.parametrize(
    "name", [name for name in IMAGE_WRITERS if not name.startswith(("nii_", "nhdr", "mhd"))]
)
def test_written_masks_read_back_onto_their_image(tmp_path, name):
    for shape in (SHAPE, (72, 72)):
        grey, mask = make_speckle(1, shape), make_nodule_mask(shape)
        image, orientation = (
            IMAGE_WRITERS[name][0](tmp_path / "a", grey),
            AMBIGUOUS_ORIENTATIONS.get(name, ""),
        )
        for suffix in (".png", ".nrrd", ".nii.gz", ".mha"):
            mask_writer.write_mask(tmp_path / f"m{suffix}", mask, image, orientation)
            assert_reads_as_expected(image, tmp_path / f"m{suffix}", orientation, grey, mask)


@pytest.mark.parametrize("axis_code", AXIS_CODES)
def test_written_volume_overlays_its_image_in_itk(tmp_path, axis_code):
    image = save_itk(tmp_path / "a", WHITE_MASK, "nii.gz", axis_code)
    mask_writer.write_mask(tmp_path / "m.nrrd", MASK, image)
    expected, written = sitk.ReadImage(image), sitk.ReadImage(tmp_path / "m.nrrd")
    resampled = sitk.Resample(written, expected, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(resampled), sitk.GetArrayFromImage(expected))


@pytest.mark.parametrize("tag", range(2, 9))
def test_written_png_overlays_its_image_with_and_without_exif(tmp_path, tag):
    image = save_raster(tmp_path / "a", WHITE_MASK, "png", tag)
    mask_writer.write_mask(tmp_path / "m.png", MASK, image)
    assert np.array_equal(Image.open(tmp_path / "m.png"), Image.open(image))
    assert np.array_equal(ImageOps.exif_transpose(Image.open(tmp_path / "m.png")), WHITE_MASK)


@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_transforms_and_their_inverses_match_pillow(tag):
    stored, transform = store_for_exif(GREY, tag), EXIF_TRANSFORMS[tag]
    assert np.array_equal(transform.apply(stored[None])[0], GREY)
    assert np.array_equal(transform.invert().apply(GREY[None])[0], stored)


@pytest.mark.parametrize("axis_code", AXIS_CODES)
def test_slicer_mask_follows_its_reordered_image(tmp_path, axis_code):
    image = save_itk(tmp_path / "a", GREY, "nii.gz", axis_code)
    assert (
        assert_reads_as_expected(image, save_slicer(tmp_path / "m", MASK, axis_code)).frame.spacing == SPACING
    )


def test_dcm2niix_image_is_upright_and_a_mask_on_its_grid_follows_it(tmp_path):
    image = save_dcm2niix(tmp_path / "a", GREY)
    assert_reads_as_expected(image, save_image(tmp_path / "m.png", MASK))
    drawn_in_viewer = sitk.GetImageFromArray(WHITE_MASK[None, ::-1])
    drawn_in_viewer.CopyInformation(sitk.ReadImage(image))
    sitk.WriteImage(drawn_in_viewer, tmp_path / "m.nrrd")
    assert_reads_as_expected(image, tmp_path / "m.nrrd")


@pytest.mark.parametrize("name", AMBIGUOUS_ORIENTATIONS)
def test_array_without_geometry_requires_an_orientation(tmp_path, name):
    write = IMAGE_WRITERS[name][0]
    image, mask = write(tmp_path / "a", GREY), write(tmp_path / "m", WHITE_MASK)
    with pytest.raises(InputError, match=r"(?s)which axis is depth.*`orientation`: rows_first"):
        read_frames(image)
    assert_reads_as_expected(image, mask, AMBIGUOUS_ORIENTATIONS[name])
    assert np.array_equal(read_frames(image, orientation=AMBIGUOUS_ORIENTATIONS[name])[0].pixels, GREY)


@pytest.mark.parametrize("orientation", [word for word in ORIENTATIONS if "first" in word])
def test_stated_orientation_applies_to_files_and_arrays(tmp_path, orientation):
    def store_array(values):
        values = values[:: -1 if "bottom_up" in orientation else 1, :: -1 if "mirrored" in orientation else 1]
        return values.T if orientation.startswith("columns") else values

    image, mask = save_nibabel(tmp_path / "a", store_array(GREY)), store_array(WHITE_MASK)
    from_files = load_sample(Sample(image, mask=save_nibabel(tmp_path / "m", mask), orientation=orientation))
    (from_arrays,) = load_annotated_frames(store_array(GREY), mask, orientation=orientation)
    for loaded in (from_files, from_arrays):
        assert np.array_equal(loaded.frame.pixels, GREY) and np.array_equal(loaded.mask, MASK)


def test_array_mask_on_a_volume_with_a_stated_axis_order_is_oriented_by_its_shape(tmp_path):
    image = save_nibabel(tmp_path / "a", GREY, columns_first=True)
    for mask in (MASK, MASK.T):
        assert_reads_as_expected(image, mask, "columns_first")
    image = save_nibabel(tmp_path / "a", GREY[:, :72], columns_first=True)
    with pytest.raises(InputError, match="does not record how it lies"):
        load_annotated_frames(image, MASK[:, :72].T, orientation="columns_first")


def test_unknown_orientation_is_refused(tmp_path):
    for image in (GREY, save_image(tmp_path / "a.png", GREY)):
        with pytest.raises(InputError, match=r"(?s)orientation is 'up'.*rows_first"):
            load_annotated_frames(image, orientation="up")


@pytest.mark.parametrize("columns_first", [False, True])
def test_mask_without_geometry_is_oriented_by_its_shape_unless_square(tmp_path, columns_first):
    image = save_image(tmp_path / "a.png", GREY)
    assert_reads_as_expected(image, save_nibabel(tmp_path / "m", WHITE_MASK, columns_first))
    image = save_image(tmp_path / "a.png", GREY[:, :72])
    mask = save_nibabel(tmp_path / "m", WHITE_MASK[:, :72], columns_first)
    with pytest.raises(InputError, match=r"(?s)does not record how it lies.*rows_first"):
        load_annotated_frames(image, mask)
    orientation = "columns_first" if columns_first else "rows_first"
    assert_reads_as_expected(image, mask, orientation, GREY[:, :72], MASK[:, :72])


def test_mask_that_lost_the_header_of_its_flipped_image_is_refused(tmp_path):
    image = save_itk(tmp_path / "a", GREY, "nii.gz", "RAS")
    mask = save_itk(tmp_path / "m", WHITE_MASK[::-1, ::-1], "nrrd", spacing=(1, 1))
    with pytest.raises(InputError, match="CopyInformation"):
        load_annotated_frames(image, mask)


def test_flipped_image_with_an_offset_origin_is_refused(tmp_path):
    affine = np.diag([0.125, 0.25, 1, 1])
    affine[:2, 3] = 40, 70
    with pytest.raises(InputError, match="which axis is depth"):
        read_frames(save_nibabel(tmp_path / "a", GREY, True, affine))


def test_nibabel_canonical_reorientation_is_inverted(tmp_path):
    image, mask = (save_itk(tmp_path / n, v, "nii.gz") for n, v in (("a", GREY), ("m", WHITE_MASK)))
    for path in (image, mask):
        nibabel.save(nibabel.as_closest_canonical(nibabel.load(path)), path)
        assert_reads_as_expected(image, mask)


@pytest.mark.parametrize("tag", range(2, 9))
@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
def test_untagged_mask_on_exif_image_needs_its_shape_or_an_orientation(tmp_path, suffix, tag):
    image = save_raster(tmp_path / "a", GREY, suffix, tag)
    masks = {
        "mask_as_stored": save_raster(tmp_path / "stored", WHITE_MASK, "png", tag, is_tagged=False),
        "mask_as_displayed": save_image(tmp_path / "displayed.png", WHITE_MASK),
    }
    for orientation, mask in masks.items():
        assert_reads_as_expected(image, mask, orientation)
        if tag > 4:
            assert_reads_as_expected(image, mask)
        else:
            with pytest.raises(InputError, match=rf"(?s)EXIF orientation {tag}.*mask_as_stored"):
                load_annotated_frames(image, mask)


def test_polygon_on_exif_image_needs_an_orientation(tmp_path):
    image, box = save_raster(tmp_path / "a", GREY, "jpg", 3), (((0, 0), (9, 0), (9, 4), (0, 4)),)
    with pytest.raises(InputError, match="EXIF orientation 3"):
        load_sample(Sample(image, mask=box))
    assert load_sample(Sample(image, mask=box, orientation="mask_as_stored")).mask[-5:, -10:].all()
    assert load_sample(Sample(image, mask=box, orientation="mask_as_displayed")).mask[:5, :10].all()


def test_mask_with_the_axes_of_its_dicom_image_is_read_voxel_for_voxel(tmp_path):
    grey, mask = GREY[:, :72], MASK[:, :72]
    image = save_dicom_image(tmp_path / "a", grey, ImageOrientationPatient=[0, 1, 0, 1, 0, 0])
    volume = sitk.GetImageFromArray(mask[None].astype(np.uint8))
    volume.SetDirection((0, 1, 0, 1, 0, 0, 0, 0, -1))
    sitk.WriteImage(volume, tmp_path / "m.nrrd")
    assert_reads_as_expected(image, tmp_path / "m.nrrd", "", grey, mask)


@pytest.mark.parametrize(("image_code", "mask_code"), [("LPS", "LPI"), ("LPI", "LPS"), ("RAI", "RAI")])
def test_mask_planes_stay_with_their_frames(tmp_path, image_code, mask_code):
    planes = np.stack([np.roll(WHITE_MASK, shift, 1) for shift in range(3)])
    image = save_itk(tmp_path / "a", planes, "nii.gz", image_code)
    frames = load_annotated_frames(image, save_itk(tmp_path / "m", planes, "nrrd", mask_code))
    assert [np.array_equal(entry.mask, entry.frame.pixels > 0) for entry in frames] == [True] * 3


@pytest.mark.parametrize(("code", "values"), [("MFA", GREY), ("MNA", GREY[::-1])])
def test_plus_toolkit_orientation_is_applied(tmp_path, code, values):
    path = save_nrrd(tmp_path / "a.igs.nrrd", values, f"ultrasound image orientation:={code}")
    assert np.array_equal(read_frames(path)[0].pixels, GREY)


@pytest.mark.parametrize("transform", EXIF_TRANSFORMS.values())
def test_point_transform_equals_array_transform(transform):
    indices = np.arange(12).reshape(1, 3, 4)
    for point in np.ndindex(3, 4):
        assert transform.apply(indices)[0][transform.apply_to_point(point, (3, 4))] == indices[0][point]
