from datetime import date

import pytest

from rcaf_monai.data.importing.dates import parse_dates
from rcaf_monai.data.importing.pathology import read_pathology_table
from rcaf_monai.errors import InputError
from tests.pacs_exports import write_rows

FEBRUARY_1, JANUARY_2 = date(2024, 2, 1), date(2024, 1, 2)


@pytest.fixture
def read_rows(tmp_path):
    def read_written_rows(header, *rows, diagnosis_map=None):
        path = write_rows(tmp_path / "table.csv", [header, *rows])
        return read_pathology_table(path, diagnosis_map or {}, None).rows

    return read_written_rows


@pytest.mark.parametrize(
    "text",
    [
        *("2024-02-01", "2024-02-01 00:00:00", "2024-02-01T09:30:00Z", "2024/2/1", "20240201", "45323"),
        *("1 Feb 2024", "01-Feb-24", "February 1st, 2024", "2024年2月1日"),
    ],
)
def test_unambiguous_date_has_one_reading(text):
    assert parse_dates([text], None) == [{FEBRUARY_1}]


@pytest.mark.parametrize(
    ("other_cells", "order", "expected"),
    [
        ([], None, {FEBRUARY_1, JANUARY_2}),
        (["03/03/2024"], None, {FEBRUARY_1, JANUARY_2}),
        (["25/03/2024"], None, {FEBRUARY_1}),
        (["3/25/24 2:30 PM"], None, {JANUARY_2}),
        (["25/03/2024", "03/25/2024"], None, {FEBRUARY_1, JANUARY_2}),
        ([], "mdy", {JANUARY_2}),
    ],
)
def test_day_and_month_order_comes_from_the_column_or_the_option(other_cells, order, expected):
    assert parse_dates(["01/02/2024", *other_cells], order)[0] == expected


def test_dates_that_excel_may_have_swapped_keep_both_readings():
    assert parse_dates(["2024-01-02 00:00:00", "25/03/2024"], None)[0] == {FEBRUARY_1, JANUARY_2}
    assert parse_dates(["2024-01-02", "25/03/2024", "2024-01-20"], None)[0] == {JANUARY_2}


@pytest.mark.parametrize("text", ["", "2024", "March 2024", "31/02/2024", "pending"])
def test_incomplete_or_invalid_date_has_no_reading(text):
    assert parse_dates([text], None) == [set()]


@pytest.mark.parametrize(
    ("title", "texts", "expected"),
    [
        ("Pathology", ["0", "1.0", "B", "m"], [0, 1, 0, 1]),
        ("Pathology", ["1", "2"], [None, None]),
        ("Pathology", ["yes", "no"], [None, None]),
        ("Malignant?", ["yes", "N"], [1, 0]),
        (
            "Bethesda",
            ["1", "2", "III", "4", "V", "VI", "II - benign", "V malignant"],
            [None, 0, None, None, None, 1, 0, None],
        ),
    ],
)
def test_codes_are_read_only_where_their_scale_is_known(title, texts, expected, read_rows):
    rows = read_rows(["Acc #", title], *(["A1", text] for text in texts))
    assert [row.diagnosis.label for row in rows] == expected


def test_histology_overrules_cytology_and_a_blank_one_falls_back_to_it(read_rows):
    rows = read_rows(
        ["Accession", "FNA result", "Final histology"],
        ["1", "Bethesda IV", "follicular adenoma"],
        ["2", "Bethesda VI", "NIFTP"],
        ["3", "Bethesda II", "n/a"],
    )
    assert [(row.diagnosis.label, row.is_cytology) for row in rows] == [(0, False), (None, False), (0, True)]


def test_several_diagnosis_columns_must_agree_unless_one_is_named_label(read_rows):
    assert (
        read_rows(["Accession", "Diagnosis", "Pathology"], ["1", "goitre", "PTC"])[0].diagnosis.label is None
    )
    assert read_rows(["Accession", "Diagnosis", "Label"], ["1", "goitre", "PTC"])[0].diagnosis.label == 1


def test_diagnosis_map_overrules_known_words_and_keeps_punctuation_apart(read_rows):
    texts = ["NIFTP", "PTC", "ptc?", "Papillary  microcarcinoma"]
    diagnosis_map = {"niftp": 0, "ptc": 1, "papillary microcarcinoma": None}
    rows = read_rows(
        ["Accession", "Diagnosis"], *(["1", text] for text in texts), diagnosis_map=diagnosis_map
    )
    assert [row.diagnosis.label for row in rows] == [0, 1, None, None]


def test_side_comes_from_its_column_or_the_diagnosis(read_rows):
    cells = [("L", "PTC"), ("", "Right lobe: PTC"), ("left", "Right lobe: PTC"), ("links", "PTC")]
    rows = read_rows(["Accession", "Side", "Diagnosis"], *(["1", *pair] for pair in cells))
    assert [row.sides for row in rows[:2]] == [{"left"}, {"right"}]
    assert "different sides" in rows[2].error and "Side is 'links'" in rows[3].error


def test_rounded_id_and_unquoted_comma_are_row_errors(read_rows):
    rows = read_rows(["Accession", "Diagnosis"], ["1.23E+15", "PTC"], ["2", "benign", "suspicious area"])
    assert "spreadsheet" in rows[0].error and "more cells" in rows[1].error


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (["Name", "Age", "Side", "Diagnosis"], "no accession or patient_id column"),
        (["MRN", "Age", "Side", "Diagnosis"], "neither an accession column nor a date column"),
        (["MRN", "FNA date", "Surgery date", "Diagnosis"], "Rename the one to be read to pathology_date"),
    ],
)
def test_table_without_a_unique_join_column_is_refused(header, message, read_rows):
    with pytest.raises(InputError, match=message):
        read_rows(header, ["1", "2024-01-01", "2024-02-01", "PTC"])
