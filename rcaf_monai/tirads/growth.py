"""ACR's significant growth: 20% and 2 mm in at least two dimensions, or 50% in volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

MIN_AXIS_RATIO = 1.2
MIN_AXIS_INCREASE_MM = 2.0
MIN_VOLUME_RATIO = 1.5
_TOLERANCE = 1e-9
"""Keeps the thresholds inclusive in floating point, where 8.2 - 6.2 < 2."""


class Growth(StrEnum):
    """Whether a nodule grew significantly between two visits."""

    YES = "yes"
    NO = "no"
    UNDETERMINED = "undetermined"


@dataclass(frozen=True)
class NoduleSize:
    """The measurements of a nodule at one visit."""

    axes_mm: tuple[float, ...] = ()
    """Up to three positive lengths; empty if the size is unknown."""
    has_named_axes: bool = False
    """`axes_mm` is height, width and length. Otherwise its order may differ between visits."""

    @property
    def diameter_mm(self) -> float | None:
        """The largest axis."""
        return max(self.axes_mm, default=None)


def assess_growth(earlier: NoduleSize, later: NoduleSize) -> Growth:
    """Return whether growth is significant. `NO` needs three axes at both visits, and `YES` at least two.

    Unnamed axes are paired both as written and by rank, and the two pairings must agree.

    Args:
        earlier: the size at the earlier visit.
        later: the size at the later visit.
    """
    before, after = earlier.axes_mm, later.axes_mm
    if len(before) != len(after):
        return Growth.UNDETERMINED
    is_complete = len(before) == 3
    if is_complete and math.prod(after) / math.prod(before) >= MIN_VOLUME_RATIO - _TOLERANCE:
        return Growth.YES
    results = {_has_two_enlarged_axes(before, after)}
    if not (earlier.has_named_axes and later.has_named_axes):
        results.add(_has_two_enlarged_axes(sorted(before), sorted(after)))
    if results == {True}:
        return Growth.YES
    return Growth.NO if is_complete and results == {False} else Growth.UNDETERMINED


def _has_two_enlarged_axes(before: Sequence[float], after: Sequence[float]) -> bool:
    is_enlarged = (
        new + _TOLERANCE >= max(old * MIN_AXIS_RATIO, old + MIN_AXIS_INCREASE_MM)
        for old, new in zip(before, after, strict=True)
    )
    return sum(is_enlarged) >= 2
