import io

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from rcaf_monai import read_frames
from rcaf_monai.imaging.frame import DOPPLER_REASON
from rcaf_monai.imaging.io.readers import open_clip
from tests.data.samples import add_color_flow, build_dicom, make_speckle, save_dicom

GRAY = make_speckle(0)
LEVELS = GRAY.astype(int)


def read_frame(tmp_path, dataset):
    (frame,) = read_frames(save_dicom(tmp_path / "a.dcm", dataset))
    return frame


def build_window(center, width, **tags):
    return {"WindowCenter": center, "WindowWidth": width, **tags}


def build_lut_sequence(table, first_input, bits):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", [len(table), first_input, bits])
    item.add_new("LUTData", "OW", table.astype("<u2").tobytes())
    return [item]


def convert_to_ybr(rgb):
    return np.array(Image.fromarray(rgb).convert("YCbCr"))


@pytest.mark.parametrize(
    ("values", "dtype", "bits", "tags"),
    [
        (LEVELS * 4, "u2", 10, {}),
        (LEVELS * 4, "u2", 16, {}),
        (LEVELS * 4, "u2", 12, build_window(510.5, 1021)),
        (LEVELS * 4, "u2", 16, build_window([510.5, 40], [1021, 80])),
        (LEVELS * 16, "u2", 12, build_window(0, 0)),
        (LEVELS * 16, "u2", 12, build_window(None, None)),
        (LEVELS + 900, "u2", 12, build_window(1027.5, 255, VOILUTFunction="LINEAR_EXACT")),
        (LEVELS * 2, "u2", 16, build_window(-872, 256, RescaleSlope=0.5, RescaleIntercept=-1000)),
        (LEVELS + 1024, "u2", 16, {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        (LEVELS * 16, "u2", 16, {"RescaleSlope": 1, "RescaleIntercept": 0}),
        (4095 - LEVELS * 16, "u2", 12, {"RescaleSlope": -1, "RescaleIntercept": 4095}),
        (LEVELS + 300, "u2", 12, {"VOILUTSequence": build_lut_sequence(np.arange(256) * 16, 300, 12)}),
        (LEVELS + 300, "u2", 12, {"ModalityLUTSequence": build_lut_sequence(np.arange(256) * 257, 300, 16)}),
        (LEVELS, "i2", 16, {}),
        (LEVELS * 128, "i2", 16, {}),
        (LEVELS - 128, "i1", 8, {}),
        (LEVELS * 16 - 2048, "i2", 12, {}),
        (LEVELS * 16 - 2048, "i2", 16, {}),
        (LEVELS * 256 - 32768, "i2", 16, {}),
        (LEVELS - 1000, "i2", 16, build_window(-872, 256)),
        (LEVELS, "u1", 8, build_window(127, 254)),
    ],
)
def test_modality_and_voi_transforms_recover_gray_levels(tmp_path, values, dtype, bits, tags):
    frame = read_frame(tmp_path, build_dicom(values.astype(dtype), bits=bits, **tags))
    assert np.array_equal(frame.pixels, GRAY)


def test_window_follows_standard_formula_and_precedes_inversion(tmp_path):
    dataset = build_dicom(GRAY * np.uint16(16), "MONOCHROME1", 12, **build_window(1800, 1000))
    windowed = (((LEVELS * 16 - 1799.5) / 999 + 0.5) * 255).clip(0, 255)  # PS3.3 C.11.2.1.2.1
    assert abs(read_frame(tmp_path, dataset).pixels - (255 - windowed)).max() <= 0.5


def test_negative_undershoot_is_clipped_to_black(tmp_path):
    values = LEVELS.astype("i2")
    values[:9] = -3
    assert np.array_equal(read_frame(tmp_path, build_dicom(values, bits=16)).pixels, values.clip(0))


def test_frames_of_clip_have_one_scale_in_any_order(tmp_path):
    values = np.stack([LEVELS * 16 + 7, LEVELS]).astype("u2")
    path = save_dicom(tmp_path / "a.dcm", build_dicom(values, bits=16))
    assert np.array_equal([frame.pixels for frame in read_frames(path)], [GRAY, GRAY // 16])
    assert np.array_equal(next(open_clip(path).decode([1])).pixels, GRAY // 16)


@pytest.mark.parametrize("gray", [GRAY, GRAY // 4, np.pad(GRAY, 60)], ids=["bright", "dark", "margins"])
@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("is_ybr", [False, True])
def test_gray_levels_are_independent_of_color_space_in_header(tmp_path, gray, photometric, is_ybr):
    values = np.dstack([gray, *[np.full_like(gray, 128) if is_ybr else gray] * 2])
    frame = read_frame(tmp_path, build_dicom(values, photometric))
    assert np.array_equal(frame.pixels, gray)
    assert frame.rejection_reason == ""


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL"])
def test_doppler_is_detected_under_either_color_space_header(tmp_path, photometric):
    for values in (add_color_flow(GRAY), convert_to_ybr(add_color_flow(GRAY))):
        frame = read_frame(tmp_path, build_dicom(values, photometric))
        assert frame.rejection_reason == DOPPLER_REASON
        assert abs(frame.pixels[:20] - LEVELS[:20]).max() <= 1


def test_ycbcr_jpeg_without_jfif_marker_under_rgb_header_gives_its_luminance(tmp_path):
    rgb = np.dstack([GRAY // 4] * 3)
    Image.fromarray(rgb).save(buffer := io.BytesIO(), "JPEG", quality=95)
    stream = buffer.getvalue()
    dataset = build_dicom(
        rgb, "RGB", PixelData=encapsulate([stream[:2] + stream[stream.index(b"\xff\xdb") :]])
    )
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    assert np.array_equal(read_frame(tmp_path, dataset).pixels, Image.open(buffer).convert("L"))
