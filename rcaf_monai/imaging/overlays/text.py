"""Detection of text: thin, tall strokes whose lateral edges are sharper than the beam allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.imaging.overlays.calipers import Caliper
from rcaf_monai.imaging.overlays.foci import segment_foci

MIN_TEXT_CONTRAST = 48
"""The minimum excess of a stroke over its background, in grey levels."""
GLYPH_HEIGHTS = (6, 40)
"""The minimum and maximum height of a glyph, in pixels."""
MIN_ELONGATION = 8.5
"""The minimum perimeter² / (4 · area) of a glyph. A disc has 5, and two touching discs about 7."""
MIN_WORD_ELONGATION = 30
"""The minimum total elongation of the glyphs of a word."""
MIN_SHARPNESS = 0.62
"""The minimum fraction of a glyph's contrast that it gains within two pixels at its left and right edges."""
_WINDOW = 7
"""The side of the neighbourhood that gives a stroke's background and peak; wider strokes are not text."""


@dataclass(frozen=True, eq=False)
class Glyphs:
    """The connected components of a stroke mask. The arrays are indexed by label, with 0 as background."""

    labels: NDArray[np.int32]
    boxes: NDArray[np.intp]
    """Top, bottom, left and right; shape (label_count, 4)."""
    elongations: NDArray[np.float64]
    sharpness: NDArray[np.float64]
    levels: NDArray[np.float64]
    """The mean of the local maximum, in grey levels."""

    @property
    def heights(self) -> NDArray[np.intp]:
        """The number of rows of each component."""
        return self.boxes[:, 1] - self.boxes[:, 0]

    @property
    def widths(self) -> NDArray[np.intp]:
        """The number of columns of each component."""
        return self.boxes[:, 3] - self.boxes[:, 2]


def segment_words(scan: Pixels, known_mask: Mask) -> Mask:
    """Return the rows of glyphs in a scan, with a border of one pixel.

    Args:
        scan: grey levels, shape (rows, columns).
        known_mask: the calipers and their lines, which are not glyphs; same shape.
    """
    mask = np.zeros(scan.shape, bool)
    for window in _find_text_windows(scan):
        pixels = scan[window]
        strokes = _segment_strokes(pixels) & ~known_mask[window]
        glyphs = _measure_glyphs(pixels, strokes)
        text = np.zeros(pixels.shape, bool)
        for label in _find_word_labels(glyphs):
            top, bottom, left, right = glyphs.boxes[label].tolist()
            height = bottom - top
            # Punctuation, narrow letters and letters that merge with bright tissue lie in the same rows.
            line = (
                slice(max(0, top - height // 2), bottom + height // 3),
                slice(max(0, left - 2 * height), right + 2 * height),
            )
            is_stroke = strokes[line] & (pixels[line] >= 0.8 * glyphs.levels[label])
            is_stroke &= ~dilate_mask(segment_foci(pixels[line], 2 + height // 8), 3)
            text[line] |= is_stroke | (glyphs.labels[line] == label)
        if text.any():
            mask[window] |= _add_faint_strokes(pixels, text)
    return mask


def _find_word_labels(glyphs: Glyphs) -> Iterator[int]:
    """Yield the sharp glyphs that have neighbours of their level and height, or are merged letters."""
    top, bottom, left, right = glyphs.boxes.T
    is_glyph = (glyphs.sharpness >= MIN_SHARPNESS) & (glyphs.elongations >= MIN_ELONGATION)
    is_glyph &= _has_glyph_height(glyphs)
    for label in np.flatnonzero(is_glyph).tolist():
        height = glyphs.heights[label]
        neighbors = is_glyph & (left <= right[label] + 1.2 * height) & (right >= left[label] - 1.2 * height)
        neighbors &= abs(glyphs.levels - glyphs.levels[label]) <= 0.2 * glyphs.levels[label]
        neighbors &= (abs(bottom - bottom[label]) <= 1) | (abs(top - top[label]) <= 1)
        neighbors &= abs(glyphs.heights - height) <= 0.4 * height
        has_several_glyphs = neighbors.sum() > 1 or glyphs.widths[label] >= 1.4 * height
        if has_several_glyphs and glyphs.elongations[neighbors].sum() >= MIN_WORD_ELONGATION:
            yield label


def segment_index_labels(scan: Pixels, known_mask: Mask, calipers: Sequence[Caliper]) -> Mask:
    """Return the single glyphs, such as `1` or `A`, beside calipers.

    Args:
        scan: grey levels, shape (rows, columns).
        known_mask: the overlays that have been found, which may touch a label; same shape.
        calipers: the calipers of `scan`.
    """
    mask = np.zeros(scan.shape, bool)
    for caliper in calipers:
        radius = 22 + 2 * caliper.radius
        window = tuple(
            slice(max(0, int(center) - radius), int(center) + radius + 1) for center in caliper.center
        )
        pixels, is_unknown = scan[window], ~known_mask[window]
        is_focus = segment_foci(pixels, 2 + caliper.stroke_width // 3 + caliper.radius // 10)
        glyphs = _measure_glyphs(pixels, _segment_strokes(pixels) & is_unknown)
        is_label = _has_label_shape(glyphs, is_focus) & (glyphs.levels >= 0.75 * caliper.level)
        is_label &= glyphs.sharpness >= 0.85 * MIN_SHARPNESS
        if is_label.any():
            mask[window] |= _add_faint_strokes(pixels, is_label[glyphs.labels])
        if caliper.is_exact:
            is_focus &= caliper.level == 255
            glyphs = _measure_glyphs(pixels, (pixels == caliper.level) & is_unknown & ~is_focus)
            mask[window] |= _has_label_shape(glyphs, is_focus)[glyphs.labels]
    return mask


def _has_label_shape(glyphs: Glyphs, is_focus: Mask) -> Mask:
    """Return whether each component is shaped like one or two characters, and unlike a chain of foci."""
    areas = np.bincount(glyphs.labels.ravel())
    focus_areas = np.bincount(glyphs.labels[is_focus], minlength=len(areas))
    is_bar = (glyphs.heights >= 1.5 * glyphs.widths) & (areas <= 0.37 * glyphs.heights**2)
    min_elongation = np.where(glyphs.heights > glyphs.widths, 1, 1.4) * MIN_ELONGATION
    is_thin = (glyphs.elongations >= min_elongation) | is_bar
    is_thin &= (focus_areas < 0.25 * areas) | (glyphs.elongations >= 2 * MIN_ELONGATION)
    return _has_glyph_height(glyphs) & is_thin & (glyphs.widths <= 2.5 * glyphs.heights)


def _find_text_windows(scan: Pixels) -> list[tuple[slice, slice]]:
    """Return the boxes around clusters of steep lateral edges, which most scans lack."""
    block = 8
    steps = scan[:, 2:].astype(np.int16) - scan[:, :-2]
    is_steep = abs(steps) >= MIN_TEXT_CONTRAST
    is_steep = is_steep[1:] & is_steep[:-1]
    rows, columns = np.divmod(np.flatnonzero(is_steep), max(1, is_steep.shape[1]))
    shape = scan.shape[0] // block + 1, scan.shape[1] // block + 1
    counts = np.bincount(rows // block * shape[1] + columns // block, minlength=shape[0] * shape[1])
    labels, _ = ndimage.label(dilate_mask(counts.reshape(shape) >= 6, (5, 7)))
    return [
        (slice(rows.start * block, rows.stop * block), slice(columns.start * block, columns.stop * block))
        for rows, columns in ndimage.find_objects(labels)
    ]


def _filter_extremum(pixels: Pixels, operator: np.ufunc) -> Pixels:
    """Return the minimum or maximum over each `_WINDOW` square; ten times faster than scipy's filters."""
    result = np.pad(pixels, _WINDOW // 2, mode="edge")
    for shift in (1, 2, 3):
        result = operator(result[shift:], result[:-shift])
        result = operator(result[:, shift:], result[:, :-shift])
    return result


def _compute_contrast(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """Return the white top-hat, and its local maximum."""
    top_hat = pixels - _filter_extremum(_filter_extremum(pixels, np.minimum), np.maximum)
    return top_hat, _filter_extremum(top_hat, np.maximum)


def _segment_strokes(pixels: Pixels) -> Mask:
    """Return the thin structures, thresholded at about half of their local peak."""
    top_hat, peak = _compute_contrast(pixels)
    return (top_hat >= MIN_TEXT_CONTRAST) & (top_hat > peak // 2)


def _add_faint_strokes(pixels: Pixels, glyph_mask: Mask) -> Mask:
    """Return `glyph_mask` with its anti-aliased border, and the faint strokes that adjoin it."""
    top_hat, peak = _compute_contrast(pixels)
    return dilate_mask(glyph_mask, 3) | (dilate_mask(glyph_mask, 5) & (top_hat > peak // 3))


def _has_glyph_height(glyphs: Glyphs) -> Mask:
    return (glyphs.heights >= GLYPH_HEIGHTS[0]) & (glyphs.heights <= GLYPH_HEIGHTS[1])


def _measure_glyphs(pixels: Pixels, strokes: Mask) -> Glyphs:
    labels, label_count = ndimage.label(strokes, np.ones((3, 3)))
    rows, columns = np.nonzero(strokes)
    owners = labels[rows, columns]

    def sum_by_label(values: ArrayLike) -> NDArray[np.float64]:
        return np.bincount(owners, values, label_count + 1).astype(float)

    padded_strokes, padded = np.pad(strokes, 1), np.pad(pixels, 1, mode="edge").astype(np.int16)
    is_left, is_right, is_top, is_bottom = (
        ~padded_strokes[rows + 1 + row_step, columns + 1 + column_step]
        for row_step, column_step in ((0, -1), (0, 1), (-1, 0), (1, 0))
    )
    left, middle, right = (padded[rows + 1, columns + step] for step in range(3))
    rises = is_left * (np.maximum(middle, right) - left) + is_right * (np.maximum(middle, left) - right)
    peaks = _compute_contrast(pixels)[1][rows, columns]
    lateral_edges = is_left.astype(int) + is_right
    areas = np.maximum(sum_by_label(np.ones(len(rows))), 1)
    boxes = np.zeros((label_count + 1, 4), np.intp)
    boxes[:, [0, 2]] = max(strokes.shape)
    for index, coordinates in ((0, rows), (2, columns)):
        np.minimum.at(boxes[:, index], owners, coordinates)
        np.maximum.at(boxes[:, index + 1], owners, coordinates + 1)
    boxes[0] = 0
    return Glyphs(
        labels=labels,
        boxes=boxes,
        elongations=sum_by_label(lateral_edges + is_top + is_bottom) ** 2 / (4 * areas),
        sharpness=sum_by_label(rises) / np.maximum(sum_by_label(lateral_edges * peaks), 1),
        levels=sum_by_label(_filter_extremum(pixels, np.maximum)[rows, columns]) / areas,
    )
