"""These tests drive the real tools, each in its own environment, and are run by `make test-apps`."""

import os
from dataclasses import replace
from pathlib import Path

import pytest

from rcaf_monai.artifacts.bundle import ClassifierBundle
from tests.apps.label_plugins import LabelPlugins
from tests.support import read_table

CHECKOUT_ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def checkout():
    if not os.environ.get("RCAF_TEST_APPS"):
        pytest.skip("needs the Label and Deploy environments: run `make test-apps`")
    return CHECKOUT_ROOT


@pytest.fixture(scope="session")
def label_python(checkout):
    return checkout / ".venv-label/bin/python"


@pytest.fixture(scope="session")
def plugins(label_python):
    return LabelPlugins(label_python.parents[1])


@pytest.fixture(scope="session")
def deploy_python(checkout):
    return checkout / ".venv-deploy/bin/python"


@pytest.fixture(scope="session")
def steep_bundle(checkout, predicted_run, tmp_path_factory):
    """A tiny model's probabilities hardly vary, so any two would agree to 1e-4. This copy spreads them."""
    bundle = ClassifierBundle.load(predicted_run)
    logits = read_table(predicted_run / "predictions.csv").query("split == 'test'")["logit"]
    rule = replace(
        bundle.metadata.rule, temperature=logits.std(), intercept=-logits.mean() / logits.std(), notes=()
    )
    bundle.replace_rule(rule).save(directory := tmp_path_factory.mktemp("steep") / "bundle")
    return directory
