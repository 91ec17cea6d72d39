"""Fitting a `DecisionRule` to out-of-fold logits, and applying rules to a predictions table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.logistic import fit_logistic, has_class_overlap
from rcaf_monai.evaluation.rule import REJECTION_SENTENCE, DecisionRule, Floats
from rcaf_monai.evaluation.thresholds import (
    compute_effective_size,
    count_allowed_misses,
    count_required_patients,
    find_site_threshold,
    find_youden_threshold,
)

_MIN_SLOPE = 0.01
"""Log-odds per standard deviation of the logits: nearly flat, but it keeps their order."""

_SEPARATED_NOTE = (
    "The out-of-fold logits separate the classes perfectly, so calibration used Platt's softened labels to "
    "stay finite. The cohort is too small to calibrate on, or something gives the label away."
)
_UNINFORMATIVE_NOTE = (
    "No positive temperature fits the out-of-fold logits: higher ones are not more often malignant. The "
    f"probabilities keep the model's order but are nearly constant. {REJECTION_SENTENCE}"
)


@dataclass(frozen=True)
class Calibrator:
    """The calibration method and the target of the sensitivity threshold.

    The paper's choice is `intercept=False` and `confidence=None`.

    Args:
        intercept: whether to fit an intercept as well as a temperature.
        sensitivity: the target sensitivity, in (0, 1).
        confidence: the level, in (0, 1), at which its lower bound must reach the target. With None or 0,
            the point estimate must.
    """

    intercept: bool
    sensitivity: float
    confidence: float | None

    def __post_init__(self) -> None:
        for name, value in ("sensitivity", self.sensitivity), ("confidence", self.confidence or 0.5):
            if not (isinstance(value, int | float) and 0 < value < 1):
                raise InputError(
                    f"--{name} must be in (0, 1); got {value!r}.",
                    "Give a number between 0 and 1, such as 0.9.",
                )

    def fit(self, logits: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None) -> DecisionRule:
        """Return the calibration and thresholds that fit the scored exams.

        Args:
            logits: out-of-fold logits, shape (exam_count,). NaN marks an unscored exam.
            labels: 1 for malignant and 0 for benign, shape (exam_count,).
            groups: each exam's patient, shape (exam_count,). By default each exam is its own patient.
        """
        is_scored = ~np.isnan(np.asarray(logits, float))
        patients = (np.arange(len(is_scored)) if groups is None else np.asarray(groups))[is_scored]
        logits, labels = np.asarray(logits, float)[is_scored], np.asarray(labels, float)[is_scored]
        if len(np.unique(labels)) < 2:
            raise InputError(
                f"Calibration needs both classes, but has {labels.sum():.0f} malignant and "
                f"{(1 - labels).sum():.0f} benign exams with a score.",
                "Add patients of the rarer class, or check that the segmenter finds their nodules.",
            )
        rule = self._fit_calibration(logits, labels)
        return self._add_thresholds(rule, rule.compute_probability(logits), labels, patients)

    def fit_table(self, table: pd.DataFrame) -> DecisionRule:
        """Return the rule of `fit`, with its sensitivity threshold lowered until it holds at every site.

        Args:
            table: development rows with `group`, `label` and `logit`. If it has `site` and `site_logit`, a
                site is judged by its `site_logit`, or by its `logit` where no model omitted it.
        """
        rule = self.fit(table["logit"], table["label"], table["group"])
        if "site_logit" not in table:
            return rule
        rows = table[(table["label"] == 1) & table["logit"].notna() & table["site"].notna()]
        scores = rule.compute_probability(rows["site_logit"].fillna(rows["logit"]))
        threshold = find_site_threshold(
            scores, rows["group"], rows["site"], self.sensitivity, self.confidence
        )
        thresholds = {**rule.thresholds, "sensitivity": min(rule.thresholds["sensitivity"], threshold)}
        return replace(rule, thresholds=thresholds)

    def cross_fit(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with `probability` and `decision_<name>` from rules that never saw the row's label.

        A development row gets the rule fitted on the other folds; a test row the one fitted on all of them.

        Args:
            table: a predictions table with `split`, `fold`, `group`, `label` and `logit`.
        """
        rows = table.reset_index(drop=True)
        folds = rows["fold"].astype(float).where(rows["split"] == "development")
        calibrated = []
        for fold, held_out in rows.groupby(folds, dropna=False):
            rule = self.fit_table(rows[folds.notna() & (folds != fold)])
            calibrated.append(apply_rule(held_out, rule))
        return pd.concat(calibrated).sort_index().set_axis(table.index)

    def _fit_calibration(self, logits: Floats, labels: Floats) -> DecisionRule:
        center = logits.mean() if self.intercept else 0.0
        scale = logits.std() if np.ptp(logits) else 1.0
        scores, ones = (logits - center) / scale, np.ones((len(logits), 1))
        is_separated = (
            not has_class_overlap(scores, labels)
            if self.intercept
            else bool(np.all(scores * (labels - 0.5) >= 0))
        )
        targets = _compute_platt_targets(labels) if is_separated else labels
        design = np.column_stack([scores, ones]) if self.intercept else scores[:, None]
        fitted_slope = fit_logistic(design, targets)[0] if np.ptp(logits) else 0.0
        slope = max(fitted_slope, _MIN_SLOPE)
        shift = fit_logistic(ones, targets, slope * scores)[0] if self.intercept else 0.0
        notes = (_UNINFORMATIVE_NOTE,) if fitted_slope < _MIN_SLOPE else (_SEPARATED_NOTE,) * is_separated
        intercept = shift - slope * center / scale
        return DecisionRule(float(scale / slope), float(intercept), {}, float(labels.mean()), notes)

    def _add_thresholds(
        self, rule: DecisionRule, scores: Floats, labels: Floats, groups: Floats
    ) -> DecisionRule:
        is_malignant, notes = labels == 1, rule.notes
        miss_count = count_allowed_misses(groups[is_malignant], self.sensitivity, self.confidence)
        if miss_count is None:
            notes += (self._format_unbounded_note(groups[is_malignant]),)
        thresholds = {
            "default": 0.5,
            "youden": find_youden_threshold(scores, labels),
            "sensitivity": float(np.sort(scores[is_malignant])[miss_count or 0]),
        }
        return replace(rule, thresholds=thresholds, notes=notes)

    def _format_unbounded_note(self, malignant_groups: Floats) -> str:
        assert self.confidence
        patient_count, effective_count = len(set(malignant_groups)), compute_effective_size(malignant_groups)
        weighting = f", who count as {effective_count} because their numbers of exams differ,"
        return (
            f"{patient_count} malignant patients{weighting * (effective_count < patient_count)} are too few "
            f"to promise a sensitivity of {self.sensitivity:.0%} with {self.confidence:.0%} confidence, "
            f"which needs {count_required_patients(self.sensitivity, self.confidence)}. The sensitivity "
            "threshold is the lowest malignant score, and promises nothing."
        )


def apply_rule(table: pd.DataFrame, rule: DecisionRule) -> pd.DataFrame:
    """Return a copy of `table` with `probability` and `decision_<name>` in every row.

    Args:
        table: a predictions table with `logit`. A row whose logit is NaN is referred at every threshold.
        rule: the calibration and thresholds.
    """
    probability = rule.compute_probability(table["logit"])
    decisions = rule.apply_thresholds(probability)
    return table.assign(
        probability=probability, **{f"decision_{name}": referred for name, referred in decisions.items()}
    )


def _compute_platt_targets(labels: Floats) -> Floats:
    """Return each class's label after Laplace's rule of succession."""
    malignant_count, benign_count = labels.sum(), (1 - labels).sum()
    targets: Floats = np.where(
        labels == 1, (malignant_count + 1) / (malignant_count + 2), 1 / (benign_count + 2)
    )
    return targets
