"""Every statistic of a training or evaluation run: its `metrics.json`, and what its report plots."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, Cohort, Exam, Split
from rcaf_monai.evaluation.audit import AuditResult
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.clinical import ClinicalComparison, compare_cohort_splits
from rcaf_monai.evaluation.curves import (
    Curve,
    DecisionCurve,
    RankingCurves,
    compute_decision_curve,
    compute_ranking_curves,
    compute_reliability_curve,
)
from rcaf_monai.evaluation.descriptors import DescriptorMetrics
from rcaf_monai.evaluation.internal import InternalResults
from rcaf_monai.evaluation.participants import (
    Characteristics,
    ParticipantFlow,
    compute_characteristics,
    compute_participant_flow,
)
from rcaf_monai.evaluation.reliability import CalibrationMetrics, compute_calibration_metrics
from rcaf_monai.evaluation.rule import DecisionRule, compute_sigmoid
from rcaf_monai.evaluation.segmentation import SegmentationSummary
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.evaluation.sites import SiteValidation
from rcaf_monai.evaluation.subgroups import SubgroupMetrics, build_subgroup_table, compute_subgroup_metrics
from rcaf_monai.evaluation.summary import SplitMetrics

METRICS_FORMAT = 1
_SPLITS: tuple[Split, ...] = ("development", "test")
_CURVE_RESAMPLES = 500

SubgroupResults = Mapping[str, Mapping[str, SubgroupMetrics]]
"""Metrics by column, then by subgroup."""


@dataclass(frozen=True)
class ClassificationMetrics:
    """The `metrics.json` of `rcaf train` and `rcaf evaluate`."""

    synthetic: bool
    splits: Mapping[Split, SplitMetrics]
    rule: DecisionRule
    subgroups: Mapping[Split, SubgroupResults]
    audit: AuditResult | None = None
    segmenter: Mapping[str, SegmentationSummary] | None = None
    """Predicted masks against the given ones, by split."""
    shift: ShiftResult | None = None
    """The test exams against the cohort that the bundle was calibrated on."""
    sites: SiteValidation | None = None
    clinical: Mapping[str, ClinicalComparison] | None = None
    """Against the cohort's TI-RADS or BI-RADS and the named clinical variables, by split."""
    flow: ParticipantFlow | None = None
    characteristics: Mapping[str, Characteristics] | None = None
    """Table 1, by split."""
    internal: InternalResults | None = None
    """In an evaluation, the results of the run that trained the bundle."""
    predicted_masks: InternalResults | None = None
    """With `masks: both`, the second rule and the results from bare images."""
    descriptors: DescriptorMetrics | None = None
    """In a training run, the out-of-fold agreement of predicted with typed descriptors."""

    def to_dict(self) -> dict[str, Any]:
        """Return the keys of the file, which has each split at its top level and omits None."""
        content = {"format": METRICS_FORMAT, "synthetic": self.synthetic}
        optional = {
            "audit": self.audit,
            "segmenter": self.segmenter,
            "predicted_masks": self.predicted_masks,
            "leave_one_site_out": self.sites,
            "clinical": self.clinical,
            "descriptors": self.descriptors,
        }
        return {
            **({"shift": self.shift} if self.shift else {}),
            **content,
            **{str(split): metrics for split, metrics in self.splits.items()},
            "flow": self.flow,
            "characteristics": self.characteristics,
            **({"internal": self.internal} if self.internal else {}),
            **{key: value for key, value in optional.items() if value is not None},
            "subgroups": self.subgroups,
            "rule": self.rule,
        }


@dataclass(frozen=True)
class FrameCounts:
    """The frames of one split, as the manifest lists them."""

    total: int
    median_per_exam: float
    min_per_exam: int
    max_per_exam: int


@dataclass(frozen=True)
class CalibrationResult:
    """The scored exams of one split under one calibration method."""

    is_in_use: bool
    metrics: CalibrationMetrics
    curve: Curve


@dataclass(frozen=True)
class MisclassifiedExam:
    """A scored exam whose probability is on the wrong side of 0.5."""

    exam: Exam
    probability: float


@dataclass(frozen=True)
class SplitAnalysis:
    """What a report shows of one split, beyond `metrics.json`."""

    frames: FrameCounts
    mask_counts: Mapping[str, int]
    """The number of masks that the model was given, by source."""
    ranking_curves: RankingCurves | None
    decision_curve: DecisionCurve
    calibrations: Mapping[str, CalibrationResult]
    """Under `none`, `temperature` and `temperature_and_intercept`, as far as they can be fitted."""
    misclassified: tuple[MisclassifiedExam, ...]


@dataclass(frozen=True)
class CohortAnalysis:
    """The statistics of a scored cohort, and the settings that they were computed with."""

    cohort: Cohort
    """The cohort with the masks that the model was given."""
    metrics: ClassificationMetrics
    splits: Mapping[Split, SplitAnalysis]
    calibrator: Calibrator | None
    resamples: int
    bins: int


def analyze_cohort(
    table: pd.DataFrame,
    cohort: Cohort,
    rule: DecisionRule,
    split_metrics: Mapping[Split, SplitMetrics],
    *,
    calibrator: Calibrator | None = None,
    audit: AuditResult | None = None,
    segmenter: Mapping[str, SegmentationSummary] | None = None,
    shift: ShiftResult | None = None,
    sites: SiteValidation | None = None,
    internal: InternalResults | None = None,
    descriptors: DescriptorMetrics | None = None,
    predicted_masks: InternalResults | None = None,
    predicted_cohort: Cohort | None = None,
    subgroup_columns: Sequence[str] = (),
    clinical_columns: Sequence[str] = (),
    resamples: int = 2000,
    seed: int = 0,
    bins: int = 15,
) -> CohortAnalysis:
    """Compute the subgroups, curves and calibration comparison, and assemble `metrics.json`.

    Args:
        table: the predictions table of `evaluation.summary`, optionally with `seen_in_training`.
        cohort: the exams before any mask was predicted. It supplies subgroups and frame counts.
        rule: the bundle's calibration and thresholds.
        split_metrics: the result of `compute_metrics` for each split that has rows.
        calibrator: the calibrator that fitted `rule`, in a training run.
        audit: the result of `audit_shortcuts`.
        segmenter: predicted masks against the given ones, by split.
        shift: the result of `run_shift_test` on the test exams.
        sites: the result of `compute_site_validation`.
        internal: in an evaluation, the results of the run that trained the bundle.
        descriptors: the agreement of the descriptor heads, in a training run.
        predicted_masks: the results from bare images, if `table` holds those with given masks.
        predicted_cohort: the cohort after its masks were replaced by predicted ones, if they were.
        subgroup_columns: keys of `Sample.columns`, each optionally with cut points.
        clinical_columns: keys of `Sample.columns`, for the clinical comparison.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
        bins: the number of equal-width bins of the ECE.
    """
    scored_cohort = predicted_cohort or cohort
    table = table.reset_index(drop=True)
    listed_exams, scored_exams = _look_up_exams(table, cohort), _look_up_exams(table, scored_cohort)
    subgroup_table = build_subgroup_table(listed_exams, subgroup_columns)
    has_intercept = calibrator.intercept if calibrator else rule.intercept != 0
    method_in_use = "temperature_and_intercept" if has_intercept else "temperature"
    calibrated_tables = _apply_calibration_methods(table, method_in_use)

    metrics, subgroups, analyses = {}, {}, {}
    for split in (split for split in _SPLITS if (table["split"] == split).any()):
        rows = table[table["split"] == split]
        metrics[split] = split_metrics[split]
        if "seen_in_training" in rows:
            metrics[split] = replace(metrics[split], seen_in_training=int(rows["seen_in_training"].sum()))
        subgroups[split] = _compute_subgroups(rows, subgroup_table.loc[rows.index], resamples, seed)
        samples = [sample for exam in scored_exams[rows.index] for sample in exam.samples]
        analyses[split] = SplitAnalysis(
            frames=_count_frames(listed_exams[rows.index]),
            mask_counts=Counter(sample.mask_source for sample in samples if sample.mask),
            ranking_curves=compute_ranking_curves(rows, rows["probability"], _CURVE_RESAMPLES, seed),
            decision_curve=compute_decision_curve(rows),
            calibrations={
                method: CalibrationResult(
                    method == method_in_use,
                    compute_calibration_metrics(calibrated.loc[rows.index], resamples, seed, bins),
                    compute_reliability_curve(calibrated.loc[rows.index], _CURVE_RESAMPLES, seed),
                )
                for method, calibrated in calibrated_tables.items()
                if metrics[split].counts.scored
            },
            misclassified=_find_misclassified(rows, scored_exams),
        )
    clinical = compare_cohort_splits(table, cohort, clinical_columns, resamples, seed)
    content = ClassificationMetrics(
        cohort.synthetic, metrics, rule, subgroups, audit, segmenter, shift, sites, clinical
    )
    content = replace(
        content,
        flow=compute_participant_flow(table, list(listed_exams), cohort),
        characteristics=compute_characteristics(list(listed_exams), list(table["split"])),
        internal=internal,
        predicted_masks=predicted_masks,
        descriptors=descriptors,
    )
    return CohortAnalysis(scored_cohort, content, analyses, calibrator, resamples, bins)


def _look_up_exams(table: pd.DataFrame, cohort: Cohort) -> "pd.Series[Exam]":
    exams = {exam.key: exam for exam in cohort.exams}
    keys = table[[*ID_COLUMNS]].itertuples(index=False, name=None)
    return pd.Series([exams[key] for key in keys], table.index)


def _apply_calibration_methods(table: pd.DataFrame, method_in_use: str) -> dict[str, pd.DataFrame]:
    """Return the table under each method. The one not in use is fitted here, on development exams only."""
    tables = {"none": table.assign(probability=compute_sigmoid(table["logit"].to_numpy(float)))}
    for method, intercept in ("temperature", False), ("temperature_and_intercept", True):
        if method == method_in_use:
            tables[method] = table
        elif (table["split"] == "development").any():
            tables[method] = Calibrator(intercept, 0.9, None).cross_fit(table)
    return tables


def _compute_subgroups(
    rows: pd.DataFrame, subgroup_table: pd.DataFrame, resamples: int, seed: int
) -> SubgroupResults:
    return {
        column: {
            level: compute_subgroup_metrics(members, resamples, seed)
            for level, members in rows.groupby(levels, observed=True)
        }
        for column, levels in subgroup_table.items()
    }


def _count_frames(exams: "pd.Series[Exam]") -> FrameCounts:
    counts = exams.map(lambda exam: len(exam.samples))
    return FrameCounts(int(counts.sum()), float(counts.median()), int(counts.min()), int(counts.max()))


def _find_misclassified(rows: pd.DataFrame, exams: "pd.Series[Exam]") -> tuple[MisclassifiedExam, ...]:
    scored = rows.dropna(subset="probability")
    probabilities = scored["probability"][(scored["probability"] >= 0.5) != scored["label"]]
    return tuple(MisclassifiedExam(exams[index], value) for index, value in probabilities.items())
