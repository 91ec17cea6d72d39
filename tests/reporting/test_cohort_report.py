import base64
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.metrics import brier_score_loss, confusion_matrix, roc_auc_score

from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.files import to_json_compatible
from rcaf_monai.reporting.classification.cases import write_classification_cases
from rcaf_monai.reporting.classification.curves import plot_decision_curve, plot_learning_curves
from rcaf_monai.reporting.classification.model_card import format_model_card
from rcaf_monai.reporting.classification.report import write_classification_report
from rcaf_monai.reporting.classification.warnings import format_warnings
from rcaf_monai.reporting.html.page import FigureBlock, format_interval
from tests.predictions import simulate_predictions
from tests.reporting.runs import (
    MARKUP,
    RULE,
    build_cohort,
    build_report,
    parse_tables,
    simulate_training_run,
    strip_figures,
)


def render_report(report, directory):
    write_classification_report(directory / "report.html", report)
    return (directory / "report.html").read_text(encoding="utf-8")


def parse_value(cell):
    return pytest.approx(float(cell.split()[0]), abs=0.51 * 10 ** -len(cell.split()[0].split(".")[1]))


@pytest.fixture(scope="module")
def training_run():
    return simulate_training_run()


@pytest.fixture(scope="module")
def page(training_run, tmp_path_factory):
    return render_report(training_run[1], tmp_path_factory.mktemp("report"))


@pytest.mark.parametrize(("index", "split"), [(0, "development"), (1, "test")])
def test_tables_match_scikit_learn_and_metrics_json(training_run, page, index, split):
    table, report = training_run
    rows, metrics = table[table["split"] == split], report.analysis.metrics.splits[split]
    (summary,) = parse_tables(page, "Summary")
    assert roc_auc_score(rows["label"], rows["probability"]) == parse_value(summary["ROC-AUC"][index])
    assert summary["ROC-AUC"][index] == format_interval(metrics.roc_auc)

    uncalibrated, temperature_only, in_use = parse_tables(page, "Calibration")[index]["Brier score"]
    assert brier_score_loss(rows["label"], expit(rows["logit"])) == parse_value(uncalibrated)
    refitted = Calibrator(False, 0.9, None).cross_fit(table)[table["split"] == split]
    assert brier_score_loss(rows["label"], refitted["probability"]) == parse_value(temperature_only)
    assert in_use == summary["Brier score"][index] == format_interval(metrics.brier)

    points = parse_tables(page, "Operating points")[index]
    for column, name in enumerate(points[""]):
        titles = "True negatives", "False positives", "False negatives", "True positives"
        expected = confusion_matrix(rows["label"], rows[f"decision_{name.lower()}"]).ravel().tolist()
        assert [int(points[title][column]) for title in titles] == expected
        assert points["NPV"][column] == format_interval(metrics.thresholds[name.lower()].npv)


def test_fold_table_and_cohort_table_match_the_predictions(training_run, page):
    table, _ = training_run
    (folds,), (cohort,) = parse_tables(page, "Discrimination"), parse_tables(page, "Cohort")
    aucs = [roc_auc_score(rows["label"], rows["logit"]) for _, rows in table.groupby("fold")]
    assert aucs == [parse_value(folds[f"Fold {fold}"][0]) for fold in range(5)]
    assert np.mean(aucs) == parse_value(folds["Mean over folds"][0])
    assert (cohort["Patients"], cohort["Frames"]) == (["160", "40"], ["240", "60"])
    assert cohort["Malignant exams"][1] == f"{table['label'][160:].sum()} ({table['label'][160:].mean():.1%})"
    assert cohort["Masks"] == ["240 expert", "60 expert"]


def test_subgroups_match_scikit_learn_in_the_page_and_in_metrics_json(training_run, page):
    table, report = training_run
    rows = table[:160:3]
    auc, sensitivity = (
        roc_auc_score(rows["label"], rows["probability"]),
        rows.query("label == 1")["decision_sensitivity"].mean(),
    )
    content = to_json_compatible(report.analysis.metrics)
    assert set(content) == {
        "format",
        "synthetic",
        "development",
        "test",
        "audit",
        "subgroups",
        "rule",
        "flow",
        "characteristics",
    }
    subgroup = content["subgroups"]["development"]["scanner"]["A"]
    assert (subgroup["roc_auc"]["value"], subgroup["sensitivity"]["value"]) == pytest.approx(
        (auc, sensitivity)
    )
    cells = parse_tables(page, "Subgroups")[0]["scanner: A"]
    assert cells[0] == f"54 ({rows['label'].sum()})"
    assert [auc, sensitivity] == [parse_value(cell) for cell in cells[1:3]]


def test_charts_plot_the_history_and_the_net_benefit(training_run):
    table, report = training_run
    stage1, stage2, selected = plot_learning_curves(report.history, "loss", "Loss").axes[0].lines[:3]
    np.testing.assert_allclose(stage1.get_xydata(), [(1, 1 / 4), (2, 1 / 5), (3, 1 / 6)])
    np.testing.assert_allclose(stage2.get_ydata(), 1 / np.arange(6, 10))
    assert list(selected.get_xdata()) == [2, 5]
    model_line = plot_decision_curve(report.analysis.splits["test"].decision_curve).axes[0].lines[0]
    _, fp, _, tp = confusion_matrix(table["label"][160:], table["probability"][160:] >= 0.2).ravel()
    assert model_line.get_xydata()[19] == pytest.approx((0.2, (tp - fp / 4) / 40))


def test_page_is_self_contained_and_embeds_only_charts(page):
    charts = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(charts) == page.count("<img") == 10
    assert all(b"<svg" in svg and b"<image" not in svg for svg in map(base64.b64decode, charts))
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_shared_outputs_hold_no_id_file_name_or_manifest_text(training_run, page):
    table, report = training_run
    for text in (
        strip_figures(page),
        format_model_card(report),
        str(to_json_compatible(report.analysis.metrics)),
    ):
        assert not re.search(r"doe(?!s)|S24|\.png|Confidential", text, re.IGNORECASE)
        assert not set(re.findall(r"\w+", text)) & set(table["patient_id"])
    assert "Excluded: 1 frame." in page
    (settings,) = parse_tables(page, "Settings")
    assert (settings["seed"], settings["weights"]) == (["7"], ["timm/resnet50.tv_in1k"])


def test_cases_page_is_confidential_and_shows_the_largest_errors(training_run, tmp_path):
    table, report = training_run
    write_classification_cases(
        tmp_path / "cases.html",
        report,
        lambda exam: [FigureBlock(Image.new("L", (8, 8)), f"id={exam.patient_id}")],
    )
    cases = (tmp_path / "cases.html").read_text(encoding="utf-8")
    ranked = table.sort_values("probability")
    expected = [
        *ranked.query("label == 1")["patient_id"][:3],
        *ranked.query("label == 0")["patient_id"][::-1][:3],
    ]
    assert re.findall(r"id=(\w+)</figcaption>", cases) == expected
    assert f"malignant, given {ranked.query('label == 1')['probability'].iloc[0]:.3f}." in cases
    assert cases.index("<strong>Confidential.") < cases.index("<h2")
    (exclusions,) = parse_tables(cases, "Data")
    assert exclusions["it copies a frame of patient doe7"] == ["frame", "1", "doe_9.png of patient doe9"]
    assert "Dr Doe" in cases


def test_methods_and_model_card_state_the_models_size_and_precision(training_run, page):
    report = training_run[1]
    card = format_model_card(report)
    for text in page, card:
        assert "A linear model." in text
        assert "the 5 fold models. It has 12.3 million parameters and takes 5.6 GFLOPs" in text
        assert "int8. On 96 development exams that moved probabilities by at most 0.0123" in text
    aucs = (format_interval(metrics.roc_auc) for metrics in report.analysis.metrics.splits.values())
    assert f"| ROC-AUC | {' | '.join(aucs)} |" in card
    assert f"| Youden | {report.model.rule.thresholds['youden']:.4f} |" in card


def test_warnings_and_alarms_are_in_the_first_section(page):
    summary = page.split(">Cohort</h2>")[0]
    assert "A warning." in summary
    assert "Shortcut in the margins" in summary
    assert "Shortcut in the outline" not in page


def test_user_text_is_escaped(page):
    assert MARKUP not in page
    assert f"scanner: {MARKUP}" in parse_tables(page, "Subgroups")[0]


@pytest.mark.parametrize("offset", [0, 3])
def test_fold_offsets_raise_a_warning(offset):
    table = simulate_predictions(0)
    report = build_report(apply_rule(table.assign(logit=table["logit"] + offset * table["fold"]), RULE))
    assert ("different scales" in " ".join(format_warnings(report))) == bool(offset)


@pytest.mark.parametrize("shift", [0, -2])
def test_missed_sensitivity_target_raises_a_warning(shift):
    table = simulate_predictions(0, split="test")
    rows = apply_rule(table.assign(logit=table["logit"] + shift), RULE)
    report = build_report(rows, calibrator=Calibrator(True, 0.9, 0.9))
    assert ("missed its target" in " ".join(format_warnings(report))) == bool(shift)


def test_unscored_exams_stay_in_their_subgroups_when_masks_are_predicted():
    table = simulate_predictions(0, 12, split="test").assign(label=1, logit=-9.0, status="ok")
    table.loc[[0, 3], ["logit", "status"]] = [(np.nan, "no_nodule"), (np.nan, "refused")]
    cohort = build_cohort(table)
    predicted_exams = [
        replace(exam, samples=(replace(exam.samples[0], mask_source="predicted"),) * bool(index))
        for index, exam in enumerate(cohort.exams)
    ]
    predicted_cohort = replace(cohort, exams=tuple(predicted_exams))
    report = build_report(
        apply_rule(table, RULE), predicted_cohort=predicted_cohort, subgroup_columns=["scanner"]
    )
    subgroups = report.analysis.metrics.subgroups["test"]
    assert {level: (m.counts.exams, m.counts.scored) for level, m in subgroups["frames"].items()} == {
        "1": (6, 5),
        "2 or 3": (6, 5),
    }
    assert [metrics.counts.exams for metrics in subgroups["scanner"].values()] == [4, 4, 4]
    assert subgroups["scanner"]["A"].sensitivity.value == 2 / 4
    assert report.analysis.splits["test"].frames.total == 18
    assert report.analysis.splits["test"].mask_counts == {"predicted": 11}
    assert "come from a segmenter" in " ".join(format_warnings(report))


def test_evaluation_of_one_class_reports_each_unscored_status(tmp_path):
    statuses = ["no_nodule"] * 4 + ["refused"] * 10 + ["ok"] * 26
    table = simulate_predictions(0, 40, split="test").assign(label=0, status=statuses)
    table = table.assign(
        logit=table["logit"].where(table["status"] == "ok"), unfamiliar=table["status"] == "refused"
    )
    cohort = replace(build_cohort(table), synthetic=True, per_image=True)
    report = build_report(apply_rule(table.assign(seen_in_training=table.index < 3), RULE), cohort=cohort)
    page = render_report(report, tmp_path)
    (counts,) = parse_tables(page, "Cohort")
    assert counts["No nodule found"] == ["0 malignant, 4 benign"]
    assert counts["Refused"] == ["0 malignant, 10 benign"]
    assert counts["Scored exams"] == ["26"]
    assert parse_tables(page, "Subgroups")[0]["frames: 1"][0] == "20 (0), 7 unscored"
    assert parse_tables(page, "Operating points")[0]["False positives"][0] == str(
        14 + (table["logit"] >= 0).sum()
    )
    assert to_json_compatible(report.analysis.metrics)["test"]["seen_in_training"] == 3
    for text in "ROC-AUC is undefined", "found in 4 of 40", "refused 10 of 40", "A fraction of 0.250":
        assert text in page
    assert "Synthetic." in page and "no patient ids" in page
    assert "Learning curves" not in page and "cross-validation" not in page


@pytest.mark.parametrize(("logit", "brier"), [(0.0, "0.250"), (np.nan, "n/a")])
def test_single_exam_gives_values_without_intervals(tmp_path, logit, brier):
    table = apply_rule(simulate_predictions(0, 1, split="test").assign(logit=logit), RULE)
    (summary,) = parse_tables(render_report(build_report(table), tmp_path), "Summary")
    assert (summary["ROC-AUC"], summary["Brier score"]) == (["n/a"], [brier])
