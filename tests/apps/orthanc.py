"""A real Orthanc. It cannot bind to one address, so it runs in a network namespace that has only loopback."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.apps.label_server import wait_until

HTTP_PORT = 8042
ORTHANC_URL = f"http://127.0.0.1:{HTTP_PORT}"
SETTINGS = {
    "Plugins": ["/usr/share/orthanc/plugins/libOrthancDicomWeb.so"],
    "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
    "HttpPort": HTTP_PORT,
    "RemoteAccessAllowed": False,
    "DicomServerEnabled": False,
}


def run_offline(*command, cwd, environment=None):
    """Run a command in a new network namespace, and assert that it succeeds."""
    defaults = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "no_proxy": "127.0.0.1"}
    process = subprocess.run(
        ["unshare", "--map-root-user", "--net", *command],
        cwd=cwd,
        env=os.environ | defaults | (environment or {}),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", HTTP_PORT)) == 0


@contextmanager
def run_orthanc(**settings):
    """Run an empty Orthanc, within a program that `run_offline` started."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with TemporaryDirectory() as directory:
        storage = dict.fromkeys(("StorageDirectory", "IndexDirectory"), directory)
        config_path = Path(directory, "orthanc.json")
        config_path.write_text(json.dumps(SETTINGS | storage | settings))
        with subprocess.Popen(["Orthanc", config_path]) as process:
            try:
                wait_until(lambda: process.poll() is not None or is_listening())
                yield
            finally:
                process.terminate()
