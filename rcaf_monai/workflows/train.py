"""`rcaf train`: cross-validate, calibrate on out-of-fold logits, export a bundle, and test it once."""

import gc
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.bundle_files import MODEL_CARD_FILE
from rcaf_monai.artifacts.internal_results import write_internal_results
from rcaf_monai.artifacts.run_directory import RunDirectory, open_run_directory
from rcaf_monai.artifacts.tensors import hash_weights
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.config.training import TrainConfig
from rcaf_monai.data.cohort import Cohort, Exam, Split
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.sites import SiteAssignment, find_sites
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.evaluation.analysis import ClassificationMetrics, analyze_cohort
from rcaf_monai.evaluation.internal import InternalResults
from rcaf_monai.evaluation.subgroups import validate_cut_points
from rcaf_monai.evaluation.summary import SplitMetrics
from rcaf_monai.files import write_json, write_text
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.reporting.classification.model_card import format_model_card
from rcaf_monai.reporting.classification.outputs import write_classification_outputs, write_predictions
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.exam.page import build_frame_figure, build_frame_figures
from rcaf_monai.reporting.html.page import FigureBlock
from rcaf_monai.reporting.segmentation.model_card import format_segmenter_card
from rcaf_monai.reporting.sharing import redact_setting
from rcaf_monai.training.cross_validation import cross_validate
from rcaf_monai.training.development import Development, develop_bundle
from rcaf_monai.training.distributed import is_main_rank, join_process_group
from rcaf_monai.training.estimators.base import list_fold_numbers
from rcaf_monai.training.scoring import score_test_exams
from rcaf_monai.training.segmentation.predicted_masks import (
    load_segmenter_components,
    predict_masks,
    validate_segmented_folds,
)

_NODULE_POOLING_TEXT = (
    " Models were fitted on whole exams. For scoring and calibration, only the frames of one lesion id, or "
    "with overlapping masks along a clip, were pooled; other images and mask components were scored alone, "
    "and each exam took its highest score."
)


def run(config: TrainConfig, components: ClassifierComponents) -> ClassificationMetrics | None:
    """Run the protocol, and return the content of `metrics.json`; None on the other ranks of `torchrun`.

    Args:
        config: the settings.
        components: the factory of what the config declares.
    """
    components.build_calibrator()  # these two validate their settings before any data is read
    components.build_estimator()
    with join_process_group(config.distributed, components.build_device()):
        if is_main_rank():
            with open_run_directory(config.output_dir, "train", components.entries) as run_directory:
                metrics = _train_and_test(components, run_directory)
            run_directory.journal.remove_outputs(run_directory.path / "checkpoints")
            return metrics
        with TemporaryDirectory() as name:
            directory, components = Path(name), components.load_pretrained_networks()
            cohort = components.build_cohort(directory)
            frames, sites = components.build_frame_store(cohort, directory), _find_sites(config, cohort)
            cross_validate(
                components.build_estimator(), components, frames, directory, cohort.per_image, sites
            )
        return None


def _train_and_test(components: ClassifierComponents, run_directory: RunDirectory) -> ClassificationMetrics:
    config, directory = components.config, run_directory.path
    given_cohort = cohort = components.build_cohort(directory)
    validate_cut_points(cohort.exams, config.subgroups)
    components = components.load_pretrained_networks()
    segmenter_components = load_segmenter_components(config, cohort) if config.masks != "given" else None
    run_directory.begin_resumable(cohort, _hash_pretrained_weights(components, segmenter_components))
    fold_count = len(list_fold_numbers(cohort.select_split("development")))
    write_manifest(cohort, directory / "manifest.csv")
    write_json(directory / "config.json", components.entries | {"folds": fold_count})

    predicted = None
    if segmenter_components:
        predicted = predict_masks(segmenter_components, cohort, directory / "segmenters", config)
        validate_segmented_folds(predicted.cohort)
        card = format_segmenter_card(predicted.segmenter.metadata, segmenter_components.list_settings())
        predicted = replace(predicted, segmenter=predicted.segmenter.replace_model_card(card))
        cohort = predicted.cohort if config.masks == "predicted" else cohort

    estimator, sites = components.build_estimator(), _find_sites(config, given_cohort)
    development = develop_bundle(estimator, components, cohort, sites, predicted, directory)
    gc.collect()  # the engines' reference cycles hold each model, and the bundle is about to load more
    predictor = Predictor.load(
        directory / "bundle", device=components.build_device(), score_uninformative=True
    )
    table, bootstrap = development.table, components.build_bootstrap()
    split_metrics: dict[Split, SplitMetrics] = {"development": bootstrap.compute_metrics(table)}
    shift = None
    if test_exams := cohort.select_split("test"):
        test_table, split_metrics["test"], shift = score_test_exams(
            components.build_evaluator("test"), predictor, test_exams
        )
        table = pd.concat([table, test_table], ignore_index=True)

    predicted_results = None
    if predicted and (predicted_table := development.predicted_mask_table) is not None:
        path = directory / "predictions_bare.csv"
        predicted_results = _test_predicted_masks(
            components, predictor, predicted_table, predicted.cohort, path
        )

    metadata = predictor.bundle.metadata
    analysis = analyze_cohort(
        table,
        given_cohort,
        metadata.given_mask_rule or metadata.rule,
        split_metrics,
        calibrator=components.build_calibrator(),
        audit=development.audit,
        segmenter=predicted.summaries if predicted else None,
        shift=shift,
        sites=development.sites,
        descriptors=development.descriptors,
        predicted_masks=predicted_results,
        predicted_cohort=cohort if config.masks == "predicted" else None,
        subgroup_columns=config.subgroups,
        clinical_columns=config.clinical,
        resamples=config.resamples,
        seed=config.seed,
        bins=bootstrap.bins,
    )
    methods = [_describe_input(config, predictor.bundle), estimator.describe_method()]
    settings = components.list_settings(fold_count)
    report = ClassificationReport(analysis, settings, metadata, methods, development.history, config.cautions)
    write_text(directory / "bundle" / MODEL_CARD_FILE, format_model_card(report))
    write_internal_results(directory / "bundle", analysis.metrics)
    write_classification_outputs(
        directory,
        report,
        table,
        partial(_draw_frames, predictor, cohort, development),
        figures=config.figures,
    )
    return analysis.metrics


def _test_predicted_masks(
    components: ClassifierComponents, predictor: Predictor, table: pd.DataFrame, cohort: Cohort, path: Path
) -> InternalResults:
    """Add the test exams with their predicted masks to the development rows, and write the table."""
    development, test = components.build_bootstrap().compute_metrics(table), None
    if exams := cohort.select_split("test"):
        test_table, test, _ = score_test_exams(components.build_evaluator("test"), predictor, exams)
        table = pd.concat([table, test_table], ignore_index=True)
    write_predictions(path, table, cohort.synthetic)
    return InternalResults(predictor.rule, development, test)


def _find_sites(config: TrainConfig, cohort: Cohort) -> SiteAssignment | None:
    return find_sites(cohort.select_split("development")) if config.site_validation else None


def _hash_pretrained_weights(components: ClassifierComponents, segmenter: SegmenterComponents | None) -> str:
    return hash_weights(
        [*components.shared_objects.values(), *([segmenter.build_network()] if segmenter else [])]
    )


def _describe_input(config: TrainConfig, bundle: ClassifierBundle) -> str:
    sources = [
        source for source in bundle.metadata.mask_sources if source != "predicted" or not bundle.segmenter
    ]
    masks = f"The masks were given with the data (source: {', '.join(sources)})."
    if config.masks == "predicted":
        masks = "Each mask was predicted by a segmenter that had not been trained on that patient."
    weights = config.encoder_weights  # the name of a local file is not published
    is_public = redact_setting("encoder_weights", weights) == weights
    model = (
        config.model_description
        if is_public
        else config.model_description.replace(Path(weights).name, "a local file")
    )
    overlays = "Detected calipers and text on the scan were inpainted first. " * config.remove_overlays
    return (
        f"{masks} Each frame was {'cut to its scan area' if config.scan_area else 'kept whole'} and resized "
        f"for an input of {config.image_size} × {config.image_size} pixels. {overlays}{model}"
        + (_NODULE_POOLING_TEXT if config.pooling == "nodule" else "")
    )


def _draw_frames(
    predictor: Predictor, cohort: Cohort, development: Development, exam: Exam
) -> list[FigureBlock]:
    exam = next(candidate for candidate in cohort.exams if candidate.key == exam.key)  # with the masks used
    if exam.split == "test":
        return build_frame_figures(predictor.predict_exam(exam))
    figures = []
    for position, weight in development.attention.get(exam.key, {}).items():
        annotated = load_sample(exam.samples[position])
        pixels, mask = annotated.frame.pixels, annotated.mask
        assert mask is not None
        figures.append(build_frame_figure(pixels, mask, predictor.resize.find_area(pixels), weight))
    return figures
