import numpy as np
import pytest
from scipy.stats import fisher_exact

from rcaf_monai.quantitative.chance import run_chance_test


@pytest.mark.parametrize(
    "confusion", [[[8, 4], [10, 20]], [[5, 5], [9, 11]], [[7, 1], [2, 9]], [[0, 9], [0, 30]]]
)
def test_p_value_matches_fisher_exact_test_for_two_classes(confusion):
    expected = fisher_exact(confusion, alternative="greater").pvalue
    result = run_chance_test(np.zeros((2, 2), int), confusion)
    assert result.p_value == pytest.approx(expected, abs=0.015)
    assert result.is_above_chance == (expected < 0.01)


def test_majority_class_predictor_is_at_chance():
    result = run_chance_test([[0, 0, 10], [0, 0, 13], [0, 0, 63]], [[0, 0, 4], [0, 0, 5], [0, 0, 27]])
    assert (result.balanced_accuracy, result.chance, result.p_value, result.rows) == (1 / 3, 1 / 3, 1, 122)
