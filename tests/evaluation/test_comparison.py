import numpy as np
import pandas as pd
import pytest

from rcaf_monai.evaluation.comparison import adjust_p_values_holm, run_delong_test
from tests.evaluation.simulations import measure_false_differences

INDEX = np.arange(60)
TABLE = pd.DataFrame({"label": (INDEX % 3 == 0).astype(int), "group": INDEX})
BETTER, WORSE = INDEX * 7 % 11 + 5 * TABLE["label"], INDEX * 5 % 13 + 2 * TABLE["label"]
PROC = 2.67665868214941, 0.00743603442135
"""z and p from roc.test(method="delong") in R's pROC 1.19.1."""


def test_delong_matches_proc():
    assert run_delong_test(TABLE, BETTER, WORSE) == pytest.approx(PROC, rel=1e-9)
    assert run_delong_test(TABLE, WORSE, BETTER) == pytest.approx((-PROC[0], PROC[1]), rel=1e-9)


def test_delong_is_invariant_to_repeated_exams():
    assert run_delong_test(pd.concat([TABLE] * 3), np.tile(BETTER, 3), np.tile(WORSE, 3)) == pytest.approx(
        PROC
    )


def test_patients_with_both_classes_get_the_jackknifes_variance():
    table, scores = TABLE.assign(group=INDEX // 3), np.array([BETTER, WORSE])

    def compute_difference(subset):
        malignant, benign = (scores[:, subset & (table["label"] == label)] for label in (1, 0))
        return -np.diff(np.sign(malignant[:, :, None] - benign[:, None]).mean(axis=(1, 2)))[0] / 2

    error = np.sqrt(19 * np.var([compute_difference(table["group"] != patient) for patient in range(20)]))
    assert run_delong_test(table, BETTER, WORSE)[0] == pytest.approx(
        compute_difference(True) / error, rel=0.05
    )


def test_equal_rankings_give_p_one_and_one_patient_gives_nan():
    assert run_delong_test(TABLE, BETTER, 2 * BETTER) == (0, 1)
    assert np.isnan(run_delong_test(TABLE[:3], BETTER[:3], WORSE[:3])).all()


def test_holm_matches_r():
    np.testing.assert_allclose(
        adjust_p_values_holm([0.01, 0.04, 0.03, 0.005, 0.6]), [0.04, 0.09, 0.09, 0.025, 0.6]
    )


@pytest.mark.slow
def test_type_one_error_is_near_five_percent():
    assert all(
        0.015 <= rate <= 0.09 for rate in measure_false_differences(200, 100, exams=3, resamples=200).values()
    )
