import html

import pandas as pd
import pytest

from rcaf_monai.cli import main
from rcaf_monai.evaluation import calibration
from rcaf_monai.files import unescape_formula
from tests.dicom_studies import build_study_tags, write_study
from tests.support import read_json, read_run_manifest, read_table, read_tree, train_classifier, write_table


def run_predict(data, run, output_directory, *options):
    main(
        [
            "predict",
            str(data),
            "--bundle",
            str(run / "bundle"),
            "--output_dir",
            str(output_directory),
            *options,
        ]
    )
    return read_table(output_directory / "predictions.csv")


def read_unlabeled_rows(run):
    return read_run_manifest(run).query("split == 'test'")[
        ["patient_id", "image", "mask", "spacing_mm", "view"]
    ]


def test_each_exam_gets_its_test_probability_a_json_file_and_a_page(tiny_run, tmp_path):
    rows = run_predict(
        write_table(read_unlabeled_rows(tiny_run), tmp_path / "exams.csv"), tiny_run, tmp_path / "out"
    )
    expected = read_table(tiny_run / "predictions.csv").query("split == 'test'")
    assert list(rows["probability"]) == pytest.approx(list(expected["probability"]), abs=1e-6)
    for row in rows.itertuples():
        page = tmp_path / "out" / row.page
        result = read_json(page.with_suffix(".json"))
        assert (result["patient_id"], result["synthetic"]) == (row.patient_id, True)
        assert result["nodule"]["size"]["diameter_mm"] == pytest.approx(row.diameter_mm)
        assert all(text in page.read_text() for text in (f"{row.probability:.3f}", "Synthetic", "heat map"))


def test_patient_ids_stay_text_in_the_table_the_pages_and_the_file_names(tiny_run, tmp_path):
    ids = ["=1+1", "<b>", "../x", "007", "7"]
    data = write_table(
        read_unlabeled_rows(tiny_run)[: len(ids)].assign(patient_id=ids), tmp_path / "exams.csv"
    )
    rows = run_predict(data, tiny_run, tmp_path / "out")
    assert set(rows["patient_id"]) == {"'=1+1", *ids[1:]}
    for row in rows.itertuples():
        page = (tmp_path / "out" / row.page).resolve()
        assert page.parent == tmp_path / "out/exams" and "<b>" not in page.read_text()
        assert f"Patient {html.escape(unescape_formula(row.patient_id))}<" in page.read_text()


def test_one_invalid_exam_sets_the_exit_status_and_can_be_retried(tiny_run, tmp_path):
    valid_rows = read_unlabeled_rows(tiny_run).drop_duplicates("patient_id").reset_index(drop=True)
    with open(valid_rows.at[0, "image"], "rb") as file:  # noqa: PTH123
        (truncated := tmp_path / "cut.png").write_bytes(file.read(300))
    invalid_rows = valid_rows.assign(image=[str(truncated), *valid_rows["image"][1:]])
    with pytest.raises(SystemExit, match=f"1 of {len(valid_rows)} exams failed"):
        run_predict(write_table(invalid_rows, tmp_path / "exams.csv"), tiny_run, tmp_path / "out")
    rows = read_table(tmp_path / "out/predictions.csv").set_index("patient_id")
    failed = rows.loc[valid_rows.at[0, "patient_id"]]
    assert failed["status"] == "failed" and "cut.png" in failed["reason"] and pd.isna(failed["probability"])
    assert rows["probability"].count() == len(valid_rows) - 1
    assert set(
        run_predict(write_table(valid_rows, tmp_path / "exams.csv"), tiny_run, tmp_path / "out")["status"]
    ) == {"ok"}


def test_an_expert_mask_bundle_refuses_bare_frames_and_says_how_to_train_for_them(tiny_run, tmp_path):
    with pytest.raises(SystemExit, match="--masks predicted"):
        run_predict(read_unlabeled_rows(tiny_run)["image"].iloc[0], tiny_run, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_directory_of_dicom_clips_becomes_exam_pages(predicted_run, tmp_path):
    (directory := tmp_path / "dicom").mkdir()
    write_study(directory, build_study_tags("A1", "One^Test"), seed=1, stills=1, clip=120)
    write_study(directory, build_study_tags("B2", "Two^Test", BodyPartExamined="LIVER"), seed=2)
    (directory / "notes.txt").write_text("not a scan")
    rows = run_predict(directory, predicted_run, tmp_path / "out").set_index("patient_id")
    assert rows.at["B2", "status"] == "refused" and "LIVER" in rows.at["B2", "reason"]
    assert "notes.txt" in (tmp_path / "out/skipped.csv").read_text()

    page = tmp_path / "out" / rows.at["A1", "page"]
    result = read_json(page.with_suffix(".json"))
    from_clip = [int(f["frame"].split()[-1]) for f in result["frames"] if " frame " in f["frame"]]
    assert 1 <= len(from_clip) <= 3 and len(result["frames"]) == len(from_clip) + 1
    assert all(0 < o["probability"] < 1 and o["size"] for f in result["frames"] for o in f["outlines"])
    assert result["mask_source"] == "predicted" and "Nodule 1" in page.read_text()
    assert result["probability"] == max(nodule["probability"] for nodule in result["nodules"])
    views = [view["frame"] for nodule in result["nodules"] for view in nodule["views"]]
    assert set(views) == {frame["frame"] for frame in result["frames"]}


def test_subtype_votes_are_shown_as_if_malignant(tiny_run, tmp_path):
    phantom = "{patients: 30, mean_frames: 1, seed: 1, malignant_share: 1}"
    main(["subtype", "--output_dir", str(tmp_path / "forest"), "--phantom", phantom, "--repeats", "0"])
    data = write_table(read_unlabeled_rows(tiny_run)[:1], tmp_path / "exams.csv")
    page = run_predict(data, tiny_run, tmp_path / "out", "--subtype_model", str(tmp_path / "forest"))["page"][
        0
    ]
    votes = read_json((tmp_path / "out" / page).with_suffix(".json"))["nodule"]["subtype_votes"]
    assert set(votes) == {"FTC", "MTC", "PTC"} and sum(votes.values()) == pytest.approx(1)
    assert "if malignant" in (tmp_path / "out" / page).read_text().lower()


def test_other_input_never_erases_the_results_of_an_unfinished_run(tiny_run, tmp_path):
    rows = read_unlabeled_rows(tiny_run).drop_duplicates("patient_id").reset_index(drop=True)
    data = write_table(rows.assign(image=["missing.png", *rows["image"][1:]]), tmp_path / "exams.csv")
    with pytest.raises(SystemExit, match="1 of"):
        run_predict(data, tiny_run, tmp_path / "out")
    before = read_tree(tmp_path / "out")
    with pytest.raises(SystemExit, match=f"results of {len(rows) - 2} images that are not in this input"):
        run_predict(write_table(rows[:2], data), tiny_run, tmp_path / "out")
    with pytest.raises(SystemExit, match="other settings: prevalence"):
        run_predict(write_table(rows, data), tiny_run, tmp_path / "out", "--prevalence", "0.1")
    assert read_tree(tmp_path / "out") == before


@pytest.mark.slow
def test_a_model_that_its_report_rejects_gives_no_result_by_default(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(calibration, "_MIN_SLOPE", 100.0)  # no fitted slope reaches it
    run = train_classifier(tmp_path / "run", stage1_epochs=1, stage2_epochs=0)
    assert "Do not use this model" in capsys.readouterr().err
    data = write_table(read_unlabeled_rows(run), tmp_path / "exams.csv")
    rows = run_predict(data, run, tmp_path / "default")
    assert set(rows["status"]) == {"refused"} and rows["probability"].isna().all()
    assert run_predict(data, run, tmp_path / "forced", "--refuse", "False")["probability"].notna().all()
