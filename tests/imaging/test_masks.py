import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image
from scipy import ndimage

from rcaf_monai import InputError
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.io.masks import read_mask
from tests.data.samples import SHAPE, make_nodule_mask, make_speckle, save_image

MASK = make_nodule_mask()
OTHER = np.zeros(SHAPE, bool)
OTHER[48:66, 60:88] = True
ONE = MASK.astype(np.uint8)
STILL = MaskTarget((1, *SHAPE))


def paint_mask(inside, outside, mask=MASK):
    return np.where(mask[..., None], inside, outside).astype(np.uint8)


def read_still_mask(path, segment=""):
    return read_mask(path, STILL, segment)[0]


@pytest.mark.parametrize(
    "values",
    [
        MASK,
        ONE,
        ONE * 255,
        ONE * np.uint16(65535),
        paint_mask((0, 0, 1), (0, 0, 0)),
        paint_mask((255, 0, 0), (0, 0, 0)),
        paint_mask((255, 255, 255, 255), (0, 0, 0, 255)),
        paint_mask((0, 200, 0, 100), (255, 255, 255, 0)),
        paint_mask((0, 0, 0, 255), (0, 0, 0, 0)),
        paint_mask((255, 255), (0, 255)),
    ],
)
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_single_segment_is_read_from_every_encoding(tmp_path, values, suffix):
    assert np.array_equal(read_still_mask(save_image(tmp_path / f"m.{suffix}", values)), MASK)


@pytest.mark.parametrize(
    ("indices", "palette"), [(ONE, [0, 0, 0, 128, 0, 0]), (1 - ONE, [255] * 3 + [0] * 3)]
)
def test_palette_mask_is_read(tmp_path, indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    image.save(tmp_path / "m.png")
    assert np.array_equal(read_still_mask(tmp_path / "m.png"), MASK)


@pytest.mark.parametrize("values", [ONE * 255, ONE * 100, paint_mask((255, 0, 0), (0, 0, 0))])
@pytest.mark.parametrize("quality", [40, 75, 95, 100])
def test_jpeg_ringing_is_excluded(tmp_path, values, quality):
    path = save_image(tmp_path / "m.jpg", values, quality=quality)
    Image.open(path).save(tmp_path / "m.png")
    assert np.count_nonzero(read_still_mask(path) != MASK) <= (0 if values.ndim == 2 else 0.03 * MASK.sum())
    assert np.array_equal(read_still_mask(tmp_path / "m.png"), read_still_mask(path))


def test_low_valued_jpeg_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="too faint"):
        read_still_mask(save_image(tmp_path / "m.jpg", ONE * 2))


def test_tn3k_jpeg_masks_equal_half_height_threshold(real_data):
    for path in (real_data / "tn3k-sample").glob("*-mask/*.jpg"):
        values = np.asarray(Image.open(path).convert("L"))
        assert np.array_equal(read_mask(path, MaskTarget((1, *values.shape)))[0], values > 127)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("m.png", ONE + 2 * OTHER.astype(np.uint8)),
        ("m.png", ONE + 255 * OTHER.astype(np.uint8)),
        ("m.png", paint_mask((255, 0, 0), paint_mask((0, 255, 0), (0, 0, 0), OTHER))),
        ("m.jpg", paint_mask((255, 0, 0), paint_mask((0, 255, 0), (0, 0, 0), OTHER))),
        ("m.jpg", 255 * ONE + 128 * OTHER.astype(np.uint8)),
    ],
)
def test_several_segments_require_a_segment_name(tmp_path, name, values):
    with pytest.raises(InputError, match="several segments"):
        read_still_mask(save_image(tmp_path / name, values))


def test_image_given_as_mask_is_refused(tmp_path):
    with pytest.raises(InputError, match="it is an image"):
        read_still_mask(save_image(tmp_path / "m.png", make_speckle(0)))


def test_segments_are_chosen_by_value_or_colour(tmp_path):
    labels = save_image(tmp_path / "m.png", ONE + 2 * OTHER.astype(np.uint8))
    colours = save_image(
        tmp_path / "c.png", paint_mask((255, 0, 0), paint_mask((0, 255, 0), (0, 0, 0), OTHER))
    )
    assert np.array_equal(read_still_mask(labels, "2.0"), OTHER)
    assert np.array_equal(read_still_mask(labels, "1 + 2"), MASK | OTHER)
    assert np.array_equal(read_still_mask(colours, "#FF0000"), MASK)
    with pytest.raises(InputError, match="no segment '3'; it holds 1, 2"):
        read_still_mask(labels, "3")


def test_an_inverted_mask_is_refused_unless_its_value_is_named(tmp_path):
    path = save_image(tmp_path / "m.png", 255 - 255 * ONE)
    with pytest.raises(InputError, match="inverted"):
        read_still_mask(path)
    assert np.array_equal(read_still_mask(path, "0"), MASK)


@pytest.mark.parametrize(
    ("values", "message"), [(MASK.T, "transposed"), (MASK[:50], "is 96x50 but its image is 96x72")]
)
def test_size_mismatch_is_refused(tmp_path, values, message):
    with pytest.raises(InputError, match=message):
        read_still_mask(save_image(tmp_path / "m.png", values))


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_volume_mask_is_read(tmp_path, suffix):
    sitk.WriteImage(sitk.GetImageFromArray(ONE[None].astype(np.int16)), tmp_path / f"m.{suffix}")
    assert np.array_equal(read_still_mask(tmp_path / f"m.{suffix}"), MASK)


def write_slicer_segmentation(path, layers, segments, corner=(0, 0), reference=SHAPE):
    """Write a segmentation as 3D Slicer writes it, cropped at `corner` (row, column)."""
    values = np.stack(layers, -1)[corner[0] : 68, corner[1] : 90].astype(np.uint8)
    many = len(layers) > 1
    geometry = f"-1;0;0;0;0;-1;0;0;0;0;1;0;0;0;0;1;0;{reference[1] - 1};0;{reference[0] - 1};0;0;"
    lines = [
        "NRRD0004",
        "type: unsigned char",
        f"dimension: {3 + many}",
        "space: left-posterior-superior",
        f"sizes: {f'{len(layers)} ' * many}{values.shape[1]} {values.shape[0]} 1",
        f"space directions: {'none ' * many}(1,0,0) (0,1,0) (0,0,1)",
        f"kinds: {'list ' * many}domain domain domain",
        "encoding: raw",
        f"space origin: ({corner[1]},{corner[0]},0)",
        f"Segmentation_ConversionParameters:=Reference image geometry|{geometry}|Image geometry&",
        f"Segmentation_ReferenceImageExtentOffset:={corner[1]} {corner[0]} 0",
    ]
    for number, (name, layer, value) in enumerate(segments):
        fields = {"ID": f"Segment_{number}", "Name": name, "Layer": layer, "LabelValue": value}
        lines += [f"Segment{number}_{key}:={text}" for key, text in fields.items()]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + values.tobytes())
    return path


def test_cropped_slicer_segmentation_is_padded_at_its_offset(tmp_path):
    path = write_slicer_segmentation(
        tmp_path / "m.seg.nrrd", [MASK], [("Nodule", 0, 1), ("Unused", 0, 2)], (10, 20)
    )
    assert np.array_equal(read_still_mask(path), MASK)


def test_slicer_segments_are_selected_by_name_across_layers(tmp_path):
    gland = np.roll(MASK, 5, 0)
    segments = [("Gland", 0, 1), ("Nodule 1", 1, 1), ("Cyst", 1, 2)]
    path = write_slicer_segmentation(tmp_path / "m.seg.nrrd", [gland, MASK + 2 * OTHER], segments, (4, 7))
    assert np.array_equal(read_still_mask(path, "nodule 1"), MASK)
    assert np.array_equal(read_still_mask(path, "Gland"), gland)
    assert np.array_equal(read_still_mask(path, "2"), OTHER)
    for segment, message in (
        ("", "several segments: Gland, Nodule 1, Cyst"),
        ("1", "several segments that match"),
    ):
        with pytest.raises(InputError, match=message):
            read_still_mask(path, segment)


def test_slicer_segmentation_of_another_image_is_refused(tmp_path):
    with pytest.raises(InputError, match="not drawn on an image of 96x72"):
        read_still_mask(
            write_slicer_segmentation(
                tmp_path / "m.seg.nrrd", [MASK], [("Nodule", 0, 1)], (10, 20), reference=(360, 560)
            )
        )


@pytest.mark.parametrize(("label", "rim_label"), [(1, 255), (255, 128), (128, 255)])
@pytest.mark.parametrize("nodule", [MASK, ndimage.binary_erosion(MASK, iterations=7)], ids=["large", "small"])
def test_ignore_rim_requires_a_segment(tmp_path, label, rim_label, nodule):
    values = np.where(nodule, label, rim_label * ndimage.binary_dilation(nodule, iterations=3))
    path = save_image(tmp_path / "m.png", values.astype(np.uint8))
    with pytest.raises(InputError, match=r"(?s)several segments.*segment column"):
        read_still_mask(path)
    assert np.array_equal(read_still_mask(path, str(label)), nodule)


def test_few_grey_levels_on_an_edge_are_one_segment(tmp_path):
    coverage = np.roll(np.kron(ONE, np.ones((2, 2))), (1, 1), (0, 1)).reshape(72, 2, 96, 2).mean((1, 3))
    path = save_image(tmp_path / "m.png", np.rint(255 * coverage).astype(np.uint8))
    assert np.array_equal(read_still_mask(path), coverage >= 0.5)


@pytest.mark.parametrize("values", [MASK, ONE, ONE * 255, ~MASK, 255 - ONE * 255, ONE * np.uint16(65535)])
def test_white_is_zero_tiff_mask_is_read(tmp_path, values):
    tifffile.imwrite(tmp_path / "m.tif", values, photometric="miniswhite")
    assert np.array_equal(read_still_mask(tmp_path / "m.tif"), MASK)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_inverting_palette_mask_is_read(tmp_path, suffix):
    image = Image.fromarray(ONE * 255)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(tmp_path / f"m.{suffix}")
    for segment in ("", "255", "0"):  # "0" is the displayed black
        assert np.array_equal(read_still_mask(tmp_path / f"m.{suffix}", segment), MASK)
