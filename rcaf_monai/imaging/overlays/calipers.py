"""Detection of `+` and `x` calipers, as four thin straight arms about one centre.

An arm's contrast is the minimum, over consecutive radii, of its excess over the brighter of its two sides.
The arm must also exceed its sides at the previous radius. Those are closer to the centre, so a focus, whose
brightness falls with distance, has no contrast at any size.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.morphology import dilate_mask

Indices = NDArray[np.intp]
Levels = NDArray[np.int16]

SCALES = (1, 2, 3)
"""The downsampling factors at which to search; factor 1 finds strokes up to 3 pixels wide."""
MIN_CONTRAST = 14
"""The minimum contrast of every arm, in grey levels."""
MIN_FAINT_CONTRAST = 10
"""The same for a further caliper in a scan that has one; a pixel of each arm may be missing."""
MIN_CONTRAST_TO_NOISE = 2.5
"""The minimum ratio of that contrast to the median lateral difference of the surrounding tissue."""
MAX_CALIPER_COUNT = 24
_RADII = np.arange(2, 7)
_RADIUS_RANGES = ((slice(0, 3), 1.0), (slice(1, 4), 1.0), (slice(2, 5), 0.7), (slice(0, 2), 0.4))
"""Slices of `_RADII` for solid, open-centred and small crosses, and the weight of their contrast."""
_ARM_STEPS = {False: ((0, 1), (1, 0), (0, -1), (-1, 0)), True: ((1, 1), (1, -1), (-1, -1), (-1, 1))}
"""The (row, column) step of each arm, by whether the cross is diagonal. Neighbours are perpendicular."""
_PADDING = 10
_MIN_BORDER_DISTANCE = 3
"""Closer to the border, the padding extends tissue layers into arms."""


@dataclass(frozen=True, eq=False)
class Caliper:
    """One cross. Lengths are in pixels."""

    center: tuple[float, float]
    """Row and column."""
    radius: int
    stroke_width: int
    level: int
    """The grey level of its strokes."""
    is_exact: bool
    """Whether the strokes have exactly `level`, as they do without resampling or lossy compression."""
    pixel_indices: tuple[Indices, Indices]
    """The rows and columns that it covers."""


@dataclass(frozen=True)
class _Cross:
    """A response of the cross filter, in the coordinates of the scan."""

    row: int
    column: int
    is_diagonal: bool
    scale: int
    score: float
    is_distinct: bool


def find_calipers(scan: Pixels) -> list[Caliper]:
    """Return the calipers of a scan, at most `MAX_CALIPER_COUNT`.

    Args:
        scan: grey levels, shape (rows, columns).
    """
    crosses = []
    for scale in SCALES:
        reduced = np.asarray(Image.fromarray(scan).reduce(scale))
        padded = np.pad(reduced, _PADDING, mode="edge")
        crosses += [*_find_crosses(padded, False, scale), *_find_crosses(padded, True, scale)]
    # Calipers come in sets, so a distinct one is evidence for faint ones of the same size.
    scales = {cross.scale for cross in crosses if cross.is_distinct}
    accepted: dict[_Cross, Caliper] = {}
    for cross in sorted(crosses, key=lambda cross: (not cross.is_distinct, cross.scale, -cross.score)):
        if cross.scale not in scales or len(accepted) == MAX_CALIPER_COUNT:
            continue
        if not any(_is_duplicate(cross, other, caliper) for other, caliper in accepted.items()):
            caliper = _measure_caliper(scan, cross)
            if caliper and (cross.is_distinct or _resembles_any(caliper, accepted.values())):
                accepted[cross] = caliper
    return list(accepted.values())


def _is_duplicate(cross: _Cross, other: _Cross, caliper: Caliper) -> bool:
    """Return whether `cross` is another response to `caliper`, which was measured from `other`."""
    distance = max(abs(cross.row - other.row), abs(cross.column - other.column))
    if cross.is_distinct and cross.scale == other.scale:
        return cross.is_diagonal == other.is_diagonal and distance <= max(3, caliper.radius // 2)
    return distance <= caliper.radius


def _resembles_any(caliper: Caliper, others: Iterable[Caliper]) -> bool:
    return any(
        caliper.level == other.level if other.is_exact else caliper.level >= 0.5 * other.level
        for other in others
    )


def _find_crosses(padded: Pixels, is_diagonal: bool, scale: int) -> Iterator[_Cross]:
    """Yield each pixel of a frame, downsampled by `scale` and padded, that is the centre of a cross."""
    width = padded.shape[1]
    arm_steps = np.array(_ARM_STEPS[is_diagonal])
    steps = arm_steps @ (width, 1)
    centers = _find_candidate_centers(padded, steps)
    if not len(centers):
        return
    signed = padded.astype(np.int16)
    flat = signed.ravel()
    indices = (_RADII[:, None] * steps)[..., None] + centers  # (radius_count, 4, center_count)
    side_steps = 2 * np.roll(steps, 1)[:, None]
    arms, left, right = flat[indices], flat[indices + side_steps], flat[indices - side_steps]
    sides = np.maximum(left, right)
    ridges, concavities = arms - sides, arms[1:] - sides[:-1]
    if is_diagonal:  # parallel tissue layers have the diagonal profile of an `x`, but no lateral one
        ridges = np.minimum(ridges, arms - flat[indices + 3 * arm_steps[:, 1:]])
    is_different = np.minimum(abs(arms - left), abs(arms - right)) >= 3
    scores = np.zeros(len(centers))
    for radii, weight in _RADIUS_RANGES:
        contrasts = np.sort(np.minimum(ridges[radii].min(0), concavities[radii.start]), 0)
        levels = arms[radii].min(0)
        # An arm on a bright echo has no contrast, but it still has the level of the other arms.
        is_uniform = np.ptp(levels, axis=0) <= 0.3 * contrasts[1]
        contrast = np.maximum(contrasts[0], is_uniform * contrasts[1] / 2)
        scores = np.maximum(scores, weight * contrast / (1 if scale == 1 else 1.6))
        # A coloured cross can have any grey level, but without compression that level is constant.
        is_constant = (np.ptp(arms[radii], axis=(0, 1)) == 0) & (levels[0] > 16)
        is_visible = is_different[radii].mean((0, 1)) >= 0.5 if weight == 1 else contrasts[0] >= MIN_CONTRAST
        scores += 255 * (is_constant & is_visible)
    first, second, third = ridges[:3]
    medians = np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))
    faint_scores = np.maximum(scores, np.minimum(medians, concavities[:2].max(0)).min(0))
    for index in np.flatnonzero(faint_scores >= MIN_FAINT_CONTRAST):
        row, column = divmod(int(centers[index]), width)
        window = signed[row - _PADDING : row + _PADDING + 1, column - _PADDING : column + _PADDING + 1]
        differences = np.sort(abs(window[:, 2:] - window[:, :-2]), axis=None)
        min_score = MIN_CONTRAST_TO_NOISE * differences[len(differences) // 2]
        if faint_scores[index] >= 0.7 * min_score:
            yield _Cross(
                row=(row - _PADDING) * scale + scale // 2,
                column=(column - _PADDING) * scale + scale // 2,
                is_diagonal=is_diagonal,
                scale=scale,
                score=float(faint_scores[index] + ridges[..., index].mean() / 4),
                is_distinct=bool(scores[index] >= max(MIN_CONTRAST, min_score)),
            )


def _find_candidate_centers(padded: Pixels, steps: Indices) -> Indices:
    """Return the flat indices of the pixels with three bright arms, or with four equal ones."""
    margin = _PADDING + _MIN_BORDER_DISTANCE
    flat, start = padded.ravel(), margin * (padded.shape[1] + 1)
    if min(padded.shape) <= 2 * margin:
        return np.zeros(0, np.intp)

    def shift_array(array: Pixels, offset: int) -> Pixels:
        return array[start + offset : len(array) - start + offset]

    lowered = np.maximum(flat, np.full_like(flat, MIN_FAINT_CONTRAST)) - np.uint8(MIN_FAINT_CONTRAST)
    arm_counts = np.zeros(len(flat) - 2 * start, np.uint8)
    for step, side in ((steps[0], 2 * abs(steps[1])), (steps[1], 2 * abs(steps[0]))):
        is_ridge = np.zeros(len(flat), np.uint8)
        is_ridge[side:-side] = lowered[side:-side] > np.maximum(flat[: -2 * side], flat[2 * side :])
        for arm_step in (step, -step):
            at_2, at_3, at_4, at_5 = (shift_array(is_ridge, radius * arm_step) for radius in range(2, 6))
            arm_counts += (at_3 & (at_2 | at_4)) | (at_4 & at_5)
    level = shift_array(flat, 3 * steps[0])
    is_constant = level != shift_array(flat, 3 * steps[0] + 2 * steps[1])
    for offset in (*(3 * steps[1:]), *(4 * steps)):
        is_constant &= level == shift_array(flat, offset)
    centers: Indices = np.flatnonzero((arm_counts >= 3) | is_constant) + start
    columns = centers % padded.shape[1]
    return centers.compress((columns >= margin) & (columns < padded.shape[1] - margin))


def _measure_caliper(scan: Pixels, cross: _Cross) -> Caliper | None:
    """Return the strokes of `cross` at full resolution; None if it has none."""
    row, column, is_diagonal, scale = cross.row, cross.column, cross.is_diagonal, cross.scale
    extent = 16 + 8 * scale
    rows, columns = np.mgrid[-extent : extent + 1, -extent : extent + 1]
    clipped = (rows + row).clip(0, scan.shape[0] - 1), (columns + column).clip(0, scan.shape[1] - 1)
    patch = scan[clipped].astype(np.int16)
    # Each bar of the cross has a coordinate along it and one across it.
    bars = (
        [(rows, columns - rows), (rows, columns + rows)]
        if is_diagonal
        else [(columns, rows), (rows, columns)]
    )
    offsets = np.arange(-3 * scale - is_diagonal, 3 * scale + is_diagonal + 1)
    bar_offsets, bar_levels, stroke_values, backgrounds = [], [], [], []
    for along, across in bars:
        is_sampled = (abs(along) >= 3 * scale - (scale == 1)) & (abs(along) <= 4 * scale)
        samples = np.stack([patch[is_sampled & (across == offset)] for offset in offsets])
        profile = np.median(samples, 1)
        is_central = abs(offsets) <= scale - 1 + is_diagonal * (scale > 1)
        level = profile[is_central].max()
        background = (profile[0] + profile[-1]) / 2
        if np.mean(samples[is_central][profile[is_central].argmax()] == level) >= 0.6:
            is_stroke = profile == level
        else:
            is_stroke = profile >= (level + background) / 2
        is_stroke &= abs(offsets) <= 2 * scale + is_diagonal
        if not is_stroke.any():
            return None
        bar_offsets.append(offsets[is_stroke])
        bar_levels.append(level)
        backgrounds.append(background)
        stroke_values.append(samples[is_stroke].ravel())
    level = int(max(bar_levels))
    errors = abs(np.concatenate(stroke_values) - level)
    # Compressed white strokes are clipped, so half of their pixels are equal too; the others are close.
    is_compressed = level == 255 and np.mean((errors > 0) & (errors <= 40)) > 0.05
    is_exact = bool(np.mean(errors == 0) >= 0.65 and bar_levels[0] == bar_levels[1] and not is_compressed)
    is_on = patch == level if is_exact else patch >= (min(bar_levels) + np.mean(backgrounds)) / 2
    bands = [
        (across >= stroke[0]) & (across <= stroke[-1])
        for (_, across), stroke in zip(bars, bar_offsets, strict=True)
    ]
    arm_lengths = []
    for (along, _), band in zip(bars, bands, strict=True):
        is_covered = np.bincount(along[band & is_on] + extent, minlength=2 * extent + 1) > 0
        for arm in (is_covered[extent + 4 * scale :], is_covered[extent - 4 * scale :: -1]):
            arm_lengths.append(4 * scale - 1 + int(np.append(arm, False).argmin()))
    radius = sorted(arm_lengths)[1]
    stroke_width = min(map(len, bar_offsets))
    mask = np.zeros(patch.shape, bool)
    for (along, _), band in zip(bars, bands, strict=True):
        mask |= band & (abs(along) <= radius + stroke_width // 2 + is_exact)
    if is_exact:
        # The ends of a thick diagonal stroke extend beyond its band.
        mask = (dilate_mask(mask, 3) if is_diagonal and stroke_width > 1 else mask) & is_on
    else:
        mask = dilate_mask(mask, 3)
    first, second = (stroke.mean() for stroke in bar_offsets)
    shift = ((second - first) / 2, (second + first) / 2) if is_diagonal else (first, second)
    center = row + float(shift[0]), column + float(shift[1])
    mask &= (clipped[0] == rows + row) & (clipped[1] == columns + column)
    return Caliper(center, radius, stroke_width, level, is_exact, (clipped[0][mask], clipped[1][mask]))
