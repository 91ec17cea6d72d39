"""What a model adds to clinical variables: logistic regressions without and with its logit, cross-fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rcaf_monai.evaluation.bootstrap import Interval, Metric, build_fold_mean_statistic, run_bootstrap
from rcaf_monai.evaluation.metrics import build_brier_metric, build_roc_auc_metric
from rcaf_monai.evaluation.paired_tests import run_score_test
from rcaf_monai.evaluation.rule import Floats

FOLD_COUNT = 5
MIN_PATIENTS_PER_CLASS = 10
_MIN_CATEGORY_SIZE = 5


@dataclass(frozen=True)
class AddedValue:
    """A baseline regression against the same one with the model's logit."""

    exams: int
    roc_auc_without: Interval
    """The mean over folds. Pooling them would break a score's ties against the held-out labels."""
    roc_auc_with: Interval
    roc_auc_difference: Interval
    brier_without: Interval
    brier_with: Interval
    brier_difference: Interval
    z: float
    """Of the score test; positive if a higher logit means a higher risk, given the baseline."""
    p: float


def compute_added_value(
    table: pd.DataFrame, variables: pd.DataFrame, resamples: int, seed: int
) -> AddedValue | None:
    """Return the change that the model's logit brings; None if a class has too few patients.

    Args:
        table: a row for each exam, with `label`, `group` and a `logit` from a model that did not train on it.
        variables: the baseline's numeric and categorical columns, with the same rows. NaN is missing.
        resamples: the number of bootstrap resamples.
        seed: the seed of the folds and of the bootstrap.
    """
    labels, logits = table["label"].to_numpy(float), table["logit"].to_numpy(float)
    if min(table["group"][labels == label].nunique() for label in (0, 1)) < MIN_PATIENTS_PER_CLASS:
        return None
    baseline, folds = encode_variables(variables), assign_patient_folds(table, seed)
    metrics = {}
    for name, design in ("without", baseline), ("with", np.column_stack([baseline, logits])):
        probabilities = cross_fit_probabilities(design, labels, folds)
        fold_scores = [np.where(folds == fold, probabilities, np.nan) for fold in range(FOLD_COUNT)]
        metrics[f"roc_auc_{name}"] = Metric(
            build_fold_mean_statistic([build_roc_auc_metric(table, scores) for scores in fold_scores]),
            build_roc_auc_metric(table, probabilities).compute_interval,
        )
        metrics[f"brier_{name}"] = build_brier_metric(table, probabilities)
    for name in "roc_auc", "brier":
        metrics[f"{name}_difference"] = metrics[f"{name}_with"] - metrics[f"{name}_without"]
    z, p = run_score_test(baseline, logits, labels, table["group"])
    return AddedValue(len(table), **run_bootstrap(metrics, table["group"], resamples, seed), z=z, p=p)


def encode_variables(variables: pd.DataFrame) -> Floats:
    """Return a design matrix of shape (exam_count, column_count). No label is used.

    A missing number is the mean, with an indicator. Each category that is not rare has an indicator.

    Args:
        variables: numeric and categorical columns. NaN is missing.
    """
    columns = [np.zeros(len(variables))]  # a baseline without any usable column is an intercept
    for _, values in variables.items():
        if pd.api.types.is_numeric_dtype(values):
            columns += [(values - values.mean()).fillna(0), values.isna()]
        else:
            counts = values.value_counts()
            columns += [values == category for category in counts.index[counts >= _MIN_CATEGORY_SIZE]]
    return np.column_stack(columns).astype(float)


def assign_patient_folds(table: pd.DataFrame, seed: int) -> NDArray[np.int64]:
    """Return each exam's fold, shape (exam_count,): stratified, and equal for all of a patient's exams.

    Args:
        table: a row for each exam, with `label` and `group`.
        seed: the random seed.
    """
    patients = table.groupby("group")["label"].mean().sample(frac=1, random_state=seed)
    folds = pd.Series(np.arange(len(patients)) % FOLD_COUNT, patients.sort_values(kind="stable").index)
    return np.asarray(table["group"].map(folds), np.int64)


def cross_fit_probabilities(design: Floats, labels: Floats, folds: NDArray[np.int64]) -> Floats:
    """Return each exam's probability from a ridge logistic regression on the other folds.

    Args:
        design: shape (exam_count, column_count).
        labels: 1 for malignant and 0 for benign, shape (exam_count,).
        folds: shape (exam_count,).
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probabilities = cross_val_predict(
        regression, design, labels, cv=PredefinedSplit(folds), method="predict_proba"
    )
    return np.asarray(probabilities[:, 1], np.float64).round(12)  # equal rows must tie exactly
