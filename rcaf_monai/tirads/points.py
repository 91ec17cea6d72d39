"""ACR TI-RADS points and levels (Tessler et al., 2017), over every value of a missing descriptor."""

from collections.abc import Iterable, Mapping
from itertools import product
from typing import TypeVar

from rcaf_monai.tirads.descriptors import (
    CYSTIC_COMPOSITIONS,
    TISSUE_ECHOGENICITIES,
    Composition,
    Descriptors,
    Echogenicity,
    Focus,
    Margin,
    Shape,
)

T = TypeVar("T")

COMPOSITION_POINTS = {
    Composition.CYSTIC: 0,
    Composition.SPONGIFORM: 0,
    Composition.MIXED: 1,
    Composition.SOLID: 2,
    Composition.INDETERMINATE: 2,
}
ECHOGENICITY_POINTS = {
    Echogenicity.ANECHOIC: 0,
    Echogenicity.HYPERECHOIC: 1,
    Echogenicity.ISOECHOIC: 1,
    Echogenicity.HYPOECHOIC: 2,
    Echogenicity.VERY_HYPOECHOIC: 3,
    Echogenicity.INDETERMINATE: 1,
}
SHAPE_POINTS = {Shape.WIDER_THAN_TALL: 0, Shape.ROUND: 0, Shape.TALLER_THAN_WIDE: 3}
MARGIN_POINTS = {
    Margin.SMOOTH: 0,
    Margin.ILL_DEFINED: 0,
    Margin.LOBULATED: 2,
    Margin.IRREGULAR: 2,
    Margin.EXTRATHYROIDAL_EXTENSION: 3,
    Margin.INDETERMINATE: 0,
}
FOCUS_POINTS = {Focus.COMET_TAIL: 0, Focus.MACROCALCIFICATION: 1, Focus.PERIPHERAL: 2, Focus.PUNCTATE: 3}
_MIN_POINTS_BY_LEVEL = {1: 0, 2: 1, 3: 3, 4: 4, 5: 7}


def compute_acr_totals(descriptors: Descriptors) -> set[int]:
    """Return every total that the descriptors allow: one, if none is missing.

    Args:
        descriptors: the findings. A missing echogenicity is never taken as anechoic, which applies only to
            cystic nodules.
    """
    compositions = list(Composition) if descriptors.composition is None else [descriptors.composition]
    other_totals = compute_feature_totals(descriptors)
    return {
        0 if composition in CYSTIC_COMPOSITIONS else COMPOSITION_POINTS[composition] + total
        for composition in compositions
        for total in other_totals
    }


def compute_feature_totals(descriptors: Descriptors) -> set[int]:
    """Return every sum of the points for echogenicity, shape, margin and foci.

    Args:
        descriptors: the findings.
    """
    foci = descriptors.foci
    options = (
        _list_points(descriptors.echogenicity, ECHOGENICITY_POINTS, TISSUE_ECHOGENICITIES),
        _list_points(descriptors.shape, SHAPE_POINTS, Shape),
        _list_points(descriptors.margin, MARGIN_POINTS, Margin),
        range(sum(FOCUS_POINTS.values()) + 1) if foci is None else [sum(FOCUS_POINTS[f] for f in foci)],
    )
    return set(map(sum, product(*options)))


def get_acr_level(points: int) -> int:
    """Return the level, from 1 to 5.

    Args:
        points: a total. ACR gives 1 point no level; as the lower end of a range it counts as level 2.
    """
    return max(level for level, min_points in _MIN_POINTS_BY_LEVEL.items() if points >= min_points)


def _list_points(value: T | None, points: Mapping[T, int], possible_values: Iterable[T]) -> set[int]:
    return {points[option] for option in (possible_values if value is None else [value])}
