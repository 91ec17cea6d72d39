"""The validation of one frame and its mask, shared by every command and both apps."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import Frame, Mask, Pixels
from rcaf_monai.imaging.morphology import erode_mask
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area

NO_NODULE_REASON = "no nodule found"
BLANK_FRAME_REASON = "it is blank, with no ultrasound echoes"
NOISE_LEVEL = 4
"""The largest difference in grey level that compression adds to a uniform region."""
TEXT_STROKE_WIDTH = 5
"""The side, in pixels, of a square that no stroke of burnt-in text fills."""
MIN_CONTENT_FRACTION = 0.005
"""The fraction of a frame that must differ from its median grey level."""
MAX_OUTSIDE_FRACTION = 0.5
"""The fraction of a mask that may lie outside the scan area."""
MIN_THICKNESS = 3
"""The side, in pixels, of the solid square that every mask must contain."""
MIN_IMAGE_SIZE = 64
"""A valid mask survives nearest-neighbour resizing of its scan to this many pixels a side, or more."""
MAX_ELONGATION = 15
"""A mask's area over its squared thickness: 1.6 for a disc, and length over width for a line."""


@dataclass(frozen=True)
class FrameDefect:
    """Why a frame cannot be scored, measured or trained on."""

    kind: Literal["rejected_frame", "invalid_mask", "no_nodule"]
    """`rejected_frame`: the pixels are not B-mode tissue, so the frame is excluded.
    `invalid_mask`: the user's mask is wrong, which is an input error.
    `no_nodule`: the mask is empty, or a segmenter's mask is degenerate."""
    reason: str
    """A lower-case clause about the frame, without a full stop."""
    fix: str

    def to_error(self, frame_name: str) -> InputError:
        """Return the defect as an error that starts with `frame_name`, such as `cohort.csv row 4: a.png`."""
        return InputError(f"{frame_name} cannot be used: {self.reason}.", self.fix)


def find_frame_defect(
    frame: Frame, mask: Mask | None = None, area: ScanArea | None = None, *, is_predicted: bool = False
) -> FrameDefect | None:
    """Validate a frame and its mask, and return the first defect, or None if both are usable.

    Args:
        frame: the uncropped frame.
        mask: the nodule, with the shape of the frame; None validates the frame alone.
        area: the region that the networks see; by default the scan area found in `frame`.
        is_predicted: whether a segmenter produced `mask`; a degenerate mask is then `no_nodule`.
    """
    if reason := frame.rejection_reason or (BLANK_FRAME_REASON if _is_blank(frame.pixels) else ""):
        return FrameDefect("rejected_frame", reason, "Give a B-mode frame that shows the nodule.")
    if mask is None:
        return None
    if mask.any():
        defect = _find_mask_defect(frame.pixels, mask, area or find_scan_area(frame.pixels))
        if defect is None or not is_predicted:
            return defect
    return FrameDefect("no_nodule", NO_NODULE_REASON, "Give a mask that covers the nodule.")


def compute_outside_fraction(mask: Mask, area: ScanArea) -> float:
    """Return the fraction of a mask's pixels that lie outside the scan area; 0 for an empty mask.

    Args:
        mask: the nodule, with the shape of the uncropped frame.
        area: the scan area of that frame.
    """
    pixel_count = int(np.count_nonzero(mask))
    return float((pixel_count - np.count_nonzero(area.crop(mask))) / max(pixel_count, 1))


def _is_blank(pixels: Pixels) -> bool:
    """Return whether a frame is uniform, or is a black or white screen with only text on it."""
    background = int(np.median(pixels[::4, ::4]))
    content = np.abs(pixels.astype(np.int16) - background) > NOISE_LEVEL
    if not NOISE_LEVEL < background < 255 - NOISE_LEVEL:
        content = erode_mask(content, TEXT_STROKE_WIDTH)
    return bool(np.count_nonzero(content) < MIN_CONTENT_FRACTION * pixels.size)


def _find_mask_defect(pixels: Pixels, mask: Mask, area: ScanArea) -> FrameDefect | None:
    from scipy import ndimage

    has_echoes = pixels[_get_bounding_box(mask, margin=TEXT_STROKE_WIDTH)].max() > NOISE_LEVEL
    outside_fraction = compute_outside_fraction(mask, area) if has_echoes else 1.0
    if outside_fraction > MAX_OUTSIDE_FRACTION:
        return FrameDefect(
            "invalid_mask",
            f"{outside_fraction:.0%} of its mask lies outside the scan area",
            "Check that the mask belongs to this image and is not flipped or shifted.",
        )
    scan_mask = area.crop_mask(mask)
    nodule = np.pad(scan_mask[_get_bounding_box(scan_mask)], 1)
    thickness = 2 * int(ndimage.distance_transform_cdt(nodule, "chessboard").max()) - 1
    min_thickness = max(MIN_THICKNESS, ceil(max(scan_mask.shape) / MIN_IMAGE_SIZE))
    pixel_count = np.count_nonzero(nodule)
    if thickness < min_thickness or pixel_count > MAX_ELONGATION * thickness**2:
        return FrameDefect(
            "invalid_mask",
            f"its mask is a dot or a line, not a filled nodule "
            f"(area {pixel_count} px, thickness {thickness} px)",
            "Fill the whole nodule in the mask, or remove this frame.",
        )
    return None


def _get_bounding_box(mask: Mask, margin: int = 0) -> tuple[slice, ...]:
    indices = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return tuple(slice(max(index[0] - margin, 0), index[-1] + margin + 1) for index in indices)
