import numpy as np
import pytest
import torch

from tests.support import (
    load_weights,
    read_json,
    read_run_manifest,
    read_table,
    train_classifier,
    write_table,
)

pytestmark = pytest.mark.slow
SETTINGS = {"stage2_epochs": 0, "stage1_epochs": 2, "views": 0, "resamples": 20}


@pytest.fixture(scope="module")
def rows(tiny_run):
    """All patients are development patients, and two sites alternate within each class."""
    rows = read_run_manifest(tiny_run).drop(columns=["split", "fold", "subtype"])
    patients = rows.sort_values("label")["patient_id"].unique()
    sites = dict(zip(patients, np.resize(["North", "<South>"], len(patients)), strict=True))
    return rows.assign(Site=rows["patient_id"].map(sites))


def train_on_rows(rows, directory, **settings):
    data = write_table(rows, directory / "cohort.csv")
    return train_classifier(directory / "run", dataset_dir=data, test_fraction=0, **SETTINGS | settings)


@pytest.fixture(scope="module")
def run(rows, tmp_path_factory):
    return train_on_rows(rows, tmp_path_factory.mktemp("sites"))


def test_site_column_adds_leave_one_site_out_results(run):
    metrics, page = read_json(run / "metrics.json"), (run / "report.html").read_text("utf-8")
    validation = metrics["leave_one_site_out"]
    assert validation["column"] == "site" and set(validation["sites"]) == {"North", "<South>"}
    assert all(site["bundle_sensitivity"]["value"] >= 0.9 for site in validation["sites"].values())
    assert metrics["rule"]["thresholds"]["sensitivity"] <= validation["pooled_threshold"]
    assert "Leave one site out" in page and "&lt;South&gt;" in page
    assert set(read_table(run / "manifest.csv")["site"]) == {"North", "<South>"}
    assert not (run / "checkpoints").exists()
    assert not any(b"North" in path.read_bytes() for path in (run / "bundle").rglob("*.[jm][sd]*"))


def test_site_logits_are_independent_of_the_labels_of_their_site(rows, run, tmp_path):
    swapped = rows["label"].map({"benign": "malignant", "malignant": "benign"})
    changed_rows = rows.assign(label=swapped.where(rows["Site"] == "North", rows["label"]))
    changed = train_on_rows(changed_rows, tmp_path)
    before, after = (
        read_table(r / "predictions.csv").set_index("site")["site_logit"] for r in (run, changed)
    )
    assert list(after["North"]) == pytest.approx(list(before["North"]), abs=1e-5)
    assert list(after["<South>"]) != pytest.approx(list(before["<South>"]), abs=1e-3)


def test_site_validation_does_not_change_the_model(rows, run, tmp_path):
    plain = train_on_rows(rows, tmp_path, site_validation=False)
    assert "leave_one_site_out" not in read_json(plain / "metrics.json")
    torch.testing.assert_close(load_weights(plain), load_weights(run), rtol=0, atol=0)
