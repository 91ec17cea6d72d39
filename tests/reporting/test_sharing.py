from pathlib import Path

import pytest

from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.reporting.sharing import build_exclusion_section, build_exclusion_summary, redact_setting


@pytest.mark.parametrize(
    ("note", "is_shared"),
    [
        ("3 of the development frames copy a test frame and were kept.", True),
        ("In 3 of the frames, the mask's edge is clipped. `rcaf check` lists them.", True),
        ("The column 'Dr Doe' is read as label.", False),
        ('The column "O\'Neil" is ignored.', False),
        ("The mask of S24-17 is small.", False),
        ("The mask of patient 3 is small.", False),
        ("scan_doe.png was resized.", False),
    ],
)
def test_note_is_shared_only_without_user_text(note, is_shared):
    cohort = Cohort((Exam("3", ()), Exam("S24-17", ())), "cohort.csv", notes=(note,))
    assert (note in build_exclusion_summary(cohort)) == is_shared
    assert note in build_exclusion_section(cohort).blocks


def test_settings_lose_paths_and_keep_public_model_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("doe/model").mkdir(parents=True)
    for value in "doe/model", "model", "model.pt", "/home/doe/model", "C:\\doe\\model", Path("model"):
        assert redact_setting("encoder_weights", value) == "a local file"
    for value in "random", "facebook/dinov2-small", "timm/resnet50.tv_in1k":
        assert redact_setting("encoder_weights", value) == value
    nested = {"steps": 5, "config": ["doe.yaml"], "output_dir": "doe"}
    assert redact_setting("segmenter", nested) == {
        "steps": 5,
        "config": ["a local file"],
        "output_dir": "a local file",
    }
