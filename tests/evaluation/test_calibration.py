import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from tests.predictions import simulate_predictions

DEFAULT, PAPER = Calibrator(True, 0.9, 0.9), Calibrator(False, 0.9, None)
FOR_EACH_CALIBRATOR = pytest.mark.parametrize("calibrator", [DEFAULT, PAPER])


@FOR_EACH_CALIBRATOR
def test_calibration_matches_scikit_learn(calibrator):
    table = simulate_predictions(0, 300)
    logits = 3 * table[["logit"]].to_numpy() + 1
    rule = calibrator.fit(logits[:, 0], table["label"])
    model = LogisticRegression(C=np.inf, fit_intercept=calibrator.intercept, tol=1e-12).fit(
        logits, table["label"]
    )
    np.testing.assert_allclose(
        rule.compute_probability(logits[:, 0]), model.predict_proba(logits)[:, 1], atol=1e-6
    )
    assert rule.prevalence == table["label"].mean()
    assert rule.notes == ()


@FOR_EACH_CALIBRATOR
@pytest.mark.parametrize(
    ("logits", "note"),
    [([-3, -2, 2, 3], "separate"), ([3, 2, -2, -3], "Do not use"), ([1, 1, 1, 1], "Do not use")],
)
def test_degenerate_fit_is_bounded_and_adds_a_note(calibrator, logits, note):
    rule = calibrator.fit(logits, [0, 0, 1, 1])
    low, high = rule.compute_probability([-3, 3])
    assert 0.1 < low < high < 0.9
    assert note in rule.notes[0]
    assert rule.is_informative == (note == "separate")


@FOR_EACH_CALIBRATOR
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.floats(-30, 30, width=16), min_size=4, max_size=12))
def test_any_logits_give_a_finite_rule_that_keeps_order_and_sensitivity(calibrator, logits):
    labels = np.arange(len(logits)) % 2
    rule = calibrator.fit(logits, labels)
    assert 0 < rule.temperature < np.inf
    assert np.isfinite([rule.intercept, *rule.thresholds.values()]).all()
    assert rule.apply_thresholds(rule.compute_probability(logits))["sensitivity"][labels == 1].all()


def test_too_few_malignant_patients_fall_back_to_the_lowest_score():
    table = simulate_predictions(0, 40)
    rule = DEFAULT.fit(table["logit"], table["label"])
    assert (
        rule.thresholds["sensitivity"] == rule.compute_probability(table.query("label == 1")["logit"]).min()
    )
    assert "too few to promise" in rule.notes[0]
    assert rule.is_informative


def test_rule_is_independent_of_unscored_exams():
    table = simulate_predictions(0)
    assert DEFAULT.fit([*table["logit"], np.nan], [*table["label"], 1]) == DEFAULT.fit(
        table["logit"], table["label"]
    )


def test_no_row_depends_on_a_label_from_its_own_fold_or_the_test_cohort():
    development, test = (
        simulate_predictions(0).sample(frac=1, random_state=0),
        simulate_predictions(1, 30, split="test"),
    )
    table = pd.concat([test, development])
    before = DEFAULT.cross_fit(table)
    pd.testing.assert_frame_equal(before[table.columns], table)
    rule = DEFAULT.fit(development["logit"], development["label"])
    pd.testing.assert_frame_equal(
        before[:30].drop(columns="fold"), apply_rule(test, rule).drop(columns="fold")
    )
    flipped = (table["fold"] == 2) | (table["split"] == "test")
    after = DEFAULT.cross_fit(table.assign(label=table["label"] ^ flipped))
    assert ((after["probability"] == before["probability"]) == (table["fold"] == 2)).all()


def test_one_class_and_a_percentage_are_refused():
    with pytest.raises(InputError, match="0 malignant and 2 benign"):
        DEFAULT.fit([0.1, 0.2, np.nan], [0, 0, 1])
    with pytest.raises(InputError, match="between 0 and 1"):
        Calibrator(True, 90, 0.9)
