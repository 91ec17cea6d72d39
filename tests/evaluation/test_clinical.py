from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from rcaf_monai.data.cohort import Cohort, Exam, LabelKind, Sample
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.sources.manifest import read_manifest, write_manifest
from rcaf_monai.evaluation.added_value import (
    assign_patient_folds,
    compute_added_value,
    cross_fit_probabilities,
)
from rcaf_monai.evaluation.clinical import compare_cohort_splits
from rcaf_monai.evaluation.clinical_scores import read_clinical_score
from rcaf_monai.evaluation.clinical_variables import read_clinical_variables
from rcaf_monai.evaluation.paired_tests import run_mcnemar_test, run_score_test
from rcaf_monai.evaluation.strategies import combine_decisions, compare_strategies
from rcaf_monai.files import to_json_compatible
from tests.predictions import simulate_predictions

TR4 = {"composition": "solid", "echogenicity": "hypo", "shape": "oval", "margin": "smooth", "foci": "none"}


def build_exams(*exam_rows):
    """Each argument is one exam: the cells of its only row, or a list of rows."""
    exam_rows = [rows if isinstance(rows, list) else [rows] for rows in exam_rows]
    blank = {title: "" for rows in exam_rows for row in rows for title in row}
    return [
        Exam(f"d{index:03}", tuple(Sample(Path("x.png"), columns=blank | row) for row in rows), label=0)
        for index, rows in enumerate(exam_rows)
    ]


def list_values(score, column):
    return score.table[column].fillna(-1).tolist()


@pytest.mark.parametrize(("gained", "lost"), [(1, 7), (12, 5), (4, 4), (0, 30), (900, 1000)])
def test_mcnemar_test_matches_the_exact_binomial_test(gained, lost):
    first, second = (np.repeat(values, [gained, lost, 9]).astype(bool) for values in ([1, 0, 1], [0, 1, 1]))
    expected = stats.binomtest(gained, gained + lost).pvalue
    assert run_mcnemar_test(first, second, np.arange(len(first))) == pytest.approx(expected)
    assert run_mcnemar_test(first, first, np.arange(len(first))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_clustered_mcnemar_test_matches_scipy_permuting_patients(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(10), rng.integers(1, 5, 10))
    first, second = rng.random(len(groups)) < 0.7, rng.random(len(groups)) < 0.4
    totals = [np.bincount(groups, values) for values in (first, second)]
    expected = stats.permutation_test(
        totals, lambda x, y, axis: (x - y).sum(axis), permutation_type="samples", n_resamples=np.inf
    )
    assert run_mcnemar_test(first, second, groups) == pytest.approx(expected.pvalue)


@pytest.mark.slow
@pytest.mark.parametrize("exam_count", [1, 3])
def test_score_test_matches_statsmodels_gee(exam_count):
    import statsmodels.api as sm

    table = simulate_predictions(0, 80, auc=0.65, exams=exam_count)
    labels, logits, rng = table["label"].to_numpy(float), table["logit"].to_numpy(), np.random.default_rng(1)
    design = sm.add_constant(rng.normal(size=(len(table), 2)) + 0.3 * logits[:, None])
    smaller, larger = (
        sm.GEE(labels, columns, table["group"].to_numpy(str), family=sm.families.Binomial())
        for columns in (design, np.column_stack([design, logits]))
    )
    expected = larger.compare_score_test(smaller.fit())
    z, p = run_score_test(design, logits, labels, table["group"])
    assert (z**2, p) == pytest.approx((expected["statistic"], expected["p-value"]), rel=1e-4)
    assert z > 0


def test_score_test_is_undefined_if_the_baseline_separates_the_classes():
    table = simulate_predictions(0, 80)
    labels = table["label"].to_numpy(float)
    assert np.isnan(run_score_test(labels[:, None], table["logit"].to_numpy(), labels, table["group"])).all()


def test_repeating_each_exam_changes_no_p_value_or_interval():
    table = simulate_predictions(0, 60).assign(score=np.random.default_rng(1).random(60) < 0.6)
    once, repeated = (
        compare_strategies(
            rows, combine_decisions(rows["score"].to_numpy(), rows["logit"].to_numpy() > -1), 200, 0
        )
        for rows in (table, table.loc[table.index.repeat(3)])
    )
    for name in "model", "both", "either":
        first, second = once[name].sensitivity_change, repeated[name].sensitivity_change
        assert second.p == pytest.approx(first.p)
        assert vars(second.difference) == pytest.approx(vars(first.difference))
        assert (second.gained, second.lost) == (3 * first.gained, 3 * first.lost)


def test_no_lost_cancer_gives_wilsons_interval_and_not_one_without_width():
    table = pd.DataFrame({"label": [1] * 20 + [0] * 20, "group": range(40)})
    decisions = combine_decisions(np.ones(40, bool), np.arange(40) < 30)
    difference = compare_strategies(table, decisions, 200, 0)["both"].sensitivity_change.difference
    limit = stats.binomtest(0, 20).proportion_ci(method="wilson").high
    assert (difference.low, difference.value, difference.high) == pytest.approx((-limit, 0, 0))


def test_cross_fitted_probabilities_are_independent_of_the_patients_own_labels():
    table = simulate_predictions(0, 60, exams=2)
    folds, design, labels = (
        assign_patient_folds(table, 0),
        table[["logit"]].to_numpy(),
        table["label"].to_numpy(),
    )
    assert table.assign(fold=folds).groupby("group")["fold"].nunique().max() == 1
    assert np.ptp(np.bincount(folds, labels)) <= 2
    original, flipped = (cross_fit_probabilities(design, y, folds) for y in (labels, labels ^ (folds == 0)))
    assert np.array_equal(original[folds == 0], flipped[folds == 0])
    scaled = (design - design[folds != 0].mean()) / design[folds != 0].std()
    expected = (
        LogisticRegression().fit(scaled[folds != 0], labels[folds != 0]).predict_proba(scaled[folds == 0])
    )
    assert original[folds == 0] == pytest.approx(expected[:, 1])


def test_a_constant_baseline_has_roc_auc_one_half_and_gains_the_models_own():
    table = simulate_predictions(0, 103)
    result = compute_added_value(table, pd.DataFrame({"sex": ["f"] * 103}), 50, 0)
    folds = table.groupby(assign_patient_folds(table, 0))
    expected = np.mean([roc_auc_score(rows["label"], rows["logit"]) for _, rows in folds])
    assert result.roc_auc_without.value == 0.5
    assert result.roc_auc_difference.value == pytest.approx(expected - 0.5)
    assert result.brier_difference.high < 0
    assert compute_added_value(table[:20], pd.DataFrame({"sex": ["f"] * 20}), 50, 0) is None


def test_a_model_that_repeats_the_baseline_adds_nothing():
    table = simulate_predictions(0, 200)
    result = compute_added_value(table, pd.DataFrame({"age": 50 + 5 * table["logit"]}), 50, 0)
    assert result.roc_auc_difference.value == 0
    assert np.isnan(result.p)


@pytest.mark.parametrize(
    ("title", "cells", "name", "biopsies"),
    [
        ("TI-RADS", "3 4 5", "ACR TI-RADS", [0, 1, 1]),
        ("reader", "TR3 TR4 TR5", "ACR TI-RADS", [0, 1, 1]),
        ("eu_tirads", "3 4 5", "EU-TIRADS", [0, 0, 1]),
        ("tirads", "EU-TIRADS3 EU-TIRADS4 EU-TIRADS5", "EU-TIRADS", [0, 0, 1]),
        ("BIRADS", "0 3 4a 5 6", "BI-RADS", [-1, 0, 1, 1, -1]),
        ("tirads", "3 4a 5", "tirads", [-1] * 3),
        ("K-TIRADS", "3 4 5", "K-TIRADS", [-1] * 3),
        ("tirads_points", "3 4 5", "tirads_points", [-1] * 3),
    ],
)
def test_only_a_known_scheme_has_a_default_rule(title, cells, name, biopsies):
    score = read_clinical_score(
        build_exams(*({title: cell, "size": "15 mm"} for cell in cells.split())), title
    )
    assert (score.name, list_values(score, "biopsy")) == (name, biopsies)
    assert bool(score.rule) == (1 in biopsies)


def test_levels_without_sizes_are_cut_at_tr4_unless_a_cut_point_is_given():
    exams = build_exams(*({"tirads": level} for level in "2345"))
    score = read_clinical_score(exams, "tirads")
    assert (list_values(score, "biopsy"), "too few sizes" in score.rule) == ([0, 0, 1, 1], True)
    assert list_values(read_clinical_score(exams, "tirads", "TR5"), "biopsy") == [0, 0, 0, 1]


def test_an_exam_is_decided_only_where_missing_values_cannot_matter():
    score = read_clinical_score(
        build_exams(
            [TR4, {"diameter_mm": "15"}],
            TR4,
            TR4 | {"foci": "", "diameter_mm": "20"},
            TR4 | {"foci": "", "diameter_mm": "12"},
            {"composition": "spongiform"},
            [TR4 | {"diameter_mm": "12"}, {}, {"composition": "cystic", "diameter_mm": "40"}],
            TR4 | {"margin": "halo", "diameter_mm": "9"},
        ),
        "tirads",
    )
    assert list_values(score, "score") == [4, 4, -1, -1, 1, 4, -1]
    assert list_values(score, "biopsy") == [1, -1, 1, -1, 0, 0, 0]
    assert len(score.errors) == 1


def test_variables_are_measurements_or_categories():
    cells = zip(["45", "50,5", "60 years", ">89", ""], ["F", "f", "M", "NA", "M"], strict=True)
    result = read_clinical_variables(
        build_exams(*({"age": age, "sex": sex} for age, sex in cells)), ["age", "sex"]
    )
    assert result.table["age"].fillna(-1).tolist() == [45, 50.5, 60, -1, -1]
    assert result.table["sex"].fillna("").tolist() == ["f", "f", "m", "", "m"]
    assert ["'>89'" in error.cause for error in result.errors] == [True]


def test_clinical_columns_are_kept_in_a_saved_manifest_without_being_requested(tmp_path):
    (tmp_path / "a.csv").write_text("patient_id,image,label,TI-RADS,Size (cm),name\n1,a.png,benign,4,1.5,Ann")
    cohort = read_manifest(tmp_path / "a.csv", DataRequirements(masks=False)).cohort
    write_manifest(cohort, tmp_path / "b.csv")
    [exam] = read_manifest(tmp_path / "b.csv", DataRequirements(masks=False)).cohort.exams
    assert exam.samples[0].columns == {"TI-RADS": "4", "Size (cm)": "1.5"}


def test_a_cohort_is_compared_only_if_it_has_a_score_that_is_not_its_label():
    table = simulate_predictions(0, 16).assign(probability=0.5, decision_sensitivity=True)
    exams = tuple(build_exams(*[{"tirads": "4"}, {"tirads": "high"}, {"tirads": "3"}, {"tirads": "5"}] * 4))
    content = to_json_compatible(compare_cohort_splits(table, Cohort(exams, "c"), (), 20, 0))["development"]
    assert (content["invalid_cell_count"], content["added_value"]) == (4, {})
    assert content["biopsy"]["strategies"]["score"]["biopsies"] == 8
    assert compare_cohort_splits(table, Cohort(exams, "c", label_kind=LabelKind.DDTI), (), 20, 0) is None
    breast_exams = tuple(build_exams(*[{"shape": "oval", "margin": "circumscribed"}] * 16))
    assert compare_cohort_splits(table, Cohort(breast_exams, "c"), (), 20, 0) is None
