"""Size and shape (features 1 and 2)."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from rcaf_monai.imaging.frame import Mask, Spacing
from rcaf_monai.imaging.measurement import compute_diameter
from rcaf_monai.quantitative.contour import compute_contour_length
from rcaf_monai.quantitative.lesion import Lesion
from rcaf_monai.quantitative.morphology import find_bounding_window


@dataclass(frozen=True)
class NoduleSize:
    """The size of one connected component. Height is the extent in depth, along the beam."""

    height_mm: float
    width_mm: float
    diameter_mm: float
    area_mm2: float

    @classmethod
    def measure_mask(cls, mask: Mask, spacing: Spacing) -> Self:
        """Measure one connected component.

        Args:
            mask: non-empty boolean mask, shape (rows, columns).
            spacing: mm between rows and between columns.
        """
        crop = mask[find_bounding_window(mask)]
        return cls(
            height_mm=crop.shape[0] * spacing[0],
            width_mm=crop.shape[1] * spacing[1],
            diameter_mm=compute_diameter(crop, spacing),
            area_mm2=int(np.count_nonzero(crop)) * spacing[0] * spacing[1],
        )


def compute_aspect_ratio(mask: Mask, relative_spacing: Spacing) -> float:
    """Return the height over the width of a mask's bounding box.

    Args:
        mask: non-empty boolean mask, shape (rows, columns).
        relative_spacing: the distance between rows and between columns, in any one unit.
    """
    row_count, column_count = mask[find_bounding_window(mask)].shape
    return float(row_count * relative_spacing[0] / (column_count * relative_spacing[1]))


def measure_size(lesion: Lesion) -> tuple[float, ...]:
    """Return the height, width and largest diameter in mm, and the area in mm², of the mask as given.

    Args:
        lesion: the lesion to measure. Refinement has no effect, so that every output reports one size.
    """
    return astuple(NoduleSize.measure_mask(lesion.given_mask, lesion.spacing))


def measure_aspect_ratio(lesion: Lesion) -> tuple[float, ...]:
    """Return the height over the width.

    Args:
        lesion: the lesion to measure.
    """
    return (compute_aspect_ratio(lesion.mask, lesion.relative_spacing),)


def measure_perimeter_ratio(lesion: Lesion) -> tuple[float, ...]:
    """Return the perimeter over the area, in 1/mm.

    Args:
        lesion: the lesion to measure.
    """
    area_mm2 = lesion.area_mm2
    return (compute_contour_length(lesion.contour) / area_mm2,)


def measure_circularity(lesion: Lesion) -> tuple[float, ...]:
    """Return 4π × area / perimeter², which is 1 for a disc.

    Args:
        lesion: the lesion to measure.
    """
    area = math.prod(lesion.relative_spacing) * int(lesion.histogram.sum())
    return (4 * math.pi * area / compute_contour_length(lesion.contour) ** 2,)
