from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from rcaf_monai import Predictor
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.inference.shift_monitor import ShiftMonitor
from rcaf_monai.workflows.recipe import run_config
from tests.release.outputs import FIXTURES
from tests.support import read_json, read_table

pytestmark = pytest.mark.slow
WARNING = "The thresholds and probabilities cannot be trusted"


def write_cohort(directory, seed, gamma=1.0):
    manifest = write_phantom(directory, patients=34, seed=seed, mean_frames=1, size=128)
    for name in read_table(manifest)["image"] if gamma != 1 else ():
        with Image.open(directory / name) as image:
            pixels = np.asarray(image)
        Image.fromarray((255 * (pixels / 255) ** gamma).astype(np.uint8)).save(directory / name)
    return manifest


def add_exams(predictor, exams):
    monitor = ShiftMonitor()
    for exam in exams:
        monitor.add_exam(exam, predictor.predict_exam(exam).mean_features)
    return monitor


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A stored bundle, with a reference from a phantom cohort."""
    directory, predictor = tmp_path_factory.mktemp("shift"), Predictor.load(FIXTURES / "rcaf", refuse=False)
    reference = add_exams(predictor, open_cohort(write_cohort(directory / "data", 0)).exams).fit_reference()
    replace(predictor.bundle, shift_reference=reference).save(directory / "bundle")
    return directory / "bundle"


@pytest.fixture(scope="module")
def shifted_cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("shifted"), 1, gamma=0.8)


def run_evaluate(data, bundle, output_directory):
    run_config(
        "evaluate", dataset_dir=data, bundle=bundle, output_dir=output_directory, resamples=20, figures=False
    )
    return read_json(output_directory / "metrics.json"), (output_directory / "report.html").read_text("utf-8")


def test_evaluate_reports_a_shift_first(bundle, shifted_cohort, tmp_path, capsys):
    metrics, page = run_evaluate(shifted_cohort, bundle, tmp_path)
    assert next(iter(metrics)) == "shift" and metrics["shift"]["status"] == "shifted"
    assert page.index(WARNING) < page.index("<table")
    assert WARNING in capsys.readouterr().err


def test_evaluate_reports_no_shift_for_the_same_source(bundle, tmp_path, capsys):
    metrics, page = run_evaluate(write_cohort(tmp_path / "data", 1), bundle, tmp_path / "out")
    assert (metrics["shift"]["status"], metrics["shift"]["patients"]) == ("not_detected", 34)
    assert "No shift" in page and WARNING not in page + capsys.readouterr().err


def test_predict_reports_a_shift_without_labels(bundle, shifted_cohort, tmp_path, capsys):
    unlabelled = shifted_cohort.with_name("unlabelled.csv")
    read_table(shifted_cohort)[["patient_id", "image", "mask"]].to_csv(unlabelled, index=False)
    run_config("inference", dataset_dir=unlabelled, bundle=bundle, output_dir=tmp_path)
    assert read_json(tmp_path / "shift.json")["status"] == "shifted"
    assert WARNING in capsys.readouterr().err


def test_bundle_without_a_reference_is_reported_as_untested(shifted_cohort, tmp_path):
    metrics, page = run_evaluate(shifted_cohort, FIXTURES / "rcaf", tmp_path)
    assert metrics["shift"]["status"] == "no_reference" and "Shift was not tested" in page


def test_trained_reference_has_the_features_that_predict_computes(tiny_run):
    exams = open_cohort(tiny_run / "manifest.csv").select_split("development")
    expected = add_exams(Predictor.load(tiny_run, refuse=False), exams).fit_reference()
    stored = ClassifierBundle.load(tiny_run).shift_reference
    assert stored.center == pytest.approx(expected.center, abs=1e-5)
    assert stored.class_variances == pytest.approx(expected.class_variances, rel=1e-2)
    assert read_json(tiny_run / "metrics.json")["shift"]["status"] == "too_few_patients"
