"""The shortcut audit: which image regions, other than the nodule, predict the label?

Each linear probe is fitted to frozen features of one region, on the run's own development folds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.linear_model import Ridge

from rcaf_monai.evaluation.bootstrap import Interval, run_bootstrap
from rcaf_monai.evaluation.metrics import build_proportion_metric, build_roc_auc_metric
from rcaf_monai.evaluation.rule import DecisionRule, Floats
from rcaf_monai.evaluation.thresholds import compute_effective_size

FALSE_ALARM_RATE = 0.01
MIN_AUC_DIFFERENCE = 0.05
"""The smallest difference in ROC-AUC that raises an alarm, at any cohort size."""
_MAX_CHANGED_FRACTION = 0.1


@dataclass(frozen=True)
class MaskResponse:
    """How the trained model's out-of-fold output changes under one mask alteration."""

    exams: int
    roc_auc: Interval
    roc_auc_change: Interval
    probability_change: Interval
    """The mean absolute change."""
    decisions_changed: Interval
    """The fraction of decisions at the Youden threshold that change."""

    @property
    def is_material(self) -> bool:
        """Whether ROC-AUC falls significantly and by 0.05 or more, or over a tenth of decisions change."""
        change = self.roc_auc_change
        is_worse = (change.high or 0) < 0 and (change.value or 0) <= -MIN_AUC_DIFFERENCE
        return is_worse or (self.decisions_changed.low or 0) > _MAX_CHANGED_FRACTION


@dataclass(frozen=True)
class OverlayRates:
    """The fraction of frames with calipers or text on the scan, averaged over the exams of each class."""

    benign: Interval
    malignant: Interval
    difference: Interval
    """Malignant minus benign."""
    chance_limit: float
    """The absolute difference beyond which overlays predict the label."""

    @property
    def predicts_label(self) -> bool:
        """Whether either class has clearly more overlays."""
        return abs(self.difference.value or 0) > self.chance_limit


@dataclass(frozen=True)
class AuditResult:
    """The `audit` entry of `metrics.json`."""

    probes: Mapping[str, Interval]
    """The out-of-fold ROC-AUC of each probe."""
    mask_minus_frame: Interval
    exams: int
    chance_limit: float
    masks: Mapping[str, MaskResponse]
    above_chance: tuple[str, ...]
    """The probes whose ROC-AUC exceeds `chance_limit`."""
    alarms: tuple[str, ...]
    """Any of `margin`, `outline` and `overlays`."""
    sensitive_to: tuple[str, ...]
    """The keys of `masks` whose response is material."""
    overlays: OverlayRates | None = None


def audit_shortcuts(
    table: pd.DataFrame,
    features: Mapping[str, ArrayLike | None],
    altered_logits: Mapping[str, ArrayLike],
    rule: DecisionRule,
    resamples: int = 2000,
    seed: int = 0,
    overlay_fractions: ArrayLike | None = None,
) -> AuditResult:
    """Fit the probes, and compare the model's output under altered masks. Unscored exams are excluded.

    Args:
        table: development rows of a predictions table.
        features: matrices of shape (exam_count, width) under `frame`, `mask`, `hidden` and `margins`. The
            last is None for frames without margins.
        altered_logits: the trained model's out-of-fold logits, shape (exam_count,), under `dilated`,
            `eroded` and `box` masks. NaN marks an exam that was not rescored.
        rule: the model's calibration and thresholds.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
        overlay_fractions: the fraction of each exam's frames that have overlays, shape (exam_count,).
    """
    is_scored = table["logit"].notna().to_numpy()
    rows = table[is_scored]
    metrics = {
        name: build_roc_auc_metric(rows, fit_linear_probe(np.asarray(matrix, np.float32)[is_scored], rows))
        for name, matrix in features.items()
        if matrix is not None
    }
    metrics["mask_minus_frame"] = metrics["mask"] - metrics["frame"]
    probes = run_bootstrap(metrics, rows["group"], resamples, seed)
    difference, chance_limit = probes.pop("mask_minus_frame"), compute_chance_limit(rows)
    responses = {
        name: _measure_mask_response(rows, np.asarray(logits, float)[is_scored], rule, resamples, seed)
        for name, logits in altered_logits.items()
    }
    above_chance = tuple(name for name, auc in probes.items() if (auc.value or 0) > chance_limit)
    overlays = None
    if overlay_fractions is not None:
        overlays = _measure_overlay_rates(
            rows, np.asarray(overlay_fractions, float)[is_scored], resamples, seed
        )
    alarms = {
        "margin": "margins" in above_chance,
        "outline": "mask" in above_chance and (difference.low or 0) > MIN_AUC_DIFFERENCE,
        "overlays": overlays is not None and overlays.predicts_label,
    }
    return AuditResult(
        probes=probes,
        mask_minus_frame=difference,
        exams=len(rows),
        chance_limit=chance_limit,
        masks=responses,
        above_chance=above_chance,
        alarms=tuple(name for name, is_raised in alarms.items() if is_raised),
        sensitive_to=tuple(name for name, response in responses.items() if response.is_material),
        overlays=overlays,
    )


def fit_linear_probe(features: NDArray[np.float32], table: pd.DataFrame) -> Floats:
    """Return out-of-fold scores of a ridge regression on standardised features, penalised by their count.

    Scores omit the intercept: it falls as the held-out fold's prevalence rises, which biases ROC-AUC.

    Args:
        features: shape (exam_count, width).
        table: a row for each exam, with `label` and `fold`.
    """
    labels, folds = table["label"].to_numpy(np.float32), table["fold"].to_numpy()
    scores = np.zeros(len(table))
    is_varying = np.ptp(features, axis=0) > 1e-4 * np.abs(features).max()  # above the encoder's rounding
    if is_varying.any():
        standardized = features.compress(is_varying, axis=1)
        standardized -= standardized.mean(axis=0)  # in-place and float32, unlike StandardScaler
        standardized /= standardized.std(axis=0)
        for fold in np.unique(folds):
            held_out = folds == fold
            ridge = Ridge(alpha=is_varying.sum(), copy_X=False)
            ridge.fit(standardized[~held_out], labels[~held_out])
            scores[held_out] = standardized[held_out] @ ridge.coef_
    return scores


def compute_chance_limit(table: pd.DataFrame) -> float:
    """Return the ROC-AUC that a probe must exceed to count as above chance.

    Cross-validation doubles the Mann-Whitney variance under the null hypothesis: a chance similarity of two
    exams counts twice, since each is scored by a probe that was fitted to the other.

    Args:
        table: a row for each exam, with `label` and `group`.
    """
    malignant, benign = (compute_effective_size(table["group"][table["label"] == label]) for label in (1, 0))
    standard_error = np.sqrt(2 * (malignant + benign + 1) / (12 * max(malignant * benign, 1)))
    return float(0.5 + max(MIN_AUC_DIFFERENCE, ndtri(1 - FALSE_ALARM_RATE) * standard_error))


def _measure_overlay_rates(table: pd.DataFrame, fractions: Floats, resamples: int, seed: int) -> OverlayRates:
    """Return the rates, with the limit of a two-sided pooled z-test at `FALSE_ALARM_RATE`."""
    metrics, variance = {}, 0.0
    for name, label in (("benign", 0), ("malignant", 1)):
        is_member = (table["label"] == label).to_numpy()
        metrics[name] = build_proportion_metric(table, fractions, is_member)
        variance += fractions.var() / max(compute_effective_size(table["group"][is_member]), 1)
    metrics["difference"] = metrics["malignant"] - metrics["benign"]
    # A binary predictor's ROC-AUC is 0.5 plus half the difference of its rates.
    limit = max(2 * MIN_AUC_DIFFERENCE, ndtri(1 - FALSE_ALARM_RATE / 2) * np.sqrt(variance))
    return OverlayRates(**run_bootstrap(metrics, table["group"], resamples, seed), chance_limit=float(limit))


def _measure_mask_response(
    table: pd.DataFrame, logits: Floats, rule: DecisionRule, resamples: int, seed: int
) -> MaskResponse:
    is_rescored = ~np.isnan(logits)
    rows = table[is_rescored]
    before, after = rule.compute_probability(rows["logit"]), rule.compute_probability(logits[is_rescored])
    is_changed = rule.apply_thresholds(before)["youden"] != rule.apply_thresholds(after)["youden"]
    altered_auc = build_roc_auc_metric(rows, after)
    metrics = {
        "roc_auc": altered_auc,
        "roc_auc_change": altered_auc - build_roc_auc_metric(rows, before),
        "probability_change": build_proportion_metric(rows, np.abs(after - before)),
        "decisions_changed": build_proportion_metric(rows, is_changed),
    }
    return MaskResponse(len(rows), **run_bootstrap(metrics, rows["group"], resamples, seed))
