"""`rcaf train_segmenter`: train on the development patients, score the held-out ones once, and export."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import pandas as pd

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.artifacts.tensors import hash_weights
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.config.training import SegmenterConfig
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.data.splits import split_holdout
from rcaf_monai.files import write_csv, write_json
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.reporting.segmentation.cases import write_segmenter_cases
from rcaf_monai.reporting.segmentation.model_card import format_segmenter_card
from rcaf_monai.reporting.segmentation.report import write_segmenter_report
from rcaf_monai.reporting.segmentation.results import ScoredCase, SegmenterMetrics, SegmenterReport
from rcaf_monai.training.segmentation.trainer import score_masks, train_segmenter, validate_training_masks


def run(config: SegmenterConfig, components: SegmenterComponents) -> SegmenterMetrics:
    """Write `bundle/`, `manifest.csv`, `overlap.csv`, `metrics.json` and the pages, and return the metrics.

    Args:
        config: the settings.
        components: the factory of what the config declares.
    """
    with open_run_directory(config.output_dir, "train_segmenter", components.entries) as run_directory:
        directory, checkpoint_path = run_directory.path, run_directory.path / "checkpoint.pt"
        cohort = components.build_cohort(directory)
        split = "test"
        training_exams, held_out_exams = cohort.select_split("development"), cohort.select_split("test")
        if config.validation_fraction:
            split = "validation"
            training_exams, held_out_exams = split_holdout(
                training_exams, config.validation_fraction, config.split_seed, cohort.per_image
            )
        validate_training_masks(cohort, training_exams)
        run_directory.begin_resumable(cohort, hash_weights([components.build_network()]))
        write_manifest(cohort, directory / "manifest.csv")

        title = "Training the segmenter"
        trained = train_segmenter(components, training_exams, checkpoint_path, title, cohort.synthetic)
        predict_mask, metadata = trained.outliner.outline, trained.bundle.metadata
        scored_cases: list[ScoredCase] = []
        if held_out_exams:
            summary, scored_cases = score_masks(config, held_out_exams, lambda _, frame: predict_mask(frame))
            metadata = replace(metadata, metrics={split: summary})
            write_csv(directory / "overlap.csv", _build_overlap_table(scored_cases))

        settings, metrics = components.list_settings(), SegmenterMetrics.from_metadata(metadata)
        bundle = replace(trained.bundle, metadata=metadata)
        bundle.replace_model_card(format_segmenter_card(metadata, settings)).save(directory / "bundle")
        write_json(directory / "metrics.json", metrics)
        report = SegmenterReport(cohort, metadata, settings, trained.losses, scored_cases)
        write_segmenter_report(directory / "report.html", report)
        write_segmenter_cases(directory / "cases.html", report, predict_mask)
    run_directory.journal.remove_outputs(checkpoint_path)
    for name, summary in metadata.metrics.items():
        print(f"Dice on {'synthetic ' * cohort.synthetic}{name} frames: {format_interval(summary.dice)}")
    print(f"Wrote {directory / 'report.html'} and {directory / 'bundle'}")
    return metrics


def _build_overlap_table(scored_cases: Sequence[ScoredCase]) -> pd.DataFrame:
    return pd.DataFrame(
        {"patient_id": case.exam.patient_id, "exam_id": case.exam.exam_id, "image": case.samples[0].name}
        | asdict(metrics)
        for case, metrics in scored_cases
    )
