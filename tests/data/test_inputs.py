import io
import json

import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from rcaf_monai import InputError
from rcaf_monai.data.inputs import open_inputs
from tests.data.samples import add_color_flow, build_dicom, make_speckle, save_dicom, save_image, write_cohort
from tests.dicom_studies import write_undecodable_dicom

GRAY = make_speckle(0)


def get_file_names(inputs):
    return {exam.key[:2]: [sample.image.name for sample in exam.samples] for exam in inputs.exams}


def test_dicom_directory_gives_one_exam_per_patient_and_study(tmp_path):
    for name, tags in {
        "x/IM1": {"InstanceNumber": 2},
        "y/IM2": {"InstanceNumber": 1, "BodyPartExamined": "THYROID"},
        "IM3": {"StudyInstanceUID": "1.2.4"},
        "IM4": {"PatientID": "../x"},
        "IM5": {"PatientID": "", "PatientName": "A"},
        "IM6": {"PatientID": "", "PatientName": "B"},
        "ct": {"Modality": "CT", "StudyInstanceUID": "1.2.5"},
        "ours": {"Manufacturer": "rcaf-monai", "SOPClassUID": uid.SecondaryCaptureImageStorage},
        "report": {"SOPClassUID": uid.ComprehensiveSRStorage, "Modality": "SR"},
    }.items():
        save_dicom(tmp_path / name, build_dicom(GRAY, **tags))
    save_dicom(tmp_path / "flow", build_dicom(add_color_flow(GRAY), "RGB"))
    (tmp_path / "notes.txt").write_text("hello")

    inputs = open_inputs(tmp_path, masks=False)
    assert get_file_names(inputs) == {
        ("p", "1.2.3"): ["IM2", "IM1"],
        ("p", "1.2.4"): ["IM3"],
        ("../x", "1.2.3"): ["IM4"],
        ("1.2.3", "1.2.3"): ["IM5"],
        ("1.2.3", "1.2.3-2"): ["IM6"],
    }
    assert not inputs.failed
    assert {exclusion.item: exclusion.reason for exclusion in inputs.skipped} == {
        "ct": "its modality is CT, not ultrasound",
        "notes.txt": "it is not an image",
        "ours": "it is a result of rcaf-monai",
        "report": "it is not an image but Comprehensive SR Storage",
        "flow of patient p": "it is colour Doppler, not B-mode",
    }


def test_invalid_exam_does_not_affect_others(tmp_path):
    save_dicom(tmp_path / "clip", build_dicom(np.stack([GRAY] * 4), PatientID="good"))
    save_dicom(tmp_path / "breast", build_dicom(GRAY, PatientID="breast", BodyPartExamined="BREAST"))
    save_dicom(tmp_path / "whole", build_dicom(GRAY, PatientID="cut"))
    cut = save_dicom(tmp_path / "cut", build_dicom(np.stack([GRAY] * 4), PatientID="cut"))
    cut.write_bytes(cut.read_bytes()[:-500])
    (tmp_path / "empty.dcm").touch()

    inputs = open_inputs(tmp_path, masks=False)
    assert get_file_names(inputs) == {("good", "1.2.3"): ["clip"]}
    assert inputs.exams[0].samples[0].frame is None
    reasons = {key[0]: reason for key, reason in inputs.failed.items()}
    assert reasons.keys() == {"breast", "cut", "empty"}
    assert "body part is BREAST" in reasons["breast"]
    assert "truncated" in reasons["cut"]
    assert inputs.refused == {("breast", "1.2.3", "")}
    assert ("breast", "1.2.3") in get_file_names(open_inputs(tmp_path, masks=False, body_parts=["breast"]))


def test_input_of_only_another_modality_is_refused_by_name(tmp_path):
    path = save_dicom(tmp_path / "a.dcm", build_dicom(GRAY, Modality="MR"))
    for given in (path, tmp_path):
        (reason,) = open_inputs(given, masks=False).failed.values()
        assert "MR, not ultrasound" in reason


def test_each_raster_file_is_one_exam(tmp_path):
    for name in ("a.png", "a.jpg", "b.png", "more/b.png"):
        save_image(tmp_path / name, GRAY)
    assert [key[0] for key in get_file_names(open_inputs(tmp_path, masks=False))] == [
        "a.jpg",
        "a.png",
        "b",
        "more/b",
    ]
    assert get_file_names(open_inputs(tmp_path / "b.png", masks=False)) == {("b", ""): ["b.png"]}
    with pytest.raises(InputError, match="--masks predicted"):
        open_inputs(tmp_path, masks=True)


def test_empty_directory_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no ultrasound image"):
        open_inputs(tmp_path, masks=False)


def test_invalid_row_fails_only_its_exam_and_labels_are_optional(tmp_path):
    rows = ["a,images/0.png,mask.png,unknown", "b,images/1.png,mask.png,1", "b,images/2.png,gone.png,1"]
    path = write_cohort(tmp_path, "\n".join(["patient_id,image,mask,label", *rows]))
    inputs = open_inputs(path, masks=True)
    assert get_file_names(inputs) == {("a", ""): ["0.png"]}
    assert "cohort.csv row 4" in inputs.failed["b", "", ""]
    assert [exam.label for exam in open_inputs(path, masks=False).exams] == [None, 1]


def get_skip_reasons(inputs):
    return {exclusion.item: exclusion.reason for exclusion in inputs.skipped}


def test_unsupported_files_are_listed_and_rest_of_study_is_kept(tmp_path):
    save_dicom(tmp_path / "still", build_dicom(GRAY))
    save_dicom(tmp_path / "volume", build_dicom(GRAY, SOPClassUID=uid.EnhancedUSVolumeStorage))
    write_undecodable_dicom(tmp_path / "clip", uid.HTJ2KLossless)
    write_undecodable_dicom(tmp_path / "other", uid.HTJ2K, PatientID="q")
    inputs = open_inputs(tmp_path, masks=False)
    assert get_file_names(inputs) == {("p", "1.2.3"): ["still"]}
    assert "transfer syntax High-Throughput" in get_skip_reasons(inputs)["clip of patient p"]
    assert "Enhanced US Volume" in get_skip_reasons(inputs)["volume of patient p"]
    assert inputs.refused == {("q", "1.2.3", "")}
    assert "High-Throughput JPEG 2000" in inputs.failed["q", "1.2.3", ""]


def test_copies_of_sop_instance_are_used_once(tmp_path):
    dataset = build_dicom(GRAY)
    original = save_dicom(tmp_path / "b/original", dataset)
    save_dicom(tmp_path / "c/identical", dataset)
    (tmp_path / "a_truncated").write_bytes(original.read_bytes()[:-500])
    Image.fromarray(GRAY).save(stream := io.BytesIO(), "JPEG", quality=85)
    dataset.PixelData, dataset.file_meta.TransferSyntaxUID = (
        encapsulate([stream.getvalue()]),
        uid.JPEGBaseline8Bit,
    )
    save_dicom(tmp_path / "a_lossy", dataset)
    inputs = open_inputs(tmp_path, masks=False)
    assert get_file_names(inputs) == {("p", "1.2.3"): ["original"]}
    reason = "it is a copy of original, with the same SOPInstanceUID"
    assert get_skip_reasons(inputs) == dict.fromkeys(("a_lossy", "a_truncated", "c/identical"), reason)


def test_different_images_with_same_sop_instance_uid_are_all_used(tmp_path):
    for seed in range(3):
        save_dicom(tmp_path / f"IM{seed}", build_dicom(np.pad(make_speckle(seed), 30), SOPInstanceUID="1.2"))
    assert get_file_names(open_inputs(tmp_path, masks=False)) == {("p", "1.2.3"): ["IM0", "IM1", "IM2"]}


@pytest.mark.parametrize("name", ["clip.mp4", "clip.AVI", "clip.mov"])
def test_damaged_video_file_fails_alone(tmp_path, name):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypmp42" + bytes(200))
    save_image(tmp_path / "a.png", GRAY)
    inputs = open_inputs(tmp_path, masks=False)
    assert [exam.patient_id for exam in inputs.exams] == ["a"]
    assert inputs.failed["clip", "", ""].startswith(f"{name} cannot be read")


def test_output_directories_and_broken_links_are_listed_and_not_read(tmp_path):
    for name in ("a.png", "current/masks/a.png", "earlier/masks/a.png"):
        save_image(tmp_path / name, GRAY)
    (tmp_path / "earlier/run.json").write_text(
        json.dumps({"job": "segment", "versions": {"rcaf-monai": "1"}})
    )
    (tmp_path / "unmounted").symlink_to(tmp_path / "missing")
    inputs = open_inputs(tmp_path, masks=False, output_directory=tmp_path / "current")
    assert get_file_names(inputs) == {("a", ""): ["a.png"]}
    assert get_skip_reasons(inputs) == {
        **dict.fromkeys(("current", "earlier"), "it is an output directory of rcaf"),
        "unmounted": "it cannot be read (broken symbolic link)",
    }


def test_mask_beside_its_dicom_image_is_not_an_exam(tmp_path):
    save_dicom(tmp_path / "a.dcm", build_dicom(GRAY))
    for name in ("a_mask.png", "other/a_mask.png"):
        save_image(tmp_path / name, GRAY)
    inputs = open_inputs(tmp_path, masks=False)
    assert get_file_names(inputs) == {("p", "1.2.3"): ["a.dcm"], ("other/a_mask", ""): ["a_mask.png"]}
    assert get_skip_reasons(inputs) == {"a_mask.png": "it is named as a mask of a; give a manifest to use it"}
