import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rcaf_monai.evaluation.calibration import apply_rule
from rcaf_monai.evaluation.curves import (
    BAND_GRID,
    compute_net_benefit,
    compute_ranking_curves,
    compute_reliability_curve,
)
from tests.predictions import IDENTITY_RULE, simulate_predictions


def test_roc_and_pr_curves_match_scikit_learn_and_lie_in_their_bands():
    table = simulate_predictions(0).round({"logit": 1})
    curves = compute_ranking_curves(table, table["logit"], 200, seed=0)
    roc, pr = curves.roc, curves.precision_recall
    np.testing.assert_allclose(
        [roc.x, roc.y], metrics.roc_curve(table["label"], table["logit"], drop_intermediate=False)[:2]
    )
    assert np.diff(pr.x) @ pr.y[1:] == pytest.approx(
        metrics.average_precision_score(table["label"], table["logit"])
    )
    height = np.interp(BAND_GRID, roc.x, roc.y)
    assert (roc.low <= height).all() and (height <= roc.high).all()
    assert 0.1 < (roc.high - roc.low)[40] < 0.4


def test_reliability_points_match_scikit_learn():
    table = apply_rule(simulate_predictions(0, 500), IDENTITY_RULE)
    curve = compute_reliability_curve(table, 20, seed=0)
    np.testing.assert_allclose(
        [curve.y, curve.x], calibration_curve(table["label"], table["probability"], n_bins=10)
    )


def test_net_benefit_matches_manual_calculation():
    net_benefit = compute_net_benefit([1, 1, 0, 0, 0], [0.9, 0.3, 0.4, 0.1, np.nan], np.array([0.2, 0.5]))
    np.testing.assert_allclose(net_benefit, [(2 - 2 / 4) / 5, (1 - 1) / 5])
