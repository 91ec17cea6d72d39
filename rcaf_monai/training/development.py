"""The development phase of `rcaf train`: all that is fitted, up to the saved bundle."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.data.cohort import Cohort, ExamKey
from rcaf_monai.data.sites import SiteAssignment
from rcaf_monai.evaluation.audit import AuditResult
from rcaf_monai.evaluation.descriptors import DescriptorMetrics
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.sites import SiteValidation, compute_site_validation
from rcaf_monai.training.audit import run_audit
from rcaf_monai.training.cross_validation import SiteModels, cross_validate
from rcaf_monai.training.descriptors import train_descriptor_heads
from rcaf_monai.training.estimators.base import Estimator
from rcaf_monai.training.export import build_classifier_bundle
from rcaf_monai.training.out_of_fold import OutOfFoldPredictor, OutOfFoldResult, predict_out_of_fold
from rcaf_monai.training.precision_validation import PrecisionValidator
from rcaf_monai.training.scoring import add_site_columns, score_development_exams
from rcaf_monai.training.segmentation.predicted_masks import PredictedMasks


@dataclass(frozen=True)
class Development:
    """What remains of the development phase once its bundle is on disk."""

    table: pd.DataFrame
    attention: dict[ExamKey, dict[int, float]]
    history: list[EpochRecord]
    audit: AuditResult | None
    sites: SiteValidation | None
    descriptors: DescriptorMetrics | None
    predicted_mask_table: pd.DataFrame | None
    """With `masks: both`, the exams that the segmenter held out, scored out of fold with its masks."""


def develop_bundle(
    estimator: Estimator,
    components: ClassifierComponents,
    cohort: Cohort,
    sites: SiteAssignment | None,
    predicted: PredictedMasks | None,
    directory: Path,
) -> Development:
    """Cross-validate, calibrate in the precision that the bundle will use, audit, and write `bundle/`.

    Args:
        estimator: the method of fitting one fold.
        components: the factory, with its pretrained networks loaded.
        cohort: the cohort, with the masks to train on.
        sites: the sites to hold out, if any.
        predicted: the bundle's segmenter and its masks, unless `masks` is `given`.
        directory: the run directory.
    """
    config, calibrator = components.config, components.build_calibrator()
    frames = components.build_frame_store(cohort, directory)
    transform = components.build_validation_transform()
    trained = cross_validate(
        estimator, components, frames, directory / "checkpoints", cohort.per_image, sites
    )
    validator = PrecisionValidator(trained.ensemble, frames, transform)
    if config.precision == "auto" and not cohort.synthetic:  # it is validated on real frames only
        validator.validate_precisions(calibrator)

    predictor = OutOfFoldPredictor(validator.build_runner(), frames, transform, features=trained.features)
    result, table, rule = _calibrate(components, predictor, cohort, sites, trained.site_models)
    site_validation = None
    if sites:
        site_validation = compute_site_validation(
            table, sites.column, calibrator, rule, config.resamples, config.seed
        )
    audit = run_audit(components, result.predictor, table, rule) if config.audit else None
    segmenter = predicted.segmenter if predicted else None
    bundle = build_classifier_bundle(components, validator, rule, result, segmenter, cohort.synthetic)
    predicted_table = None
    if predicted and config.masks == "both":
        predicted_frames = components.build_frame_store(predicted.cohort, directory)
        predictor = OutOfFoldPredictor(predictor.runner, predicted_frames, transform)
        _, predicted_table, predicted_rule = _calibrate(
            components, predictor, predicted.cohort, sites, trained.site_models
        )
        bundle = bundle.replace_given_mask_rule(rule, bundle.metadata.mask_sources).replace_rule(
            predicted_rule
        )
    features = {key: score.trunk_features for key, score in result.scores.items()}
    descriptors = train_descriptor_heads(frames.exams, features, config.resamples, config.seed)
    replace(bundle, descriptor_heads=descriptors.heads).save(directory / "bundle")
    attention = {key: score.attention for key, score in result.scores.items()}
    return Development(
        table, attention, list(trained.history), audit, site_validation, descriptors.metrics, predicted_table
    )


def _calibrate(
    components: ClassifierComponents,
    predictor: OutOfFoldPredictor,
    cohort: Cohort,
    sites: SiteAssignment | None,
    site_models: SiteModels | None,
) -> tuple[OutOfFoldResult, pd.DataFrame, DecisionRule]:
    """Return the out-of-fold scores of the predictor's frames, their cross-fitted table, and their rule."""
    result, calibrator = predict_out_of_fold(predictor), components.build_calibrator()
    evaluator = components.build_evaluator("development")
    table = score_development_exams(evaluator, result, cohort.select_split("development"))
    if sites:
        table = add_site_columns(table, sites, site_models, result.predictor)
    return result, calibrator.cross_fit(table), calibrator.fit_table(table)
