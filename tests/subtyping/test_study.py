from dataclasses import replace

import numpy as np
import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.quantitative.settings import FEATURES, PAPER_FEATURES
from rcaf_monai.subtyping.dataset import SubtypeDataset
from rcaf_monai.subtyping.metrics import compare_with_chance, repeat_splits
from rcaf_monai.subtyping.study import fit_split, select_first_split
from tests.subtyping.cohorts import CONFIG, simulate_dataset


def fit_first_split(dataset, config=CONFIG):
    return fit_split(dataset, select_first_split(dataset, config), config, seed=0)


def compute_balanced_accuracy(result):
    return result.compute_scores(result.reduced_forest, "test").balanced_accuracy.value


@pytest.mark.slow
def test_random_classes_score_chance_only_under_lesion_protocol():
    lesion_score, paper_score = (
        np.mean(
            [
                compute_balanced_accuracy(
                    fit_first_split(simulate_dataset(seed, protocol, sizes=(30, 30, 30)))
                )
                for seed in range(10)
            ]
        )
        for protocol in ("lesion", "paper")
    )
    assert lesion_score == pytest.approx(1 / 3, abs=0.08)  # about three standard errors
    assert paper_score > 0.5


def test_informative_features_are_ranked_first_and_selected():
    result = fit_first_split(simulate_dataset(0, effect=5, sizes=(30, 30, 30)), replace(CONFIG, top=3))
    assert set(list(result.importance)[:3]) == set(result.reduced_forest.features) == set(FEATURES[:3])
    assert compute_balanced_accuracy(result) > 0.9


def test_selection_and_ranking_are_independent_of_test_rows():
    dataset = simulate_dataset(1, effect=1)
    first, modified = fit_first_split(dataset), dataset.table.copy()
    modified.loc[first.is_test, list(FEATURES)] = (
        1000.0  # on all rows, this would make every feature collinear
    )
    second = fit_first_split(SubtypeDataset(modified))
    assert (second.dropped, second.importance) == (first.dropped, first.importance)
    assert np.array_equal(second.full_forest.medians, first.full_forest.medians)
    assert np.array_equal(
        second.count_votes(second.reduced_forest)[~first.is_test],
        first.count_votes(first.reduced_forest)[~first.is_test],
    )


def test_paper_feature_set_selects_paper_features():
    assert (
        fit_first_split(simulate_dataset(0), replace(CONFIG, feature_set="paper")).full_forest.features
        == PAPER_FEATURES
    )


def test_given_split_is_used_and_must_contain_every_class():
    dataset = simulate_dataset(0)
    dataset.table["given_test"] = dataset.table.index < 50
    assert np.flatnonzero(fit_first_split(dataset).is_test).tolist() == list(range(50))
    dataset.table["given_test"] &= dataset.table["class"] != "MTC"
    with pytest.raises(InputError, match="test patients include no MTC"):
        fit_first_split(dataset)


@pytest.mark.slow
def test_repeated_metrics_summarize_further_splits():
    dataset = simulate_dataset(2, effect=2)
    results = [fit_split(dataset, dataset.draw_test(0.3, seed), CONFIG, seed) for seed in (1, 2, 3)]
    accuracies = [result.compute_scores(result.full_forest, "test").accuracy.value for result in results]
    repeated = repeat_splits(dataset, CONFIG)
    result = repeated.full.accuracy
    assert result.value == pytest.approx(np.mean(accuracies))
    assert min(accuracies) <= result.low < result.high <= max(accuracies)
    assert sum(repeated.chosen.values()) == pytest.approx(CONFIG.top)


@pytest.mark.parametrize("protocol", ["lesion", "paper"])
@pytest.mark.slow
def test_chance_test_rejects_random_classes_and_accepts_informative_features(protocol):
    """Under the paper's protocol, the scores of random classes are far above chance."""
    for seed, effect in (0, 0), (1, 0), (2, 0), (3, 4):
        result = fit_first_split(simulate_dataset(seed, protocol, effect=effect, sizes=(30, 30, 30)))
        chance_test = compare_with_chance(result, CONFIG)
        assert (chance_test.is_above_chance, chance_test.rows) == (effect > 0, 90)
