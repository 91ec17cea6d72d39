import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from rcaf_monai import InputError
from rcaf_monai.data.folders import OUTPUT_REASON, list_files, scan_directory

RELEASE_RUN_RECORD = Path(__file__).parents[1] / "release/fixtures/run/run.json"


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_names(directory):
    return [path.relative_to(directory).as_posix() for path in list_files(directory)]


def test_hidden_entries_are_ignored(tmp_path):
    create_files(tmp_path, "b/c.png", "a.png", "._a.png", ".git/d.png", "__MACOSX/a.png")
    assert list_names(tmp_path) == ["a.png", "b/c.png"]


def test_symbolic_links_are_followed_and_each_directory_is_listed_once(tmp_path):
    create_files(tmp_path, "input/real/a.png", "external/b.png", "sibling/c.png")
    for link, target in {
        "input/alias": "input/real",
        "input/linked": "external",
        "input/linked_again": "external",
        "input/real/root": "input",
        "input/parent": ".",
        "external/back": "input",
        "external/self": "external",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert list_names(tmp_path / "input") == ["linked/b.png", "real/a.png"]


@pytest.mark.parametrize("target", ["missing", "link"])
def test_broken_or_circular_link_is_refused(tmp_path, target):
    (tmp_path / "link").symlink_to(tmp_path / target)
    with pytest.raises(InputError, match=r"link: it cannot be read \(broken symbolic link\)"):
        list_files(tmp_path)


def test_unreadable_subdirectory_is_listed_or_refused(tmp_path, monkeypatch):
    create_files(tmp_path, "a.png", "locked/b.png")
    iterate_directory = Path.iterdir

    def deny_access(path):  # chmod has no effect on root
        if path.name == "locked":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return iterate_directory(path)

    monkeypatch.setattr(Path, "iterdir", deny_access)
    listing = scan_directory(tmp_path)
    assert listing.files == [tmp_path / "a.png"]
    assert listing.skipped == {tmp_path / "locked": "it cannot be read (Permission denied)"}
    with pytest.raises(InputError, match="locked: it cannot be read"):
        list_files(tmp_path)


def test_only_run_record_of_rcaf_marks_output_directory(tmp_path):
    create_files(tmp_path, "ours/masks/a.png", "foreign/a.png")
    shutil.copy(RELEASE_RUN_RECORD, tmp_path / "ours")
    (tmp_path / "foreign/run.json").write_text('{"job": "export"}')
    assert list_names(tmp_path) == ["foreign/a.png", "foreign/run.json"]
    assert scan_directory(tmp_path).skipped == {tmp_path / "ours": OUTPUT_REASON}


def test_masks_that_segment_wrote_into_its_input_directory_are_skipped(tmp_path):
    create_files(tmp_path, "a.png", "masks/a.png")
    (tmp_path / "run.json").write_text(json.dumps({"job": "segment", "versions": {"rcaf-monai": "1"}}))
    assert list_names(tmp_path) == ["a.png", "run.json"]
