import shutil
import zipfile
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier

from rcaf_monai.errors import InputError
from rcaf_monai.files import read_json, write_json
from rcaf_monai.quantitative.chance import ChanceTest
from rcaf_monai.quantitative.forest import MODEL_FILE, Forest, SubtypeModel
from rcaf_monai.quantitative.settings import PAPER_FEATURES, FeatureSettings
from tests.release.outputs import FIXTURES

LABELS = np.repeat([0, 1, 2], 30)
ROWS = np.random.default_rng(0).normal(size=(90, 14)) + np.outer(LABELS, [3] + [0] * 13)
ROWS[:, 1] = 0


@pytest.fixture(scope="module")
def forest():
    return Forest.fit(ROWS, LABELS, PAPER_FEATURES, tree_count=40, seed=0)


@pytest.fixture(scope="module")
def model(forest):
    return SubtypeModel(
        forest,
        ("FTC", "MTC", "PTC"),
        FeatureSettings(band_mm=0.4),
        "subtype",
        True,
        (0.1, 0.2),
        ChanceTest(0.9, 1 / 3, 0.001, 90),
    )


def test_split_candidate_count_is_square_root_rounded_up(forest):
    assert forest.trees.estimators_[0].max_features_ == 4


def test_votes_count_tree_predictions_when_leaves_are_impure():
    rows = ROWS[:, :1].round()
    forest = Forest.fit(rows, LABELS, ("a",), tree_count=15, seed=0)
    tree_predictions = np.transpose([tree.predict(rows) for tree in forest.trees.estimators_])
    expected = [[Counter(row)[index] for index in range(3)] for row in tree_predictions]
    assert forest.count_votes(rows).tolist() == expected
    assert not np.allclose(np.divide(expected, 15), forest.trees.predict_proba(rows))


def test_out_of_bag_votes_match_scikit_learn_with_pure_leaves(forest):
    reference = RandomForestClassifier(40, max_features=4, random_state=0, oob_score=True).fit(ROWS, LABELS)
    votes = forest.count_out_of_bag_votes(ROWS)
    np.testing.assert_allclose(votes / votes.sum(axis=1, keepdims=True), reference.oob_decision_function_)


def test_importance_matches_loop_over_trees_and_features(forest):
    rng, increases = np.random.default_rng(5), []
    for tree, sampled_indices in zip(forest.trees.estimators_, forest.trees.estimators_samples_, strict=True):
        out_of_bag = np.setdiff1d(np.arange(90), sampled_indices)
        increases.append([])
        for column in range(14):
            shuffled = ROWS[out_of_bag]
            shuffled[:, column] = rng.permutation(shuffled[:, column])
            errors = [
                np.mean(tree.predict(rows) != LABELS[out_of_bag]) for rows in (shuffled, ROWS[out_of_bag])
            ]
            increases[-1].append(errors[0] - errors[1])
    scaled, raw = forest.compute_importance(ROWS, LABELS, seed=5)
    np.testing.assert_allclose(raw, np.mean(increases, axis=0), atol=1e-12)
    assert scaled[0] == pytest.approx(raw[0] / np.std(increases, axis=0, ddof=1)[0])
    assert (scaled.argmax(), scaled[1]) == (0, 0)  # the informative feature, and the constant one


def test_missing_value_is_imputed_with_training_median(model):
    values = dict(zip(PAPER_FEATURES, ROWS[0], strict=True))
    median = np.median(ROWS[:, 0])
    assert model.votes(values | {"aspect_ratio": None}) == model.votes(values | {"aspect_ratio": median})
    assert model.votes(values | {"aspect_ratio": None}) != model.votes(values)


def test_save_and_load_preserve_fields_and_votes(model, tmp_path):
    model.save(tmp_path / MODEL_FILE)
    loaded = SubtypeModel.load(tmp_path)
    assert vars(loaded) | {"forest": None} == vars(model) | {"forest": None}
    assert np.array_equal(loaded.forest.count_votes(ROWS), model.forest.count_votes(ROWS))


def test_load_rejects_model_of_another_target(model, tmp_path):
    small = Forest.fit(ROWS, LABELS, PAPER_FEATURES, tree_count=2, seed=0)
    replace(model, forest=small, target="label").save(tmp_path / "m.skops")
    with pytest.raises(InputError, match="predicts the column 'label'"):
        SubtypeModel.load(tmp_path / "m.skops")
    assert SubtypeModel.load(tmp_path / "m.skops", target="label").target == "label"


@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: None, "there is no subtype model"),
        (lambda path: path.write_text("trees"), "not a subtype model"),
        (lambda path: zipfile.ZipFile(path, "w").close(), "not a subtype model"),
        (lambda path: skops.io.dump([1], path), "not a subtype model"),
        (lambda path: skops.io.dump({"format": 1}, path), "not a subtype model"),
        (lambda path: skops.io.dump({"format": 3}, path), "has format 3"),
        (lambda path: skops.io.dump({"format": 1, "forest": Fraction(1)}, path), "Untrusted types"),
    ],
)
def test_load_rejects_invalid_files(tmp_path, write_file, message):
    write_file(tmp_path / MODEL_FILE)
    with pytest.raises(InputError, match=message):
        SubtypeModel.load(tmp_path)


def test_fit_rejects_missing_values():
    with pytest.raises(ValueError, match="NaN"):
        Forest.fit(np.where(ROWS > 2, np.nan, ROWS), LABELS, PAPER_FEATURES, tree_count=2, seed=0)


def test_model_at_chance_votes_only_with_refuse_false(model, tmp_path):
    values = dict(zip(PAPER_FEATURES, ROWS[0], strict=True))
    replace(model, chance_test=ChanceTest(0.35, 1 / 3, 0.4, 90), refuse=False).save(tmp_path / MODEL_FILE)
    with pytest.raises(InputError, match=r"no better than chance .*0\.350.*0\.333"):
        SubtypeModel.load(tmp_path).votes(values)
    assert SubtypeModel.load(tmp_path, refuse=False).votes(values) == model.votes(values)


def test_format_1_model_is_judged_from_the_metrics_of_its_run(tmp_path):
    model = SubtypeModel.load(FIXTURES / "subtype")
    pooled_recalls = [15 / 21, 19 / 24, 98 / 105]
    assert model.chance_test.balanced_accuracy == pytest.approx(np.mean(pooled_recalls))
    assert model.rejection_reason == ""

    shutil.copy(FIXTURES / "subtype" / MODEL_FILE, tmp_path)
    assert SubtypeModel.load(tmp_path).chance_test is None

    metrics = read_json(FIXTURES / "subtype" / "metrics.json")
    metrics["test"]["confusion"] = metrics["full_model"]["development"]["confusion"] = [[1, 1, 8]] * 3
    write_json(tmp_path / "metrics.json", metrics)
    assert "no better than chance" in SubtypeModel.load(tmp_path).rejection_reason

    write_json(tmp_path / "metrics.json", metrics | {"features": ["aspect_ratio"]})  # another run's metrics
    assert SubtypeModel.load(tmp_path).chance_test is None


def test_format_1_model_is_saved_whole_as_format_2(tmp_path):
    model = SubtypeModel.load(FIXTURES / "subtype")
    model.save(tmp_path / MODEL_FILE)
    loaded, rows = SubtypeModel.load(tmp_path), model.forest.medians * np.linspace(0.5, 2, 20)[:, None]
    assert vars(loaded) | {"forest": None} == vars(model) | {"forest": None}
    assert np.array_equal(loaded.forest.count_votes(rows), model.forest.count_votes(rows))
