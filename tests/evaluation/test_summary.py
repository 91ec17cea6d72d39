import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.evaluation.metrics import build_pr_auc_metric, build_roc_auc_metric
from rcaf_monai.evaluation.summary import compute_metrics
from rcaf_monai.files import to_json_compatible
from tests.evaluation.simulations import measure_coverage
from tests.predictions import IDENTITY_RULE, simulate_predictions


@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_learn(seed):
    table = Calibrator(True, 0.9, 0.9).cross_fit(simulate_predictions(seed, exams=2).round({"logit": 0}))
    summary, label, probability = compute_metrics(table, 20), table["label"], table["probability"]
    observed, predicted = calibration_curve(label, probability, n_bins=15)
    sizes = np.histogram(probability, np.linspace(0, 1, 16))[0]
    folds = [metrics.roc_auc_score(fold["label"], fold["logit"]) for _, fold in table.groupby("fold")]
    expected = {
        "roc_auc": metrics.roc_auc_score(label, probability),
        "roc_auc_logit": metrics.roc_auc_score(label, table["logit"]),
        "roc_auc_fold_mean": np.mean(folds),
        "pr_auc": metrics.average_precision_score(label, probability),
        "brier": metrics.brier_score_loss(label, probability),
        "ece": np.average(np.abs(observed - predicted), weights=sizes[sizes > 0]),
        "prevalence": label.mean(),
    }
    assert {key: getattr(summary, key).value for key in expected} == pytest.approx(expected)
    assert [auc.value for auc in summary.roc_auc_by_fold.values()] == pytest.approx(folds)
    for name, point in summary.thresholds.items():
        referred = table[f"decision_{name}"]
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(label, referred)
        actual = [
            getattr(point, key).value for key in ("npv", "precision", "specificity", "sensitivity", "f1")
        ]
        assert actual == pytest.approx([*precision, *recall, f1[1]])
        cells = [getattr(point.counts, key) for key in ("tn", "fp", "fn", "tp")]
        assert cells == metrics.confusion_matrix(label, referred).ravel().tolist()


def test_ranking_metrics_of_a_resample_match_scikit_learn():
    table = simulate_predictions(0, 60).round({"logit": 0})
    weights = np.random.default_rng(0).poisson(1, (60, 8)).astype(float)
    for build_metric, reference in (
        (build_roc_auc_metric, metrics.roc_auc_score),
        (build_pr_auc_metric, metrics.average_precision_score),
    ):
        expected = [reference(table["label"], table["logit"], sample_weight=column) for column in weights.T]
        np.testing.assert_allclose(build_metric(table, table["logit"]).statistic(weights), expected)


def test_slope_and_intercept_match_r():
    """R's glm(y ~ l, binomial) and glm(y ~ offset(l), binomial)."""
    index = np.arange(60)
    label = (index % 3 == 0).astype(int)
    table = simulate_predictions(0, 60, split="test").assign(
        label=label, probability=expit((index * 7 % 11 + 5 * label - 6) / 2)
    )
    summary = compute_metrics(table, 20)
    assert summary.calibration_slope.value == pytest.approx(1.048325786, abs=1e-6)
    assert summary.calibration_intercept.value == pytest.approx(-1.530425877, abs=1e-6)


@pytest.mark.parametrize("detected", [40, 36, 20, 0])
def test_a_proportion_of_independent_patients_gets_wilsons_interval(detected):
    table = simulate_predictions(0, 40, split="test").assign(
        label=1, logit=np.where(np.arange(40) < detected, 5.0, -5.0)
    )
    actual = compute_metrics(apply_rule(table, IDENTITY_RULE), 4000).thresholds["youden"].sensitivity
    assert (actual.low, actual.high) == pytest.approx(
        binomtest(detected, 40).proportion_ci(method="wilson"), abs=0.005
    )


def test_perfect_separation_in_a_small_cohort_has_a_wide_interval():
    table = simulate_predictions(0, 20, split="test")
    summary = compute_metrics(apply_rule(table.assign(logit=table["label"] - 0.5), IDENTITY_RULE), 200)
    assert summary.roc_auc.value == 1
    assert summary.roc_auc.low < 0.8
    assert summary.calibration_slope.value is None


def test_exams_without_a_nodule_are_referred_but_not_ranked():
    table = simulate_predictions(0, split="test")
    unscored = simulate_predictions(1, 4).assign(label=[1, 0, 0, 0], logit=np.nan, split="test")
    without, summary = (
        compute_metrics(apply_rule(rows, IDENTITY_RULE), 20) for rows in (table, pd.concat([table, unscored]))
    )
    for key in "roc_auc", "pr_auc", "brier", "ece", "calibration_slope", "calibration_intercept":
        assert getattr(summary, key).value == pytest.approx(getattr(without, key).value)
    before, after = (vars(result.thresholds["youden"].counts) for result in (without, summary))
    assert {key: after[key] - before[key] for key in after} == {"tp": 1, "fp": 3, "tn": 0, "fn": 0}
    assert summary.no_nodule.benign.value == pytest.approx(3 / summary.counts.benign)


@pytest.mark.parametrize("unscored_decision", [None, np.nan, False, True])
def test_each_unscored_status_is_counted_by_class_and_referred(unscored_decision):
    table = simulate_predictions(0, 10, split="test").assign(
        label=[1, 1, 1, 1, 0, 0, 0, 0, 0, 0],
        status=["ok", "ok", "refused", "no_nodule", "ok", "ok", "ok", "refused", "refused", "ok"],
        probability=[0.9, 0.1, np.nan, np.nan, 0.2, 0.05, 0.6, np.nan, np.nan, 0.3],
    )
    decisions = [unscored_decision if np.isnan(value) else value >= 0.5 for value in table["probability"]]
    content = to_json_compatible(compute_metrics(table.assign(decision_default=decisions), 20))
    assert content["refused"]["counts"] == {"malignant": 1, "benign": 2}
    assert content["no_nodule"]["counts"] == {"malignant": 1, "benign": 0}
    assert content["refused"]["benign"]["value"] == pytest.approx(2 / 6)
    assert content["no_nodule"]["malignant"]["value"] == 1 / 4
    assert content["thresholds"]["default"]["counts"] == {"tp": 3, "fp": 3, "tn": 3, "fn": 1}
    assert content["roc_auc"]["value"] == 5 / 8
    assert content["counts"]["scored"] == 6


def test_json_omits_keys_that_do_not_apply():
    table = apply_rule(simulate_predictions(0, 30), IDENTITY_RULE)
    test, development = (
        to_json_compatible(compute_metrics(rows, 5)) for rows in (table.assign(split="test"), table)
    )
    calibration_keys = {"brier", "ece", "calibration_slope", "calibration_intercept"}
    assert set(test) == {"counts", "roc_auc", "pr_auc", "prevalence", "thresholds"} | calibration_keys
    assert set(development) - set(test) == {"roc_auc_logit", "roc_auc_fold_mean", "roc_auc_by_fold"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("label", [0, 1])
def test_one_class_gives_nulls(label):
    summary = compute_metrics(apply_rule(simulate_predictions(0, 30).assign(label=label), IDENTITY_RULE), 50)
    for key in "roc_auc", "pr_auc", "roc_auc_fold_mean", "calibration_slope", "calibration_intercept":
        assert getattr(summary, key) == Interval(None, None, None)
    assert getattr(summary.thresholds["youden"], "specificity" if label else "sensitivity").value is None
    assert to_json_compatible(summary)["roc_auc"] == {"value": None, "low": None, "high": None}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [{"patients": 60, "auc": 0.92}, {"patients": 80, "auc": 0.85, "exams": 3, "shift": 1.0}]
)
def test_interval_coverage_is_nominal(case):
    covered = measure_coverage(200, resamples=200, **case)
    assert covered.pop("ece") >= 0.93
    assert all(0.89 <= fraction <= 0.995 for fraction in covered.values()), covered
