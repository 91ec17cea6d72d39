"""The statistics of `rcaf recalibrate`: each split under the source bundle and under the new one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rcaf_monai.data.cohort import Split
from rcaf_monai.evaluation.bootstrap import Interval, run_bootstrap
from rcaf_monai.evaluation.curves import Curve, compute_reliability_curve
from rcaf_monai.evaluation.metrics import build_pr_auc_metric, build_roc_auc_metric
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.evaluation.summary import SplitMetrics, compute_metrics

RECALIBRATION_METRICS_FORMAT = 1
_SPLITS: tuple[Split, ...] = ("development", "test")


@dataclass(frozen=True)
class SplitComparison:
    """The same exams, as `predict` treats them with each bundle."""

    before: SplitMetrics
    after: SplitMetrics
    reliability_curves: Mapping[str, Curve]
    """Under `before` and `after`; absent where no exam was scored."""

    def to_dict(self) -> dict[str, SplitMetrics]:
        """Return the keys of `metrics.json`, which omits the curves."""
        return {"before": self.before, "after": self.after}


@dataclass(frozen=True)
class RecalibrationMetrics:
    """The `metrics.json` of `rcaf recalibrate`."""

    synthetic: bool
    model_id: str
    source_model_id: str
    precision: str
    sensitivity: float
    """The target of the new sensitivity threshold."""
    confidence: float
    splits: Mapping[Split, SplitComparison]
    rule: DecisionRule
    source_rule: DecisionRule
    network_roc_auc: Interval
    """Of the development exams' logits. Unlike that of `splits`, it is defined for a rejected bundle too."""
    excluded_training_patients: int
    """The number of patients who were excluded because the network was trained on them."""
    previously_fitted_exams: int
    """The number of exams that an earlier recalibration of the source bundle was fitted on."""
    source_shift: ShiftResult
    """The development exams against the source bundle's reference."""
    test_shift: ShiftResult | None
    """The test exams against the new bundle's reference."""
    given_masks: Mapping[Split, SplitComparison] | None = None
    """If the bundle has two calibrations, `splits` is from bare images, and this uses the cohort's masks."""

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the file, which has each split at its top level."""
        fields = {name: value for name, value in vars(self).items() if name != "splits"}
        splits = {str(split): comparison for split, comparison in self.splits.items()}
        return {"format": RECALIBRATION_METRICS_FORMAT, **fields, **splits}


def compare_splits(
    before: pd.DataFrame, after: pd.DataFrame, resamples: int, seed: int
) -> dict[Split, SplitComparison]:
    """Return the metrics of each split that has rows.

    Args:
        before: the predictions table of the source bundle.
        after: the cross-fitted predictions table of the same exams.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    comparisons = {}
    for split in (split for split in _SPLITS if (after["split"] == split).any()):
        tables = {"before": before[before["split"] == split], "after": after[after["split"] == split]}
        metrics = {name: _compute_bundle_metrics(rows, resamples, seed) for name, rows in tables.items()}
        curves = {
            name: compute_reliability_curve(rows, resamples, seed)
            for name, rows in tables.items()
            if metrics[name].counts.scored
        }
        comparisons[split] = SplitComparison(metrics["before"], metrics["after"], curves)
    return comparisons


def compute_ranking_intervals(table: pd.DataFrame, resamples: int, seed: int) -> tuple[Interval, Interval]:
    """Return the ROC-AUC and the PR-AUC of the logits.

    Args:
        table: a row for each exam, with `label`, `group` and `logit`. NaN is excluded.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    metrics = {
        "roc_auc": build_roc_auc_metric(table, table["logit"]),
        "pr_auc": build_pr_auc_metric(table, table["logit"]),
    }
    intervals = run_bootstrap(metrics, table["group"], resamples, seed)
    return intervals["roc_auc"], intervals["pr_auc"]


def _compute_bundle_metrics(table: pd.DataFrame, resamples: int, seed: int) -> SplitMetrics:
    """A bundle ranks by its logits; pooling the folds' differently calibrated probabilities would not."""
    roc_auc, pr_auc = compute_ranking_intervals(table, resamples, seed)
    metrics = compute_metrics(table.assign(split="test"), resamples, seed)  # there are no fold models
    return replace(metrics, roc_auc=roc_auc, pr_auc=pr_auc)
