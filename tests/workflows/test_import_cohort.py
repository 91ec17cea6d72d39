"""The files that `rcaf import` writes, and the commands that read them."""

import errno
import json
import shutil
from datetime import datetime
from unittest.mock import Mock

import numpy as np
import openpyxl
import pydicom
import pytest
from PIL import Image

from rcaf_monai.cli import main
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import simulate_frames, simulate_sweep
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.imaging.io.dicom_seg_writer import write_dicom_segmentation
from tests.data.samples import make_speckle
from tests.dicom_studies import SIZE, build_region
from tests.pacs_exports import SHAPE, read_text_table, run_import, write_exported_study, write_rows
from tests.release.outputs import FIXTURES
from tests.support import TINY, read_json, read_tree

CLIP_TAGS = {"SOPClassUID": pydicom.uid.UltrasoundMultiFrameImageStorage}
CHARACTERISTICS = ["site", "scanner", "age", "sex", "laterality"]


def build_mask(column):
    mask = np.zeros(SHAPE, bool)
    mask[10:30, column : column + 15] = True
    return mask


def save_mask(path, mask):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(mask).save(path)


@pytest.fixture
def export(tmp_path):
    directory = tmp_path / "export of Doe"
    tags = {
        "InstitutionName": "North",
        "Manufacturer": "GE",
        "ManufacturerModelName": "E9",
        "PatientSex": "F",
    }
    write_exported_study(directory, "MRN7001", "ACC9001", images=[{"Laterality": "L"}, {}], **tags)
    clip = {"pixels": np.stack([make_speckle(seed) for seed in range(4)])} | CLIP_TAGS
    write_exported_study(directory, "MRN7002", "ACC9002", images=[{}, clip], PatientAge="061Y")
    return directory


@pytest.fixture
def table(tmp_path):
    rows = [["Accession", "Diagnosis"], ["ACC9001", "PTC"], ["ACC9002", "benign"], ["ACC9003", "PTC"]]
    return write_rows(tmp_path / "pathology.csv", rows)


def test_characteristics_come_from_the_headers(export, table, tmp_path):
    rows = run_import(export, table, tmp_path / "out").manifest.set_index("source_file")[CHARACTERISTICS]
    assert rows.loc["MRN7001/ACC9001/IM000001"].tolist() == ["North", "GE E9", "53", "F", "left"]
    assert rows.loc["MRN7002/ACC9002/IM000001"].tolist() == ["", "", "61", "", ""]


@pytest.mark.parametrize(
    ("character_set", "site"),
    [("ISO_IR 100", "Zürich"), ("ISO_IR 192", "北京"), (["", "ISO 2022 IR 87"], "山田")],
)
def test_site_is_decoded_in_the_character_set_of_its_file(character_set, site, table, tmp_path):
    write_exported_study(
        tmp_path / "export", "1", "ACC9001", SpecificCharacterSet=character_set, InstitutionName=site
    )
    assert run_import(tmp_path / "export", table, tmp_path / "out").manifest["site"].tolist() == [site]


def test_only_the_key_links_pseudonyms_to_the_source(export, table, tmp_path):
    output = run_import(export, table, tmp_path / "out")
    rows = output.manifest
    identifiers = {"Doe", "MRN700", "ACC900", "20240304", "2024-03-04", *rows["study_uid"]}
    for path, content in read_tree(output.directory).items():
        text = str(path) + ("" if path.suffix == ".dcm" else content.decode())
        has_identifier = any(identifier in text for identifier in identifiers)
        has_pseudonym = any(pseudonym in text for pseudonym in {*rows["patient_id"], *rows["exam_id"]})
        assert has_identifier == (path.name in ("id_key.csv", "unmatched.csv")), path
        assert (has_identifier and has_pseudonym) == (path.name == "id_key.csv"), path
    for row in rows.itertuples():
        assert (output.directory / row.image).read_bytes() == (export / row.source_file).read_bytes()


def test_pseudonyms_survive_a_move_and_later_studies_and_with_the_key_earlier_ones(export, table, tmp_path):
    def import_pseudonyms(source, name, *options):
        rows = run_import(source, table, tmp_path / name, *options).manifest.query("accession != 'ACC9003'")
        return rows[["patient_id", "exam_id", "image"]].to_numpy().tolist()

    expected = import_pseudonyms(export, "first")
    moved = shutil.move(export, tmp_path / "moved")
    write_exported_study(moved, "MRN7001", "ACC9003", "20250101")
    write_exported_study(moved, "MRN7000", "ACC9000")
    assert import_pseudonyms(moved, "second") == expected
    write_exported_study(moved, "MRN7001", "ACC8000", "20100101")
    assert import_pseudonyms(moved, "third", "--id_key", tmp_path / "first/id_key.csv") == expected


def test_pseudonyms_cannot_be_computed_without_the_study_uid(table, tmp_path):
    manifests = []
    for uid in ("1.2.3.1", "1.2.3.2"):
        write_exported_study(tmp_path / uid, "MRN7001", "ACC9001", StudyInstanceUID=uid)
        manifests.append(run_import(tmp_path / uid, table, tmp_path / f"out-{uid}").manifest)
    assert all(manifests[0][name][0] != manifests[1][name][0] for name in ("patient_id", "exam_id", "image"))


def test_masks_are_attached_by_path_uid_and_frame_number(export, table, tmp_path):
    masks = tmp_path / "masks"
    uid = pydicom.dcmread(export / "MRN7002/ACC9002/IM000001").SOPInstanceUID
    save_mask(masks / "ACC9001/IM000001_mask.png", build_mask(5))
    save_mask(masks / "ACC9001/IM000001_mask_1.png", build_mask(40))
    save_mask(masks / f"reader/{uid}.png", build_mask(20))
    save_mask(masks / "MRN7002/ACC9002/IM000002-frame0003.png", build_mask(30))
    save_mask(masks / "IM000002.png", build_mask(5))
    save_mask(masks / "ACC9001/IM000002.png", build_mask(5)[:40])
    save_mask(masks / "ACC9999/IM000001.png", build_mask(5))
    output = run_import(export, table, tmp_path / "out", "--masks", masks)

    expected = {
        ("MRN7001/ACC9001/IM000001", None): build_mask(5) | build_mask(40),
        ("MRN7002/ACC9002/IM000001", None): build_mask(20),
        ("MRN7002/ACC9002/IM000002", 3): build_mask(30),
    }
    source_files = dict(output.manifest[["image", "source_file"]].to_numpy())
    cohorts = (
        open_cohort(output.directory, scan_area=False),
        Datastore(output.directory / "images").read_labeled_cohort(),
    )
    for cohort in cohorts:
        samples = [sample for exam in cohort.exams for sample in exam.samples]
        actual = {(source_files[f"images/{s.image.name}"], s.frame): load_sample(s).mask for s in samples}
        np.testing.assert_equal(actual, expected)
        assert {sample.columns["age"] for sample in samples} == {"53", "61"}
    assert [exclusion.reason for exclusion in cohorts[0].excluded] == [
        "it has no mask yet; `rcaf segment` predicts one"
    ]
    reasons = output.get_reasons("mask")
    assert "2 DICOM files" in reasons["IM000002.png"] and f"{SHAPE[1]}x40" in reasons["ACC9001/IM000002.png"]
    assert "no DICOM file" in reasons["ACC9999/IM000001.png"] and len(reasons) == 3


def test_a_mask_of_an_unmatched_study_is_not_given_to_an_imported_one(export, tmp_path):
    table = write_rows(tmp_path / "pathology.csv", [["Accession", "Diagnosis"], ["ACC9001", "PTC"]])
    save_mask(tmp_path / "masks/IM000001.png", build_mask(5))
    output = run_import(export, table, tmp_path / "out", "--masks", tmp_path / "masks")
    assert set(output.manifest["mask_source"]) == {"pending"}


def test_a_seg_is_attached_by_reference_and_labelme_json_by_name(export, table, tmp_path):
    tags = {"StudyID": "1", "StudyTime": "101112", "PatientSex": "F"}
    (image,) = write_exported_study(export, "MRN7003", "ACC9003", **tags)
    write_dicom_segmentation(image.with_name("IM000002"), build_mask(5)[None], image)
    write_dicom_segmentation(image.with_name("IM000003"), build_mask(40), image, algorithm_type="AUTOMATIC")
    shape = {"label": "nodule", "shape_type": "polygon", "points": [[5, 5], [40, 5], [40, 40], [5, 40]]}
    content = {
        "shapes": [shape],
        "imagePath": "IM000001.png",
        "imageHeight": SHAPE[0],
        "imageWidth": SHAPE[1],
    }
    (export / "MRN7001/ACC9001/IM000001.json").write_text(json.dumps(content))
    output = run_import(export, table, tmp_path / "out", "--masks", export)
    masks = {
        row.accession: np.asarray(Image.open(output.directory / row.mask)) > 0
        for row in output.manifest.query("mask != ''").itertuples()
    }
    assert set(masks) == {"ACC9001", "ACC9003"} and np.array_equal(masks["ACC9003"], build_mask(5))
    assert masks["ACC9001"][6:40, 6:40].all() and not masks["ACC9001"][42:].any()


def test_masks_may_lie_beside_their_images(export, table, tmp_path):
    save_mask(export / "MRN7001/ACC9001/IM000001_mask.png", build_mask(5))
    output = run_import(export, table, tmp_path / "out", "--masks", export)
    assert output.manifest.query("mask != ''")["source_file"].tolist() == ["MRN7001/ACC9001/IM000001"]
    assert not output.get_reasons("file") and not output.get_reasons("mask")


def test_check_accepts_clips_without_masks_only_if_masks_are_not_required(export, table, tmp_path, capsys):
    directory = run_import(export, table, tmp_path / "out").directory
    with pytest.raises(SystemExit, match="has no mask yet; `rcaf segment`"):
        main(["check", str(directory)])
    main(["check", str(directory), "--masks", "False"])
    assert "No errors" in capsys.readouterr().out


def test_images_are_hard_links_or_across_file_systems_copies(export, table, tmp_path, monkeypatch):
    linked = run_import(export, table, tmp_path / "linked").directory / "images"
    monkeypatch.setattr("os.link", Mock(side_effect=OSError(errno.EXDEV, "cross-device link")))
    copied = run_import(export, table, tmp_path / "copied").directory / "images"
    assert [{path.stat().st_nlink for path in root.glob("*.dcm")} for root in (linked, copied)] == [{2}, {1}]
    assert read_tree(copied) == read_tree(linked)


def test_import_decodes_no_pixel_data(export, table, tmp_path):
    for path in export.rglob("IM*"):
        path.write_bytes(path.read_bytes()[:-3000])
    assert len(run_import(export, table, tmp_path / "out").manifest) == 4


@pytest.mark.slow
def test_worker_processes_give_the_same_manifest(export, table, tmp_path, monkeypatch):
    expected = run_import(export, table, tmp_path / "serial").manifest
    monkeypatch.setattr("rcaf_monai.data.importing.studies.FILES_PER_WORKER", 4)
    assert run_import(export, table, tmp_path / "parallel").manifest.equals(expected)


def test_import_without_a_match_fails_with_reasons_and_can_be_rerun(export, tmp_path):
    table = write_rows(tmp_path / "pathology.csv", [["Accession", "Diagnosis"], ["ACC9001", "NIFTP"]])
    with pytest.raises(SystemExit, match="none of the 2 studies"):
        run_import(export, table, tmp_path / "out")
    assert "'NIFTP' is indeterminate" in (tmp_path / "out/unmatched.csv").read_text()
    diagnosis_map = write_rows(tmp_path / "map.csv", [["diagnosis", "label"], ["niftp", "benign"]])
    output = run_import(export, table, tmp_path / "out", "--diagnosis_map", diagnosis_map)
    assert output.get_labels() == {"ACC9001": "benign"}
    with pytest.raises(SystemExit, match="finished run"):
        run_import(export, table, tmp_path / "out")


def test_an_existing_images_directory_is_never_replaced(export, table, tmp_path):
    save_mask(tmp_path / "out/images/mine.png", build_mask(5))
    before = read_tree(tmp_path / "out")
    with pytest.raises(SystemExit, match="already holds images"):
        run_import(export, table, tmp_path / "out")
    assert read_tree(tmp_path / "out") == before


def write_phantom_export(directory, patient_count):
    """Write `export/`, masks for the first still of most studies, and an untidy `pathology.xlsx`."""
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in (
        ["Thyroid surgery, 2024"],
        [],
        ["Name", "MRN ", "Acc #", "Date of surgery", "Final Diagnosis"],
    ):
        sheet.append(row)
    diagnoses = (
        ["Benign", "colloid nodule ", "No evidence of malignancy"],
        ["PTC", "Papillary carcinoma", "MALIGNANT"],
    )
    for number in range(1, patient_count + 1):
        label, patient_id, accession = number % 2, f"{number:06d}", f"00{4000 + number}"
        stills = simulate_frames(label=label, seed=number, frames=2, size=SIZE)
        images = [{"pixels": annotated.frame.pixels} for annotated in stills]
        if number == 1:
            sweep = simulate_sweep(label=label, seed=number, frames=4, size=SIZE)
            images.append({"pixels": np.stack([annotated.frame.pixels for annotated in sweep])} | CLIP_TAGS)
        row_mm, column_mm = stills[0].frame.spacing
        tags = {"PatientName": f"Doe^Number{number}", "PatientSex": "FFM"[number % 3]}
        tags["SequenceOfUltrasoundRegions"] = [build_region(x=column_mm / 10, y=row_mm / 10)]
        write_exported_study(directory / "export/DICOM", patient_id, accession, images=images, **tags)
        if number > 4:
            save_mask(directory / "masks" / accession / "IM000001.png", stills[0].mask)
        diagnosis = "Bethesda IV" if number == patient_count else diagnoses[label][number % 3]
        sheet.append(["Doe", number, int(accession) if number % 4 else None, datetime(2024, 4, 2), diagnosis])
    workbook.save(directory / "pathology.xlsx")


@pytest.mark.slow
def test_export_and_untidy_sheet_go_through_import_segment_and_train(tmp_path, monkeypatch):
    write_phantom_export(tmp_path, 25)
    monkeypatch.chdir(tmp_path)
    output = run_import("export", "pathology.xlsx", tmp_path / "cohort", "--masks", "masks")
    assert output.get_labels("source_patient_id") == {
        f"{number:06d}": "malignant" if number % 2 else "benign" for number in range(1, 25)
    }
    assert list(output.get_reasons("row")) == ["28"]

    main(["segment", "cohort", "--bundle", str(FIXTURES / "segmenter"), "--output_dir", "segmented"])
    imported, segmented = output.manifest, read_text_table(tmp_path / "segmented/manifest.csv")
    given_masks = {str(tmp_path / "cohort" / mask) for mask in imported["mask"] if mask}
    assert set(segmented.query("mask_source == 'expert'")["mask"]) == given_masks and len(given_masks) == 20
    assert set(segmented["mask_source"]) == {"expert", "predicted"} and segmented["image"].nunique() == 49
    columns = ["patient_id", "exam_id", "label", *CHARACTERISTICS]
    assert set(map(tuple, segmented[columns].to_numpy())) == set(map(tuple, imported[columns].to_numpy()))

    for data, patient_count in (("segmented", 24), ("cohort", 20)):
        options = ["--config", str(TINY), "--stage2_epochs", "0", "--subgroups", "sex"]
        options += ["--figures", str(data == "segmented")]
        main(["train", data, *options, "--output_dir", f"runs/{data}"])
        predictions = read_text_table(tmp_path / "runs" / data / "predictions.csv")
        assert len(predictions) == patient_count and set(predictions["patient_id"]) <= set(
            imported["patient_id"]
        )
        assert {"F", "M"} == set(
            read_json(tmp_path / "runs" / data / "metrics.json")["subgroups"]["development"]["sex"]
        )
    assert (tmp_path / "runs/segmented/figures/participant_flow.pdf").read_bytes().startswith(b"%PDF")
    (table_1,) = (tmp_path / "runs/segmented/tables").glob("table*1*.csv")
    assert all(word in table_1.read_text().lower() for word in ("age", "sex", "nodule size"))
