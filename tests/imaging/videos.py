"""Small video files, and DICOM files that encapsulate them."""

from fractions import Fraction

import av
import numpy as np
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate

from tests.data.samples import build_dicom

LIMITED_RANGE, FULL_RANGE = 1, 2
ENCODER_OPTIONS = {
    "libx264": {"qp": "4", "x264-params": "keyint=6:bframes=3:b-adapt=0:scenecut=0"},
    "libx265": {"x265-params": "qp=4:keyint=6:bframes=3:log-level=none:pools=none:frame-threads=1"},
    "mpeg2video": {"bf": "2", "g": "6", "qmin": "1", "qmax": "1"},
    "mpeg4": {"bf": "2", "g": "6", "qmin": "1", "qmax": "1"},
    "mjpeg": {"qmin": "1", "qmax": "1"},
}


def build_yuv_frame(gray, color_range):
    """Encode grey levels by the formula of ITU-R BT.601, not by FFmpeg's conversion."""
    luma = gray if color_range == FULL_RANGE else np.rint(16 + gray * (219 / 255)).astype(np.uint8)
    chroma = np.full((len(gray) // 2, gray.shape[1]), 128, np.uint8)
    frame = av.VideoFrame.from_ndarray(np.vstack([luma, chroma]), "yuv420p")
    frame.color_range = color_range
    return frame


def save_video(
    path, frames, codec="libx264", *, color_range=0, times=None, matrix=None, aspect_ratio=None, options=None
):
    """`times` are in frame periods; `matrix` is the display matrix's (a, b, c, d)."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options=options or ENCODER_OPTIONS.get(codec, {}))
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "bgr24" if codec == "rawvideo" else "yuv420p"
        encoder.color_range, encoder.thread_count = color_range, 1
        if aspect_ratio:
            encoder.sample_aspect_ratio = aspect_ratio
        if matrix:
            a, b, c, d = (round(value * 2**16) for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        for values, time in zip(frames, times or range(len(frames)), strict=True):
            is_rgb = values.ndim == 3
            frame = (
                av.VideoFrame.from_ndarray(values, "rgb24")
                if is_rgb
                else build_yuv_frame(values, color_range)
            )
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def save_video_dicom(path, video_path, frames, syntax=uid.MPEG4HP41, fragment_count=1, **tags):
    dataset = build_dicom(np.stack([np.stack(frames)] * 3, -1), "RGB", **tags)
    dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
    dataset.PhotometricInterpretation = "YBR_PARTIAL_420"
    dataset.PixelData = encapsulate([video_path.read_bytes()], fragment_count, has_bot=False)
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID, dataset.preamble = syntax, bytes(128)
    dcmwrite(path, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    return path
