import os
from pathlib import Path

import pytest
from filelock import FileLock

from tests.support import train_classifier
from tests.tiny_segmenter import TINY_SEGMENTER


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("RCAF_TEST_DATA"):
        pytest.skip("RCAF_TEST_DATA is not set")
    return Path(os.environ["RCAF_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def shared_run(tmp_path_factory):
    """Trains a run once for all test processes."""
    base_directory = tmp_path_factory.getbasetemp()
    base_directory = base_directory.parent if os.environ.get("PYTEST_XDIST_WORKER") else base_directory

    def get_run(name, **settings):
        with FileLock(base_directory / f"{name}.lock"):
            return (
                base_directory / name
                if (base_directory / name / "report.html").exists()
                else train_classifier(base_directory / name, **settings)
            )

    return get_run


@pytest.fixture(scope="session")
def tiny_run(shared_run):
    return shared_run("tiny_run", audit=True, subgroups=["sex"])


@pytest.fixture(scope="session")
def predicted_run(shared_run):
    return shared_run("predicted_run", masks="predicted", segmenter=TINY_SEGMENTER)


def pytest_collection_modifyitems(items):
    """Mark as slow every test that needs a trained run."""
    for item in items:
        if "shared_run" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
