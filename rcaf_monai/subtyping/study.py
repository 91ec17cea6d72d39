"""One split of the classification study: feature selection, the full forest and the reduced forest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import ID_COLUMNS, Split
from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.forest import Forest, Integers
from rcaf_monai.quantitative.settings import FEATURES, PAPER_FEATURES
from rcaf_monai.subtyping.dataset import SubtypeDataset
from rcaf_monai.subtyping.scores import RowMask, SplitScores, compute_class_metrics
from rcaf_monai.subtyping.statistics import find_collinear_features, find_constant_features


@dataclass(frozen=True)
class FeatureImportance:
    """The increase in a tree's out-of-bag error when one feature is permuted."""

    scaled: float
    """The mean over trees divided by its standard deviation."""
    raw: float
    """The mean over trees."""


@dataclass(frozen=True, eq=False)
class SplitResult:
    """The models fitted on the training rows of one split."""

    dataset: SubtypeDataset
    is_test: RowMask
    dropped: dict[str, str]
    """The reason for each feature that is not in the full forest."""
    importance: dict[str, FeatureImportance]
    """Of each feature of the full forest, in descending order of `scaled`."""
    full_forest: Forest
    reduced_forest: Forest

    def count_votes(self, forest: Forest) -> Integers:
        """Return the votes on every row, shape (row_count, class_count); out of bag on training rows.

        Args:
            forest: `full_forest` or `reduced_forest`.
        """
        rows = self.dataset.table[list(forest.features)].to_numpy(float)
        votes = np.zeros((len(rows), len(self.dataset.classes)), dtype=np.intp)
        votes[self.is_test] = forest.count_votes(rows[self.is_test])
        votes[~self.is_test] = forest.count_out_of_bag_votes(rows[~self.is_test])
        return votes

    def compute_scores(self, forest: Forest, split: Split, resamples: int = 0, seed: int = 0) -> SplitScores:
        """Score one forest on one side of the split.

        Args:
            forest: `full_forest` or `reduced_forest`.
            split: `test`, or `development` for the training rows that have an out-of-bag vote.
            resamples: the number of bootstrap resamples; 0 for no intervals.
            seed: seed of the resamples.
        """
        votes, labels = self.count_votes(forest), self.dataset.labels
        rows = self.is_test if split == "test" else ~self.is_test & votes.any(axis=1)
        return compute_class_metrics(
            labels[rows],
            votes[rows].argmax(axis=1),
            self.dataset.classes,
            int(np.bincount(labels[~self.is_test]).argmax()),
            self.dataset.table["group"].to_numpy(str)[rows],
            resamples,
            seed,
        )

    def build_prediction_table(self) -> pd.DataFrame:
        """Return the content of `predictions.csv`: the reduced forest's vote fractions on every row."""
        votes = pd.DataFrame(self.count_votes(self.reduced_forest), columns=self.dataset.classes)
        vote_counts = votes.sum(axis=1)
        table = self.dataset.table.filter([*ID_COLUMNS, "image", "frame", "class"]).assign(
            split=np.where(self.is_test, "test", "development"),
            predicted=votes.idxmax(axis=1).where(vote_counts > 0),
        )
        return table.join(votes.div(vote_counts, axis=0).add_prefix("votes_"))


def select_first_split(dataset: SubtypeDataset, config: SubtypeConfig) -> RowMask:
    """Return True for each test row: those that the data names or, if there are none, a random sample.

    Args:
        dataset: the rows.
        config: `test_fraction` and `split_seed` are used.
    """
    given_test = np.asarray(dataset.table["given_test"], bool)
    return given_test if given_test.any() else dataset.draw_test(config.test_fraction, config.split_seed)


def fit_split(dataset: SubtypeDataset, is_test: RowMask, config: SubtypeConfig, seed: int) -> SplitResult:
    """Select features, rank them and fit both forests, all on the training rows only.

    Args:
        dataset: the rows.
        is_test: True for each held-out row, shape (row_count,).
        config: `feature_set`, `trees` and `top` are used.
        seed: seed of the forests and of the permutations.
    """
    _validate_split(dataset, is_test)
    training_rows, labels = dataset.table[~is_test], dataset.labels[~is_test]
    if config.feature_set == "paper":
        dropped = {name: "not among the paper's 14" for name in FEATURES if name not in PAPER_FEATURES}
        dropped |= find_constant_features(training_rows, PAPER_FEATURES) | dict(dataset.unusable_features)
    else:
        dropped = find_collinear_features(training_rows, training_rows["class"], dataset.unusable_features)
    features = [name for name in FEATURES if name not in dropped]
    if not features:
        raise InputError("no feature varies among the training rows.", "Check the images and their masks.")

    def fit_forest(names: list[str]) -> Forest:
        return Forest.fit(training_rows[names].to_numpy(float), labels, tuple(names), config.trees, seed)

    full_forest = fit_forest(features)
    scaled, raw = full_forest.compute_importance(training_rows[features].to_numpy(float), labels, seed)
    importance = {
        features[index]: FeatureImportance(float(scaled[index]), float(raw[index]))
        for index in np.argsort(-scaled, kind="stable")
    }
    top_features = list(importance)[: config.top]
    reduced_forest = fit_forest([name for name in features if name in top_features])
    return SplitResult(dataset, is_test, dropped, importance, full_forest, reduced_forest)


def _validate_split(dataset: SubtypeDataset, is_test: RowMask) -> None:
    for split, rows in ("test", is_test), ("training", ~is_test):
        if absent_classes := sorted(set(dataset.classes) - set(dataset.table["class"][rows])):
            raise InputError(
                f"the {split} patients include no {', '.join(absent_classes)}.",
                "Add patients of that class, correct the split column, or omit the class with --classes.",
            )
