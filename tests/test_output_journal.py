import random

import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.files import write_atomically, write_text
from rcaf_monai.output_journal import JOURNAL_FILE, OutputJournal


@pytest.mark.parametrize("seed", range(20))
def test_no_sequence_of_writes_and_removals_loses_a_users_file(seed, tmp_path):
    generator, user_files = random.Random(seed), {}
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "masks/c.png", "masks/d.png")]
    for step in range(30):
        path, action = generator.choice(paths), generator.choice(["edit", "write", "write", "remove"])
        journal = OutputJournal(tmp_path)
        with journal.activate():
            if action == "edit" and step % 2:
                path.parent.mkdir(exist_ok=True)
                path.write_text(user_files.setdefault(path, f"user {step}"))
            elif action == "remove":
                journal.remove_outputs(tmp_path)
                assert {path for path in paths if path.exists()} == set(user_files)
            elif path in user_files:
                with pytest.raises(InputError, match="is not replaced"):
                    write_text(path, f"command {step}")
            else:
                write_text(path, f"command {step}")
                assert path.read_text() == f"command {step}"
        assert {path: path.read_text() for path in user_files} == user_files


def test_a_directory_is_not_replaced_once_it_holds_another_file(tmp_path):
    def write_bundle(text):
        with write_atomically(tmp_path / "bundle") as directory:
            write_text(directory / "model.pt", text)

    with OutputJournal(tmp_path).activate():
        write_bundle("first")
        write_bundle("second")
        (tmp_path / "bundle/notes.txt").write_text("mine")
        with pytest.raises(InputError, match=r"notes\.txt is not our output"):
            write_bundle("third")
    assert (tmp_path / "bundle/model.pt").read_text() == "second"


def test_a_truncated_journal_line_affects_no_other_record(tmp_path):
    with OutputJournal(tmp_path).activate():
        write_text(tmp_path / "a.csv", "first")
        with (tmp_path / JOURNAL_FILE).open("a") as file:
            file.write('\n["b.csv", "12')
        write_text(tmp_path / "c.csv", "first")
    assert all(OutputJournal(tmp_path).is_replaceable(tmp_path / name) for name in ("a.csv", "c.csv"))
