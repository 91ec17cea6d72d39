"""From scored exams to a predictions table and its metrics."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

import pandas as pd
from ignite.engine import Engine, Events

from rcaf_monai.data.cohort import ID_COLUMNS, Exam
from rcaf_monai.data.sites import SiteAssignment
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.evaluation.summary import SplitMetrics, compute_metrics
from rcaf_monai.imaging.frame_validation import NO_NODULE_REASON
from rcaf_monai.inference.evaluator import ExamEvaluator
from rcaf_monai.inference.ood import OUT_OF_DISTRIBUTION_REASON
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.inference.records import ExamRow
from rcaf_monai.inference.result import format_refusal_reason
from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.inference.shift_monitor import ShiftMonitor
from rcaf_monai.training.cross_validation import SiteModels
from rcaf_monai.training.out_of_fold import OutOfFoldPredictor, OutOfFoldResult


class BootstrapHandler:
    """Computes every metric of an `ExamEvaluator`'s table, with patient-level intervals.

    Args:
        resamples: the number of bootstrap resamples.
        bins: the number of bins of the expected calibration error.
        seed: the seed of the resamples.
    """

    def __init__(self, resamples: int, bins: int, seed: int) -> None:
        self.resamples, self.bins, self.seed = resamples, bins, seed
        self.metrics: SplitMetrics | None = None
        """Those of the evaluator's last run."""

    def attach(self, engine: Engine) -> None:
        """Register with the `ExamEvaluator` `engine`."""
        engine.add_event_handler(Events.COMPLETED, self._store_metrics)

    def compute_metrics(self, table: pd.DataFrame) -> SplitMetrics:
        """Return the metrics of one split.

        Args:
            table: its predictions, with probabilities and decisions.
        """
        return compute_metrics(table, self.resamples, self.seed, self.bins)

    def _store_metrics(self, engine: ExamEvaluator) -> None:
        self.metrics = self.compute_metrics(engine.table)


def score_development_exams(
    evaluator: ExamEvaluator, result: OutOfFoldResult, exams: Sequence[Exam]
) -> pd.DataFrame:
    """Return the out-of-fold table: a status for each exam, and a logit where `predict` would give one.

    Args:
        evaluator: the engine that builds the table.
        result: the out-of-fold scores.
        exams: all development exams. One without samples has no predicted nodule.
    """

    def build_row(exam: Exam) -> dict[str, object]:
        if exam.key in result.scores:
            return {"status": "ok", "reason": "", "logit": result.scores[exam.key].logit}
        if exam.samples:
            reason = format_refusal_reason(OUT_OF_DISTRIBUTION_REASON)
            return {"status": "refused", "reason": reason, "logit": nan}
        return {"status": "no_nodule", "reason": NO_NODULE_REASON, "logit": nan}

    batches = [sorted(exams, key=lambda exam: exam.fold or 0)]
    return evaluator.score_exams(batches, lambda batch: map(build_row, batch), "Tabulating")


def add_site_columns(
    table: pd.DataFrame, sites: SiteAssignment, models: SiteModels | None, predictor: OutOfFoldPredictor
) -> pd.DataFrame:
    """Return a copy of `table` with `site`, and `site_logit` from the model that omitted the row's site.

    Args:
        table: the out-of-fold table.
        sites: the site of each of its exams.
        models: the models that omit sites; None if no site could be held out.
        predictor: the out-of-fold predictor, whose frames and exclusions are used. It may hold only some
            of the exams of `models`.
    """
    scores = {}
    if models:
        runner = EnsembleRunner(models.ensemble, predictor.runner.device, "float32", {}, ())
        predictor = replace(predictor, runner=runner, fold_numbers=range(len(runner.members)))
        exams = {exam.key: exam for exam in predictor.frames.exams}
        held_out = [replace(exams[exam.key], fold=exam.fold) for exam in models.exams if exam.key in exams]
        scores = predictor.score_exams(held_out, "Scoring held-out sites")
    keys = list(table[[*ID_COLUMNS]].itertuples(index=False, name=None))
    return table.assign(
        site=[sites.get_site(key) for key in keys],
        site_logit=[scores[key].logit if key in scores else nan for key in keys],
    )


def score_test_exams(
    evaluator: ExamEvaluator, predictor: Predictor, exams: Sequence[Exam]
) -> tuple[pd.DataFrame, SplitMetrics, ShiftResult]:
    """Score exams one by one, exactly as `rcaf predict` would, and return their table, metrics and shift.

    Args:
        evaluator: the engine, with a `BootstrapHandler` among its handlers.
        predictor: the frozen model.
        exams: labelled exams.
    """
    monitor = ShiftMonitor()

    def score_exam(exam: Exam) -> ExamRow:
        result = predictor.predict_exam(exam)
        monitor.add_exam(exam, result.mean_features)
        return result.to_row()

    table = evaluator.score_exams(([exam] for exam in exams), lambda batch: map(score_exam, batch), "Testing")
    handlers = [handler for handler in evaluator.handlers if isinstance(handler, BootstrapHandler)]
    metrics = (handlers[0].metrics if handlers else None) or compute_metrics(table)
    return table, metrics, monitor.run_test(predictor.bundle.shift_reference)
