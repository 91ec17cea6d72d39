"""From descriptors and size to a level and a recommendation."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from rcaf_monai.errors import InputError
from rcaf_monai.tirads.descriptors import Composition, Descriptors, Echogenicity
from rcaf_monai.tirads.patterns import compute_eu_classes
from rcaf_monai.tirads.points import compute_acr_totals, compute_feature_totals, get_acr_level

System = Literal["acr", "eu"]

ACR_FNA_FROM_MM = {3: 25, 4: 15, 5: 10}
ACR_FOLLOW_UP_FROM_MM = {3: 15, 4: 10, 5: 5}
EU_FNA_ABOVE_MM = {3: 20, 4: 15, 5: 10}
"""Exclusive, whereas the ACR thresholds are inclusive."""
_ANECHOIC_FIX = "Give the echogenicity of the solid component, or write cystic as the composition."


class Recommendation(StrEnum):
    """The management of one nodule."""

    FNA = "fna"
    FOLLOW_UP = "follow_up"
    NONE = "none"
    UNDETERMINED = "undetermined"
    """The missing values could change the recommendation."""


@dataclass(frozen=True)
class Assessment:
    """The result for one nodule. Each minimum equals its maximum unless a missing value could change it."""

    system: System
    points_min: int | None
    """None for EU-TIRADS, which has no points."""
    points_max: int | None
    level_min: int
    level_max: int
    recommendation: Recommendation
    warnings: tuple[str, ...] = ()

    def to_columns(self) -> dict[str, int | str | None]:
        """Return the cells of `tirads.csv`, by column."""
        return {
            "points_min": self.points_min,
            "points_max": self.points_max,
            "level_min": format_level(self.level_min, self.system),
            "level_max": format_level(self.level_max, self.system),
            "recommendation": self.recommendation.value,
        }


def assess_nodule(descriptors: Descriptors, diameter_mm: float | None, system: System = "acr") -> Assessment:
    """Return the points, level and management of a nodule.

    Args:
        descriptors: the findings.
        diameter_mm: the largest of its three axes; None if unknown.
        system: `acr` for ACR TI-RADS, or `eu` for EU-TIRADS.

    Raises:
        InputError: if the ACR total is 1 point, which has no level.
    """
    totals = compute_acr_totals(descriptors) if system == "acr" else set()
    if totals == {1}:
        raise InputError("mixed and anechoic give a total of 1 point, which has no level.", _ANECHOIC_FIX)
    levels = set(map(get_acr_level, totals)) if system == "acr" else compute_eu_classes(descriptors)
    return Assessment(
        system,
        points_min=min(totals, default=None),
        points_max=max(totals, default=None),
        level_min=min(levels),
        level_max=max(levels),
        recommendation=recommend_management(levels, diameter_mm, system),
        warnings=tuple(_find_inconsistencies(descriptors)),
    )


def recommend_management(
    levels: Collection[int], diameter_mm: float | None, system: System = "acr"
) -> Recommendation:
    """Return the recommendation that all possible levels and sizes give, or else `UNDETERMINED`.

    Args:
        levels: the possible levels, from 1 to 5.
        diameter_mm: the largest of the nodule's three axes; None or NaN if unknown.
        system: `acr` or `eu`.
    """
    # Rounding removes the floating-point error of a product such as pixel count × spacing.
    diameters = [0, math.inf] if diameter_mm is None or math.isnan(diameter_mm) else [round(diameter_mm, 6)]
    options = {_apply_size_thresholds(level, diameter, system) for level in levels for diameter in diameters}
    return options.pop() if len(options) == 1 else Recommendation.UNDETERMINED


def format_level(level: int, system: System) -> str:
    """Return a name such as `TR4` or `EU-TIRADS 4`.

    Args:
        level: from 1 to 5.
        system: `acr` or `eu`.
    """
    return f"TR{level}" if system == "acr" else f"EU-TIRADS {level}"


def _apply_size_thresholds(level: int, diameter_mm: float, system: System) -> Recommendation:
    if level < 3:
        return Recommendation.NONE
    if system == "eu":
        return Recommendation.FNA if diameter_mm > EU_FNA_ABOVE_MM[level] else Recommendation.NONE
    if diameter_mm >= ACR_FNA_FROM_MM[level]:
        return Recommendation.FNA
    return Recommendation.FOLLOW_UP if diameter_mm >= ACR_FOLLOW_UP_FROM_MM[level] else Recommendation.NONE


def _find_inconsistencies(descriptors: Descriptors) -> Iterator[str]:
    composition, echogenicity = descriptors.composition, descriptors.echogenicity
    if composition == Composition.CYSTIC:
        given = replace(descriptors, echogenicity=echogenicity or Echogenicity.ANECHOIC)
        if min(compute_feature_totals(given)) > 0:
            yield (
                "A cystic nodule has the lowest level, so its other findings are not counted. "
                "If it has a solid component, write mixed as the composition."
            )
    elif echogenicity == Echogenicity.ANECHOIC and composition not in (None, Composition.SPONGIFORM):
        yield f"Anechoic applies only to cystic nodules, so the level may be too low. {_ANECHOIC_FIX}"
