from fractions import Fraction

import av
import numpy as np
import pytest
from pydicom import uid

from rcaf_monai import InputError, read_frames
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.loading import load_annotated_frames, load_sample
from rcaf_monai.imaging import limits
from rcaf_monai.imaging.frame import DOPPLER_REASON
from rcaf_monai.imaging.io import video
from rcaf_monai.imaging.io.mask_writer import write_mask
from rcaf_monai.imaging.io.readers import open_clip
from tests.data.samples import (
    SHAPE,
    add_color_flow,
    build_dicom,
    make_nodule_mask,
    make_speckle,
    save_dicom,
    save_image,
)
from tests.imaging.videos import FULL_RANGE, LIMITED_RANGE, save_video, save_video_dicom

FRAMES = [np.roll(make_speckle(0), 3 * index, axis=1) for index in range(14)]
MASK = make_nodule_mask()


def identify_frames(frames):
    """Return the index in `FRAMES` that each decoded frame reproduces, or None."""
    errors = [[abs(frame.pixels.astype(int) - expected).mean() for expected in FRAMES] for frame in frames]
    return [int(np.argmin(row)) if min(row) < 2.5 else None for row in errors]


@pytest.mark.parametrize(
    ("name", "codec", "color_range"),
    [
        ("a.mp4", "libx264", 0),
        ("a.MOV", "libx265", 0),
        ("a.avi", "libx264", 0),
        ("a.avi", "mpeg4", 0),
        ("a.avi", "mjpeg", FULL_RANGE),
        ("a.avi", "rawvideo", 0),
        ("a.mpg", "mpeg2video", 0),
        ("a.wmv", "mpeg4", 0),
    ],
)
def test_frames_are_numbered_in_display_order(tmp_path, name, codec, color_range):
    clip = open_clip(save_video(tmp_path / name, FRAMES, codec, color_range=color_range))
    assert (clip.length, clip.shape) == (len(FRAMES), SHAPE)
    indices = [*range(len(FRAMES)), 7, 7, 2, 13]
    assert identify_frames(clip.decode(indices)) == indices


def test_variable_frame_rate_adds_no_frames(tmp_path):
    path = save_video(tmp_path / "a.mp4", FRAMES[:5], times=[0, 1, 9, 10, 40])
    assert identify_frames(read_frames(path)) == [0, 1, 2, 3, 4]


def test_frames_trimmed_by_an_edit_list_are_not_counted(tmp_path):
    path = save_video(tmp_path / "a.mp4", FRAMES, times=range(-3, len(FRAMES) - 3))
    assert identify_frames(read_frames(path)) == list(range(3, len(FRAMES)))


def test_decoding_stops_at_the_last_requested_frame(tmp_path, monkeypatch):
    clip, positions = open_clip(save_video(tmp_path / "a.mp4", FRAMES)), []
    decode_next_frame = video._decode_next_frame
    monkeypatch.setattr(
        video, "_decode_next_frame", lambda *a: positions.append(a[2]) or decode_next_frame(*a)
    )
    assert identify_frames(clip.decode([1, 3])) == [1, 3]
    assert positions == [0, 1, 2, 3]


@pytest.mark.parametrize("color_range", [0, LIMITED_RANGE, FULL_RANGE])
def test_lossless_video_reproduces_grey_levels(tmp_path, color_range):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (16, 1))
    path = save_video(tmp_path / "a.mp4", [ramp], color_range=color_range, options={"qp": "0"})
    (frame,) = read_frames(path)
    errors = frame.pixels.astype(int) - ramp
    assert abs(errors).max() <= (color_range != FULL_RANGE) and abs(errors.mean()) < 0.05
    assert (frame.pixels.min(), frame.pixels.max(), frame.spacing) == (0, 255, None)


def test_colour_flow_in_a_video_is_rejected(tmp_path):
    frames = read_frames(save_video(tmp_path / "a.mp4", [FRAMES[0], add_color_flow(FRAMES[1])]))
    assert [frame.rejection_reason for frame in frames] == ["", DOPPLER_REASON]


@pytest.mark.parametrize(
    ("matrix", "store"),
    [
        ((0, 1, -1, 0), np.rot90),  # a phone's portrait video, which players turn clockwise
        ((0, -1, 1, 0), lambda pixels: np.rot90(pixels, -1)),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
@pytest.mark.parametrize("suffix", [".png", ".nrrd"])
def test_display_matrix_is_applied_and_written_masks_align(tmp_path, matrix, store, suffix):
    path = save_video(tmp_path / "a.mp4", [store(FRAMES[0])], matrix=matrix)
    write_mask(tmp_path / f"m{suffix}", MASK, path)
    (annotated,) = load_annotated_frames(path, tmp_path / f"m{suffix}")
    assert identify_frames([annotated.frame]) == [0] and np.array_equal(annotated.mask, MASK)


def test_ambiguous_rotations_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a multiple of 90"):
        open_clip(save_video(tmp_path / "a.mp4", FRAMES[:1], matrix=(0.8, 0.6, -0.6, 0.8)))
    path = save_video(tmp_path / "b.mp4", FRAMES[:1], matrix=(-1, 0, 0, -1))
    with pytest.raises(InputError, match="either its stored or its displayed pixels"):
        load_annotated_frames(path, save_image(tmp_path / "m.png", MASK))


def test_sample_aspect_ratio_gives_the_pixel_shape(tmp_path):
    (frame,) = read_frames(save_video(tmp_path / "a.mp4", FRAMES[:1], aspect_ratio=Fraction(4, 3)))
    assert frame.pixel_aspect_ratio == pytest.approx(0.75)


def test_frame_limit_applies_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FRAMES", 5)
    with pytest.raises(InputError, match="over the limit of 5 frames"):
        open_clip(save_video(tmp_path / "a.mp4", FRAMES))


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.wmv"])
def test_truncated_video_is_refused(tmp_path, name):
    content = save_video(tmp_path / name, FRAMES).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        read_frames(tmp_path / name)


def test_video_cut_between_key_frames_is_refused(tmp_path):
    with (
        av.open(save_video(tmp_path / "a.avi", FRAMES, "mpeg4")) as source,
        av.open(tmp_path / "b.avi", "w") as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in list(source.demux())[2:-1]:
            packet.stream = stream
            output.mux(packet)
    with pytest.raises(InputError, match="does not start with a key frame"):
        read_frames(tmp_path / "b.avi")


def test_playlist_named_as_a_video_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_video(tmp_path / "a.mp4", FRAMES[:2])
    (tmp_path / "b.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    with pytest.raises(InputError, match=r"b\.mp4 cannot be read"):
        read_frames(tmp_path / "b.mp4")


@pytest.mark.parametrize(
    ("name", "codec", "syntax", "fragment_count"),
    [
        ("a.mp4", "libx264", uid.MPEG4HP41, 1),
        ("a.ts", "libx264", uid.MPEG4HP41F, 3),
        ("a.h264", "libx264", uid.MPEG4HP41, 1),
        ("a.mp4", "libx265", uid.HEVCMP51, 1),
        ("a.m2v", "mpeg2video", uid.MPEG2MPML, 1),
        ("a.mpg", "mpeg2video", uid.MPEG2MPHL, 1),
    ],
)
def test_dicom_video_has_its_frames_and_spacing(tmp_path, name, codec, syntax, fragment_count):
    stream = save_video(tmp_path / name, FRAMES, codec)
    path = save_video_dicom(tmp_path / "IM1", stream, FRAMES, syntax, fragment_count, PixelSpacing=[0.3, 0.3])
    assert identify_frames(read_frames(path)) == list(range(len(FRAMES)))
    annotated = load_sample(Sample(path, frame=9, mask=save_image(tmp_path / "m.png", MASK)))
    assert identify_frames([annotated.frame]) == [8] and annotated.frame.spacing == (0.3, 0.3)


def test_dicom_video_must_agree_with_its_header(tmp_path):
    stream = save_video(tmp_path / "a.mp4", FRAMES[:3])
    with pytest.raises(InputError, match="declares 4 frames of 96x72, but its video stream has 3 of 96x72"):
        read_frames(save_video_dicom(tmp_path / "a.dcm", stream, FRAMES[:4]))
    stream = save_video(tmp_path / "b.mp4", FRAMES[:2], matrix=(-1, 0, 0, -1))
    with pytest.raises(InputError, match="display rotation"):
        read_frames(save_video_dicom(tmp_path / "b.dcm", stream, FRAMES[:2]))


def test_video_in_a_directory_is_an_exam(tmp_path):
    save_video(tmp_path / "sweep.mp4", FRAMES[:3])
    assert [exam.patient_id for exam in open_inputs(tmp_path, masks=False).exams] == ["sweep"]


def test_without_pyav_videos_are_skipped_and_the_extra_is_named(tmp_path, monkeypatch):
    stream = save_video(tmp_path / "a.mp4", FRAMES[:2])
    paths = [stream, save_video_dicom(tmp_path / "clip", stream, FRAMES[:2])]
    save_dicom(tmp_path / "still", build_dicom(FRAMES[0]))
    monkeypatch.setattr(video, "find_spec", lambda _: None)
    for path in paths:
        with pytest.raises(InputError, match=r"rcaf-monai\[video\]"):
            read_frames(path)
    inputs = open_inputs(tmp_path, masks=False)
    assert [sample.name for exam in inputs.exams for sample in exam.samples] == ["still"]
    assert ["rcaf-monai[video]" in exclusion.reason for exclusion in inputs.skipped] == [True, True]
