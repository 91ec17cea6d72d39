"""`python -m rcaf_label`: serve a directory of ultrasound images to MONAI Label's clients, on 127.0.0.1."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from rcaf_label import UPLOAD_DIRECTORY
from rcaf_monai.data.sources.label import WORK_DIRECTORY
from rcaf_monai.errors import InputError, exit_on_input_error
from rcaf_monai.files import resolve_bundle_path, write_text

_BUNDLE_OPTIONS = {
    "bundle": "a run of `rcaf train`, for the risk and any proposals; by default the shipped model",
    "segmenter": "a run of `rcaf train_segmenter`, or the shipped model's name, for proposals",
}
_PATH_OPTIONS = {
    "subtype_model": "a run of `rcaf subtype`, for subtype votes",
    "train_config": "a YAML overlay on configs/segmenter.yaml, for training",
}


def main() -> None:
    """Check the options and the models, then hand over to Label's own server."""
    parser = argparse.ArgumentParser("python -m rcaf_label", description=__doc__)
    parser.add_argument("studies", type=_resolve_path, help="a flat directory of images, with patients.csv")
    for name, text in _BUNDLE_OPTIONS.items():
        parser.add_argument(f"--{name}", type=resolve_bundle_path, help=text)
    for name, text in _PATH_OPTIONS.items():
        parser.add_argument(f"--{name}", type=_resolve_path, help=text)
    parser.add_argument("--precision", default="auto", help="float32 turns off the reduced precisions")
    parser.add_argument("--prevalence", type=float, help="the malignant fraction where the model is used")
    parser.add_argument(
        "--refuse", type=str.lower, choices=["true", "false"], help="false scores out-of-distribution frames"
    )
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    parser.add_argument("--port", type=int, default=8000)
    options = vars(parser.parse_args())
    studies, port = options.pop("studies"), options.pop("port")
    with exit_on_input_error():
        _run_server(studies, port, {name: str(value) for name, value in options.items() if value is not None})


def _resolve_path(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _run_server(studies: Path, port: int, conf: dict[str, str]) -> None:
    if not studies.is_dir():
        raise InputError(f"{studies} is not a directory.", "Give the directory that holds the images.")
    # Label writes logs and models into its app's directory, so that is a stub beside the data.
    app_directory = studies / WORK_DIRECTORY
    write_text(app_directory / "main.py", "from rcaf_label.app import ThyroidApp  # noqa: F401\n")
    shutil.rmtree(app_directory / UPLOAD_DIRECTORY, ignore_errors=True)
    (app_directory / UPLOAD_DIRECTORY).mkdir()
    tempfile.tempdir = str(app_directory / UPLOAD_DIRECTORY)
    os.environ["MONAI_LABEL_SESSION_PATH"] = str(app_directory / UPLOAD_DIRECTORY / "sessions")

    from monailabel.interfaces.utils.app import app_instance
    from monailabel.main import Main

    app = app_instance(str(app_directory), str(studies), conf)
    app.validate_options()
    print(app.info()["description"], flush=True)
    sys.argv[1:] = [
        "start_server",
        "--app",
        str(app_directory),
        "--studies",
        str(studies),
        "--port",
        str(port),
    ]
    sys.argv += ["--host", "127.0.0.1", "--uvicorn_app", "rcaf_label.server:app"]
    sys.argv += [word for name, value in conf.items() for word in ("--conf", name, value)]
    Main().run()


if __name__ == "__main__":
    main()
