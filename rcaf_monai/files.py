"""Atomic writes, JSON and CSV serialization, and escaping of users' text."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rcaf_monai.output_journal import TEMPORARY_PREFIX, find_journal, remove_path

if TYPE_CHECKING:
    import pandas as pd

SHIPPED_MODEL = "thyroid-tn3k"

JsonObject = dict[str, Any]
"""A JSON or YAML mapping whose schema is MONAI's or the user's, such as the entries of a config."""
Record = TypeVar("Record")

_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def is_shipped_model(bundle: str | Path) -> bool:
    """Return whether a value names the shipped model. An existing path wins over the name.

    Args:
        bundle: a bundle's path or name.
    """
    return str(bundle) == SHIPPED_MODEL and not Path(bundle).exists()


def resolve_bundle_path(bundle: str | Path) -> Path:
    """Return an absolute path, or else the unchanged name of the shipped model.

    Args:
        bundle: a bundle's path or name.
    """
    return Path(bundle) if is_shipped_model(bundle) else Path(bundle).expanduser().resolve()


def get_resource_path(name: str) -> Path:
    """Return the path of a resource: inside the package in a wheel, beside it in a checkout.

    Args:
        name: `configs`, `bundle` or `LICENSE`.
    """
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds.

    Args:
        path: the file or directory to write. In a run directory, the output journal must allow it.
    """
    path = path.absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    journal = find_journal(path)
    try:
        if journal:
            journal.record_intent(path)
        yield temporary_path
        if journal:
            journal.record_content(path, temporary_path)
        if temporary_path.is_dir() and path.is_dir():
            remove_path(path)
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # ENOSPC names no file
            error.filename = str(path)
        raise
    finally:
        remove_path(temporary_path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically.

    Args:
        path: the file.
        text: its content. Line endings are not translated.
    """
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: object) -> None:
    """Write strict JSON atomically.

    Args:
        path: the file.
        content: any value that `to_json_compatible` accepts.
    """
    text = json.dumps(to_json_compatible(content), indent=2, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n")


def read_json(path: Path) -> Any:
    """Return the content of a JSON file.

    Args:
        path: the file.
    """
    return json.loads(path.read_bytes())


def parse_dataclass(record_type: type[Record], content: object) -> Record:
    """Return an instance of a dataclass, or raise pydantic's `ValidationError`, which is a `ValueError`.

    Args:
        record_type: the dataclass.
        content: its fields in JSON's types. Unknown keys are ignored.
    """
    from pydantic import TypeAdapter

    return TypeAdapter(record_type).validate_python(content)


def to_json_compatible(value: Any) -> Any:
    """Return a value in JSON's types. NaN and infinity become None.

    Args:
        value: containers, arrays, paths, dataclasses and objects with a `to_dict` method, at any depth.
    """
    if hasattr(value, "to_dict"):
        return to_json_compatible(value.to_dict())
    if is_dataclass(value):
        return {field.name: to_json_compatible(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): to_json_compatible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_compatible(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json_compatible(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table atomically, with formula-like text escaped.

    Args:
        path: the file.
        table: the rows. Its index is not written.
    """
    escaped = table.rename(columns=escape_formula)
    for column in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[column] = escaped[column].map(escape_formula)
    write_text(path, escaped.to_csv(index=False, lineterminator="\r\n"))


def escape_formula(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate.

    Args:
        cell: the value of one cell.
    """
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`.

    Args:
        cell: the text of one cell.
    """
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def make_safe_filename(text: str) -> str:
    """Return a portable file name that is unique to `text`, also on a case-insensitive file system.

    Args:
        text: any text, such as a patient id.
    """
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_-")[:80]
    if stem == text.lower() == text and not re.fullmatch(r"|con|prn|aux|nul|com\d|lpt\d", text):
        return text
    return f"{stem or 'id'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
