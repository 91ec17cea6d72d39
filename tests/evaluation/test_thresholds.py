import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

from rcaf_monai.evaluation.thresholds import count_allowed_misses, find_youden_threshold
from tests.evaluation.simulations import measure_sensitivity_guarantee


@pytest.mark.parametrize("seed", range(10))
def test_youden_reaches_the_best_point_of_the_roc_curve(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(60) % 3 == 0
    scores = np.round(rng.normal(labels), 1)
    referred = scores >= find_youden_threshold(scores, labels)
    fpr, tpr, _ = roc_curve(labels, scores)
    assert referred[labels].mean() - referred[~labels].mean() == pytest.approx((tpr - fpr).max())


@pytest.mark.parametrize("patients", [22, 37, 38, 100, 1000])
def test_miss_count_is_the_maximum_that_the_exact_bound_allows(patients):
    def compute_lower_bound(misses):
        return binomtest(patients - misses, patients, alternative="greater").proportion_ci(0.9).low

    misses = count_allowed_misses(np.arange(patients), 0.9, 0.9)
    assert compute_lower_bound(misses) >= 0.9 > compute_lower_bound(misses + 1)


def test_21_patients_cannot_reach_the_bound_with_any_exam_count():
    assert count_allowed_misses(np.repeat(np.arange(21), 5), 0.9, 0.9) is None


@pytest.mark.parametrize(("patients", "misses"), [(1, 0), (9, 0), (10, 1), (30, 3), (39, 3)])
def test_the_point_estimate_misses_a_tenth(patients, misses):
    assert count_allowed_misses(np.arange(patients), 0.9, None) == misses


@pytest.mark.parametrize("case", [{}, {"exams": 3}, {"models": 5, "disagreement": 0.5}])
@pytest.mark.slow
def test_the_sensitivity_threshold_meets_its_confidence_level(case):
    assert measure_sensitivity_guarantee(200, 250, 0.9, **case) >= 0.88


@pytest.mark.slow
def test_point_estimate_threshold_often_misses_the_target():
    assert measure_sensitivity_guarantee(200, 250, None) < 0.65
