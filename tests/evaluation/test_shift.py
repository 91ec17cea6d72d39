import numpy as np
import pytest

from rcaf_monai.data.adjacency import assign_blocks, sort_naturally
from rcaf_monai.evaluation.shift import MIN_DISTANCE, fit_shift_reference, run_shift_test

FEATURE_COUNT = 24
SCALES = 1 / np.arange(1, FEATURE_COUNT + 1)


def simulate_cohort(rng, patient_count, prevalence=0.35, exam_count=1, distance=0.0):
    """Return features, labels and groups. Feature 0 carries the label, and feature 1 the shift."""
    groups = np.repeat(np.arange(patient_count), rng.integers(1, 2 * exam_count, patient_count))
    labels = (rng.random(patient_count) < prevalence)[groups]
    features = np.sqrt(0.9) * rng.normal(size=(patient_count, FEATURE_COUNT))[groups]
    features += np.sqrt(0.1) * rng.normal(size=features.shape)
    features[:, 0] += 2 * labels
    features[:, 1] += distance
    return 5 + features * SCALES, labels, groups


def run_trial(seed, reference_size=150, use_labels=False, has_ids=True, **cohort):
    rng = np.random.default_rng(seed)
    features, labels, groups = simulate_cohort(rng, reference_size, exam_count=cohort.get("exam_count", 1))
    reference = fit_shift_reference(features, labels, groups if has_ids else np.arange(len(groups)))
    features, labels, groups = simulate_cohort(rng, **cohort)
    groups = groups if has_ids else np.arange(len(groups))
    return run_shift_test(reference, features, groups, labels if use_labels else None)


@pytest.mark.parametrize(
    "settings",
    [
        {"patient_count": 30},
        {"patient_count": 60, "exam_count": 4},
        {"patient_count": 60, "exam_count": 2, "has_ids": False},
        {"patient_count": 300, "prevalence": 0.95},
        {"patient_count": 300, "prevalence": 0.95, "use_labels": True},
        {"patient_count": 1000, "prevalence": 0.02, "reference_size": 40},
    ],
)
def test_false_alarm_rate_is_at_most_five_percent(settings):
    assert np.mean([run_trial(seed, **settings).is_shifted for seed in range(100)]) <= 0.05


@pytest.mark.parametrize("use_labels", [False, True])
def test_shift_is_detected_and_its_distance_is_estimated(use_labels):
    results = [run_trial(seed, 600, use_labels, patient_count=200, distance=0.8) for seed in range(10)]
    assert all(result.is_shifted for result in results)
    assert np.mean([result.distance for result in results]) == pytest.approx(0.8, abs=0.08)


def test_significant_but_small_distance_is_not_a_shift():
    result = run_trial(0, 10_000, patient_count=10_000, distance=0.15)
    assert result.p_value < 1e-6 and result.distance < MIN_DISTANCE and result.status == "not_detected"


def test_shift_along_the_class_difference_is_detected_with_labels():
    rng = np.random.default_rng(0)
    reference = fit_shift_reference(*simulate_cohort(rng, 600))
    features, labels, groups = simulate_cohort(rng, 300)
    features[:, 0] += 1
    assert run_shift_test(reference, features, groups, labels).is_shifted


def test_one_outlier_neither_causes_nor_hides_a_shift():
    rng = np.random.default_rng(0)
    reference = fit_shift_reference(*simulate_cohort(rng, 400))
    for distance in (0, 1):
        features, _, groups = simulate_cohort(rng, 100, distance=distance)
        features[0] = 1000
        assert run_shift_test(reference, features, groups).is_shifted == bool(distance)


def test_result_is_independent_of_row_order():
    rng = np.random.default_rng(0)
    reference = fit_shift_reference(*simulate_cohort(rng, 100))
    features, _, groups = simulate_cohort(rng, 50, exam_count=2)
    order = rng.permutation(len(groups))
    expected = run_shift_test(reference, features, groups).p_value
    assert run_shift_test(reference, features[order], groups[order]).p_value == pytest.approx(expected)


def test_reference_has_far_fewer_components_than_patients():
    reference = fit_shift_reference(*simulate_cohort(np.random.default_rng(0), 40))
    shapes = [array.shape for array in vars(reference).values()]
    assert shapes == [(FEATURE_COUNT,), (FEATURE_COUNT, 10), (2, 10), (2,)]


def test_small_cohorts_and_missing_references_are_not_tested():
    rng = np.random.default_rng(0)
    features, labels, groups = simulate_cohort(rng, 100)
    assert fit_shift_reference(features, groups < 4, groups) is None
    assert fit_shift_reference(np.ones_like(features), labels, groups) is None
    assert run_shift_test(None, features, groups).status == "no_reference"
    result = run_shift_test(fit_shift_reference(features, labels, groups), features, groups % 29)
    assert (result.status, result.patients, result.p_value) == ("too_few_patients", 29, None)


def test_blocks_are_contiguous_in_natural_order():
    assert sort_naturally(["b (2)", "a10", "b (11)", "a9"]) == ["a9", "a10", "b (2)", "b (11)"]
    blocks = assign_blocks([f"image{index}" for index in range(100)] * 2)
    assert blocks.tolist() == [index // 5 for index in range(100)] * 2
