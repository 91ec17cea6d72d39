from dataclasses import astuple

import numpy as np
import pytest

from rcaf_monai.subtyping.scores import compute_class_metrics

CLASSES = ("FTC", "MTC", "PTC")
SCORE_NAMES = ("precision", "recall", "f1")


def score_confusion(counts, resamples=0, copies=1):
    labels, predicted = np.divmod(np.repeat(np.arange(9), np.ravel(counts)), 3)
    labels, predicted, patients = (
        np.tile(array, copies) for array in (labels, predicted, np.arange(len(labels)))
    )
    return compute_class_metrics(labels, predicted, CLASSES, 2, patients, resamples, seed=0)


@pytest.mark.parametrize(
    ("counts", "accuracy", "by_class"),
    [
        (
            [[9, 0, 5], [0, 15, 3], [3, 2, 85]],
            89.3,
            [[75.0, 88.2, 91.4], [64.3, 83.3, 94.4], [69.2, 85.7, 92.9]],
        ),
        (
            [[12, 0, 2], [0, 14, 4], [1, 3, 86]],
            91.8,
            [[92.3, 82.4, 93.5], [85.7, 77.8, 95.6], [88.9, 80.0, 94.5]],
        ),
    ],
)
def test_scores_match_paper_tables(counts, accuracy, by_class):
    result = score_confusion(counts)
    percent = [
        [round(100 * getattr(result.classes[label], key).value, 1) for label in CLASSES]
        for key in SCORE_NAMES
    ]
    assert percent == by_class
    assert round(100 * result.accuracy.value, 1) == accuracy
    assert round(100 * result.majority_baseline.value, 1) == 73.8
    assert 100 * result.balanced_accuracy.value == pytest.approx(np.mean(by_class[1]), abs=0.05)
    assert result.confusion == counts


def test_precision_is_undefined_for_never_predicted_class():
    result = score_confusion([[0, 0, 4], [0, 5, 0], [0, 0, 27]], resamples=200).classes["FTC"]
    assert [getattr(result, key).value for key in SCORE_NAMES] == [None, 0, 0]


def test_perfect_score_on_few_patients_has_wilson_interval():
    result = score_confusion(np.diag([4, 5, 27]), resamples=200)
    assert result.classes["FTC"].recall.low == pytest.approx(4 / (4 + 1.96**2), abs=1e-3)  # Wilson
    assert result.balanced_accuracy.low < 0.8


def test_duplicate_rows_of_a_patient_do_not_narrow_intervals():
    counts = [[9, 0, 5], [0, 15, 3], [3, 2, 85]]
    assert astuple(score_confusion(counts, 300, copies=3).accuracy) == pytest.approx(
        astuple(score_confusion(counts, 300).accuracy)
    )


def test_balanced_accuracy_interval_has_nominal_coverage():
    rng, sizes, recalls = np.random.default_rng(0), np.array([4, 5, 27]), np.array([0.8, 0.8, 0.95])
    covered = []
    for correct_counts in rng.binomial(sizes, recalls, (200, 3)):
        result = score_confusion(
            np.diag(correct_counts) + np.roll(np.diag(sizes - correct_counts), 1, axis=1), 100
        ).balanced_accuracy
        covered.append(result.low <= recalls.mean() <= result.high)
    assert np.mean(covered) >= 0.92
