"""The package as users get it. Dependencies are borrowed from this environment; the package itself is not."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from PIL import Image

from rcaf_monai import Predictor
from rcaf_monai.files import SHIPPED_MODEL
from tests.support import TINY, get_held_out_exams, read_table, write_table

pytestmark = pytest.mark.xdist_group("deploy")  # the shorter of the two groups


def run_command(*command, cwd):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def build_wheel(checkout, directory):
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", checkout, cwd=directory)
    return next(directory.glob("*.whl"))


def get_git_url(checkout, directory):
    return f"git+{checkout.as_uri()}"


def install_package(checkout, tmp_path, source):
    """Return the `rcaf` command of a new environment."""
    venv.create(tmp_path / "env", symlinks=True)
    python, rcaf = tmp_path / "env/bin/python", tmp_path / "env/bin/rcaf"
    pip = sys.executable, "-m", "pip", "--python", python
    run_command(*pip, "install", "--no-deps", source(checkout, tmp_path), cwd=tmp_path)
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))  # its own .pth files are not read
    assert (
        str(checkout)
        not in run_command(python, "-c", "import sys; print(*sys.path, sep='\\n')", cwd=tmp_path).split()
    )
    assert all((packages / app / "__main__.py").exists() for app in ("rcaf_label", "rcaf_deploy"))
    return rcaf


def test_readme_command_scores_an_image_from_a_wheel_and_an_empty_model_cache(
    checkout, tmp_path, real_data, monkeypatch
):
    rcaf, image = (
        install_package(checkout, tmp_path, build_wheel),
        real_data / "tn3k-sample/test-image/0000.jpg",
    )
    expected = Predictor.load(SHIPPED_MODEL).predict([image])
    Image.open(image).save(tmp_path / "image.png")
    command = re.search(
        r"^rcaf (predict image\.png .*)$", (checkout / "README.md").read_text("utf-8"), re.MULTILINE
    )
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    output = run_command(rcaf, *command[1].split(), cwd=tmp_path)
    row = read_table(tmp_path / "runs/predict/predictions.csv").iloc[0]
    assert row["probability"] == pytest.approx(expected.probability, abs=1e-4)
    assert f"risk {expected.probability:.1%}" in output
    assert (tmp_path / "runs/predict" / row["page"]).is_file()


@pytest.mark.parametrize("source", [build_wheel, get_git_url])
def test_an_installed_copy_trains_and_predicts_away_from_the_checkout(checkout, tmp_path, source):
    rcaf = install_package(checkout, tmp_path, source)
    shutil.copy(TINY, tmp_path)
    run_command(rcaf, "train", "--config", "tiny.yaml", "--output_dir", "run", cwd=tmp_path)
    patient_id, exam = next(iter(get_held_out_exams(tmp_path / "run").items()))
    run_command(
        rcaf,
        "predict",
        write_table(exam, tmp_path / "exam.csv"),
        "--bundle",
        "run",
        "--output_dir",
        "out",
        cwd=tmp_path,
    )
    expected = read_table(tmp_path / "run/predictions.csv").set_index("patient_id")["probability"][patient_id]
    assert read_table(tmp_path / "out/predictions.csv")["probability"].item() == pytest.approx(
        expected, abs=1e-4
    )
