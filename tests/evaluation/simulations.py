"""Monte Carlo estimates of the error rates of the intervals, the threshold, DeLong's test and the audit."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr
from sklearn.metrics import average_precision_score

from rcaf_monai.evaluation.audit import audit_shortcuts
from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.evaluation.comparison import ModelScores, compare_models
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.summary import compute_metrics
from tests.predictions import IDENTITY_RULE, PREVALENCE, compute_separation, simulate_predictions


def measure_coverage(cohorts, patients, auc, exams=1, shift=0.0, resamples=1000):
    """Return how often the 95% interval holds the true value. `shift` miscalibrates the logits."""
    rule = DecisionRule(1.0, shift, {"youden": expit(logit(PREVALENCE) + shift)}, PREVALENCE)
    population = simulate_predictions(0, 400_000, auc, PREVALENCE)
    probability = rule.compute_probability(population["logit"])
    true_values = {
        "roc_auc": auc,
        "pr_auc": average_precision_score(population["label"], probability),
        "brier": np.mean((probability - population["label"]) ** 2),
        "ece": np.mean(np.abs(probability - expit(population["logit"]))),
        "calibration_slope": 1.0,
        "calibration_intercept": -shift,
        "sensitivity": ndtr(compute_separation(auc) / 2),
        "specificity": ndtr(compute_separation(auc) / 2),
    }
    covered = []
    for seed in range(1, cohorts + 1):
        table = apply_rule(simulate_predictions(seed, patients, auc, PREVALENCE, exams, "test"), rule)
        metrics = compute_metrics(table, resamples, seed)
        intervals = vars(metrics) | vars(metrics.thresholds["youden"])
        covered.append(
            {
                key: float(intervals[key].low - 1e-9 <= true_value <= intervals[key].high)
                for key, true_value in true_values.items()
                if intervals[key].low is not None
            }
        )
    return pd.DataFrame(covered).mean().to_dict()


def measure_sensitivity_guarantee(cohorts, patients, confidence, exams=1, models=1, disagreement=0.0):
    """Return the fraction of cohorts whose threshold has a true sensitivity of 0.90 or more.

    A model's logit is the calibrated one plus its own noise, `disagreement` times as wide as a class. The
    threshold is fitted on single models, and applied to the mean of `models`.
    """
    distance, is_met = compute_separation(0.9), []
    for seed in range(cohorts):
        table = simulate_predictions(seed, patients, 0.9, PREVALENCE, exams)
        logits = table["logit"] + np.random.default_rng([seed, 1]).normal(
            0, distance * disagreement, len(table)
        )
        rule = Calibrator(True, 0.9, confidence).fit(logits, table["label"], table["group"])
        logit_threshold = (logit(rule.thresholds["sensitivity"]) - rule.intercept) * rule.temperature
        deviation = distance * np.sqrt(1 + disagreement**2 / models)
        is_met.append(ndtr((distance**2 / 2 + logit(PREVALENCE) - logit_threshold) / deviation) >= 0.9)
    return np.mean(is_met)


def measure_false_differences(cohorts, patients, exams=1, resamples=1000):
    """Return, for equal models, how often DeLong's p is under 0.05, and the interval excludes 0."""
    rejected = []
    for seed in range(cohorts):
        table, rng = (
            simulate_predictions(seed, patients, 0.9, PREVALENCE, exams),
            np.random.default_rng([seed, 1]),
        )
        noise = np.repeat(rng.normal(size=(2, patients)), exams, axis=1)
        models = {
            name: ModelScores(table["logit"].to_numpy() + model_noise, False)
            for name, model_noise in zip("ab", noise, strict=True)
        }
        result = compare_models(table, models, resamples, seed)["b"]
        difference = result.difference["roc_auc"]
        rejected.append({"delong": result.delong.p < 0.05, "interval": difference.low * difference.high > 0})
    return pd.DataFrame(rejected).mean().to_dict()


def measure_false_alarms(cohorts, patients, rank, exams=1, resamples=200):
    """Return the rate of each alarm on patient-specific features that are independent of the label."""
    raised = []
    for seed in range(cohorts):
        table, rng = (
            simulate_predictions(seed, patients, 0.9, PREVALENCE, exams),
            np.random.default_rng([seed, 1]),
        )
        features = {
            name: np.repeat(rng.normal(size=(patients, rank)) @ rng.normal(size=(rank, 64)), exams, axis=0)
            for name in ("frame", "mask", "margins")
        }
        alarms = audit_shortcuts(table, features, {}, IDENTITY_RULE, resamples, seed).alarms
        raised.append({name: name in alarms for name in ("margin", "outline")})
    return pd.DataFrame(raised).mean().to_dict()
