import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from rcaf_monai import InputError, Predictor, evaluate_bundle, extract_features, predict_exams, train_model
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources.dataframe import write_dataframe_manifest
from tests.release.outputs import EXPECTED, FIXTURES
from tests.support import TINY, read_json, read_run_manifest, read_table

IDS = ["007", "=1+1", "<b>$x$</b>", "1e3", "5.0", "a,b"]


@pytest.fixture
def rows(monkeypatch):
    """Six exams with awkward ids, and paths relative to the working directory."""
    monkeypatch.chdir(FIXTURES / "inputs")
    table = read_table("exams.csv")
    return table.assign(patient_id=[IDS[int(text) - 1] for text in table["patient_id"]])


def assert_html_is_escaped(result):
    html = result._repr_html_()
    assert "&lt;b&gt;$x$&lt;/b&gt;" in html and "<b>" not in html


def test_prediction_from_a_dataframe_equals_the_command_and_keeps_no_file(rows, capsys):
    files, original = sorted(Path().rglob("*")), rows.copy()
    result = predict_exams(rows, "../rcaf")
    expected = read_table(EXPECTED / "predict_rcaf/predictions.csv")
    assert result.predictions["patient_id"].tolist() == IDS
    np.testing.assert_allclose(result.predictions["probability"], expected["probability"], atol=1e-4)
    assert result.embeddings is None and result.output_dir is None and "page" not in result.predictions
    assert sorted(Path().rglob("*")) == files and rows.equals(original)
    assert "predictions.csv" not in capsys.readouterr().out
    assert "Synthetic" in result._repr_html_()
    assert_html_is_escaped(result)


@pytest.mark.usefixtures("rows")
@pytest.mark.slow
def test_embeddings_are_the_input_of_the_linear_head(tmp_path):
    result = predict_exams("exams.csv", "../plus", output_dir=tmp_path, embeddings=True, refuse=False)
    frames, exams = result.embeddings.frames, result.embeddings.exams
    assert frames.loc["002"].index.get_level_values("frame").tolist() == [f"002_{i}.png" for i in (1, 2, 3)]
    np.testing.assert_allclose(exams, frames.groupby("patient_id").mean(), atol=1e-5)
    with torch.no_grad():
        heads = Predictor.load("../plus").runner.members
        logits = torch.stack([head.myfc(torch.tensor(exams.to_numpy())) for head in heads]).mean(0)[:, 0]
    np.testing.assert_allclose(logits, result.predictions["logit"], atol=1e-4)
    assert (tmp_path / result.predictions["page"][0]).is_file()


def test_exam_embedding_is_weighted_by_attention(rows):
    exam_rows = rows[rows["patient_id"] == IDS[1]]
    embeddings = predict_exams(exam_rows, "../rcaf", embeddings=True).embeddings
    result = Predictor.load("../rcaf").predict(exam_rows["image"].tolist(), exam_rows["mask"].tolist())
    np.testing.assert_allclose(embeddings.exams, [result.attention @ embeddings.frames.to_numpy()], atol=1e-5)


@pytest.mark.slow
def test_evaluation_from_a_dataframe_equals_the_command(rows):
    result = evaluate_bundle(rows, "../rcaf", resamples=50)
    expected = read_json(EXPECTED / "evaluate_rcaf/metrics.json")["test"]
    assert result.metrics.splits["test"].brier.value == pytest.approx(expected["brier"]["value"], abs=1e-4)
    assert result.predictions["patient_id"].tolist() == sorted(IDS)
    assert f"{expected['roc_auc']['value']:.3f}" in result._repr_html_()


def test_features_from_a_dataframe_equal_those_from_its_file(rows, tmp_path):
    result = extract_features(rows.set_index("patient_id"), refine=False)
    expected = extract_features("exams.csv", output_dir=tmp_path, refine=False)
    assert result.features["patient_id"].tolist() == rows["patient_id"].tolist()
    assert result.features.select_dtypes("number").equals(expected.features.select_dtypes("number"))
    assert (expected.output_dir / "features.csv").is_file() and result.skipped.empty
    assert_html_is_escaped(result)


@pytest.mark.slow
def test_training_from_a_dataframe_returns_a_usable_bundle(tmp_path):
    manifest = read_run_manifest(FIXTURES / "run")
    result = train_model(manifest, output_dir=tmp_path, config=TINY, stage2_epochs=0, views=0, resamples=10)
    assert result.metrics.splits["test"].counts.exams == 8 and len(result.predictions) == 40
    assert Predictor.load(result.bundle).rule == result.metrics.rule
    assert "Development" in result._repr_html_()


def test_dataframe_cells_keep_their_meaning(rows, tmp_path):
    table = pd.DataFrame(
        {
            "patient_id": [7.0, 8.0],
            "exam_id": [1, None],
            "Image path": [Path("images/001_1.png"), Path("images/003_1.png").absolute()],
            "mask": ["masks/001_1.png|masks/001_2.png", "masks\\003_1.png"],
            "parenchyma": [None, np.nan],
            "label": [True, False],
        }
    )
    write_dataframe_manifest(table, tmp_path / "manifest.csv")
    first, second = open_cohort(tmp_path).exams
    assert (first.key, first.label, second.key, second.label) == (("7", "1", ""), 1, ("8", "", ""), 0)
    assert [path.name for path in first.samples[0].mask.paths] == ["001_1.png", "001_2.png"]
    assert second.samples[0].mask == Path("masks/003_1.png").absolute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: predict_exams(rows, "../rcaf", prevalance=0.1), "Did you mean option --prevalence"),
        (lambda rows: predict_exams(rows, "$missing"), "not a trained rcaf-monai bundle"),
        (lambda rows: predict_exams(rows, "../rcaf", config="missing.yaml"), "missing.yaml"),
        (lambda rows: predict_exams(rows["image"], "../rcaf"), "data is a Series"),
        (lambda rows: evaluate_bundle(rows.drop(columns="label"), "../rcaf"), "DataFrame.csv has no label"),
        (lambda rows: extract_features(rows.assign(mask="missing.png")), "DataFrame.csv row 2"),
        (lambda rows: extract_features(rows.head(0)), "no rows"),
        (lambda rows: extract_features(pd.concat([rows, rows["mask"]], axis=1)), "more than one mask column"),
        (lambda rows: extract_features(rows, refined=False), "Did you mean option --refine"),
        (lambda rows: train_model(rows, output_dir="unused", folds=1), "--folds"),
        (lambda rows: train_model(rows, output_dir=None), "output_dir"),
    ],
)
def test_invalid_input_raises_input_error(call, message, rows):
    with pytest.raises(InputError, match=message):
        call(rows)


@pytest.mark.slow
def test_importing_the_functions_does_not_import_torch():
    names = "evaluate_bundle, extract_features, predict_exams, train_model"
    code = f"import sys; from rcaf_monai import {names}; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])
