"""A cache for the parsed content of a file that many manifest rows name."""

from collections.abc import Callable
from functools import lru_cache, wraps
from pathlib import Path
from threading import Lock
from typing import TypeVar

_Content = TypeVar("_Content")

MAX_CACHED_FILES = 8


def cache_by_file(parse: Callable[[Path], _Content]) -> Callable[[Path], _Content]:
    """Return a version of `parse` that runs once for each file, across threads, until the file changes.

    Args:
        parse: reads a file. Its callers must not modify the result.
    """
    lock = Lock()

    @lru_cache(MAX_CACHED_FILES)
    def parse_version(path: Path, _version: tuple[int, ...]) -> _Content:
        return parse(path)

    @wraps(parse)
    def get_content(path: Path) -> _Content:
        status = path.stat()
        with lock:
            return parse_version(path.absolute(), (status.st_ino, status.st_ctime_ns, status.st_size))

    return get_content
