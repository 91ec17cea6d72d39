"""The NIfTI, NRRD and MHA parsers, with ITK as the reference."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from rcaf_monai import InputError, read_frames
from rcaf_monai.imaging.io.volume import SUFFIXES, read_volume_header
from tests.data.samples import make_speckle
from tests.imaging.encodings import build_itk_image, save_nrrd

VALUES = np.arange(2 * 4 * 5).reshape(2, 4, 5)


def assert_matches_itk(path):
    expected, header = sitk.ReadImage(path), read_volume_header(path)
    dimension = expected.GetDimension()
    assert header.size[:dimension] == expected.GetSize()
    assert header.component_count == expected.GetNumberOfComponentsPerPixel()
    assert np.array_equal(header.read_voxels().ravel(), sitk.GetArrayFromImage(expected).ravel())
    assert header.grid.spacing[:dimension] == pytest.approx(expected.GetSpacing())
    assert header.grid.origin[:dimension] == pytest.approx(expected.GetOrigin())
    directions = header.grid.directions[:dimension, :dimension].ravel()
    assert directions == pytest.approx(expected.GetDirection(), abs=1e-5)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_files_written_by_itk_are_read_as_itk_reads_them(tmp_path, suffix):
    generator = np.random.default_rng(0)
    for index, dtype in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"] * 3):
        dimension, channels = 2 + index % 2, (3,) * (index % 3 == 0)
        values = generator.integers(100, size=(2, 4, 5)[-dimension:] + channels).astype(dtype)
        image = sitk.GetImageFromArray(values, isVector=bool(channels))
        angles = generator.uniform(-3, 3, 3) * (dimension == 3, dimension == 3, 1)
        image.SetDirection(Rotation.from_rotvec(angles).as_matrix()[:dimension, :dimension].ravel())
        image.SetOrigin(generator.normal(size=dimension))
        image.SetSpacing(generator.uniform(0.1, 2, dimension))
        sitk.WriteImage(image, tmp_path / f"a{suffix}", useCompression=bool(generator.integers(2)))
        assert_matches_itk(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("fields", "data"),
    [
        ("type: short\nendian: big\nencoding: raw", VALUES.astype(">i2").tobytes()),
        ("type: uchar\nencoding: ascii", " ".join(map(str, VALUES.ravel())).encode()),
        ("type: uint8\nencoding: raw\nbyte skip: -1", b"padding" + VALUES.astype("u1").tobytes()),
        ("type: uint8\nencoding: gz\nbyte skip: 2", gzip.compress(b".." + VALUES.astype("u1").tobytes())),
        ("type: uint8\nencoding: raw\nspacings: 0.1 -0.2 nan", VALUES.astype("u1").tobytes()),
        *[
            (
                f"type: uint8\nencoding: raw\nspace: {space}\nspace origin: (1,2,3)\n"
                "space directions: (0,0.1,0) (-0.2, 0, 0) (0,0,3)",
                VALUES.astype("u1").tobytes(),
            )
            for space in ("right-anterior-superior", "RAS", "scanner-xyz")
        ],
    ],
    ids=range(8),
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_nrrd_variants_are_read_as_itk_reads_them(tmp_path, fields, data, newline):
    text = f"NRRD0004\n# type: a comment\ndimension: 3\nsizes: 5 4 2\n{fields}\n\n"
    (tmp_path / "a.nrrd").write_bytes(text.replace("\n", newline).encode() + data)
    assert_matches_itk(tmp_path / "a.nrrd")


def test_nrrd_las_coordinates_are_converted_to_lps(tmp_path):
    """Only the second coordinate changes sign. SimpleITK 2.5 negates the first, so it is no reference."""
    fields = "space: left-anterior-superior\nspace origin: (1,2,3)\n"
    fields += "space directions: (0,0.1,0) (-0.2,0,0) (0,0,3)"
    text = f"NRRD0004\ndimension: 3\nsizes: 5 4 2\ntype: uint8\nencoding: raw\n{fields}\n\n"
    (tmp_path / "a.nrrd").write_bytes(text.encode() + VALUES.astype("u1").tobytes())
    grid = read_volume_header(tmp_path / "a.nrrd").grid
    assert grid.origin.tolist() == [1, -2, 3]
    assert grid.directions.T.tolist() == [[0, -1, 0], [-1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize("fields", ["", "HeaderSize = -1\n", "ElementSize = 0.1 0.2 1\nPosition = 1 2 3\n"])
def test_metaimage_variants_are_read_as_itk_reads_them(tmp_path, fields):
    (tmp_path / "a.raw").write_bytes(b"padding" * ("HeaderSize" in fields) + VALUES.astype(">u2").tobytes())
    (tmp_path / "a.mhd").write_text(
        f"NDims = 3\nDimSize = 5 4 2\nElementType = MET_USHORT\nElementByteOrderMSB = True\n{fields}"
        "ElementDataFile = a.raw"
    )
    assert_matches_itk(tmp_path / "a.mhd")


@pytest.mark.parametrize("variant", ["big_endian", "scaled", "rgb", "qform_only", "extension"])
def test_nifti_variants_are_read_as_itk_reads_them(tmp_path, variant):
    values = VALUES.T.astype("i2")
    if variant == "rgb":
        values = np.arange(120, dtype="u1").view([(channel, "u1") for channel in "RGB"]).reshape(5, 4, 2)
    header = nibabel.Nifti1Header(endianness=">" if variant == "big_endian" else "<")
    image = nibabel.Nifti1Image(values, np.diag([-0.5, 0.25, 2, 1]), header, dtype=values.dtype)
    if variant == "scaled":
        image.header.set_slope_inter(2, 3)
    if variant == "qform_only":
        image.set_qform(image.affine, 1)
        image.set_sform(None, 0)
    if variant == "extension":
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"text"))
    nibabel.save(image, tmp_path / "a.nii")
    assert_matches_itk(tmp_path / "a.nii")


def test_color_frames_on_a_list_axis_are_a_clip(tmp_path):
    frames = np.stack([make_speckle(0), make_speckle(1)])
    path = save_nrrd(tmp_path / "a.nrrd", np.stack([frames] * 3, -1), "kinds: vector domain domain list")
    assert np.array_equal([frame.pixels for frame in read_frames(path)], frames)


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
def test_corrupt_compressed_voxels_are_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    sitk.WriteImage(build_itk_image(make_speckle(0)), path, useCompression=True)
    content = bytearray(path.read_bytes())
    content[-500] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="cannot be read"):
        read_frames(path)
