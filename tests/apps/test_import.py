"""`rcaf import` from a real Orthanc, and its output in the real Label server."""

import sys

import numpy as np
import pydicom
import pytest

from rcaf_monai.cli import main
from tests.apps.label_server import run_server
from tests.apps.orthanc import run_offline
from tests.data.samples import make_speckle, save_image
from tests.dicom_studies import build_region
from tests.pacs_exports import (
    SHAPE,
    ImportOutput,
    read_text_table,
    run_import,
    write_exported_study,
    write_rows,
)
from tests.support import read_tree


@pytest.fixture
def mask():
    values = np.zeros(SHAPE, np.uint8)
    values[20:50, 30:60] = 255
    return values


@pytest.fixture
def imported(checkout, mask, tmp_path):
    """The import of a directory with a compressed image, a clip, Doppler, CT and a study without a row."""
    export, tags = tmp_path / "export", {"InstitutionName": "Zürich", "SpecificCharacterSet": "ISO_IR 100"}
    clip = {
        "pixels": np.stack([make_speckle(seed) for seed in range(3)]),
        "SOPClassUID": pydicom.uid.UltrasoundMultiFrameImageStorage,
    }
    doppler = {"SequenceOfUltrasoundRegions": [build_region(kind=(1, 2))]}
    for number in range(1, 5):
        paths = write_exported_study(
            export, f"00{number}", f"A{number}", images=[{}, {}, clip if number == 1 else doppler], **tags
        )
    write_exported_study(export, "002", "CT2", "20240310", Modality="CT")
    write_exported_study(export, "009", "A9")
    dataset = pydicom.dcmread(paths[0])
    dataset.compress(pydicom.uid.RLELossless, generate_instance_uid=False)
    dataset.save_as(paths[0])
    (tmp_path / "masks").mkdir()
    save_image(tmp_path / f"masks/{dataset.SOPInstanceUID}.png", mask)
    rows = [[number, "2024-04-01", ["benign", "PTC"][number % 2]] for number in range(1, 6)]
    table = write_rows(tmp_path / "table.csv", [["MRN", "Surgery date", "Histology"], *rows])
    return run_import(export, table, tmp_path / "cohort", "--masks", tmp_path / "masks")


def test_import_from_orthanc_equals_that_of_the_directory(imported, checkout, tmp_path):
    output = ImportOutput(tmp_path / "web")
    command = [sys.executable, "-m", "tests.apps.orthanc_import"]
    options = [
        "--labels",
        tmp_path / "table.csv",
        "--masks",
        tmp_path / "masks",
        "--output_dir",
        output.directory,
    ]
    run_offline(*command, tmp_path / "export", *options, cwd=checkout)

    assert len(imported.manifest) == 9
    assert (output.directory / "manifest.csv").read_bytes() == (
        imported.directory / "manifest.csv"
    ).read_bytes()
    assert read_tree(output.directory / "images") == read_tree(imported.directory / "images")
    for kind in ("study", "row", "file"):
        assert output.get_reasons(kind, "accession") == imported.get_reasons(kind, "accession") != {}


def test_label_serves_the_imported_images_and_keeps_their_masks_and_columns(
    imported, label_python, mask, tmp_path
):
    studies, rows = imported.directory / "images", imported.manifest.set_index("image")
    with run_server(label_python, studies) as server:
        status = server.request_json("GET", "/datastore/")
        assert (status["total"], status["completed"]) == (9, 1)
        image = rows.query("source_file == '002/A2/IM000001'").index[0]
        image_id = image.removeprefix("images/").removesuffix(".dcm")
        download = server.send_request("GET", f"/datastore/image?image={image_id}")
        assert download.content == (imported.directory / image).read_bytes()
        assert server.submit_label(image_id, save_image(tmp_path / "label.png", mask)).status_code == 200
    main(["label_manifest", str(studies)])
    labelled = read_text_table(studies / "labelled.csv")
    columns = ["patient_id", "exam_id", "label", "site", "age"]
    assert set("images/" + labelled["image"]) == {image, *rows.query("mask != ''").index}
    assert (
        labelled[columns].to_numpy().tolist()
        == rows.loc["images/" + labelled["image"], columns].to_numpy().tolist()
    )
