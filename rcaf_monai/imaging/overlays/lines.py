"""Detection of the dotted, dashed or solid line between two calipers."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.imaging.overlays.calipers import Caliper, Indices, Levels
from rcaf_monai.imaging.overlays.foci import MIN_FOCUS_LEVEL, segment_foci

MIN_DOT_CONTRAST = 16
"""The minimum excess of a typical dot over both sides of the line, in grey levels."""
MAX_DOT_PERIODS = (6, 12, 28)
"""Lengths in pixels. Most intervals of one of these lengths must hold a dot."""
MIN_RAY_LENGTH = 48
"""The minimum length in pixels of a line with a caliper at one end only."""
_HALF_WIDTH = 10
"""Half the width of the strip that is sampled along a line, in pixels."""
_CENTER = slice(_HALF_WIDTH - 1, _HALF_WIDTH + 2)
_MAX_LINE_WIDTH = 6
_CONTROL_OFFSET = 5
"""The distance of the parallel lines that measure the tissue's own contrast, in pixels."""


def segment_measurement_lines(scan: Pixels, calipers: Sequence[Caliper]) -> Mask:
    """Return the dots and dashes of the lines that start at calipers.

    Args:
        scan: grey levels with the calipers inpainted, shape (rows, columns).
        calipers: the calipers that `scan` had.
    """
    mask = np.zeros(scan.shape, bool)
    unpaired = set(calipers)
    for first, second in combinations(calipers, 2):
        if _mark_line(mask, scan, first, second.center, second.radius):
            unpaired -= {first, second}
    for caliper in calipers:
        if caliper in unpaired:
            for end in _find_ray_ends(scan, caliper):
                if _mark_line(mask, scan, caliper, end, 0, min_interval_count=4):
                    break
    return mask


def _mark_line(
    mask: Mask,
    scan: Pixels,
    caliper: Caliper,
    end: tuple[float, float],
    end_radius: int,
    min_interval_count: int = 2,
) -> bool:
    """Add the line from `caliper` to `end` to `mask`, and return whether there is one."""
    indices = _build_strip(caliper.center, end, scan.shape)
    strip = scan[indices].astype(np.int16)
    interior = slice(caliper.radius + 1, max(0, len(strip) - end_radius - 1))
    if len(strip[interior]) < MAX_DOT_PERIODS[0]:
        return False
    if caliper.is_exact:
        dots = _segment_exact_dots(strip, interior, caliper.level)
        if dots is None and (level := _find_dot_level(strip[interior])):  # a line of another colour
            dots = _segment_exact_dots(strip, interior, level)
    else:
        dots = _segment_bright_dots(strip, interior, min_interval_count)
    if dots is not None:
        mask[indices[0][dots], indices[1][dots]] = True
    return dots is not None


def _build_strip(
    start: tuple[float, float], end: tuple[float, float], shape: tuple[int, ...]
) -> tuple[Indices, Indices]:
    """Return rows and columns of shape (length, 2 * _HALF_WIDTH + 1), sheared so that the line is central."""
    major_axis = int(abs(end[1] - start[1]) > abs(end[0] - start[0]))
    major = np.arange(round(abs(end[major_axis] - start[major_axis])) + 1)
    points = np.floor(np.linspace(start, end, len(major)) + 0.5).astype(np.intp)
    strip = np.repeat(points[:, None], 2 * _HALF_WIDTH + 1, 1)
    strip[..., 1 - major_axis] += np.arange(-_HALF_WIDTH, _HALF_WIDTH + 1)
    return strip[..., 0].clip(0, shape[0] - 1), strip[..., 1].clip(0, shape[1] - 1)


def _compute_ridges(strip: Levels) -> Levels:
    """Return each pixel's excess over the brighter of the pixels that are 2 away across the strip."""
    ridges = np.zeros_like(strip)
    ridges[:, 2:-2] = strip[:, 2:-2] - np.maximum(strip[:, :-4], strip[:, 4:])
    return ridges


def _find_dot_level(strip: Levels) -> int | None:
    """Return the grey level that recurs most among the bright dots along the strip, if any does."""
    is_dot = _compute_ridges(strip)[:, _CENTER] >= MIN_DOT_CONTRAST
    counts = np.bincount(strip[:, _CENTER][is_dot], minlength=1)
    return int(counts.argmax()) if counts.max() >= max(6, len(strip) / MAX_DOT_PERIODS[1]) else None


def _segment_exact_dots(strip: Levels, interior: slice, level: int) -> Mask | None:
    """Return the pixels along the strip that have exactly `level`, if they recur over its whole length."""
    has_level = strip == level
    labels, _ = ndimage.label(has_level, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])
    widths = (np.bincount(labels.ravel())[labels] * has_level)[interior, _CENTER].max(1)
    is_dot = (widths > 0) & (widths <= _MAX_LINE_WIDTH)
    if not is_dot.any():
        return None
    width = int(np.sort(widths[is_dot])[is_dot.sum() // 3])
    is_focus = segment_foci(strip, width) & (level >= MIN_FOCUS_LEVEL)
    is_dot &= ~is_focus[interior, _CENTER].any(1)
    dot_count = np.count_nonzero(np.diff(is_dot, prepend=False) & is_dot)
    control = 3 * (has_level & ~dilate_mask(is_focus, 3))[interior][:, [2, 3, 4, -5, -4, -3]].mean()
    is_periodic = dot_count >= max(3 + width // 2, len(is_dot) / MAX_DOT_PERIODS[-1])
    if is_dot.mean() <= 2.5 * control + 0.04 or not (is_periodic or is_dot.mean() > 0.4):
        return None
    dots: Mask = has_level & ~is_focus
    dots[:, : _CENTER.start - width // 2] = dots[:, _CENTER.stop + width // 2 :] = False
    return dots


def _segment_bright_dots(strip: Levels, interior: slice, min_interval_count: int) -> Mask | None:
    """Return the thin bright pixels along the strip, if they recur more strongly than beside it."""
    is_focus = segment_foci(strip, 2)
    if is_focus[interior, _HALF_WIDTH].mean() > 0.25:  # the dots themselves are 3 pixels wide
        is_focus = segment_foci(strip, 4)
    ridges = _compute_ridges(strip) * ~dilate_mask(is_focus, 3)
    centers = _HALF_WIDTH + np.array([0, -_CONTROL_OFFSET, _CONTROL_OFFSET])
    responses = ridges[interior][:, centers[:, None] + np.arange(-1, 2)].max(2)
    for period in MAX_DOT_PERIODS:
        interval_count = len(responses) // period
        if interval_count < max(min_interval_count, 2 + period // 12):
            break
        maxima = responses[: interval_count * period].reshape(interval_count, period, 3).max(1)
        contrast, *controls = np.sort(maxima, 0)[interval_count // 3]
        if contrast >= max(MIN_DOT_CONTRAST, 0.8 * sum(controls) + 6):
            top_hat = strip - ndimage.grey_opening(strip, (1, 5))
            dots = top_hat >= max(0.4 * contrast, 0.5 * sum(controls))
            dots[:, : _CENTER.start] = dots[:, _CENTER.stop :] = False
            return dilate_mask(dots & ~is_focus, 3) & ~is_focus
    return None


def _find_ray_ends(scan: Pixels, caliper: Caliper) -> list[tuple[float, float]]:
    """Return end points along the ray from `caliper` with the most dots, farthest first."""
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    length = MIN_RAY_LENGTH
    ends: list[tuple[float, float]] = []
    while length < 2 * max(scan.shape):
        distances = np.arange(caliper.radius + 2, caliper.radius + length)
        responses = _sample_ridges(scan, caliper.center, angles, distances).clip(0, 60)
        scores = responses.mean(1)
        angle = angles[scores.argmax()]
        if not ends and scores.max() < 4 + np.median(scores):
            break
        direction = np.array([np.sin(angle), np.cos(angle)])
        is_dot = responses[scores.argmax()] >= max(MIN_DOT_CONTRAST, np.quantile(responses, 0.9))
        dot_distances = distances[is_dot]
        gaps = np.flatnonzero(np.diff(dot_distances, append=np.inf) > MAX_DOT_PERIODS[1])
        if not len(gaps) or dot_distances[gaps[0]] < MIN_RAY_LENGTH - MAX_DOT_PERIODS[1]:
            break
        row, column = caliper.center + direction * (dot_distances[gaps[0]] + 1)
        ends.append((float(row), float(column)))
        if dot_distances[gaps[0]] < distances[-1] - MAX_DOT_PERIODS[1]:
            break
        angles = angle + np.linspace(-2, 2, 17) / length
        length *= 2
    return ends[::-1]


def _sample_ridges(
    scan: Pixels, center: tuple[float, float], angles: NDArray[np.floating], distances: Indices
) -> Levels:
    """Return the excess over both sides of each ray, shape (angle_count, distance_count)."""
    sines, cosines = np.sin(angles)[:, None], np.cos(angles)[:, None]
    samples = []
    for offset in (0, -2, 2):
        rows = np.rint(center[0] + sines * distances + offset * cosines).astype(np.intp)
        columns = np.rint(center[1] + cosines * distances - offset * sines).astype(np.intp)
        clipped = rows.clip(0, scan.shape[0] - 1), columns.clip(0, scan.shape[1] - 1)
        samples.append(scan[clipped].astype(np.int16) * ((clipped[0] == rows) & (clipped[1] == columns)))
    ridges: Levels = samples[0] - np.maximum(samples[1], samples[2])
    return ridges
