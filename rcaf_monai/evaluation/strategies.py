"""Biopsy strategies on the same exams: a clinical score, the model, and their two combinations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcaf_monai.evaluation.bootstrap import Interval, make_interval, run_bootstrap
from rcaf_monai.evaluation.metrics import build_proportion_metric
from rcaf_monai.evaluation.paired_tests import run_mcnemar_test
from rcaf_monai.evaluation.rule import Booleans

_ZERO = Interval(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class PairedChange:
    """A strategy against the score, within one class."""

    gained: int
    """The exams that only the strategy decides correctly."""
    lost: int
    """The exams that only the score decides correctly."""
    difference: Interval
    p: float


@dataclass(frozen=True)
class StrategyResult:
    """The outcome of one rule for choosing the exams to biopsy."""

    biopsies: int
    benign_biopsies_avoided: int
    """Against a biopsy of every exam."""
    cancers_missed: int
    sensitivity: Interval
    specificity: Interval
    sensitivity_change: PairedChange | None = None
    """None for the score itself."""
    specificity_change: PairedChange | None = None


def combine_decisions(score_biopsy: Booleans, model_biopsy: Booleans) -> dict[str, Booleans]:
    """Return whether each exam is biopsied, under `score`, `model`, `both` and `either`.

    Args:
        score_biopsy: the clinical score's decisions, shape (exam_count,).
        model_biopsy: the model's decisions, shape (exam_count,).
    """
    return {
        "score": score_biopsy,
        "model": model_biopsy,
        "both": score_biopsy & model_biopsy,
        "either": score_biopsy | model_biopsy,
    }


def compare_strategies(
    table: pd.DataFrame, decisions: Mapping[str, Booleans], resamples: int, seed: int
) -> dict[str, StrategyResult]:
    """Return each strategy's outcome, and its paired differences from the score's.

    Args:
        table: a row for each exam, with `label` and `group`. Both classes must occur.
        decisions: the result of `combine_decisions`.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    is_malignant = table["label"].to_numpy(bool)
    classes = {"sensitivity": is_malignant, "specificity": ~is_malignant}
    is_score_correct, results = decisions["score"] == is_malignant, {}
    for name, is_biopsied in decisions.items():
        is_correct = is_biopsied == is_malignant
        outcomes = {
            "correct": is_correct,
            "gained": is_correct & ~is_score_correct,
            "lost": is_score_correct & ~is_correct,
        }
        metrics = {
            (rate, outcome): build_proportion_metric(table, values, members)
            for rate, members in classes.items()
            for outcome, values in outcomes.items()
        }
        intervals = run_bootstrap(metrics, table["group"], resamples, seed)
        # `both` can only remove a biopsy and `either` only add one, so these proportions are exactly zero.
        if name == "both":
            intervals["sensitivity", "gained"] = intervals["specificity", "lost"] = _ZERO
        if name == "either":
            intervals["sensitivity", "lost"] = intervals["specificity", "gained"] = _ZERO
        changes = {
            f"{rate}_change": PairedChange(
                gained=int(outcomes["gained"][members].sum()),
                lost=int(outcomes["lost"][members].sum()),
                difference=_subtract_proportions(intervals[rate, "gained"], intervals[rate, "lost"]),
                p=run_mcnemar_test(is_correct[members], is_score_correct[members], table["group"][members]),
            )
            for rate, members in classes.items()
            if name != "score"
        }
        results[name] = StrategyResult(
            biopsies=int(is_biopsied.sum()),
            benign_biopsies_avoided=int((~is_biopsied & ~is_malignant).sum()),
            cancers_missed=int((~is_biopsied & is_malignant).sum()),
            sensitivity=intervals["sensitivity", "correct"],
            specificity=intervals["specificity", "correct"],
            **changes,
        )
    return results


def _subtract_proportions(gained: Interval, lost: Interval) -> Interval:
    """Combine the limits of two exclusive proportions by the method of variance estimates recovery.

    A percentile interval would have no width where no decision changes.
    """
    (p, p_low, p_high), (q, q_low, q_high) = (
        np.array([x.value, x.low, x.high], float) for x in (gained, lost)
    )
    correlation = -np.sqrt(p * q / ((1 - p) * (1 - q))) if p * q else 0.0
    below, above = (
        np.sqrt(a**2 + b**2 - 2 * correlation * a * b)
        for a, b in ((p - p_low, q_high - q), (p_high - p, q - q_low))
    )
    return make_interval(p - q, p - q - below, p - q + above)
