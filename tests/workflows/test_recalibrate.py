"""`rcaf recalibrate` on the bundles of release 0.1.0, at a simulated site with other grey levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

from rcaf_monai import Predictor
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.cli import main
from rcaf_monai.config.recalibration import RecalibrateConfig
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.evaluation.rule import REJECTION_SENTENCE
from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.workflows import recalibrate
from tests.release.outputs import FIXTURES
from tests.support import read_json, read_run_manifest, read_table, read_tree, write_table

pytestmark = pytest.mark.slow
PRIVATE_TEXT = "Dr Private"


def run_recalibrate(rows, bundle, directory, **options):
    directory.mkdir(exist_ok=True)
    paths = {"dataset_dir": write_table(rows, directory / "rows.csv"), "output_dir": directory / "out"}
    return recalibrate.run(RecalibrateConfig.parse(paths | {"bundle": bundle, "resamples": 20} | options))


def write_noise(path, seed):
    pixels = np.random.default_rng(seed).choice(np.uint8([20, 255]), (32, 32))
    Image.fromarray(pixels).resize((128, 96), Image.Resampling.NEAREST).save(path)
    return str(path)


def assert_rows_match_predictor(directory, bundle, split, prefix=""):
    table = read_table(directory / "out/predictions.csv").set_index("patient_id")
    predictor = Predictor.load(bundle)
    for exam in open_cohort(directory / "rows.csv").exams:
        row = table.loc[exam.patient_id]
        if split in ("all", row["split"]):
            result = predictor.predict_exam(exam)
            assert row[f"{prefix}status"] == result.status
            expected = pytest.approx(result.probability or np.nan, abs=1e-5, nan_ok=True)
            assert row[f"{prefix}probability"] == expected
            assert {name: row[f"{prefix}decision_{name}"] for name in result.decisions} == result.decisions


@pytest.fixture(scope="module")
def phantom_rows(tmp_path_factory):
    """A manifest with absolute paths, whose last 12 patients are marked test."""
    directory = tmp_path_factory.mktemp("phantom")
    manifest = write_phantom(directory, patients=62, seed=11, mean_frames=1.4, size=128, malignant_share=0.5)
    rows = read_run_manifest(manifest.parent)
    return rows.assign(
        split=np.where(rows["patient_id"] > "P00050", "test", "development"), label_kind=PRIVATE_TEXT
    )


@pytest.fixture(scope="module")
def site_rows(phantom_rows, tmp_path_factory):
    """The phantom with a higher gain. One test exam has a frame of noise beside its own."""
    directory, paths = tmp_path_factory.mktemp("site"), []
    for index, path in enumerate(phantom_rows["image"]):
        pixels = 255 * (np.asarray(Image.open(path)) / 255) ** 0.6
        Image.fromarray(pixels.astype(np.uint8)).save(directory / f"{index}.png")
        paths.append(str(directory / f"{index}.png"))
    rows = phantom_rows.assign(image=paths)
    return pd.concat(
        [rows, rows.tail(1).assign(image=write_noise(directory / "noise.png", 0))], ignore_index=True
    )


@pytest.fixture(scope="module")
def site_run(site_rows, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    run_recalibrate(site_rows, FIXTURES / "rcaf", directory)
    return directory


def test_before_and_test_rows_equal_the_predictions_of_each_bundle(site_run):
    assert_rows_match_predictor(site_run, FIXTURES / "rcaf", "all", "before_")
    assert_rows_match_predictor(site_run, site_run / "out", "test")
    exam = open_cohort(site_run / "rows.csv").exams[-1]
    result = Predictor.load(site_run / "out").predict_exam(exam)
    assert result.status == "ok" and [name for name, _ in result.left_out] == ["noise.png"]


def test_new_detector_accepts_held_out_frames_and_refuses_noise(site_run, site_rows, tmp_path):
    metrics = read_json(site_run / "out/metrics.json")
    assert metrics["development"]["before"]["counts"]["scored"] < 25
    assert metrics["development"]["after"]["counts"]["scored"] >= 48
    assert metrics["test"]["after"]["counts"]["scored"] == 12
    predictor, mask = Predictor.load(site_run / "out"), site_rows["mask"].iloc[0]
    results = [predictor.predict([write_noise(tmp_path / f"{i}.png", i)], [mask]) for i in range(1, 6)]
    assert all(result.status == "refused" and result.unfamiliar for result in results)


def test_exported_graph_and_model_card_have_the_new_calibration(site_run):
    source, bundle = ClassifierBundle.load(FIXTURES / "rcaf"), ClassifierBundle.load(site_run / "out")
    rule, old_rule = bundle.metadata.rule, source.metadata.rule
    image = torch.rand((1, 3, 2, 64, 64), generator=torch.Generator().manual_seed(0)) / 4
    logit = (source.build_network()(image).logit().item() - old_rule.intercept) * old_rule.temperature
    assert bundle.build_network()(image).item() == pytest.approx(rule.compute_probability(logit), abs=1e-4)
    card = bundle.files.model_card
    assert f"| Sensitivity | {rule.thresholds['sensitivity']:.4f} |" in card
    assert f"{old_rule.thresholds['sensitivity']:.4f}" not in card and source.metadata.model_id in card
    assert read_json(site_run / "out/metrics.json")["model_id"] == bundle.metadata.model_id


def test_shareable_outputs_hold_no_user_text(site_run):
    contents = list(read_tree(site_run / "out/bundle").values())
    contents += [(site_run / "out" / name).read_bytes() for name in ("report.html", "metrics.json")]
    for text in (PRIVATE_TEXT, "P000", str(site_run), "rows.csv"):
        assert not any(text.encode() in content for content in contents)


def test_model_id_depends_on_the_thresholds_and_the_detector_and_survives_a_copy(site_run, tmp_path):
    bundle = ClassifierBundle.load(site_run / "out")
    rule = bundle.metadata.rule
    variants = {
        "copy": bundle,
        "thresholds": bundle.replace_rule(replace(rule, thresholds={**rule.thresholds, "youden": 0.123})),
        "detector": replace(bundle, ood_tensors={key: 2 * x for key, x in bundle.ood_tensors.items()}),
    }
    for name, variant in variants.items():
        variant.save(tmp_path / name)
    assert len({ClassifierBundle.load(tmp_path / name).metadata.model_id for name in variants}) == 3
    assert read_tree(tmp_path / "copy") == read_tree(site_run / "out/bundle")


def test_evaluate_recognizes_the_fitted_frames_and_finds_no_shift(site_run, tmp_path):
    options = ["--bundle", str(site_run / "out"), "--output_dir", str(tmp_path), "--resamples", "20"]
    main(["evaluate", str(site_run / "rows.csv"), *options, "--figures", "False"])
    table = read_table(tmp_path / "predictions.csv")
    assert table["seen_in_training"].equals(table["patient_id"] <= "P00050")
    assert read_json(tmp_path / "metrics.json")["shift"]["status"] == "not_detected"


def test_held_out_labels_are_unused_and_each_fold_is_calibrated_on_the_others(site_run, site_rows, tmp_path):
    flipped = site_rows["label"].map({"benign": "malignant", "malignant": "benign"})
    is_test = site_rows["split"] == "test"
    rows = site_rows.assign(
        label=flipped.where(is_test, site_rows["label"]), subtype=site_rows["subtype"].mask(is_test)
    )
    metrics = run_recalibrate(rows, FIXTURES / "rcaf", tmp_path)
    assert metrics.model_id == read_json(site_run / "out/metrics.json")["model_id"]
    table = read_table(site_run / "out/predictions.csv").query("split == 'development' and status == 'ok'")
    for fold, held_out in table.groupby("fold"):
        others = table[table["fold"] != fold]
        model = LogisticRegression(C=1e9, tol=1e-9).fit(others[["logit"]], others["label"])
        expected = model.predict_proba(held_out[["logit"]])[:, 1]
        np.testing.assert_allclose(held_out["probability"], expected, atol=1e-3)


def test_second_recalibration_reuses_the_fitted_frames_and_keeps_the_target(site_run, site_rows, tmp_path):
    rows = site_rows[site_rows["patient_id"] <= "P00030"]
    second = run_recalibrate(rows, site_run / "out", tmp_path / "second", sensitivity=0.95)
    third = run_recalibrate(rows, tmp_path / "second/out", tmp_path / "third")
    assert second.previously_fitted_exams == second.splits["development"].after.counts.exams == 30
    assert third.rule == second.rule and third.sensitivity == 0.95
    assert third.source_model_id == second.model_id != third.model_id
    bundle = ClassifierBundle.load(tmp_path / "third/out")
    assert (
        bundle.metadata.recalibration.trained_model_id
        == Predictor.load(FIXTURES / "rcaf").model_stamp["model_id"]
    )
    assert sum(bundle.match_seen_exams(open_cohort(site_run / "rows.csv").exams)) == 50
    assert "which needs 45" in (tmp_path / "third/out/report.html").read_text()


@pytest.mark.parametrize("name", ["plus", "predicted_masks"])
def test_other_bundles_are_encoded_once_and_match_their_predictor(name, phantom_rows, tmp_path, monkeypatch):
    rows = phantom_rows[(phantom_rows["patient_id"] <= "P00026") | (phantom_rows["patient_id"] > "P00058")]
    encode, frame_counts = EnsembleRunner.encode, []
    monkeypatch.setattr(
        EnsembleRunner,
        "encode",
        lambda self, frames: frame_counts.append(len(frames)) or encode(self, frames),
    )
    metrics = run_recalibrate(rows, FIXTURES / name, tmp_path)
    assert 0.8 * len(rows) <= sum(frame_counts) <= len(rows)
    assert metrics.splits["test"].after.counts.scored >= 3
    assert_rows_match_predictor(tmp_path, FIXTURES / name, "test", "before_")
    assert_rows_match_predictor(tmp_path, tmp_path / "out", "test")


def test_training_patients_are_excluded_and_listed(phantom_rows, tmp_path):
    stored = (
        read_run_manifest(FIXTURES / "run").query("split == 'development'").drop(columns=["split", "fold"])
    )
    local = phantom_rows[phantom_rows["patient_id"] <= "P00020"]
    seen = stored.head(1).assign(
        patient_id="P00001", label=local["label"].iloc[0], subtype=local["subtype"].iloc[0]
    )
    rows = pd.concat([local, seen.drop(columns="manifest_version")])
    metrics = run_recalibrate(rows, FIXTURES / "run", tmp_path)
    assert metrics.excluded_training_patients == 1
    assert read_table(tmp_path / "out/predictions.csv")["patient_id"].tolist() == [
        f"P{i:05}" for i in range(2, 21)
    ]
    assert "patient P00001" in (tmp_path / "out/cases.html").read_text()
    assert "P00001" not in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("data", "bundle", "message"),
    [
        (
            "inputs/exams.csv",
            "rcaf",
            "3 malignant and 3 benign patients to fit on, and each class needs at least 5",
        ),
        ("run/manifest.csv", "run", "32 patients are excluded because .* 8 exams are held out"),
    ],
)
def test_a_cohort_that_cannot_be_fitted_is_refused_and_nothing_is_written(data, bundle, message, tmp_path):
    options = ["--bundle", str(FIXTURES / bundle), "--output_dir", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match=message):
        main(["recalibrate", str(FIXTURES / data), *options])
    assert not (tmp_path / "out").exists()


def test_a_rejected_model_stays_rejected_until_a_cohort_excludes_chance(phantom_rows, site_rows, tmp_path):
    """The network ranks the phantom well, and the higher-gain site barely above chance."""
    rows = phantom_rows.drop(columns=["subtype", "split"])
    flipped = rows.assign(label=rows["label"].map({"benign": "malignant", "malignant": "benign"}))
    rejected = run_recalibrate(flipped.head(40), FIXTURES / "rcaf", tmp_path / "rejected")
    assert rejected.network_roc_auc.value < 0.5 and not rejected.rule.is_informative
    assert rejected.splits["development"].after.counts.scored == 0
    assert REJECTION_SENTENCE in ClassifierBundle.load(tmp_path / "rejected/out").files.model_card

    weak = run_recalibrate(site_rows, tmp_path / "rejected/out", tmp_path / "weak")
    assert weak.network_roc_auc.low < 0.5 < weak.network_roc_auc.value and not weak.rule.is_informative
    restored = run_recalibrate(rows, tmp_path / "rejected/out", tmp_path / "restored").splits["development"]
    assert restored.before.counts.scored == 0 and restored.after.roc_auc.low > 0.5
