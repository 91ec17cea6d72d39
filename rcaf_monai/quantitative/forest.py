"""The random forest, and the subtype model that stores it.

scikit-learn and skops are imported on first use, so that prediction without a subtype model starts faster.
"""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from rcaf_monai.errors import InputError
from rcaf_monai.files import read_json, write_atomically
from rcaf_monai.quantitative.chance import ChanceTest, run_chance_test
from rcaf_monai.quantitative.settings import FeatureSettings

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.tree import DecisionTreeClassifier

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

MODEL_FILE = "subtype_model.skops"
FORMAT_VERSION = 2
_TRUSTED_TYPES = ["sklearn.tree._tree.Tree"]


@dataclass(frozen=True, eq=False)
class Forest:
    """Fully grown trees on named features. The field names are keys of the model file."""

    features: tuple[str, ...]
    medians: Floats
    """Each feature's median over the training rows, which replaces a missing value in prediction."""
    trees: "RandomForestClassifier"

    @classmethod
    def fit(
        cls, rows: Floats, labels: Integers, features: tuple[str, ...], tree_count: int, seed: int
    ) -> Self:
        """Fit a forest.

        Args:
            rows: feature values, shape (row_count, feature_count), without NaN.
            labels: class indices from 0, shape (row_count,). Every class must occur.
            features: the name of each column of `rows`.
            tree_count: the number of trees.
            seed: seed of the bootstrap samples and the split candidates.
        """
        from sklearn.ensemble import RandomForestClassifier

        if np.isnan(rows).any():
            raise ValueError("`rows` contains NaN, from which the trees could learn the class.")
        candidate_count = math.ceil(math.sqrt(len(features)))  # As in MATLAB; "sqrt" rounds down.
        classifier = RandomForestClassifier(tree_count, max_features=candidate_count, random_state=seed)
        return cls(features, np.median(rows, axis=0), classifier.fit(rows.astype(np.float32), labels))

    def count_votes(self, rows: Floats) -> Integers:
        """Return the number of trees that predict each class, shape (row_count, class_count).

        Args:
            rows: feature values, shape (row_count, feature_count).
        """
        inputs = self._impute_medians(rows)
        votes = np.zeros((len(inputs), self.trees.n_classes_), dtype=np.intp)
        for tree in self.trees.estimators_:
            votes[np.arange(len(inputs)), _predict_classes(tree, inputs)] += 1
        return votes

    def count_out_of_bag_votes(self, training_rows: Floats) -> Integers:
        """Return the votes of the trees not fitted on each row, shape (row_count, class_count).

        Args:
            training_rows: the `rows` that were passed to `fit`.
        """
        inputs = self._impute_medians(training_rows)
        votes = np.zeros((len(inputs), self.trees.n_classes_), dtype=np.intp)
        for tree, indices in self._iterate_out_of_bag_indices(len(inputs)):
            votes[indices, _predict_classes(tree, inputs[indices])] += 1
        return votes

    def compute_importance(self, training_rows: Floats, labels: Integers, seed: int) -> tuple[Floats, Floats]:
        """Return the increase in a tree's out-of-bag error when each feature is permuted.

        Args:
            training_rows: the `rows` that were passed to `fit`.
            labels: the `labels` that were passed to `fit`.
            seed: seed of the permutations.

        Returns:
            The mean over trees divided by its standard deviation, and the mean; each (feature_count,).
        """
        inputs, feature_count = self._impute_medians(training_rows), len(self.features)
        rng, increases = np.random.default_rng(seed), []
        for tree, indices in self._iterate_out_of_bag_indices(len(inputs)):
            # Copy k has feature k permuted, and the last copy is unchanged.
            copies = np.tile(inputs[indices], (feature_count + 1, 1, 1))
            copies[range(feature_count), :, range(feature_count)] = rng.permuted(inputs[indices].T, axis=1)
            predictions = _predict_classes(tree, copies.reshape(-1, feature_count))
            errors = (predictions.reshape(feature_count + 1, -1) != labels[indices]).mean(axis=1)
            increases.append(errors[:-1] - errors[-1])
        mean, deviation = np.mean(increases, axis=0), np.std(increases, axis=0, ddof=1)
        return np.divide(mean, deviation, out=np.zeros(feature_count), where=deviation > 1e-12), mean

    def _impute_medians(self, rows: Floats) -> NDArray[np.float32]:
        return np.where(np.isnan(rows), self.medians, rows).astype(np.float32, order="C")

    def _iterate_out_of_bag_indices(
        self, row_count: int
    ) -> Iterator[tuple["DecisionTreeClassifier", Integers]]:
        for tree, sampled_indices in zip(self.trees.estimators_, self.trees.estimators_samples_, strict=True):
            indices = np.flatnonzero(np.bincount(sampled_indices, minlength=row_count) == 0)
            if len(indices):
                yield tree, indices


def _predict_classes(tree: "DecisionTreeClassifier", rows: NDArray[np.float32]) -> Integers:
    """Return one tree's class for each row. `RandomForestClassifier.predict` averages instead of voting."""
    return np.asarray(tree.predict(rows, check_input=False), dtype=np.intp)


@dataclass(frozen=True, eq=False)
class SubtypeModel:
    """A forest with its classes and settings, and no patient identifier. Fields are keys of its file."""

    forest: Forest
    classes: tuple[str, ...]
    settings: FeatureSettings
    """The settings with which this model's inputs must be measured."""
    target: str = "subtype"
    """The manifest column that the model predicts."""
    synthetic: bool = False
    """Whether the model was trained on phantoms."""
    pixel_mm: tuple[float, float] | None = None
    """The minimum and maximum pixel size in the cohort."""
    chance_test: ChanceTest | None = None
    """None for a format-1 file that is separated from the `metrics.json` of its run."""
    refuse: bool = True
    """Whether a model with a `rejection_reason` withholds its votes. `load` sets it; it is not stored."""

    @property
    def rejection_reason(self) -> str:
        """Why the votes are meaningless; empty unless the model failed its `chance_test`."""
        if self.chance_test is None or self.chance_test.is_above_chance:
            return ""
        return f"the subtype model is no better than chance ({self.chance_test.format_result()})"

    def votes(self, values: Mapping[str, float | None]) -> dict[str, float]:
        """Return the fraction of trees that vote for each class. These are not calibrated probabilities.

        Args:
            values: features by name, measured with `settings`. None or NaN becomes the training median.

        Raises:
            InputError: if the model has a `rejection_reason` and `refuse` is True.
        """
        if self.refuse and self.rejection_reason:
            raise InputError(
                f"{self.rejection_reason}.", "Train it on more patients, or load it with refuse=False."
            )
        row = np.array([[values[name] for name in self.forest.features]], float)
        (counts,) = self.forest.count_votes(row)
        return dict(zip(self.classes, (counts / counts.sum()).tolist(), strict=True))

    def save(self, path: Path) -> None:
        """Write the model atomically, without pickle.

        Args:
            path: the file to write.
        """
        import skops.io

        content = vars(self) | {
            "forest": vars(self.forest),
            "settings": asdict(self.settings),
            "chance_test": asdict(self.chance_test) if self.chance_test else None,
            "format": FORMAT_VERSION,
        }
        del content["refuse"]
        with write_atomically(path) as temporary_path:
            skops.io.dump(content, temporary_path, compression=zipfile.ZIP_DEFLATED)

    @classmethod
    def load(cls, path: Path | str, target: str = "subtype", *, refuse: bool = True) -> Self:
        """Read a model.

        Args:
            path: the model file, or the output directory of `rcaf subtype`.
            target: the column that the model must predict.
            refuse: False lets a model that is no better than chance vote.
        """
        path = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
        fix = f"Give the output directory of `rcaf subtype`, or the {MODEL_FILE} in it."
        if not path.is_file():
            raise InputError(f"there is no subtype model at {path}.", fix)
        try:
            model = cls._read_file(path)
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a subtype model: {error}", fix) from None
        if model.target != target:
            raise InputError(
                f"{path} predicts the column {model.target!r}, not {target!r}.",
                f"Use a model that `rcaf subtype` trained with --target {target}.",
            )
        return replace(model, refuse=refuse)

    @classmethod
    def _read_file(cls, path: Path) -> Self:
        import skops.io

        content = dict(skops.io.load(path, trusted=_TRUSTED_TYPES))
        if (version := content.pop("format")) not in (1, FORMAT_VERSION):
            raise InputError(
                f"{path} has format {version}, not 1 or {FORMAT_VERSION}.", "Upgrade rcaf-monai."
            )
        forest = Forest(**content.pop("forest"))
        # A file without `remove_overlays` was trained on frames with their overlays.
        settings = FeatureSettings(**{"remove_overlays": False, **content.pop("settings")})
        if version == 1:
            chance_test = _recover_chance_test(path.with_name("metrics.json"), forest, content["classes"])
        else:
            chance_test = ChanceTest(**fields) if (fields := content.pop("chance_test")) else None
        return cls(forest, settings=settings, chance_test=chance_test, **content)


def _recover_chance_test(metrics_path: Path, forest: Forest, classes: Sequence[str]) -> ChanceTest | None:
    """Return the test of a format-1 model from the metrics of its run, or None if the file is not those."""
    try:
        metrics = read_json(metrics_path)
        if (metrics["features"], metrics["classes"]) != (list(forest.features), list(classes)):
            return None
        return run_chance_test(
            metrics["full_model"]["development"]["confusion"], metrics["test"]["confusion"]
        )
    except (OSError, KeyError, TypeError, ValueError):
        return None
