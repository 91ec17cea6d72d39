from dataclasses import replace

import numpy as np
import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.settings import DEFAULTS, FEATURES, REFERENCE_FEATURES
from rcaf_monai.subtyping.metrics import compare_with_chance
from rcaf_monai.subtyping.missingness import select_complete_cases
from rcaf_monai.subtyping.study import fit_split, select_first_split
from tests.subtyping.cohorts import CONFIG, simulate_dataset, simulate_frames

SPACING_FEATURES = [name for name in FEATURES if name != "echogenicity_std" and "glcm" not in name]


def select_cases(columns, patient_count, value=np.nan, seed=0, protocol="lesion"):
    """Set `columns` to `value` for the first `patient_count` of the 30 FTC patients of a random cohort."""
    cohort, classes, frames = simulate_frames(seed, sizes=(30, 30, 30))
    patients = [key[0] for key, name in classes.items() if name == "FTC"][:patient_count]
    frames.loc[frames["patient_id"].isin(patients), columns] = value
    return select_complete_cases(cohort, classes, frames, DEFAULTS, protocol)


@pytest.mark.parametrize("protocol", ["lesion", "paper"])
def test_complete_data_is_unchanged(protocol):
    data = select_cases([], 0, protocol=protocol)
    assert data.dataset.table.equals(simulate_dataset(0, protocol, sizes=(30, 30, 30)).table)
    assert (data.dataset.unusable_features, data.cohort.excluded) == ({}, ())


@pytest.mark.parametrize(
    ("columns", "patient_count", "excluded_count", "unusable_features"),
    [
        (SPACING_FEATURES, 30, 0, SPACING_FEATURES),
        (SPACING_FEATURES, 28, 0, SPACING_FEATURES),
        (SPACING_FEATURES, 15, 15, []),
        (["aspect_ratio"], 15, 0, ["aspect_ratio"]),
        (["aspect_ratio"], 1, 1, []),
    ],
)
@pytest.mark.parametrize("feature_set", ["uncorrelated", "paper"])
def test_missingness_by_class_is_not_learned(
    columns, patient_count, excluded_count, unusable_features, feature_set
):
    data, config = select_cases(columns, patient_count), replace(CONFIG, feature_set=feature_set)
    assert (len(data.cohort.excluded), list(data.dataset.unusable_features)) == (
        excluded_count,
        unusable_features,
    )
    assert len(data.frames) == 2 * len(data.cohort.exams) == 2 * (90 - excluded_count)
    result = fit_split(data.dataset, select_first_split(data.dataset, config), config, seed=0)
    assert data.dataset.table[list(result.full_forest.features)].notna().all(axis=None)
    assert compare_with_chance(result, config).balanced_accuracy == pytest.approx(1 / 3, abs=0.15)


def test_features_missing_in_the_given_test_split_are_dropped():
    cohort, classes, frames = simulate_frames(0, sizes=(30, 30, 30))
    exams = tuple(
        replace(exam, split="test" if index < 15 else None) for index, exam in enumerate(cohort.exams)
    )
    frames.loc[:29, SPACING_FEATURES] = np.nan
    data = select_complete_cases(replace(cohort, exams=exams), classes, frames, DEFAULTS, "lesion")
    assert data.dataset.unusable_features == dict.fromkeys(SPACING_FEATURES, "missing in 15 of 90 lesions")


@pytest.mark.parametrize(
    ("column", "value", "features"),
    [("reference", "given", REFERENCE_FEATURES), ("view", "", ("aspect_ratio",))],
)
def test_optional_input_associated_with_class_removes_dependent_features(column, value, features):
    dataset = select_cases(column, 20, value).dataset
    assert tuple(dataset.unusable_features) == features
    assert dataset.table[list(features)].isna().all(axis=None)
    assert select_cases(column, 1, value).dataset.unusable_features == {}


def test_class_without_any_feature_raises_input_error():
    with pytest.raises(InputError, match="no feature is defined for 3 patients of every class"):
        select_cases(list(FEATURES), 28)
