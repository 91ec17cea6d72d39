"""The pixel spacing, geometry and imaging mode that the header of a DICOM image states."""

import re
from itertools import combinations

import numpy as np
from pydicom import Dataset

from rcaf_monai.imaging.frame import DOPPLER_REASON, Box, PaneRegion, Spacing
from rcaf_monai.imaging.geometry import Grid, ImageGeometry
from rcaf_monai.imaging.limits import is_plausible_spacing

M_MODE_REASON = "it is M-mode, not B-mode"
SPECTRAL_REASON = "it is spectral Doppler, not B-mode"
MIN_PANE_SIDE = 32
"""The minimum rows and columns of a tissue region that is a pane."""
MAX_PANE_OVERLAP = 2
"""The rows or columns that adjacent regions may have in common, as with an exclusive upper bound."""
_UNITS_CENTIMETRES = 3
_FORMAT_2D = 1
_DATA_TYPE_TISSUE = 1
_REASON_BY_SPATIAL_FORMAT = {2: M_MODE_REASON, 3: SPECTRAL_REASON}
"""By RegionSpatialFormat (PS3.3 C.8.5.5.1.1)."""
_REASON_BY_DATA_TYPE = {2: DOPPLER_REASON, 3: SPECTRAL_REASON, 4: SPECTRAL_REASON}
"""By RegionDataType (PS3.3 C.8.5.5.1.2)."""
_REASON_BY_MODE_BIT = {
    0x0002: M_MODE_REASON,
    0x0004: SPECTRAL_REASON,
    0x0008: SPECTRAL_REASON,
    0x0010: DOPPLER_REASON,
    0x0020: M_MODE_REASON,
    0x0040: "it is a 3D rendering, not B-mode",
    0x0100: DOPPLER_REASON,
    0x0200: "it is tissue characterization, such as elastography, not B-mode",
}
"""By bit of ImageType value 4 (PS3.3 C.8.5.6.1.1)."""


def get_mode_reason(header: Dataset) -> str:
    """Return why the header rules out plain B-mode, or "" if it does not.

    Args:
        header: the attributes of a DICOM image.
    """
    for region in _get_regions(header):
        reason = _REASON_BY_SPATIAL_FORMAT.get(region.get("RegionSpatialFormat"))
        if reason := reason or _REASON_BY_DATA_TYPE.get(region.get("RegionDataType")):
            return reason
    modes = header.ImageType[3] if "ImageType" in header and header["ImageType"].VM > 3 else ""
    mode_bits = int(modes, 16) if re.fullmatch("[0-9A-F]{4}", modes) else 0
    return next((reason for bit, reason in _REASON_BY_MODE_BIT.items() if mode_bits & bit), "")


def find_spacing(header: Dataset) -> tuple[Spacing | None, str]:
    """Return the (row, column) spacing in mm and "", or None and the reason why it is unknown.

    Args:
        header: the attributes of a DICOM image.
    """
    regions = list(filter(_is_calibrated, _get_tissue_regions(header)))
    if not regions:
        stated = _get_stated_spacing(header)
        return (
            stated,
            "" if stated else "the file has no calibrated tissue region and no measured PixelSpacing",
        )
    if _is_rescaled(header):
        return None, "the tissue region overhangs both width and height, so the image has been rescaled"
    spacings = [_get_region_spacing(region) for region in regions]
    has_uncalibrated_pane = any(pane.spacing is None for pane in find_pane_regions(header))
    if has_uncalibrated_pane or not np.allclose(spacings, spacings[0], rtol=1e-3, atol=0):
        return None, "the file's tissue regions disagree about the spacing"
    return spacings[0], ""


def find_pane_regions(header: Dataset) -> tuple[PaneRegion, ...]:
    """Return the tissue regions of a split screen in reading order, or none if the header declares none.

    Args:
        header: the attributes of a DICOM image.
    """
    tissue_regions, panes = _get_tissue_regions(header), []
    # PixelSpacing applies only if no region is calibrated, since another pane may have another scale.
    default_spacing = None if any(map(_is_calibrated, tissue_regions)) else _get_stated_spacing(header)
    for region in tissue_regions:
        box = _get_region_span(region, "Y", header.Rows), _get_region_span(region, "X", header.Columns)
        pane = PaneRegion(box, _get_region_spacing(region) if _is_calibrated(region) else default_spacing)
        if min(span.stop - span.start for span in box) >= MIN_PANE_SIDE and pane not in panes:
            panes.append(pane)
    if len(panes) < 2 or _is_rescaled(header):
        return ()
    # Reading order: a pane is in the second row if it starts at the end of another, or below.
    second_row_start = min(pane.box[0].stop for pane in panes) - MAX_PANE_OVERLAP
    panes.sort(key=lambda pane: (pane.box[0].start >= second_row_start, pane.box[1].start))
    for first, second in combinations(range(len(panes)), 2):
        if (trimmed := _trim_box(panes[first].box, panes[second].box)) is None:
            return ()
        panes[first] = PaneRegion(trimmed, panes[first].spacing)
    return tuple(panes)


def get_pixel_aspect_ratio(header: Dataset) -> float:
    """Return pixel height divided by pixel width, or 1 if PixelAspectRatio is absent or invalid.

    Args:
        header: the attributes of a DICOM image.
    """
    sizes = get_numbers(header, "PixelAspectRatio")
    return sizes[0] / sizes[1] if len(sizes) == 2 and min(sizes) > 0 else 1.0


def get_geometry(header: Dataset) -> ImageGeometry:
    """Return the axis directions that ITK derives from ImageOrientationPatient, which a mask then carries.

    Args:
        header: the attributes of a DICOM image.
    """
    cosines = get_numbers(header, "ImageOrientationPatient")
    if len(cosines) != 6 or not (normal := np.cross(cosines[:3], cosines[3:])).any():
        return ImageGeometry()
    return ImageGeometry(grid=Grid(np.column_stack([cosines[:3], cosines[3:], normal])))


def get_numbers(header: Dataset, keyword: str) -> list[float]:
    """Return the values of a numeric attribute; none if it is absent or malformed, as with a decimal comma.

    Args:
        header: the attributes of a DICOM image.
        keyword: the attribute's keyword.
    """
    try:
        return [float(value) for value in np.ravel(header.get(keyword, ()))]
    except (TypeError, ValueError):
        return []


def _get_regions(header: Dataset) -> list[Dataset]:
    return list(header.get("SequenceOfUltrasoundRegions") or ())


def _get_stated_spacing(header: Dataset) -> Spacing | None:
    stated = get_numbers(header, "PixelSpacing")
    is_placeholder = stated == [1, 1]  # converters write 1 mm for an unknown spacing
    if len(stated) != 2 or not is_plausible_spacing(*stated) or is_placeholder:
        return None
    return stated[0], stated[1]


def _get_tissue_regions(header: Dataset) -> list[Dataset]:
    return [
        region
        for region in _get_regions(header)
        if (region.get("RegionSpatialFormat"), region.get("RegionDataType"))
        == (_FORMAT_2D, _DATA_TYPE_TISSUE)
    ]


def _is_calibrated(region: Dataset) -> bool:
    units = region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection")
    return units == (_UNITS_CENTIMETRES,) * 2 and is_plausible_spacing(*_get_region_spacing(region))


def _is_rescaled(header: Dataset) -> bool:
    """Return whether a tissue region overhangs both the width and the height of the image."""
    return any(
        (region.get("RegionLocationMaxX1") or 0) > header.Columns
        and (region.get("RegionLocationMaxY1") or 0) > header.Rows
        for region in _get_tissue_regions(header)
    )


def _get_region_span(region: Dataset, axis: str, size: int) -> slice:
    """Return a region's range on the `axis` X or Y, clipped to the image. DICOM's bounds are inclusive."""
    start, last = region.get(f"RegionLocationMin{axis}0") or 0, region.get(f"RegionLocationMax{axis}1") or 0
    return slice(max(int(start), 0), min(int(last) + 1, size))


def _trim_box(box: Box, later_box: Box) -> Box | None:
    """Return `box` without its overlap with a box to its right or below; None if one is an inset."""
    rows, columns = box
    row_overlap, column_overlap = (
        min(span.stop, other.stop) - max(span.start, other.start)
        for span, other in zip(box, later_box, strict=True)
    )
    if min(row_overlap, column_overlap) <= 0:
        return box
    if column_overlap <= MAX_PANE_OVERLAP:
        return rows, slice(columns.start, columns.stop - column_overlap)
    return (slice(rows.start, rows.stop - row_overlap), columns) if row_overlap <= MAX_PANE_OVERLAP else None


def _get_region_spacing(region: Dataset) -> Spacing:
    return 10 * abs(region.get("PhysicalDeltaY") or 0), 10 * abs(region.get("PhysicalDeltaX") or 0)
