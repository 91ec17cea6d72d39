"""The names and units of the features, and the settings on which their values depend."""

import math
from dataclasses import dataclass, fields
from typing import Self

from rcaf_monai.errors import InputError

FEATURE_GROUPS = {
    "Shape": ("aspect_ratio", "perimeter_area_ratio"),
    "Echotexture": (
        "echogenicity_mean",
        "echogenicity_median",
        "echogenicity_std",
        "entropy_mean",
        "entropy_std",
        "glcm_contrast",
        "glcm_correlation",
        "glcm_homogeneity",
        "glcm_energy",
    ),
    "Margin": ("gradient_mean", "gradient_std", "profile_mean", "profile_std", "kl_divergence"),
    "Structure": (
        "microcalc_density",
        "macrocalc_density",
        "calcified_area_pct",
        "peripheral_calc_count",
        "cystic_area_pct",
    ),
}
FEATURES = tuple(name for group in FEATURE_GROUPS.values() for name in group)
"""The paper's 21 features, in the order of its Table 2."""

_COLLINEAR_IN_PAPER = {
    "echogenicity_median",
    "entropy_std",
    "glcm_correlation",
    "glcm_homogeneity",
    "glcm_energy",
    "gradient_mean",
    "profile_std",
}
PAPER_FEATURES = tuple(name for name in FEATURES if name not in _COLLINEAR_IN_PAPER)
"""The 14 inputs of the paper's forest (its Table 3)."""

REFERENCE_FEATURES = (
    "echogenicity_mean",
    "echogenicity_median",
    *FEATURE_GROUPS["Margin"],
    "cystic_area_pct",
)
"""The features that depend on the reference region."""

EXTRAS = (
    "height_mm",
    "width_mm",
    "diameter_mm",
    "area_mm2",
    "circularity",
    "peripheral_calc_area_mm2",
    "anechoic_area_pct",
)
"""Measurements that are reported with the features but are not inputs of the forest."""

UNITS = {
    "perimeter_area_ratio": "1/mm",
    "echogenicity_std": "grey (0 to 1)",
    "entropy_mean": "bit",
    "entropy_std": "bit",
    "glcm_contrast": "level²",
    "gradient_mean": "1/mm",
    "gradient_std": "1/mm",
    "kl_divergence": "nat",
    "microcalc_density": "1/mm²",
    "macrocalc_density": "1/mm²",
    "calcified_area_pct": "%",
    "cystic_area_pct": "%",
}

_BOOLEAN_FIELDS = ("refine", "remove_overlays")


@dataclass(frozen=True)
class FeatureSettings:
    """The parameters of a measurement. Every result and every subtype model stores them by field name."""

    refine: bool = True
    """Open the mask and move its contour to the nearest edge before measuring."""
    opening_mm: float = 0.2
    """Radius of the opening of the mask and of cystic regions."""
    snake_blur_mm: float = 0.3
    """Standard deviation of the Gaussian blur before edge detection."""
    snake_reach_mm: float = 0.5
    """Maximum displacement of a contour point."""
    snake_iterations: int = 200
    """Maximum number of iterations of the active contour."""
    dark: float = 0.2
    """Grey (0 to 1) below which a pixel is fluid (from the paper)."""
    bright: float = 0.85
    """Grey (0 to 1) above which a pixel is calcified (from the paper)."""
    band_mm: float = 0.5
    """Half the width of the margin (from the paper)."""
    entropy_radius_mm: float = 0.7
    """Radius of the neighbourhood of local entropy (from the paper)."""
    ring_inner_mm: float = 1.0
    """Minimum distance of the automatic reference region from the mask."""
    ring_outer_mm: float = 4.0
    """Maximum distance of the automatic reference region from the mask."""
    min_reference_mm2: float = 1.0
    """Minimum area of the reference region."""
    min_focus_mm2: float = 0.05
    """Minimum area of a calcification."""
    micro_mm: float = 1.5
    """Maximum diameter of a microcalcification (from the paper)."""
    rim_mm: float = 1.0
    """Width of the zone in which a calcification is peripheral."""
    min_cyst_mm2: float = 0.5
    """Minimum area of a cystic region."""
    remove_overlays: bool = True
    """Inpaint calipers and text on the scan before measuring."""

    def __post_init__(self) -> None:
        for name in _BOOLEAN_FIELDS:
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} is {getattr(self, name)!r}.", f"Set {name} to True or False.")
        for name in self._get_numeric_field_names():
            value = getattr(self, name)
            is_count = name == "snake_iterations"
            has_valid_type = isinstance(value, int if is_count else int | float) and not isinstance(
                value, bool
            )
            if not (has_valid_type and 0 < value < math.inf):
                raise InputError(
                    f"the setting {name} is {value!r}.",
                    f"Set it to a positive {'integer' if is_count else 'number'}.",
                )
        if not self.dark < self.bright < 1:
            raise InputError(f"dark is {self.dark} and bright is {self.bright}.", "Keep dark < bright < 1.")
        if self.ring_inner_mm >= self.ring_outer_mm:
            raise InputError(
                f"ring_inner_mm is {self.ring_inner_mm} and ring_outer_mm is {self.ring_outer_mm}.",
                "Keep ring_inner_mm < ring_outer_mm.",
            )

    @classmethod
    def from_options(cls, refine: bool, overrides: object = None) -> Self:
        """Build the settings from a command's options.

        Args:
            refine: the `refine` option.
            overrides: the `feature_settings` option: a dict of the other fields by name, or None.
        """
        overrides = overrides or {}
        field_names = [field.name for field in fields(cls) if field.name != "refine"]
        if not isinstance(overrides, dict) or not set(overrides) <= set(field_names):
            raise InputError(
                f"feature_settings is {overrides!r}.",
                f"Write it as '{{ring_outer_mm: 5}}', with names from: {', '.join(field_names)}.",
            )
        return cls(refine, **overrides)

    @classmethod
    def _get_numeric_field_names(cls) -> list[str]:
        return [field.name for field in fields(cls) if field.name not in _BOOLEAN_FIELDS]


DEFAULTS = FeatureSettings()
