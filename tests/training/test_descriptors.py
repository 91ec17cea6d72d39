from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import cohen_kappa_score

from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.sources.layouts.ddti import DESCRIPTORS
from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.evaluation.descriptors import compute_kappa, is_suggestible
from rcaf_monai.inference.descriptors import format_suggestion_columns, suggest_descriptors
from rcaf_monai.tirads.binary_findings import BINARY_FINDINGS
from rcaf_monai.tirads.descriptors import Composition, Descriptors, Focus, Margin
from rcaf_monai.training.descriptors import (
    fit_descriptor_head,
    predict_out_of_fold_classes,
    train_descriptor_heads,
)


def make_features(labels, width=200, signal=0.8, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(labels), width))
    return torch.tensor(noise + signal * labels[:, None] * (np.arange(width) < 40), dtype=torch.float32)


def train_on_rows(rows, vectors):
    exams = [
        Exam(str(index), (Sample(Path("a.png"), columns=row),), fold=index % 5, group=str(index))
        for index, row in enumerate(rows)
    ]
    return train_descriptor_heads(exams, dict(zip((e.key for e in exams), vectors, strict=True)), 200, 0)


@pytest.mark.parametrize("seed", range(5))
def test_kappa_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(80) < rng.uniform(0.2, 0.8)
    predictions = labels ^ (rng.random(80) < 0.25)
    kappa = compute_kappa(labels, predictions, np.arange(80), 200, 0)
    assert kappa.value == pytest.approx(cohen_kappa_score(labels, predictions))
    assert kappa.low < kappa.value < kappa.high


def test_kappa_interval_matches_the_asymptotic_one_and_ignores_repeated_exams():
    labels, predictions = np.repeat([[1, 1], [1, 0], [0, 1], [0, 0]], [150, 50, 50, 150], axis=0).T
    kappa = compute_kappa(labels, predictions, np.arange(400), 2000, 0)
    radius = 1.96 * np.sqrt(0.75 * 0.25 / 400) / 0.5  # Cohen's, which is exact for equal margins of 0.5
    assert (kappa.low, kappa.high) == pytest.approx((0.5 - radius, 0.5 + radius), abs=0.01)
    repeated = compute_kappa(*(np.tile(x, 3) for x in (labels, predictions, np.arange(400))), 2000, 0)
    assert (repeated.low, repeated.high) == pytest.approx((kappa.low, kappa.high), abs=0.01)


@pytest.mark.parametrize(("low", "expected"), [(0.2, False), (0.201, True), (None, False)])
def test_lower_bound_must_exceed_the_minimum(low, expected):
    assert is_suggestible(Interval(0.9, low, 1.0)) is expected


def test_oof_classes_are_independent_of_fold_labels():
    labels, folds = np.arange(60) % 3 == 0, np.arange(60) % 5
    features, groups = make_features(labels), np.arange(60).astype(str)
    original, flipped = (
        predict_out_of_fold_classes(features, values, groups, folds)[folds == 0]
        for values in (labels, labels ^ (folds == 0))
    )
    assert original.tolist() == flipped.tolist()
    assert 0 < original.sum() < len(original)


def test_head_predicts_a_rare_class_at_its_rate_on_new_exams():
    labels = np.arange(200) % 5 == 0
    head = fit_descriptor_head(make_features(labels, 600, 0.5), labels, np.arange(200).astype(str))
    new_labels = np.tile(labels, 10)
    predictions = head.predict_classes(make_features(new_labels, 600, 0.5, seed=1)).numpy()
    assert predictions.mean() == pytest.approx(0.2, abs=0.06)
    assert cohen_kappa_score(new_labels, predictions) > 0.4


def test_only_a_finding_that_the_trunk_features_predict_is_suggested():
    is_solid, is_random = np.arange(90) % 2 == 0, np.random.default_rng(1).random(90) < 0.5
    rows = [
        dict.fromkeys(DESCRIPTORS, "")
        | {
            "composition": "dense" if solid else "predominantly solid",
            "margins": "spiculated" if coin else "well defined",
            "calcifications": "microcalcifications" if index < 9 else "non",
        }
        for index, (solid, coin) in enumerate(zip(is_solid, is_random, strict=True))
    ]
    rows[0]["composition"], rows[1]["composition"] = "heterogeneous", "cannot be determined"
    vectors = make_features(is_solid)
    result = train_on_rows(rows, vectors)
    findings = result.metrics.findings
    assert list(result.heads) == [name for name, f in findings.items() if f.suggested] == ["solid"]
    assert (findings["solid"].exams, findings["solid"].positive_exams) == (88, 44)
    assert findings["irregular_margin"].kappa.low < 0.2
    assert findings["punctate_foci"].kappa is None
    assert "hypoechoic" not in findings
    assert result.metrics.invalid_exams == 1

    def suggest_composition(index, typed):
        suggestions = suggest_descriptors(result.heads, vectors[index].view(1, 2, -1), typed)
        return format_suggestion_columns(suggestions)["suggested_composition"]

    typed = Descriptors(margin=Margin.SMOOTH)
    assert [suggest_composition(index, typed) for index in (2, 3)] == ["solid", "mixed, cystic or spongiform"]
    for composition in Composition:
        assert suggest_composition(2, replace(typed, composition=composition)) == ""


def test_finding_confined_to_one_fold_is_not_fitted():
    is_solid = np.arange(60) % 5 == 0
    rows = [{"composition": "solid" if solid else "mixed"} for solid in is_solid]
    assert train_on_rows(rows, make_features(is_solid)).metrics.findings["solid"].kappa is None


def test_cohort_without_descriptors_has_no_metrics():
    result = train_on_rows([{"age": "40", "margin": ""}] * 30, torch.zeros(30, 4))
    assert (result.metrics, result.heads) == (None, {})


def test_each_type_of_focus_is_a_separate_finding():
    descriptors = Descriptors(foci=frozenset({Focus.PUNCTATE, Focus.COMET_TAIL}))
    labels = {name: finding.get_label(descriptors) for name, finding in BINARY_FINDINGS.items()}
    assert {name: label for name, label in labels.items() if label is not None} == {
        "punctate_foci": True,
        "macrocalcification": False,
        "peripheral_calcification": False,
    }
