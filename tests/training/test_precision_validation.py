import numpy as np
import pytest
import torch
from PIL import Image

from rcaf_monai import Predictor
from rcaf_monai.acceleration import precision
from rcaf_monai.inference.runner import EnsembleRunner, list_fast_precisions
from rcaf_monai.training import precision_validation
from tests.support import (
    get_held_out_exams,
    read_json,
    read_run_manifest,
    read_table,
    train_classifier,
    write_table,
)

PRECISIONS = list_fast_precisions(torch.device("cpu"))
pytestmark = pytest.mark.skipif(not PRECISIONS, reason="this CPU has neither bfloat16 nor AVX2")
QUICK = {"precision": "auto", "device_name": "cpu", "stage1_epochs": 2, "stage2_epochs": 1}


@pytest.fixture(scope="module")
def unmarked_manifest(tiny_run, tmp_path_factory):
    """The phantom without its synthetic marks, since only real frames are checked."""
    directory, rows = (
        tmp_path_factory.mktemp("unmarked"),
        read_run_manifest(tiny_run).drop(columns="synthetic"),
    )
    for index, path in rows["image"].items():
        Image.fromarray(np.asarray(Image.open(path))).save(copy := directory / f"{index}.png")
        rows.at[index, "image"] = str(copy)
    return write_table(rows, directory / "manifest.csv")


@pytest.mark.parametrize(
    ("probability_limit", "auc_limit", "passes"), [(1, 1, True), (0, 1, False), (1, -1, False)]
)
@pytest.mark.extended
def test_a_precision_is_used_only_within_both_limits_and_gives_the_test_figures(
    unmarked_manifest, tmp_path, monkeypatch, probability_limit, auc_limit, passes
):
    monkeypatch.setattr(precision_validation, "MAX_PROBABILITY_CHANGE", probability_limit)
    monkeypatch.setattr(precision_validation, "MAX_AUC_CHANGE", auc_limit)
    run = train_classifier(tmp_path, dataset_dir=unmarked_manifest, **QUICK)
    checks = read_json(run / "bundle/configs/metadata.json")["rcaf"]["precision_checks"]
    assert list(checks) == PRECISIONS and all(check["probability"] > 0 for check in checks.values())
    predictor = Predictor.load(run, device="cpu", score_uninformative=True)
    exact = Predictor.load(run, device="cpu", precision="float32", score_uninformative=True)
    assert predictor.runner.precision == (PRECISIONS[0] if passes else "float32")
    reported = read_table(run / "predictions.csv").set_index("patient_id")["probability"]
    for patient, rows in get_held_out_exams(run).items():
        result = predictor.predict(list(rows["image"]), list(rows["mask"]))
        assert result.probability == pytest.approx(reported[patient], abs=1e-6)
        assert (result.logit == exact.predict(list(rows["image"]), list(rows["mask"])).logit) != passes


def test_int8_that_was_checked_without_bfloat16_never_uses_it(tiny_run, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: True)
    network, cpu = Predictor.load(tiny_run).bundle.build_network(), torch.device("cpu")
    frames = torch.rand((2, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    runners = [EnsembleRunner(network, cpu, name, {}, ["int8"]) for name in ("int8", "float32")]
    assert torch.equal(*(runner.encode(frames).maps[0] for runner in runners))
    assert EnsembleRunner(network, cpu, "int8", {}, ["int8", "bfloat16"]).dtype == torch.bfloat16


@pytest.mark.slow
def test_a_phantom_bundle_computes_in_float32(tmp_path):
    run = train_classifier(tmp_path, **QUICK)
    rows = next(iter(get_held_out_exams(run).values()))
    automatic, exact = (
        Predictor.load(run, device="cpu", precision=name, refuse=False).predict(
            list(rows["image"]), list(rows["mask"])
        )
        for name in ("auto", "float32")
    )
    assert automatic.logit == exact.logit
    assert read_json(run / "bundle/configs/metadata.json")["rcaf"]["precision_checks"] == {}
