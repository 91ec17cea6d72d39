"""`cases.html` of `rcaf train` and `rcaf evaluate`: the confidential page with ids and frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rcaf_monai.data.cohort import CLASS_NAMES, Exam, format_exam_name
from rcaf_monai.evaluation.analysis import CohortAnalysis
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section, write_page
from rcaf_monai.reporting.sharing import build_exclusion_section

_MAX_ERRORS_PER_CLASS = 3

FrameRenderer = Callable[[Exam], Sequence[FigureBlock]]


def write_classification_cases(path: Path, report: ClassificationReport, draw_frames: FrameRenderer) -> None:
    """Write the most confident errors, the exclusions and the notes on the data, marked as confidential.

    Args:
        path: the HTML file.
        report: the run's statistics and description.
        draw_frames: returns an exam's frames with mask and attention weight. It is called for at most six
            scored exams.
    """
    analysis = report.analysis
    sections = [
        Section("Most confident errors", list(_build_error_gallery(analysis, draw_frames))),
        build_exclusion_section(analysis.cohort),
    ]
    write_page(path, "Cases", sections, synthetic=analysis.metrics.synthetic, confidential=True)


def _build_error_gallery(analysis: CohortAnalysis, draw_frames: FrameRenderer) -> Iterator[Block]:
    errors = [error for result in analysis.splits.values() for error in result.misclassified]
    errors.sort(key=lambda error: abs(error.probability - 0.5), reverse=True)
    for label in (1, 0):
        for error in [error for error in errors if error.exam.label == label][:_MAX_ERRORS_PER_CLASS]:
            title = (
                f"Patient {format_exam_name(error.exam.key)} ({error.exam.split}): {CLASS_NAMES[label]}, "
                f"given {error.probability:.3f}."
            )
            for figure in draw_frames(error.exam):
                yield replace(figure, caption=f"{title} {figure.caption}")
