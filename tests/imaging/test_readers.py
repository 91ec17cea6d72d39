import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, PngImagePlugin

from rcaf_monai import InputError, read_frames
from rcaf_monai.imaging.io.readers import open_clip
from tests.data.samples import make_speckle, save_image
from tests.imaging.encodings import save_nrrd

GREY = make_speckle(0)
WIDE = GREY * np.uint16(257)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [(suffix, mode) for suffix in ("png", "bmp", "tif") for mode in ("L", "RGB", "RGBA", "P")]
    + [("png", "LA")],
)
def test_lossless_images_give_the_stored_pixels(tmp_path, suffix, mode):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"a.{suffix}", dpi=(300, 300))
    (frame,) = read_frames(str(tmp_path / f"a.{suffix}"))
    assert frame.pixels.dtype == np.uint8
    assert np.array_equal(frame.pixels, GREY)
    assert (frame.spacing, frame.rejection_reason, frame.synthetic) == (None, "", False)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("values", [WIDE, WIDE.astype(">u2"), GREY * np.uint16(16), GREY.astype(np.uint16)])
def test_16_bit_values_are_scaled_to_8_bits(tmp_path, suffix, values):
    assert np.array_equal(read_frames(save_image(tmp_path / f"a.{suffix}", values))[0].pixels, GREY)


def test_a_palette_is_looked_up(tmp_path):
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(tmp_path / "a.png")
    assert np.array_equal(read_frames(tmp_path / "a.png")[0].pixels, GREY)


def test_1_bit_image_is_scaled_to_255(tmp_path):
    assert np.array_equal(read_frames(save_image(tmp_path / "a.png", GREY > 99))[0].pixels, 255 * (GREY > 99))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save_image(tmp_path / f"a.{suffix}", np.rot90(GREY), exif=exif)
    assert abs(read_frames(path)[0].pixels - GREY.astype(int)).mean() < 6


def test_tiff_pages_are_a_clip(tmp_path):
    path = save_image(
        tmp_path / "a.tif", GREY, save_all=True, append_images=[Image.fromarray(make_speckle(1))]
    )
    assert np.array_equal([frame.pixels for frame in read_frames(path)], [GREY, make_speckle(1)])


def test_synthetic_chunk_is_read(tmp_path):
    info = PngImagePlugin.PngInfo()
    info.add_text("rcaf-synthetic", "1")
    assert read_frames(save_image(tmp_path / "a.png", GREY, pnginfo=info))[0].synthetic


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize(("stored", "spacing"), [((0.1, 0.23, 1), (0.23, 0.1)), ((1, 1, 1), None)])
def test_volumes_have_rows_as_depth(tmp_path, suffix, stored, spacing):
    image = sitk.GetImageFromArray(GREY[None])
    image.SetSpacing(stored)
    sitk.WriteImage(image, tmp_path / f"a.{suffix}")
    (frame,) = read_frames(tmp_path / f"a.{suffix}")
    assert np.array_equal(frame.pixels, GREY)
    assert frame.spacing == spacing


@pytest.mark.parametrize("axes", ["RAS", "LAS", "PLS", "ARS", "PRS"])
def test_volume_reorientation_is_inverted(tmp_path, axes):
    image = sitk.GetImageFromArray(GREY[None])
    image.SetSpacing((0.125, 0.25, 1))
    sitk.WriteImage(sitk.DICOMOrient(image, axes), tmp_path / "a.nii.gz")
    (frame,) = read_frames(tmp_path / "a.nii.gz")
    assert np.array_equal(frame.pixels, GREY)
    assert frame.spacing == (0.25, 0.125)


@pytest.mark.parametrize("values", [GREY.T, GREY.T[..., None]])
def test_nibabel_file_with_the_affine_of_itk_is_columns_first(tmp_path, values):
    nibabel.save(nibabel.Nifti1Image(values, np.diag([-1, -1, 1, 1])), tmp_path / "a.nii.gz")
    assert np.array_equal(read_frames(tmp_path / "a.nii.gz")[0].pixels, GREY)


@pytest.mark.parametrize("dpi", [72, 96, 150, 300, 600])
@pytest.mark.parametrize(("source", "suffix"), [("jpg", "nrrd"), ("tif", "nii.gz"), ("bmp", "mha")])
def test_print_resolution_is_not_a_spacing(tmp_path, dpi, source, suffix):
    original = save_image(tmp_path / f"a.{source}", make_speckle(0, (240, 320)), dpi=(dpi, dpi))
    sitk.WriteImage(sitk.ReadImage(original), tmp_path / f"a.{suffix}")
    assert read_frames(tmp_path / f"a.{suffix}")[0].spacing is None


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["spacings: 0.01 0.02", 'units: "cm" "cm"'], (0.2, 0.1)),
        (["spacings: 100 0.02", 'units: "um" "centimeters"'], (0.2, 0.1)),
        (
            ["space dimension: 2", "space directions: (0.0001,0) (0,0.0002)", 'space units: "m" "m"'],
            (0.2, 0.1),
        ),
        (["spacings: 0.1 0.2", 'units: "millimeters" "mm"'], (0.2, 0.1)),
        (["spacings: 0.1 0.2", 'units: "inch" "inch"'], None),
        (["spacings: 0.01 0.01"], None),
    ],
)
def test_nrrd_units_are_converted(tmp_path, fields, expected):
    assert read_frames(save_nrrd(tmp_path / "a.nrrd", GREY, *fields))[0].spacing == pytest.approx(expected)


@pytest.mark.parametrize(("unit", "step"), [("meter", 1e-4), ("micron", 100)])
def test_nifti_units_are_converted(tmp_path, unit, step):
    image = nibabel.Nifti1Image(GREY.T, np.diag([-step, -step, 1, 1]))
    image.header.set_xyzt_units(unit)
    nibabel.save(image, tmp_path / "a.nii")
    assert read_frames(tmp_path / "a.nii")[0].spacing == (0.1, 0.1)


@pytest.mark.parametrize("frame_count", [2, 3, 4, 6])
@pytest.mark.parametrize("kinds", ["domain domain list", "list domain domain", "list domain domain domain"])
def test_nrrd_list_axis_is_a_clip(tmp_path, frame_count, kinds):
    frames = np.stack([make_speckle(seed) for seed in range(frame_count)])
    stored = np.moveaxis(frames, 0, -1) if kinds.startswith("list") else frames
    stored = stored[None] if len(kinds.split()) == 4 else stored
    path = save_nrrd(tmp_path / "a.nrrd", stored, f"kinds: {kinds}")
    assert np.array_equal([frame.pixels for frame in read_frames(path)], frames)


@pytest.mark.parametrize("kind", ["list", "vector", "RGB-color"])
def test_nrrd_color_axis_is_one_frame(tmp_path, kind):
    path = save_nrrd(tmp_path / "a.nrrd", np.dstack([GREY] * 3), f"kinds: {kind} domain domain")
    assert np.array_equal([frame.pixels for frame in read_frames(path)], [GREY])


@pytest.mark.parametrize("suffix", ["tif", "nrrd"])
def test_16_bit_clip_has_one_intensity_scale(tmp_path, suffix):
    frames, path = np.stack([WIDE, WIDE // 32]), tmp_path / f"a.{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(frames), path)
    assert np.array_equal(next(open_clip(path).decode([1])).pixels, frames[1] >> 8)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "nii", "nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.95])
def test_a_truncated_file_is_refused(tmp_path, suffix, fraction):
    path = tmp_path / f"cut.{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(GREY), path) if suffix[0] in "nm" else save_image(path, GREY)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut.{suffix}"):
        read_frames(path)


def test_oversized_image_is_refused_from_its_header(tmp_path):
    path = save_image(tmp_path / "a.png", np.zeros((2, 9000), np.uint8))
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="9000x2, over the limit of 8192"):
        read_frames(path)


def test_png_chunk_length_does_not_set_the_allocation_size(tmp_path):
    path = save_image(tmp_path / "a.png", GREY)
    content = path.read_bytes()
    start = content.index(b"IDAT")
    path.write_bytes(content[: start - 4] + b"\x7f\xff\xff\xff" + content[start : start + 100])
    tracemalloc.start()
    with pytest.raises(InputError, match="truncated"):
        read_frames(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**24


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png is missing"):
        read_frames(tmp_path / "gone.png")
