"""The selection of rows and features that keeps missing data from revealing the class.

No value is imputed: a forest can recognise any imputed value, a constant by itself and a random draw by its
broken correlations. So the forests are fitted and scored on complete cases only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency

from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import ID_COLUMNS, Cohort, ExamKey
from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.settings import FEATURES, REFERENCE_FEATURES, FeatureSettings
from rcaf_monai.quantitative.tables import build_frame_table
from rcaf_monai.subtyping.dataset import MIN_PATIENTS, SubtypeDataset, exclude_exams
from rcaf_monai.subtyping.statistics import ALPHA

_OPTIONAL_INPUTS = (
    ("reference", "given", "a parenchyma mask", REFERENCE_FEATURES),
    ("view", "transverse", "a frame marked transverse", ("aspect_ratio",)),
)
"""Inputs whose absence changes how features are measured: the column and value that show their presence, a
description, and those features."""


@dataclass(frozen=True, eq=False)
class StudyData:
    """A measured cohort, reduced to complete cases."""

    cohort: Cohort
    """The exams of the study. Those with a missing feature are in `Cohort.excluded`."""
    settings: FeatureSettings
    """The settings with which every frame was measured."""
    measured_frames: pd.DataFrame
    """The content of `features.csv`, which includes the exams with a missing feature."""
    frames: pd.DataFrame
    """The rows of `measured_frames` for the samples of `cohort`, in order, with a `class` column."""
    dataset: SubtypeDataset


def measure_study_data(
    cohort: Cohort, classes: Mapping[ExamKey, str], settings: FeatureSettings, config: SubtypeConfig
) -> StudyData:
    """Measure a cohort and select its complete cases.

    A mask cannot be refined without a spacing, and refinement changes even the features that need none. So
    if a frame without a spacing remains in the study, every frame is measured without refinement.

    Args:
        cohort: the cohort from `assign_classes`.
        classes: the class of each exam, by exam key.
        settings: the requested feature settings.
        config: `dataset_dir`, `output_dir`, `protocol` and `workers` are used.
    """
    frames = build_frame_table(
        cohort.exams, settings, config.dataset_dir or config.output_dir, config.workers
    )
    data = select_complete_cases(cohort, classes, frames, settings, config.protocol)
    if settings.refine and data.frames["spacing_row_mm"].isna().any():
        return measure_study_data(cohort, classes, replace(settings, refine=False), config)
    return data


def select_complete_cases(
    cohort: Cohort,
    classes: Mapping[ExamKey, str],
    measured_frames: pd.DataFrame,
    settings: FeatureSettings,
    protocol: str,
) -> StudyData:
    """Drop features and exclude exams until no value is missing, and drop features that are confounded.

    Args:
        cohort: the cohort from `assign_classes`.
        classes: the class of each exam, by exam key.
        measured_frames: its table from `build_frame_table`.
        settings: the settings with which that table was measured.
        protocol: `lesion` or `paper`.
    """
    table = SubtypeDataset.from_frames(measured_frames, cohort.exams, classes, protocol).table
    rows = table.set_index([*ID_COLUMNS])
    is_missing = rows[list(FEATURES)].isna().groupby([*ID_COLUMNS]).any()
    features = _select_features(
        is_missing, rows[["class", "group", "given_test"]].groupby([*ID_COLUMNS]).first()
    )
    is_incomplete = is_missing[features].any(axis=1)
    reason = "a feature that the forests use is missing; features.csv gives the reason"
    cohort = exclude_exams(cohort, dict.fromkeys(is_incomplete.index[is_incomplete], reason))

    keys = pd.MultiIndex.from_frame(measured_frames[[*ID_COLUMNS]])
    frames = measured_frames.assign(**{"class": [classes[key] for key in keys]})
    frames = frames[~is_incomplete[keys].to_numpy()].reset_index(drop=True)
    table = SubtypeDataset.from_frames(frames, cohort.exams, classes, protocol).table
    incomplete_features = {
        name: "never measured" if column.all() else f"missing in {column.sum()} of {len(column)} lesions"
        for name, column in is_missing.drop(columns=features).items()
    }
    confounded_features = _find_confounded_features(frames)
    dataset = SubtypeDataset(
        table.assign(**dict.fromkeys(confounded_features, np.nan)), confounded_features | incomplete_features
    )
    return StudyData(cohort, settings, measured_frames, frames, dataset)


def _select_features(is_missing: pd.DataFrame, exams: pd.DataFrame) -> list[str]:
    """Return the k most complete features, for the k that maximises k × the fraction of exams retained.

    That fraction is the minimum over each class in each given split. Both tables have a row for each exam.
    """
    ranked_features = list(is_missing.sum().sort_values(kind="stable").index)
    best_features, best_score = [], 0.0
    for count in range(1, len(ranked_features) + 1):
        is_complete = ~is_missing[ranked_features[:count]].any(axis=1)
        retained_fraction = is_complete.groupby([exams["class"], exams["given_test"]]).mean().min()
        patient_count = exams["group"].where(is_complete).groupby(exams["class"]).nunique().min()
        if patient_count >= MIN_PATIENTS and count * retained_fraction > best_score:
            best_features, best_score = ranked_features[:count], count * retained_fraction
    if not best_features:
        raise InputError(
            f"no feature is defined for {MIN_PATIENTS} patients of every class.",
            "Run `rcaf features`, and fix the causes in the reason column of features.csv.",
        )
    return best_features


def _find_confounded_features(frames: pd.DataFrame) -> dict[str, str]:
    """Return the features that depend on an optional input whose presence is associated with the class."""
    keys = [frames[column] for column in ID_COLUMNS]
    confounded_features: dict[str, str] = {}
    exam_classes = frames["class"].groupby(keys).first()
    for column, value, description, features in _OPTIONAL_INPUTS:
        counts = pd.crosstab(
            (frames[column] == value).groupby(keys).any().to_numpy(), exam_classes.to_numpy()
        )
        if len(counts) > 1 and chi2_contingency(counts, correction=False).pvalue < ALPHA:
            reason = f"the classes differ in how often a lesion has {description}"
            confounded_features |= dict.fromkeys(features, reason)
    return confounded_features
