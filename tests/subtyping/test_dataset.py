from pathlib import Path

import pytest

from rcaf_monai.data.cohort import Cohort, Exam, Sample
from rcaf_monai.errors import InputError
from rcaf_monai.subtyping.dataset import assign_classes
from tests.subtyping.cohorts import simulate_dataset


def make_cohort(*cells):
    """Return a cohort with a patient for each cell, or for each tuple of cells."""
    rows = [cell if isinstance(cell, tuple) else (cell,) for cell in cells]
    samples = [
        tuple(Sample(Path("x"), columns={"kind": cell}, origin="row 2") for cell in row) for row in rows
    ]
    return Cohort(
        tuple(Exam(f"p{n}", exam_samples, group=f"p{n}") for n, exam_samples in enumerate(samples)), "c"
    )


def test_class_names_ignore_case_and_blank_cells_are_excluded():
    cohort, classes = assign_classes(
        make_cohort("Solid", "solid ", ("", "SOLID"), "x", "x", "x", "", "N/A"), "kind"
    )
    assert list(classes.values()) == ["Solid"] * 3 + ["x"] * 3
    assert [(e.item, e.reason) for e in cohort.excluded] == [
        (f"patient p{n}", "it has no kind") for n in (6, 7)
    ]


def test_requested_classes_exclude_the_others():
    cohort, classes = assign_classes(make_cohort(*"aaabbbc"), "kind", ["A", "b"])
    assert (len(cohort.exams), set(classes.values())) == (6, {"a", "b"})


@pytest.mark.parametrize(
    ("cells", "requested", "message"),
    [
        ("aaabbbc", [], r"have fewer: c \(1\)"),
        ("aaa", [], "every kind is a"),
        (["", ""], [], "no row has a kind"),
        ([("a", "b")], [], "row 2: one exam of patient p0 has kind a, b"),
        ("aaabbb", ["a", "z"], "no kind is 'z'"),
    ],
)
def test_invalid_classes_raise_input_error(cells, requested, message):
    with pytest.raises(InputError, match=message):
        assign_classes(make_cohort(*cells), "kind", requested)


def test_paper_protocol_splits_244_images_171_to_73():
    dataset = simulate_dataset(0, "paper")
    is_test = dataset.draw_test(0.3, 0)
    assert (len(is_test), is_test.sum()) == (244, 73)
    assert set(dataset.table["patient_id"][is_test]) & set(dataset.table["patient_id"][~is_test])


@pytest.mark.parametrize("seed", range(3))
def test_lesion_protocol_split_is_stratified_and_grouped_by_patient(seed):
    dataset = simulate_dataset(seed, lesions=2)
    is_test, table = dataset.draw_test(0.3, seed), dataset.table
    assert not set(table["patient_id"][is_test]) & set(table["patient_id"][~is_test])
    assert table[is_test].groupby("class")["patient_id"].nunique().tolist() == [4, 5, 27]


def test_other_subtypes_are_excluded_unless_requested():
    subtypes = ["PTC", "FTC", "anaplastic"] * 3 + ["lymphoma"]
    exams = tuple(Exam(f"p{n}", (), subtype=name, group=f"p{n}") for n, name in enumerate(subtypes))
    cohort, classes = assign_classes(Cohort(exams, "c"), "subtype")
    assert list(classes.values()) == ["PTC", "FTC"] * 3
    assert [exclusion.reason for exclusion in cohort.excluded] == [
        f"its subtype is {name}, not one of PTC, FTC, MTC" for name in ["anaplastic"] * 3 + ["lymphoma"]
    ]
    _, classes = assign_classes(Cohort(exams, "c"), "subtype", ["PTC", "anaplastic"])
    assert list(classes.values()) == ["PTC", "anaplastic"] * 3
