"""The two-class findings that a model can learn and suggest. Shape is measured, so it is not among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from rcaf_monai.tirads.descriptors import Composition, Descriptors, Echogenicity, Focus, Margin


@dataclass(frozen=True)
class FindingClass:
    """Some values of one descriptor, which a model does not tell apart."""

    text: str
    values: frozenset[object]


@dataclass(frozen=True)
class BinaryFinding:
    """A division of one descriptor's values into two classes. `cannot be determined` is in neither."""

    descriptor: str
    """The name of a field of `Descriptors`."""
    positive: FindingClass
    negative: FindingClass

    def get_label(self, descriptors: Descriptors) -> bool | None:
        """Return whether the typed value is in the positive class; None if it is in neither class.

        Args:
            descriptors: the typed findings of one nodule.
        """
        value = getattr(descriptors, self.descriptor)
        return value in self.positive.values if value in self.positive.values | self.negative.values else None


def _build_class(text: str, values: Sequence[object]) -> FindingClass:
    return FindingClass(text, frozenset(values))


def _build_focus_finding(focus: Focus, text: str) -> BinaryFinding:
    subsets = [frozenset(foci) for count in range(len(Focus) + 1) for foci in combinations(Focus, count)]
    return BinaryFinding(
        "foci",
        _build_class(text, [foci for foci in subsets if focus in foci]),
        _build_class(f"no {text}", [foci for foci in subsets if focus not in foci]),
    )


BINARY_FINDINGS = {
    "solid": BinaryFinding(
        "composition",
        _build_class("solid", [Composition.SOLID]),
        _build_class(
            "mixed, cystic or spongiform", [Composition.MIXED, Composition.CYSTIC, Composition.SPONGIFORM]
        ),
    ),
    "hypoechoic": BinaryFinding(
        "echogenicity",
        _build_class(
            "hypoechoic or very hypoechoic", [Echogenicity.HYPOECHOIC, Echogenicity.VERY_HYPOECHOIC]
        ),
        _build_class("isoechoic or hyperechoic", [Echogenicity.ISOECHOIC, Echogenicity.HYPERECHOIC]),
    ),
    "irregular_margin": BinaryFinding(
        "margin",
        _build_class(
            "lobulated, irregular or extrathyroidal margin",
            [Margin.LOBULATED, Margin.IRREGULAR, Margin.EXTRATHYROIDAL_EXTENSION],
        ),
        _build_class("smooth or ill-defined margin", [Margin.SMOOTH, Margin.ILL_DEFINED]),
    ),
    "punctate_foci": _build_focus_finding(Focus.PUNCTATE, "punctate foci"),
    "macrocalcification": _build_focus_finding(Focus.MACROCALCIFICATION, "macrocalcification"),
    "peripheral_calcification": _build_focus_finding(Focus.PERIPHERAL, "peripheral calcification"),
}
"""By the name under which `metrics.json` and a bundle store each."""
