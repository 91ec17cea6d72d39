import re

import numpy as np
import pytest
from scipy.special import ndtri

from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.data.splits import assign_splits
from rcaf_monai.evaluation.bootstrap import run_bootstrap
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.forecast import (
    ASSUMED_ROC_AUC,
    ClassSizes,
    compute_class_sizes,
    forecast_intervals,
)
from rcaf_monai.evaluation.metrics import build_proportion_metric, build_roc_auc_metric
from rcaf_monai.reporting.forecast import TARGET_WIDTH, format_forecast
from tests.predictions import compute_separation, simulate_predictions


def simulate_mean_widths(malignant_count, benign_count):
    """Return the mean widths of the report's intervals over 60 binormal cohorts."""
    labels = np.repeat([1, 0], [malignant_count, benign_count])
    table = simulate_predictions(0, len(labels)).assign(label=labels)
    distance, rng, widths = compute_separation(ASSUMED_ROC_AUC), np.random.default_rng(0), []
    for seed in range(60):
        scores = rng.normal(size=len(labels)) + distance * labels
        referred = scores >= distance - ndtri(0.9)
        metrics = {
            "roc_auc": build_roc_auc_metric(table, scores),
            "sensitivity": build_proportion_metric(table, referred, labels == 1),
            "specificity": build_proportion_metric(table, ~referred, labels == 0),
        }
        widths.append([x.high - x.low for x in run_bootstrap(metrics, table["group"], 200, seed).values()])
    return np.mean(widths, axis=0)


def format_text(malignant_count, benign_count, test_fraction=0.2, sensitivity=0.9):
    labels = [1] * malignant_count + [0] * benign_count
    cohort = Cohort(tuple(Exam(f"p{index}", (), label=label) for index, label in enumerate(labels)), "c")
    cohort = assign_splits(cohort, folds=5, test_fraction=test_fraction, split_seed=0)
    return "\n".join(format_forecast(cohort, Calibrator(True, sensitivity, 0.9), is_split_given=False))


def parse_roc_auc_width(text):
    return float(re.search(r"ROC-AUC .*\(width ([\d.]+)\)", text)[1])


@pytest.mark.parametrize("counts", [(12, 28), (40, 160), (150, 100)])
def test_forecast_widths_match_simulated_bootstrap_intervals(counts):
    forecast = forecast_intervals(ClassSizes(*counts), 0.9)
    widths = [interval.width for interval in vars(forecast).values()]
    assert widths == pytest.approx(simulate_mean_widths(*counts), rel=0.1)


def test_repeated_exams_do_not_increase_the_effective_size():
    exams = [Exam(f"p{n}", (), exam_id, label=int(n < 4)) for n in range(10) for exam_id in "abc"]
    assert compute_class_sizes(exams) == ClassSizes(4, 6)


def test_advised_test_fraction_reaches_the_target_width():
    text = format_text(120, 280)
    fraction = float(re.search(r"Give --test_fraction ([\d.]+),", text)[1])
    advised_text = format_text(120, 280, fraction)
    assert parse_roc_auc_width(text) > TARGET_WIDTH == parse_roc_auc_width(advised_text)
    assert f"width {parse_roc_auc_width(format_text(120, 280, 0)):.2f}." in text


@pytest.mark.parametrize("count", [10, 21, 22])
def test_threshold_forecast_agrees_with_the_calibrator(count):
    def is_bounded(sensitivity):
        labels = np.repeat([1, 0], [count, 40])
        logits = np.random.default_rng(0).normal(size=len(labels)) + labels
        return not Calibrator(True, sensitivity, 0.9).fit(logits, labels).notes

    text = format_text(count, 40, 0)
    assert ("threshold can be bounded" in text) == is_bounded(0.9) == (count == 22)
    if count < 22:
        advised = float(re.search(r"--sensitivity (0\.\d+)", text)[1])
        assert f"Add {22 - count} to development" in text
        assert is_bounded(advised) and not is_bounded(advised + 0.01)
