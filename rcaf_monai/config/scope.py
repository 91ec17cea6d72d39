"""Instantiation of config entries with MONAI's `ConfigParser`."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from typing import Any, TypeVar

from monai.bundle import ConfigParser

from rcaf_monai.config.base import Config
from rcaf_monai.config.entries import complete_entries
from rcaf_monai.errors import find_input_error
from rcaf_monai.files import JsonObject, to_json_compatible

ConfigType = TypeVar("ConfigType", bound=Config)


class ComponentScope:
    """Builds each entry of a config at most once. A new scope builds new objects.

    Args:
        entries: the config.
        objects: existing objects that replace the entries with the same ids.
    """

    def __init__(self, entries: JsonObject, objects: Mapping[str, object] | None = None) -> None:
        self._parser = ConfigParser({**deepcopy(entries), **(objects or {})})

    def build_entry(self, entry_id: str) -> Any:
        """Return the object that an entry declares.

        Args:
            entry_id: a MONAI id, such as `train::trainer`.
        """
        try:
            return self._parser.get_parsed_content(entry_id, lazy=True)
        except RuntimeError as error:  # MONAI wraps whatever a component raises
            raise find_input_error(error) or error from error.__cause__


def resolve_config(
    config_type: type[ConfigType], name: str, entries: JsonObject
) -> tuple[ConfigType, JsonObject]:
    """Return the validated settings, and the entries with those values in place of text and expressions.

    Args:
        config_type: the dataclass of the settings.
        name: the stem of the file in `configs/` that `entries` derive from.
        entries: the merged config.
    """
    entries = complete_entries(name, entries)
    scope = ComponentScope(entries)
    values = {field.name: entries[field.name] for field in fields(config_type)}
    expression_keys = [key for key, value in values.items() if str(value).startswith(("$", "@", "%"))]
    config = config_type.parse(values | {key: scope.build_entry(key) for key in expression_keys})
    return config, entries | to_json_compatible(config)
