import csv

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rcaf_monai.files import (
    escape_formula,
    make_safe_filename,
    read_json,
    unescape_formula,
    write_atomically,
    write_csv,
    write_json,
)

seeded = settings(derandomize=True, deadline=None, database=None)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_json(path := tmp_path / "result.json", {"value": float("nan")})
    with pytest.raises(OSError, match=r"No space.*result\.json"), write_atomically(path) as temporary_path:
        temporary_path.symlink_to("/dev/full")
        temporary_path.write_text("new")
    assert read_json(path) == {"value": None} and list(tmp_path.iterdir()) == [path]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-2+3", "007", 'a,"b"\r\nc']
    write_csv(tmp_path / "table.csv", pd.DataFrame({"id": ids, "logit": -1.5}))
    with (tmp_path / "table.csv").open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert rows == [[cell, "-1.5"] for cell in ("'=1+1", "'@SUM(A1)", "'-2+3", *ids[3:])]


@seeded
@given(st.text("'=+-@\t1a", max_size=5))
def test_escaping_is_invertible(text):
    assert unescape_formula(escape_formula(text)) == text


@seeded
@given(st.sets(st.text("aA./\\ _-é<", max_size=4), min_size=10))
def test_file_names_are_plain_and_distinct_whatever_the_case(texts):
    names = {make_safe_filename(text).lower() for text in texts}
    assert len(names) == len(texts)
    assert all(name[0].isalnum() and set(name) <= set("abcdefi0123456789_-") for name in names)
