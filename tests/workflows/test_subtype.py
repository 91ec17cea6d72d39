import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.errors import InputError
from rcaf_monai.files import read_json
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.quantitative.forest import MODEL_FILE, SubtypeModel
from rcaf_monai.quantitative.nodule import describe_nodule
from rcaf_monai.workflows.recipe import run_config
from tests.quantitative.phantoms import make_speckled_nodule
from tests.subtyping.cohorts import write_cohort

pytestmark = pytest.mark.slow

QUICK = {"trees": 10, "repeats": 2, "resamples": 50, "workers": 1}
PHANTOM = {"patients": 20, "seed": 0, "malignant_share": 1.0, "max_frames": 2, "mean_frames": 2, "size": 256}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("subtype")
    run_config("subtype", output_dir=directory, phantom=PHANTOM, feature_settings={"band_mm": 0.6}, **QUICK)
    return directory


def test_metrics_match_predictions(run):
    metrics, test = (
        read_json(run / "metrics.json"),
        pd.read_csv(run / "predictions.csv").query("split == 'test'"),
    )
    assert (metrics["classes"], metrics["synthetic"]) == (["FTC", "MTC", "PTC"], True)
    assert metrics["test"]["confusion"] == confusion_matrix(test["class"], test["predicted"]).tolist()
    expected = balanced_accuracy_score(test["class"], test["predicted"])
    assert metrics["test"]["balanced_accuracy"]["value"] == pytest.approx(expected)
    assert set(metrics["features"]) == set(list(metrics["full_model"]["importance"])[:10])


def test_saved_model_reproduces_test_votes(run):
    model, votes = (
        SubtypeModel.load(run, refuse=False),
        pd.read_csv(run / "predictions.csv", index_col="patient_id"),
    )
    test = open_cohort(run / "manifest.csv").select_split("test")
    assert {exam.patient_id for exam in test} == set(votes.query("split == 'test'").index)
    for exam in test:
        result = describe_nodule(
            [load_sample(s) for s in exam.samples], [s.view for s in exam.samples], model
        )
        assert result.subtype_votes == {c: votes.at[exam.patient_id, f"votes_{c}"] for c in model.classes}
    assert (model.synthetic, model.settings.band_mm) == (True, 0.6)


def test_model_file_contains_no_patient_id(run):
    with zipfile.ZipFile(run / MODEL_FILE) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for patient in pd.read_csv(run / "predictions.csv")["patient_id"]:
        assert patient.encode() not in content
        assert patient.encode("utf-32-le") not in content


def test_report_has_paper_tables_and_synthetic_label(run):
    page = (run / "report.html").read_text(encoding="utf-8")
    for text in "Synthetic.", *(f"Table {number})" for number in range(2, 8)):
        assert text in page
    assert "Optimistic:" not in page


def test_frames_and_identifiers_are_only_in_cases_page(run):
    report, cases = ((run / name).read_text(encoding="utf-8") for name in ("report.html", "cases.html"))
    frames = pd.read_csv(run / "features.csv")
    names = {name.rpartition("/")[2] for name in frames["image"]}
    for text in *frames["patient_id"], *names, run.name, "image/jpeg":
        assert text not in report
    assert any(name in cases for name in names)
    for text in "Confidential", "most calcified", "image/jpeg":
        assert text in cases


def test_blank_spacing_in_one_random_class_gives_chance_and_no_votes(tmp_path, capsys):
    """The masks are too large, so refining those with a spacing would change the spacing-free features."""
    rows = []
    for index, subtype in enumerate(["PTC", "FTC"] * 20 + ["anaplastic"]):
        centre = (8 + index % 5, 9 + index % 7)
        pixels, mask = make_speckled_nodule((110, 130), (0.2, 0.2), 7, index, centre)
        pixels = np.where(mask, pixels // 8 + 50, pixels)
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
        Image.fromarray(dilate_mask(mask, 3)).save(tmp_path / f"{index}m.png")
        rows.append(
            [f"id{index}", f"{index}.png", f"{index}m.png", subtype, 0.2 if subtype == "PTC" else None]
        )
    columns = ["patient_id", "image", "mask", "subtype", "spacing_mm"]
    pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "manifest.csv", index=False)
    output_directory = tmp_path / "out"
    metrics = run_config(
        "subtype", dataset_dir=tmp_path, output_dir=output_directory, **QUICK | {"repeats": 10}
    )

    assert metrics.repeated.reduced.balanced_accuracy.value == pytest.approx(0.5, abs=0.15)
    assert (pd.read_csv(output_directory / "statistics.csv")["kruskal_p"].dropna() > 0.01).all()
    report, output = (output_directory / "report.html").read_text(encoding="utf-8"), capsys.readouterr().out
    for text in (
        "no better than chance",
        "missing in 20 of 40",
        "Excluded 1 lesion: its subtype is anaplastic",
    ):
        assert text in report
        assert text in output
    model = SubtypeModel.load(output_directory)
    assert model.settings.refine is False
    with pytest.raises(InputError, match="no better than chance"):
        model.votes(dict.fromkeys(model.forest.features, 1.0))


def test_finished_run_is_not_overwritten(run):
    with pytest.raises(InputError, match="never overwritten"):
        run_config("subtype", output_dir=run)


def test_custom_target_is_escaped_and_paper_protocol_is_labelled(tmp_path):
    kinds = ["=1+1"] * 5 + ["<b>$x^$"] * 5 + [""]
    manifest = write_cohort(tmp_path, kinds, views=("transverse", "longitudinal"))
    options = QUICK | {"target": "kind", "protocol": "paper", "repeats": 0, "refine": False}
    metrics = run_config("subtype", dataset_dir=manifest, output_dir=tmp_path / "out", **options)
    assert (metrics.test.rows, metrics.test.accuracy.value) == (6, 1)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Optimistic:" in page
    assert "&lt;b&gt;$x^$" in page
    assert "<b>" not in page
    assert set(pd.read_csv(tmp_path / "out" / "predictions.csv")["class"]) == {"'=1+1", "<b>$x^$"}
    assert pd.read_csv(tmp_path / "out" / "excluded.csv")["item"].tolist() == ["patient 010-id"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tress": 5}, "Did you mean option --trees"),
        ({"protocol": "image"}, "'lesion' or 'paper'"),
        ({"feature_set": "all"}, "'uncorrelated' or 'paper'"),
        ({"top": 0}, "--top"),
        ({"test_fraction": 0}, "--test_fraction"),
        ({}, "no row has a subtype"),
        ({"target": "grade"}, "no grade column"),
    ],
)
def test_invalid_options_raise_input_error_and_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_config("subtype", dataset_dir=write_cohort(tmp_path, "a"), output_dir=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
