"""Locate the fixtures of release 0.1.0, and compare outputs with those that it wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

FIXTURES = Path(__file__).resolve().parent / "fixtures"
EXPECTED = FIXTURES.with_name("expected")
TOLERANCE = 1e-4
MAX_DIFFERING_PIXELS = 2
MESSAGE_KEYS = {"reason", "reasons", "notes", "warnings"}
"""Keys that must still be written, but whose wording may change."""
ID_COLUMNS = ["patient_id", "exam_id", "lesion_id", "group"]


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_table(path):
    return pd.read_csv(path, dtype=dict.fromkeys(ID_COLUMNS, str))


def read_mask(path):
    return np.asarray(Image.open(path)) > 0


def read_exam_result(case, patient_id):
    """Return the JSON result that the command `case` of commands.yaml wrote for one exam."""
    return read_json(EXPECTED / case / "exams" / f"{patient_id}.json")


def assert_values_match(actual, expected, location="value"):
    """Assert that `actual` has every key of `expected`, at any depth, with floats equal to TOLERANCE."""
    if isinstance(expected, dict):
        assert not expected.keys() - actual.keys(), f"{location} lacks {expected.keys() - actual.keys()}"
        for key in expected.keys() - MESSAGE_KEYS:
            assert_values_match(actual[key], expected[key], f"{location}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, item in enumerate(expected):
            assert_values_match(actual[index], item, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=TOLERANCE, abs=TOLERANCE, nan_ok=True), location
    else:
        assert actual == expected, location


def assert_mask_matches(actual_mask, expected_path):
    """Assert that a boolean mask differs from a PNG file only by rounding at the threshold."""
    expected_mask = read_mask(expected_path)
    assert actual_mask.shape == expected_mask.shape, expected_path.name
    assert np.count_nonzero(actual_mask != expected_mask) <= MAX_DIFFERING_PIXELS, expected_path.name


def assert_table_matches(actual_path, expected_path):
    """Assert that a CSV file has the expected rows and columns. `image` paths are compared as files."""
    actual, expected = read_table(actual_path), read_table(expected_path)
    if "image" in expected:
        actual["image"] = [(actual_path.parent / image).resolve() for image in actual["image"]]
        expected["image"] = [FIXTURES / image for image in expected["image"]]
    assert_values_match(actual.to_dict("list"), expected.to_dict("list"), expected_path.name)


def assert_outputs_match(output_directory, case):
    """Assert that `output_directory` has every file that the command `case` of commands.yaml wrote."""
    expected_paths = sorted(path for path in (EXPECTED / case).rglob("*") if path.is_file())
    assert expected_paths, f"expected/{case} has no files"
    for expected_path in expected_paths:
        actual_path = output_directory / expected_path.relative_to(EXPECTED / case)
        if expected_path.suffix == ".json":
            assert_values_match(read_json(actual_path), read_json(expected_path), expected_path.name)
        elif expected_path.suffix == ".csv":
            assert_table_matches(actual_path, expected_path)
        else:
            assert_mask_matches(read_mask(actual_path), expected_path)
