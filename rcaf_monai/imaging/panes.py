"""The panes of a split screen: views that share one frame, each with its own spacing. See docs/panes.md."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import AnnotatedFrame, Box, Frame, Mask, PaneRegion
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.imaging.scan_area import Scalar, ScanArea
from rcaf_monai.imaging.seam import find_seam

MAX_OVERSHOOT_FRACTION = 0.1
"""The fraction of a mask's component, beyond a seam, below which it is an imprecise contour, not a view."""
MIN_SEAM_CHORD_FRACTION = 0.8
"""The minimum height at the seam of one contour across two panes, as a fraction of its smaller part's."""
MIN_SEAM_DICE = 0.9
"""The minimum overlap of the rows that such a contour covers on either side of the seam."""
_SEAM_CACHE: WeakKeyDictionary[Frame, int | None] = WeakKeyDictionary()
"""Segmentation, grouping and measurement each request the panes of the same frame."""


@dataclass(frozen=True, eq=False)
class Pane:
    """One view of a frame. A frame that is not a split screen is its own only pane."""

    index: int
    """Zero-based, in reading order."""
    box: Box
    """Its rows and columns in the whole frame. The boxes of a frame's panes are disjoint."""
    frame: Frame
    """The pixels of `box`, at the pane's spacing."""
    parent_shape: tuple[int, ...]
    """The rows and columns of the whole frame."""

    @property
    def number(self) -> int | None:
        """The one-based position in a split screen, for tables and messages; None for a whole frame."""
        return None if self.frame.pixels.shape == self.parent_shape else self.index + 1

    def paste(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return an array of the whole frame's shape, with `values` in `box` and zeros elsewhere.

        Args:
            values: an array of the pane's shape.
        """
        return ScanArea((self.parent_shape[0], self.parent_shape[1]), self.box).paste(values)


def find_panes(frame: Frame) -> tuple[Pane, ...]:
    """Return the panes of a frame in reading order: at least one. A pane's frame is never split again.

    Args:
        frame: an uncropped frame.
    """
    regions, shape = frame.pane_regions or _detect_regions(frame), frame.pixels.shape
    if len(regions) < 2:
        return (Pane(0, ScanArea.from_shape(shape).box, frame, shape),)
    return tuple(
        Pane(index, region.box, _crop_frame(frame, region), shape) for index, region in enumerate(regions)
    )


def split_annotated_frame(annotated: AnnotatedFrame) -> list[tuple[Pane, AnnotatedFrame]]:
    """Return each pane that the nodule mask marks, with the masks cropped to it; none for an empty mask.

    The tip of a contour that overshoots a seam is dropped. If one contour runs across two panes of one
    scale, they are aligned halves of one wide view, and the whole frame is the only pane.

    Args:
        annotated: an uncropped frame with its masks.
    """
    frame, mask, parenchyma = annotated.frame, annotated.mask, annotated.parenchyma
    if mask is None or not mask.any():
        return []
    panes = find_panes(frame)
    if len(panes) == 1:
        return [(panes[0], annotated)]
    labels = ndimage.label(mask, np.ones((3, 3)))[0]
    min_areas = MAX_OVERSHOOT_FRACTION * np.bincount(labels.ravel())
    masks = []
    for pane in panes:
        pane_labels = labels[pane.box]
        areas = np.bincount(pane_labels.ravel(), minlength=len(min_areas))
        masks.append(mask[pane.box] & (areas >= min_areas)[pane_labels])
    marked = [(pane, pane_mask) for pane, pane_mask in zip(panes, masks, strict=True) if pane_mask.any()]
    if not marked or (len(marked) == 2 and _is_one_contour(*marked[0], *marked[1])):
        region = PaneRegion(ScanArea.from_shape(mask.shape).box, frame.spacing)
        whole_frame = _crop_frame(frame, region)
        return [(Pane(0, region.box, whole_frame, mask.shape), replace(annotated, frame=whole_frame))]
    return [
        (pane, AnnotatedFrame(pane.frame, pane_mask, None if parenchyma is None else parenchyma[pane.box]))
        for pane, pane_mask in marked
    ]


def join_pane_masks(panes: Sequence[Pane], masks: Sequence[Mask]) -> Mask:
    """Return one mask of the whole frame, in which no connected component spans two panes.

    Args:
        panes: the result of `find_panes`.
        masks: a mask of each pane's shape. Its pixels that touch an earlier pane's mask are cleared.
    """
    joined = panes[0].paste(masks[0])
    for pane, mask in zip(panes[1:], masks[1:], strict=True):
        joined |= pane.paste(mask) & ~dilate_mask(joined, 3)
    return joined


def _detect_regions(frame: Frame) -> tuple[PaneRegion, ...]:
    if frame not in _SEAM_CACHE:
        _SEAM_CACHE[frame] = find_seam(frame.pixels)
    if (seam := _SEAM_CACHE[frame]) is None:
        return ()
    rows, columns = ScanArea.from_shape(frame.pixels.shape).box
    spans = slice(0, seam), slice(seam, columns.stop)
    return tuple(PaneRegion((rows, span), frame.spacing) for span in spans)


def _is_one_contour(left: Pane, left_mask: Mask, right: Pane, right_mask: Mask) -> bool:
    """Return whether two masks meet at the seam with neither a step nor a waist, as one nodule does."""
    is_adjacent = left.box[0] == right.box[0] and left.box[1].stop == right.box[1].start
    left_chord, right_chord = left_mask[:, -1], right_mask[:, 0]
    if not is_adjacent or left.frame.spacing != right.frame.spacing or not left_chord.any():
        return False
    min_height = MIN_SEAM_CHORD_FRACTION * min(left_mask.sum(0).max(), right_mask.sum(0).max())
    return bool(left_chord.sum() >= min_height) and compute_dice(left_chord, right_chord) >= MIN_SEAM_DICE


def _crop_frame(frame: Frame, region: PaneRegion) -> Frame:
    pixels = np.ascontiguousarray(frame.pixels[region.box])
    return replace(
        frame,
        pixels=pixels,
        spacing=region.spacing,
        spacing_reason="" if region.spacing else frame.spacing_reason,
        pane_regions=(PaneRegion(ScanArea.from_shape(pixels.shape).box, region.spacing),),
    )
