"""The real Label server on loopback, and a plain HTTP client for it."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

# The stock app imports these for transforms that no bundle of ours uses, and this project installs none.
STOCK_LAUNCHER = """
import sys, unittest.mock, monai, rcaf_label
for name in "expiring_dict", "shapely.geometry", "torchvision.utils":
    sys.modules[name] = unittest.mock.NonCallableMock()
from monailabel.main import Main
Main().run()
"""


@dataclass
class Server:
    url: str
    studies: Path

    def send_request(self, method, route, **options):
        return httpx2.request(method, self.url + route, trust_env=False, timeout=120, **options)

    def request_json(self, method, route, **options):
        response = self.send_request(method, route, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def infer(self, task, image="", output="json", files=None, **params):
        uploads = {name: (path.name, path.read_bytes()) for name, path in (files or {}).items()}
        return self.send_request(
            "POST",
            f"/infer/{task}?image={image}&output={output}",
            data={"params": json.dumps(params)},
            files=uploads,
        )

    def download_mask(self, task, image, path, **options):
        """Ask for a mask in the format of `path`, and save it there."""
        response = self.infer(task, image, "image", result_extension="".join(path.suffixes), **options)
        assert response.status_code == 200, response.text
        path.write_bytes(response.content)
        return path

    def submit_label(self, image, path, tag="final"):
        upload = {"label": (path.name, path.read_bytes())}
        return self.send_request("PUT", f"/datastore/label?image={image}&tag={tag}", files=upload)


def get_error_detail(response):
    assert response.status_code == 422, response.text
    return response.json()["detail"]


def run_server(python, studies, *options):
    """Run this project's app, with the parent of `studies` as the working directory."""
    return _run_command([python, "-m", "rcaf_label", studies, *options], studies)


def run_stock_server(python, app, studies, model_names):
    """Run a copy of Label's `monaibundle` app on the bundles in its `model` directory, offline."""
    command = [python, "-c", STOCK_LAUNCHER, "start_server", "--app", app, "--studies", studies]
    conf = {"zoo_source": "local", "sam2": "false", "models": ",".join(model_names), "skip_trainers": "true"}
    command += [word for name, value in conf.items() for word in ("--conf", name, value)]
    return _run_command([*command, "--host", "127.0.0.1"], studies)


@contextmanager
def _run_command(command, studies):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = studies.with_suffix(".log")
    environment = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "MONAI_LABEL_SESSION_PATH": str(log.with_name("sessions")),
    }
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)], cwd=studies.parent, env=environment, stdout=output, stderr=output
        )
    try:
        wait_until(lambda: process.poll() is not None or "Uvicorn running" in log.read_text())
        assert f"Uvicorn running on http://127.0.0.1:{port}" in log.read_text(), log.read_text()
        yield Server(f"http://127.0.0.1:{port}", studies)
    finally:
        process.terminate()
        process.wait(60)


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.2)
    raise TimeoutError
