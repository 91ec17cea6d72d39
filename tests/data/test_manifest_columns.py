"""Columns that do not have their documented name are read, refused or, if unrelated, ignored."""

import csv
from dataclasses import replace

import pytest

from rcaf_monai import InputError
from rcaf_monai.data.issues import DataRequirements, merge_errors
from rcaf_monai.data.sources.manifest import read_manifest, write_manifest

BASE_COLUMNS = {"patient_id": "a a b", "image": "0.png 1.png 2.png"}
UNLABELED = DataRequirements(labels=False, masks=False)


def read_columns(directory, columns, requirements=UNLABELED):
    """Read a manifest of three rows. Each column is a list of cells, or cells separated by spaces."""
    columns = {title: cells for title, cells in (BASE_COLUMNS | columns).items() if cells}
    rows = zip(
        *(cells.split() if isinstance(cells, str) else cells for cells in columns.values()), strict=True
    )
    path = directory / "cohort.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *rows])
    result = read_manifest(path, requirements)
    if result.errors:
        raise merge_errors(path.name, result.errors)
    return result.cohort


@pytest.mark.parametrize(
    "columns",
    [
        *[
            {title: "train train test"}
            for title in ("set", "Subset", "partition", "train_test", "splt", "group", "")
        ],
        {"cohort": ["Training set", "", "Hold-out"]},
        {"split": "train train val"},
        {"set": "train dev test", "partition": "training training testing"},
        {"split": "train train test", "set": "test test train"},
        {"split": ["", "", ""], "set": "train train test"},
    ],
    ids=str,
)
def test_a_split_is_read_under_any_title(tmp_path, columns):
    assert [exam.split for exam in read_columns(tmp_path, columns).exams] == ["development", "test"]


@pytest.mark.parametrize(
    "columns", [{"kFold": "0 0 1"}, {"CV fold": "fold_0 fold_0 fold_1"}, {"fold": "0 -1 1"}], ids=str
)
def test_fold_aliases_are_read(tmp_path, columns):
    assert [exam.fold for exam in read_columns(tmp_path, columns).exams] == [0, 1]


@pytest.mark.parametrize(
    ("columns", "name"),
    [
        *[({title: "1 2 1"}, "lesion_id") for title in ("Lesion", "nodule_id", "Nodule #", "tumour_no")],
        *[({title: "1 2 1"}, "exam_id") for title in ("visit", "StudyInstanceUID", "Accession Number")],
        ({"nodule_id": "1 2 1", "lesion": "left right left"}, "lesion_id"),
        ({"lesion_id": "1 2 1", "nodule_id": "5 5 5"}, "lesion_id"),
        ({"exam_id": ["", "", ""], "visit": "1 2 1"}, "exam_id"),
    ],
    ids=str,
)
def test_id_aliases_separate_exams(tmp_path, columns, name):
    assert [exam.ids[name] for exam in read_columns(tmp_path, columns).exams] == ["1", "2", "1"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"pixel_spacing": "0.07"}, (0.07, 0.07)),
        ({"Spacing (cm)": "0,007"}, (0.07, 0.07)),
        ({"mm/px": "0.07"}, (0.07, 0.07)),
        ({"pixel size [µm]": "70"}, (0.07, 0.07)),
        ({"pixel_size": "0.007 cm"}, (0.07, 0.07)),
        ({"PixelSpacing": "0.07\\0.09"}, (0.07, 0.09)),
        ({"pixel_spacing": "[0.07, 0.09]"}, (0.07, 0.09)),
        ({"spacing": "0.07 x 0.07"}, (0.07, 0.07)),
        ({"spacing_x": "0.09", "spacing_y": "0.07", "spacing_z": "1.5"}, (0.07, 0.09)),
        ({"row_spacing_cm": "0.007", "col_spacing_cm": "0.009"}, (0.07, 0.09)),
        ({"pixel_spacing": "0.07", "spacing_cm": "0.007"}, (0.07, 0.07)),
        ({"spacing_mm": "0.07", "Pixel_size": "0.5", "spacing_x": "0.2"}, (0.07, 0.07)),
    ],
    ids=str,
)
def test_spacing_is_converted_to_row_and_column_mm(tmp_path, cells, expected):
    cohort = read_columns(tmp_path, {title: [text] * 3 for title, text in cells.items()})
    assert cohort.exams[0].samples[0].spacing == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"set": "A A B"}, "'set' looks like split"),
        ({"is_test": "0 0 1"}, "'is_test' looks like split"),
        ({"train_test": "0 0 1"}, "'train_test' looks like split"),
        ({"cohort": "train test external"}, "row 4: cohort is 'external'"),
        ({"cohort": "internal external training"}, "'cohort' looks like split"),
        ({"set": "train train test", "subset": "train train train"}, "set is 'test' but subset is 'train'"),
        ({"outer_fold_5cv": "1 1 2"}, "looks like fold"),
        ({"thyroid_nodule_id": "1 2 1"}, "looks like lesion_id, and differs"),
        ({"lesoin_id": "1 2 1"}, "looks like lesion_id"),
        ({"study_date": "2020-01-02 2021-03-04 2020-01-02"}, "looks like exam_id"),
        ({"case_id": "1 2 3"}, "looks like exam_id"),
        ({"nodule_id": "1 2 1", "lesion": "1 1 1"}, "'nodule_id' and 'lesion' group the rows differently"),
        ({"Pixel_size": "0.007 0.007 0.007"}, "with no unit"),
        ({"pixels_per_mm": "12 12 12"}, "looks like spacing_mm"),
        ({"PhysicalDeltaX": "0.007 0.007 0.007"}, "looks like spacing_mm"),
        ({"resolution": "0.07 0.07 0.07"}, "looks like spacing_mm"),
        ({"spacing": "0.01 0.01 0.01", "spacing_unit": "cm cm cm"}, "'spacing_unit' looks like spacing_mm"),
        ({"spacing": "0.07x0.09 0.1 0.1"}, "axis order is unknown"),
        ({"spacing_x": "0.07 0.07 0.07"}, "incomplete"),
        ({"spacing": "0.07 0.07 0.07", "pixel_spacing": "0.07 0.07 0.08"}, "row 4: spacing is '0.07' but"),
        ({"diagnosis": "B B M", "class": "0 0 0"}, "row 4: diagnosis is 'M' but class is '0'"),
        ({"patient_id": None, "subject_id": "1 1 2", "patient": "Ann Ann Bea"}, "may be the patient_id"),
        ({"orientation": "rows_first row_first rows_first"}, "row 3: orientation is 'row_first'"),
    ],
    ids=str,
)
def test_ambiguous_columns_are_refused_with_a_fix(tmp_path, columns, message):
    with pytest.raises(InputError, match=message) as raised:
        read_columns(tmp_path, columns)
    assert raised.value.fix


@pytest.mark.parametrize(
    "columns",
    [
        {"image_path": "x.png y.png z.png", "subject_id": "1 2 3"},
        {"diagnosis": "goitre benign PTC"},
        {"orientation": "transverse longitudinal parallel"},
        {"study_date": ["2020-01-02", "", "2021-03-04"], "case_id": "7 7 8"},
        {"dataset": "TN3K TN3K DDTI", "quality": "valid valid valid", "validation": "biopsy biopsy surgery"},
        {"resolution": "640x480 512 512", "slice_spacing": "1.5 1.5 1.5", "pixel_width": "640 640 512"},
        {
            "nodule": "yes no yes",
            "lesion_width": "1.2 1.4 2",
            "nodule_size_mm": "12 14 20",
            "lesion": "a.png b.png c.png",
        },
        {"folder": "1 2 3", "vocal_fold_palsy": "0 0 1", "split_screen": "0 1 0", "test_result": "1 1 0"},
    ],
    ids=str,
)
def test_unrelated_columns_do_not_change_the_exams(tmp_path, columns):
    exams = read_columns(tmp_path, columns).exams
    assert set(exams[0].samples[0].columns) == columns.keys() & {"nodule_size_mm"}  # kept for Table 1
    exams = tuple(replace(e, samples=tuple(replace(s, columns={}) for s in e.samples)) for e in exams)
    assert exams == read_columns(tmp_path, {}).exams


def test_label_takes_precedence_over_diagnosis(tmp_path):
    cohort = read_columns(tmp_path, {"label": "0 0 1", "diagnosis": "M M B"}, replace(UNLABELED, labels=True))
    assert [exam.label for exam in cohort.exams] == [0, 1]


def test_prediction_ignores_an_unreadable_split(tmp_path):
    cohort = read_columns(tmp_path, {"set": "A A B"}, replace(UNLABELED, predicting=True))
    assert [exam.split for exam in cohort.exams] == [None, None]


def test_requested_columns_with_reserved_titles_round_trip(tmp_path):
    columns = {"Orientation": "parallel parallel vertical", "diagnosis": "B B M", "set": "train train test"}
    requirements = replace(UNLABELED, columns=tuple(columns))
    cohort = read_columns(tmp_path, columns, requirements)
    assert cohort.exams[1].samples[0].columns == {"Orientation": "vertical", "diagnosis": "M", "set": "test"}
    write_manifest(cohort, tmp_path / "cohort.csv")
    assert read_manifest(tmp_path / "cohort.csv", requirements).cohort.exams == cohort.exams
