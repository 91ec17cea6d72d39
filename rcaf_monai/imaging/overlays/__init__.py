"""Detection and removal of the graphics that a scanner draws on the tissue. See docs/overlays.md.

Only shapes that tissue cannot produce are removed: crosses, the lines and index labels that belong to them,
and rows of glyphs. An isolated bright focus is never an overlay.
"""

from dataclasses import dataclass

import numpy as np

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.imaging.overlays.calipers import Caliper, find_calipers
from rcaf_monai.imaging.overlays.inpainting import inpaint_pixels
from rcaf_monai.imaging.overlays.lines import segment_measurement_lines
from rcaf_monai.imaging.overlays.text import segment_index_labels, segment_words
from rcaf_monai.imaging.scan_area import ScanArea, find_scan_area

MAX_SHADOW_LEVEL = 8
"""The maximum grey level of the black border that some scanners draw around graphics."""


@dataclass(frozen=True, eq=False)
class Overlays:
    """The graphics on a scan."""

    mask: Mask
    """The pixels to inpaint, with the shape of the scan."""
    calipers: tuple[Caliper, ...]
    has_text: bool
    """Whether the scan has text other than the calipers' index labels."""


def detect_overlays(scan: Pixels) -> Overlays:
    """Return the calipers, measurement lines and text of a scan.

    Args:
        scan: grey levels at their stored resolution, shape (rows, columns), as `ScanArea.crop` returns them.
    """
    calipers = tuple(find_calipers(scan))
    mask = np.zeros(scan.shape, bool)
    for caliper in calipers:
        mask[caliper.pixel_indices] = True
    if calipers:
        mask |= segment_measurement_lines(inpaint_pixels(scan, mask), calipers)
    words = segment_words(scan, mask)
    mask |= segment_index_labels(scan, mask, calipers) | words
    if calipers:
        mask |= dilate_mask(mask, 3) & (scan <= MAX_SHADOW_LEVEL)
    return Overlays(mask, calipers, bool(words.any()))


def remove_overlays(pixels: Pixels, area: ScanArea | None = None) -> Pixels:
    """Return a frame with the overlays in its scan area inpainted; `pixels` itself if it has none.

    Args:
        pixels: grey levels at their stored resolution, shape (rows, columns).
        area: the scan area; by default `find_scan_area(pixels)`.
    """
    area = area or find_scan_area(pixels)
    scan = area.crop(pixels)
    mask = detect_overlays(scan).mask
    if not mask.any():
        return pixels
    return np.where(area.paste(area.crop(area.paste(mask))), area.paste(inpaint_pixels(scan, mask)), pixels)
