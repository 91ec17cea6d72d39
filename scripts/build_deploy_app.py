"""Write the application and model directories that `monai-deploy package` turns into a container image."""

import argparse
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from rcaf_monai import __version__
from rcaf_monai.cli import main as run_rcaf
from rcaf_monai.errors import InputError, exit_on_input_error
from rcaf_monai.files import SHIPPED_MODEL, write_atomically

ROOT = Path(__file__).resolve().parents[1]
_PACKAGE_NAME = re.compile(r"[\w.-]+")


def format_requirements() -> str:
    """Return the container's requirements: the package's own, at the tested versions, and the SDK's."""
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    names = {_PACKAGE_NAME.findall(dependency)[0].lower() for dependency in dependencies}
    constraints = (ROOT / "constraints.txt").read_text("utf-8").splitlines(keepends=True)
    pins = [line for line in constraints if line.partition("==")[0].lower() in names]
    return "".join(pins) + (ROOT / "bundle/deploy-requirements.txt").read_text("utf-8")


def write_application(directory: Path) -> None:
    """Write an application that contains rcaf-monai, since the packager installs from PyPI only.

    Args:
        directory: the application directory, which the container runs with `python3 DIRECTORY`.
    """
    with TemporaryDirectory() as wheel_directory:
        command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", wheel_directory, ROOT]
        subprocess.run(command, check=True)
        shutil.unpack_archive(next(Path(wheel_directory).glob("*.whl")), directory, "zip")
    shutil.copyfile(directory / "rcaf_deploy/__main__.py", directory / "__main__.py")
    config = yaml.safe_load((directory / "rcaf_deploy/app.yaml").read_text("utf-8"))
    config["application"]["version"] = __version__
    (directory / "app.yaml").write_text(yaml.safe_dump(config), "utf-8")
    (directory / "requirements.txt").write_text(format_requirements(), "utf-8")


def build_deploy_app(bundle: str, output_directory: Path) -> None:
    """Write `app/` and `models/`, readable by the container's user.

    Args:
        bundle: the shipped model's name, or the directory of a bundle or run.
        output_directory: must not exist.
    """
    if output_directory.exists():
        raise InputError(f"{output_directory} already exists.", "Delete it, or give another --output_dir.")
    # `rcaf export` would print the temporary path.
    with write_atomically(output_directory) as directory, redirect_stdout(None):
        run_rcaf(["export", bundle, "--output_dir", str(directory / "models/rcaf")])
        write_application(directory / "app")
        for path in directory.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
    print(f"Wrote the app and {bundle} to {output_directory}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bundle", default=SHIPPED_MODEL, help="a name, a bundle or a run")
    parser.add_argument("--output_dir", type=Path, required=True, help="a new directory")
    arguments = parser.parse_args()
    with exit_on_input_error():
        build_deploy_app(arguments.bundle, arguments.output_dir)
