"""Comparing runs and ratings on the exams that all of them scored."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.comparison import ModelComparison, ModelScores, compare_models
from rcaf_monai.evaluation.curves import RankingCurves, compute_ranking_curves
from rcaf_monai.evaluation.identifiers import is_identifier_column
from rcaf_monai.evaluation.summary import ExamCounts, count_exams

_MAX_RATING_LEVELS = 15


@dataclass(frozen=True)
class RatingLevel:
    """The shared exams that have one value of a rating column."""

    rating: str
    exam_count: int
    malignant_count: int


@dataclass(frozen=True)
class ComparedModel:
    """One run or rating column of a comparison."""

    result: ModelComparison
    curves: RankingCurves | None
    exam_count: int
    """Of all its exams, shared or not."""
    unscored_count: int
    seen_in_training_count: int
    """The shared exams with a frame that the model was trained on."""
    rating_levels: tuple[RatingLevel, ...] | None
    """None for a run. For a rating, ascending; empty if the values are many or look like identifiers."""


@dataclass(frozen=True)
class Comparison:
    """The result of `rcaf compare`."""

    counts: ExamCounts
    """Of the shared exams."""
    minority_patient_count: int
    """The number of patients in the smaller class."""
    models: Mapping[str, ComparedModel]
    """By name. The first is the reference."""


def build_score_table(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return a run's label, probability (as `score`), logit, decision and group, indexed by exam key.

    Args:
        predictions: rows of `predictions.csv`, with every cell as text. A missing column raises KeyError,
            and a malformed number ValueError.
    """
    table = pd.DataFrame(
        {
            "label": predictions["label"].astype(int),
            "score": predictions["probability"].replace("", "nan").astype(float),
            "logit": predictions["logit"].replace("", "nan").astype(float),
            "decision_sensitivity": predictions["decision_sensitivity"].str.casefold() == "true",
            "group": predictions.get("group", predictions["patient_id"]),
            "seen_in_training": predictions.get("seen_in_training", "") == "True",
        }
    )
    return table.set_axis(pd.MultiIndex.from_frame(predictions.reindex(columns=ID_COLUMNS, fill_value="")))


def compare_score_tables(tables: Mapping[str, pd.DataFrame], resamples: int, seed: int) -> Comparison:
    """Compare each table with the first, on the exams that every table scores.

    Args:
        tables: results of `build_score_table` or, after the first, `ClinicalScore.table`, by name.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    shared = _select_shared_exams(tables)
    scores = {
        name: ModelScores(table["score"][shared.index].to_numpy(float), "rating" not in table)
        for name, table in tables.items()
    }
    results, models = compare_models(shared, scores, resamples, seed), {}
    for name, table in tables.items():
        rows = table.loc[shared.index].reset_index()
        models[name] = ComparedModel(
            result=results[name],
            curves=compute_ranking_curves(shared, scores[name].scores, resamples=0, seed=0),
            exam_count=len(table),
            unscored_count=int(table["score"].isna().sum()),
            seen_in_training_count=int(rows["seen_in_training"].sum()) if "seen_in_training" in rows else 0,
            rating_levels=_count_rating_levels(rows) if "rating" in rows else None,
        )
    counts = count_exams(shared.reset_index().rename(columns={"score": "probability"}))
    return Comparison(counts, int(shared.groupby("label")["group"].nunique().min()), models)


def _select_shared_exams(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Return the first table's rows that every table scores. All must agree on each common exam's label."""
    (reference, shared), *others = tables.items()
    for name, table in others:
        shared = shared[shared.index.isin(table.index)]
        conflicts = shared.index[shared["label"] != table["label"][shared.index]]
        if len(conflicts):
            raise InputError(
                f"{reference} and {name} disagree on the label of patient {conflicts[0][0]} "
                f"({len(conflicts)} in all).",
                "Compare runs on one cohort, with the same labels and patient ids.",
            )
    for table in tables.values():
        shared = shared[table["score"][shared.index].notna()]
    if shared["label"].nunique() < 2:
        raise InputError(
            f"{' and '.join(tables)} share {len(shared)} scored exams, and ROC-AUC needs both classes among "
            "them.",
            "Train each run on the first one's manifest.csv, so that they have the same splits.",
        )
    return shared


def _count_rating_levels(rows: pd.DataFrame) -> tuple[RatingLevel, ...]:
    levels = rows.groupby("score")
    if levels.ngroups > _MAX_RATING_LEVELS or is_identifier_column(rows["rating"], rows["patient_id"]):
        return ()
    return tuple(
        RatingLevel(members["rating"].iloc[0], len(members), int(members["label"].sum()))
        for _, members in levels
    )
