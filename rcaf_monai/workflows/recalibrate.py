"""`rcaf recalibrate`: refit a bundle's calibration, thresholds and input checks on a local cohort."""

from functools import partial

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.bundle_files import MODEL_CARD_FILE
from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.recalibration import RecalibrateConfig
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.recalibration import RecalibrationMetrics, compare_splits
from rcaf_monai.files import write_text
from rcaf_monai.inference.labelled_cohort import get_mask_source, open_labelled_cohort, remove_masks
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.reporting.recalibration.model_card import format_recalibrated_card
from rcaf_monai.reporting.recalibration.outputs import write_recalibration_outputs
from rcaf_monai.reporting.recalibration.results import RecalibrationReport
from rcaf_monai.training.recalibration import get_target_sensitivity, recalibrate_bundle
from rcaf_monai.training.recalibration_cohort import TRAINING_PATIENT_REASON, split_recalibration_cohort


def run(config: RecalibrateConfig) -> RecalibrationMetrics:
    """Write `bundle/`, `metrics.json`, `predictions.csv` and the pages, and return the metrics.

    Args:
        config: the command's options.
    """
    with open_run_directory(config.output_dir, "recalibrate", config) as run_directory:
        predictor = Predictor.load(config.bundle, device=config.device_name, precision=config.precision)
        source, bundle_directory = predictor.bundle, run_directory.path / "bundle"
        calibrator = Calibrator(True, config.sensitivity or get_target_sensitivity(source), config.confidence)
        cohort = open_labelled_cohort(config.dataset_dir, predictor)
        cohort = split_recalibration_cohort(cohort, source.training_frames, config.seed)
        recalibrate = partial(
            recalibrate_bundle, predictor, calibrator=calibrator, resamples=config.resamples, seed=config.seed
        )
        has_two_rules, given_mask_splits = source.metadata.given_mask_rule is not None, None
        recalibration = recalibrate(remove_masks(cohort) if has_two_rules else cohort)
        bundle = recalibration.bundle
        if has_two_rules and get_mask_source(cohort) != "predicted":
            given = recalibrate(cohort)
            given_mask_splits = compare_splits(given.before, given.after, config.resamples, config.seed)
            bundle = bundle.replace_given_mask_rule(given.bundle.metadata.rule, source.metadata.mask_sources)
        elif has_two_rules:  # the source's rule for given masks is not valid at this site
            bundle = bundle.replace_given_mask_rule(None)
        run_directory.begin(cohort)
        bundle.save(bundle_directory)

        metadata = ClassifierBundle.load(bundle_directory).metadata
        metrics = RecalibrationMetrics(
            synthetic=metadata.synthetic,
            model_id=metadata.model_id,
            source_model_id=source.metadata.model_id,
            precision=predictor.runner.precision,
            sensitivity=calibrator.sensitivity,
            confidence=config.confidence,
            splits=compare_splits(recalibration.before, recalibration.after, config.resamples, config.seed),
            rule=metadata.rule,
            source_rule=source.metadata.rule,
            network_roc_auc=recalibration.network_roc_auc,
            excluded_training_patients=sum(e.reason == TRAINING_PATIENT_REASON for e in cohort.excluded),
            previously_fitted_exams=sum(source.recalibration_frames.match_exams(cohort.exams)),
            source_shift=recalibration.source_shift,
            test_shift=recalibration.test_shift,
            given_masks=given_mask_splits,
        )
        has_shift_reference = recalibration.bundle.shift_reference is not None
        report = RecalibrationReport(metrics, cohort, metadata, config, has_shift_reference)
        write_text(bundle_directory / MODEL_CARD_FILE, format_recalibrated_card(report))
        write_recalibration_outputs(run_directory.path, report, recalibration.before, recalibration.after)
    return metrics
