import math

import numpy as np
import pandas as pd
import pytest

from rcaf_monai.quantitative.settings import FEATURES
from rcaf_monai.subtyping.statistics import (
    compare_groups,
    find_collinear_features,
    group_by_class,
    run_dunn_test,
    run_shapiro_wilk_test,
)

# R's PlantGrowth. H and z are those of R's dunn.test, and the p-values those of scikit-posthocs.
PLANTS = {
    "ctrl": np.array([4.17, 5.58, 5.18, 6.11, 4.50, 4.61, 5.17, 4.53, 5.33, 5.14]),
    "trt1": np.array([4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69]),
    "trt2": np.array([6.31, 5.12, 5.54, 5.50, 5.37, 5.29, 4.92, 6.15, 5.80, 5.26]),
}


def test_plant_growth_statistics_match_r():
    test = compare_groups(PLANTS)
    assert (test.h, test.p) == pytest.approx((7.988229, 0.018424), abs=1e-6)
    assert {(pair.first, pair.second): (pair.z, pair.p, pair.sidak_p) for pair in test.pairs} == {
        ("ctrl", "trt1"): pytest.approx((1.117725, 0.263684, 0.600798), abs=1e-6),
        ("ctrl", "trt2"): pytest.approx((-1.689290, 0.091164, 0.249317), abs=1e-6),
        ("trt1", "trt2"): pytest.approx((-2.807015, 0.005000, 0.014926), abs=1e-6),
    }
    assert run_shapiro_wilk_test(np.concatenate(list(PLANTS.values()))) == pytest.approx(0.891507, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_dunn_equals_kruskal_wallis_for_two_classes_with_ties(seed):
    rng = np.random.default_rng(seed)
    groups = {"a": rng.poisson(1, 15) * 1.0, "b": rng.poisson(2, 24) * 1.0}
    (pair,), test = run_dunn_test(groups), compare_groups(groups)
    assert (pair.z**2, pair.sidak_p) == pytest.approx((test.h, test.p))


def test_dunn_is_skipped_when_kruskal_wallis_is_not_significant():
    assert compare_groups({name: PLANTS[name] for name in ("ctrl", "trt1")}).pairs == []


def test_constant_feature_has_no_p_value():
    test = compare_groups({"a": np.zeros(5), "b": np.zeros(5)})
    assert all(map(math.isnan, [test.p, *test.shapiro_p.values()]))


def test_missing_values_are_dropped_per_feature():
    values = [*PLANTS["trt1"], np.nan, *PLANTS["trt2"], np.nan]
    test = compare_groups(group_by_class(values, ["b"] * 11 + ["c"] * 10 + ["a"]))
    assert test.counts == {"a": 0, "b": 10, "c": 10}
    assert [(pair.first, pair.second, pair.sidak_p) for pair in test.pairs] == [
        ("b", "c", pytest.approx(test.p))
    ]


def test_collinearity_filter_prefers_significant_then_paper_then_earlier_feature():
    rng, classes = np.random.default_rng(0), np.repeat([0, 1], 200)
    table = pd.DataFrame(np.tile(rng.normal(size=(200, 21)), (2, 1)), columns=FEATURES)
    table["glcm_energy"] = table["aspect_ratio"] + 0.5 * classes
    table["gradient_mean"] = -table["gradient_std"]
    table["calcified_area_pct"] = 2 * table["microcalc_density"]
    table["cystic_area_pct"], table["kl_divergence"] = 0.0, np.nan
    assert find_collinear_features(table, classes) == {
        "aspect_ratio": "r = 0.97 with glcm_energy",
        "gradient_mean": "r = -1.00 with gradient_std",
        "calcified_area_pct": "r = 1.00 with microcalc_density",
        "cystic_area_pct": "constant",
        "kl_divergence": "never measured",
    }
