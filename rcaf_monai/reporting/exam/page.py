"""The page and the figures of one exam."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.explanation import Explanation
from rcaf_monai.inference.nodule_result import NoduleResult
from rcaf_monai.inference.result import ExamFrame, ExamResult
from rcaf_monai.reporting.exam.card import (
    build_nodule_cards,
    format_assumptions,
    format_decision,
    format_exam_warnings,
)
from rcaf_monai.reporting.exam.nodule import build_nodule_section
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    format_number,
    write_page,
)
from rcaf_monai.reporting.overlay import NODULE, draw_scan_overlay

THRESHOLD_NAMES = {"default": "Even odds", "youden": "Youden", "sensitivity": "Sensitivity"}
_HEAT_COLOR = np.array([255, 40, 0])


def write_exam_page(path: Path, title: str, result: ExamResult) -> None:
    """Write a confidential page: a card for each nodule, then collapsed sections, which are not printed.

    Args:
        path: the HTML file.
        title: the page's heading.
        result: the exam's result.
    """
    cards = build_nodule_cards(result)
    sections = [Section("All thresholds", [_build_threshold_table(result)] if cards else [])]
    if result.explanation:
        sections.append(Section("Frames and explanations", _build_frame_blocks(result, result.explanation)))
    sections += [
        build_nodule_section(card.nodule.description, f"Features of nodule {card.nodule.number}")
        for card in cards
        if card.nodule.description
    ]
    if result.left_out:
        sections.append(Section("Excluded frames", [TableBlock(["Image", "Reason"], result.left_out)]))
    write_page(
        path,
        title,
        sections,
        synthetic=result.synthetic,
        confidential=True,
        template="exam.html",
        cards=[(card, FigureBlock(card.draw_image(), card.caption)) for card in cards],
        warnings=format_exam_warnings(result),
        assumptions=format_assumptions(result),
    )


def build_frame_figure(
    pixels: Pixels, mask: Mask, area: ScanArea, attention: float, name: str = ""
) -> FigureBlock:
    """Return the scan area with the mask's contour, captioned with the attention weight.

    Args:
        pixels: the whole frame, uint8, shape (height, width).
        mask: shape (height, width).
        area: the frame's scan area.
        attention: the frame's weight in its exam, in [0, 1].
        name: the frame's name, for the caption.
    """
    caption = f"{name}: attention {attention:.2f}" if name else f"Attention {attention:.2f}"
    return FigureBlock(draw_scan_overlay(pixels, [(mask, NODULE)], area), caption)


def build_frame_figures(result: ExamResult) -> list[FigureBlock]:
    """Return a figure of each frame that was scored.

    Args:
        result: an exam's result.
    """
    return [
        build_frame_figure(frame.frame.pixels, frame.mask, frame.area, weight, frame.name)
        for frame, weight in zip(result.frames, result.attention, strict=True)
    ]


def _build_threshold_table(result: ExamResult) -> TableBlock:
    scores: dict[str, ExamResult | NoduleResult] = {f"Nodule {n.number}": n for n in result.nodules}
    if result.pooling == "exam":
        scores["All frames pooled"] = result
    rows = [
        [
            name,
            format_number(score.probability),
            f"{min(score.fold_probabilities):.3f} to {max(score.fold_probabilities):.3f}",
            *(format_decision(score.decisions[threshold_name]) for threshold_name in result.thresholds),
        ]
        for name, score in scores.items()
    ]
    thresholds = (f"{THRESHOLD_NAMES[name]} ({value:.3f})" for name, value in result.thresholds.items())
    return TableBlock(
        ["", "Probability", f"The {len(result.fold_probabilities)} fold models", *thresholds], rows
    )


def _build_frame_blocks(result: ExamResult, explanation: Explanation) -> Sequence[Block]:
    legend = "Attention is a frame's weight in the exam's score."
    if explanation.lesion_shares[0] is not None:
        legend += " The gate says how much of its embedding came from the nodule alone, not the whole scan."
    if explanation.heat_maps[0].size > 1:
        legend += " The heat map (Grad-CAM) is red where the image raised the score, relative to the exam's"
        legend += " maximum. It is coarse, and is no diagnosis."
    blocks: list[Block] = [legend]
    columns = result.frames, build_frame_figures(result), explanation.lesion_shares, explanation.heat_maps
    for frame, figure, gate_value, heat in zip(*columns, strict=True):
        gate = "" if gate_value is None else f"; gate {gate_value:.0%} lesion, {1 - gate_value:.0%} context"
        blocks.append(FigureBlock(figure.source, figure.caption + gate))
        if heat.size > 1:
            blocks.append(FigureBlock(_draw_heat_map(frame, heat), f"{frame.name}: heat map"))
    return blocks


def _draw_heat_map(frame: ExamFrame, heat: NDArray[np.float32]) -> Image.Image:
    grey = draw_scan_overlay(frame.frame.pixels, [], frame.area)
    opacity = 0.6 * np.asarray(Image.fromarray(heat).resize(grey.size, Image.Resampling.BICUBIC)).clip(0, 1)
    blended = np.asarray(grey) * (1 - opacity[..., None]) + _HEAT_COLOR * opacity[..., None]
    return Image.fromarray(blended.astype(np.uint8))
