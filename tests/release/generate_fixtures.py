"""Write fixtures/ and expected/ with the code of commit 79d2a8a, whose module paths this script imports."""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from PIL import Image

from rcaf_monai import Predictor, read_frames
from rcaf_monai.cli import main
from rcaf_monai.data.phantom import simulate_frames, simulate_sweep
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.forest import SubtypeModel
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.workflows.dicom_studies import report_study, sort_studies
from tests.dicom_studies import SIZE, patient, write_scan

RELEASE_DIRECTORY = Path(__file__).resolve().parent
DINOV2 = "rcaf_monai.networks.dinov2.Dinov2"
COMMON = {"encoder_weights": "random", "resamples": 50, "device_name": "cpu", "precision": "float32"}
SEGMENTER = COMMON | {
    "encoder": {"_target_": DINOV2, "depth": 2, "width": 16, "heads": 2},
    "network_def::width": 48,
    "frozen_blocks": 0,
    "image_size": 112,
    "steps": 400,
    "encoder_lr": 1e-3,
    "decoder_lr": 3e-3,
}
RCAF = COMMON | {
    "encoder": {"_target_": "rcaf_monai.networks.encoder.resnet", "layers": [1] * 4, "planes": [4] * 4},
    "width": 16,
    "image_size": 64,
    "folds": 2,
    "stage1_epochs": 12,
    "stage2_epochs": 3,
    "stage1_lr": 0.01,
    "stage2_lr": 0.002,
    "encoder_lr": 0.001,
    "patience": 0,
    "views": 1,
    "audit": False,
    "phantom": {"patients": 240, "mean_frames": 1.5, "seed": 1, "size": SIZE},
}
PLUS = COMMON | {key: RCAF[key] for key in ("encoder", "folds", "audit", "phantom")}
PLUS |= {"dinov2": {"_target_": DINOV2, "width": 8, "heads": 1}, "image_size": 112}
SMALL_COHORT = {"patients": 40, "mean_frames": 1.2, "seed": 3, "size": SIZE, "malignant_share": 0.5}
RUN = RCAF | {"phantom": SMALL_COHORT, "validation_fraction": 0.25, "subgroups": ["sex"]}
SUBTYPE = {"trees": 20, "repeats": 0, "resamples": 50, "workers": 1}
SUBTYPE["phantom"] = {"patients": 150, "seed": 2, "malignant_share": 1.0, "mean_frames": 1.5, "size": SIZE}


def train_fixture(name, command, settings, overlays=(), files=None):
    """Train a run, and copy its `files` (all but the report for "*", its bundle for None) to `name`."""
    run_directory, overlay_path = Path("../training") / name, Path(f"../{name}.yaml")
    overlay_path.write_text(yaml.safe_dump(settings))
    config = ",".join([*overlays, str(overlay_path)])
    main([command, "--config", config, "--output_dir", str(run_directory)])
    if files is None:
        shutil.copytree(run_directory / "bundle", name)
    elif files == "*":
        shutil.copytree(run_directory, name, ignore=shutil.ignore_patterns("report.html"))
    else:
        Path(name).mkdir()
        for file_name in files:
            shutil.copy(run_directory / file_name, name)


def write_inputs():
    """Write six labelled exams, one of them a DICOM still, and a directory of two DICOM studies."""
    for name in ("images", "masks"):
        Path("inputs", name).mkdir(parents=True)
    rows = []
    for index, frame_count in enumerate([2, 3, 1, 1, 1, 1]):
        patient_id, label = f"00{index + 1}", index % 2
        stills = simulate_frames(label=label, seed=100 + index, frames=frame_count, size=SIZE)
        for frame_index, still in enumerate(stills):
            stem, is_dicom = f"{patient_id}_{frame_index + 1}", patient_id == "006"
            image, mask = f"images/{stem}.{'dcm' if is_dicom else 'png'}", f"masks/{stem}.png"
            if is_dicom:
                write_scan(Path("inputs", image), [still], patient(patient_id, "Phantom"))
            else:
                Image.fromarray(still.frame.pixels).save(Path("inputs", image))
            Image.fromarray(still.mask).save(Path("inputs", mask))
            rows.append(
                {
                    "patient_id": patient_id,
                    "image": image,
                    "mask": mask,
                    "label": ("benign", "malignant")[label],
                    "spacing_mm": None if is_dicom else still.frame.spacing[0],
                    "view": ("transverse", "longitudinal")[frame_index % 2],
                }
            )
    pd.DataFrame(rows).to_csv("inputs/exams.csv", index=False)
    studies = {
        "still": simulate_frames(label=1, seed=110, frames=1, size=SIZE),
        "clip": simulate_sweep(label=0, seed=111, frames=5, on_nodule=0.8, size=SIZE),
    }
    for number, (name, frames) in enumerate(studies.items(), 1):
        tags = patient(name, "Phantom", StudyInstanceUID=f"2.25.{number}")
        write_scan(Path(f"inputs/dicom/{name}.dcm"), frames, tags)


def write_structured_report():
    """Write what the Deploy app writes for the DICOM still."""
    study = sort_studies([Path("inputs/dicom/still.dcm")]).studies[0]
    shutil.copy(
        report_study(Predictor.load("predicted_masks"), study, Path("../deploy"))["report"], "report.dcm"
    )


def write_python_results(path):
    """Write the results of the documented Python calls on exam 001."""
    images, masks = ([f"inputs/{kind}/001_{number}.png" for number in (1, 2)] for kind in ("images", "masks"))
    pixels, mask = read_frames(images[0])[0].pixels, np.asarray(Image.open(masks[0]))
    spacing, model = pd.read_csv("inputs/exams.csv")["spacing_mm"][0], SubtypeModel.load("subtype")
    results = {
        "spacing_mm": spacing,
        "unrefined_features": measure(
            pixels, mask, (0.06, 0.06), settings=FeatureSettings(refine=False)
        ).values,
        "refined_features": measure(pixels, mask, (0.06, 0.06)).values,
        "votes": model.votes(measure(pixels, mask, (spacing, spacing), settings=model.settings).values),
    }
    path.write_text(json.dumps(results, indent=2) + "\n")


def write_expected_outputs(directory):
    """Run commands.yaml, without keeping the pages and run records."""
    for name, arguments in yaml.safe_load((RELEASE_DIRECTORY / "commands.yaml").read_text()).items():
        main([*arguments.split(), "--output_dir", str(directory / name)])
    for path in [*directory.rglob("*.html"), *directory.rglob("run.json")]:
        path.unlink()
    write_python_results(directory / "python.json")


def generate_fixtures(root):
    """Generate everything under `root`, make the recorded paths relative, and copy it beside this script."""
    (root / "fixtures").mkdir()
    with chdir(root / "fixtures"):
        train_fixture("rcaf", "train", RCAF)
        train_fixture("plus", "train", PLUS, ["plus"])
        train_fixture("predicted_masks", "train", RCAF | {"masks": "predicted", "segmenter": SEGMENTER})
        phantom = {"patients": 60, "mean_frames": 2, "seed": 3, "size": SIZE}
        train_fixture("segmenter", "train_segmenter", SEGMENTER | {"phantom": phantom})
        train_fixture(
            "subtype", "subtype", SUBTYPE, files=["subtype_model.skops", "metrics.json", "run.json"]
        )
        train_fixture("run", "train", RUN | {"audit": True}, ["no_gate"], files="*")
        tables = ["predictions.csv", "metrics.json", "run.json"]
        train_fixture("baseline_run", "train", RUN, ["lesion_only"], files=tables)
        write_inputs()
        write_structured_report()
        write_expected_outputs(root / "expected")
    for name in ("fixtures", "expected"):
        for path in [*(root / name).rglob("*.json"), *(root / name).rglob("*.csv")]:
            content = path.read_bytes()
            for prefix in ("fixtures/../training", "training", "fixtures"):
                content = content.replace(f"{root}/{prefix}/".encode(), b"")
            path.write_bytes(content)
        shutil.rmtree(RELEASE_DIRECTORY / name, ignore_errors=True)
        shutil.copytree(root / name, RELEASE_DIRECTORY / name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        generate_fixtures(Path(temporary_directory).resolve())
