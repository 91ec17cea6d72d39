"""A nodule's three axes, volume and shape, from all the views that show it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rcaf_monai.imaging.frame import AnnotatedFrame, Mask
from rcaf_monai.imaging.panes import split_annotated_frame
from rcaf_monai.quantitative.lesion import get_relative_spacing
from rcaf_monai.quantitative.morphology import TOLERANCE, label_components
from rcaf_monai.quantitative.shape import NoduleSize, compute_aspect_ratio
from rcaf_monai.quantitative.views import get_pane_view, select_transverse_views

MIN_COMPONENT_FRACTION = 0.2
"""The minimum area of a component, relative to the largest in its pane, for its shape to count."""
_NO_SPACING_REASON = "the pixel spacing is unknown"
_NO_TRANSVERSE_REASON = "no frame is transverse"


@dataclass(frozen=True)
class NoduleDimensions:
    """The size and shape of the masks as given. Each value that is None has an entry in `reasons`."""

    height_mm: float | None = None
    """The extent along the beam."""
    width_mm: float | None = None
    """The extent across the beam in the transverse view or, without one, in a view of unknown plane."""
    length_mm: float | None = None
    """The extent across the beam in the longitudinal view."""
    diameter_mm: float | None = None
    """The largest diameter in any view."""
    volume_ml: float | None = None
    """The volume of the ellipsoid with these three axes."""
    taller_than_wide: bool | None = None
    reasons: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Section:
    """A connected component of a mask in one pane."""

    frame_index: int
    view: str
    aspect_ratio: float | None
    size: NoduleSize | None
    """None without a spacing, and for all but the pane's largest component."""


def measure_dimensions(frames: Sequence[AnnotatedFrame], views: Sequence[str]) -> NoduleDimensions:
    """Measure one nodule. Each pane of a split screen is a view, measured at its own spacing.

    Args:
        frames: whole frames, each listed once, with the masks of this nodule alone.
        views: `transverse`, `longitudinal` or an empty string for each frame.
    """
    sections = [
        section
        for index, (frame, view) in enumerate(zip(frames, views, strict=True))
        for section in _measure_sections(frame, index, view)
    ]
    sizes = _measure_axes(sections)
    reasons = dict.fromkeys(sizes, _NO_SPACING_REASON)
    if sizes["diameter_mm"]:
        reasons |= {
            "width_mm": _NO_TRANSVERSE_REASON,
            "length_mm": "no frame is longitudinal, and no split screen shows two views of the nodule",
            "volume_ml": "it needs both a transverse and a longitudinal view",
        }
    reasons = {name: reasons[name] for name, value in sizes.items() if value is None}
    taller_than_wide, shape_reason = _classify_shape(sections)
    if shape_reason:
        reasons["taller_than_wide"] = shape_reason
    return NoduleDimensions(**sizes, taller_than_wide=taller_than_wide, reasons=reasons)


def _measure_sections(annotated: AnnotatedFrame, frame_index: int, view: str) -> list[_Section]:
    sections, panes = [], split_annotated_frame(annotated)
    for _, cropped in panes:
        assert cropped.mask is not None
        spacing, relative_spacing = cropped.frame.spacing, get_relative_spacing(cropped.frame)
        # A second large component may be another view, beyond a seam that was not found.
        for rank, mask in enumerate(_select_large_components(cropped.mask)):
            aspect_ratio = compute_aspect_ratio(mask, relative_spacing) if relative_spacing else None
            size = NoduleSize.measure_mask(mask, spacing) if spacing and rank == 0 else None
            sections.append(_Section(frame_index, get_pane_view(view, len(panes)), aspect_ratio, size))
    return sections


def _select_large_components(mask: Mask) -> list[Mask]:
    """Return the components of at least `MIN_COMPONENT_FRACTION`, largest first."""
    labels, areas = label_components(mask)
    order = np.argsort(-areas, kind="stable")
    return [labels == label for label in order if areas[label] >= MIN_COMPONENT_FRACTION * areas.max()]


def _measure_axes(sections: Sequence[_Section]) -> dict[str, float | None]:
    """Return the size fields of `NoduleDimensions`, each axis from the largest section in its plane."""
    sizes_by_view: dict[str, list[NoduleSize]] = {"transverse": [], "longitudinal": [], "": []}
    sizes_by_frame: dict[int, list[NoduleSize]] = {}
    for section in sections:
        if section.size:
            sizes_by_view[section.view].append(section.size)
            sizes_by_frame.setdefault(section.frame_index, []).append(section.size)
    # Two panes are taken to be orthogonal, and the wider one longitudinal. Swapping them keeps the volume.
    pairs = [sorted(sizes, key=lambda size: size.width_mm) for sizes in sizes_by_frame.values() if sizes[1:]]
    transverse = _select_largest(sizes_by_view["transverse"] or [pair[0] for pair in pairs])
    longitudinal = _select_largest(sizes_by_view["longitudinal"] or [pair[-1] for pair in pairs])
    if not transverse and not longitudinal:
        transverse = _select_largest(sizes_by_view[""])
    primary, volume_ml = transverse or longitudinal, None
    if transverse and longitudinal:
        volume_ml = math.pi / 6 * transverse.height_mm * transverse.width_mm * longitudinal.width_mm / 1000
    return {
        "height_mm": primary.height_mm if primary else None,
        "width_mm": transverse.width_mm if transverse else None,
        "length_mm": longitudinal.width_mm if longitudinal else None,
        "diameter_mm": max((section.size.diameter_mm for section in sections if section.size), default=None),
        "volume_ml": volume_ml,
    }


def _select_largest(sizes: Sequence[NoduleSize]) -> NoduleSize | None:
    return max(sizes, key=lambda size: size.area_mm2, default=None)


def _classify_shape(sections: Sequence[_Section]) -> tuple[bool | None, str]:
    """Return whether the nodule is taller than wide and "", or None and the reason."""
    candidates = [sections[index] for index in select_transverse_views([item.view for item in sections])]
    if not candidates:
        return None, _NO_TRANSVERSE_REASON
    if not any(section.aspect_ratio for section in candidates):
        return None, _NO_SPACING_REASON
    if candidates[0].view == "transverse":  # the section that gives the height and the width decides
        largest = _select_largest([section.size for section in candidates if section.size])
        sections = [section for section in candidates if section.size is largest]
    answers = {section.aspect_ratio > 1 + TOLERANCE for section in sections if section.aspect_ratio}
    if len(answers) > 1:
        return None, "the views disagree, and no single one is known to be transverse"
    return answers.pop(), ""
