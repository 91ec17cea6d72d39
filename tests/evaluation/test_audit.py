import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rcaf_monai.evaluation.audit import audit_shortcuts, fit_linear_probe
from rcaf_monai.files import to_json_compatible
from rcaf_monai.reporting.classification.audit import build_audit_section, format_alarms
from tests.evaluation.simulations import measure_false_alarms
from tests.predictions import IDENTITY_RULE, simulate_predictions

TABLE = simulate_predictions(0, 150)


def make_features(seed, strength):
    return np.random.default_rng(seed).normal(size=(150, 32)) + strength * TABLE[["label"]].to_numpy()


def run_audit(altered=None, table=TABLE, **strengths):
    features = {
        name: make_features(seed, strengths.get(name, 0))
        for seed, name in enumerate(["frame", "mask", "hidden", "margins"])
    }
    return audit_shortcuts(table, features, altered or {}, IDENTITY_RULE, 200)


@pytest.mark.parametrize(
    ("strengths", "expected"),
    [
        ({"frame": 0.4, "mask": 0.4, "hidden": 0.3}, []),
        ({"frame": 0.4, "margins": 0.4}, ["margin"]),
        ({"mask": 0.6}, ["outline"]),
        ({}, []),
    ],
)
def test_alarms_match_the_predictive_regions(strengths, expected):
    results = run_audit(**strengths)
    assert list(results.alarms) == expected
    assert results.above_chance == tuple(strengths)
    assert all(
        f"Shortcut in the {name}" in text for name, text in zip(expected, format_alarms(results), strict=True)
    )
    probe_scores = fit_linear_probe(make_features(1, strengths.get("mask", 0)).astype(np.float32), TABLE)
    assert results.probes["mask"].value == pytest.approx(roc_auc_score(TABLE["label"], probe_scores))
    assert to_json_compatible(results)["alarms"] == expected


def test_probe_scores_are_independent_of_held_out_labels():
    held_out = TABLE["fold"] == 3
    flipped = TABLE.assign(label=TABLE["label"] ^ held_out)
    assert (
        (fit_linear_probe(make_features(0, 1), TABLE) == fit_linear_probe(make_features(0, 1), flipped))
        == held_out
    ).all()


def test_constant_margins_score_chance_and_absent_margins_are_reported():
    features = {"frame": make_features(0, 0), "mask": make_features(1, 0), "hidden": make_features(2, 0)}
    constant = audit_shortcuts(
        TABLE, features | {"margins": 1 + 1e-6 * make_features(3, 5)}, {}, IDENTITY_RULE, 20
    )
    assert constant.probes["margins"].value == 0.5
    absent = audit_shortcuts(TABLE, features | {"margins": None}, {}, IDENTITY_RULE, 20)
    assert build_audit_section(absent).blocks[1].rows[-1] == [
        "The margins alone",
        "n/a",
        "These frames have none.",
    ]


def test_mask_response_uses_only_rescored_exams():
    table = TABLE.assign(logit=TABLE["logit"].where(TABLE.index >= 10))
    logits = TABLE["logit"].where(TABLE.index < 100)
    results = run_audit({"dilated": logits, "eroded": logits + 3, "box": -logits}, table)
    assert results.exams == 140
    assert results.sensitive_to == ("eroded", "box")
    assert results.masks["dilated"].exams == 90
    assert results.masks["dilated"].probability_change.value == 0
    auc = roc_auc_score(TABLE["label"][10:100], TABLE["logit"][10:100])
    assert results.masks["box"].roc_auc_change.value == pytest.approx(1 - 2 * auc)


def test_one_class_raises_no_alarm():
    results = run_audit(table=TABLE.assign(label=0), margins=1)
    assert list(results.alarms) == []
    assert "too small" in build_audit_section(results).blocks[0]


@pytest.mark.slow
def test_false_alarm_rate_is_bounded():
    assert max(measure_false_alarms(80, 60, rank=8, exams=2, resamples=50).values()) <= 0.04


def run_overlay_audit(seed, malignant_rate, benign_rate):
    is_marked = np.random.default_rng([seed, 1]).random(150) < np.where(
        TABLE["label"], malignant_rate, benign_rate
    )
    constant = dict.fromkeys(["frame", "mask"], np.zeros((150, 1)))
    return is_marked, audit_shortcuts(TABLE, constant, {}, IDENTITY_RULE, 20, overlay_fractions=is_marked)


@pytest.mark.parametrize("rates", [(0.7, 0.2), (0.0, 0.4)])
def test_overlays_on_either_class_raise_an_alarm(rates):
    is_marked, results = run_overlay_audit(0, *rates)
    assert results.alarms == ("overlays",)
    assert results.overlays.malignant.value == pytest.approx(is_marked[TABLE["label"] == 1].mean())
    assert results.overlays.benign.value == pytest.approx(is_marked[TABLE["label"] == 0].mean())
    assert format_alarms(results)[0].startswith("Shortcut in the overlays")


@pytest.mark.parametrize("rate", [0.0, 0.03, 0.4, 1.0])
def test_overlays_at_random_rarely_raise_an_alarm(rate):
    assert sum(bool(run_overlay_audit(seed, rate, rate)[1].alarms) for seed in range(20)) <= 1
