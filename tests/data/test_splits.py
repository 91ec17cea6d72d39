import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rcaf_monai import InputError
from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.data.splits import assign_splits, split_holdout


def build_exams(benign, malignant, **fields):
    return [Exam(f"p{n}", (), label=int(n >= benign), **fields) for n in range(benign + malignant)]


def assign_exams(exams, folds=5, test_fraction=0.2, split_seed=0, **fields):
    cohort = Cohort(tuple(exams), "study", **fields)
    return assign_splits(cohort, folds=folds, test_fraction=test_fraction, split_seed=split_seed).exams


def get_assignments(exams):
    return {exam.key: (exam.split, exam.fold) for exam in exams}


def test_splits_and_folds_are_stratified():
    counts = Counter((exam.fold, exam.label) for exam in assign_exams(build_exams(100, 25)))
    assert counts == {(None, 0): 20, (None, 1): 5} | {(f, c): (16, 4)[c] for f in range(5) for c in (0, 1)}


def test_subtypes_are_stratified():
    subtypes = ["PTC"] * 75 + ["FTC"] * 25 + ["MTC"] * 25
    exams = [replace(exam, subtype=name) for exam, name in zip(build_exams(0, 125), subtypes, strict=True)]
    counts = Counter(exam.fold for exam in assign_exams(exams, needs_labels=False) if exam.subtype == "MTC")
    assert counts == {None: 5} | dict.fromkeys(range(5), 4)


def test_assignment_depends_on_seed_and_not_on_row_order():
    exams = build_exams(40, 20)
    assert get_assignments(assign_exams(exams)) == get_assignments(
        assign_exams(random.Random(0).sample(exams, 60))
    )
    assert get_assignments(assign_exams(exams)) != get_assignments(assign_exams(exams, split_seed=1))


def test_folds_are_independent_of_test_patients():
    given = [replace(exam, fold=None) for exam in assign_exams(build_exams(40, 20))]
    flipped = [replace(exam, label=1 - exam.label) if exam.split == "test" else exam for exam in given]
    development = [exam for exam in given if exam.split == "development"]
    assert (
        get_assignments(assign_exams(flipped))
        == get_assignments(assign_exams(given))
        == get_assignments(assign_exams(build_exams(40, 20)))
    )
    assert get_assignments(assign_exams(development)).items() <= get_assignments(assign_exams(given)).items()


def test_given_folds_are_kept():
    exams = [replace(exam, fold=1 + number % 3) for number, exam in enumerate(build_exams(9, 9))]
    assert get_assignments(assign_exams(exams)) == {exam.key: ("development", exam.fold) for exam in exams}


def test_zero_folds_and_test_fraction_assign_development_only():
    assert set(get_assignments(assign_exams(build_exams(3, 1), folds=0, test_fraction=0)).values()) == {
        ("development", None)
    }


@pytest.mark.parametrize(
    ("exams", "options", "message"),
    [
        (build_exams(40, 5), {}, "too few malignant patients for 5 folds: development has 4"),
        (build_exams(0, 40), {}, "too few benign"),
        (build_exams(40, 3), {"folds": 2, "test_fraction": 0}, "too few malignant patients for 2 folds"),
        (build_exams(2, 2), {"test_fraction": 0}, "fill only 4 of 5 folds"),
        (build_exams(9, 9, split="test"), {}, "0 development patients"),
        (build_exams(9, 9), {"folds": 1}, "folds is 1"),
        (build_exams(9, 9), {"test_fraction": 20}, "test_fraction is 20"),
    ],
)
def test_infeasible_protocol_raises_input_error(exams, options, message):
    with pytest.raises(InputError, match=message):
        assign_exams(exams, **options)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 1)), min_size=12, max_size=60), st.integers(2, 4)
)
def test_an_accepted_split_keeps_groups_whole_and_both_classes_everywhere(rows, folds):
    exams = [Exam(f"p{n}", (), label=label, group=f"g{group}") for n, (group, label) in enumerate(rows)]
    try:
        exams = assign_exams(exams, folds)
    except InputError:
        return
    assert len({(exam.group, exam.split, exam.fold) for exam in exams}) == len({exam.group for exam in exams})
    for fold in range(folds):
        training_exams, held_out_exams = split_holdout(
            [exam for exam in exams if exam.fold not in (None, fold)], 0.15, fold
        )
        assert not {exam.group for exam in training_exams} & {exam.group for exam in held_out_exams}
        for subset in (training_exams, held_out_exams, [exam for exam in exams if exam.fold == fold]):
            assert {exam.label for exam in subset} == {0, 1}


def count_runs(values):
    """Return the number of runs of equal values, with the last value adjacent to the first."""
    return sum(value != values[index - 1] for index, value in enumerate(values))


@pytest.mark.parametrize("split_seed", range(3))
def test_per_image_splits_are_contiguous_and_stratified(split_seed):
    exams = assign_exams(build_exams(100, 25), split_seed=split_seed, per_image=True)
    counts = Counter((exam.fold, exam.label) for exam in exams)
    assert counts == {(None, 0): 20, (None, 1): 5} | {(f, c): (16, 4)[c] for f in range(5) for c in (0, 1)}
    for label in (0, 1):
        assert count_runs([exam.split for exam in exams if exam.label == label]) == 2
        assert count_runs([e.fold for e in exams if e.label == label and e.split == "development"]) == 5


def test_per_image_splits_depend_on_the_seed_and_not_on_the_order():
    exams = build_exams(100, 25)
    expected = get_assignments(assign_exams(exams, per_image=True))
    assert get_assignments(assign_exams(exams[::-1], per_image=True)) == expected
    assert get_assignments(assign_exams(exams, per_image=True, split_seed=1)) != expected


def test_per_image_cohort_keeps_given_folds():
    exams = assign_exams(build_exams(100, 25))
    assert assign_exams(exams, per_image=True) == exams


def test_contiguous_holdout_is_one_run_of_each_class_and_subtype():
    exams = build_exams(100, 40)
    exams = [replace(e, subtype="FTC" if n >= 130 else "PTC" * e.label) for n, e in enumerate(exams)]
    _, held_out_exams = split_holdout(exams, 0.2, 0, contiguous=True)
    assert Counter(exam.subtype for exam in held_out_exams) == {"": 20, "PTC": 6, "FTC": 2}
    for subtype in ("", "PTC", "FTC"):
        assert count_runs([exam in held_out_exams for exam in exams if exam.subtype == subtype]) == 2
