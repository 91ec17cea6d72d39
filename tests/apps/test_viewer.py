"""The documented round trip between a real Orthanc and the Deploy app, and its results in the real OHIF."""

import re
import shlex
import sys

import numpy as np
import pydicom
import pytest
from PIL import Image
from scipy import ndimage

from rcaf_monai import Predictor
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.reporting.exam.card import build_nodule_cards
from tests.apps.orthanc import run_offline
from tests.dicom_studies import build_study_tags, rasterize_polyline, write_study
from tests.release.outputs import FIXTURES
from tests.support import read_json

pytestmark = pytest.mark.xdist_group("viewer")
BUNDLE = FIXTURES / "predicted_masks"


@pytest.fixture(scope="module")
def directory(checkout, tmp_path_factory):
    """Holds `scanner/`, with a clip that is scored and a still that is refused."""
    directory = tmp_path_factory.mktemp("viewer")
    write_study(directory / "scanner", build_study_tags("scored", "A^B", Laterality="L"), stills=0, clip=12)
    refused_tags = build_study_tags("refused", "C^D", BodyPartExamined="BREAST")
    write_study(directory / "scanner", refused_tags, seed=2, stills=1)
    return directory


@pytest.fixture(scope="module")
def observations(checkout, deploy_python, directory):
    manual = (checkout / "docs/deploy.md").read_text("utf-8")
    (script,) = (block for block in re.findall(r"```bash\n(.*?)```", manual, re.DOTALL) if "movescu" in block)
    command = shlex.join(map(str, [deploy_python, "-m", "rcaf_deploy", "--demo", "-m", BUNDLE]))
    (directory / "round_trip.sh").write_text(
        script.replace(".venv-deploy/bin/python -m rcaf_deploy", command)
    )
    run_offline(sys.executable, "-m", "tests.apps.pacs_round_trip", directory, cwd=checkout)
    return read_json(directory / "observations.json")


@pytest.fixture(scope="module")
def cards(directory):
    return build_nodule_cards(Predictor.load(BUNDLE).predict([directory / "scanner/IM1_0.dcm"]))


def test_second_round_trip_adds_nothing_to_the_archive(observations, directory):
    result_count = len(list(directory.glob("first/RESULTS/*/*.dcm")))
    assert len(list(directory.glob("second/DICOM/*"))) == 2 + result_count
    assert observations["counts"] == [[2 + 3 + 2, 2 + result_count]] * 2


def test_every_result_series_loads_without_an_error(observations):
    assert observations["errors"] == []
    scored_series = {"scored-report", "scored-measurements", "scored-images"}
    assert set(observations) == {"errors", "counts", "refused-report", "refused-images", *scored_series}


def test_contour_and_numbers_are_drawn_on_the_source_frame(observations, cards, directory):
    viewport, nodule, view = observations["scored-measurements"], cards[0].nodule, cards[0].key_view
    source_uid = pydicom.dcmread(directory / "scanner/IM1_0.dcm").SOPInstanceUID
    assert view.frame.number > 1 and viewport["image"].endswith(f"/{source_uid}/frames/{view.frame.number}")
    masks = [
        rasterize_polyline(np.array(line)[:, :2] + 0.5, view.mask.shape) for line in viewport["contours"]
    ]
    assert max(compute_dice(mask, ndimage.binary_fill_holes(view.mask)) for mask in masks) > 0.99
    labels = dict(line.split(": ", 1) for line in viewport["lines"])
    for name, expected, expected_unit in [
        ("Probability of cancer", 100 * nodule.probability, "%"),
        ("Diameter", nodule.diameter_mm, "mm"),
    ]:
        value, unit = labels[name].split()
        assert (float(value), unit) == (pytest.approx(expected, abs=0.01), expected_unit)


def test_report_shows_the_first_card_without_scrolling(observations, cards):
    assert set(cards[0].format_lines()[1:6]) <= set(observations["scored-report"]["lines"])


def test_refusal_reason_is_on_screen(observations):
    assert any("its body part is BREAST" in line for line in observations["refused-report"]["lines"])


@pytest.mark.parametrize("patient_id", ["scored", "refused"])
def test_image_series_opens_on_its_summary(observations, directory, patient_id):
    summaries = map(pydicom.dcmread, directory.glob("first/RESULTS/*/summary-*"))
    (summary,) = (item for item in summaries if (item.PatientID, item.InstanceNumber) == (patient_id, 1))
    viewport = observations[f"{patient_id}-images"]
    assert summary.SOPInstanceUID in viewport["image"]
    screenshot = Image.open(directory / f"{patient_id}-images.png").convert("L")
    shown = screenshot.resize((summary.Columns, summary.Rows), box=viewport["box"])
    expected = Image.fromarray(summary.pixel_array).convert("L")
    assert np.corrcoef(np.ravel(shown), np.ravel(expected))[0, 1] > 0.8
