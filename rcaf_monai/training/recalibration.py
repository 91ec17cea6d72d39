"""Refitting a bundle's rule, out-of-distribution detector and shift reference on encoded local exams."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import nan

import pandas as pd
import torch

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.metadata import RecalibrationRecord
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.evaluation.recalibration import compute_ranking_intervals
from rcaf_monai.evaluation.rule import REJECTION_SENTENCE, DecisionRule
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.inference.encoded_exam import EncodedExam, encode_exams
from rcaf_monai.inference.evaluator import ExamEvaluator
from rcaf_monai.inference.labelled_cohort import get_mask_source
from rcaf_monai.inference.ood import MahalanobisDetector, cross_fit_detector
from rcaf_monai.inference.predictor import UNINFORMATIVE_MODEL_REASON, Predictor
from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.inference.shift_monitor import ShiftMonitor
from rcaf_monai.training.recalibration_cohort import FOLD_COUNT, validate_class_sizes

_DEFAULT_SENSITIVITY = 0.9
_STILL_REJECTED_NOTE = (
    "The source bundle was rejected as uninformative, and the 95% interval of its ROC-AUC on the local "
    f"cohort does not exclude chance. {REJECTION_SENTENCE}"
)


@dataclass(frozen=True)
class Recalibration:
    """A recalibrated bundle without a model card, and two predictions tables with the same row order."""

    bundle: ClassifierBundle
    before: pd.DataFrame
    """What `predict` returns with the source bundle."""
    after: pd.DataFrame
    """A development row has the detector and rule of the other folds; a test row has the new bundle's."""
    network_roc_auc: Interval
    """Of the development exams' logits, whether or not the new rule is rejected."""
    source_shift: ShiftResult
    """The development exams against the source bundle's reference."""
    test_shift: ShiftResult | None
    """The test exams, if any, against the new reference."""


def get_target_sensitivity(bundle: ClassifierBundle) -> float:
    """Return the sensitivity that a bundle's threshold was fitted for.

    Args:
        bundle: a trained or recalibrated classifier.
    """
    if bundle.metadata.recalibration:
        return bundle.metadata.recalibration.sensitivity
    target = bundle.files.configs.get("train", {}).get("sensitivity")
    return target if isinstance(target, float) else _DEFAULT_SENSITIVITY


def recalibrate_bundle(
    predictor: Predictor, cohort: Cohort, calibrator: Calibrator, resamples: int, seed: int
) -> Recalibration:
    """Encode each exam once, refit on the development exams, and score all exams before and after.

    Args:
        predictor: the source bundle, in the precision that it will be used in.
        cohort: the result of `split_recalibration_cohort`.
        calibrator: fits the new rule.
        resamples: the number of bootstrap resamples for the ROC-AUC.
        seed: the seed of the resamples.
    """
    source, runner = predictor.bundle, predictor.runner
    source_rule = source.metadata.get_rule(get_mask_source(cohort))
    encoded_exams = encode_exams(predictor, cohort.exams)
    development = [e for e in encoded_exams if e.exam.split == "development" and e.summary is not None]
    validate_class_sizes(cohort.name, [e.exam for e in development], _describe_unscored(encoded_exams))

    folds = [None, *range(FOLD_COUNT)]  # a test exam has no fold, so its detector is fitted on all folds
    detectors = {fold: _fit_detector([e for e in development if e.exam.fold != fold]) for fold in folds}
    before = _build_table(encoded_exams, runner, dict.fromkeys(folds, predictor.ood_detector))
    after = _build_table(encoded_exams, runner, detectors)
    rows = after[after["split"] == "development"]
    rule = calibrator.fit(rows["logit"], rows["label"], rows["group"])
    roc_auc, _ = compute_ranking_intervals(rows, resamples, seed)
    if rule.is_informative and not source_rule.is_informative and (roc_auc.low or 0) <= 0.5:
        rule = replace(rule, notes=(*rule.notes, _STILL_REJECTED_NOTE))  # the slope may be positive by chance

    monitor, test = _build_monitor(development), [e for e in encoded_exams if e.exam.split == "test"]
    previous = source.metadata.recalibration
    trained_model_id = previous.trained_model_id if previous else source.metadata.model_id
    record = RecalibrationRecord(source.metadata.model_id, trained_model_id, calibrator.sensitivity)
    bundle = replace(
        source,
        metadata=replace(source.metadata, synthetic=cohort.synthetic, recalibration=record),
        files=replace(source.files, model_card="", training_results=None),
        ood_tensors=detectors[None].to_tensors(),
        shift_reference=monitor.fit_reference(),
        recalibration_frames=source.recalibration_frames.add_exams(cohort.select_split("development")),
    ).replace_rule(rule)
    return Recalibration(
        bundle,
        _apply_rejection(apply_rule(before, source_rule), source_rule),
        _apply_rejection(calibrator.cross_fit(after), rule),
        roc_auc,
        monitor.run_test(source.shift_reference),
        _build_monitor(test).run_test(bundle.shift_reference) if test else None,
    )


def _describe_unscored(encoded_exams: Sequence[EncodedExam]) -> str:
    reasons = Counter(encoded.row.reason for encoded in encoded_exams if encoded.summary is None)
    return " ".join(f"{count} exams have no score ({reason})." for reason, count in reasons.most_common(3))


def _fit_detector(encoded_exams: Sequence[EncodedExam]) -> MahalanobisDetector:
    summaries = [(e.summary, e.exam.fold) for e in encoded_exams if e.summary is not None]
    folds = torch.tensor([fold for summary, fold in summaries for _ in summary])
    return cross_fit_detector(torch.cat([summary for summary, _ in summaries]), folds).detector


def _build_table(
    encoded_exams: Sequence[EncodedExam],
    runner: EnsembleRunner,
    detectors: Mapping[int | None, MahalanobisDetector],
) -> pd.DataFrame:
    """Return each exam's status and logit under the detector of its fold."""
    rows = [encoded.compute_row(runner, detectors[encoded.exam.fold]) for encoded in encoded_exams]
    table = ExamEvaluator().score_exams([[e.exam for e in encoded_exams]], lambda _: rows, "Tabulating")
    return table.drop(columns=["spread", "synthetic"])


def _apply_rejection(table: pd.DataFrame, rule: DecisionRule) -> pd.DataFrame:
    """Refuse every exam if the rule is rejected, as `Predictor` does."""
    if rule.is_informative:
        return table
    refused = table.assign(status="refused", reason=UNINFORMATIVE_MODEL_REASON, logit=nan, unfamiliar=None)
    return apply_rule(refused, rule)


def _build_monitor(encoded_exams: Sequence[EncodedExam]) -> ShiftMonitor:
    monitor = ShiftMonitor()
    for encoded in encoded_exams:
        if encoded.summary is not None:
            monitor.add_exam(encoded.exam, encoded.summary.double().mean(0).numpy())
    return monitor
