"""Listing the files under an input directory, and recognising image files by name."""

import json
import os
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.io import raster, video, volume
from rcaf_monai.imaging.io.readers import is_dicom

SUFFIXES = (*raster.SUFFIXES, *volume.SUFFIXES, ".dcm", ".dicom")
OUTPUT_REASON = "it is an output directory of rcaf"
_HIDDEN_PREFIXES = (".", "__MACOSX")


@dataclass(frozen=True)
class DirectoryListing:
    """The files under a directory, and the entries that were not searched."""

    files: list[Path]
    """Sorted by path."""
    skipped: dict[Path, str]
    """The reason for each unreadable entry, and `OUTPUT_REASON` for each output directory."""


def scan_directory(directory: Path, output_directory: Path | None = None) -> DirectoryListing:
    """List the files at any depth, except hidden files and the output of rcaf commands.

    Symbolic links are followed, except those to a directory that is already listed or contains the link.

    Args:
        directory: the directory to search.
        output_directory: the directory that the current command writes to.
    """
    files, skipped = [], {}
    visited = {directory.resolve()}
    output_paths = {output_directory.resolve()} if output_directory else set()
    if _read_job_name(directory) == "segment":
        output_paths.add((directory / "masks").resolve())
    pending = deque(_list_entries(directory))
    links: deque[Path] = deque()  # followed last, so that a directory keeps its own path if it has one
    while pending or links:
        is_deferred = not pending
        path = (pending or links).popleft()
        try:
            if not path.is_dir():
                if not _has_image_suffix(path):  # an unreadable image fails when it is opened
                    _validate_readable(path)
                files.append(path)
            elif path.is_symlink() and not is_deferred:
                links.append(path)
            elif (target := path.resolve()) not in visited and not path.parent.resolve().is_relative_to(
                target
            ):
                visited.add(target)
                entries = _list_entries(path)
                if target not in output_paths and not _read_job_name(path):
                    pending += entries
                elif entries:
                    skipped[path] = OUTPUT_REASON
        except OSError as error:
            is_broken_link = not isinstance(error, PermissionError) and path.is_symlink()
            skipped[path] = (
                f"it cannot be read ({'broken symbolic link' if is_broken_link else error.strerror})"
            )
    return DirectoryListing(sorted(files), dict(sorted(skipped.items())))


def list_files(directory: Path) -> list[Path]:
    """Return the files of `scan_directory`.

    Args:
        directory: the directory to search.

    Raises:
        InputError: an entry cannot be read, so the list could be incomplete.
    """
    listing = scan_directory(directory)
    for path, reason in listing.skipped.items():
        if reason != OUTPUT_REASON:
            raise InputError(f"{path}: {reason}.", f"Make it readable, or move it out of {directory}.")
    return listing.files


def is_image(path: Path) -> bool:
    """Return whether a file has the extension of an image format, or is DICOM under any name.

    Args:
        path: any path.
    """
    return _has_image_suffix(path) or (path.is_file() and is_dicom(path))


def get_image_stem(path: Path) -> str:
    """Return the file name without its image extension, such as `.png`, `.nii.gz` or `.seg.nrrd`.

    Args:
        path: any path.
    """
    pattern = "|".join(map(re.escape, (".seg.nrrd", *SUFFIXES, *video.SUFFIXES)))
    return re.sub(f"({pattern})$", "", path.name, flags=re.IGNORECASE)


def _has_image_suffix(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def _list_entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith(_HIDDEN_PREFIXES))


def _validate_readable(path: Path) -> None:
    os.close(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)))  # a named pipe must not block


def _read_job_name(directory: Path) -> str:
    """The rcaf command that wrote `directory`, from its run.json, or ""."""
    try:
        record = json.loads((directory / "run.json").read_bytes())
        return str(record["job"]) if "rcaf-monai" in record["versions"] else ""
    except (OSError, ValueError, KeyError, TypeError):  # no run.json, or that of another program
        return ""
