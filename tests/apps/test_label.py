import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
import yaml
from PIL import Image

from rcaf_monai import Predictor, read_frames
from rcaf_monai.config.analysis import LabelManifestConfig
from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.quantitative.nodule import describe_nodule
from rcaf_monai.quantitative.refine import refine_mask
from rcaf_monai.workflows import label_manifest
from tests.apps.label_server import get_error_detail, run_server, wait_until
from tests.data.samples import make_nodule_mask, save_image
from tests.dicom_studies import SIZE
from tests.imaging.encodings import save_nibabel
from tests.support import read_table, write_table
from tests.tiny_segmenter import TINY_SEGMENTER

pytestmark = pytest.mark.xdist_group("label")


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """A phantom cohort, by image id, with the experts' masks kept outside any datastore."""
    manifest = write_phantom(
        tmp_path_factory.mktemp("phantom"), patients=12, seed=5, size=SIZE, mean_frames=3
    )
    rows = read_table(manifest).drop(columns="parenchyma")
    rows = rows.assign(
        **{name: [manifest.parent / path for path in rows[name]] for name in ("image", "mask")}
    )
    return rows.set_axis([path.stem for path in rows["image"]])


@pytest.fixture(scope="module")
def exam(rows):
    return max((exam for _, exam in rows.groupby("patient_id")), key=len)


def write_datastore(directory, rows):
    directory.mkdir()
    for image in rows["image"]:
        shutil.copy(image, directory)
    write_table(
        rows.drop(columns="mask").assign(image=[p.name for p in rows["image"]]), directory / "patients.csv"
    )
    return directory


def read_mask(path):
    return np.asarray(Image.open(path)) > 0


class TestWithExpertBundle:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, label_python, tmp_path_factory, rows, tiny_run, predicted_run):
        studies = write_datastore(tmp_path_factory.mktemp("label") / "studies", rows)
        shutil.copy(rows["image"].iloc[0], studies / "unlisted.png")
        options = "--bundle", tiny_run, "--segmenter", predicted_run, "--precision", "float32"
        with run_server(label_python, studies, *options) as server:
            yield server

    def test_info_lists_the_tasks(self, server, rows):
        info = server.request_json("GET", "/info/")
        assert list(info["models"]) == ["propose", "click", "refine", "risk", "features"]
        assert (info["labels"], list(info["trainers"])) == (["nodule"], ["segmenter"])
        assert info["datastore"]["total"] == len(rows) + 1

    def test_the_next_sample_is_the_least_certain_and_skipped_samples_are_deferred(
        self, server, predicted_run
    ):
        outliner, expected = Outliner.load(predicted_run), {}
        for image_id in server.request_json("GET", "/datastore/?output=all")["objects"]:
            probabilities = outliner.predict_probabilities(read_frames(server.studies / f"{image_id}.png")[0])
            mask = probabilities >= 0.5
            expected[image_id] = 1 - 2 * (probabilities * mask).sum() / (probabilities.sum() + mask.sum())
        del expected[
            server.request_json("POST", "/activelearning/uncertainty")["id"]
        ]  # chosen among the first 32
        served = [server.request_json("POST", "/activelearning/uncertainty") for _ in range(3)]
        assert [sample["id"] for sample in served] == sorted(expected, key=expected.get, reverse=True)[:3]
        assert served[0]["uncertainty"] == pytest.approx(max(expected.values()), abs=1e-4)

    @pytest.mark.parametrize("name", ["mask.png", "mask.nrrd", "mask.nii.gz"])
    def test_a_non_square_proposal_comes_back_pixel_for_pixel(
        self, server, rows, predicted_run, tmp_path, name
    ):
        expected = Outliner.load(predicted_run).outline(read_frames(rows["image"].iloc[0])[0])
        assert expected.any() and expected.shape[0] != expected.shape[1]
        actual = sitk.GetArrayFromImage(
            sitk.ReadImage(server.download_mask("propose", rows.index[0], tmp_path / name))
        )
        assert actual.dtype == np.uint8 and np.array_equal(actual.squeeze(), expected)

    def test_a_batch_of_proposals_submits_nothing(self, server):
        before = server.request_json("GET", "/datastore/")["completed"]
        server.request_json(
            "POST", "/batch/infer/propose?images=all&run_sync=true", json={"max_batch_size": 2}
        )
        after = server.request_json("GET", "/datastore/")
        assert (after["label_tags"]["original"], after["completed"]) == (2, before)

    def test_an_uploaded_mask_is_refined(self, server, rows, tmp_path):
        row = rows.iloc[0]
        actual = read_mask(
            server.download_mask("refine", row.name, tmp_path / "mask.png", files={"label": row["mask"]})
        )
        expected = refine_mask(
            read_frames(row["image"])[0].pixels, read_mask(row["mask"]), (row.spacing_mm,) * 2
        )
        assert np.array_equal(actual, expected)

    def test_risk_and_features_use_all_the_patients_expert_labels(self, server, exam, tiny_run, tmp_path):
        first, labeled_rows = exam.index[0], exam.iloc[1:]
        assert "it has no mask" in get_error_detail(server.infer("risk", first))
        for image_id, mask in labeled_rows["mask"].items():
            assert server.submit_label(image_id, mask).status_code == 200
        assert (
            server.submit_label(
                first, server.download_mask("propose", first, tmp_path / "mask.nrrd")
            ).status_code
            == 200
        )

        predictor = Predictor.load(tiny_run, precision="float32")
        risk = server.infer("risk", first).json()
        expected = predictor.predict(list(labeled_rows["image"]), list(labeled_rows["mask"]))
        assert risk["probability"] == pytest.approx(expected.probability, abs=1e-4)
        assert risk["logit"] == pytest.approx(expected.logit, abs=1e-4)
        assert risk["left_out"][0]["frame"] == f"{first}.png" and "proposal" in risk["left_out"][0]["reason"]
        server.submit_label(first, server.download_mask("refine", first, tmp_path / "refined.png"))
        assert server.infer("risk", first).json()["left_out"] == risk["left_out"]

        assert server.submit_label(first, exam["mask"].iloc[0]).status_code == 200
        expected = predictor.predict(list(exam["image"]), list(exam["mask"]))
        assert server.infer("risk", first).json()["logit"] == pytest.approx(expected.logit, abs=1e-4)
        frames = [load_annotated_frames(row.image, row.mask, row.spacing_mm)[0] for row in exam.itertuples()]
        features = describe_nodule(frames, list(exam["view"])).features
        assert server.infer("features", first).json()["nodule"]["features"] == pytest.approx(features)

    def test_an_upload_is_an_exam_on_its_own(self, server, rows, tiny_run):
        row = rows.iloc[0]
        risk = server.infer("risk", files={"file": row["image"], "label": row["mask"]}).json()
        expected = Predictor.load(tiny_run, precision="float32").predict([row["image"]], [row["mask"]])
        assert risk["logit"] == pytest.approx(expected.logit, abs=1e-4)

    def test_an_upload_is_read_with_its_stated_orientation(self, server, rows, predicted_run, tmp_path):
        frame = read_frames(rows["image"].iloc[0])[0]
        volume = save_nibabel(tmp_path / "volume", frame.pixels)
        upload = {"file": (volume.name, volume.read_bytes())}
        assert "orientation" in get_error_detail(server.send_request("PUT", "/datastore/image", files=upload))
        table = read_table(server.studies / "patients.csv")
        table.loc[len(table), ["patient_id", "image", "orientation"]] = "new", volume.name, "rows_first"
        write_table(table, server.studies / "patients.csv")
        assert server.request_json("PUT", "/datastore/image", files=upload) == {"image": "volume"}
        for image_id, options in {
            "volume": {},
            "": {"files": {"file": volume}, "orientation": "rows_first"},
        }.items():
            mask = server.download_mask("propose", image_id, tmp_path / "mask.png", **options)
            assert np.array_equal(read_mask(mask), Outliner.load(predicted_run).outline(frame))

    def test_invalid_requests_return_422_with_the_cause(self, server, rows, tmp_path):
        assert "patients.csv" in get_error_detail(server.infer("risk", "unlisted"))
        for task in ("risk", "features"):
            assert "output=json" in get_error_detail(server.infer(task, rows.index[0], "image"))
        transposed = save_image(tmp_path / "turned.png", read_mask(rows["mask"].iloc[0]).T)
        assert "transposed" in get_error_detail(server.submit_label("unlisted", transposed))
        other = {"file": ("new.png", rows["image"].iloc[1].read_bytes())}
        assert "another image" in get_error_detail(
            server.send_request("PUT", "/datastore/image?image=unlisted", files=other)
        )

    def test_files_outside_the_datastore_are_refused(self, server, rows):
        image_id, image, mask = rows.index[0], rows["image"].iloc[0], rows["mask"].iloc[0]
        assert "no image" in get_error_detail(server.infer("propose", image))
        assert "as a file" in get_error_detail(server.infer("refine", image_id, label=str(mask)))
        assert "whole slides" in get_error_detail(
            server.send_request("POST", f"/infer/wsi_v2/propose?image={image}")
        )
        assert "slashes" in get_error_detail(server.submit_label(image_id, mask, tag="../../outside"))
        upload = {"file": ("new.png", image.read_bytes())}
        assert "slashes" in get_error_detail(
            server.send_request("PUT", "/datastore/image?image=../outside", files=upload)
        )

    def test_cross_origin_requests_are_refused(self, server):
        for header, value in (("Origin", "null"), ("Sec-Fetch-Site", "cross-site"), ("Host", "page.invalid")):
            response = server.send_request("GET", "/info/", headers={header: value})
            assert (
                response.status_code in (400, 403) and "access-control-allow-origin" not in response.headers
            )
        assert server.send_request("GET", "/info/", headers={"Origin": server.url}).status_code == 200


def test_from_no_segmenter_to_one_trained_on_submitted_labels(
    label_python, plugins, rows, tiny_run, tmp_path
):
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_SEGMENTER))
    studies, labeled_rows, unlabeled_row = (
        write_datastore(tmp_path / "studies", rows),
        rows.iloc[:-1],
        rows.iloc[-1],
    )
    options = "--bundle", tiny_run, "--train_config", tmp_path / "tiny.yaml", "--refuse", "False"
    with run_server(label_python, studies, *options) as server:
        info = server.request_json("GET", "/info/")
        assert list(info["models"]) == ["refine", "risk", "features"] and "--bundle" in info["description"]
        assert "--segmenter" in get_error_detail(server.infer("propose", unlabeled_row.name))
        assert server.request_json("POST", "/activelearning/uncertainty")["id"] == rows.index[0]
        for image_id, mask in labeled_rows["mask"].items():
            assert server.submit_label(image_id, mask).status_code == 200

        client = plugins.create_slicer_client(server, tmp_path)
        client.upload_image(str(unlabeled_row["image"]), "upload")
        assert "patients.csv" in client.save_label("upload", str(unlabeled_row["mask"]))["warning"]
        stripes = save_image(tmp_path / "stripes.png", np.indices((90, 90), np.uint8)[1] % 8 * 30)
        files = {"file": stripes, "label": save_image(tmp_path / "m.png", make_nodule_mask((90, 90)))}
        risk = server.infer("risk", files=files).json()
        assert (risk["status"], risk["unfamiliar"]) == ("ok", True)  # by --refuse False

        assert not client.train_status(check_if_running=True)
        client.train_start("segmenter", {"steps": 100, "seed": "not passed on"})
        wait_until(lambda: client.train_status()["status"] not in ("SUBMITTED", "RUNNING"))
        assert server.request_json("GET", "/train/")["status"] == "DONE", server.request_json(
            "GET", "/train/"
        )
        stats = server.request_json("GET", "/info/")["train_stats"]["segmenter"]
        proposal = server.download_mask("propose_trained", unlabeled_row.name, tmp_path / "mask.png")
        server.submit_label(unlabeled_row.name, proposal)
        assert "click_trained" in client.info()["models"]

    assert stats["training"]["steps"] == 100 and stats["test"]["patients"] >= 2
    assert stats["best_metric"] == stats["test"]["dice"]["value"] > 0
    assert [entry["frame"] for entry in stats["left_out"]] == ["upload.png"]
    used = read_table(f"{stats['run']}/manifest.csv")
    assert len(used) == len(labeled_rows) and used.groupby("patient_id")["split"].nunique().max() == 1
    expected = Outliner.load(stats["run"]).outline(read_frames(unlabeled_row["image"])[0])
    assert expected.any() and np.array_equal(read_mask(proposal), expected)
    sources = [
        s.mask_source
        for e in open_cohort(label_manifest.run(LabelManifestConfig(studies))).exams
        for s in e.samples
    ]
    assert sources == ["expert"] * len(labeled_rows) + ["predicted"]


def test_a_missing_directory_exits_with_status_1(label_python, tmp_path):
    process = subprocess.run(
        [label_python, "-m", "rcaf_label", tmp_path / "none"], capture_output=True, text=True
    )
    assert (
        process.returncode == 1
        and "is not a directory" in process.stderr
        and "Traceback" not in process.stderr
    )
