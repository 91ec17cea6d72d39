import pandas as pd
import pytest

from rcaf_monai.evaluation.subgroups import NOT_GIVEN, OTHER, assign_subgroups


def assign_cells(cells, patients=None):
    patients = patients or [f"p{500 + index}" for index in range(len(cells))]
    return assign_subgroups(pd.Series(cells), pd.Series(patients))


def test_measurement_is_split_into_tertiles_in_numeric_order():
    levels = assign_cells(["100", "", "5", "6", "7", "20", "N/A", "21.5", "22", "101", "102"])
    assert levels.cat.categories.tolist() == ["5 to 7", "20 to 22", "100 to 102", NOT_GIVEN]
    assert levels.cat.codes.tolist() == [2, 3, 0, 0, 0, 1, 3, 1, 1, 2, 2]


def test_few_distinct_numbers_are_categories():
    assert assign_cells(["10", "2", "2", "3"]).cat.categories.tolist() == ["2", "3", "10", NOT_GIVEN]


def test_levels_beyond_the_twelve_largest_are_pooled():
    levels = assign_cells(["common"] * 5 + [f"site {number}" for number in range(20)] * 3)
    assert levels.value_counts()[["common", OTHER]].tolist() == [5, 9 * 3]


def test_blank_column_is_one_subgroup():
    assert assign_cells(["", ""]).tolist() == [NOT_GIVEN] * 2


@pytest.mark.parametrize("name", ["GE Logiq E9", "St.Mary", "Philips/ATL", "A / B", "4a", "<40", "12 MHz"])
def test_category_names_are_kept(name):
    assert assign_cells([name, "x"] * 5).tolist() == [name, "x"] * 5


@pytest.mark.parametrize(
    "cells",
    [
        [f"Doe {letter}" for letter in "ABCDEFGH"] + ["Doe A"] * 2,
        [f"2019-03-{day:02}" for day in range(1, 11)],
        ["/data/doe", "C:\\scans\\doe", "scans/doe/left", "doe.png", "../doe"] * 4,
        ["7654321", "7654322", "7654323"],
    ],
)
def test_names_dates_paths_and_record_numbers_are_pooled(cells):
    assert set(assign_cells(cells)) == {OTHER}


def test_text_of_a_single_patient_is_pooled():
    levels = assign_cells(["A"] * 8 + ["see Jane Doe"] * 2, [*"abcdefgh", "i", "i"])
    assert levels.tolist() == ["A"] * 8 + [OTHER] * 2


@pytest.mark.parametrize(("start", "prefix"), [(100_231, "other"), (1, ""), (1, "case_")])
def test_tertiles_of_numeric_identifiers_show_no_value(start, prefix):
    patients = [f"{prefix}{number}" for number in range(1, 10)]
    levels = assign_cells([str(start + index) for index in range(9)], patients)
    assert levels.tolist() == ["lowest third"] * 3 + ["middle third"] * 3 + ["highest third"] * 3
