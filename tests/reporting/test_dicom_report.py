import shutil
from dataclasses import replace
from io import BytesIO

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import Dataset
from scipy import ndimage

from rcaf_monai import Predictor
from rcaf_monai.imaging.io.dicom import read_header
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.reporting.dicom.measurement_report import build_measurement_report, trace_polyline
from rcaf_monai.reporting.dicom.secondary_capture import (
    build_card_captures,
    build_overlay_captures,
    build_reason_capture,
)
from rcaf_monai.reporting.dicom.series import StudyContent
from rcaf_monai.reporting.dicom.text_report import build_text_report
from rcaf_monai.reporting.exam.card_image import draw_card
from tests.data.samples import build_dicom, make_speckle, save_dicom
from tests.dicom_studies import (
    build_region,
    build_study_tags,
    collect_content_values,
    find_validator_errors,
    get_nodule_groups,
    rasterize_polyline,
    read_report,
)
from tests.release.outputs import FIXTURES

SHAPE = (128, 160)
BOXES = np.s_[20:50, 20:60], np.s_[70:110, 100:130]


def encode_dataset(dataset):
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    file.seek(0)
    return file


def build_instances(content):
    """Both reports, the cards and the overlays."""
    reports = build_text_report(content), build_measurement_report(content)
    return [*reports, *build_card_captures(content), *build_overlay_captures(content)]


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    """Two rectangular nodules in one lossy Latin-1 image of the left lobe, with 0.2 × 0.1 mm pixels."""
    request = Dataset()
    request.RequestedProcedureID, request.RequestedProcedureDescription = "RP1", "Schilddrüse"
    tags = build_study_tags("1", "A^B", SpecificCharacterSet="ISO_IR 100", SeriesInstanceUID="1.2.4")
    tags |= {"InstitutionName": "Zürich", "Laterality": "L", "RequestAttributesSequence": [request]}
    tags |= {"LossyImageCompression": "01", "LossyImageCompressionRatio": "12.5"}
    tags |= {"PixelAspectRatio": [2, 1], "SequenceOfUltrasoundRegions": [build_region()]}
    path = save_dicom(tmp_path_factory.mktemp("sr") / "IM1", build_dicom(make_speckle(0, SHAPE), **tags))
    mask = np.zeros(SHAPE, bool)
    for box in BOXES:
        mask[box] = True
    result = Predictor.load(FIXTURES / "rcaf", refuse=False).predict([path], [mask])
    return StudyContent(result, [read_header(path)], "abc", "float32")


@pytest.mark.parametrize("seed", range(20))
def test_the_polyline_encloses_exactly_the_pixels_of_a_ragged_component(seed):
    labels, _ = ndimage.label(np.random.default_rng(seed).random((9, 14)) > 0.5, np.ones((3, 3)))
    mask = labels == np.bincount(labels[labels > 0]).argmax()
    line = trace_polyline(mask)
    assert np.array_equal(rasterize_polyline(line, mask.shape), ndimage.binary_fill_holes(mask))
    assert np.array_equal(line[0], line[-1]) and line.min() >= 0 and (line.max(0) <= (14, 9)).all()


def test_no_nodule_is_a_referral_without_a_probability():
    result = ExamResult("no_nodule", "no nodule found", decisions={"youden": True})
    pixels = make_speckle(0)
    content = StudyContent(result, [build_dicom(pixels, SeriesInstanceUID="1.2.4")], "abc", "float32")
    report, exam = read_report(encode_dataset(build_text_report(content)))
    assert exam["Decision: Youden"] == ["Refer"] and "Probability of cancer" not in exam
    summary = collect_content_values(report.content[0].ContentSequence[0])
    assert summary["Comment"][1].startswith("No probability: no nodule found. That is no sign of low risk")
    image = build_reason_capture(content, pixels).pixel_array
    rows, columns = pixels.shape
    assert np.array_equal(image[:rows, :columns, 0], pixels) and image[rows:].max() == 255


def test_each_measurement_group_is_one_nodule_with_region_site_and_size(content):
    report = hd.sr.srread(encode_dataset(build_measurement_report(content)))
    assert report.ConceptNameCodeSequence[0].CodeValue == "126000"
    assert not report.content.get_image_measurement_groups()
    sizes = {}
    for group, card in zip(report.content.get_planar_roi_measurement_groups(), content.cards, strict=True):
        values = collect_content_values(group[0])
        (site,) = group.finding_sites
        assert (site.value.value, site.laterality.value) == ("79163004", "7771000")
        risk = group.get_measurements()[0]
        assert (risk.value, risk.unit.value) == (pytest.approx(100 * card.nodule.probability), "%")
        assert values["Decision: Sensitivity"] == [card.decision]
        (box,) = ndimage.find_objects(rasterize_polyline(group.roi.value, SHAPE).astype(int))
        sizes[BOXES.index(box)] = values["Height along the beam"] + values["Width"]
    assert sizes == {0: pytest.approx([6, 4]), 1: pytest.approx([8, 3])}


@pytest.mark.parametrize(("laterality", "expected_code"), [("isthmus", "40867004"), ("", "69748006")])
def test_site_without_a_side_has_no_laterality(content, laterality, expected_code):
    result = replace(content.result, nodules=(replace(content.result.nodules[0], laterality=laterality),))
    (group,) = get_nodule_groups(encode_dataset(build_measurement_report(replace(content, result=result))))
    assert [(site.value.value, site.laterality) for site in group.finding_sites] == [(expected_code, None)]


def test_text_report_and_images_carry_the_cards(content):
    report = hd.sr.srread(encode_dataset(build_text_report(content)))
    sections = report.content[0].ContentSequence[1:3]
    for section, capture, card in zip(sections, build_card_captures(content), content.cards, strict=True):
        lines = [f"{item.name.meaning}: {item.value}" for item in section.ContentSequence]
        assert [line.removeprefix("Finding: ").removeprefix("Comment: ") for line in lines] == (
            card.format_lines()
        )
        expected_image = np.asarray(draw_card(card))
        assert np.array_equal(capture.pixel_array[: len(expected_image) - 20], expected_image[:-20])


def test_results_inherit_request_institution_side_compression_and_aspect_ratio(content):
    instances = [pydicom.dcmread(encode_dataset(instance)) for instance in build_instances(content)]
    assert len({instance.SOPInstanceUID for instance in instances}) == 5
    for instance in instances:
        (request,) = instance.get("ReferencedRequestSequence") or instance.RequestAttributesSequence
        assert (request.RequestedProcedureID, request.RequestedProcedureDescription) == ("RP1", "Schilddrüse")
        assert instance.InstitutionName == "Zürich"
    assert instances[0].ReferencedRequestSequence[0].AccessionNumber == "A1"
    images = instances[2:]
    assert {(i.Laterality, i.LossyImageCompression, i.LossyImageCompressionRatio) for i in images} == {
        ("L", "01", 12.5)
    }
    assert [image.get("PixelAspectRatio") for image in images] == [None, None, [2, 1]]


def test_jpeg_baseline_is_lossy_and_mixed_sides_are_stated_per_image(content):
    header = build_dicom(make_speckle(0), SeriesInstanceUID="1.2.5", Laterality="R")
    header.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    (overlay,) = build_overlay_captures(replace(content, headers=[header, *content.headers]))
    assert (overlay.LossyImageCompression, overlay.ImageLaterality) == ("01", "R")
    assert "Laterality" not in overlay


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
def test_results_with_inherited_attributes_pass_dciodvfy(content, tmp_path):
    for instance in build_instances(content):
        assert find_validator_errors(save_dicom(tmp_path / "instance.dcm", instance)) == []
