"""The packager's own staging of the app, and the staged app without a network or the checkout."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rcaf_monai import Predictor, __version__
from tests.apps.orthanc import run_offline
from tests.dicom_studies import build_study_tags, read_report, write_study
from tests.release.outputs import FIXTURES
from tests.support import read_json

pytestmark = pytest.mark.xdist_group("deploy")
BUNDLE = FIXTURES / "predicted_masks"


@pytest.fixture(scope="module")
def context(checkout, deploy_python, tmp_path_factory):
    """The Docker build context, from the documented commands."""
    directory = tmp_path_factory.mktemp("package")
    script = checkout / "scripts/build_deploy_app.py"
    subprocess.run(
        [sys.executable, script, "--bundle", BUNDLE, "--output_dir", "PACKAGE"], cwd=directory, check=True
    )
    manual = (checkout / "docs/deploy.md").read_text("utf-8").replace("\\\n", "")
    (options,) = re.findall(r"^\S*monai-deploy package (.*)", manual, re.MULTILINE)
    staging_script = Path(__file__).with_name("stage_package.py")
    environment = {"HOME": str(directory)}  # the packager creates its build cache there
    run_offline(
        deploy_python, staging_script, "context", *options.split(), cwd=directory, environment=environment
    )
    return directory / "context"


def test_staged_requirements_cover_the_package_and_are_the_tested_versions(context, checkout, deploy_python):
    requirements = context / "pip/requirements.txt"
    project = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))["project"]
    expected_names = {re.split("[<>=]", dependency)[0].lower() for dependency in project["dependencies"]}
    pinned_names = {line.split("==")[0].lower() for line in requirements.read_text().splitlines()}
    assert expected_names | {"monai-deploy-app-sdk", "holoscan-cu13"} <= pinned_names
    command = deploy_python, "-m", "pip", "install", "--dry-run", "--no-index", "-r", requirements
    assert "Would install" not in run_offline(*command, cwd=context).stdout


def test_staged_files_are_readable_by_the_container_user(context):
    paths = [*(context / "app").rglob("*"), *(context / "models").rglob("*")]
    assert [path for path in paths if not path.stat().st_mode & 0o004] == []
    assert read_json(context / "map/pkg.json")["version"] == __version__


def test_staged_app_scores_a_study_offline(context, deploy_python, tmp_path):
    files = write_study(tmp_path / "input", build_study_tags("1", "A^B"))
    manifest = read_json(context / "map/app.json")
    environment = {
        name: value.replace("/opt/holoscan", str(context)) for name, value in manifest["environment"].items()
    }
    environment |= {
        "HOLOSCAN_CONFIG_PATH": str(context / "app.config"),
        "HOME": str(tmp_path),
        "HF_HOME": str(tmp_path / "empty_cache"),
        "PYTHONPATH": str(next(deploy_python.parents[1].glob("lib/*/site-packages"))),
    }
    assert json.loads(manifest["command"]) == ["python3", manifest["environment"]["HOLOSCAN_APPLICATION"]]
    # -S skips the .pth files, one of which adds the checkout.
    command = deploy_python, "-S", environment["HOLOSCAN_APPLICATION"], "--demo"
    run_offline(*command, cwd=tmp_path, environment=environment)
    (path,) = tmp_path.glob("output/*/report-*.dcm")
    expected = Predictor.load(BUNDLE).predict(files).probability
    assert read_report(path)[1]["Probability of cancer"] == [pytest.approx(expected, abs=1e-6)]
