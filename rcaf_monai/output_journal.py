"""The rule for outputs: a command never deletes or replaces a file that it did not write, or that changed.

While a journal is active, `files.write_atomically` applies the rule to every path in its directory.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rcaf_monai.errors import InputError

JOURNAL_FILE = "outputs.jsonl"
TEMPORARY_PREFIX = ".partial-"
_active_journals: list["OutputJournal"] = []


class OutputJournal:
    """An append-only record of the SHA-256 of each file written to a directory.

    A file is recorded before it is moved into place, so a killed process leaves no unrecorded output.

    Args:
        directory: the output directory. Its existing journal, if any, is read.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self._digests: dict[Path, set[str]] = {}
        self._written_paths: set[Path] = set()
        self._path = self.directory / JOURNAL_FILE
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError):  # a full disk can truncate a line
                name, digest = json.loads(line)
                self._digests.setdefault(self.directory / name, set()).add(digest)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Remove the temporary files of a killed process, and guard the directory during the block."""
        for parent in {self.directory, *(path.parent for path in self._digests)}:
            for path in parent.glob(f"{TEMPORARY_PREFIX}[0-9]*-*") if self._digests else ():
                remove_path(path)
        _active_journals.append(self)
        try:
            yield
        finally:
            _active_journals.remove(self)

    def is_replaceable(self, path: Path) -> bool:
        """Return whether a file is absent, or is exactly as this command wrote it.

        Args:
            path: a file in the directory.
        """
        return not path.exists() or (path.is_file() and hash_file(path) in self._digests.get(path, ()))

    def check_replaceable(self, path: Path) -> None:
        """Raise `InputError` unless every file at or under `path` is replaceable.

        Args:
            path: a file or subdirectory of the directory.
        """
        for file in _list_files(path):
            if not self.is_replaceable(file):
                state = "has changed since it was written" if file in self._digests else "is not our output"
                raise InputError(
                    f"{file} {state}, so it is not replaced.", "Move or rename it, then rerun the command."
                )

    def record_intent(self, path: Path) -> None:
        """Record that `path` is about to be written, so that its temporary file can be found after a kill.

        Args:
            path: a file or subdirectory of the directory.
        """
        self._append(path, "")

    def record_content(self, path: Path, temporary_path: Path) -> None:
        """Check that `path` may be replaced, and record the content that will replace it.

        Args:
            path: a file or subdirectory of the directory.
            temporary_path: the new file or subdirectory.
        """
        digests = {
            path / file.relative_to(temporary_path): hash_file(file) for file in _list_files(temporary_path)
        }
        if not (path.is_file() and hash_file(path) == digests.get(path)):  # equal content loses nothing
            self.check_replaceable(path)
        for file, digest in digests.items():
            self._append(file, digest)
        self._written_paths.update(digests)

    def remove_outputs(self, path: Path, *, stale_only: bool = False) -> None:
        """Delete the unchanged outputs at or under `path`, and the subdirectories that this empties.

        Args:
            path: a file or subdirectory of the directory, or the directory itself.
            stale_only: keep what has been written since this journal was opened.
        """
        kept_paths = self._written_paths if stale_only else set()
        for file in self._digests.keys() - kept_paths:
            if file.is_relative_to(path) and file.exists() and self.is_replaceable(file):
                file.unlink()
                with suppress(OSError):  # not empty
                    for parent in file.relative_to(self.directory).parents[:-1]:
                        (self.directory / parent).rmdir()

    def _append(self, path: Path, digest: str) -> None:
        self._digests.setdefault(path, set()).add(digest)
        with self._path.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps([path.relative_to(self.directory).as_posix(), digest]))


def find_journal(path: Path) -> OutputJournal | None:
    """Return the active journal that guards a path, or None. Temporary directories are not guarded.

    Args:
        path: an absolute path.
    """
    if any(part.startswith(TEMPORARY_PREFIX) for part in path.parts):
        return None
    return next((j for j in reversed(_active_journals) if path.is_relative_to(j.directory)), None)


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal.

    Args:
        path: the file.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists.

    Args:
        path: the file or directory.
    """
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _list_files(path: Path) -> list[Path]:
    return sorted(file for file in path.rglob("*") if not file.is_dir()) if path.is_dir() else [path]
