import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.evaluation.sites import compute_site_validation
from rcaf_monai.evaluation.thresholds import find_site_threshold
from tests.predictions import simulate_predictions

CALIBRATOR = Calibrator(True, 0.9, 0.9)


def simulate_sites(seed=0, patients=900):
    """At site C, a model that has not seen it gives logits that are lower by 2."""
    table = simulate_predictions(seed, patients)
    table["site"] = np.resize(["A", "B", "C"], patients)
    return table.assign(site_logit=table["logit"] - 2 * (table["site"] == "C"))


def validate_sites(table):
    return compute_site_validation(table, "site", CALIBRATOR, CALIBRATOR.fit_table(table), 50, 0)


def test_threshold_holds_at_the_worst_site_on_new_patients():
    population = simulate_sites(1000, 30_000).query("site == 'C' and label == 1")

    def compute_sensitivity(rule):
        return rule.apply_thresholds(rule.compute_probability(population["site_logit"]))["sensitivity"].mean()

    tables = [simulate_sites(seed) for seed in range(40)]
    assert np.mean([compute_sensitivity(CALIBRATOR.fit_table(table)) >= 0.9 for table in tables]) >= 0.85
    assert compute_sensitivity(CALIBRATOR.fit_table(tables[0].drop(columns="site_logit"))) < 0.7


def test_sites_change_only_the_sensitivity_threshold():
    table = simulate_sites()
    rule, pooled = CALIBRATOR.fit_table(table), CALIBRATOR.fit(table["logit"], table["label"], table["group"])
    assert CALIBRATOR.fit_table(table.drop(columns="site_logit")) == pooled
    assert (rule.temperature, rule.thresholds["youden"]) == (pooled.temperature, pooled.thresholds["youden"])
    assert rule.thresholds["sensitivity"] < pooled.thresholds["sensitivity"]
    assert validate_sites(table).pooled_threshold == pooled.thresholds["sensitivity"]


def test_site_metrics_use_a_threshold_from_the_other_sites():
    table = simulate_sites()
    rows, site = table[table["site"] == "C"], validate_sites(table).sites["C"]
    assert site.roc_auc.value == pytest.approx(roc_auc_score(rows["label"], rows["site_logit"]))
    assert site.sensitivity.high < 0.9 <= site.bundle_sensitivity.value
    assert site.bundle_specificity.value < site.specificity.value


def test_cross_fitted_decisions_are_independent_of_the_labels_of_their_fold():
    table = simulate_sites()
    is_held_out = table["fold"] == 0
    changed = table.assign(label=table["label"].where(~is_held_out, 1 - table["label"]))
    first, second = (CALIBRATOR.cross_fit(t)["decision_sensitivity"][is_held_out] for t in (table, changed))
    assert first.equals(second)


def test_site_without_a_model_has_no_metrics_and_a_path_is_not_named():
    table = simulate_sites().replace({"site": {"B": "C:/scans/b"}})
    table.loc[table["site"] == "A", "site_logit"] = np.nan
    table.loc[0, "site"] = None
    validation = validate_sites(table)
    assert list(validation.sites) == ["A", "C", "(site 3)"]
    assert validation.sites["A"] is None and validation.exams_without_site == 1


@pytest.mark.parametrize(
    ("sites", "expected"),
    [
        (["A"] * 20, 0.02),
        (["A"] * 22, 0),
        (["A"] * 40, 0.01),
        (list("ABCD") * 5, 0.02),
        (["A", "B"] * 10, 0.02),
    ],
)
def test_site_threshold_depends_on_site_sizes(sites, expected):
    scores = np.arange(len(sites)) / 100
    assert find_site_threshold(scores, np.arange(len(sites)), sites, 0.9, 0.9) == expected
