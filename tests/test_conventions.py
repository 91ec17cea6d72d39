"""Rules about which module may use which name, checked on syntax trees. `lint-imports` checks the layers."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).resolve().parents[1]
RESNET_LAYER_NAME = re.compile(r"\b(layer[1-4]|conv[1-3]|bn[1-3]|maxpool)\b")
RESNET_LOCATIONS = ("rcaf_monai/networks/encoder.py", "rcaf_monai/acceleration/")


@cache
def parse_modules():
    """Return the syntax tree of each module of the package, the apps and the scripts, by relative path."""
    return {
        path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes())
        for directory in ("rcaf_monai", "bundle", "scripts")
        for path in (ROOT / directory).rglob("*.py")
    }


def list_words(tree):
    """Return the identifiers, imported names and string literals of a tree. Docstrings are not included."""
    docstrings = {
        n.value for n in ast.walk(tree) if isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant)
    }
    return [
        value
        for node in ast.walk(tree)
        if node not in docstrings
        for _, value in ast.iter_fields(node)
        if isinstance(value, str)
    ]


def find_modules(pattern):
    return {path for path, tree in parse_modules().items() if any(map(pattern.search, list_words(tree)))}


def find_stack_references(tree):
    """Return the nodes that refer to `inspect.stack`, or import it."""
    imports = [alias for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    module_names = {"inspect"} | {alias.asname for alias in imports if alias.name == "inspect"}
    return [
        node
        for node in ast.walk(tree)
        if (
            isinstance(node, ast.Attribute)
            and node.attr == "stack"
            and ast.unparse(node.value) in module_names
        )
        or (isinstance(node, ast.ImportFrom) and node.module == "inspect" and "stack" in list_words(node))
    ]


@pytest.mark.slow
def test_config_parser_is_confined_to_config_and_launch():
    modules = find_modules(re.compile(r"\bConfigParser\b"))
    assert {path for path in modules if not path.startswith("rcaf_monai/config/")} == {
        "rcaf_monai/workflows/recipe.py"
    }


def test_resnet_layer_names_are_confined_to_the_encoder_and_acceleration():
    modules = find_modules(RESNET_LAYER_NAME)
    assert RESNET_LOCATIONS[0] in modules
    assert {path for path in modules if not path.startswith(RESNET_LOCATIONS)} == set()


def test_configs_name_no_resnet_layer():
    paths = [*ROOT.glob("configs/*.yaml"), *ROOT.glob("bundle/*.yaml")]
    names = {path.name: RESNET_LAYER_NAME.findall(str(yaml.safe_load(path.read_bytes()))) for path in paths}
    assert "train.yaml" in names
    assert not any(names.values()), names


def test_inspect_stack_is_confined_to_launch():
    (launch,) = (
        node
        for node in parse_modules()["rcaf_monai/workflows/recipe.py"].body
        if isinstance(node, ast.FunctionDef) and node.name == "launch"
    )
    references = {
        node: path for path, tree in parse_modules().items() for node in find_stack_references(tree)
    }
    assert list(references) == find_stack_references(launch) != [], references.values()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("model.layer3(x)", True),
        ("weights['layer4.0.weight']", True),
        ("build(conv1=x)", True),
        ("'''Like layer3.'''\nlayers = []  # layer4", False),
    ],
)
def test_layer_names_are_detected_in_code_but_not_in_prose(source, expected):
    assert any(map(RESNET_LAYER_NAME.search, list_words(ast.parse(source)))) == expected


@pytest.mark.parametrize(
    ("source", "expected_count"),
    [("from inspect import stack", 1), ("import inspect as i\ni.stack()", 1), ("np.stack(x)", 0)],
)
def test_inspect_stack_is_detected_under_any_import(source, expected_count):
    assert len(find_stack_references(ast.parse(source))) == expected_count
