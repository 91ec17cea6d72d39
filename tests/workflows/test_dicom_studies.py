import shutil

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom import uid
from scipy import ndimage

from rcaf_monai.errors import InputError
from rcaf_monai.reporting.exam.card import build_nodule_cards
from rcaf_monai.reporting.overlay import NODULE
from rcaf_monai.workflows.dicom_studies import find_studies, group_studies, load_predictor, report_study
from tests.dicom_studies import (
    build_study_tags,
    collect_content_values,
    get_nodule_groups,
    rasterize_polyline,
    read_report,
    write_study,
    write_undecodable_dicom,
)
from tests.release.outputs import FIXTURES
from tests.support import read_tree

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dicom_studies")]


@pytest.fixture(scope="module")
def predictor(predicted_run):
    return load_predictor(predicted_run, demo=True, precision="float32", score_uninformative=True)


def report_only_study(predictor, directory):
    (study,) = find_studies(directory / "in").studies
    return report_study(predictor, study, directory / "out").to_dict()


@pytest.fixture(scope="module")
def scored(predictor, tmp_path_factory):
    directory = tmp_path_factory.mktemp("study")
    files = write_study(
        directory / "in", build_study_tags("007", "Müller^Zoë", SpecificCharacterSet="ISO_IR 100"), clip=8
    )
    return report_only_study(predictor, directory), predictor.predict(files), files


def test_report_values_equal_predictor_result(scored, predictor):
    row, result, _ = scored
    _, exam = read_report(row["report"])
    assert exam["Probability of cancer"] == [pytest.approx(result.probability, abs=1e-9)]
    assert exam["Prevalence assumed"] == [pytest.approx(result.prevalence)]
    for name, title in (("default", "Even odds"), ("youden", "Youden"), ("sensitivity", "Sensitivity")):
        assert exam[f"Threshold: {title}"] == [pytest.approx(result.thresholds[name])]
        is_referred = result.probability >= result.thresholds[name]
        assert exam[f"Decision: {title}"] == ["Refer" if is_referred else "Do not refer"]
    assert predictor.model_stamp["model_id"] in exam["Algorithm Version"][0]
    assert exam["Comment"][0].startswith("Research use only")
    assert exam["Comment"][1].startswith("SYNTHETIC")


def test_each_nodule_has_its_contour_and_numbers_on_its_source_frame(scored):
    row, result, files = scored
    assert {frame.source for frame in result.frames} == {0, 1, 2}
    for group, card in zip(get_nodule_groups(row["measurements"]), build_nodule_cards(result), strict=True):
        view, source = card.key_view, group.roi.ContentSequence[0].ReferencedSOPSequence[0]
        assert source.ReferencedSOPInstanceUID == pydicom.dcmread(files[view.frame.source]).SOPInstanceUID
        assert source.get("ReferencedFrameNumber") == view.frame.number
        inside = rasterize_polyline(group.roi.value, view.mask.shape)
        assert np.array_equal(inside, ndimage.binary_fill_holes(view.mask))
        values = collect_content_values(group[0])
        assert values["Probability of cancer"] == [pytest.approx(100 * card.nodule.probability)]
        assert values["Diameter"] == [pytest.approx(card.nodule.diameter_mm)]


def test_overlay_equals_frame_with_mask_contour(scored):
    row, result, _ = scored
    assert result.frames
    for path, frame in zip(row["overlays"], result.frames, strict=True):
        rows, columns = frame.mask.shape
        image = hd.imread(path).pixel_array[:rows, :columns]
        edge = (image == NODULE).all(-1)
        assert np.array_equal(edge, frame.mask & ~ndimage.binary_erosion(frame.mask))
        assert np.array_equal(image[~edge, 0], frame.frame.pixels[~edge])


def test_results_copy_patient_attributes_and_are_skipped_as_input(scored):
    row, _, files = scored
    written, source = sorted(row["report"].parent.iterdir()), pydicom.dcmread(files[0])
    for result in map(pydicom.dcmread, written):
        assert result.PatientName == "Müller^Zoë"
        for keyword in ("PatientID", "PatientBirthDate", "StudyInstanceUID", "AccessionNumber", "StudyDate"):
            assert result[keyword] == source[keyword]
    again = group_studies([*files, *written])
    assert [list(study.headers) for study in again.studies] == [files]
    assert again.skipped == dict.fromkeys(written, "it is a result of rcaf-monai")


@pytest.mark.parametrize(
    ("tags", "status", "reason"),
    [
        ({"BodyPartExamined": "BREAST"}, "Refused", "its body part is BREAST"),
        ({"Modality": "CT"}, "Refused", "its modality is CT"),
        ({"PixelData": bytes(10)}, "Failed", "IM1_0.dcm cannot be read"),
    ],
)
def test_report_of_unscored_study_contains_reason(predictor, tmp_path, tags, status, reason):
    write_study(tmp_path / "in", build_study_tags("1", "A^B", **tags), stills=1)
    row = report_only_study(predictor, tmp_path)
    _, exam = read_report(row["report"])
    assert exam["Status of the analysis"] == [status]
    assert any(reason in comment for comment in exam["Comment"])
    assert not row["overlays"] and not row["measurements"]
    (summary,) = map(pydicom.dcmread, row["summaries"])
    assert ("SourceImageSequence" in summary) == (status == "Refused")
    assert not [name for name in exam if name.startswith("Probability")]
    decisions = [values for name, values in exam.items() if name.startswith("Decision")]
    assert decisions == ([["Refer"]] * 3 if status == "Refused" else [])


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_nonconformant_attributes_are_copied_verbatim(predictor, tmp_path):
    retired = "1.2.840.10008.5.1.4.1.1.6"
    tags = {"PatientSex": "U", "PatientBirthDate": "00000000", "SOPClassUID": retired}
    other = pydicom.Dataset()
    other.IssuerOfPatientID = "Zürich"
    tags |= {
        "SpecificCharacterSet": "ISO_IR 100",
        "OtherPatientIDsSequence": [other],
        "PatientWeight": "72.25",
    }
    (file,) = write_study(tmp_path / "in", tags | {"SequenceOfUltrasoundRegions": []}, stills=1)
    file.write_bytes(file.read_bytes().replace(b"72.25", b"72,25"))
    row = report_only_study(predictor, tmp_path)
    report, _ = read_report(row["report"])
    assert report.OtherPatientIDsSequence[0].IssuerOfPatientID == "Zürich"
    assert (report.PatientSex, report.PatientBirthDate, report.PatientName) == ("U", "00000000", "")
    series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    assert series.ReferencedSOPSequence[0].ReferencedSOPClassUID == retired
    assert "Width" not in collect_content_values(get_nodule_groups(row["measurements"])[0][0])
    assert collect_content_values(report.content[0])["Size"][0].startswith("Not measured")


def test_undecodable_file_and_copy_do_not_change_probability(predictor, tmp_path):
    tags = build_study_tags("1", "A^B")
    files = write_study(tmp_path / "in", tags)
    shutil.copy(files[0], tmp_path / "in/IM9.dcm")
    write_undecodable_dicom(tmp_path / "in/htj2k.dcm", uid.HTJ2K, SeriesInstanceUID="1.9", **tags)
    row = report_only_study(predictor, tmp_path)
    assert (row["status"], row["probability"]) == ("ok", predictor.predict(files).probability)
    comments = " ".join(read_report(row["report"])[1]["Comment"])
    assert "transfer syntax High-Throughput" in comments and "copy of IM1_0.dcm" in comments


def read_uids(directory):
    datasets = map(pydicom.dcmread, directory.rglob("*.dcm"))
    return {uid for dataset in datasets for uid in (dataset.SeriesInstanceUID, dataset.SOPInstanceUID)}


@pytest.mark.parametrize("tags", [{}, {"BodyPartExamined": "BREAST"}])
def test_rerun_adds_no_file_and_another_retrieval_has_the_same_uids(predictor, tmp_path, tags):
    files = write_study(tmp_path / "in", build_study_tags("1", "A^B", **tags))
    report_only_study(predictor, tmp_path)
    first_files = read_tree(tmp_path / "out")
    report_only_study(predictor, tmp_path)
    assert read_tree(tmp_path / "out") == first_files
    shutil.copytree(tmp_path / "out", tmp_path / "again/in")
    for file, name in zip([*files, files[0]], ["z", "b", "copy"], strict=True):
        shutil.copy(file, tmp_path / "again/in" / name)
    report_only_study(predictor, tmp_path / "again")
    assert read_uids(tmp_path / "again/out") == read_uids(tmp_path / "out")


def test_another_model_prevalence_or_image_gives_new_series(predictor, predicted_run, tmp_path):
    tags = build_study_tags("1", "A^B")
    write_study(tmp_path / "in", tags, stills=1)
    other_model = load_predictor(FIXTURES / "predicted_masks", demo=True)
    shifted = load_predictor(predicted_run, demo=True, prevalence=0.05, score_uninformative=True)
    predictors = [predictor, other_model, shifted]
    rows = [report_only_study(each_predictor, tmp_path) for each_predictor in predictors]
    write_study(tmp_path / "in", tags, stills=1, seed=2)
    rows.append(report_only_study(predictor, tmp_path))
    reports = [pydicom.dcmread(row["report"]) for row in rows]
    assert len({report.SeriesInstanceUID for report in reports}) == 4
    for report, each_predictor in zip(reports, [*predictors, predictor], strict=True):
        assert each_predictor.model_stamp["model_id"] in report.SeriesDescription
        assert report.SeriesDate and report.SeriesTime


def test_model_directory_must_hold_exactly_one_bundle(tmp_path):
    shutil.copytree(FIXTURES / "predicted_masks", tmp_path / "first")
    assert load_predictor(tmp_path, demo=True).model_stamp["model_id"] == "94d41402276c"
    shutil.copytree(tmp_path / "first", tmp_path / "second")
    with pytest.raises(InputError, match="several bundles: first, second"):
        load_predictor(tmp_path, demo=True)


def test_persons_with_same_study_uid_are_separate_studies(tmp_path):
    first = write_study(tmp_path, build_study_tags("1", "A^B", StudyInstanceUID="1.2"), stills=1)
    second = write_study(tmp_path, build_study_tags("1", "C^D", StudyInstanceUID="1.2"), stills=1, seed=2)
    without_uid = write_study(tmp_path, build_study_tags("1", "A^B", StudyInstanceUID=""), stills=1, seed=3)
    groups = find_studies(tmp_path)
    assert [list(study.headers) for study in groups.studies] == [first, second]
    assert "no StudyInstanceUID" in groups.skipped[without_uid[0]]


def test_bundle_without_segmenter_or_real_training_data_is_refused(tiny_run, predicted_run):
    with pytest.raises(InputError, match="needs expert masks"):
        load_predictor(tiny_run, demo=True)
    with pytest.raises(InputError, match="trained on phantoms"):
        load_predictor(predicted_run)
