"""Key-frame selection for clips.

Up to 24 evenly spaced frames are sampled. Up to 3 of them are selected, largest mask first, skipping a frame
whose mask is under half the largest or that is a near-duplicate of a selected frame.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.imaging.frame import Mask, Pixels

MAX_SAMPLED_FRAMES, MAX_KEY_FRAMES = 24, 3
_DUPLICATE_CORRELATION = 0.98


def sample_frame_indices(frame_count: int) -> list[int]:
    """Return up to `MAX_SAMPLED_FRAMES` evenly spaced zero-based indices; all of them for a short clip.

    Args:
        frame_count: the length of the clip.
    """
    sample_count = min(frame_count, MAX_SAMPLED_FRAMES)
    return [int((step + 0.5) * frame_count / sample_count) for step in range(sample_count)]


def select_key_frames(scans: Sequence[Pixels], masks: Sequence[Mask]) -> list[int]:
    """Return the sorted indices of the key frames. A frame with an empty mask is never selected.

    Args:
        scans: the sampled frames, cropped to their scan areas.
        masks: the nodule mask of each frame.
    """
    areas = np.array([np.count_nonzero(mask) for mask in masks])
    thumbnails: dict[int, NDArray[np.float64]] = {}
    for index in np.argsort(-areas, kind="stable").tolist():
        if len(thumbnails) == MAX_KEY_FRAMES or not areas[index] or areas[index] < areas.max() / 2:
            break
        thumbnail = _compute_thumbnail(scans[index])
        if all(thumbnail @ selected < _DUPLICATE_CORRELATION for selected in thumbnails.values()):
            thumbnails[index] = thumbnail
    return sorted(thumbnails)


def _compute_thumbnail(pixels: Pixels) -> NDArray[np.float64]:
    """Downsample to average out speckle, and normalise so that a dot product is a correlation."""
    thumbnail = np.asarray(Image.fromarray(pixels).resize((32, 32), Image.Resampling.BOX), np.float64).ravel()
    thumbnail -= thumbnail.mean()
    return thumbnail / (np.linalg.norm(thumbnail) or 1)
