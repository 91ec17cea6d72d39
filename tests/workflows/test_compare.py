import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from rcaf_monai.config.analysis import CompareConfig
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.calibration import apply_rule
from rcaf_monai.files import write_csv, write_json
from rcaf_monai.workflows import compare
from tests.predictions import IDENTITY_RULE, simulate_predictions

RULE = replace(IDENTITY_RULE, thresholds={"sensitivity": 0.2})
GOOD = pd.concat(
    [simulate_predictions(0, 80, exams=2), simulate_predictions(1, 30, split="test")], ignore_index=True
)
GOOD["patient_id"] = GOOD["patient_id"].replace({"d000": "007", "d001": "7", "d002": "=1+1", "d003": "NA"})
POOR = GOOD.assign(logit=GOOD["logit"] + np.random.default_rng(0).normal(0, 4, len(GOOD)))


def write_run(directory, table, data=None, synthetic=False):
    write_csv(directory / "predictions.csv", apply_rule(table, RULE))
    write_json(directory / "metrics.json", {"synthetic": synthetic})
    write_json(
        directory / "run.json",
        {"format": 1, "job": "train", "finished": True, "versions": {}, "settings": {"dataset_dir": data}},
    )
    return directory


def run_comparison(directory, *runs, **options):
    compare.run(
        CompareConfig.parse({"runs": runs, "output_dir": directory / "out", "resamples": 200} | options)
    )
    return pd.read_csv(directory / "out/comparison.csv"), (directory / "out/report.html").read_text(
        encoding="utf-8"
    )


def test_runs_are_paired_on_the_development_exams_that_all_scored(tmp_path):
    poor = (
        POOR.drop([20, 21]).assign(logit=POOR["logit"].where(POOR.index != 30)).sample(frac=1, random_state=0)
    )
    runs = write_run(tmp_path / "good", GOOD), write_run(tmp_path / "_$\\poor$<b>", poor, synthetic=True)
    table, page = run_comparison(tmp_path, *runs)
    row, shared = table.iloc[0], GOOD.query("split == 'development'").index.drop([20, 21, 30])
    label, (first, second) = (
        GOOD["label"][shared],
        (IDENTITY_RULE.compute_probability(run["logit"][shared]) for run in (GOOD, POOR)),
    )
    assert (row["reference"], row["patients"], row["exams"], row["synthetic"]) == ("good", 79, 157, True)
    assert row["roc_auc_difference"] == pytest.approx(
        roc_auc_score(label, second) - roc_auc_score(label, first)
    )
    assert row["brier"] == pytest.approx(brier_score_loss(label, second))
    assert row["roc_auc_difference_low"] < row["roc_auc_difference"] < row["roc_auc_difference_high"] < 0
    assert row["delong_p"] < 0.05
    assert "Synthetic." in page
    assert "<b>" not in page


def test_runs_with_one_name_are_numbered_and_the_report_shows_no_path(tmp_path):
    runs = write_run(tmp_path / "a/run", GOOD), write_run(tmp_path / "b/run", GOOD)
    table, page = run_comparison(tmp_path, *runs, split="test")
    row = table.iloc[0]
    assert "<td>2: run</td>" in page
    assert not any(text in page for text in ("b/run", tmp_path.name, "<td>t0"))
    assert (row["run"], row["exams"], row["roc_auc_difference_high"], row["delong_p"]) == (
        "2: b/run",
        30,
        0,
        1,
    )


def test_a_run_evaluated_on_its_own_training_frames_is_flagged(tmp_path):
    leaky = write_run(tmp_path / "leaky", GOOD.assign(seen_in_training=GOOD.index >= 186))
    page = run_comparison(tmp_path, write_run(tmp_path / "fair", POOR), leaky, split="test")[1]
    assert "leaky was trained on frames of 4 of these exams" in page
    assert "fair was trained" not in page


def test_a_rating_column_of_the_original_data_is_a_comparator(tmp_path):
    grade = np.digitize(POOR["logit"], [-4, -1, 1, 4])
    manifest = GOOD[["patient_id", "exam_id", "label"]].assign(image="gone.png")
    manifest["TI-RADS"] = np.array(["3", "4a", "4B", "4c", "5"])[grade]
    manifest.loc[0, "TI-RADS"] = ""
    manifest = manifest[manifest["patient_id"] != "NA"]  # a placeholder, which a manifest cannot have
    rated = manifest.index[(manifest.index > 0) & (manifest.index < 160)]
    write_csv(tmp_path / "data/manifest.csv", manifest)
    run = write_run(tmp_path / "run", GOOD, tmp_path / "moved")
    with pytest.raises(InputError, match="--dataset_dir"):
        run_comparison(tmp_path, run, score="tirads")
    (tmp_path / "data").rename(tmp_path / "moved")
    table, page = run_comparison(tmp_path, run, score="tirads")
    assert table["roc_auc"][0] == pytest.approx(roc_auc_score(GOOD["label"][rated], grade[rated]))
    assert np.isnan(table["brier"][0])
    assert page.index("<td>4a<") < page.index("<td>4B<") < page.index("<td>4c<")


def test_management_from_descriptors_is_compared_with_the_model(tmp_path, capsys):
    table = simulate_predictions(0, 120)
    table.loc[5, "logit"] = np.nan
    rng = np.random.default_rng(1)
    is_tr5, sizes = rng.random(120) < 0.2 + 0.5 * table["label"], rng.integers(6, 30, 120)
    manifest = table[["patient_id", "label"]].assign(
        image="gone.png",
        composition="solid",
        echogenicity="isoechoic",
        shape="wider than tall",
        margin="smooth",
        foci=np.where(is_tr5, "punctate+peripheral", "none"),
        diameter_mm=sizes,
        age=rng.integers(20, 80, 120),
    )
    manifest.loc[0, ["foci", "diameter_mm"]] = "yes", 12
    write_csv(tmp_path / "data/manifest.csv", manifest)
    run = write_run(tmp_path / "run", table, tmp_path / "data")
    page = run_comparison(tmp_path, run, score="tirads", clinical="age")[1]

    score = (sizes >= np.where(is_tr5, 10, 25))[1:]
    model, is_malignant = ~(RULE.compute_probability(table["logit"]) < 0.2)[1:], table["label"][1:] == 1
    rows = pd.read_csv(tmp_path / "out/clinical.csv", index_col="strategy")
    for name, biopsy in {
        "score": score,
        "model": model,
        "both": score & model,
        "either": score | model,
    }.items():
        row = rows.loc[name]
        assert (row["exams"], row["excluded_exams"], row["biopsies"]) == (119, 1, biopsy.sum())
        assert row["cancers_missed"] == (~biopsy[is_malignant]).sum()
        assert row["benign_biopsies_avoided"] == (~biopsy[~is_malignant]).sum()
        assert row["sensitivity"] == pytest.approx(biopsy[is_malignant].mean())
        assert row["specificity"] == pytest.approx(1 - biopsy[~is_malignant].mean())
    changes = rows["specificity"] - rows.loc["score", "specificity"]
    assert rows["specificity_difference"][1:].tolist() == pytest.approx(changes[1:].tolist())
    added = pd.read_csv(tmp_path / "out/added_value.csv")
    assert added["baseline"].tolist() == ["score", "variables", "score_and_variables"]
    assert (added["exams"] == 118).all() and (added["p"] < 0.01).all()
    assert "row 2: foci is 'yes'" in capsys.readouterr().err
    assert "ACR TI-RADS calls for a biopsy where its level and size" in page
    assert "1 exams" in page and "row 2" not in page


@pytest.mark.slow
def test_a_score_without_a_rule_needs_a_cut_point(tmp_path, capsys):
    table = simulate_predictions(0, 40)
    ratings = np.resize(["3", "4a", "4b", "5"], 40)
    write_csv(
        tmp_path / "data/manifest.csv", table[["patient_id", "label"]].assign(image="x.png", tirads=ratings)
    )
    run = write_run(tmp_path / "run", table, tmp_path / "data")
    run_comparison(tmp_path, run, score="tirads")
    assert "--cut_point" in capsys.readouterr().err
    assert not (tmp_path / "out/clinical.csv").exists()
    run_comparison(tmp_path / "second", run, score="tirads", cut_point="4b")
    assert pd.read_csv(tmp_path / "second/out/clinical.csv")["biopsies"][0] == 20


def test_values_of_an_identifier_column_are_not_listed(tmp_path):
    table = simulate_predictions(0, 12)
    manifest = table[["patient_id", "label"]].assign(image="gone.png", record=7_654_300 + table.index)
    write_csv(tmp_path / "data/manifest.csv", manifest)
    page = run_comparison(tmp_path, write_run(tmp_path / "run", table, tmp_path / "data"), score="record")[1]
    assert "<td>record (column)</td>" in page
    assert "<td>76543" not in page


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (
            GOOD.assign(label=GOOD["label"] ^ (GOOD.index == 0).astype(int)),
            {},
            "disagree on the label of patient 007",
        ),
        (GOOD.assign(patient_id="x" + GOOD["patient_id"]), {}, "share 0 scored exams"),
        (GOOD.query("split == 'test'"), {}, "--split test"),
        (pd.concat([GOOD, GOOD[:1]]), {}, "patient 007 twice"),
        (GOOD.drop(columns="label"), {}, "not as rcaf wrote it"),
        (GOOD, {"split": "validation"}, "--split"),
    ],
)
def test_invalid_input_raises_before_any_output(tmp_path, second, options, message):
    with pytest.raises(InputError, match=message):
        run_comparison(
            tmp_path, write_run(tmp_path / "a", GOOD), write_run(tmp_path / "b", second), **options
        )
    assert not (tmp_path / "out").exists()


def test_two_runs_are_required_and_a_run_is_never_overwritten(tmp_path):
    run = write_run(tmp_path / "out", GOOD)
    for runs, message in (
        ([run], "two sides"),
        ([run, tmp_path], "does not hold"),
        ([run, run], "finished run"),
    ):
        with pytest.raises(InputError, match=message):
            run_comparison(tmp_path, *runs)


@pytest.mark.slow
def test_compare_does_not_import_torch():
    code = "import sys, rcaf_monai.workflows.compare; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
