"""`rcaf predict`: the results of each exam and nodule. An invalid exam does not affect the others."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.inference import PredictConfig
from rcaf_monai.config.predictor_components import PredictorComponents
from rcaf_monai.data.cohort import ID_COLUMNS, Exam, Sample
from rcaf_monai.data.inputs import PredictionInputs, open_inputs
from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.files import make_safe_filename, write_csv, write_json
from rcaf_monai.inference.exam_scoring import POOLED_EXAM_NOTE
from rcaf_monai.inference.nodule_table import NoduleTableBuilder
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.inference.shift_monitor import ShiftMonitor
from rcaf_monai.reporting.classification.shift import format_shift_notes, format_shift_warnings
from rcaf_monai.reporting.exam.page import write_exam_page
from rcaf_monai.reporting.failures import raise_for_failures, write_skipped_items
from rcaf_monai.reporting.terminal import format_exam_summaries
from rcaf_monai.tirads.exams import select_cohort_titles

MAX_PRINTED_EXAMS = 10


def run(
    config: PredictConfig,
    components: PredictorComponents,
    on_result: Callable[[Exam, ExamResult], None] | None = None,
) -> pd.DataFrame:
    """Write `predictions.csv`, `nodules.csv`, `exams/`, `skipped.csv` and `shift.json`; return the first.

    Args:
        config: the settings.
        components: the factory of what the config declares.
        on_result: called with each exam and its result.

    Raises:
        InputError: some exams failed. The results of the others have been written.
    """
    with open_run_directory(config.output_dir, "predict", config) as run_directory:
        directory, predictor = run_directory.path, components.load_predictor()
        inputs = open_inputs(
            config.dataset_dir,
            masks=predictor.outliner is None,
            body_parts=predictor.body_parts,
            output_directory=directory,
        )
        run_directory.begin_retryable(inputs.exams, predictor.bundle.metadata.model_id)
        _print_model_warnings(predictor)
        monitor, nodule_table = ShiftMonitor(), NoduleTableBuilder(predictor.rule.thresholds)
        pooled_exams: list[Exam] = []

        def score_batch(batch: Sequence[Exam]) -> Iterator[dict[str, object]]:
            for exam in batch:
                result = _score_exam(exam, inputs, predictor)
                monitor.add_exam(exam, result.mean_features)
                nodule_table.add_result(exam, result)
                if POOLED_EXAM_NOTE in result.notes:
                    pooled_exams.append(exam)
                if on_result:
                    on_result(exam, result)
                yield _write_exam(directory, exam, result, predictor)

        exams = [
            *_drop_ambiguous_findings(inputs.exams),
            *(Exam(key[0], (), key[1], key[2]) for key in inputs.failed),
        ]
        table = components.build_evaluator(exams).score_exams(([e] for e in exams), score_batch, "Predicting")
        table = table.drop(columns=["group", "split", "fold", "label"])
        write_csv(directory / "predictions.csv", table)
        nodules = nodule_table.build_table(config.date_order)
        write_csv(directory / "nodules.csv", nodules)
        _print_nodule_warnings(nodules, len(pooled_exams))
        _report_shift(directory, monitor.run_test(predictor.bundle.shift_reference, use_labels=False))
        counts = ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items())
        title = "Exams (synthetic)" if table["synthetic"].any() else "Exams"
        if len(table) <= MAX_PRINTED_EXAMS:
            print(*format_exam_summaries(table, nodules, directory), sep="\n")
        print(f"{title}: {counts}. See {directory / 'predictions.csv'}")
        print(f"Nodules: {len(nodules)}. See {directory / 'nodules.csv'}")
        write_skipped_items(directory, inputs.skipped)
        failures = table[table["status"] == "failed"].set_index(list(ID_COLUMNS))["reason"].to_dict()
        completed_exams = [exam for exam in inputs.exams if exam.key not in failures]
        run_directory.end_retryable(completed_exams, allow_retry=bool(failures))
    raise_for_failures(failures, len(table), "predictions.csv")
    return table


def _print_model_warnings(predictor: Predictor) -> None:
    subtype_reason = predictor.subtype_model.rejection_reason if predictor.subtype_model else ""
    for reason in filter(None, (predictor.rejection_reason, subtype_reason)):
        print(f"warning: {reason}", file=sys.stderr)


def _drop_ambiguous_findings(exams: Sequence[Exam]) -> Sequence[Exam]:
    """Remove the descriptor and size columns, with a warning, if their titles or units are ambiguous."""
    errors: list[InputError] = []
    select_cohort_titles(exams, errors, with_descriptors=True)
    if not errors:
        return exams
    print(f"warning: typed descriptors and sizes count as missing: {errors[0].single_line}", file=sys.stderr)

    def drop_columns(sample: Sample) -> Sample:
        return replace(
            sample, columns={k: v for k, v in sample.columns.items() if not find_clinical_column(k)}
        )

    return [replace(exam, samples=tuple(map(drop_columns, exam.samples))) for exam in exams]


def _print_nodule_warnings(nodules: pd.DataFrame, pooled_exam_count: int) -> None:
    if pooled_exam_count:
        print(f"warning: in {pooled_exam_count} of the exams: {POOLED_EXAM_NOTE}", file=sys.stderr)
    if warnings := [text for text in nodules["warnings"] if text]:
        print(
            f"warning: {len(warnings)} rows of nodules.csv have warnings; the first: {warnings[0]}",
            file=sys.stderr,
        )


def _report_shift(directory: Path, result: ShiftResult) -> None:
    if result.status == "too_few_patients":
        return
    write_json(directory / "shift.json", result)
    for warning in format_shift_warnings(result):
        print(f"warning: {warning}", file=sys.stderr)
    for note in format_shift_notes(result):
        print(note)


def _score_exam(exam: Exam, inputs: PredictionInputs, predictor: Predictor) -> ExamResult:
    if exam.key in inputs.refused:
        result = predictor.build_unscored_result("refused", inputs.failed[exam.key])
    elif exam.key in inputs.failed:
        result = predictor.build_unscored_result("failed", inputs.failed[exam.key])
    else:
        try:
            return predictor.predict_exam(exam)
        except InputError as error:
            result = predictor.build_unscored_result("failed", error.single_line)
    return replace(result, synthetic=result.synthetic or inputs.synthetic)


def _write_exam(directory: Path, exam: Exam, result: ExamResult, predictor: Predictor) -> dict[str, object]:
    """Write the exam's JSON file and page, and return its columns of `predictions.csv`."""
    stem = "exams/" + make_safe_filename("\n".join(exam.key) if any(exam.key[1:]) else exam.patient_id)
    write_json(directory / f"{stem}.json", exam.ids | predictor.model_stamp | result.to_dict())
    names = zip(("Patient", "exam", "lesion"), exam.key, strict=True)
    write_exam_page(directory / f"{stem}.html", ", ".join(f"{k} {v}" for k, v in names if v), result)
    size = result.nodule.size if result.nodule else None
    return {**result.to_row().to_dict(), "diameter_mm": size and size["diameter_mm"], "page": f"{stem}.html"}
