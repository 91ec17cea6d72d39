import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.evaluation.recalibration import compare_splits
from rcaf_monai.evaluation.thresholds import count_allowed_misses, count_required_patients
from tests.predictions import PREVALENCE, compute_separation, simulate_predictions

CALIBRATOR = Calibrator(True, 0.9, 0.9)
SCALE, OFFSET = 0.6, -1.5
"""The local site's logits are `SCALE` times the source site's, plus `OFFSET`."""


def fit_rule(table):
    return CALIBRATOR.fit(table["logit"], table["label"], table["group"])


def simulate_local_predictions(seed, patients, exams=1):
    table = simulate_predictions(seed, patients, exams=exams)
    return table.assign(logit=SCALE * table["logit"] + OFFSET)


def compute_local_sensitivity(rule):
    """Return the exact sensitivity of the rule's threshold, from the distribution of malignant logits."""
    distance, threshold = compute_separation(0.85), rule.thresholds["sensitivity"]
    cutoff = (np.log(threshold / (1 - threshold)) - rule.intercept) * rule.temperature
    mean = SCALE * (distance**2 / 2 + np.log(PREVALENCE / (1 - PREVALENCE))) + OFFSET
    return ndtr((mean - cutoff) / (SCALE * distance))


@pytest.mark.parametrize(("patients", "exams"), [(100, 1), (300, 1), (100, 3)])
@pytest.mark.slow
def test_refitted_threshold_reaches_its_target_at_its_confidence_under_a_logit_shift(patients, exams):
    assert compute_local_sensitivity(fit_rule(simulate_predictions(0, 2000))) < 0.7
    rules = [fit_rule(simulate_local_predictions(seed, patients, exams)) for seed in range(200)]
    sensitivities = np.array([compute_local_sensitivity(rule) for rule in rules if not rule.notes])
    assert len(sensitivities) >= 195 and sensitivities.mean() < 0.98
    assert (sensitivities >= 0.9).mean() >= 0.9


@pytest.mark.parametrize(("sensitivity", "confidence"), [(0.9, 0.9), (0.95, 0.9), (0.9, 0.95), (0.8, 0.5)])
def test_required_patient_count_is_the_minimum_that_bounds_the_threshold(sensitivity, confidence):
    count = count_required_patients(sensitivity, confidence)
    assert count_allowed_misses(np.arange(count), sensitivity, confidence) == 0
    assert count_allowed_misses(np.arange(count - 1), sensitivity, confidence) is None


def test_unbounded_note_gives_the_effective_and_the_required_patient_count():
    groups = np.r_[np.zeros(10), np.arange(1, 60)]
    labels = (groups < 25).astype(int)
    (note,) = CALIBRATOR.fit(labels + np.random.default_rng(0).normal(size=69), labels, groups).notes
    assert note.startswith("25 malignant patients, who count as 9 ") and "which needs 22." in note


def test_cross_fitting_restores_calibration_and_keeps_the_roc_auc():
    table = simulate_local_predictions(1, 600)
    before = apply_rule(table, fit_rule(simulate_predictions(0, 2000)))
    comparison = compare_splits(before, CALIBRATOR.cross_fit(table), 50, 0)["development"]
    assert comparison.before.calibration_intercept.value > 1
    assert comparison.after.calibration_intercept.value == pytest.approx(0, abs=0.05)
    assert comparison.after.calibration_slope.value == pytest.approx(1, abs=0.1)
    assert comparison.after.roc_auc == comparison.before.roc_auc
    assert comparison.after.roc_auc.value == pytest.approx(roc_auc_score(table["label"], table["logit"]))
