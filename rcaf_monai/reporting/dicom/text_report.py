"""The report that every study gets: the nodule cards as text, then the exam's coded result."""

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from rcaf_monai.inference.result import ExamResult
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
from rcaf_monai.reporting.exam.card import NoduleCard, format_exam_lines
from rcaf_monai.reporting.exam.page import THRESHOLD_NAMES

SERIES_NUMBER = 9001
_PREVALENCE = Code("prevalence", SCHEME, "Prevalence assumed")
_STATUS = Code("status", SCHEME, "Status of the analysis")
_STATUSES = {"ok": "Scored", "no_nodule": "No nodule found", "refused": "Refused", "failed": "Failed"}
_FRACTION = Code("{0:1}", "UCUM", "range: 0:1")


def build_text_report(content: StudyContent) -> hd.sr.ComprehensiveSR:
    """Return a report that OHIF prints as text, as it does any whose title is not (126000, DCM).

    Args:
        content: the study's results.
    """
    root = build_root_item(content, codes.LN.USThyroidReport, [_build_exam_group(content)])
    summary = build_text_items(codes.DCM.Comment, [*content.disclaimers, *format_exam_lines(content.result)])
    sections = [_build_section(codes.DCM.Summary, summary), *map(_build_card_section, content.cards)]
    root.ContentSequence = [*sections, *root.ContentSequence]
    return build_document(content, root, SERIES_NUMBER, "report")


def _build_section(name: Code, items: list[hd.sr.TextContentItem]) -> hd.sr.ContainerContentItem:
    section = hd.sr.ContainerContentItem(name, relationship_type="CONTAINS")
    section.ContentSequence = hd.sr.ContentSequence(items)
    return section


def _build_card_section(card: NoduleCard) -> hd.sr.ContainerContentItem:
    items = build_text_items(codes.DCM.Finding, [card.title])
    for field in card.fields:
        name = Code(field.label.lower().replace(" ", "-"), SCHEME, field.label)
        items += build_text_items(name, [field.text])
    return _build_section(codes.DCM.Findings, items + build_text_items(codes.DCM.Comment, card.warnings))


def _build_exam_group(content: StudyContent) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    result = content.result
    status = hd.sr.QualitativeEvaluation(_STATUS, Code(result.status, SCHEME, _STATUSES[result.status]))
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(content.derive_uid("exam"), "Exam"),
        algorithm_id=build_algorithm(content),
        measurements=_build_risk_measurements(result),
        qualitative_evaluations=[status, *(build_decision(*item) for item in result.decisions.items())],
    )
    comments = [
        *content.disclaimers,
        *format_exam_lines(result),
        *(f"Excluded {name}: {reason}." for name, reason in result.left_out),
    ]
    group[0].ContentSequence.extend(build_text_items(codes.DCM.Comment, comments))
    return group


def _build_risk_measurements(result: ExamResult) -> list[hd.sr.Measurement] | None:
    if result.probability is None or result.prevalence is None:
        return None
    fractions = [(codes.DCM.ProbabilityOfCancer, result.probability), (_PREVALENCE, result.prevalence)]
    fractions += [
        (Code(f"t-{name}", SCHEME, f"Threshold: {THRESHOLD_NAMES[name]}"), threshold)
        for name, threshold in result.thresholds.items()
    ]
    return [build_measurement(name, value, _FRACTION) for name, value in fractions]
