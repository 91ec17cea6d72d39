"""The findings that TI-RADS scores."""

from dataclasses import dataclass, fields
from enum import StrEnum


class Composition(StrEnum):
    """The proportions of solid tissue and fluid."""

    CYSTIC = "cystic"
    SPONGIFORM = "spongiform"
    MIXED = "mixed"
    SOLID = "solid"
    INDETERMINATE = "cannot be determined"


class Echogenicity(StrEnum):
    """The brightness of the solid component, relative to the parenchyma."""

    ANECHOIC = "anechoic"
    HYPERECHOIC = "hyperechoic"
    ISOECHOIC = "isoechoic"
    HYPOECHOIC = "hypoechoic"
    VERY_HYPOECHOIC = "very hypoechoic"
    INDETERMINATE = "cannot be determined"


class Shape(StrEnum):
    """The extent along the beam against the extent across it, on a transverse image."""

    WIDER_THAN_TALL = "wider than tall"
    ROUND = "round"
    TALLER_THAN_WIDE = "taller than wide"


class Margin(StrEnum):
    """The border of the nodule."""

    SMOOTH = "smooth"
    ILL_DEFINED = "ill-defined"
    LOBULATED = "lobulated"
    IRREGULAR = "irregular"
    EXTRATHYROIDAL_EXTENSION = "extrathyroidal extension"
    INDETERMINATE = "cannot be determined"


class Focus(StrEnum):
    """One type of echogenic focus. A nodule may have several."""

    COMET_TAIL = "comet tail"
    MACROCALCIFICATION = "macrocalcification"
    PERIPHERAL = "peripheral"
    PUNCTATE = "punctate"


@dataclass(frozen=True)
class Descriptors:
    """The findings of one nodule. None is a missing value; `INDETERMINATE` is a reader's finding."""

    composition: Composition | None = None
    echogenicity: Echogenicity | None = None
    shape: Shape | None = None
    margin: Margin | None = None
    foci: frozenset[Focus] | None = None
    """Empty if the nodule has none."""

    @property
    def missing_names(self) -> tuple[str, ...]:
        """The fields that are None."""
        return tuple(name for name in DESCRIPTOR_NAMES if getattr(self, name) is None)

    def to_columns(self) -> dict[str, str]:
        """Return each descriptor as a table's cell would give it; empty if it is missing."""
        cells = {name: str(getattr(self, name) or "") for name in DESCRIPTOR_NAMES}
        return cells | {"foci": "" if self.foci is None else "+".join(sorted(self.foci)) or "none"}


DESCRIPTOR_NAMES = tuple(field.name for field in fields(Descriptors))
CYSTIC_COMPOSITIONS = (Composition.CYSTIC, Composition.SPONGIFORM)
"""The compositions that give the lowest level, whatever the other descriptors are."""
TISSUE_ECHOGENICITIES = (
    Echogenicity.HYPERECHOIC,
    Echogenicity.ISOECHOIC,
    Echogenicity.HYPOECHOIC,
    Echogenicity.VERY_HYPOECHOIC,
)
"""The echogenicities that a solid component can have."""
