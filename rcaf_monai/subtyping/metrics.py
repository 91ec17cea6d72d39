"""The content of a subtype run's `metrics.json`. Each field name is a key of that file."""

from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed

from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import Split
from rcaf_monai.quantitative.chance import ChanceTest, run_chance_test
from rcaf_monai.quantitative.forest import Forest
from rcaf_monai.quantitative.settings import FEATURES
from rcaf_monai.subtyping.dataset import SubtypeDataset
from rcaf_monai.subtyping.scores import Scores, SplitScores, summarize_scores
from rcaf_monai.subtyping.study import FeatureImportance, SplitResult, fit_split, select_first_split

METRICS_FORMAT = 1


@dataclass(frozen=True)
class FullModelMetrics:
    """The forest on all selected features."""

    features: tuple[str, ...]
    development: SplitScores
    """Out of bag."""
    test: SplitScores
    dropped: dict[str, str]
    importance: dict[str, FeatureImportance]


@dataclass(frozen=True)
class RepeatedMetrics:
    """The test scores of both forests over further random splits."""

    splits: int
    chosen: dict[str, float]
    """The fraction of splits in which each feature is in the reduced forest."""
    full: Scores
    reduced: Scores


@dataclass(frozen=True)
class SubtypeMetrics:
    """`features`, `development` and `test` describe the reduced forest, which is the saved model."""

    format: int
    target: str
    protocol: str
    synthetic: bool
    classes: tuple[str, ...]
    features: tuple[str, ...]
    development: SplitScores
    """Out of bag. It is optimistic, because the same rows ranked the features."""
    test: SplitScores
    full_model: FullModelMetrics
    repeated: RepeatedMetrics | None
    chance_test: ChanceTest


def compute_subtype_metrics(
    result: SplitResult, config: SubtypeConfig, target: str, synthetic: bool
) -> SubtypeMetrics:
    """Score the first split, and repeat the study on `config.repeats` further splits.

    Args:
        result: the forests of the first split.
        config: the settings of the run.
        target: the normalised name of the class column.
        synthetic: whether the cohort is a phantom.
    """

    def compute_scores(forest: Forest, split: Split) -> SplitScores:
        return result.compute_scores(forest, split, config.resamples, config.seed)

    return SubtypeMetrics(
        format=METRICS_FORMAT,
        target=target,
        protocol=config.protocol,
        synthetic=synthetic,
        classes=result.dataset.classes,
        features=result.reduced_forest.features,
        development=compute_scores(result.reduced_forest, "development"),
        test=compute_scores(result.reduced_forest, "test"),
        full_model=FullModelMetrics(
            features=result.full_forest.features,
            development=compute_scores(result.full_forest, "development"),
            test=compute_scores(result.full_forest, "test"),
            dropped=result.dropped,
            importance=result.importance,
        ),
        repeated=repeat_splits(result.dataset, config) if config.repeats else None,
        chance_test=compare_with_chance(result, config),
    )


def compare_with_chance(result: SplitResult, config: SubtypeConfig) -> ChanceTest:
    """Test whether the held-out predictions of the first split are better than chance.

    If a patient has several rows, a held-out row can resemble a training row of the same patient. The test
    then uses forests that are fitted on one row for each patient.

    Args:
        result: the forests of the first split.
        config: the settings of the run.
    """
    dataset = result.dataset.select_independent_rows()
    if len(dataset.table) < len(result.dataset.table):
        result = fit_split(dataset, select_first_split(dataset, config), config, config.seed)
    return run_chance_test(
        result.compute_scores(result.full_forest, "development").confusion,
        result.compute_scores(result.reduced_forest, "test").confusion,
    )


def repeat_splits(dataset: SubtypeDataset, config: SubtypeConfig) -> RepeatedMetrics:
    """Run feature selection, ranking and both forests again on each of `config.repeats` random splits.

    Args:
        dataset: the rows.
        config: the settings of the run. Split k uses `split_seed + k` and `seed + k`, with k from 1.
    """
    results = Parallel(config.workers or -1)(
        delayed(_evaluate_split)(dataset, config, offset) for offset in range(1, config.repeats + 1)
    )
    full_scores, reduced_scores, feature_sets = zip(*results, strict=True)
    return RepeatedMetrics(
        splits=config.repeats,
        chosen={name: float(np.mean([name in features for features in feature_sets])) for name in FEATURES},
        full=summarize_scores(full_scores),
        reduced=summarize_scores(reduced_scores),
    )


def _evaluate_split(
    dataset: SubtypeDataset, config: SubtypeConfig, seed_offset: int
) -> tuple[SplitScores, SplitScores, tuple[str, ...]]:
    """Return the test scores of the full and the reduced forest, and the reduced forest's features."""
    is_test = dataset.draw_test(config.test_fraction, config.split_seed + seed_offset)
    result = fit_split(dataset, is_test, config, config.seed + seed_offset)
    return (
        result.compute_scores(result.full_forest, "test"),
        result.compute_scores(result.reduced_forest, "test"),
        result.reduced_forest.features,
    )
