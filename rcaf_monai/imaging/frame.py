"""Ultrasound frames, their masks, and the files that hold them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.imaging.geometry import ImageGeometry

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Spacing = tuple[float, float]
Box = tuple[slice, slice]
"""A range of rows and a range of columns."""
Polygons = tuple[tuple[tuple[float, float], ...], ...]
"""Closed contours, as (x, y) points in pixels. The empty tuple declares a frame free of nodules."""

DOPPLER_REASON = "it is colour Doppler, not B-mode"
"""The `Frame.rejection_reason` of a colour Doppler frame."""


@dataclass(frozen=True)
class MaskFiles:
    """Several mask files of one image. The mask is their union."""

    paths: tuple[Path, ...]

    @property
    def name(self) -> str:
        """The file names, for messages."""
        return " + ".join(path.name for path in self.paths)


@dataclass(frozen=True)
class PaneRegion:
    """The location and the scale of one view in a frame."""

    box: Box
    spacing: Spacing | None
    """Millimetres between rows and between columns."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Uncropped 8-bit grey pixels, with rows as depth."""

    pixels: Pixels
    spacing: Spacing | None = None
    """Millimetres between rows and between columns."""
    spacing_reason: str = ""
    """Why the spacing is unknown, if it is."""
    rejection_reason: str = ""
    """Why the frame is not B-mode tissue, such as `DOPPLER_REASON`; empty if it is."""
    synthetic: bool = False
    modality: str = ""
    """DICOM's Modality; empty for other files."""
    body_part: str = ""
    """DICOM's BodyPartExamined, in capitals; empty if the file has none."""
    pixel_aspect_ratio: float = 1.0
    """Pixel height divided by pixel width. It applies only while `spacing` is None."""
    pane_regions: tuple[PaneRegion, ...] = ()
    """The views that the file declares, in reading order. If empty, `find_panes` examines the pixels."""

    @property
    def has_spacing(self) -> bool:
        """Whether the frame or one of its panes has a spacing."""
        return bool(self.spacing) or any(region.spacing for region in self.pane_regions)

    @property
    def relative_spacing(self) -> Spacing:
        """Row and column spacing for shape: `spacing` in mm if it is known, else in pixel widths."""
        return self.spacing or (self.pixel_aspect_ratio, 1.0)


@dataclass(frozen=True, eq=False)
class AnnotatedFrame:
    """A frame with its nodule and parenchyma masks, which have the shape of the frame."""

    frame: Frame
    mask: Mask | None = None
    parenchyma: Mask | None = None


@dataclass(frozen=True)
class Clip:
    """An image file whose header has been read. A still is a clip of one frame."""

    length: int
    shape: tuple[int, ...]
    """Rows and columns of the decoded, depth-first frames."""
    decode: Callable[[Sequence[int]], Iterator[Frame]]
    """Decodes the frames at the given zero-based indices."""
    geometry: ImageGeometry = field(default_factory=ImageGeometry)
    """How the file is stored. `decode` has already applied its transform."""
    path: Path | None = None
    """The file; None for a frame in memory."""
