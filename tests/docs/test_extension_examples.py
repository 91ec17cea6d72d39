"""Save the files that docs/code.md shows, and use them as it says."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from rcaf_monai import cli
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources import layouts
from rcaf_monai.networks.plus import PlusHead
from tests.release.outputs import FIXTURES
from tests.support import TINY, load_weights, read_table

PAGE = (Path(__file__).resolve().parents[2] / "docs/code.md").read_text("utf-8")
NAMED_BLOCK = re.compile(r"^```\w+\n# (\w+\.(?:py|yaml))\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def example_files(tmp_path, monkeypatch):
    for name, source in NAMED_BLOCK.findall(PAGE):
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def run_documented_training(overlay_name, *options):
    """Run the page's command for an overlay, on the tiny phantom cohort in place of DATA."""
    (command,) = re.findall(rf"^PYTHONPATH=\. rcaf (.*{overlay_name}.*)$", PAGE, re.MULTILINE)
    arguments = [word for word in shlex.split(command) if word != "DATA"]
    overlay_index = arguments.index("--config") + 1
    arguments[overlay_index] = f"{TINY},{arguments[overlay_index]}"
    cli.main([*arguments, *options])
    return Path("RUN")


@pytest.mark.slow
def test_encoder_example_is_trained_and_exported():
    weights = load_weights(run_documented_training("small_encoder.yaml"))
    assert weights["trunk.layers.0.weight"].shape == (16, 3, 5, 5)
    assert not weights["members.0.net.0.weight"].equal(weights["members.1.net.0.weight"])


@pytest.mark.slow
def test_estimator_example_is_fitted_for_each_fold_and_reported():
    options = "--dinov2::depth 2 --dinov2::width 12 --dinov2::heads 2 --image_size 64"
    options += " --trunk::crop_blocks [1,2] --trunk::frame_blocks [1]"
    run = run_documented_training("logistic_estimator.yaml", *options.split())
    weights = load_weights(run)
    assert not weights["members.0.myfc.weight"].equal(weights["members.1.myfc.weight"])
    assert "logistic regression on standardised features" in (run / "report.html").read_text()


def test_estimator_example_gives_the_logits_of_scikit_learn():
    inputs, labels = np.random.default_rng(0).normal(5, 3, (40, 6)), np.arange(40) % 3 == 0
    split = SimpleNamespace(training=[SimpleNamespace(label=label) for label in labels])
    features = SimpleNamespace(compute_exam_means=lambda exams: torch.tensor(inputs))
    estimator = import_module("logistic_estimator").LogisticEstimator(lambda: PlusHead([2], 3), penalty=0.5)
    logits = estimator.fit(split, features, None, 0).model.myfc(torch.tensor(inputs).float())
    reference = make_pipeline(StandardScaler(), LogisticRegression(C=1 / 3)).fit(inputs, labels)
    np.testing.assert_allclose(logits.detach()[:, 0], reference.decision_function(inputs), atol=1e-5)


def test_layout_example_reads_the_same_exams_as_a_manifest(tmp_path, monkeypatch):
    manifest = FIXTURES / "inputs/exams.csv"
    for row in read_table(manifest).itertuples():
        directory = tmp_path / "cohort" / row.patient_id
        for name, path in (("scans", row.image), ("nodules", row.mask)):
            (directory / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(manifest.parent / path, directory / name)
        (directory / "diagnosis.txt").write_text(f"{row.label}\n")
    monkeypatch.setattr(
        layouts, "LAYOUTS", [*layouts.LAYOUTS, import_module("patient_layout").PatientLayout()]
    )

    actual, expected = (
        [(exam.patient_id, exam.label, [sample.digest for sample in exam.samples]) for exam in cohort.exams]
        for cohort in (open_cohort(tmp_path / "cohort"), open_cohort(manifest))
    )
    assert actual == expected
    assert len(actual) == 6
