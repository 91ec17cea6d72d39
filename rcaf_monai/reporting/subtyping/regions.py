"""Figures of the measured regions, which reveal a reference ring on muscle or a caliper in a focus."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from PIL import Image

from rcaf_monai.data.cohort import ID_COLUMNS, Exam
from rcaf_monai.data.loading import load_sample
from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.scan_area import find_scan_area
from rcaf_monai.quantitative.features import measure_panes
from rcaf_monai.quantitative.lesion import Lesion, UndefinedFeatureError
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.structure import segment_calcifications, segment_cystic_regions
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section
from rcaf_monai.reporting.overlay import NODULE, REFERENCE, Color, draw_overlay

_REGION_LAYERS: list[tuple[Callable[[Lesion], Mask], Color, float]] = [
    (lambda lesion: lesion.reference, REFERENCE, 0.3),
    (lambda lesion: segment_cystic_regions(lesion, lesion.reference_level), (0, 200, 80), 0.5),
    (segment_calcifications, (255, 0, 200), 0.8),
]
"""Each region's function, colour and opacity."""
_MAXIMUM_CAPTIONS = {"calcified_area_pct": "most calcified", "cystic_area_pct": "most cystic"}


def build_region_figure(lesion: Lesion, frame_pixels: Pixels) -> Image.Image:
    """Draw the contour in yellow, the reference in blue, cystic regions in green and foci in magenta.

    Args:
        lesion: the measured crop.
        frame_pixels: the whole pane, shape (rows, columns). Pixels outside its scan area are blanked.
    """
    canvas = np.dstack([lesion.pixels] * 3)
    for segment_region, color, opacity in _REGION_LAYERS:
        with suppress(UndefinedFeatureError):
            region = segment_region(lesion)
            canvas[region] = (1 - opacity) * canvas[region] + opacity * np.array(color)
    canvas[find_scan_area(frame_pixels).extract_margins(frame_pixels)[lesion.window] > 0] = 0
    return draw_overlay(canvas, [(lesion.mask, NODULE)])


def build_regions_section(exams: Sequence[Exam], frames: pd.DataFrame, settings: FeatureSettings) -> Section:
    """Return figures of the first, the most calcified and the most cystic frame of each class.

    Args:
        exams: the measured exams.
        frames: their table from `build_frame_table`, with a `class` column.
        settings: the settings with which `frames` was measured.
    """
    samples_by_exam = {exam.key: exam.samples for exam in exams}
    blocks: list[Block] = [
        "Yellow: the measured contour. Blue: the reference tissue. Magenta: calcifications. Green: cystic "
        "regions. The automatic reference ring can lie on muscle; a parenchyma mask replaces it."
    ]
    for class_name, rows in frames.groupby("class"):
        descriptions = {rows.index[0]: "first"}
        descriptions |= {
            rows[name].idxmax(): text for name, text in _MAXIMUM_CAPTIONS.items() if rows[name].max() > 0
        }
        for index, description in descriptions.items():
            row = rows.loc[index]
            sample = samples_by_exam[tuple(row[[*ID_COLUMNS]])][row["sample_number"] - 1]
            pane_number, reference = None if pd.isna(row["pane"]) else row["pane"], row["reference"]
            measurements = measure_panes(load_sample(sample), settings)
            measurement = next(item for item in measurements if item.pane.number == pane_number)
            figure = build_region_figure(measurement.lesion, measurement.pane.frame.pixels)
            blocks.append(
                FigureBlock(figure, f"{class_name}, {description}: {sample.name}, {reference} reference")
            )
    return Section("Measured regions", blocks)
