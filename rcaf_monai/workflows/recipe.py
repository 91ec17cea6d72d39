"""Running a workflow from a MONAI config. Stored bundles name `launch` by this module's path."""

import inspect
from pydoc import locate
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from rcaf_monai.config.entries import Overlays, merge_entries
from rcaf_monai.config.loading import build_workflow_arguments
from rcaf_monai.errors import InputError, exit_on_input_error
from rcaf_monai.files import JsonObject


def run_config(name: str, overlays: Overlays = (), /, **overrides: object) -> Any:
    """Run a shipped config from Python, and return what its workflow returns.

    Args:
        name: the stem of a file in `configs/`.
        overlays: the overlays, in order.
        overrides: values by MONAI id.

    Raises:
        InputError: a setting or the data is invalid.
    """
    entries = merge_entries(name, overlays, overrides)
    launcher = entries["run"] if isinstance(entries["run"], dict) else entries[entries["run"][1:]]
    return _run_workflow(name, launcher["workflow"], entries)


def launch(name: str, workflow: str) -> None:
    """Run a workflow for `python -m monai.bundle run`, with the whole config that MONAI is running.

    MONAI passes a component only its own arguments, built once, and accepts a misspelt override. A fold loop
    needs the config itself, which only the calling parser has.

    Args:
        name: the stem of the file in `configs/` that the running config derives from.
        workflow: the import path of the workflow's function.
    """
    callers = [caller.frame.f_locals.get("self") for caller in inspect.stack(0)]
    parser = next(caller for caller in callers if isinstance(caller, ConfigParser))
    entries = {key: value for key, value in parser.get().items() if key != "_meta_"}
    roots = [caller.config_root_path.parent for caller in callers if isinstance(caller, ConfigWorkflow)]
    if roots and entries.get("bundle_root") == ".":  # the bundle that holds the config, from any directory
        entries["bundle_root"] = str(roots[0].resolve())
    with exit_on_input_error():
        _refuse_label_datalist(entries)
        _run_workflow(name, workflow, entries)


def _refuse_label_datalist(entries: JsonObject) -> None:
    """Stock MONAI Label trains a bundle by putting a list of files in `train::dataset::data`."""
    match entries:
        case {"train": {"dataset": {"data": list()}}}:
            raise InputError(
                "train::dataset::data is a list of files, as from MONAI Label, which names no patients.",
                "Give a manifest as dataset_dir, or train from the app `python -m rcaf_label`.",
            )


def _run_workflow(name: str, workflow: str, entries: JsonObject) -> Any:
    arguments = build_workflow_arguments(name, entries)
    function: Any = locate(workflow)
    return function(*arguments)
