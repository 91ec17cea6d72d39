import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, logit

from rcaf_monai.evaluation.rule import DecisionRule, shift_prevalence

RULE = DecisionRule(2.0, -1.0, {"default": 0.5, "youden": 0.3}, 0.25, ("a note",))


@pytest.mark.filterwarnings("error")
def test_probability_is_the_scaled_sigmoid_without_overflow():
    logits = np.array([-1e4, -3, 0, 2, 1e4, np.nan])
    np.testing.assert_allclose(RULE.compute_probability(logits), expit(logits / 2 - 1), rtol=1e-14)


def test_the_threshold_itself_and_no_nodule_are_referred():
    decisions = RULE.apply_thresholds([0.29, 0.3, 0.5, np.nan])
    assert decisions["youden"].tolist() == [False, True, True, True]
    assert decisions["default"].tolist() == [False, False, True, True]


def test_rule_round_trips_through_json():
    assert DecisionRule.from_dict(json.loads(json.dumps(RULE.to_dict()))) == RULE


def test_a_prevalence_shift_adds_the_difference_in_log_odds():
    probability = np.array([0, 0.1, 0.25, 0.9, 1])
    expected = expit(logit(probability) + logit(0.05) - logit(0.25))
    np.testing.assert_allclose(shift_prevalence(probability, 0.25, 0.05), expected)


def test_stored_format_1_note_marks_a_rule_uninformative():
    stored_note = (
        "No positive temperature fits the out-of-fold logits: higher ones are not more often malignant. The "
        "probabilities keep the model's order but are nearly constant. Do not use this model."
    )
    assert RULE.is_informative
    assert not DecisionRule.from_dict(RULE.to_dict() | {"notes": ["a note", stored_note]}).is_informative


@pytest.mark.slow
def test_import_loads_no_heavy_library():
    code = "import sys, rcaf_monai.evaluation.rule; print({'pandas', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
