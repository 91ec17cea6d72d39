"""What the header of a volume file says, whatever its format."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.frame import Spacing
from rcaf_monai.imaging.geometry import Grid, Transform
from rcaf_monai.imaging.limits import is_plausible_depth, is_plausible_spacing

NOTES_KEY = "ITK_FileNotes"
"""The metadata key of a free-text note. ITK stores it in the field `descrip` of a NIfTI file."""
MILLIMETRES_PER_UNIT = {"mm": 1, "cm": 10, "m": 1000, "um": 0.001, "µm": 0.001, "micron": 0.001}
PRINT_RESOLUTIONS_DPI = (72, 96, 100, 110, 120, 144, 150, 180, 200, 220, 240, 300, 330, 350, 400, 600, 1200)


@dataclass(frozen=True, eq=False)
class VolumeHeader:
    """The header of a volume file."""

    size: tuple[int, ...]
    """The sizes of the spatial and temporal axes: stored columns, stored rows, and any others."""
    component_count: int
    grid: Grid
    read_values: Callable[[], NDArray[Any]]
    """Reads the voxels in C order of (..., rows, columns, components)."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """The file's key-value pairs."""
    units: Sequence[str] = ()
    """The units of `grid`, one for all axes or one for each. The default is mm."""
    has_grid: bool = True
    """False if `grid` is only a default, in a file whose writer keeps the axis order of any array."""
    is_bottom_up: bool = False
    """Whether a field that is not part of the grid says that the deepest row comes first."""
    list_axis: int | None = None
    """The index of the NRRD axis of kind `list` that holds the components, if there is one."""

    @property
    def shape(self) -> tuple[int, int]:
        """The stored (rows, columns)."""
        return self.size[1], self.size[0]

    def read_voxels(self) -> NDArray[Any]:
        """Return the stored values, shape (frames, rows, columns, components)."""
        return self.read_values().reshape(-1, *self.shape, self.component_count)

    def infer_transform(self) -> Transform | None:
        """Return the transform to depth-first pixels, or None if the header does not determine it."""
        if self.is_bottom_up:
            return Transform(flip_rows=True)
        return self.grid.infer_transform(self.shape) if self.has_grid else None

    def find_spacing(self, transform: Transform) -> tuple[Spacing | None, str]:
        """Return the depth-first (row, column) spacing in mm, or None and the reason why it is unknown.

        Args:
            transform: from stored to depth-first pixels.
        """
        assert self.grid.spacing is not None
        units = [unit.lower() for unit in self.units] or ["mm"]
        column_unit, row_unit = (
            re.sub(r"(?:(m)illi|(c)enti)?met(?:er|re)s?", r"\1\2m", unit) for unit in (units * 2)[:2]
        )
        if not {column_unit, row_unit} <= MILLIMETRES_PER_UNIT.keys():
            return None, "the unit of the file's spacing is not mm, cm, m or um"
        # Seven digits undo float32 storage, so that 0.1 mm gives the same measurements in every format.
        row_spacing = float(f"{self.grid.spacing[1] * MILLIMETRES_PER_UNIT[row_unit]:.7g}")
        column_spacing = float(f"{self.grid.spacing[0] * MILLIMETRES_PER_UNIT[column_unit]:.7g}")
        spacing = transform.permute_pair((row_spacing, column_spacing))
        if _is_print_resolution(row_spacing) and _is_print_resolution(column_spacing):
            return None, f"the file's {spacing[0]:.3g} mm is a print resolution, {25.4 / spacing[0]:.0f} dpi"
        if (
            any(math.isclose(step, 1, rel_tol=1e-3) for step in (*spacing, *self.grid.spacing[:2]))
            or not is_plausible_spacing(*spacing)
            or not is_plausible_depth(transform.permute_pair(self.shape)[0], spacing[0])
        ):
            return None, f"the file's {spacing[0]:.3g} mm is a placeholder or in another unit"
        return spacing, ""


def build_grid(steps: Sequence[Sequence[float]], origin: Sequence[float] = ()) -> Grid:
    """Return a 3D grid. An axis whose step is missing, zero or not finite gets a unit step.

    Args:
        steps: for each axis, the displacement in LPS coordinates between neighbouring voxels.
        origin: the position of the first voxel, with up to three coordinates.
    """
    vectors = np.eye(3)
    for axis, step in enumerate(steps[:3]):
        vector = np.array([*step, 0, 0, 0][:3], float)
        if 0 < np.linalg.norm(vector) < np.inf:
            vectors[axis] = vector
    if abs(np.linalg.det(vectors)) == 0 and np.cross(*vectors[:2]).any():
        vectors[2] = np.cross(*vectors[:2])
    spacing = np.linalg.norm(vectors, axis=1)
    return Grid(vectors.T / spacing, np.nan_to_num([*origin, 0.0, 0.0, 0.0][:3]), spacing)


def has_bottom_up_plus_code(metadata: Mapping[str, str]) -> bool:
    """Return whether the Plus toolkit's orientation code says that the row index grows towards the probe.

    Args:
        metadata: the key-value pairs of a NRRD or MHA file.
    """
    code = metadata.get("UltrasoundImageOrientation") or metadata.get("ultrasound image orientation", "")
    return code.strip().startswith(("MN", "UN"))


def _is_print_resolution(millimetres: float) -> bool:
    """Match a usual dots-per-inch value, exactly or rounded to whole pixels per metre as PNG stores it."""
    pixels_per_metre = np.array(PRINT_RESOLUTIONS_DPI) / 0.0254
    steps = 1000 / np.array([pixels_per_metre, np.floor(pixels_per_metre), np.round(pixels_per_metre)])
    tolerance = np.where(steps > 0.26, 1e-3, 1e-5)  # 72 and 96 dpi are often typed with few digits
    return bool((abs(steps - millimetres) <= tolerance * steps).any())
