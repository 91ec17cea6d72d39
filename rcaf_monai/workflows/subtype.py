"""`rcaf subtype`: the features of a cohort, their statistics, and a forest that predicts the class."""

from dataclasses import asdict, replace
from pathlib import Path

from rcaf_monai.artifacts.run_directory import open_run_directory
from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import Cohort
from rcaf_monai.data.sources.manifest import write_manifest
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.data.training_cohort import open_or_simulate_cohort
from rcaf_monai.files import write_csv, write_json
from rcaf_monai.quantitative.forest import MODEL_FILE, SubtypeModel
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.tables import write_feature_tables
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.reporting.subtyping.report import (
    SubtypeResults,
    list_study_warnings,
    write_subtype_cases,
    write_subtype_report,
)
from rcaf_monai.subtyping.dataset import assign_classes
from rcaf_monai.subtyping.metrics import SubtypeMetrics, compute_subtype_metrics
from rcaf_monai.subtyping.missingness import measure_study_data
from rcaf_monai.subtyping.statistics import build_statistics_table, compare_features, find_collinear_features
from rcaf_monai.subtyping.study import SplitResult, fit_split, select_first_split
from rcaf_monai.subtyping.summary import summarize_data

_BUILT_IN_TARGETS = ("subtype", "label")


def run(config: SubtypeConfig) -> SubtypeMetrics:
    """Run the study, and return the content of `metrics.json`.

    Args:
        config: the settings of `configs/subtype.yaml`.
    """
    settings = FeatureSettings.from_options(config.refine, config.feature_settings)
    is_built_in = normalize_column_name(config.target) in _BUILT_IN_TARGETS
    target = normalize_column_name(config.target) if is_built_in else config.target
    directory, recorded_settings = config.output_dir, asdict(config) | {"features": asdict(settings)}
    with open_run_directory(directory, "subtype", recorded_settings) as run_directory:
        columns = [] if is_built_in else [target]
        valid_cohort = open_or_simulate_cohort(
            config.dataset_dir, config.phantom, directory, labels=False, columns=columns
        )
        cohort, classes = assign_classes(valid_cohort, target, config.classes)
        run_directory.begin(cohort)

        data = measure_study_data(cohort, classes, settings, config)
        cohort, settings, dataset = data.cohort, data.settings, data.dataset
        write_feature_tables(directory, data.measured_frames, cohort.excluded)
        tests = compare_features(dataset.table, dataset.table["class"])
        dropped_features = find_collinear_features(
            dataset.table, dataset.table["class"], dataset.unusable_features
        )
        write_csv(directory / "statistics.csv", build_statistics_table(tests, dropped_features))

        result = fit_split(dataset, select_first_split(dataset, config), config, config.seed)
        metrics = compute_subtype_metrics(result, config, target, cohort.synthetic)
        summary = summarize_data(data.frames, result, cohort.excluded[len(valid_cohort.excluded) :])
        model = SubtypeModel(
            forest=result.reduced_forest,
            classes=dataset.classes,
            settings=settings,
            target=target,
            synthetic=cohort.synthetic,
            pixel_mm=summary.pixel_size_range_mm,
            chance_test=metrics.chance_test,
        )
        model.save(directory / MODEL_FILE)
        write_csv(directory / "predictions.csv", result.build_prediction_table())
        if config.protocol == "lesion":
            _write_split_manifest(directory / "manifest.csv", cohort, result)
        write_json(directory / "metrics.json", metrics)
        write_subtype_cases(directory / "cases.html", cohort, data.frames, settings)
        results = SubtypeResults(cohort, dataset, summary, tests, dropped_features, metrics, config, settings)
        write_subtype_report(directory / "report.html", results)

    remark = " (synthetic)" * cohort.synthetic + " (optimistic: split by image)" * (
        config.protocol == "paper"
    )
    print(f"Test balanced accuracy{remark}: {format_interval(metrics.test.balanced_accuracy)}")
    for warning in list_study_warnings(results):
        print(warning)
    print(f"Report: {directory / 'report.html'}")
    return metrics


def _write_split_manifest(path: Path, cohort: Cohort, result: SplitResult) -> None:
    test_groups = set(result.dataset.table["group"][result.is_test])
    exams = tuple(
        replace(exam, split="test" if exam.group in test_groups else "development", fold=None)
        for exam in cohort.exams
    )
    write_manifest(replace(cohort, exams=exams), path)
