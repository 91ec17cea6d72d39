import csv
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image

from rcaf_monai import InputError
from rcaf_monai.artifacts.internal_results import read_internal_results, write_internal_results
from rcaf_monai.data.cohort import Exam, Exclusion, Sample
from rcaf_monai.data.duplicates import LABEL_CONFLICT_REASON
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.evaluation.calibration import apply_rule
from rcaf_monai.evaluation.participants import compute_characteristics
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.subgroups import build_subgroup_table, validate_cut_points
from rcaf_monai.files import to_json_compatible
from rcaf_monai.imaging.frame import DOPPLER_REASON
from rcaf_monai.reporting.classification.external import build_external_section
from rcaf_monai.reporting.classification.participants import build_participant_section
from rcaf_monai.reporting.classification.performance import build_discrimination_section
from rcaf_monai.reporting.classification.report import write_classification_report
from rcaf_monai.reporting.classification.warnings import format_warnings
from rcaf_monai.reporting.html.export import write_figures, write_tables
from rcaf_monai.reporting.html.page import FigureBlock, Section, TableBlock, format_interval
from tests.data.samples import save_image, write_cohort
from tests.predictions import simulate_predictions
from tests.release.outputs import FIXTURES, read_json
from tests.reporting.runs import RULE, build_cohort, build_report, simulate_training_run


def build_exam(patient_id, label=0, diameter_mm=None, **columns):
    return Exam(patient_id, (Sample(Path("a.png"), columns=columns, diameter_mm=diameter_mm),), label=label)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def training_run():
    return simulate_training_run()


@pytest.mark.slow
def test_every_chart_and_table_is_exported_under_a_stable_name(training_run, tmp_path):
    sections = write_classification_report(tmp_path / "report.html", training_run[1])
    write_tables(tmp_path / "tables", sections, synthetic=False)
    write_figures(tmp_path / "figures", sections, synthetic=False)
    assert {path.stem for path in (tmp_path / "figures").glob("*.pdf")} == {
        *("participant_flow", "learning_loss", "learning_roc_auc", "roc", "precision_recall"),
        *(
            "calibration_uncalibrated",
            "calibration_temperature_only",
            "calibration_temperature_and_intercept",
        ),
        *("decision_curve_development", "decision_curve_test"),
    }
    for path in (tmp_path / "figures").glob("*.pdf"):
        content = path.read_bytes()
        width_mm = 183 if path.stem == "participant_flow" else 89
        assert b"/FontFile2" in content and b"/Type3" not in content
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", content)[1]) == pytest.approx(
            width_mm * 72 / 25.4
        )
        with Image.open(path.with_suffix(".png")) as image:
            assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
            assert image.width == pytest.approx(width_mm * 300 / 25.4, abs=1)
    tables = {path.stem: read_rows(path) for path in (tmp_path / "tables").glob("*.csv")}
    assert len(tables) == (tmp_path / "report.html").read_text("utf-8").count("<table>")
    assert {"summary", "table_1", "operating_points_test", "subgroups_development"} <= set(tables)
    aucs = [format_interval(split.roc_auc) for split in training_run[1].analysis.metrics.splits.values()]
    assert tables["summary"][1] == ["ROC-AUC", *aucs]
    assert not re.search(r"doe(?!s)|\b[dt]\d{3}\b", str(tables), re.IGNORECASE)


def test_export_omits_images_and_keeps_user_text_out_of_names_and_formulas(tmp_path):
    table = TableBlock(["p", "p"], [["=1+1", "≥ 2"]], "Test: 40 exams of ../doe")
    blocks = [table, table, FigureBlock(Image.new("L", (8, 8)), "A frame"), FigureBlock(Figure())]
    write_tables(tmp_path / "tables", [Section("New section", blocks)], synthetic=True)
    write_figures(tmp_path / "figures", [Section("New section", blocks)], synthetic=True)
    assert read_rows(tmp_path / "tables/new_section_test_2.csv") == [["p", "p"], ["'=1+1", "≥ 2"]]
    assert len(list((tmp_path / "figures").glob("*.png"))) == 1
    assert (
        (tmp_path / "tables/captions.txt").read_text().startswith("Synthetic data.\nnew_section_test: Test")
    )


def test_roc_figure_marks_each_operating_point_and_states_the_auc(training_run):
    table, report = training_run
    axes = build_discrimination_section(report.analysis).blocks[0].source.axes[0]
    rows = table.query("split == 'test'")
    for name, marker in ("sensitivity", "^"), ("youden", "s"), ("default", "o"):
        _, test_point, _ = (line.get_xydata() for line in axes.lines if line.get_marker() == marker)
        assert test_point[0] == pytest.approx(rows.groupby("label")[f"decision_{name}"].mean().to_numpy())
    auc = format_interval(report.analysis.metrics.splits["test"].roc_auc, 2)
    assert f"Test: AUC {auc}" in [text.get_text() for text in axes.get_legend().get_texts()]


def test_table_1_counts_each_patient_once_and_counts_missing_values():
    rows = [
        ("a", 0, 8.0, "041Y", "F", "GE", ""),
        ("a", 1, 30.0, "40", "female", "GE", ""),
        ("b", 0, 5.0, "50,0", "f", "GE", "1.2"),
        ("c", 0, None, "999", "M", "Dr Doe's", ""),
        ("d", 0, 20.0, "60 years", "male", "GE", ""),
        ("e", 1, None, "", "unknown", "", ""),
    ]
    titles = "Age (years)", "Gender", "Machine", "Size (cm)"
    exams = [build_exam(*row[:3], **dict(zip(titles, row[3:], strict=True))) for row in rows]
    columns = compute_characteristics(exams, ["development"] * 4 + ["test"] * 2)
    assert [(c.patients, c.malignant) for c in columns.values()] == [(3, 1), (2, 1), (5, 2)]
    total = columns["all"]
    assert list(vars(total.age).values()) == [3, 2, 50, 10, 50, 45, 55]
    assert (total.size_mm.count, total.size_mm.mean, total.sizes_from_masks) == (3, pytest.approx(62 / 3), 2)
    assert total.sex == {"female": 2, "male": 2, "(not given)": 1}
    assert total.scanner == {"GE": 3, "(other values)": 1, "(not given)": 1}


def test_manifest_supplies_characteristics_and_the_largest_nodule_without_an_option(tmp_path):
    mask = np.zeros((72, 96), bool)
    mask[20:41, 15:36] = mask[40:51, 60:71] = True
    save_image(tmp_path / "two.png", mask)
    text = "patient_id,image,mask,label,spacing_mm,Patient Age\na,images/0.png,two.png,1,0.5,45\n"
    cohort = open_cohort(
        write_cohort(tmp_path, text + "b,images/1.png,two.png,0,,\n"), columns=["age:45", "size:9"]
    )
    (column,) = compute_characteristics(cohort.exams, ["test"] * 2).values()
    assert (column.age.mean, column.age.missing, column.size_mm.missing) == (45, 1, 1)
    assert column.size_mm.mean == pytest.approx(0.5 * (20 * 2**0.5 + 1))
    assert column.sex is None


def test_each_cut_point_is_the_lowest_value_of_its_subgroup():
    values = [("44.9", 9.9), ("45", 10.0), ("055Y", 45.0), ("", None)]
    exams = pd.Series([build_exam(str(n), 0, size, Age=age) for n, (age, size) in enumerate(values)])
    assert build_subgroup_table(exams, ["age:55:45", "size:10:20"]).to_dict("list") == {
        "size": ["under 10 mm", "10 to under 20 mm", "20 mm or more", "(not given)"],
        "age": ["under 45", "45 to under 55", "55 or more", "(not given)"],
    }
    assert build_subgroup_table(exams, [])["size"][2] == "40 mm or more"
    with pytest.raises(InputError, match="cut points for size, but no exam has a number"):
        validate_cut_points(list(exams[3:]), ["size:10"])


def test_flow_adds_up_and_shows_no_reason_text():
    table = simulate_predictions(0, 20, exams=2, split="test").assign(status="ok")
    table.loc[:2, ["logit", "status"]] = [(np.nan, "no_nodule"), (np.nan, "refused"), (np.nan, "refused")]
    excluded = (
        Exclusion("patient t001 / 9", "patient", "none of its frames can be used", ("t001", "9", "")),
        Exclusion("patient doe", "patient", "it has no label"),
        Exclusion("doe.png", "frame", DOPPLER_REASON),
        Exclusion("doe.png", "frame", LABEL_CONFLICT_REASON),
        Exclusion("doe.png", "frame", "doe.png is damaged"),
    )
    report = build_report(apply_rule(table, RULE), cohort=replace(build_cohort(table), excluded=excluded))
    split = {"patients": 20, "exams": 40, "frames": 60, "scored": 37, "refused": 2, "no_nodule": 1}
    assert to_json_compatible(report.analysis.metrics)["flow"] == {
        "input_patients": 21,
        "input_exams": 42,
        "excluded_exams": {"no_usable_frame": 1, "no_label": 1},
        "excluded_frames": {"not_b_mode": 1, "conflicting_labels": 1, "other": 1},
        "excluded_files": {},
        "splits": {"test": split | {"scored_malignant": table["label"][3:].sum()}},
    }
    texts = {
        text.get_text() for text in build_participant_section(report.analysis).blocks[0].source.axes[0].texts
    }
    assert {"21 patients, 42 exams", "Excluded: 2 exams", "Scored: 37 exams", "Refused: 2 exams"} <= texts
    assert "doe" not in str(texts)


def test_evaluation_shows_the_internal_results_and_their_caveats(training_run, tmp_path):
    metrics = training_run[1].analysis.metrics
    write_internal_results(tmp_path, metrics)
    assert read_internal_results(tmp_path, RULE) is None
    table = simulate_predictions(5, 80, split="test")
    rows = apply_rule(table.assign(logit=table["logit"] - 3), RULE)
    report = build_report(rows, internal=read_internal_results(tmp_path, metrics.rule))
    block = build_external_section(report.analysis.metrics).blocks[0]
    splits = [*metrics.splits.values(), report.analysis.metrics.splits["test"]]
    assert block.header[-1] == "External"
    assert ["ROC-AUC", *(format_interval(split.roc_auc) for split in splits)] in block.rows
    warnings = " ".join(format_warnings(replace(report, target_sensitivity=0.9)))
    assert "training data. Shortcut in the margins" in warnings and "missed its target" in warnings


def test_released_bundle_takes_its_internal_results_from_its_run():
    content = read_json(FIXTURES / "run/metrics.json")
    rule = DecisionRule.from_dict(content["rule"])
    results = read_internal_results(FIXTURES / "run/bundle", rule)
    assert to_json_compatible(results.test.roc_auc) == content["test"]["roc_auc"]
    assert read_internal_results(FIXTURES / "rcaf", rule) is None


def test_summary_carries_each_finding_of_the_audit_and_the_threshold(training_run):
    report = training_run[1]
    audit = replace(report.analysis.metrics.audit, above_chance=("mask", "hidden"), sensitive_to=("box",))
    analysis = replace(report.analysis, metrics=replace(report.analysis.metrics, audit=audit))
    text, baseline = (" ".join(format_warnings(r)) for r in (replace(report, analysis=analysis), report))
    assert "with box masks" in text
    for phrase in "The mask alone predicts", "with its nodule hidden":
        assert phrase in text and phrase not in baseline
    rows = apply_rule(simulate_predictions(0, 40, split="test").assign(logit=5.0), RULE)
    assert "refers nearly every benign test exam" in " ".join(format_warnings(build_report(rows)))
