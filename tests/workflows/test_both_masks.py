"""`--config thyroid`: one bundle with a calibration for given masks and one for its segmenter's."""

import numpy as np
import pytest
import torch

from rcaf_monai import InputError
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.shipped import pack_bundle, unpack_bundle
from rcaf_monai.cli import main
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.inference.predictor import Predictor
from tests.support import get_held_out_exams, read_json, read_table, read_tree, write_table
from tests.tiny_segmenter import TINY_SEGMENTER

SETTINGS = {
    "overlays": ["thyroid"],
    "segmenter": TINY_SEGMENTER | {"start_size": 84},
    "dinov2": {"_target_": "rcaf_monai.networks.dinov2.Dinov2", "depth": 1, "width": 24, "heads": 2},
    "trunk::blocks": [1],
    "image_size": 112,
    "crop_size": 56,
    "calibration_fraction": 0.5,
    "phantom": {"patients": 60, "mean_frames": 1.0, "seed": 0, "size": 160},
}


@pytest.fixture
def run(shared_run):
    return shared_run("both_masks_run", **SETTINGS)


@pytest.mark.parametrize(
    ("name", "source"), [("predictions.csv", "expert"), ("predictions_bare.csv", "predicted")]
)
def test_each_rule_is_fitted_on_the_out_of_fold_logits_with_its_masks(run, name, source):
    table, metadata = read_table(run / name), ClassifierBundle.load(run).metadata
    expected = Calibrator(True, 0.9, 0.9).fit_table(table[table["split"] == "development"])
    rule = metadata.get_rule(source)
    assert (rule.temperature, rule.intercept) == pytest.approx((expected.temperature, expected.intercept))
    assert rule.thresholds == pytest.approx(expected.thresholds)
    assert metadata.rule.temperature != metadata.given_mask_rule.temperature


def test_model_card_gives_the_thresholds_of_both_rules(run):
    bundle = ClassifierBundle.load(run)
    bare, given = (bundle.metadata.get_rule(name).thresholds["youden"] for name in ("predicted", "expert"))
    assert f"| Youden | {bare:.4f} | {given:.4f} |" in bundle.files.model_card


def test_calibration_exams_are_not_the_segmenters_training_exams(run):
    counts = read_json(run / "metrics.json")
    calibration_count = counts["predicted_masks"]["development"]["counts"]["patients"]
    training_count = ClassifierBundle.load(run).segmenter.metadata.patients
    assert calibration_count + training_count == counts["development"]["counts"]["patients"]


@pytest.mark.parametrize(("name", "has_masks"), [("predictions.csv", True), ("predictions_bare.csv", False)])
def test_predictor_reproduces_the_test_rows(run, name, has_masks):
    predictor, table = Predictor.load(run), read_table(run / name).set_index("patient_id")
    for patient_id, rows in list(get_held_out_exams(run).items())[:4]:
        result = predictor.predict(list(rows["image"]), list(rows["mask"]) if has_masks else None)
        assert result.mask_source == ("expert" if has_masks else "predicted")
        assert result.probability == pytest.approx(table.loc[patient_id, "probability"], abs=1e-5)
        assert result.thresholds == predictor.get_rule(result.mask_source).thresholds


@pytest.mark.parametrize("masks", ["auto", "predicted"])
def test_evaluate_reproduces_the_test_results_of_either_kind(run, masks, tmp_path):
    options = ["--split=test", f"--masks={masks}", "--figures=False", "--resamples=20"]
    main(["evaluate", str(run / "manifest.csv"), f"--bundle={run}", f"--output_dir={tmp_path}", *options])
    metrics, trained = read_json(tmp_path / "metrics.json"), read_json(run / "metrics.json")
    expected = trained if masks == "auto" else trained["predicted_masks"]
    assert metrics["rule"] == expected["rule"]
    assert metrics["test"]["brier"]["value"] == pytest.approx(expected["test"]["brier"]["value"], abs=1e-5)
    assert metrics["internal"]["development"] == expected["development"]


@pytest.mark.parametrize("has_masks", [True, False])
def test_recalibration_leaves_no_rule_of_the_source_site(run, has_masks, tmp_path):
    manifest = write_phantom(tmp_path / "site", patients=24, seed=7, mean_frames=1.0, size=160)
    if not has_masks:
        write_table(read_table(manifest).drop(columns=["mask", "parenchyma"], errors="ignore"), manifest)
    main(["recalibrate", str(manifest), f"--bundle={run}", f"--output_dir={tmp_path}/out", "--resamples=20"])
    source, local = (ClassifierBundle.load(path).metadata for path in (run, tmp_path / "out"))
    assert local.rule.temperature != source.rule.temperature
    assert local.mask_sources == (("expert", "predicted") if has_masks else ("predicted",))
    assert local.given_mask_rule not in (source.given_mask_rule, local.rule)
    assert (local.given_mask_rule is not None) == has_masks
    assert ("with the given masks" in (tmp_path / "out/report.html").read_text()) == has_masks


def test_packing_omits_the_encoder_and_unpacking_restores_every_tensor(run, tmp_path):
    bundle = ClassifierBundle.load(run)
    encoder = bundle.build_network().trunk.encoder.state_dict()
    pack_bundle(run / "bundle", tmp_path / "packed", encoder)
    saved_bytes = (run / "bundle/models/model.pt").stat().st_size
    saved_bytes -= (tmp_path / "packed/models/model.safetensors").stat().st_size
    assert saved_bytes >= sum(tensor.nbytes for tensor in encoder.values())
    unpack_bundle(tmp_path / "packed", tmp_path / "unpacked", encoder)
    restored = ClassifierBundle.load(tmp_path / "unpacked")
    assert restored.metadata == bundle.metadata
    for first, second in (restored, bundle), (restored.segmenter, bundle.segmenter):
        torch.testing.assert_close(first.files.weights, second.files.weights, atol=0, rtol=0)
    np.testing.assert_equal(vars(restored.shift_reference), vars(bundle.shift_reference))
    with pytest.raises(InputError, match="not the checkpoint"):
        unpack_bundle(tmp_path / "packed", tmp_path / "other", encoder | {"norm.bias": torch.ones(24)})
    assert not (tmp_path / "other").exists()


def test_export_copies_the_bundle_and_overwrites_nothing(run, tmp_path):
    main(["export", str(run), f"--output_dir={tmp_path}/copy"])
    assert read_tree(tmp_path / "copy") == read_tree(run / "bundle")
    with pytest.raises(SystemExit, match="is not empty"):
        main(["export", str(run), f"--output_dir={tmp_path}"])
