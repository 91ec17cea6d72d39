"""Decoding of video files, and of the video streams in DICOM, through PyAV (the extra `video`)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.color import convert_to_frame
from rcaf_monai.imaging.frame import Clip, Frame, Pixels
from rcaf_monai.imaging.geometry import EXIF_TRANSFORMS, ImageGeometry, Transform
from rcaf_monai.imaging.io.file_cache import cache_by_file
from rcaf_monai.imaging.limits import MAX_SIDE, check_size

if TYPE_CHECKING:
    import av

SUFFIXES = (".mp4", ".m4v", ".avi", ".mov", ".mpg", ".mpeg", ".wmv")
DEMUXERS = "mov,avi,asf,mpeg,mpegts,mpegvideo,m4v,h264,hevc"
"""FFmpeg selects a demuxer by content. These exclude playlists, which would open other files and URLs, and
Matroska, whose demuxer does not report a truncated file."""
_TIMESTAMPED_DEMUXERS = ("mov", "mpegts")
_DECODER_OPTIONS = {"max_pixels": str(MAX_SIDE**2), "err_detect": "explode"}
_EXPORT_FIX = "Export the clip again, or export its frames as PNG."


@dataclass(frozen=True)
class VideoIndex:
    """The properties of a video stream."""

    timestamps: tuple[int | None, ...]
    """The presentation time of each frame in display order, or None where the container has none."""
    shape: tuple[int, int]
    """Stored rows and columns."""
    exif_orientation: int
    """The EXIF orientation that equals the stream's display matrix."""
    pixel_aspect_ratio: float
    """Stored pixel height divided by pixel width."""


def is_video(path: Path) -> bool:
    """Return whether a file has the extension of a video container.

    Args:
        path: any path.
    """
    return path.suffix.lower() in SUFFIXES


def find_missing_decoder(name: str) -> InputError | None:
    """Return the error for a video if PyAV is not installed, or None.

    Args:
        name: how the message refers to the file.
    """
    if find_spec("av"):
        return None
    return InputError(
        f"{name} is a video, which needs the extra `video`.", "Install it: pip install 'rcaf-monai[video]'."
    )


def open_video(path: Path) -> Clip:
    """Index a video file. Its frames are rotated as a player displays them.

    Args:
        path: the file.
    """
    if error := find_missing_decoder(path.name):
        raise error
    index = _read_file_index(path)
    transform = EXIF_TRANSFORMS[index.exif_orientation]
    height, width = transform.permute_pair((index.pixel_aspect_ratio, 1.0))

    def decode_frames(indices: Sequence[int]) -> Iterator[Frame]:
        for values in decode_video(lambda: path.open("rb"), index, indices, path.name):
            frame = convert_to_frame(transform.apply(values[None])[0], path.name)
            yield replace(frame, spacing_reason="a video has no spacing", pixel_aspect_ratio=height / width)

    geometry = ImageGeometry(transform, exif_orientation=index.exif_orientation)
    return Clip(len(index.timestamps), transform.permute_pair(index.shape), decode_frames, geometry)


def read_video_index(open_file: Callable[[], BinaryIO], name: str) -> VideoIndex:
    """Count the frames of a stream from its packets, and decode only the first.

    Args:
        open_file: opens the container or the elementary stream.
        name: the file name, for messages.
    """
    with _open_stream(open_file, name) as (container, stream):
        shape, ratio = (stream.codec_context.height, stream.codec_context.width), stream.sample_aspect_ratio
        timestamps: list[int | None] = []
        check_size(name, *shape)
        for position, packet in enumerate(container.demux(stream)):
            if packet.is_corrupt:
                raise InputError(f"{name} is truncated or damaged.", "Copy or export it again.")
            if position == 0 and not packet.is_keyframe:
                raise InputError(f"{name} does not start with a key frame.", _EXPORT_FIX)
            if packet.size and not packet.is_discard:  # an edit list discards the frames that were trimmed
                timestamps.append(packet.pts)
                check_size(name, *shape, len(timestamps))
        known = sorted({timestamp for timestamp in timestamps if timestamp is not None})
        is_timestamped = container.format.name.split(",")[0] in _TIMESTAMPED_DEMUXERS
    timestamps = list(known) if is_timestamped and len(known) == len(timestamps) else [None] * len(timestamps)
    check_size(name, *shape, len(timestamps))
    with _open_stream(open_file, name) as (container, stream):
        first_frame = next(container.decode(stream), None)
        if first_frame is None:
            raise InputError(f"{name} has no frame that can be decoded.", _EXPORT_FIX)
        orientation = _get_exif_orientation(first_frame, name)
    return VideoIndex(tuple(timestamps), shape, orientation, float(1 / ratio) if ratio else 1.0)


def decode_video(
    open_file: Callable[[], BinaryIO], index: VideoIndex, indices: Sequence[int], name: str
) -> Iterator[Pixels]:
    """Yield stored frames as full-range RGB, shape (rows, columns, 3).

    Frames are counted from the start of the stream, since seeking by time is not exact in every container.

    Args:
        open_file: as in `read_video_index`.
        index: the result of `read_video_index`.
        indices: zero-based frame indices. Decoding stops at the last, and restarts if they do not ascend.
        name: the file name, for messages.
    """
    from av.video.reformatter import Interpolation

    # Without these flags, FFmpeg's conversion darkens grey levels by half a level on average.
    flags = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    with ExitStack() as stack:
        position = len(index.timestamps)
        for requested_index in indices:
            if requested_index < position:
                stack.close()
                container, stream = stack.enter_context(_open_stream(open_file, name))
                frames, position = container.decode(stream), 0
            while position <= requested_index:
                frame = _decode_next_frame(frames, index, position, name)
                position += 1
            yield np.asarray(frame.to_ndarray(format="rgb24", interpolation=flags, threads=1), np.uint8)


@cache_by_file
def _read_file_index(path: Path) -> VideoIndex:
    return read_video_index(lambda: path.open("rb"), path.name)


@contextmanager
def _open_stream(
    open_file: Callable[[], BinaryIO], name: str
) -> Iterator[tuple["av.container.InputContainer", "av.VideoStream"]]:
    import av

    options = {"format_whitelist": DEMUXERS, **_DECODER_OPTIONS}
    with open_file() as file, av.open(file, "r", options=options) as container:
        is_thumbnail = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & is_thumbnail]
        if len(streams) != 1:
            raise InputError(f"{name} has {len(streams)} video streams.", "Export it with one.")
        decoder = streams[0].codec_context
        if decoder is None:
            raise InputError(f"{name} has a video codec for which there is no decoder.", _EXPORT_FIX)
        decoder.options, decoder.thread_count = dict(_DECODER_OPTIONS), 1  # files are read in parallel
        yield container, streams[0]


def _decode_next_frame(
    frames: Iterator["av.VideoFrame"], index: VideoIndex, position: int, name: str
) -> "av.VideoFrame":
    """Refuse a frame that the decoder skipped, since it would shift the numbers of all later frames."""
    frame = next(frames, None)
    if frame is None or frame.is_corrupt or index.timestamps[position] not in (None, frame.pts):
        raise InputError(f"frame {position + 1} of {name} is missing or damaged.", _EXPORT_FIX)
    if (frame.height, frame.width) != index.shape:
        raise InputError(f"{name} changes its size at frame {position + 1}.", _EXPORT_FIX)
    return frame


def _get_exif_orientation(frame: "av.VideoFrame", name: str) -> int:
    """The display matrix maps a stored (x, y) to (a x + c y, b x + d y)."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return 1
    a, b, _, c, d = np.frombuffer(bytes(side_data), np.int32)[:5].tolist()
    if a and d and not (b or c):
        transform = Transform(flip_rows=d < 0, flip_columns=a < 0)
    elif b and c and not (a or d):
        transform = Transform(transpose=True, flip_rows=b < 0, flip_columns=c < 0)
    else:
        raise InputError(f"{name} is displayed at an angle that is not a multiple of 90°.", _EXPORT_FIX)
    return next(orientation for orientation, entry in EXIF_TRANSFORMS.items() if entry == transform)
