"""EU-TIRADS classes (Russ et al., 2017), over every value of a missing or indeterminate descriptor."""

from rcaf_monai.tirads.descriptors import (
    CYSTIC_COMPOSITIONS,
    Composition,
    Descriptors,
    Echogenicity,
    Focus,
    Margin,
    Shape,
)

_ECHOGENICITY_CLASSES: dict[Echogenicity | None, set[int]] = {
    Echogenicity.HYPERECHOIC: {3},
    Echogenicity.ISOECHOIC: {3},
    Echogenicity.HYPOECHOIC: {4},
    Echogenicity.VERY_HYPOECHOIC: {5},
}
_HIGH_RISK_MARGINS = (Margin.LOBULATED, Margin.IRREGULAR, Margin.EXTRATHYROIDAL_EXTENSION)


def compute_eu_classes(descriptors: Descriptors) -> set[int]:
    """Return every class, from 2 to 5, that the descriptors allow.

    Args:
        descriptors: the findings. EU-TIRADS has no value for `cannot be determined`, so that counts as
            missing. So does a round shape, since the sources do not settle whether it is high-risk.
    """
    if descriptors.composition in CYSTIC_COMPOSITIONS:
        return {2}
    shape, margin, foci = descriptors.shape, descriptors.margin, descriptors.foci
    if shape == Shape.TALLER_THAN_WIDE or margin in _HIGH_RISK_MARGINS or Focus.PUNCTATE in (foci or ()):
        classes = {5}
    else:
        classes = _ECHOGENICITY_CLASSES.get(descriptors.echogenicity, {3, 4, 5})
        if shape in (None, Shape.ROUND) or margin in (None, Margin.INDETERMINATE) or foci is None:
            classes = classes | {5}
    return classes | ({2} if descriptors.composition in (None, Composition.INDETERMINATE) else set())
