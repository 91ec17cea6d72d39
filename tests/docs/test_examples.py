"""Execute every Python example of README.md and docs/, in a directory that holds the files it names."""

import ast
import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import highdicom
import monai.bundle
import pytest
import torch

from rcaf_monai import read_frames
from tests.release.outputs import (
    EXPECTED,
    FIXTURES,
    assert_mask_matches,
    assert_values_match,
    read_exam_result,
    read_json,
    read_mask,
    read_table,
)

ROOT = Path(__file__).resolve().parents[2]
PYTHON_BLOCK = re.compile(r"^ *```(?:python|py)\b[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
PYTHON_RESULTS = read_json(EXPECTED / "python.json")
EXAMPLE_FILES = {
    "runs/first/bundle": "rcaf",
    "runs/automatic/bundle": "predicted_masks",
    "runs/segmenter/bundle": "segmenter",
    "runs/subtype": "subtype",
    "a.png": "inputs/images/001_1.png",
    "b.png": "inputs/images/001_2.png",
    "a_mask.png": "inputs/masks/001_1.png",
    "b_mask.png": "inputs/masks/001_2.png",
    "frame.png": "inputs/images/003_1.png",
    "cohort": "inputs",
    "report.dcm": "report.dcm",
    "RUN": "predicted_masks",
    "DICOM": "inputs/dicom",
}
"""The fixture that is copied to each path that an example may open."""


def find_examples():
    """Return the source of each Python block, by page and 1-based position."""
    return {
        f"{page.name}-{number}": textwrap.dedent(source)
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
        for number, source in enumerate(PYTHON_BLOCK.findall(page.read_text("utf-8")), 1)
    }


def execute_example(name, source):
    """Return the variables of an example, with the value of a final expression under `_`, as in a REPL."""
    variables = {
        "__name__": "__main__",
        "monai": monai,
        "pixels": read_frames("a.png")[0].pixels,
        "mask": read_mask("a_mask.png"),
        "spacing": (PYTHON_RESULTS["spacing_mm"],) * 2,
    }
    module = ast.parse(source)
    if isinstance(last_statement := module.body[-1], ast.Expr):
        assignment = ast.Assign([ast.Name("_", ast.Store())], last_statement.value)
        module.body[-1] = ast.copy_location(assignment, last_statement)
    exec(compile(ast.fix_missing_locations(module), name, "exec"), variables)
    return variables


def check_prediction(variables, stdout):
    result, expected = variables["result"], read_exam_result("predict_rcaf", "001")
    keys = ("status", "probability", "decisions", "spread")
    assert_values_match({key: getattr(result, key) for key in keys}, {key: expected[key] for key in keys})
    assert_values_match(result.attention, [frame["attention"] for frame in expected["frames"]])
    assert f"ok {result.probability} " in stdout


def check_network(variables, stdout):
    parser = monai.bundle.ConfigParser(read_json(Path("runs/first/bundle/configs/inference.json")))
    exam = {
        "image": [read_frames(name)[0].pixels for name in ("a.png", "b.png")],
        "mask": [read_mask(name) for name in ("a_mask.png", "b_mask.png")],
    }
    network, image = variables["network"], parser.get_parsed_content("preprocessing")(exam)["image"]
    with torch.no_grad():
        probability = network.cpu()(image[None]).item()
    assert_values_match(probability, read_exam_result("predict_rcaf", "001")["probability"])


def check_mask(variables, stdout):
    assert_mask_matches(variables["mask"], EXPECTED / "segment_segmenter/masks/003_1.png")


def check_measurement(variables, stdout):
    assert_values_match(variables["result"].values, PYTHON_RESULTS["unrefined_features"])


def check_feature_tensor(variables, stdout):
    features, reasons = variables["_"]
    assert_values_match(features.tolist(), list(PYTHON_RESULTS["refined_features"].values())[:21])
    assert not reasons


def check_votes(variables, stdout):
    assert_values_match(variables["_"], PYTHON_RESULTS["votes"])


def check_structured_report(variables, stdout):
    (result_path,) = (EXPECTED / "predict_dicom/exams").glob("still*.json")
    printed_values = dict(line.rsplit(" ", 1) for line in stdout.splitlines())
    assert_values_match(float(printed_values["Probability of cancer"]), read_json(result_path)["probability"])


def check_dataframe_figure(variables, stdout):
    expected_rows = read_table(EXPECTED / "predict_rcaf/predictions.csv")
    (points,) = variables["axes"].collections
    assert_values_match(points.get_array().tolist(), expected_rows["probability"].dropna().tolist())
    assert Path("embeddings.png").read_bytes().startswith(b"\x89PNG")


VALUE_CHECKS = {
    "predict_exams(exams": check_dataframe_figure,
    'predictor.predict(["a.png", "b.png"]': check_prediction,
    'monai.bundle.load("bundle"': check_network,
    'Outliner.load("runs/segmenter/bundle")': check_mask,
    "FeatureSettings(refine=False)": check_measurement,
    "QuantitativeFeaturesd()": check_feature_tensor,
    "model.votes(": check_votes,
    'srread("report.dcm")': check_structured_report,
}
"""The check for each example that contains the key. Any other example must run without an exception."""

OPERATOR_EXAMPLES = {name: source for name, source in find_examples().items() if "# In compose():" in source}
"""Fragments of a Deploy `Application`, which need the SDK's own environment."""
EXAMPLES = {name: source for name, source in find_examples().items() if name not in OPERATOR_EXAMPLES}


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    for name, fixture_name in EXAMPLE_FILES.items():
        copy = shutil.copytree if (FIXTURES / fixture_name).is_dir() else shutil.copy
        copy(FIXTURES / fixture_name, tmp_path / name)
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs_and_gives_the_expected_values(name, capsys):
    variables = execute_example(name, EXAMPLES[name])
    stdout = capsys.readouterr().out
    for snippet, check_values in VALUE_CHECKS.items():
        if snippet in EXAMPLES[name]:
            check_values(variables, stdout)


@pytest.mark.parametrize("snippet", VALUE_CHECKS)
def test_value_check_applies_to_an_example(snippet):
    assert any(snippet in source for source in EXAMPLES.values())


OPERATOR_APPLICATION = """
{imports}
from functools import partial
from pathlib import Path

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application
from monai.deploy.operators import DICOMDataLoaderOperator

ThyroidRiskOperator = partial(ThyroidRiskOperator, demo=True)  # the bundle was trained on phantoms

class ExampleApplication(Application):
    def compose(self):
{body}

ExampleApplication([]).run()
"""


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("RCAF_TEST_APPS"), reason="needs .venv-deploy: run `make test-apps`")
@pytest.mark.usefixtures("example_directory")
@pytest.mark.parametrize("name", OPERATOR_EXAMPLES)
def test_operator_example_reports_the_expected_probabilities(name):
    imports, body = OPERATOR_EXAMPLES[name].split("# In compose():")
    Path("app.py").write_text(
        OPERATOR_APPLICATION.format(imports=imports, body=textwrap.indent(body, " " * 8))
    )
    subprocess.run([ROOT / ".venv-deploy/bin/python", "app.py"], check=True)
    probabilities = {}
    for report in map(highdicom.sr.srread, Path("RESULTS").glob("*/report-*.dcm")):
        measurements = report.content.get_image_measurement_groups()[0].get_measurements()
        values = {measurement.name.meaning: measurement.value for measurement in measurements}
        probabilities[report.PatientID] = values["Probability of cancer"]
    expected_rows = read_table(EXPECTED / "predict_dicom/predictions.csv")
    assert_values_match(probabilities, expected_rows.set_index("patient_id")["probability"].to_dict())
