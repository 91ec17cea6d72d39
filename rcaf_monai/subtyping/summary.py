"""Descriptive statistics of a subtype run's data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcaf_monai.data.cohort import Exclusion
from rcaf_monai.quantitative.tables import count_frames, count_remarks
from rcaf_monai.subtyping.study import SplitResult


@dataclass(frozen=True)
class ClassCounts:
    """The size of one class."""

    patient_count: int
    frame_count: int
    row_count: int
    test_row_count: int
    test_patient_count: int


@dataclass(frozen=True)
class DiceSummary:
    """The Dice coefficients of the refined and the given masks."""

    mean: float
    standard_deviation: float
    minimum: float


@dataclass(frozen=True)
class DataSummary:
    """What was measured. It holds no identifier."""

    class_counts: dict[str, ClassCounts]
    has_given_split: bool
    has_repeated_patients: bool
    """Whether any patient has more than one row."""
    refinement_dice: DiceSummary | None
    """None if fewer than two masks were refined."""
    remark_counts: dict[str, int]
    """The number of frames to which each remark applies."""
    exclusion_counts: dict[str, int]
    """The number of valid exams that the study excluded, by reason."""
    pixel_size_range_mm: tuple[float, float] | None
    """The minimum and maximum pixel size; None if no frame has a spacing."""


def summarize_data(frames: pd.DataFrame, result: SplitResult, exclusions: Sequence[Exclusion]) -> DataSummary:
    """Count the patients, frames and rows of each class, and summarize how the frames were measured.

    Args:
        frames: a table from `build_frame_table`, with a `class` column.
        result: the first split.
        exclusions: the exams excluded for their class or a missing feature. No reason holds an identifier.
    """
    table = result.dataset.table.assign(is_test=result.is_test)
    class_counts = {
        str(name): ClassCounts(
            patient_count=rows["patient_id"].nunique(),
            frame_count=count_frames(frames[frames["class"] == name]),
            row_count=len(rows),
            test_row_count=int(rows["is_test"].sum()),
            test_patient_count=rows["group"][rows["is_test"]].nunique(),
        )
        for name, rows in table.groupby("class")
    }
    remarks = {
        "the reference is the automatic ring": frames["reference"] == "automatic",
        "the view is unknown; it gives the aspect ratio where none is transverse": frames["view"] == "",
        "the mask was predicted": frames["mask_source"] == "predicted",
    }
    remark_counts = {remark: int(applies.sum()) for remark, applies in remarks.items() if applies.any()}
    dice = frames["refinement_dice"].dropna()
    pixel_sizes = np.sqrt(frames["spacing_row_mm"] * frames["spacing_column_mm"]).dropna()
    return DataSummary(
        class_counts=class_counts,
        has_given_split=bool(table["given_test"].any()),
        has_repeated_patients=bool(table["group"].duplicated().any()),
        refinement_dice=DiceSummary(dice.mean(), dice.std(), dice.min()) if len(dice) > 1 else None,
        remark_counts=remark_counts | count_remarks(frames),
        exclusion_counts=Counter(exclusion.reason for exclusion in exclusions),
        pixel_size_range_mm=(float(pixel_sizes.min()), float(pixel_sizes.max()))
        if len(pixel_sizes)
        else None,
    )
