import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from rcaf_monai import InputError, Predictor
from rcaf_monai.data.cohort import Exam
from rcaf_monai.networks.plus import PlusHead
from rcaf_monai.training.estimators.base import FoldSplit
from rcaf_monai.training.estimators.ridge import (
    RidgeEstimator,
    compute_held_out_residuals,
    fit_views,
    select_penalty,
)
from tests.support import (
    get_held_out_exams,
    load_weights,
    read_run_manifest,
    read_table,
    train_classifier,
    write_table,
)

SMALL = {
    "dinov2": {"_target_": "rcaf_monai.networks.dinov2.Dinov2", "depth": 2, "width": 12, "heads": 2},
    "trunk::crop_blocks": [1, 2],
    "trunk::frame_blocks": [1],
    "image_size": 64,
}


def test_the_fit_is_the_mean_of_the_textbook_solutions():
    generator = np.random.default_rng(0)
    features, labels = generator.normal(5, 3, (20, 34)), np.arange(20) % 3 == 0
    standard, target = (
        (features - features.mean(0)) / features.std(0),
        (labels - labels.mean()) / labels.std(),
    )
    expected = [
        x @ np.linalg.solve(x.T @ x + 0.3 * x.shape[1] * np.eye(x.shape[1]), x.T @ target)
        for x in (standard[:, :4], standard[:, 4:])
    ]
    slopes, bias = fit_views(features, labels, [4, 30], 0.3)
    assert features @ slopes + bias == pytest.approx(np.mean(expected, 0))


def test_a_constant_feature_gets_no_weight():
    slopes, _ = fit_views(np.array([[7, 0], [7, 1], [7, 3]]), np.array([0, 0, 1]), [2], 1)
    assert slopes[0] == 0 and slopes[1] > 0


@pytest.mark.parametrize("width", [5, 60])
def test_held_out_residuals_equal_those_of_refitted_regressions(width):
    generator = np.random.default_rng(0)
    view, targets = (
        values - values.mean(0) for values in (generator.normal(size=(30, width)), generator.random(30))
    )
    blocks, penalties = generator.integers(0, 6, 30), [0.01, 3]
    residuals = compute_held_out_residuals(view, targets, blocks, penalties)
    for penalty, actual in zip(penalties, residuals, strict=True):
        for is_held_out in (blocks == block for block in set(blocks)):
            fit = Ridge(penalty * width).fit(view[~is_held_out], targets[~is_held_out])
            assert actual[is_held_out] == pytest.approx((targets - fit.predict(view))[is_held_out])


def simulate_features(generator, exam_count, width=100):
    """Return features with a decaying spectrum, and labels that depend on its three leading components."""
    components = generator.normal(size=(exam_count, width))
    labels = components[:, :3].sum(1) + generator.normal(size=exam_count) > 0
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
    return components / np.arange(1, width + 1) ** 0.6 @ rotation, labels


def test_selected_penalty_tracks_the_sample_size():
    generator = np.random.default_rng(1)
    test_features, test_labels = simulate_features(generator, 3000)

    def compute_test_error(features, labels, penalty):
        weights, bias = fit_views(features, labels, [100], penalty)
        return np.mean(((test_features @ weights + bias) * labels.std() + labels.mean() - test_labels) ** 2)

    medians = []
    for exam_count in (60, 1500):
        penalties = []
        for _ in range(3):
            features, labels = simulate_features(generator, exam_count)
            penalties.append(select_penalty(features, labels, np.arange(exam_count), [100]))
            errors = [
                compute_test_error(features, labels, p) for p in (penalties[-1], 0.03, 0.3, 1, 3, 10, 30)
            ]
            assert errors[0] <= 1.1 * min(errors)
        medians.append(np.median(penalties))
    assert medians[1] >= 2 * medians[0]


def test_copies_of_a_patient_do_not_lower_the_penalty():
    generator = np.random.default_rng(0)
    groups = generator.permutation(np.repeat(np.arange(40), 4))
    features, labels = generator.normal(size=(40, 200))[groups], groups % 2
    assert select_penalty(features, labels, groups, [200]) >= 5
    assert select_penalty(features, labels, np.arange(160), [200]) <= 0.1


def test_fitted_penalty_gives_scores_of_unit_variance(tmp_path):
    features, labels = simulate_features(np.random.default_rng(0), 50)
    inputs = torch.tensor(features, dtype=torch.float32)
    exams = [Exam(str(index), (), label=int(label), group=str(index)) for index, label in enumerate(labels)]
    estimator = RidgeEstimator(lambda: PlusHead([1], 100), "auto")
    store = SimpleNamespace(compute_exam_means=lambda _: inputs)
    scores = estimator.fit(FoldSplit(0, (0, 1), exams, []), store, tmp_path, 0).model.myfc(inputs).detach()
    assert [float(scores.mean()), float(scores.std(correction=0))] == pytest.approx([0, 1], abs=1e-5)
    assert f"it was {select_penalty(features, labels, range(50), [100]):g}. " in estimator.describe_method()


def test_penalty_is_a_number_or_auto():
    assert "a penalty of 0.3 for each" in RidgeEstimator(None, 0.3).describe_method()
    with pytest.raises(InputError, match="--penalty"):
        RidgeEstimator(None, "best")


def read_penalties(run):
    return re.search(
        r"In fold order it was ([\d.]+), ([\d.]+)\. Each", (run / "report.html").read_text()
    ).groups()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_classifier(tmp_path_factory.mktemp("plus") / "run", ["plus"], **SMALL)


@pytest.mark.slow
def test_the_bundle_scores_as_the_run_did(run):
    patient, rows = next(iter(get_held_out_exams(run).items()))
    predictor, exam = Predictor.load(run / "bundle", refuse=False), (list(rows["image"]), list(rows["mask"]))
    result = predictor.predict(*exam)
    expected = read_table(run / "predictions.csv").set_index("patient_id").loc[patient, "probability"]
    assert result.probability == pytest.approx(expected, abs=1e-5)
    assert predictor.predict(*exam, lesion_id="a").attention == pytest.approx([1 / len(rows)] * len(rows))


@pytest.mark.slow
def test_a_fold_model_is_independent_of_the_labels_of_its_fold(run, tmp_path):
    rows = read_run_manifest(run)
    is_held_out = rows["fold"] == rows["fold"].min()
    first, second = rows["label"].unique()
    rows.loc[is_held_out, "label"] = rows.loc[is_held_out, "label"].map({first: second, second: first})
    changed = train_classifier(
        tmp_path / "run", ["plus"], dataset_dir=write_table(rows, tmp_path / "swapped.csv"), **SMALL
    )
    own_fold, other_fold = "members.0.myfc.weight", "members.1.myfc.weight"
    torch.testing.assert_close(load_weights(changed)[own_fold], load_weights(run)[own_fold])
    torch.testing.assert_close(load_weights(changed)[other_fold], -load_weights(run)[other_fold])
    assert read_penalties(changed)[0] == read_penalties(run)[0]
