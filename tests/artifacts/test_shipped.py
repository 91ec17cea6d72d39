"""The shipped model, by its name."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rcaf_monai import InputError, read_frames
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.artifacts.bundle_files import find_bundle_root
from rcaf_monai.artifacts.shipped import PACKED_DIRECTORY
from rcaf_monai.cli import main
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.files import SHIPPED_MODEL
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.inference.predictor import Predictor
from tests.support import read_json, read_table


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(SHIPPED_MODEL)


def test_package_holds_under_15_megabytes_and_no_pickle():
    files = [path for path in PACKED_DIRECTORY.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 15e6
    assert {path.suffix for path in files} == {"", ".conf", ".json", ".md", ".safetensors"}


def test_model_card_states_the_stored_thresholds():
    card = (PACKED_DIRECTORY / "docs/README.md").read_text("utf-8")
    metadata = read_json(PACKED_DIRECTORY / "configs/metadata.json")["rcaf"]
    for rule in metadata["rule"], metadata["given_mask_rule"]:
        assert f"{rule['thresholds']['sensitivity']:.4f}" in card


def test_existing_path_wins_over_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(SHIPPED_MODEL).mkdir()
    assert find_bundle_root(SHIPPED_MODEL) == tmp_path / SHIPPED_MODEL
    with pytest.raises(InputError, match="not a trained rcaf-monai bundle"):
        ClassifierBundle.load(SHIPPED_MODEL)


@pytest.mark.network
@pytest.mark.slow
def test_real_frames_are_segmented_and_scored_with_either_calibration(predictor, real_data):
    scores = []
    for path in sorted(real_data.glob("tn3k-sample/*-image/*.jpg")):
        mask = np.asarray(Image.open(str(path).replace("-image", "-mask")).convert("L")) > 127
        bare, given = predictor.predict([path]), predictor.predict([path], [mask])
        assert (bare.mask_source, given.mask_source) == ("predicted", "expert")
        assert bare.thresholds != given.thresholds
        assert given.probability == predictor.bundle.metadata.given_mask_rule.compute_probability(given.logit)
        scores.append(compute_dice(bare.frames[0].mask, mask))
    assert len(scores) == 6
    assert np.median(scores) > 0.8


@pytest.mark.network
@pytest.mark.slow
def test_noise_gets_no_probability(predictor):
    assert (
        predictor.predict(
            [np.random.default_rng(0).integers(256, size=(300, 400), dtype=np.uint8)]
        ).probability
        is None
    )


@pytest.mark.network
@pytest.mark.slow
def test_exported_copy_predicts_without_the_hub_or_its_cache(tmp_path):
    image = tmp_path / "image.png"
    Image.fromarray(simulate_frames(label=1, seed=0)[0].frame.pixels).save(image)
    expected = Predictor.load(SHIPPED_MODEL, refuse=False).predict(read_frames(image))
    main(["export", SHIPPED_MODEL, f"--output_dir={tmp_path}/model"])
    command = [sys.executable, "-m", "rcaf_monai", "predict", image, "--bundle=model", "--refuse=False"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    environment |= {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    row = read_table(tmp_path / "runs/predict/predictions.csv").iloc[0]
    assert row["probability"] == pytest.approx(expected.probability, abs=1e-4)
