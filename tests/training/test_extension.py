"""An overlay alone adds an encoder or an estimator."""

import numpy as np
import pytest
import torch
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rcaf_monai import Predictor
from rcaf_monai.config.classifier_components import ClassifierComponents
from tests.support import TINY, get_held_out_exams, load_weights, read_table, train_classifier

pytestmark = pytest.mark.slow
MODULE = "tests.training.custom_components"
ENCODER = {"encoder": {"_target_": f"{MODULE}.SmallConvEncoder"}}
ESTIMATOR = {
    "estimator": {"_target_": f"{MODULE}.LogisticEstimator", "build_model": "$@components.build_fold_model"},
    "network": {"_target_": "rcaf_monai.networks.plus.PlusHead", "view_branches": [2], "features": 8},
    "backbone": None,
}


def write_overlay(entries, directory):
    (path := directory / "overlay.yaml").write_text(yaml.safe_dump(entries))
    return path


def test_a_new_encoder_trains_both_stages_and_its_bundle_predicts(tmp_path):
    run = train_classifier(tmp_path / "run", [write_overlay(ENCODER, tmp_path)], audit=True)
    weights = load_weights(run)
    assert weights["trunk.layers.0.weight"].shape == (8, 3, 5, 5)
    assert not torch.equal(weights["members.0.net.0.weight"], weights["members.1.net.0.weight"])
    predictor = Predictor.load(run, score_uninformative=True)
    expected = read_table(run / "predictions.csv").set_index("patient_id")["logit"]
    for patient_id, rows in get_held_out_exams(run).items():
        result = predictor.predict(list(rows["image"]), list(rows["mask"]))
        assert result.logit == pytest.approx(expected[patient_id], abs=1e-6)
    assert len(result.explanation.heat_maps) == len(result.frames)


def test_a_new_estimator_gives_the_out_of_fold_logits_of_scikit_learn(tmp_path):
    overlay = write_overlay(ENCODER | ESTIMATOR, tmp_path)
    run = train_classifier(tmp_path / "run", [overlay], validation_fraction=0, pooling="exam")
    components = ClassifierComponents.load(TINY, overlay, dataset_dir=run / "manifest.csv")
    frames = components.build_frame_store(components.build_cohort(tmp_path), tmp_path)
    inputs = (
        components.load_pretrained_networks().build_feature_store(frames).compute_exam_means(frames.exams)
    )
    rows = (
        read_table(run / "predictions.csv").set_index("patient_id").loc[[e.patient_id for e in frames.exams]]
    )
    is_held_out, inputs = (rows["fold"] == 0).to_numpy(), inputs.double().numpy()
    reference = make_pipeline(StandardScaler(), LogisticRegression())
    reference.fit(inputs[~is_held_out], rows["label"][~is_held_out])
    np.testing.assert_allclose(
        rows["logit"][is_held_out], reference.decision_function(inputs[is_held_out]), atol=1e-2
    )
    assert "is a logistic regression" in (run / "report.html").read_text()
