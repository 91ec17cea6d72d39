"""Which tracks of an exam are reported as one nodule.

This evidence is circumstantial, so it decides only which views are measured together. Tracks are never pooled
with each other, and a wrong grouping cannot lower a probability.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import combinations, product

from rcaf_monai.inference.views import Track, View, compute_overlap
from rcaf_monai.quantitative.morphology import find_bounding_window
from rcaf_monai.tirads.findings import NO_FINDINGS, Findings, read_findings

MAX_SIZE_RATIO, SIZE_TOLERANCE_MM = 1.35, 1.5
"""Two measurements of one axis agree if they are within either of these."""
MAX_PROBABILITY_DIFFERENCE = 0.5


@dataclass(frozen=True)
class _Extent:
    """A view's bounding box, from the top of the scan: in mm or, without a spacing, in pixel widths."""

    top: float
    height: float
    width: float


def group_tracks(tracks: Sequence[Track], probabilities: Sequence[float]) -> list[list[int]]:
    """Return the track indices of each nodule, in ascending order of each nodule's first index.

    Two groups merge if some pair of their tracks has supporting evidence and no pair has a conflict. The
    pairs whose heights agree best are merged first.

    Args:
        tracks: the tracks of one exam.
        probabilities: the calibrated probability of each track.
    """
    largest_views = [max(track, key=lambda view: int(view.mask.sum())) for track in tracks]
    extents = list(map(_measure_extent, largest_views))
    findings = [read_track_findings(track, tracks) for track in tracks]
    conflicts, supported_pairs = set(), []
    for i, j in combinations(range(len(tracks)), 2):
        first, second = largest_views[i], largest_views[j]
        is_comparable = _have_same_unit(first, second)
        if (
            abs(probabilities[i] - probabilities[j]) > MAX_PROBABILITY_DIFFERENCE
            or _have_conflicting_origins(tracks[i], tracks[j])
            or (is_comparable and _have_conflicting_extents(first, second, extents[i], extents[j]))
            or _have_conflicting_findings(findings[i], findings[j])
        ):
            conflicts |= {(i, j), (j, i)}
        elif is_comparable:
            supported_pairs.append((abs(math.log(extents[i].height / extents[j].height)), i, j))
        elif _are_orthogonal(first, second) or findings[i] == findings[j] != NO_FINDINGS:
            supported_pairs.append((math.inf, i, j))
    groups = [[index] for index in range(len(tracks))]
    for _, i, j in sorted(supported_pairs):
        first_group, second_group = sorted(next(g for g in groups if index in g) for index in (i, j))
        if first_group is not second_group and conflicts.isdisjoint(product(first_group, second_group)):
            groups.remove(second_group)
            first_group[:] = sorted(first_group + second_group)
    return groups


def read_track_findings(views: Sequence[View], tracks: Sequence[Track]) -> Findings:
    """Return the typed findings of a nodule. A manifest row describes the largest view of its image.

    Args:
        views: the nodule's views.
        tracks: all tracks of the exam.
    """
    rows = {view.frame.source: view.frame.columns for view in views}
    exam_views = [view for track in tracks for view in track]

    def find_largest_view(source: int) -> View:
        return max((v for v in exam_views if v.frame.source == source), key=lambda v: int(v.mask.sum()))

    return read_findings([row for source, row in rows.items() if row and find_largest_view(source) in views])


def _measure_extent(view: View) -> _Extent:
    rows, columns = find_bounding_window(view.mask)
    row_spacing, column_spacing = view.pane.frame.relative_spacing
    scan_top = max(view.frame.area.box[0].start, view.pane.box[0].start)
    return _Extent(
        (rows.start - scan_top) * row_spacing,
        (rows.stop - rows.start) * row_spacing,
        (columns.stop - columns.start) * column_spacing,
    )


def _have_same_unit(first: View, second: View) -> bool:
    """Without a spacing, only views of one file are taken to have one scale."""
    if first.pane.frame.spacing or second.pane.frame.spacing:
        return bool(first.pane.frame.spacing and second.pane.frame.spacing)
    return first.frame.file_key == second.frame.file_key


def _are_orthogonal(first: View, second: View) -> bool:
    return {first.frame.view, second.frame.view} == {"transverse", "longitudinal"}


def _have_conflicting_origins(first: Track, second: Track) -> bool:
    """Return whether the tracks are on different sides, or are separate in one pane."""
    sides = {view.frame.laterality for view in first + second} - {""}
    return len(sides) > 1 or any(
        (a.frame.file_key, a.frame.number, a.pane.index) == (b.frame.file_key, b.frame.number, b.pane.index)
        and not compute_overlap(a.mask, b.mask)[0]
        for a, b in product(first, second)
    )


def _have_conflicting_extents(first: View, second: View, a: _Extent, b: _Extent) -> bool:
    """Depth and height are the same in every plane; width is compared only within one declared plane."""
    tolerance = SIZE_TOLERANCE_MM if first.pane.frame.spacing else 0
    axes = [(a.height, b.height)]
    if first.frame.view and first.frame.view == second.frame.view and first.frame is not second.frame:
        axes.append((a.width, b.width))
    are_disjoint = max(a.top, b.top) > min(a.top + a.height, b.top + b.height) + tolerance
    return are_disjoint or any(
        max(axis) > max(min(axis) * MAX_SIZE_RATIO, min(axis) + tolerance) for axis in axes
    )


def _have_conflicting_findings(first: Findings, second: Findings) -> bool:
    first_values, second_values = ((*astuple(f.descriptors), f.size.axes_mm or None) for f in (first, second))
    return any(
        None not in pair and pair[0] != pair[1] for pair in zip(first_values, second_values, strict=True)
    )
