from pathlib import Path

import pytest

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.sites import SMALL_SITES, find_sites


def build_exam(patient_id, *rows, exam_id=""):
    samples = tuple(Sample(Path(), columns=columns) for columns in rows)
    return Exam(patient_id, samples, exam_id, group=patient_id)


def build_exams(**columns):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return [build_exam(f"p{index}", row) for index, row in enumerate(rows)]


def list_sites(exams):
    assignment = find_sites(exams)
    return assignment and (assignment.column, [assignment.get_site(exam.key) for exam in exams])


def test_spellings_are_merged_and_rare_values_are_hidden():
    exams = build_exams(Site=["St Mary", "st  mary "] * 3 + ["7"] * 5 + ["Dr Smith", "n/a"])
    assert list_sites(exams) == ("site", ["St Mary"] * 6 + ["7"] * 5 + [SMALL_SITES, None])


@pytest.mark.parametrize("sites", [["A"] * 10, ["Left lobe", "R"] * 5, list("0123456789"), [""] * 10])
def test_scanner_is_used_where_site_is_uninformative(sites):
    assert list_sites(build_exams(site=sites, scanner=["x", "y"] * 5)) == ("scanner", ["x", "y"] * 5)
    assert list_sites(build_exams(site=sites)) is None


def test_holdout_excludes_every_patient_with_a_frame_from_the_site():
    exams = build_exams(site=["A", "B", "C"] * 6)
    exams += [build_exam("p0", {"site": "B"}, exam_id="2"), build_exam("mixed", {"site": "A"}, {"site": "C"})]
    assignment = find_sites(exams)
    holdouts = assignment.plan_holdouts(exams, 5)
    excluded = {
        assignment.get_site(h.held_out[0].key): {"p0", "mixed"} - {exam.patient_id for exam in h.training}
        for h in holdouts
    }
    assert excluded == {"A": {"p0", "mixed"}, "B": {"p0"}, "C": {"mixed"}}
    assert sorted(exam.key for h in holdouts for exam in h.held_out) == sorted(e.key for e in exams[:-1])


def test_many_sites_are_packed_whole_into_even_holdouts():
    exams = build_exams(site=list("ABCDEF") * 5)
    assignment = find_sites(exams)
    holdouts = assignment.plan_holdouts(exams, 3)
    assert [len(holdout.held_out) for holdout in holdouts] == [10] * 3
    for holdout in holdouts:
        held_out, training = ({assignment.get_site(e.key) for e in part} for part in vars(holdout).values())
        assert held_out.isdisjoint(training)


def test_dominant_site_is_not_held_out():
    exams = build_exams(site=["A"] * 40 + ["B"] * 5)
    assert [holdout.held_out for holdout in find_sites(exams).plan_holdouts(exams, 5)] == [exams[40:]]
