import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from rcaf_monai.errors import InputError
from rcaf_monai.workflows.recipe import run_config
from tests.support import get_held_out_exams, read_json, read_run_manifest, read_table, write_table


def run_evaluate(run, output_directory, data=None, **settings):
    data = data or run / "manifest.csv"
    run_config(
        "evaluate",
        figures=False,
        dataset_dir=data,
        bundle=run / "bundle",
        output_dir=output_directory,
        resamples=50,
        **settings,
    )
    return read_json(output_directory / "metrics.json")


@pytest.mark.parametrize("name", ["tiny_run", "predicted_run"])
@pytest.mark.slow
def test_the_test_patients_get_the_figures_of_the_run(name, request, tmp_path):
    run = request.getfixturevalue(name)
    metrics, expected = run_evaluate(run, tmp_path, split="test"), read_json(run / "metrics.json")["test"]
    assert "development" not in metrics and metrics["test"]["seen_in_training"] == 0
    for key in ("roc_auc", "brier", "ece", "unfamiliar"):
        assert metrics["test"][key] == pytest.approx(expected[key])


def test_training_frames_are_recognised_under_other_ids(tiny_run, tmp_path, capsys):
    rows = read_run_manifest(tiny_run).drop(columns=["split", "fold"])
    rows["patient_id"] = read_run_manifest(tiny_run)["split"] + rows["patient_id"]
    run_evaluate(tiny_run, tmp_path / "out", write_table(rows, tmp_path / "renamed.csv"))
    scored = read_table(tmp_path / "out/predictions.csv")
    assert scored["seen_in_training"].equals(scored["patient_id"].str.startswith("development"))
    assert "was trained on" in capsys.readouterr().err
    assert "was trained on" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("mirror", [False, True])
def test_recompressed_training_frames_are_recognised(tiny_run, tmp_path, mirror):
    rows = read_run_manifest(tiny_run).drop(columns="fold")
    for column, suffix in (("image", "jpg"), ("mask", "png")):
        for index, path in rows[column].items():
            image = ImageOps.mirror(Image.open(path)) if mirror else Image.open(path)
            image.save(copy := tmp_path / f"{index}.{suffix}", quality=85)
            rows.at[index, column] = str(copy)
    run_evaluate(tiny_run, tmp_path / "out", write_table(rows.drop(columns="split"), tmp_path / "copies.csv"))
    is_seen = read_table(tmp_path / "out/predictions.csv").set_index("patient_id")["seen_in_training"]
    assert is_seen.to_dict() == (rows.groupby("patient_id")["split"].first() == "development").to_dict()


def test_out_of_distribution_frames_are_handled_as_predict_handles_them(tiny_run, tmp_path):
    exams = sorted(get_held_out_exams(tiny_run).values(), key=len)
    partly_altered, wholly_altered = exams[-1].index[:1], exams[0].index
    rows = pd.concat(exams)
    for index in [*partly_altered, *wholly_altered]:
        size = Image.open(rows.at[index, "image"]).size
        noise = np.random.default_rng(index).choice(np.uint8([150, 255]), (size[1] // 4, size[0] // 4))
        Image.fromarray(noise).resize(size).save(path := tmp_path / f"{index}.png")
        rows.at[index, "image"] = str(path)
    data = write_table(rows, tmp_path / "altered.csv")

    metrics = run_evaluate(tiny_run, tmp_path / "evaluate", data)["test"]
    predicted = run_config("inference", dataset_dir=data, bundle=tiny_run, output_dir=tmp_path / "predict")
    evaluated = read_table(tmp_path / "evaluate/predictions.csv").set_index("patient_id")
    predicted = predicted.set_index("patient_id").loc[evaluated.index]
    assert evaluated["status"].tolist() == predicted["status"].tolist()
    np.testing.assert_allclose(evaluated["probability"], predicted["probability"], atol=1e-9)
    refused = evaluated[evaluated["status"] == "refused"]
    assert refused.index.tolist() == [exams[0]["patient_id"].iloc[0]]
    assert refused.filter(like="decision_").all(axis=None)
    assert metrics["counts"]["scored"] == len(exams) - 1

    run_evaluate(tiny_run, tmp_path / "all", data, refuse=False)
    unfiltered = read_table(tmp_path / "all/predictions.csv").set_index("patient_id")["logit"]
    patient_id = exams[-1]["patient_id"].iloc[0]
    assert unfiltered.notna().all() and unfiltered[patient_id] != evaluated.at[patient_id, "logit"]


def test_a_training_run_is_not_overwritten(tiny_run):
    with pytest.raises(InputError, match="finished run"):
        run_evaluate(tiny_run, tiny_run)
