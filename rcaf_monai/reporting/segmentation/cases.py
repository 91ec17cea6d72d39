"""`cases.html` of `rcaf train_segmenter`: the confidential page with ids and frames."""

from collections.abc import Callable, Sequence
from pathlib import Path

from rcaf_monai.imaging.frame import Frame, Mask
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section, write_page
from rcaf_monai.reporting.overlay import NODULE, REFERENCE, draw_scan_overlay
from rcaf_monai.reporting.segmentation.results import ScoredCase, SegmenterReport
from rcaf_monai.reporting.sharing import build_exclusion_section

_WORST_COUNT, _EXAMPLE_COUNT = 6, 3


def write_segmenter_cases(path: Path, report: SegmenterReport, predict_mask: Callable[[Frame], Mask]) -> None:
    """Write the worst, typical and false-positive frames and the exclusions, marked as confidential.

    Args:
        path: the HTML file.
        report: the run's results.
        predict_mask: returns the segmenter's mask of a frame, shape (height, width).
    """
    ranked = sorted(
        (pair for pair in report.scored_cases if pair[1].has_nodule), key=lambda pair: pair[1].dice
    )
    typical_start = max(_WORST_COUNT, (len(ranked) - _EXAMPLE_COUNT) // 2)
    false_positives = [pair for pair in report.scored_cases if pair[1].found and not pair[1].has_nodule]
    galleries = {
        "Worst cases": ranked[:_WORST_COUNT],
        "Typical cases": ranked[typical_start : typical_start + _EXAMPLE_COUNT],
        "False positives": false_positives[:_EXAMPLE_COUNT],
    }
    sections = [Section(title, _build_gallery(cases, predict_mask)) for title, cases in galleries.items()]
    sections.append(build_exclusion_section(report.cohort))
    write_page(path, "Cases", sections, synthetic=report.cohort.synthetic, confidential=True)


def _build_gallery(cases: Sequence[ScoredCase], predict_mask: Callable[[Frame], Mask]) -> list[Block]:
    blocks: list[Block] = ["Blue is the given mask, and yellow the predicted one."] if cases else []
    for case, metrics in cases:
        frame, reference = case.load()
        caption = f"Patient {case.exam.patient_id}, {case.samples[0].name}"
        image = draw_scan_overlay(frame.pixels, [(reference, REFERENCE), (predict_mask(frame), NODULE)])
        blocks.append(FigureBlock(image, caption + f": Dice {metrics.dice:.2f}" * metrics.has_nodule))
    return blocks
