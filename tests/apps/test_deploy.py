import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pydicom
import pytest

from rcaf_monai import Predictor
from rcaf_monai.workflows.dicom_studies import group_studies, report_study
from tests.dicom_studies import build_study_tags, find_validator_errors, read_report, write_study
from tests.support import read_json

pytestmark = pytest.mark.xdist_group("deploy")


def run_command(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600)


@pytest.fixture(scope="module")
def predictor(checkout, steep_bundle):
    return Predictor.load(steep_bundle, precision="float32")


@pytest.fixture(scope="module")
def deployed(deploy_python, steep_bundle, predictor, tmp_path_factory):
    """Three patients, among the results of an earlier run: each one's files, and the new results."""
    directory = tmp_path_factory.mktemp("deploy")
    studies = {
        "007": write_study(
            directory / "in/a",
            build_study_tags("007", "Müller^Zoë", SpecificCharacterSet="ISO_IR 100"),
            clip=30,
        ),
        "7": write_study(directory / "in", build_study_tags("7", "Roe^Bea"), label=0, seed=2, stills=3),
        "8": write_study(
            directory / "in", build_study_tags("8", "Poe^Cy", BodyPartExamined="BREAST"), seed=3
        ),
    }
    report_study(predictor, group_studies(studies["7"]).studies[0], directory / "in")
    (directory / "in/notes.txt").write_text("not DICOM")
    options = "-i", "in", "-o", "out", "-m", steep_bundle, "--demo", "--precision", "float32"
    process = run_command(deploy_python, "-m", "rcaf_deploy", *options, cwd=directory)
    assert process.returncode == 0, process.stderr
    assert "notes.txt" in process.stderr and "it is a result of rcaf-monai" in process.stderr
    assert sorted(path.name for path in directory.iterdir()) == ["in", "out"]
    return studies, sorted(directory.glob("out/*/*"))


def select_results(patient_id, results, kind):
    return [
        path
        for path in results
        if path.name.startswith(kind) and pydicom.dcmread(path).PatientID == patient_id
    ]


@pytest.mark.parametrize("patient_id", ["007", "7"])
def test_each_study_gets_the_predictors_probability_from_all_its_series(deployed, predictor, patient_id):
    studies, results = deployed
    expected, sources = (
        predictor.predict(studies[patient_id]),
        [pydicom.dcmread(path) for path in studies[patient_id]],
    )
    (path,) = select_results(patient_id, results, "report")
    report, exam = read_report(path)
    assert exam["Probability of cancer"] == [pytest.approx(expected.probability, abs=1e-4)]
    assert np.ptp([predictor.predict([path]).probability for path in studies[patient_id][:2]]) > 1e-3
    assert (report.StudyInstanceUID, report.PatientName) == (
        sources[0].StudyInstanceUID,
        sources[0].PatientName,
    )
    evidence = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    assert [series.SeriesInstanceUID for series in evidence] == [
        source.SeriesInstanceUID for source in sources
    ]
    overlays = [pydicom.dcmread(path) for path in select_results(patient_id, results, "overlay")]
    assert len(overlays) == len(expected.frames)
    referenced_uids = {overlay.SourceImageSequence[0].ReferencedSOPInstanceUID for overlay in overlays}
    assert referenced_uids == {source.SOPInstanceUID for source in sources}


def test_a_study_that_cannot_be_scored_gets_a_report_and_a_summary(deployed):
    path, summary_path = select_results("8", deployed[1], "")
    assert summary_path.name.startswith("summary")
    _, exam = read_report(path)
    assert "Probability of cancer" not in exam and any("BREAST" in comment for comment in exam["Comment"])


def test_every_result_passes_dciodvfy(deployed):
    assert len(deployed[1]) > 6
    assert {path.name: errors for path in deployed[1] if (errors := find_validator_errors(path))} == {}


def test_a_phantom_bundle_is_refused_at_start_up(deploy_python, steep_bundle, tmp_path):
    write_study(tmp_path / "input", build_study_tags("1", "A^B"), stills=1)
    process = run_command(deploy_python, "-m", "rcaf_deploy", "-m", steep_bundle, cwd=tmp_path)
    assert process.returncode == 1 and "add --demo" in process.stderr and "Traceback" not in process.stderr
    assert not (tmp_path / "output").exists()


def test_the_operator_and_the_bundle_work_among_stock_operators(
    deploy_python, steep_bundle, predictor, tmp_path
):
    expected = predictor.predict(
        write_study(tmp_path / "in", build_study_tags("1", "A^B"), stills=3)
    ).probability
    script = Path(__file__).with_name("third_party_app.py")
    process = run_command(deploy_python, script, "in", steep_bundle, "out", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    assert read_json(tmp_path / "out/ours.json")[0]["probability"] == pytest.approx(expected, abs=1e-4)
    assert read_json(tmp_path / "out/stock.json") == [pytest.approx(expected, abs=1e-4)]


def test_model_defaults_to_the_variable_then_a_local_bundle_then_the_shipped_model(
    deploy_python, steep_bundle, tmp_path
):
    script = """
        import os, sys
        from rcaf_deploy.app import find_default_model
        os.environ.pop("HOLOSCAN_MODEL_PATH", None)
        os.mkdir("models")
        print(find_default_model())
        os.symlink(sys.argv[1], "models/own")
        print(find_default_model())
        os.environ["HOLOSCAN_MODEL_PATH"] = "missing"
        print(find_default_model())
    """
    process = run_command(deploy_python, "-c", textwrap.dedent(script), steep_bundle, cwd=tmp_path)
    assert process.stdout.split() == ["thyroid-tn3k", "models", "missing"], process.stderr
