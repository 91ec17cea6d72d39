"""Resolving the file paths in a manifest, which may have been written on another operating system."""

import re
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.errors import InputError

MAX_NAME_LENGTH = 255


def resolve_file_path(text: str, directory: Path) -> Path:
    """Return the path that a cell names. Letter case is ignored if no file matches exactly.

    Args:
        text: an absolute or relative path, with slashes or backslashes.
        directory: the directory of the manifest, to which a relative path refers.
    """
    if re.search(r"[\0\r\n]", text) or max(map(len, re.split(r"[\\/]", text))) > MAX_NAME_LENGTH:
        raise InputError(f"{text[:40]!r} is not a path.", "Check the row for an unmatched quotation mark.")
    try:
        return _find_path(text, directory)
    except OSError as error:
        raise InputError(
            f"{text[:200]!r} cannot be accessed: {error.strerror}.", "Check the path."
        ) from error


def _find_path(text: str, directory: Path) -> Path:
    path = directory / text.replace("\\", "/")
    if path.exists():
        return path
    windows_path = PureWindowsPath(text)
    components = windows_path.parts
    if windows_path.drive:  # the manifest's directory was copied from that drive
        names = [component.casefold() for component in components]
        if names.count(directory.name.casefold()) != 1:
            raise InputError(f"{text} is not on this computer.", "Write paths relative to the manifest.")
        components = components[names.index(directory.name.casefold()) + 1 :]
    return _find_case_insensitive(directory, components) or path


def _find_case_insensitive(directory: Path, components: tuple[str, ...]) -> Path | None:
    path = directory
    for name in components:
        matches = [path / name] if (path / name).exists() else _find_entries(path, name)
        if len(matches) != 1:
            return None
        path = matches[0]
    return path


def _find_entries(directory: Path, name: str) -> list[Path]:
    if not directory.is_dir():
        return []
    return _index_directory(directory, directory.stat().st_mtime_ns).get(normalize_text(name), [])


@lru_cache(maxsize=16)
def _index_directory(directory: Path, _mtime_ns: int) -> dict[str, list[Path]]:
    """Group the entries by normalized name. `_mtime_ns` invalidates the cache."""
    entries: dict[str, list[Path]] = {}
    for path in directory.iterdir():
        entries.setdefault(normalize_text(path.name), []).append(path)
    return entries
