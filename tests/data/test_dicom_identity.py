import pytest

from rcaf_monai import InputError
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.opening import open_cohort
from tests.data.samples import build_dicom, make_speckle, save_dicom

KEYWORDS = "PatientID", "StudyInstanceUID", "PatientName", "PatientBirthDate"


def write_dicom_cohort(directory, rows, column="split"):
    """Write a DICOM file for each row of (patient_id, the cell of `column`, values of KEYWORDS)."""
    lines = [f"patient_id,image,{column}"]
    for index, (patient_id, cell, *values) in enumerate(rows):
        tags = dict(zip(KEYWORDS, values, strict=False))
        save_dicom(directory / f"{index}.dcm", build_dicom(make_speckle(index), **tags))
        lines.append(f"{patient_id},{index}.dcm,{cell}")
    (directory / "cohort.csv").write_text("\n".join(lines))
    return directory / "cohort.csv"


def open_dicom_cohort(directory, rows, column="split"):
    return open_cohort(write_dicom_cohort(directory, rows, column), labels=False, masks=False)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("A1", "1.1"), ("B2", "1.2")),
        (("A1", "1.1", "Doe^Jane"), ("A1", "1.2", "Roe^Ann")),
        (("", "1.1", "", "19600101"), ("", "1.2", "", "19710202")),
    ],
)
def test_different_people_under_one_patient_id_are_refused(tmp_path, first, second):
    rows = [("a", "", *first), ("a", "", *second), ("b", "", "C3", "1.3")]
    with pytest.raises(InputError, match=r"row 3: 1.dcm and .*row 2: 0.dcm have patient_id a") as raised:
        open_dicom_cohort(tmp_path, rows)
    assert "Doe" not in str(raised.value)
    inputs = open_inputs(tmp_path / "cohort.csv", masks=False)
    assert [exam.patient_id for exam in inputs.exams] == ["b"]
    assert "DICOM PatientID" in inputs.failed["a", "", ""]


@pytest.mark.parametrize(
    "second", [("A1", "1.2", "DOE^JANE^^", "19600101"), ("A1", "1.2"), ("B2", "1.2", "Doe^Jane", "19600101")]
)
def test_one_person_with_varying_headers_is_accepted(tmp_path, second):
    cohort = open_dicom_cohort(tmp_path, [("a", "", "A1", "1.1", "Doe^Jane", "19600101"), ("a", "", *second)])
    assert [len(exam.samples) for exam in cohort.exams] == [2]


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        (("A1", "1.1"), ("A1", "1.2"), "patient"),
        (("A1", "1.1", "Doe^Jane"), ("A1", "1.2"), "patient"),
        (("A1", "1.1", "Doe^Jane", "19600101"), ("B2", "1.2", "Doe^Jane", "19600101"), "patient"),
        (("", "1.1"), ("", "1.1"), "study"),
    ],
)
def test_one_dicom_patient_or_study_stays_in_one_split_and_fold(tmp_path, first, second, kind):
    with pytest.raises(InputError, match=rf"row 3: 1.dcm and .*row 2: 0.dcm belong to one DICOM {kind}"):
        open_dicom_cohort(tmp_path, [("a", "train", *first), ("b", "test", *second)])
    with pytest.raises(InputError, match="are in folds 0 and 1"):
        open_dicom_cohort(tmp_path, [("a", 0, *first), ("b", 1, *second)], "fold")
    cohort = open_dicom_cohort(tmp_path, [("b", "", *first), ("a", "", *second), ("c", "", "C3", "1.3")])
    assert [exam.group for exam in cohort.exams] == ["a", "a", "c"]


@pytest.mark.parametrize(("dicom_id", "count"), [("", 2), ("Anonymous", 2), ("0000", 2), ("SITE7", 11)])
def test_constant_of_an_anonymiser_links_no_patients(tmp_path, dicom_id, count):
    rows = [(index, "train" if index else "test", dicom_id, f"1.{index}", "ANON") for index in range(count)]
    assert len({exam.group for exam in open_dicom_cohort(tmp_path, rows).exams}) == count


def test_different_people_with_one_dicom_patient_id_may_be_in_different_splits(tmp_path):
    rows = [("a", "train", "1", "1.1", "Doe^Jane"), ("b", "test", "1", "1.2", "Roe^Ann")]
    assert [exam.group for exam in open_dicom_cohort(tmp_path, rows).exams] == ["a", "b"]
