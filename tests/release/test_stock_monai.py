"""What release 0.1.0 stored gives the same results through MONAI's own bundle tools."""

import os
import subprocess
import sys
from pathlib import Path

import monai.bundle
import pytest
import torch

import rcaf_monai
from tests.release.outputs import (
    EXPECTED,
    FIXTURES,
    assert_mask_matches,
    assert_outputs_match,
    assert_values_match,
    read_exam_result,
    read_json,
    read_mask,
    read_table,
)

INPUTS = FIXTURES / "inputs"
CONFIG_FILES = {"predict": "configs/inference.json", "evaluate": "configs/evaluate.json"}


def run_in_subprocess(**options):
    """Run `python -m monai.bundle run` in a new interpreter, which has imported no module of the package."""
    arguments = [text for key, value in options.items() for text in (f"--{key}", str(value))]
    environment = os.environ | {"PYTHONPATH": str(Path(rcaf_monai.__file__).parents[1])}
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *arguments], check=True, env=environment)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "bundle", "run_bundle"),
    [
        ("predict", "rcaf", monai.bundle.run),
        ("predict", "plus", monai.bundle.run),
        ("predict", "predicted_masks", run_in_subprocess),
        ("evaluate", "rcaf", monai.bundle.run),
        ("evaluate", "plus", monai.bundle.run),
        ("evaluate", "predicted_masks", monai.bundle.run),
    ],
)
def test_classifier_config_writes_the_released_outputs(command, bundle, run_bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES / bundle)
    options = {"dataset_dir": str(INPUTS / "exams.csv"), "output_dir": str(tmp_path)}
    if command == "evaluate":
        options["resamples"] = 50
    run_bundle(config_file=CONFIG_FILES[command], **options)
    assert_outputs_match(tmp_path, f"{command}_{bundle}")


@pytest.mark.parametrize(
    ("bundle", "case"),
    [("segmenter", "segment_segmenter"), ("predicted_masks/segmenter", "segment_predicted_masks")],
)
def test_segmenter_config_writes_the_released_masks(bundle, case, tmp_path):
    monai.bundle.run(
        config_file=str(FIXTURES / bundle / "configs/inference.json"),
        bundle_root=str(FIXTURES / bundle),
        dataset_dir=str(INPUTS / "images"),
        output_dir=str(tmp_path),
    )
    for image in map(Path, read_table(INPUTS / "exams.csv")["image"]):
        expected_path = EXPECTED / case / f"masks/{image.stem}.png"
        assert_mask_matches(read_mask(tmp_path / f"{image.name}-mask.png"), expected_path)


@pytest.mark.parametrize(
    ("bundle", "mask_directory"),
    [
        ("rcaf", INPUTS / "masks"),
        ("plus", INPUTS / "masks"),
        ("predicted_masks", EXPECTED / "segment_predicted_masks/masks"),
    ],
    ids=["rcaf", "plus", "predicted_masks"],
)
def test_loaded_network_returns_the_released_probability(bundle, mask_directory):
    network = monai.bundle.load(bundle, bundle_dir=FIXTURES, device="cpu").eval()
    parser = monai.bundle.ConfigParser(read_json(FIXTURES / bundle / "configs/inference.json"))
    names = ["002_1.png", "002_2.png", "002_3.png"]
    exam = {
        "image": [rcaf_monai.read_frames(INPUTS / "images" / name)[0].pixels for name in names],
        "mask": [read_mask(mask_directory / name) for name in names],
    }
    with torch.no_grad():
        probability = network(parser.get_parsed_content("preprocessing")(exam)["image"][None]).item()
    assert_values_match(probability, read_exam_result(f"predict_{bundle}", "002")["probability"])
