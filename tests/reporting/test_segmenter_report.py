import base64
import io
import re

import numpy as np
from PIL import Image, ImageDraw

from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.data.cohort import Cohort, Exam, Sample
from rcaf_monai.evaluation.segmentation import compute_segmentation_metrics, summarize_segmentation
from rcaf_monai.files import to_json_compatible
from rcaf_monai.reporting.segmentation.cases import write_segmenter_cases
from rcaf_monai.reporting.segmentation.model_card import format_segmenter_card
from rcaf_monai.reporting.segmentation.report import write_segmenter_report
from rcaf_monai.reporting.segmentation.results import SegmenterMetrics, SegmenterReport
from rcaf_monai.training.segmentation.dataset import SegmentationCase
from tests.data.samples import make_speckle, save_image
from tests.reporting.runs import PRIVATE_FIELDS, parse_tables, strip_figures

MASK = np.zeros((300, 430), bool)
MASK[200:245, 100:200] = True
SETTINGS = {
    "scan_area": True,
    "remove_overlays": True,
    "encoder_weights": "doe.safetensors",
    "image_size": 28,
    "batch_size": 4,
}


def build_segmenter_report(directory, burned_in_text="I"):
    """Return the report of two frames, with a Dice of 1 and 0.5 and text under the scan."""
    pixels = np.zeros(MASK.shape, np.uint8)
    pixels[50:250, 60:360] = np.maximum(make_speckle(0, (200, 300)), 50)
    image = Image.fromarray(pixels)
    ImageDraw.Draw(image).text((100, 256), burned_in_text, 255)
    image_path = save_image(directory / "doe_scan.png", np.asarray(image))
    sample = Sample(image_path, mask=save_image(directory / "doe_mask.png", MASK), spacing=(0.1, 0.1))
    exams = Exam("doe1", (sample,)), Exam("doe2", (sample,))
    scores = [compute_segmentation_metrics(np.roll(MASK, shift, 1), MASK, (0.1, 0.1)) for shift in (0, 50)]
    summary = to_json_compatible(summarize_segmentation(scores, ["doe1", "doe2"], 2, 20, 0))
    model = SegmenterMetadata(
        synthetic=False, parameters=2_000_000, patients=7, frames=9, steps=3, metrics={"test": summary}
    )
    cases = [(SegmentationCase(exam, exam.samples), score) for exam, score in zip(exams, scores, strict=True)]
    return SegmenterReport(Cohort(exams, **PRIVATE_FIELDS), model, SETTINGS, [0.9, 0.5, 0.4], cases)


def render_cases(directory, burned_in_text):
    report = build_segmenter_report(directory, burned_in_text)
    write_segmenter_cases(directory / "cases.html", report, lambda _: MASK)
    return (directory / "cases.html").read_text(encoding="utf-8")


def test_report_and_card_show_the_mean_dice_and_nothing_of_a_patient(tmp_path):
    report = build_segmenter_report(tmp_path)
    write_segmenter_report(tmp_path / "report.html", report)
    page, card = (
        (tmp_path / "report.html").read_text(encoding="utf-8"),
        format_segmenter_card(report.model, SETTINGS),
    )
    assert parse_tables(page, "Summary")[0]["Dice"][0].startswith("0.750 (")
    assert "| Dice | 0.750 (" in card
    assert "The median Dice is 0.750." in page
    assert "image/jpeg" not in page
    assert not re.search(r"doe(?!s)", strip_figures(page) + card, re.IGNORECASE)


def test_metrics_json_has_the_training_counts_and_each_split(tmp_path):
    model = build_segmenter_report(tmp_path).model
    training = {"synthetic": False, "patients": 7, "frames": 9, "steps": 3, "parameters": 2_000_000}
    expected = {"format": 1, "synthetic": False, "training": training, "test": model.metrics["test"]}
    assert to_json_compatible(SegmenterMetrics.from_metadata(model)) == expected


def test_cases_page_is_confidential_and_lists_the_lowest_dice_first(tmp_path):
    page = render_cases(tmp_path, "I")
    assert re.findall(r"<figcaption>Patient (\w+), doe_scan.png: Dice (.*?)<", page) == [
        ("doe2", "0.50"),
        ("doe1", "1.00"),
    ]
    assert "<strong>Confidential." in page


def test_gallery_is_independent_of_text_in_the_margins(tmp_path):
    page = render_cases(tmp_path, "DOE, JANE")
    assert page == render_cases(tmp_path, "I")
    image = Image.open(io.BytesIO(base64.b64decode(re.findall(r'jpeg;base64,([^"]+)', page)[0])))
    assert np.asarray(image).std() > 10
