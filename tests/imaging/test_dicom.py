import gdcm
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames

from rcaf_monai import InputError, read_frames
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.imaging.io.dicom_calibration import find_spacing
from tests.data.samples import build_dicom, make_speckle, save_dicom
from tests.dicom_studies import build_region, write_undecodable_dicom

GRAY = make_speckle(0)
CLIP = np.stack([make_speckle(seed) for seed in range(3)])
RGB = np.dstack([GRAY, GRAY - 9, GRAY // 2])
RGB_AS_GRAY = np.floor(RGB @ [0.2989, 0.5870, 0.1140] + 0.5 + 1e-9)
LOSSLESS = {
    "lossless JPEG": uid.JPEGLosslessSV1,
    "JPEG-LS": uid.JPEGLSLossless,
    "JPEG 2000": uid.JPEG2000Lossless,
    "RLE": uid.RLELossless,
    "big endian": uid.ExplicitVRBigEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
}


def transcode_file(path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.GetTSType(str(syntax))))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return path


def read_pixels(path):
    return np.squeeze([frame.pixels for frame in read_frames(path)])


@pytest.mark.parametrize("syntax", LOSSLESS.values(), ids=LOSSLESS)
def test_lossless_encodings_give_the_same_pixels(tmp_path, syntax):
    sop_class = uid.UltrasoundMultiFrameImageStorage
    clip = transcode_file(save_dicom(tmp_path / "IM1", build_dicom(CLIP, SOPClassUID=sop_class)), syntax)
    color = transcode_file(save_dicom(tmp_path / "IM2", build_dicom(RGB, "RGB")), syntax)
    assert np.array_equal(read_pixels(clip), CLIP)
    assert np.array_equal(load_sample(Sample(clip, frame=3)).frame.pixels, CLIP[2])
    assert np.array_equal(read_pixels(color), RGB_AS_GRAY)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [*LOSSLESS.values(), uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit])
@pytest.mark.parametrize("fraction", [0.02, 0.1, 0.5, 0.97])
def test_truncated_file_is_refused(tmp_path, syntax, fraction):
    path = transcode_file(save_dicom(tmp_path / "cut.dcm", build_dicom(GRAY)), syntax)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.dcm"):
        read_frames(path)


@pytest.mark.parametrize(
    ("values", "photometric", "bits"),
    [
        (255 - GRAY, "MONOCHROME1", 8),
        (GRAY * np.uint16(16), "MONOCHROME2", 12),
        (4095 - GRAY * np.uint16(16), "MONOCHROME1", 12),
        (GRAY * np.uint16(257), "MONOCHROME2", 16),
        (np.dstack([GRAY, *[np.full_like(GRAY, 128)] * 2]), "YBR_FULL", 8),
    ],
)
def test_photometric_interpretations_give_same_pixels(tmp_path, values, photometric, bits):
    assert np.array_equal(
        read_pixels(save_dicom(tmp_path / "a", build_dicom(values, photometric, bits))), GRAY
    )


def test_planar_rgb_is_read(tmp_path):
    dataset = build_dicom(RGB, "RGB", PlanarConfiguration=1, PixelData=RGB.transpose(2, 0, 1).tobytes())
    assert np.array_equal(read_pixels(save_dicom(tmp_path / "a", dataset)), RGB_AS_GRAY)


@pytest.mark.parametrize(
    ("prefix", "bits", "table"),
    [
        ("", 8, np.arange(255, -1, -1, dtype="u1")),
        ("", 16, np.arange(255, -1, -1, dtype="<u2") * 256),
        ("", 16, np.arange(255, -1, -1, dtype="<u2") * 257),
        ("Segmented", 16, np.array([0, 1, 65535, 1, 255, 0], "<u2")),
    ],
)
def test_palette_is_applied(tmp_path, prefix, bits, table):
    dataset = build_dicom(255 - GRAY, "PALETTE COLOR")
    for color in ("Red", "Green", "Blue"):
        dataset.add_new(f"{color}PaletteColorLookupTableDescriptor", "US", [256, 0, bits])
        dataset.add_new(f"{prefix}{color}PaletteColorLookupTableData", "OW", table.tobytes())
    assert np.array_equal(read_pixels(save_dicom(tmp_path / "a", dataset)), GRAY)


def test_file_without_preamble_or_file_meta_is_read(tmp_path):
    dataset = build_dicom(GRAY)
    del dataset.file_meta
    dataset.save_as(tmp_path / "a", implicit_vr=True)
    assert np.array_equal(read_pixels(tmp_path / "a"), GRAY)


def test_only_requested_frame_is_decoded(tmp_path):
    dataset = build_dicom(CLIP)
    dataset.compress(uid.RLELossless)
    frames = list(generate_frames(dataset.PixelData, number_of_frames=3))
    dataset.PixelData = encapsulate([bytes(64), frames[1], bytes(64)])
    path = save_dicom(tmp_path / "a", dataset)
    assert np.array_equal(load_sample(Sample(path, frame=2)).frame.pixels, CLIP[1])
    with pytest.raises(InputError, match="cannot be read"):
        read_frames(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("compressed", [False, True])
def test_clip_with_fewer_frames_than_number_of_frames_is_refused(tmp_path, compressed):
    dataset = build_dicom(CLIP)
    if compressed:
        dataset.compress(uid.RLELossless)
    dataset.NumberOfFrames = 4
    with pytest.raises(InputError, match="truncated"):
        read_frames(save_dicom(tmp_path / "a", dataset))


@pytest.mark.parametrize(
    "tags", [{"Rows": 9000}, {"NumberOfFrames": 10_001}, {"Rows": 8000, "NumberOfFrames": 9000}]
)
def test_limits_apply_to_the_header(tmp_path, tags):
    with pytest.raises(InputError, match="over the limit"):
        read_frames(save_dicom(tmp_path / "a", build_dicom(GRAY, **tags)))


@pytest.mark.parametrize(
    ("regions", "stated", "expected"),
    [
        ([build_region()], [0.5, 0.5], (0.2, 0.1)),
        ([build_region(y=-0.02)], None, (0.2, 0.1)),
        (
            [build_region(x=0.5, units=(4, 3), kind=(2, 1)), build_region(units=(0, 0), x=9), build_region()],
            None,
            (0.2, 0.1),
        ),
        ([build_region(), build_region()], None, (0.2, 0.1)),
        ([build_region(corner=(95, 200))], None, (0.2, 0.1)),
        ([build_region(units=(0, 0))], [0.3, 0.4], (0.3, 0.4)),
        ([build_region(), build_region(x=0.02)], [0.3, 0.4], "disagree"),
        ([build_region(corner=(190, 140))], [0.3, 0.4], "rescaled"),
        ([build_region(x=0)], None, "no calibrated"),
        ([], [1, 1], "no calibrated"),
    ],
)
def test_spacing_comes_from_tissue_region_then_pixel_spacing(regions, stated, expected):
    spacing, reason = find_spacing(
        build_dicom(GRAY, SequenceOfUltrasoundRegions=regions, PixelSpacing=stated)
    )
    assert (spacing is None and expected in reason) if isinstance(expected, str) else spacing == expected


def test_color_flow_region_without_colored_pixels_is_doppler(tmp_path):
    dataset = build_dicom(GRAY, SequenceOfUltrasoundRegions=[build_region(), build_region(kind=(1, 2))])
    assert read_frames(save_dicom(tmp_path / "a", dataset))[0].rejection_reason


def summarize_file(path):
    frames = read_frames(path)
    spacing = frames[0].spacing and tuple(round(mm, 4) for mm in frames[0].spacing)
    return len(frames), frames[0].pixels.shape, spacing, bool(frames[0].rejection_reason)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("palette", (1, (350, 800), (0.2623, 0.2623), False)),
        ("ybr_color", (30, (240, 320), None, False)),
        ("rgb_color", (1, (240, 320), None, True)),
        ("jpeg2k", (1, (480, 640), None, True)),
    ],
)
def test_pydicom_examples(name, expected):
    assert summarize_file(get_testdata_file(f"examples_{name}.dcm", download=False)) == expected


def test_real_scanner_files(real_data):
    directory = real_data / "dicom"
    palette = (600, 800), (0.2623, 0.2623), False
    assert {path.stem: summarize_file(path) for path in directory.glob("*.dcm")} == {
        **dict.fromkeys(("OBXXXX1A", "OBXXXX1A_rle", "OBXXXX1A_expb"), (1, *palette)),
        "OBXXXX1A_2frame": (2, *palette),
        "JPGLosslessP14SV1_1s_1f_8b": (1, (768, 1024), (0.2548, 0.2548), False),
        **dict.fromkeys(("US1_UNCR", "US1_J2KI"), (1, (480, 640), None, True)),
        "color-px": (1, (120, 256), None, True),
    }
    assert len({read_frames(path)[0].pixels.tobytes() for path in directory.glob("OBXXXX1A*")}) == 1


@pytest.mark.slow
def test_decoder_crash_does_not_affect_next_file(real_data, tmp_path):
    intact = real_data / "dicom/JPGLosslessP14SV1_1s_1f_8b.dcm"
    damaged = bytearray(intact.read_bytes())
    damaged[damaged.index(b"\xff\xc3\x00\x0b") + 4] = 77  # the sample precision
    (tmp_path / "damaged.dcm").write_bytes(damaged)
    with pytest.raises(InputError, match=r"damaged\.dcm holds damaged JPEG"):
        read_frames(tmp_path / "damaged.dcm")
    assert read_frames(intact)[0].pixels.shape == (768, 1024)


@pytest.mark.slow
@pytest.mark.parametrize("fraction", [0.5, 0.9])
def test_truncated_lossless_jpeg_stream_in_intact_file_is_refused(tmp_path, fraction):
    dataset = dcmread(transcode_file(save_dicom(tmp_path / "a", build_dicom(GRAY)), uid.JPEGLosslessSV1))
    stream = next(generate_frames(dataset.PixelData, number_of_frames=1))
    dataset.PixelData = encapsulate([stream[: int(fraction * len(stream))]])
    with pytest.raises(InputError, match=r"cut\.dcm"):
        read_frames(save_dicom(tmp_path / "cut.dcm", dataset))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"SequenceOfUltrasoundRegions": [build_region(), build_region(kind=(2, 1))]}, "M-mode"),
        ({"SequenceOfUltrasoundRegions": [build_region(), build_region(kind=(3, 0))]}, "spectral Doppler"),
        ({"SequenceOfUltrasoundRegions": [build_region(kind=(0, 3))]}, "spectral Doppler"),
        ({"SequenceOfUltrasoundRegions": [build_region(kind=(0, 4))]}, "spectral Doppler"),
        ({"SequenceOfUltrasoundRegions": [build_region(), build_region(kind=(4, 10))]}, None),  # ECG
        ({"ImageType": ["ORIGINAL", "PRIMARY", "SMALL PARTS", "0001"]}, None),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0401"]}, None),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "GEMSSINGLEFRAME"]}, None),
        ({"ImageType": "ORIGINAL"}, None),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0003"]}, "M-mode"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0005"]}, "spectral Doppler"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0009"]}, "spectral Doppler"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0011"]}, "colour Doppler"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0020"]}, "M-mode"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0040"]}, "3D rendering"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0101"]}, "colour Doppler"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "", "0201"]}, "elastography"),
    ],
)
def test_header_mode_sets_rejection_reason(tmp_path, tags, expected):
    (frame,) = read_frames(save_dicom(tmp_path / "a", build_dicom(GRAY, **tags)))
    assert expected in frame.rejection_reason if expected else frame.rejection_reason == ""


@pytest.mark.parametrize(("stated", "expected"), [([4, 3], 4 / 3), ([1, 2], 0.5), ([0, 0], 1), (None, 1)])
def test_pixel_aspect_ratio_is_height_over_width(tmp_path, stated, expected):
    (frame,) = read_frames(save_dicom(tmp_path / "a", build_dicom(GRAY, PixelAspectRatio=stated)))
    assert frame.pixel_aspect_ratio == expected


@pytest.mark.parametrize(
    ("syntax", "tags", "expected"),
    [
        (uid.HTJ2KLossless, {}, "transfer syntax High-Throughput JPEG 2000"),
        ("1.2.840.10008.1.2.4.111", {}, "transfer syntax JPEG XL"),
        ("1.2.3.4", {}, "transfer syntax 1.2.3.4"),
        (uid.JPEGExtended12Bit, {"BitsStored": 12}, "transfer syntax JPEG Extended .* at 12 bits"),
        (uid.RLELossless, {"SOPClassUID": uid.EnhancedUSVolumeStorage}, "Enhanced US Volume"),
    ],
)
def test_unsupported_encoding_is_refused_by_name(tmp_path, syntax, tags, expected):
    with pytest.raises(InputError, match=expected):
        read_frames(write_undecodable_dicom(tmp_path / "a.dcm", syntax, **tags))
