"""Exported bundles in stock MONAI Label's `monaibundle` app."""

import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from rcaf_monai import read_frames
from rcaf_monai.cli import main
from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.imaging.panes import find_panes
from rcaf_monai.inference.outliner import Outliner
from tests.apps.label_server import get_error_detail, run_stock_server
from tests.data.samples import save_image
from tests.imaging.encodings import save_itk
from tests.release.outputs import FIXTURES

pytestmark = pytest.mark.xdist_group("label")
STILLS = ["still.png", "lossy.jpg", "reordered.nrrd", "split.png"]


@pytest.fixture(scope="module")
def server(label_python, predicted_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stock")
    studies, app = directory / "studies", directory / "app"
    frames = [annotated.frame for annotated in simulate_frames(label=1, seed=1, frames=2, size=256)]
    for name in STILLS[:2]:
        save_image(studies / name, frames[0].pixels)
    save_itk(studies / "reordered", frames[0].pixels, "nrrd", axis_code="ARS")
    scans = [Outliner.load(predicted_run).resize.find_area(f.pixels).crop(f.pixels) for f in frames]
    save_image(studies / "split.png", np.hstack([scan[: min(map(len, scans))] for scan in scans]))
    save_image(studies / "blank.png", np.zeros((80, 90), np.uint8))
    sitk.WriteImage(sitk.GetImageFromArray(np.stack([frames[0].pixels] * 2)), studies / "clip.nrrd")
    shutil.copytree(label_python.parents[1] / "monailabel/sample-apps/monaibundle", app)
    bundles = {
        "current": predicted_run / "bundle/segmenter",
        "released": FIXTURES / "segmenter",
        "classifier": predicted_run / "bundle",
    }
    for name, bundle in bundles.items():
        shutil.copytree(bundle, app / "model" / name)
    with run_stock_server(label_python, app, studies, bundles) as server:
        yield server


@pytest.mark.parametrize("model", ["current", "released"])
def test_mask_equals_that_of_rcaf_segment_in_the_image_geometry(server, model, tmp_path):
    (tmp_path / "stills.csv").write_text(
        "patient_id,image\n" + "".join(f"{name},{server.studies / name}\n" for name in STILLS)
    )
    bundle = server.studies.parent / "app/model" / model
    main(
        ["segment", str(tmp_path / "stills.csv"), "--bundle", str(bundle), "--output_dir", f"{tmp_path}/out"]
    )
    assert len(find_panes(read_frames(server.studies / "split.png")[0])) == 2
    for path in (server.studies / name for name in STILLS):
        expected = np.asarray(Image.open(tmp_path / f"out/masks/{path.stem}.png")) > 0
        mask_path = server.download_mask(model, path.stem, tmp_path / "mask.nrrd")
        assert expected.any() and np.array_equal(load_annotated_frames(path, mask_path)[0].mask, expected)
        mask, image = sitk.ReadImage(mask_path), sitk.ReadImage(path)
        assert np.unique(sitk.GetArrayFromImage(mask)).tolist() == [0, 1]
        assert mask.GetSize() == (*image.GetSize()[:2], 1)
        corner = [9, 7, 0][: image.GetDimension()]
        assert mask.TransformIndexToPhysicalPoint([9, 7, 0])[: len(corner)] == pytest.approx(
            image.TransformIndexToPhysicalPoint(corner)
        )
    assert not (server.studies.parent / "runs").exists()


def test_default_format_for_a_jpeg_is_lossless(server, tmp_path):
    (tmp_path / "mask").write_bytes(server.infer("current", "lossy", "image").content)
    expected = sitk.ReadImage(server.download_mask("current", "lossy", tmp_path / "mask.nrrd"))
    with Image.open(tmp_path / "mask") as mask:
        assert mask.format == "PNG" and np.array_equal(mask, sitk.GetArrayFromImage(expected)[0])


def test_nodule_is_label_1(server):
    assert server.request_json("GET", "/info/")["models"]["current"]["labels"] == {"nodule": 1}


def test_unsupported_requests_return_422_with_the_cause(server):
    assert "classifier bundle" in get_error_detail(server.infer("classifier", "still"))
    assert "clip of 2 frames" in get_error_detail(server.infer("current", "clip"))
    assert "blank" in get_error_detail(server.infer("current", "blank"))


def test_stock_training_exits_with_the_cause(server, label_python, tmp_path):
    script = """
import sys
from types import SimpleNamespace
import rcaf_label
from monailabel.tasks.train.bundle import BundleTrainTask

datastore = SimpleNamespace(datalist=lambda: [{"image": f"{n}.png", "label": f"{n}.nrrd"} for n in range(5)])
for bundle in sys.argv[1:]:
    try:
        BundleTrainTask(bundle, {})({"model": "model"}, datastore)
    except SystemExit as error:
        print(error)
"""
    bundles = [server.studies.parent / "app/model" / name for name in ("current", "classifier")]
    process = subprocess.run(
        [label_python, "-c", script, *bundles], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.stdout.count("error: train::dataset::data is a list of files") == 2, process.stderr
