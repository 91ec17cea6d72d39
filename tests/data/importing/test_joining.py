"""Which study gets which diagnosis, through `rcaf import` on real files."""

import random
from functools import partial
from itertools import count

import pytest

from tests.dicom_studies import build_region
from tests.pacs_exports import run_import, write_exported_study, write_rows

BY_ACCESSION = ["MRN", "Accession", "Diagnosis"]
BY_DATE = ["MRN", "Surgery date", "Diagnosis"]
LEFT, RIGHT = {"ImageLaterality": "L"}, {"Laterality": "R"}


@pytest.fixture
def add_study(tmp_path):
    return partial(write_exported_study, tmp_path / "export")


@pytest.fixture
def join_rows(tmp_path, add_study):
    """Imports the given rows, and a last one that always matches the study `OK`."""
    add_study("control", "OK", "20240505")
    numbers = count()

    def import_rows(header, *rows, options=()):
        cells = {"MRN": "control", "Accession": "OK", "Diagnosis": "benign", "Side": ""}
        control_row = [cells.get(title, "2024-05-05") for title in header]
        table = write_rows(tmp_path / "table.csv", [header, *rows, control_row])
        return run_import(tmp_path / "export", table, tmp_path / f"out{next(numbers)}", *options)

    return import_rows


def get_case_labels(output):
    labels = output.get_labels()
    assert labels.pop("OK") == "benign"
    return labels


def test_ids_match_without_their_leading_zeros(add_study, join_rows):
    add_study("000123", "0045")
    add_study("p7", "us9")
    output = join_rows(BY_ACCESSION, ["123", "45.0", "PTC"], ["P7", "US9", "benign"])
    assert get_case_labels(output) == {"0045": "malignant", "us9": "benign"}


def test_ids_that_collide_without_zeros_match_only_if_the_zeros_or_the_patient_decide(add_study, join_rows):
    add_study("a", "007")
    add_study("b", "7")
    output = join_rows(BY_ACCESSION, ["", "7", "PTC"])
    assert get_case_labels(output) == {} and "leading zeros" in output.get_reasons("row")["2"]
    assert get_case_labels(join_rows(BY_ACCESSION, ["", "007", "PTC"])) == {"007": "malignant"}
    assert get_case_labels(join_rows(BY_ACCESSION, ["a", "7", "PTC"])) == {"007": "malignant"}


def test_patient_ids_that_collide_without_zeros_are_unmatched(add_study, join_rows):
    add_study("012", "A")
    add_study("12", "B", "20200101")
    add_study("034", "C")
    rows = ["12", "2024-03-20", "PTC"], ["034", "2020-01-01", "PTC"], ["34", "2024-03-20", "PTC"]
    output = join_rows(BY_DATE, *rows)
    assert get_case_labels(output) == {}
    assert all("leading zeros" in output.get_reasons("row")[number] for number in "24")


def test_accession_must_agree_with_the_patient_id_and_the_exam_date(add_study, join_rows):
    add_study("1", "A")
    add_study("2", "B")
    rows = ["2", "A", "", "PTC"], ["2", "B", "2024-03-05", "PTC"], ["2", "C", "2024-03-04", "PTC"]
    output = join_rows(["MRN", "Accession", "US date", "Diagnosis"], *rows)
    reasons = output.get_reasons("row")
    assert get_case_labels(output) == {}
    assert (
        "another PatientID" in reasons["2"] and "another date" in reasons["3"] and "no study" in reasons["4"]
    )


def test_the_laboratorys_own_accession_numbers_fall_back_to_patient_and_date(add_study, tmp_path, capsys):
    add_study("1", "A")
    rows = [["Accession", "MRN", "Collection date", "Diagnosis"], ["S24-1", "1", "2024-03-20", "PTC"]]
    output = run_import(tmp_path / "export", write_rows(tmp_path / "table.csv", rows), tmp_path / "out")
    assert output.get_labels() == {"A": "malignant"}
    assert "joined by patient id and date" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("date", "is_matched"),
    [("2024-03-03", False), ("2024-03-04", True), ("2024-08-31", True), ("2024-09-01", False)],
)
def test_study_must_precede_its_pathology_by_at_most_180_days(date, is_matched, add_study, join_rows):
    add_study("1", "A", "20240304")
    assert bool(get_case_labels(join_rows(BY_DATE, ["1", date, "PTC"]))) == is_matched


def test_two_studies_before_a_pathology_date_are_both_unmatched(add_study, join_rows):
    add_study("1", "A", "20240104")
    add_study("1", "B", "20240304")
    output = join_rows(BY_DATE, ["1", "2024-03-04", "PTC"])
    assert get_case_labels(output) == {}
    assert all("has 2 studies" in output.get_reasons("study", "accession")[name] for name in "AB")
    for header, options in ((BY_DATE, ["--max_days", "30"]), (["MRN", "Exam date", "Diagnosis"], [])):
        assert get_case_labels(join_rows(header, ["1", "2024-03-04", "PTC"], options=options)) == {
            "B": "malignant"
        }


def test_a_study_of_another_organ_or_modality_is_never_joined(add_study, join_rows):
    add_study("1", "A", "20240101", StudyDescription="US soft tissue head and neck")
    add_study("1", "B", "20240301", StudyDescription="US Abdomen complete")
    add_study("1", "C", "20240302", [{"Modality": "CT"}, {"Modality": "OT"}])
    add_study("1", "D", "20240303", [{"BodyPartExamined": "BREAST"}, {}])
    output = join_rows(BY_DATE, ["1", "2024-03-04", "PTC"])
    reasons = output.get_reasons("study", "accession")
    assert get_case_labels(output) == {"A": "malignant"}
    assert "ABDOMEN" in reasons["B"] and "modality is CT" in reasons["C"] and "BREAST" in reasons["D"]


def test_ambiguous_date_is_joined_only_if_both_readings_give_one_study(add_study, join_rows):
    add_study("1", "A", "20240120")
    add_study("2", "B", "20231220")
    rows = ["1", "01/02/2024", "PTC"], ["2", "01/02/2024", "PTC"]
    output = join_rows(BY_DATE, *rows)
    assert get_case_labels(output) == {"B": "malignant"}
    assert "2024-01-02 or 2024-02-01" in output.get_reasons("row")["2"]
    assert set(get_case_labels(join_rows(BY_DATE, *rows, options=["--date_order", "dmy"]))) == {"A", "B"}


@pytest.mark.parametrize(
    ("second_row", "reason"),
    [
        (["2024-04-20", "PTC"], "rows 2 and 3 have conflicting diagnoses"),
        (["2025-04-20", "PTC"], "rows 2 and 3 have conflicting diagnoses"),
        (["in April", "PTC"], "rows 2 and 3 have conflicting diagnoses"),
        (["2024-04-20", "NIFTP"], "in row 3, the diagnosis 'NIFTP' is indeterminate"),
    ],
)
def test_any_row_that_may_contradict_a_study_leaves_it_unmatched(second_row, reason, add_study, join_rows):
    add_study("1", "A")
    output = join_rows(BY_DATE, ["1", "2024-03-20", "Bethesda II"], ["1", *second_row])
    assert get_case_labels(output) == {} and output.get_reasons("study", "accession") == {"A": reason}
    assert set(output.get_reasons("row")) == {"2", "3"}


def test_a_row_without_ids_may_contradict_the_row_above(add_study, join_rows):
    add_study("1", "A")
    add_study("2", "B")
    rows = ["1", "A", "benign"], ["", '"', "PTC"], ["2", "B", "PTC"], ["", "", "Bethesda VI"]
    output = join_rows(BY_ACCESSION, *rows)
    assert get_case_labels(output) == {"B": "malignant"}
    assert output.get_reasons("study", "accession") == {"A": "rows 2 and 3 have conflicting diagnoses"}


def test_agreeing_rows_and_separate_studies_of_one_patient_are_imported(add_study, join_rows):
    add_study("1", "A", "20200101")
    add_study("1", "B")
    output = join_rows(BY_ACCESSION, ["1", "A", "benign"], ["1", "B", "Bethesda VI"], ["1", "B", "PTC"])
    rows = output.manifest.query("accession != 'OK'")
    assert get_case_labels(output) == {"A": "benign", "B": "malignant"} and not output.get_reasons("row")
    assert rows["patient_id"].nunique() == 1 and set(rows["subtype"]) == {"", "PTC"}


def test_each_lobe_gets_only_its_own_diagnosis(add_study, join_rows):
    add_study("1", "A", images=[LEFT, RIGHT, {}])
    add_study("2", "B", images=[LEFT, RIGHT, {}])
    add_study("3", "C")
    add_study("4", "D", images=[RIGHT])
    add_study("5", "E")
    rows = [[name, "left", "PTC"] for name in "ABCDE"] + [[name, "R", "benign"] for name in "AC"]
    output = join_rows(["Accession", "Side", "Diagnosis"], *rows)
    manifest = output.manifest.query("accession != 'OK'").sort_values("source_file")
    assert manifest[["source_file", "lesion_id", "laterality", "label"]].to_numpy().tolist() == [
        ["1/A/IM000001", "left", "left", "malignant"],
        ["1/A/IM000002", "right", "right", "benign"],
        ["2/B/IM000001", "", "left", "malignant"],
        ["5/E/IM000001", "", "", "malignant"],
    ]
    assert set(output.get_reasons("file")) == {"1/A/IM000003", "2/B/IM000002", "2/B/IM000003"}
    assert set(output.get_reasons("study", "accession")) == {"C", "D"}
    assert set(output.get_reasons("row", "accession")) == {"C", "D"}


def test_shared_and_placeholder_patient_ids_are_unmatched(add_study, join_rows):
    add_study("1", "A")
    add_study("1", "B", PatientName="Roe^Richard", PatientBirthDate="19500101")
    add_study("ANONYMOUS", "C")
    add_study("2", "D", PatientBirthDate="")
    add_study("2", "E", PatientName="DOE^JANE^^")
    output = join_rows(["Accession", "Diagnosis"], *([name, "PTC"] for name in "ABCDE"))
    reasons = output.get_reasons("study", "accession")
    assert set(get_case_labels(output)) == {"D", "E"}
    assert (
        "several people" in reasons["A"]
        and "several people" in reasons["B"]
        and "placeholder" in reasons["C"]
    )


def test_doppler_images_and_copies_are_listed_and_the_rest_is_imported(add_study, join_rows):
    first, _ = add_study("1", "A", images=[{}, {"SequenceOfUltrasoundRegions": [build_region(kind=(1, 2))]}])
    first.with_name("IM000003").write_bytes(first.read_bytes())
    first.with_name("README.TXT").write_text("viewer")
    output = join_rows(BY_ACCESSION, ["1", "A", "PTC"])
    reasons = output.get_reasons("file")
    assert output.manifest.query("accession == 'A'")["source_file"].tolist() == ["1/A/IM000001"]
    assert "Doppler" in reasons["1/A/IM000002"] and "copy" in reasons["1/A/IM000003"] and len(reasons) == 3


@pytest.mark.parametrize("seed", range(3))
def test_every_study_and_row_is_either_imported_or_unmatched_in_any_row_order(seed, add_study, join_rows):
    generator = random.Random(seed)
    for number in range(16):
        images = generator.choice([[{}], [LEFT], [LEFT, RIGHT]])
        add_study(str(number % 10 + 1), f"A{number}", f"2024{generator.randint(1, 12):02d}01", images)
    rows = [
        [
            str(generator.randint(1, 11)),
            f"2024-{generator.randint(1, 12):02d}-20",
            generator.choice(["", "L", "R"]),
            generator.choice(["benign", "benign", "PTC", "PTC", "NIFTP"]),
        ]
        for _ in range(14)
    ]
    output, reversed_output = (
        join_rows(["MRN", "FNA date", "Side", "Diagnosis"], *r) for r in (rows, rows[::-1])
    )
    studies = [*set(output.manifest["accession"]), *output.get_reasons("study", "accession")]
    numbers = [*set(" ".join(output.manifest["table_rows"]).split()), *output.get_reasons("row")]
    assert sorted(studies) == sorted(["OK", *(f"A{number}" for number in range(16))])
    assert sorted(map(int, numbers)) == list(range(2, 17))
    assert output.get_labels("source_file") == reversed_output.get_labels("source_file")
