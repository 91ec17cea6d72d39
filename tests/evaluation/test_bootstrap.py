import numpy as np
import pytest
from scipy import stats

from rcaf_monai.evaluation.bootstrap import Interval, compute_mean_interval, generate_resample_weights


def test_a_resample_draws_whole_patients():
    groups = np.repeat(np.arange(400), 3)
    sample, *chunks = generate_resample_weights(groups, 1000, seed=0)
    weights = np.hstack(chunks).reshape(400, 3, 1000)
    assert (sample == 1).all()
    assert len(chunks) > 1
    assert (weights == weights[:, :1]).all()
    assert (weights[:, 0].sum(axis=0) == 400).all()
    assert (weights == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)


def test_mean_interval_matches_students_t():
    values = np.random.default_rng(0).normal(size=20)
    interval = compute_mean_interval(values, np.arange(20), 20_000)
    assert interval.value == pytest.approx(values.mean())
    assert (interval.low, interval.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.04
    )


def test_interval_is_invariant_to_repeated_and_reordered_cases():
    values, groups = np.random.default_rng(0).random(30), np.arange(30)
    repeated = compute_mean_interval(np.tile(values, 4)[::-1], np.tile(groups, 4)[::-1])
    assert vars(repeated) == pytest.approx(vars(compute_mean_interval(values, groups)))


def test_nan_is_excluded_and_one_patient_gives_no_interval():
    assert compute_mean_interval([1, 3, np.nan], ["a", "a", "b"]) == Interval(2, None, None)
    assert compute_mean_interval([], []) == Interval(None, None, None)
