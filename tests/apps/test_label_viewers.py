"""The calls of Label's plugins for 3D Slicer and CVAT, replayed against a server that was given no model."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from rcaf_monai import Predictor, read_frames
from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.data.loading import load_annotated_frames
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.evaluation.segmentation import compute_segmentation_metrics
from rcaf_monai.files import SHIPPED_MODEL
from rcaf_monai.imaging.contours import rasterize_polygons
from rcaf_monai.inference.clicks import apply_clicks
from rcaf_monai.quantitative.refine import refine_mask
from rcaf_monai.reporting.exam.card import build_nodule_cards
from tests.apps.label_server import get_error_detail, run_server
from tests.data.samples import save_image
from tests.dicom_studies import SIZE, build_study_tags, write_study
from tests.imaging.encodings import save_itk

pytestmark = pytest.mark.xdist_group("label")
SCANS = simulate_frames(label=1, seed=3, frames=2, size=SIZE)
SEGMENTS = [
    {"name": name, "id": value}
    for value, name in enumerate(["nodule", "background_scribbles", "foreground_scribbles"], 1)
]


@pytest.fixture(scope="module")
def server(label_python, steep_bundle, tmp_path_factory):
    """A local directory with the shipped model's name takes its place, and has its two calibrations."""
    studies = tmp_path_factory.mktemp("viewers") / "studies"
    geometry = {"ImagePositionPatient": [3, 4, 5], "ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}
    write_study(studies, build_study_tags("1", "A^B", **geometry), clip=6)
    write_study(studies, build_study_tags("2", "C^D"), seed=2, label=0)
    for number, scan in enumerate(SCANS, 1):
        save_image(studies / f"scan{number}.png", scan.frame.pixels)
    save_itk(studies / "reordered", SCANS[0].frame.pixels, "nrrd", "ARS", SCANS[0].frame.spacing)
    bundle = ClassifierBundle.load(steep_bundle)
    rule = replace(bundle.metadata.rule, intercept=bundle.metadata.rule.intercept + 1)
    metadata = replace(bundle.metadata, mask_sources=("expert", "predicted"), given_mask_rule=rule)
    replace(bundle, metadata=metadata).save(studies.parent / SHIPPED_MODEL)
    with run_server(label_python, studies, "--precision", "float32") as server:
        yield server


@pytest.fixture(scope="module")
def predictor(server):
    return Predictor.load(server.studies.parent / SHIPPED_MODEL, precision="float32")


@pytest.fixture
def client(server, plugins, tmp_path):
    return plugins.create_slicer_client(server, tmp_path)


def run_inference(client, task, image_id, label_path=None, session_id=None, **params):
    """Make the call of the plugin's `MONAILabelLogic.infer`."""
    params |= {"result_extension": ".nrrd", "result_dtype": "uint8"}
    path, values = client.infer(task, image_id, params, label_path and str(label_path), None, session_id)
    return Path(path), values


def run_scribbles(client, task, image_id, label, session_id=None):
    params = {"roi": [], "label_info": SEGMENTS, "selected_label_name": "nodule"}
    return run_inference(client, task, image_id, label, session_id, **params)


def run_clicks(client, image_id, foreground=(), background=(), session_id=None):
    params = {"label": "nodule", "foreground": foreground, "background": background}
    return run_inference(client, "click", image_id, None, session_id, **params)[0]


def read_voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def export_label_map(values, reference_path, path):
    """Save (z, y, x) values on the grid of a reference volume, as Slicer exports its segments."""
    label_map = sitk.GetImageFromArray(values.astype(np.int16))
    label_map.CopyInformation(sitk.ReadImage(reference_path))
    sitk.WriteImage(label_map, path)
    return path


def read_markups(path):
    (markup,) = json.loads(path.read_text())["markups"]
    assert path.name.endswith(".json") and markup["coordinateSystem"] == "LPS"
    return markup["controlPoints"]


def find_center(mask):
    distances = ndimage.distance_transform_edt(mask)
    return [int(index) for index in np.unravel_index(distances.argmax(), mask.shape)]


def test_each_task_has_a_slicer_panel_and_only_proposals_run_automatically(client):
    assert not client.auth_enabled()
    models = client.info()["models"]
    assert {name: model["type"] for name, model in models.items()} == {
        "propose": "segmentation",
        "click": "deepgrow",
        **dict.fromkeys(["refine", "risk", "features"], "scribbles"),
    }
    assert [name for name, model in models.items() if "nodule" in model["labels"]] == ["propose"]


def test_served_image_cannot_be_read_as_a_slice_of_a_series(server, client):
    image_ids = set(client.datastore()["objects"])
    samples = [client.next_sample("uncertainty", {}) for _ in image_ids]
    assert {sample["id"] for sample in samples} == image_ids
    for sample in samples:
        path, original = Path(sample["path"]), Datastore(server.studies).images[sample["id"]]
        assert list(path.parent.iterdir()) == [path] and path.read_bytes() == original.read_bytes()
        assert sample["name"].endswith(original.suffix)
    assert len({re.sub(r"\d+", "", sample["name"]) for sample in samples}) == len(samples)


def test_dicom_is_scored_by_study_and_masks_keep_its_geometry(server, predictor, tmp_path):
    files = sorted(server.studies.glob("IM1_*"))
    risk = server.infer("risk", files[0].stem).json()
    mask = sitk.ReadImage(server.download_mask("propose", files[2].stem, tmp_path / "mask.nrrd"))
    expected, image = predictor.predict(files), sitk.ReadImage(files[2])
    assert risk["probability"] == pytest.approx(expected.probability, abs=1e-4)
    assert [frame["frame"] for frame in risk["frames"]] == [frame.name for frame in expected.frames]
    planes = [predictor.outliner.outline(frame) for frame in read_frames(files[2])]
    assert np.array_equal(sitk.GetArrayFromImage(mask), planes)
    for getter in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(mask, getter)() == pytest.approx(getattr(image, getter)())


@pytest.mark.parametrize("create_client", ["create_slicer_client", "create_label_client"])
def test_session_from_proposal_to_submission(server, plugins, predictor, create_client, tmp_path):
    client = getattr(plugins, create_client)(server, tmp_path)
    image = save_itk(tmp_path / "opened", SCANS[1].frame.pixels, "nii.gz", spacing=SCANS[1].frame.spacing)
    session_id = client.create_session(str(image))["session_id"]
    assert client.get_session(session_id)
    proposal, values = run_inference(client, "propose", "opened", session_id=session_id)
    assert values["label_names"] == {"nodule": 1}
    assert np.array_equal(read_voxels(proposal)[0], predictor.outliner.outline(SCANS[1].frame))
    point = [*find_center(SCANS[1].mask)[::-1], 0]
    clicked = run_clicks(client, "opened", session_id=session_id, foreground=[point])
    assert read_voxels(clicked)[0, point[1], point[0]] == 1
    for task, text in {"risk": "%", "features": "diameter_mm"}.items():
        markups, _ = run_scribbles(client, task, "opened", clicked, session_id)
        assert text in read_markups(markups)[0]["label"]
    assert read_voxels(run_scribbles(client, "refine", "opened", clicked, session_id)[0]).any()
    client.remove_session(session_id)

    client.upload_image(str(image), create_client)
    label = export_label_map(read_voxels(clicked), clicked, tmp_path / "label.nii.gz")
    reply = client.save_label(
        create_client, str(label), params={"label_info": [{"name": "nodule", "idx": 1}]}
    )
    assert "Excluded from training" in reply["warning"]
    assert np.array_equal(read_voxels(client.download_label(create_client, "final")), read_voxels(clicked))


def test_refine_uses_every_nodule_on_screen_with_its_scribbles(server, client, tmp_path):
    image = server.studies / "IM2_0.dcm"
    (frame,) = read_frames(image)
    values = np.zeros((1, *frame.pixels.shape), np.uint8)
    values[0, 40:70, 30:50], values[0, 40:70, 80:100] = 1, 1
    values[0, 40:70, 50:58], values[0, 60:70, 80:100] = 3, 2
    refined, _ = run_scribbles(
        client, "refine", image.stem, export_label_map(values, image, tmp_path / "a.nii.gz")
    )
    labels, count = ndimage.label(np.isin(values[0], [1, 3]))
    expected = [refine_mask(frame.pixels, labels == label, frame.spacing) for label in (1, 2)]
    assert count == 2 and np.array_equal(read_voxels(refined)[0], np.logical_or(*expected))


def test_risk_shows_the_card_beside_the_mask_on_screen(server, client, predictor, tmp_path):
    image = server.studies / "reordered.nrrd"
    proposal, _ = run_inference(client, "propose", "reordered")
    drawn = save_itk(
        tmp_path / "drawn", SCANS[0].mask.astype(np.uint8), "nrrd", "ARS", SCANS[0].frame.spacing
    )
    for label, mask_source in ((proposal, "predicted"), (drawn, "expert")):
        markups, values = run_scribbles(client, "risk", "reordered", label)
        expected = predictor.predict([image], [label], mask_source=mask_source)
        assert values["mask_source"] == mask_source
        assert values["probability"] == pytest.approx(expected.probability, abs=1e-4)
        *nodule_points, exam_point = read_markups(markups)
        expected_lines = [card.format_lines() for card in build_nodule_cards(expected)]
        assert values["cards"] == expected_lines
        for point, lines in zip(nodule_points, expected_lines, strict=True):
            assert "".join(point["label"].split()) == "".join("".join(lines).split())
        assert " mm" in nodule_points[0]["label"] and "patients.csv" in exam_point["label"]
        mask = sitk.ReadImage(label)
        assert mask[mask.TransformPhysicalPointToIndex(nodule_points[0]["position"])] == 1


def test_risk_scores_a_changed_proposal_as_a_predicted_mask(server, client, predictor):
    proposal, _ = run_inference(client, "propose", "reordered")
    refined, _ = run_scribbles(client, "refine", "reordered", proposal)
    _, values = run_scribbles(client, "risk", "reordered", refined)
    image = server.studies / "reordered.nrrd"
    expected = predictor.predict([image], [refined], mask_source="predicted").probability
    assert values["probability"] == pytest.approx(expected, abs=1e-4)
    assert expected != pytest.approx(predictor.predict([image]).probability, abs=1e-4)


def test_clicks_are_voxels_of_the_stored_image(server, client, predictor):
    image, frame = server.studies / "reordered.nrrd", SCANS[0].frame
    proposal = predictor.outliner.outline(frame)
    stored_center = find_center(read_voxels(run_inference(client, "propose", "reordered")[0])[0])
    removed = run_clicks(client, "reordered", foreground=[], background=[[*stored_center[::-1], 0]])
    assert proposal.any() and not read_voxels(removed).any()

    row, column = 35, 40
    volume, row_spacing, column_spacing = sitk.ReadImage(image), *frame.spacing
    voxel = volume.TransformPhysicalPointToIndex((column * column_spacing, row * row_spacing, 0))
    added = run_clicks(client, "reordered", foreground=[voxel], background=[])
    (annotated,) = load_annotated_frames(image, added)
    expected = apply_clicks(predictor.outliner, frame, proposal, [(row, column)], [])
    assert not proposal[row, column] and expected[row, column] and np.array_equal(annotated.mask, expected)
    assert Datastore(server.studies).is_proposal(annotated)


def test_click_corrects_an_uploaded_mask(server, tmp_path):
    expected = np.zeros_like(SCANS[0].mask)
    expected[40:50, 40:60] = True
    label = save_image(tmp_path / "label.png", expected | np.roll(expected, 30, axis=0))
    options = {"files": {"label": label}, "background": [[50, 75]]}
    corrected = server.download_mask("click", "scan1", tmp_path / "mask.png", **options)
    assert np.array_equal(Image.open(corrected), expected)


def test_click_changes_only_its_frame_of_a_clip(client):
    expected = read_voxels(run_inference(client, "propose", "IM1_2")[0])
    index = int(expected.sum(axis=(1, 2)).argmax())
    point = [*find_center(expected[index])[::-1], index]
    labels, _ = ndimage.label(expected[index])
    expected[index][labels == labels[point[1], point[0]]] = 0
    assert expected.any()
    assert np.array_equal(read_voxels(run_clicks(client, "IM1_2", background=[point])), expected)


@pytest.mark.parametrize(
    ("image_id", "points", "message"),
    [
        ("scan1", [[-1, 5, 0]], "outside the image"),
        ("scan1", "5,5", "list of"),
        ("IM1_2", [[5, 5]], "[x, y, z]"),
    ],
)
def test_invalid_clicks_return_422(server, image_id, points, message):
    assert message in get_error_detail(server.infer("click", image_id, foreground=points))


def test_cvat_functions_read_polygons_masks_and_the_decision(server, plugins, predictor, tmp_path):
    image = server.studies / "scan1.png"
    Image.open(image).save(tmp_path / "sent.jpg")  # as the functions do
    (frame,) = read_frames(tmp_path / "sent.jpg")
    proposal = predictor.outliner.outline(frame)
    shapes = plugins.call_cvat_function("detector", server, "propose", image)
    assert {(shape["type"], shape["label"]) for shape in shapes} == {("polygon", "nodule")}
    polygons = [tuple(map(tuple, np.reshape(shape["points"], (-1, 2)).tolist())) for shape in shapes]
    assert compute_segmentation_metrics(rasterize_polygons(polygons, proposal.shape), proposal).dice > 0.93

    reply = plugins.call_cvat_function("interactor", server, "click", image, pos_points=[[40.5, 35.5]])
    assert np.array_equal(reply["mask"], apply_clicks(predictor.outliner, frame, proposal, [(35, 40)], []))

    (tag,), expected = (
        plugins.call_cvat_function("detector", server, "risk", image),
        predictor.predict([frame]),
    )
    assert tag["confidence"] == pytest.approx(expected.probability, abs=1e-4)
    assert tag["label"] == ("refer" if expected.decisions["sensitivity"] else "do not refer")


def test_exam_page_shows_the_cards(server, predictor):
    page = server.send_request("GET", "/exam/IM2_0")
    assert page.headers["content-type"].startswith("text/html")
    for card in build_nodule_cards(predictor.predict(sorted(server.studies.glob("IM2_*")))):
        assert card.title in page.text and card.fields[0].text in page.text
    assert "patients.csv" in get_error_detail(server.send_request("GET", "/exam/scan1"))


@pytest.mark.parametrize("route", ["/ohif/", "/static/ohif/index.html"])
def test_bundled_ohif_is_not_served(server, route):
    assert server.send_request("GET", route).status_code == 404
