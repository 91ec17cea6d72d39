"""The clinical comparison: a model against, and together with, TI-RADS or another score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, Cohort, LabelKind
from rcaf_monai.evaluation.added_value import AddedValue, compute_added_value
from rcaf_monai.evaluation.clinical_scores import (
    ClinicalScore,
    has_descriptors,
    list_score_columns,
    read_clinical_score,
)
from rcaf_monai.evaluation.clinical_variables import ClinicalVariables, read_clinical_variables
from rcaf_monai.evaluation.curves import DecisionCurve, compute_decision_curve, compute_net_benefit
from rcaf_monai.evaluation.rule import Floats
from rcaf_monai.evaluation.strategies import StrategyResult, combine_decisions, compare_strategies
from rcaf_monai.evaluation.summary import ExamCounts, count_exams

_MAX_SCORE_LEVELS = 15


@dataclass(frozen=True)
class BiopsyComparison:
    """The strategies, on the exams for which the score gives a decision."""

    counts: ExamCounts
    excluded: ExamCounts
    """The exams for which it gives none."""
    strategies: Mapping[str, StrategyResult]
    decision_curve: DecisionCurve
    net_benefits: Mapping[str, Floats]
    """Of each strategy, at the thresholds of `decision_curve`."""

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of `metrics.json`, which holds no curve."""
        return {"counts": self.counts, "excluded": self.excluded, "strategies": self.strategies}


@dataclass(frozen=True)
class ClinicalComparison:
    """One model, on one split, against a clinical score and named variables."""

    score: str | None
    rule: str | None
    """When the score calls for a biopsy; None if it has no rule."""
    variables: tuple[str, ...]
    invalid_cell_count: int
    """In the whole cohort. These count as missing."""
    biopsy: BiopsyComparison | None
    """None without a rule, or unless the score decides exams of both classes."""
    added_value: Mapping[str, AddedValue]
    """By baseline: `score`, `variables` and `score_and_variables`, as far as each can be fitted."""


def compare_cohort_splits(
    table: pd.DataFrame, cohort: Cohort, variable_columns: Sequence[str], resamples: int, seed: int
) -> dict[str, ClinicalComparison] | None:
    """Return the comparison for each split; None if the cohort has no score and no variable is named.

    The score is the first TI-RADS or BI-RADS column, or else ACR TI-RADS from the descriptors.

    Args:
        table: the predictions table of `evaluation.summary`.
        cohort: the scored cohort.
        variable_columns: keys of `Sample.columns`.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    exams = cohort.exams
    columns = list_score_columns(exams) or ["acr_tirads"] * has_descriptors(exams)
    score = read_clinical_score(exams, columns[0]) if columns and not has_tirads_labels(cohort) else None
    if score is None and not variable_columns:
        return None
    variables = read_clinical_variables(exams, variable_columns)
    return {
        split: compare_clinically(rows, score, variables, resamples, seed)
        for split, rows in table.groupby("split")
    }


def has_tirads_labels(cohort: Cohort) -> bool:
    """Return whether the labels are TI-RADS, so that a comparison with TI-RADS would be circular.

    Args:
        cohort: a labelled cohort.
    """
    return any(kind in cohort.public_label_kind for kind in (LabelKind.TIRADS, LabelKind.DDTI))


def compare_clinically(
    table: pd.DataFrame, score: ClinicalScore | None, variables: ClinicalVariables, resamples: int, seed: int
) -> ClinicalComparison:
    """Compare one model's predictions with a score and with clinical variables.

    Args:
        table: one split's rows of a predictions table. An unscored exam counts as biopsied by the model.
        score: the clinical score, if there is one.
        variables: the clinical variables; it may have no column.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    keys, table = pd.MultiIndex.from_frame(table[[*ID_COLUMNS]]), table.reset_index(drop=True)
    named = variables.table.reindex(keys).reset_index(drop=True)
    baselines = {} if named.columns.empty else {"variables": named}
    is_usable, biopsy = table["logit"].notna() & keys.isin(variables.table.index), None
    if score:
        rated = score.table.reindex(keys).reset_index(drop=True)
        is_usable &= rated["score"].notna()
        terms = _build_score_terms(rated)
        baselines = {"score": terms, **baselines}
        if "variables" in baselines:
            baselines["score_and_variables"] = pd.concat([terms, named], axis=1)
        biopsy = _compare_biopsies(table, rated["biopsy"], resamples, seed)
    added_values = {
        name: compute_added_value(table[is_usable], baseline[is_usable], resamples, seed)
        for name, baseline in baselines.items()
    }
    return ClinicalComparison(
        score=score.name if score else None,
        rule=(score.rule or None) if score else None,
        variables=tuple(named.columns),
        invalid_cell_count=len(variables.errors) + len(score.errors if score else ()),
        biopsy=biopsy,
        added_value={name: result for name, result in added_values.items() if result},
    )


def _build_score_terms(rated: pd.DataFrame) -> pd.DataFrame:
    """Return a trend, a term for each level and the size, so that the model gets no credit for these."""
    scores = rated["score"]
    terms = pd.DataFrame({"rank": scores.rank(), "log_size": np.log(rated["diameter_mm"])})
    is_ordinal = scores.nunique() <= _MAX_SCORE_LEVELS
    return terms.assign(score=scores.astype(object) if is_ordinal else scores)


def _compare_biopsies(
    table: pd.DataFrame, score_biopsy: "pd.Series[float]", resamples: int, seed: int
) -> BiopsyComparison | None:
    rows = table[score_biopsy.notna()]
    if rows["label"].nunique() < 2:
        return None
    model_biopsy = np.where(rows["probability"].isna(), True, rows["decision_sensitivity"].to_numpy(object))
    decisions = combine_decisions(score_biopsy.dropna().to_numpy(bool), model_biopsy.astype(bool))
    curve = compute_decision_curve(rows)
    return BiopsyComparison(
        counts=count_exams(rows),
        excluded=count_exams(table[score_biopsy.isna()]),
        strategies=compare_strategies(rows, decisions, resamples, seed),
        decision_curve=curve,
        net_benefits={
            name: compute_net_benefit(rows["label"], values, curve.thresholds)
            for name, values in decisions.items()
        },
    )
