import numpy as np
import pytest

from rcaf_monai.workflows.recipe import run_config
from tests.release.outputs import FIXTURES
from tests.support import read_json, read_run_manifest, read_table, train_classifier, write_table


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_a_cohort_with_levels_gets_the_clinical_comparison(tmp_path, command):
    rows, run = read_run_manifest(FIXTURES / "run"), tmp_path / "run"
    numbers = rows["patient_id"].str[1:].astype(int)
    rows = rows.assign(tirads=np.array(["TR3", "TR4", "TR5"])[numbers % 3], diameter_mm=20, age=30 + numbers)
    settings = {"dataset_dir": write_table(rows, tmp_path / "cohort.csv"), "clinical": "age", "resamples": 20}
    if command == "train":
        train_classifier(run, audit=False, stage2_epochs=0, **settings)
    else:
        run_config("evaluate", bundle=FIXTURES / "run/bundle", output_dir=run, **settings)

    metrics, page = read_json(run / "metrics.json"), (run / "report.html").read_text("utf-8")
    for split, exams in read_table(run / "predictions.csv").groupby("split"):
        clinical = metrics["clinical"][split]
        strategies = clinical["biopsy"]["strategies"]
        assert (clinical["score"], clinical["variables"]) == ("ACR TI-RADS", ["age"])
        assert strategies["score"]["biopsies"] == (exams["patient_id"].str[1:].astype(int) % 3 > 0).sum()
        assert (
            strategies["model"]["sensitivity"] == metrics[split]["thresholds"]["sensitivity"]["sensitivity"]
        )
    assert "Clinical comparison" in page
    baselines = [value for split in metrics["clinical"].values() for value in split["added_value"].values()]
    assert ("only fitted noise" in page) == any(
        value["roc_auc_without"]["value"] < 0.5 for value in baselines
    )
    assert "P000" not in page
