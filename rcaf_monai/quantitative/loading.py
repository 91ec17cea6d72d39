"""From a caller's paths or arrays to one validated frame, for `measure` and `QuantitativeFeaturesd`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rcaf_monai.data.loading import ImageInput, MaskInput, load_annotated_frames
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Mask, Pixels, Spacing
from rcaf_monai.imaging.frame_validation import MAX_OUTSIDE_FRACTION, NOISE_LEVEL, find_frame_defect
from rcaf_monai.imaging.scan_area import ScanArea


def load_nodule(
    image: ImageInput,
    mask: MaskInput,
    spacing: float | Spacing | None,
    parenchyma: MaskInput = None,
    orientation: str = "",
) -> AnnotatedFrame:
    """Load one frame with its masks, and apply the validation that every command applies.

    Args:
        image: a path, a `Frame`, or an array of shape (rows, columns) or (rows, columns, 3).
        mask: the nodule: a path, or an array of shape (rows, columns).
        spacing: mm between pixels, as one number or (rows, columns). It overrides the file's.
        parenchyma: the reference tissue, given like `mask`. A boolean array is used as it is, so it may be
            the inverse of `mask`.
        orientation: empty, or one of `ORIENTATIONS`.
    """
    name = Path(image).name if isinstance(image, str | Path) else "the frame"
    nodule, *other_frames = load_annotated_frames(image, mask, spacing, orientation=orientation)
    if other_frames:
        raise InputError(f"{name} is a clip.", "Give one of its frames, from `read_frames`.")
    if nodule.mask is None:
        raise InputError(f"the mask of {name} is empty.", "Give a mask that marks the nodule.")
    frame = nodule.frame
    # Finding the scan area takes longer than measuring a small nodule, so it is done only if it can matter.
    needs_scan_area = _may_cover_background(frame.pixels, nodule.mask) or find_frame_defect(
        frame, nodule.mask, ScanArea.from_shape(frame.pixels.shape)
    )
    if needs_scan_area and (defect := find_frame_defect(frame, nodule.mask)):
        raise defect.to_error(name)
    if parenchyma is None:
        return nodule
    verbatim_type = (np.dtype(bool), frame.pixels.shape, "")
    if (
        isinstance(parenchyma, np.ndarray)
        and (parenchyma.dtype, parenchyma.shape, orientation) == verbatim_type
    ):
        return replace(nodule, parenchyma=parenchyma)
    return load_annotated_frames(image, mask, spacing, orientation=orientation, parenchyma=parenchyma)[0]


def _may_cover_background(pixels: Pixels, mask: Mask) -> bool:
    """Return whether enough of a mask is black, or has the border's grey level, to be outside the scan."""
    border_level = np.median(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]]))
    levels = pixels[mask].astype(np.int16)
    is_background = (levels <= NOISE_LEVEL) | (np.abs(levels - int(border_level)) <= NOISE_LEVEL)
    return bool(is_background.mean() > MAX_OUTSIDE_FRACTION / 2)
