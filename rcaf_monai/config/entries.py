"""A MONAI config as plain data: reading the shipped files, applying overlays, and selecting entries."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import yaml

from rcaf_monai.errors import InputError, reject_unknown_names
from rcaf_monai.files import JsonObject, get_resource_path

Overlays = str | Sequence[str | Path]
"""Names of shipped overlays or paths of files, as a list or as one text with commas."""

_MONAI_KEYS = ("bundle_root", "finalize", "imports", "initialize", "network_def", "preprocessing")
_PORTABLE_PATHS = {"dataset_dir": None, "output_dir": "runs/new", "bundle_root": "."}


def read_entries(name: str) -> JsonObject:
    """Return the entries of one config file.

    Args:
        name: the stem of a file in `configs/`, or the path of a YAML or JSON file.
    """
    path = Path(name).expanduser()
    if path.suffix not in (".yaml", ".yml", ".json"):
        directory = get_resource_path("configs")
        reject_unknown_names([name], [file.stem for file in directory.glob("*.yaml")], "config ")
        path = directory / f"{name}.yaml"
    try:
        return dict(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a config: {error}", "Write it as `key: value` lines.") from error


def merge_entries(name: str, overlays: Overlays, overrides: Mapping[str, object]) -> JsonObject:
    """Return a shipped config with overlays and then single values applied, by MONAI's merge rules.

    Args:
        name: the stem of a file in `configs/`.
        overlays: the overlays, in order.
        overrides: values by MONAI id, such as `seed` or `network::dropout`.
    """
    from monai.bundle import ConfigParser
    from monai.bundle.utils import merge_kv

    overlay_names = filter(None, overlays.split(",")) if isinstance(overlays, str) else map(str, overlays)
    parser = ConfigParser(read_entries(name))
    for changes in [*map(read_entries, overlay_names), overrides]:
        for key, value in changes.items():
            try:
                merge_kv(parser, key, str(value) if isinstance(value, Path) else value)
            except (KeyError, IndexError, ValueError) as error:
                raise InputError(f"{key} is not in {name}.yaml.", "Check the spelling.") from error
    return dict(parser.get())


def complete_entries(name: str, entries: JsonObject) -> JsonObject:
    """Reject the keys that nothing reads, and add the defaults that a stored config lacks.

    Args:
        name: the stem of the file in `configs/` that `entries` derive from.
        entries: the merged config.
    """
    defaults, referenced_keys = read_entries(name), _find_references(entries)
    reject_unknown_names([key for key in entries if key not in referenced_keys], [*defaults, *_MONAI_KEYS])
    return defaults | entries


def select_entries(entries: JsonObject, keys: Sequence[str]) -> JsonObject:
    """Return some entries with all that they refer to, and `imports`.

    Args:
        entries: a config.
        keys: the top-level ids to select.
    """
    selected: JsonObject = {}
    pending_keys = [*keys, "imports"]
    while pending_keys:
        key = pending_keys.pop(0)
        if key in entries and key not in selected:
            selected[key] = entries[key]
            pending_keys += _find_references(entries[key])
    return selected


def redact_paths(value: Any) -> Any:
    """Return a config with its data and output paths reset, and other paths cut to their last component.

    Args:
        value: a config or any part of one. Directory names can identify people.
    """
    if isinstance(value, Mapping):
        return {key: _PORTABLE_PATHS.get(key, redact_paths(item)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_paths(item) for item in value]
    is_path = isinstance(value, str) and (PurePath(value).is_absolute() or value.startswith(("~", "..")))
    return PurePath(value).name if is_path else value


def _find_references(value: object) -> list[str]:
    return re.findall(r"[@%](\w+)", json.dumps(value, default=str))
