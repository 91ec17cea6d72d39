"""The nodules' contours and numbers as a TID 1500 report, which viewers draw on the source images."""

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import UltrasoundMultiFrameImageStorage
from skimage.measure import approximate_polygon, find_contours

from rcaf_monai.imaging.frame import Mask
from rcaf_monai.inference.nodule_result import NoduleResult, NoduleView
from rcaf_monai.reporting.dicom.series import StudyContent
from rcaf_monai.reporting.dicom.structured_report import (
    SCHEME,
    build_algorithm,
    build_decision,
    build_document,
    build_measurement,
    build_root_item,
    build_text_items,
)
from rcaf_monai.reporting.exam.card import DECISION_THRESHOLD, NoduleCard, format_exam_lines

SERIES_NUMBER = 9004
_MM = codes.UCUM.Millimeter
_DIMENSIONS = {
    "diameter_mm": (codes.SCT.Diameter, _MM),
    "height_mm": (Code("height", SCHEME, "Height along the beam"), _MM),
    "width_mm": (codes.SCT.Width, _MM),
    "length_mm": (Code("length", SCHEME, "Length in the second plane"), _MM),
    "volume_ml": (codes.SCT.Volume, Code("ml", "UCUM", "milliliter")),
}
"""The concept and unit of each field of `NoduleDimensions`. OHIF draws a group's first five numbers."""
_FINDING_SITES = {
    "left": (codes.SCT.LeftLobeOfThyroid, codes.SCT.Left),
    "right": (codes.SCT.RightLobeOfThyroid, codes.SCT.Right),
    "isthmus": (codes.SCT.ThyroidIsthmus, None),
    "": (codes.SCT.Thyroid, None),
}


def build_measurement_report(content: StudyContent) -> hd.sr.ComprehensiveSR:
    """Return a report with one group for each nodule. OHIF shows nothing if a group has no image region.

    Args:
        content: the results of a study that has at least one nodule.
    """
    groups = [_build_nodule_group(card, content) for card in content.cards]
    root = build_root_item(content, codes.DCM.ImagingMeasurementReport, groups)
    return build_document(content, root, SERIES_NUMBER, "measurements")


def _build_nodule_group(
    card: NoduleCard, content: StudyContent
) -> hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    nodule, view = card.nodule, card.key_view
    group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(content.derive_uid("nodule", nodule.number), card.title),
        referenced_region=_build_image_region(view, content.headers[view.frame.source]),
        finding_type=codes.SCT.ThyroidNodule,
        finding_sites=[hd.sr.FindingSite(*_FINDING_SITES[nodule.laterality])],
        algorithm_id=build_algorithm(content),
        measurements=_build_measurements(nodule),
        qualitative_evaluations=[build_decision(DECISION_THRESHOLD, card.is_referred)],
    )
    comments = [*card.format_lines()[1:], *format_exam_lines(content.result), *content.disclaimers]
    group[0].ContentSequence.extend(build_text_items(codes.DCM.Comment, comments))
    return group


def _build_measurements(nodule: NoduleResult) -> list[hd.sr.Measurement]:
    values = [(codes.DCM.ProbabilityOfCancer, 100 * nodule.probability, codes.UCUM.Percent)]
    for field, (name, unit) in _DIMENSIONS.items():
        if nodule.dimensions and (value := getattr(nodule.dimensions, field)) is not None:
            values.append((name, value, unit))
    return [build_measurement(name, value, unit) for name, value, unit in values]


def _build_image_region(view: NoduleView, header: Dataset) -> hd.sr.ImageRegion:
    """highdicom rejects retired and private SOP classes, so the image's class is set afterwards."""
    frame_numbers = [view.frame.number] if view.frame.number else None
    source = hd.sr.SourceImageForRegion(
        UltrasoundMultiFrameImageStorage, header.SOPInstanceUID, frame_numbers
    )
    region = hd.sr.ImageRegion("POLYLINE", trace_polyline(view.mask), source)
    region.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPClassUID = header.SOPClassUID
    return region


def trace_polyline(mask: Mask) -> NDArray[np.float64]:
    """Return the closed outer contour as (column, row) points, with pixel centres at half-integers.

    Args:
        mask: one connected component, shape (height, width).
    """
    contour = max(
        find_contours(np.pad(mask, 1), 0.5, fully_connected="high"),
        key=lambda points: np.ptp(points, axis=0).sum(),
    )
    vertices: NDArray[np.float64] = approximate_polygon(contour, 0.01)
    return vertices[:, ::-1] - 0.5
