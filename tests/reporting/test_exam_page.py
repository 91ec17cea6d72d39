import re
import shutil
import subprocess
from html import escape

import numpy as np
import pytest

from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.inference.descriptors import Suggestion
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.quantitative.nodule import describe_nodule
from rcaf_monai.reporting.exam.card import build_nodule_cards
from rcaf_monai.reporting.exam.nodule import build_nodule_section
from rcaf_monai.reporting.exam.page import write_exam_page
from tests.data.samples import make_speckle
from tests.reporting.cards import TYPED, make_nodule, make_result, make_view


@pytest.mark.parametrize(("pixel_aspect_ratio", "expected"), [(2.0, "yes"), (1.2, "no")])
def test_shape_is_shown_without_a_spacing(pixel_aspect_ratio, expected):
    mask = np.zeros((120, 160), bool)
    mask[40:70, 50:95] = True
    frame = Frame(make_speckle(0, mask.shape), pixel_aspect_ratio=pixel_aspect_ratio)
    text = build_nodule_section(describe_nodule([AnnotatedFrame(frame, mask)], ["transverse"])).blocks[0]
    assert text.startswith("The size was not measured")
    assert text.endswith(f"Taller than wide (transverse): {expected}.")


def test_page_of_a_refused_exam_is_confidential_and_states_the_referral(tmp_path):
    result = ExamResult("refused", "the frame is blank", decisions={"youden": True})
    write_exam_page(tmp_path / "exam.html", "Patient 7", result)
    page = (tmp_path / "exam.html").read_text(encoding="utf-8")
    assert "<strong>Confidential." in page
    assert (
        "No probability: the frame is blank. That is no sign of low risk: the exam counts as referred."
        in page
    )


def test_page_opens_with_every_card_field_and_collapses_the_other_thresholds(tmp_path):
    result = make_result(make_nodule(0.78, cells=TYPED, lesion_id="<b>A"), make_nodule(0.1))
    write_exam_page(tmp_path / "exam.html", "Patient 7", result)
    page = (tmp_path / "exam.html").read_text(encoding="utf-8")
    visible, _, collapsed = page.partition("<details>")
    articles = visible.split("<article")[1:]
    for card, article in zip(build_nodule_cards(result), articles, strict=True):
        texts = card.title, card.risk, card.decision, *(field.text for field in card.details)
        assert all(f">{escape(text)}<" in article for text in texts)
    assert "Youden" in collapsed and "Youden" not in visible
    assert "Features of nodule 2" in collapsed and "<details open" not in page


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
@pytest.mark.parametrize("nodule_count", [1, 4])
def test_page_prints_on_one_sheet(nodule_count, tmp_path):
    views = [make_view(), make_view(plane="longitudinal", source=1)]
    suggestions = (Suggestion("echogenicity", "hypoechoic or very hypoechoic"),)
    cells = {"composition": "solid", "margin": "extrathyroidal extension", "foci": "punctate+peripheral"}
    nodule = make_nodule(0.1, views, cells, laterality="right", suggestions=suggestions)
    result = make_result(*[nodule] * nodule_count, synthetic=True, left_out=(("a.png", "it is blank"),))
    write_exam_page(tmp_path / "exam.html", "Patient 7", result)
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=profile"]
    command = ["chromium", *options, "--print-to-pdf=exam.pdf", "exam.html"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "exam.pdf").read_bytes())) == 1
