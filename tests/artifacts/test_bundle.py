from dataclasses import replace

import pytest
import torch

from rcaf_monai.artifacts.bundle import ClassifierBundle
from tests.support import read_tree


@pytest.mark.parametrize("name", ["tiny_run", "predicted_run"])
def test_loading_and_saving_reproduces_every_file(name, request, shared_run, tmp_path):
    directory = request.getfixturevalue(name) / "bundle"
    ClassifierBundle.load(directory).save(tmp_path / "copy")
    assert read_tree(tmp_path / "copy") == read_tree(directory)


def test_replacing_the_rule_changes_the_metadata_the_graph_and_the_model_id(tiny_run, tmp_path):
    original = ClassifierBundle.load(tiny_run)
    rule = replace(original.metadata.rule, intercept=original.metadata.rule.intercept + 1)
    original.replace_rule(rule).save(tmp_path / "bundle")
    changed = ClassifierBundle.load(tmp_path / "bundle")
    assert changed.metadata.rule == rule and changed.metadata.model_id != original.metadata.model_id
    image = torch.rand((1, 3, 2, 64, 64), generator=torch.Generator().manual_seed(0))
    before, after = (bundle.build_network()(image).logit().item() for bundle in (original, changed))
    assert after == pytest.approx(before + 1, abs=1e-3)
