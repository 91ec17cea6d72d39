"""`rcaf evaluate`: score a frozen bundle on a labelled cohort, as `rcaf predict` would. Nothing is fitted."""

import sys
from dataclasses import replace

from rcaf_monai.artifacts.bundle_files import find_bundle_root
from rcaf_monai.artifacts.internal_results import read_internal_results
from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.inference import EvaluateConfig
from rcaf_monai.config.predictor_components import PredictorComponents
from rcaf_monai.evaluation.analysis import ClassificationMetrics, analyze_cohort
from rcaf_monai.evaluation.subgroups import validate_cut_points
from rcaf_monai.inference.labelled_cohort import get_mask_source, open_labelled_cohort, remove_masks
from rcaf_monai.reporting.classification.outputs import write_classification_outputs
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.exam.page import build_frame_figures
from rcaf_monai.training.recalibration import get_target_sensitivity
from rcaf_monai.training.scoring import score_test_exams


def run(config: EvaluateConfig, components: PredictorComponents) -> ClassificationMetrics:
    """Write `predictions.csv`, `metrics.json` and the pages, and return the metrics.

    Args:
        config: the settings.
        components: the factory of what the config declares.
    """
    with open_run_directory(config.output_dir, "evaluate", config) as run_directory:
        predictor = components.load_predictor(score_uninformative=True)
        cohort = open_labelled_cohort(
            config.dataset_dir, predictor, config.subgroups + config.clinical, config.split
        )
        if config.masks == "predicted":
            predictor.should_predict_masks([None])  # raises if the bundle has no segmenter
            cohort = remove_masks(cohort)
        mask_source = get_mask_source(cohort)
        cohort = replace(cohort, exams=tuple(replace(e, split="test", fold=None) for e in cohort.exams))
        validate_cut_points(cohort.exams, config.subgroups)
        run_directory.begin(cohort)
        evaluator = components.build_evaluator(cohort.exams)
        table, metrics, shift = score_test_exams(evaluator, predictor, cohort.exams)
        is_seen = predictor.bundle.match_seen_exams(cohort.exams)
        table = table.assign(seen_in_training=is_seen)
        warnings = [_format_leakage_warning(sum(is_seen), len(is_seen))] if any(is_seen) else []
        for warning in warnings:
            print(f"warning: {warning}", file=sys.stderr)
        analysis = analyze_cohort(
            table,
            cohort,
            predictor.get_rule(mask_source),
            {"test": metrics},
            shift=shift,
            internal=read_internal_results(
                find_bundle_root(components.bundle_path), predictor.bundle.metadata.get_rule(mask_source)
            ),
            subgroup_columns=config.subgroups,
            clinical_columns=config.clinical,
            resamples=config.resamples,
            seed=config.seed,
        )
        report = ClassificationReport(
            analysis,
            predictor.model_stamp,
            warnings=warnings,
            target_sensitivity=get_target_sensitivity(predictor.bundle),
        )
        write_classification_outputs(
            run_directory.path,
            report,
            table,
            lambda exam: build_frame_figures(predictor.predict_exam(exam)),
            figures=config.figures,
        )
    return analysis.metrics


def _format_leakage_warning(seen_count: int, exam_count: int) -> str:
    return (
        f"{seen_count} of {exam_count} exams hold frames that this bundle was trained on or recalibrated "
        "on, so these figures are not those of an independent test. predictions.csv marks them under "
        "seen_in_training; --split test scores only a manifest's test rows."
    )
