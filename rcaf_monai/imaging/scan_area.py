"""Locate the ultrasound scan in a frame, from its pixels alone.

The large, solid, textured components seed the scan. It then grows over faint and fragmented echoes, which
differ from text and icons in being blurred laterally by the beam's width. See docs/scan-area.md.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.echoes import (
    MIN_TEXT_LEVEL,
    SEED_KERNEL,
    TEXT_KERNEL,
    segment_echoes,
    segment_foreground,
    segment_glyph_edges,
    segment_seed,
)
from rcaf_monai.imaging.frame import Box, Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask, erode_mask

Scalar = TypeVar("Scalar", bound=np.generic)

MIN_WORD_SHAPE = (5, 21)
"""The minimum rows and columns of a word; a caliper or a ruler's tick is smaller."""
MIN_SCAN_FRACTION = 0.01
"""The minimum fraction of the frame in the seed. Below it, the frame stays whole."""
MIN_BORDER_FRACTION = 0.5
"""The minimum fraction of a side of the seed's box that is tissue, if that side is the scan's border."""
MIN_LAYER_HEIGHT = 5
"""The minimum number of full-width rows beyond a straight edge of the seed that form a tissue layer."""
MAX_GAP_FRACTIONS = (0.25, 0.08)
"""The maximum anechoic gap within a scan, as fractions of the frame's rows and columns."""


@dataclass(frozen=True, eq=False)
class ScanArea:
    """The location of the scan in a frame of `shape` (rows, columns)."""

    shape: tuple[int, int]
    box: Box
    """The rows and columns that hold the scan."""
    blank: Mask | None = None
    """The pixels of the box that are not scan, such as the corners beside a sector."""

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "ScanArea":
        """Return the area that covers a whole frame.

        Args:
            shape: starts with the frame's rows and columns.
        """
        return cls((shape[0], shape[1]), (slice(0, shape[0]), slice(0, shape[1])))

    def crop(self, pixels: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return a copy of the box, with zeros at `blank`.

        Args:
            pixels: an array of the frame's shape.
        """
        scan = pixels[self.box].copy()
        if self.blank is not None:
            scan[self.blank] = 0
        return scan

    def crop_mask(self, mask: Mask) -> Mask:
        """Return a copy of the box, without applying `blank`.

        Args:
            mask: a mask of the frame's shape.
        """
        return mask[self.box].copy()

    def paste(self, mask: NDArray[Scalar]) -> NDArray[Scalar]:
        """Return an array of the frame's shape, with `mask` in the box and zeros elsewhere.

        Args:
            mask: an array of the box's shape.
        """
        frame_mask = np.zeros(self.shape, mask.dtype)
        frame_mask[self.box] = mask
        return frame_mask

    def extract_margins(self, pixels: Pixels) -> Pixels:
        """Return the frame with zeros at the pixels that `crop` keeps.

        Args:
            pixels: grey levels, of the frame's shape.
        """
        return pixels - self.paste(self.crop(pixels))


def find_scan_area(pixels: Pixels) -> ScanArea:
    """Return the scan area of a frame. Text around the scan does not affect the cropped pixels.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
    """
    whole_frame = ScanArea.from_shape(pixels.shape)
    texture = np.zeros(pixels.shape, bool)
    texture[:, 1:] = pixels[:, 1:] != pixels[:, :-1]
    foreground = segment_foreground(pixels, texture)
    tissue = segment_seed(foreground, texture)
    if np.count_nonzero(tissue) < MIN_SCAN_FRACTION * pixels.size:
        return whole_frame
    box = _find_span(tissue.sum(1, dtype=np.uint16)), _find_span(tissue.sum(0, dtype=np.uint16))
    limits = _find_growth_limits(tissue, foreground, box)
    if limits != box:
        echoes = np.zeros_like(tissue)
        echoes[limits] = segment_echoes(pixels[limits], (foreground & ~tissue)[limits], texture[limits])
        tissue |= echoes
        box = _grow_box(tissue, box, limits)
    if _is_cropped(box, limits, pixels.shape):
        return replace(whole_frame, blank=_segment_captions(pixels, foreground, tissue))
    return ScanArea(whole_frame.shape, box, _segment_exterior(tissue[box]))


def _find_span(counts: NDArray[np.uint16]) -> slice:
    """Return the range of the per-line `counts` that are large enough not to be a ruler's tick."""
    indices = np.flatnonzero(counts >= 0.08 * counts.max())
    return slice(int(indices[0]), int(indices[-1]) + 1)


def _find_growth_limits(seed: Mask, foreground: Mask, box: Box) -> Box:
    """Return `box` extended to the frame's edge on each side that is not a straight border of the scan."""
    rows, columns = box
    top, bottom, left, right = (
        np.count_nonzero(lines[0] | lines[-1]) >= MIN_BORDER_FRACTION * lines.shape[1]
        for lines in (seed[box][:2], seed[box][-2:], seed[box].T[:2], seed[box].T[-2:])
    )
    # A straight edge with a further layer beyond it is an anechoic band, not a border.
    is_layer = foreground[:, columns].sum(1, dtype=np.uint16) >= 0.9 * (columns.stop - columns.start)
    top &= np.count_nonzero(is_layer[: rows.start]) < MIN_LAYER_HEIGHT
    bottom &= np.count_nonzero(is_layer[rows.stop :]) < MIN_LAYER_HEIGHT
    return (
        slice(rows.start if top else 0, rows.stop if bottom else seed.shape[0]),
        slice(columns.start if left else 0, columns.stop if right else seed.shape[1]),
    )


def _grow_box(tissue: Mask, box: Box, limits: Box) -> Box:
    """Extend `box` within `limits` over the tissue that lies above, below or beside it."""
    row_gap, column_gap = np.multiply(MAX_GAP_FRACTIONS, tissue.shape)
    rows, columns = box
    while True:
        rows = _grow_span(np.asarray(tissue[:, columns].any(1)), rows, limits[0], row_gap)
        columns = _grow_span(np.asarray(tissue[rows].any(0)), columns, limits[1], column_gap)
        if (rows, columns) == box:
            return box
        box = rows, columns


def _grow_span(occupied: Mask, span: slice, limit: slice, max_gap: float) -> slice:
    """Extend `span` within `limit` over the `occupied` lines that are at most `max_gap` lines apart."""
    start, stop = span.start, span.stop
    for index in np.flatnonzero(occupied[: limit.stop])[::-1].tolist():
        if limit.start <= index < start <= index + max_gap:
            start = index
    for index in np.flatnonzero(occupied[: limit.stop]).tolist():
        if stop <= index <= stop + max_gap:
            stop = index + 1
    return slice(start, stop)


def _is_cropped(box: Box, limits: Box, shape: tuple[int, ...]) -> bool:
    """Return whether the scan starts at the top of the frame, with no evidence of a margin beside it."""
    rows, columns = box
    in_corner = rows.start == 0 and (columns.start == 0 or columns.stop == shape[1])
    fills_width = rows.start <= 0.05 * shape[0] and columns.stop - columns.start >= 0.94 * shape[1]
    fades_laterally = rows.start <= 0.02 * shape[0] and limits[1] == slice(0, shape[1])
    return in_corner or fills_width or fades_laterally


def _segment_captions(pixels: Pixels, foreground: Mask, tissue: Mask) -> Mask | None:
    """Return the text outside the tissue of a cropped frame, with its surroundings; None without any."""
    exterior = _segment_exterior(tissue)
    text = exterior & foreground & (pixels >= MIN_TEXT_LEVEL)
    text[[0, -1]] = text[:, [0, -1]] = False  # the remains of a window's border
    if not text.any():
        return None
    text &= dilate_mask(segment_glyph_edges(pixels), 3) & ~dilate_mask(tissue, TEXT_KERNEL)
    lines = dilate_mask(text, (1, TEXT_KERNEL))
    min_height, min_width = MIN_WORD_SHAPE
    captions = erode_mask(lines, (min_height, min_width + TEXT_KERNEL - 1))
    # In rows without tissue one glyph suffices, and whole rows are blanked to hide the caption's length.
    captions[erode_mask(lines, (min_height, 1)).any(1) & ~tissue.any(1)] = True
    if not captions.any():
        return None
    return dilate_mask(captions, (TEXT_KERNEL + min_height - 1, min_width + 2 * TEXT_KERNEL)) & exterior


def _segment_exterior(tissue: Mask) -> Mask:
    """Return the complement of the tissue's orthogonal convex hull, which encloses cysts and shadows."""
    column_count = tissue.shape[1]
    has_tissue = tissue.any(1)
    margins = []
    for side in (tissue, tissue[:, ::-1]):
        gaps = np.where(has_tissue, side.argmax(1) - SEED_KERNEL // 2, column_count).astype(np.int16)
        margins.append(
            np.maximum(np.minimum.accumulate(gaps), np.minimum.accumulate(gaps[::-1])[::-1])[:, None]
        )
    columns = np.arange(column_count, dtype=np.int16)
    exterior: Mask = (columns < margins[0]) | (columns >= column_count - margins[1])
    return exterior
