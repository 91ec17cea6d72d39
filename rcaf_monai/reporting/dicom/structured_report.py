"""The parts that both Structured Reports have: the document, the algorithm and the private codes."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
from highdicom.sr.utils import collect_evidence
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from rcaf_monai import __version__
from rcaf_monai.imaging.io.dicom_references import build_reference_dataset
from rcaf_monai.imaging.io.readers import MANUFACTURER
from rcaf_monai.reporting.dicom.series import StudyContent
from rcaf_monai.reporting.exam.page import THRESHOLD_NAMES

SCHEME = "99RCAF"
"""The private coding scheme, for concepts that DICOM and SNOMED have no code for."""
_DECISIONS = {True: Code("refer", SCHEME, "Refer"), False: Code("do-not-refer", SCHEME, "Do not refer")}


def build_root_item(content: StudyContent, title: Code, groups: Sequence[Any]) -> Dataset:
    """Return the root container of TID 1500.

    Args:
        content: the study's results.
        title: the document title.
        groups: highdicom's measurement groups; at least one.
    """
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        generate_uid(entropy_srcs=[MANUFACTURER, content.model_id]),
        manufacturer_name=MANUFACTURER,
        model_name="RCAF",
    )
    context = hd.sr.ObservationContext(
        observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
    )
    return hd.sr.MeasurementReport(context, codes.SCT.DiagnosticUltrasonography, groups, title)[0]


def build_document(
    content: StudyContent, root: Dataset, series_number: int, title: str
) -> hd.sr.ComprehensiveSR:
    """Return a report in a series of its own, with all images of the study as evidence.

    Args:
        content: the study's results.
        root: the content tree. Its containers are made SEPARATE, or viewers print their values without names.
        series_number: the SeriesNumber.
        title: one word for the SeriesDescription.
    """
    for container in (root, *hd.sr.utils.find_content_items(root, value_type="CONTAINER", recursive=True)):
        container.ContinuityOfContent = "SEPARATE"
    report = hd.sr.ComprehensiveSR(
        [build_reference_dataset(content.headers[0]), *content.headers],
        root,
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(SCHEME, MANUFACTURER)],
        **content.build_instance_attributes(series_number, title),
    )
    report.CurrentRequestedProcedureEvidenceSequence = collect_evidence(
        content.headers, root, report.StudyInstanceUID
    )[0]
    content.copy_study_attributes(report)
    return report


def build_algorithm(content: StudyContent) -> hd.sr.AlgorithmIdentification:
    """Return the software version and the model id.

    Args:
        content: the study's results.
    """
    return hd.sr.AlgorithmIdentification("RCAF", f"{MANUFACTURER} {__version__}, model {content.model_id}")


def build_measurement(name: Code, value: float, unit: Code) -> hd.sr.Measurement:
    """Return a NUM item. FloatingPointValue is exact; NumericValue, which viewers print, has five digits.

    Args:
        name: the concept.
        value: in `unit`.
        unit: a UCUM code.
    """
    measurement = hd.sr.Measurement(name, float(value), unit)
    measurement[0].MeasuredValueSequence[0].NumericValue = f"{value:.5g}"
    return measurement


def build_decision(threshold_name: str, is_referred: bool) -> hd.sr.QualitativeEvaluation:
    """Return the coded decision at one threshold.

    Args:
        threshold_name: a key of `THRESHOLD_NAMES`.
        is_referred: the decision.
    """
    name = Code(f"d-{threshold_name}", SCHEME, f"Decision: {THRESHOLD_NAMES[threshold_name]}")
    return hd.sr.QualitativeEvaluation(name, _DECISIONS[is_referred])


def build_text_items(name: Code, texts: Sequence[str]) -> list[hd.sr.TextContentItem]:
    """Return a TEXT item for each text.

    Args:
        name: the concept of all items.
        texts: their values.
    """
    return [hd.sr.TextContentItem(name, text, "CONTAINS") for text in texts]
