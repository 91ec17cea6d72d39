"""Helpers of the end-to-end tests."""

import json
from pathlib import Path

import pandas as pd

TINY = Path(__file__).with_name("tiny.yaml")


def train_classifier(output_directory, overlays=(), **settings):
    from rcaf_monai.workflows.recipe import run_config

    run_config("train", [TINY, *overlays], output_dir=output_directory, **settings)
    return output_directory


def read_table(path):
    return pd.read_csv(path, dtype={"patient_id": str, "exam_id": str, "lesion_id": str})


def read_run_manifest(run):
    """A run's saved manifest, with absolute paths, so that a changed copy can be saved anywhere."""
    rows = read_table(run / "manifest.csv").drop(columns="parenchyma", errors="ignore")
    return rows.assign(**{name: [str(run / path) for path in rows[name]] for name in ("image", "mask")})


def write_table(rows, path):
    rows.to_csv(path, index=False)
    return path


def get_held_out_exams(run):
    """The rows of each test patient."""
    rows = read_run_manifest(run)
    return dict(list(rows[rows["split"] == "test"].groupby("patient_id")))


def read_json(path):
    return json.loads(path.read_text())


def load_weights(run):
    import torch

    return torch.load(run / "bundle/models/model.pt", weights_only=True)


def read_tree(directory):
    """The content of every file under a directory, by relative path."""
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}
