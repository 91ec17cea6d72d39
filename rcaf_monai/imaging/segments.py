"""From the values of a mask file to one boolean segment. Different segments are merged only on request."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.morphology import erode_mask

MAX_SEGMENTS = 8
"""A mask with more nonzero values than this may be one segment with soft edges."""
MIN_FOREGROUND_LEVEL = 32
"""Values below this are segment numbers, never the intensity of one segment."""
CORE_SIDE = 9
"""The side in pixels of a square that fits in a segment, but not in JPEG ringing or a smoothed edge."""


def convert_to_mask(values: NDArray[Any], name: str, segment: str = "") -> Mask:
    """Return one segment, shape (frames, rows, columns).

    Args:
        values: labels, intensities or colours, shape (frames, rows, columns, channels).
        name: the mask's name, for messages.
        segment: values or `#rrggbb` colours joined by `+`; empty if there is only one segment.
    """
    if values.dtype.kind not in "buif" or not 0 <= values.min() <= values.max() < np.inf:
        raise InputError(f"{name} has negative or missing values.", "Save it with 0 as the background.")
    if values.shape[-1] > 4:
        raise InputError(f"{name} has {values.shape[-1]} channels.", "Save it with one label for each pixel.")
    mask = _select_segment(_merge_channels(values), name, segment)
    if compute_border_fraction(mask) > 0.9:
        raise InputError(
            f"{name} covers the border of the frame, so it looks inverted.",
            "Save the nodule as white on black, or name its value in the segment column.",
        )
    return mask


def compute_border_fraction(mask: Mask) -> float:
    """Return the fraction of the frames' border pixels that are set.

    Args:
        mask: shape (frames, rows, columns).
    """
    return float(np.concatenate([mask[:, 0], mask[:, -1], mask[:, :, 0], mask[:, :, -1]], axis=1).mean())


def match_segment_names(segment: str, options: Sequence[str], name: str, listed: Sequence[str]) -> list[str]:
    """Return the options that `segment` requests, ignoring case.

    Args:
        segment: one option, or several joined by `+`.
        options: the accepted names.
        name: the mask's name, for messages.
        listed: the names to list in the error if there is no match.
    """
    options_by_text = {option.strip().casefold(): option for option in options}
    texts = [segment] if segment.casefold() in options_by_text else segment.split("+")
    requested = [re.sub(r"^(\d+)[.,]0+$", r"\1", text.strip().casefold()) for text in texts]
    if all(text in options_by_text for text in requested):
        return [options_by_text[text] for text in requested]
    listing = ", ".join(listed[:MAX_SEGMENTS]) + (", ..." if len(listed) > MAX_SEGMENTS else "")
    raise InputError(
        f"{name} has no segment {segment!r}; it holds {listing}."
        if segment
        else f"{name} holds several segments: {listing}.",
        "Name the nodule's in the segment column of the manifest, or save it in a separate mask.",
    )


def _merge_channels(values: NDArray[Any]) -> NDArray[Any]:
    """Apply alpha to the colours, and reduce equal channels to one."""
    if values.shape[-1] in (2, 4):
        values, alpha = values[..., :-1], values[..., -1:]
        if alpha.min() == 0 < alpha.max():  # a transparent layer, on which the segment may be black
            visible = values * (alpha > alpha.max() // 2)
            values = visible if visible.any() else alpha
    is_grey = all(np.array_equal(values[..., 0], values[..., index]) for index in range(1, values.shape[-1]))
    return values[..., :1] if is_grey else values


def _select_segment(values: NDArray[Any], name: str, segment: str) -> Mask:
    is_color = values.shape[-1] == 3
    labels = values.astype(np.int32) @ np.array([65536, 256, 1], np.int32) if is_color else values[..., 0]
    foreground: Mask = labels != 0
    foreground_labels = labels[foreground]
    if not foreground_labels.size or (not segment and foreground_labels.min() == foreground_labels.max()):
        return foreground
    unique_labels = np.unique(foreground_labels)
    has_many_labels = len(unique_labels) > MAX_SEGMENTS
    is_intensity = not 1 < values.max() < MIN_FOREGROUND_LEVEL
    if is_intensity and (has_many_labels or not segment):
        mask = _threshold_soft_mask(values)
        if mask is not None and (
            has_many_labels or _is_single_segment([labels == label for label in unique_labels], mask)
        ):
            return mask
    if len(unique_labels) > MIN_FOREGROUND_LEVEL and not segment:
        raise InputError(
            f"{name} has {len(unique_labels)} values: it is an image, or holds several segments with soft "
            "edges.",
            "Give a mask of the nodule alone, white on black.",
        )
    options = {f"#{label:06x}" if is_color else f"{float(label):g}": label for label in unique_labels}
    requested = match_segment_names(segment, [*options, "0"], name, listed=list(options))
    return np.isin(labels, [options.get(option, 0) for option in requested])


def _threshold_soft_mask(values: NDArray[Any]) -> Mask | None:
    """Threshold JPEG ringing or smoothed edges at half height; return None if there is a second segment."""
    height = values[..., np.argmax(values.sum((0, 1, 2), dtype=float))]
    level = float(np.median(height[height > height.max() / 2]))
    mask: Mask = height > level / 2
    color = np.median(values[mask], axis=0).astype(np.float32)
    is_other = (values.max(-1) > 0.2 * level) & (abs(values - color).max(-1) > 0.2 * level)
    return None if is_other.mean() > 0.1 or _has_core(is_other) else mask


def _is_single_segment(label_masks: Sequence[Mask], thresholded: Mask) -> bool:
    """Tell a few grey levels of one soft edge from separate labels, such as a nodule and an ignore rim."""
    cores = [mask for mask in label_masks if _has_core(mask)]
    if len(cores) > 1 or any(not thresholded[core].all() for core in cores):
        return False
    if len(label_masks) > 2:
        return not _is_rim(thresholded, np.any(label_masks, axis=0) & ~thresholded)
    return not (_is_rim(*label_masks) or _is_rim(*label_masks[::-1]))


def _is_rim(outer: Mask, inner: Mask) -> bool:
    """Return whether `outer` encloses most of `inner`, and `inner` is more than stray pixels."""
    from scipy import ndimage

    enclosed = np.array([ndimage.binary_fill_holes(plane) if plane.any() else plane for plane in outer])
    return bool(np.count_nonzero(enclosed & inner) > max(inner.sum() / 2, outer.sum() / 20))


def _has_core(planes: Mask) -> bool:
    return any(erode_mask(plane, CORE_SIDE).any() for plane in planes if plane.any())
