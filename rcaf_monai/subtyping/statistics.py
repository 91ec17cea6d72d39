"""Tests for differences between classes, and the collinearity filter (the paper's Tables 2 and 3)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from rcaf_monai.quantitative.forest import Floats
from rcaf_monai.quantitative.settings import FEATURES, PAPER_FEATURES

ALPHA = 0.05
MAX_CORRELATION = 0.9
Groups = Mapping[str, Floats]
"""The values of one feature, by class name."""


@dataclass(frozen=True)
class PairwiseTest:
    """Dunn's test of two classes. `z` is positive if the first ranks higher; both p-values are two-sided."""

    first: str
    second: str
    z: float
    p: float
    sidak_p: float


@dataclass(frozen=True)
class FeatureTest:
    """The statistics of one feature. The dicts are by class name, and an undefined statistic is NaN."""

    counts: dict[str, int]
    quartiles: dict[str, list[float]]
    shapiro_p: dict[str, float]
    h: float
    p: float
    """The p-value of the Kruskal-Wallis statistic `h`."""
    pairs: list[PairwiseTest]
    """Empty unless `p` is below `ALPHA`."""


def compare_features(table: pd.DataFrame, classes: ArrayLike) -> dict[str, FeatureTest]:
    """Test each of the 21 features for differences between classes.

    Args:
        table: a column for each feature.
        classes: each row's class name, shape (row_count,).
    """
    return {name: compare_groups(group_by_class(table[name], classes)) for name in FEATURES}


def group_by_class(values: ArrayLike, classes: ArrayLike) -> Groups:
    """Return the values that are not NaN, by class name in alphabetical order.

    Args:
        values: one feature, shape (row_count,).
        classes: each row's class name, shape (row_count,).
    """
    numbers, names = np.asarray(values, float), np.asarray(classes)
    return {str(name): numbers[(names == name) & ~np.isnan(numbers)] for name in np.unique(names)}


def compare_groups(groups: Groups) -> FeatureTest:
    """Run Shapiro-Wilk in each class, then Kruskal-Wallis, then Dunn-Šidák if the classes differ.

    Args:
        groups: the values of one feature, by class name.
    """
    h, p = run_kruskal_wallis_test(groups)
    return FeatureTest(
        counts={name: len(values) for name, values in groups.items()},
        quartiles={
            name: np.percentile(values, [25, 50, 75]).tolist() if len(values) else [math.nan] * 3
            for name, values in groups.items()
        },
        shapiro_p={name: run_shapiro_wilk_test(values) for name, values in groups.items()},
        h=h,
        p=p,
        pairs=run_dunn_test(groups) if p < ALPHA else [],
    )


def run_shapiro_wilk_test(values: Floats) -> float:
    """Return the p-value of normality, or NaN for fewer than 3 values or a constant (where SciPy gives 1).

    Args:
        values: one feature in one class, without NaN.
    """
    return float(stats.shapiro(values).pvalue) if len(values) >= 3 and _has_variance(values) else math.nan


def run_kruskal_wallis_test(groups: Groups) -> tuple[float, float]:
    """Return the tie-corrected H and its p-value.

    Args:
        groups: the values of one feature, by class name. Empty classes are ignored.
    """
    samples = [values for values in groups.values() if len(values)]
    if len(samples) < 2 or not _has_variance(np.concatenate(samples)):
        return math.nan, math.nan
    result = stats.kruskal(*samples)
    return float(result.statistic), float(result.pvalue)


def run_dunn_test(groups: Groups) -> list[PairwiseTest]:
    """Compare the mean pooled rank of each pair of classes.

    Args:
        groups: the values of one feature, by class name. Empty classes are ignored.
    """
    counts = {name: len(values) for name, values in groups.items() if len(values)}
    ranks = stats.rankdata(np.concatenate(list(groups.values())))
    class_ranks = np.split(ranks, np.cumsum(list(counts.values()))[:-1])
    mean_ranks = dict(zip(counts, (values.mean() for values in class_ranks), strict=True))
    variance = ranks.var(ddof=1)  # N(N+1)/12, minus the correction for ties.
    pairs, tests = list(combinations(counts, 2)), []
    for first, second in pairs:
        standard_error = math.sqrt(variance * (1 / counts[first] + 1 / counts[second]))
        z = (mean_ranks[first] - mean_ranks[second]) / standard_error
        p = float(2 * stats.norm.sf(abs(z)))
        sidak_p = (
            -math.expm1(len(pairs) * math.log1p(-p)) if p < 1 else 1.0
        )  # 1 − (1 − p)^m, exact at tiny p.
        tests.append(PairwiseTest(first, second, float(z), p, sidak_p))
    return tests


def find_collinear_features(
    table: pd.DataFrame, classes: ArrayLike, unusable_features: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Return the reason for dropping each constant or collinear feature, by feature name.

    Of two features with Pearson |r| above `MAX_CORRELATION`, the one kept is the significant one, then the
    one in `PAPER_FEATURES`, then the earlier in `FEATURES`.

    Args:
        table: a column for each feature.
        classes: each row's class name, shape (row_count,).
        unusable_features: the reason for each feature that is dropped in any case.
    """
    dropped = find_constant_features(table, FEATURES) | dict(unusable_features or {})
    candidates = [name for name in FEATURES if name not in dropped]
    p_values = {name: run_kruskal_wallis_test(group_by_class(table[name], classes))[1] for name in candidates}
    correlation = table[candidates].corr(min_periods=3)
    selected: list[str] = []
    for name in sorted(candidates, key=lambda name: (not p_values[name] < ALPHA, name not in PAPER_FEATURES)):
        if collinear := [other for other in selected if abs(correlation.at[name, other]) > MAX_CORRELATION]:
            dropped[name] = f"r = {correlation.at[name, collinear[0]]:.2f} with {collinear[0]}"
        else:
            selected.append(name)
    return dropped


def find_constant_features(table: pd.DataFrame, features: Sequence[str]) -> dict[str, str]:
    """Return the reason for dropping each feature that has no variance, by feature name.

    Args:
        table: a column for each feature.
        features: the columns to examine.
    """
    columns = {name: table[name].dropna().to_numpy() for name in features}
    return {
        name: "constant" if len(values) else "never measured"
        for name, values in columns.items()
        if not _has_variance(values)
    }


def build_statistics_table(tests: Mapping[str, FeatureTest], dropped: Mapping[str, str]) -> pd.DataFrame:
    """Return the content of `statistics.csv`: one row for each feature, at full precision.

    Args:
        tests: the result of `compare_features`.
        dropped: the reason for dropping a feature, by feature name.
    """
    rows = []
    for name, test in tests.items():
        row = {"feature": name, "dropped": dropped.get(name, ""), "kruskal_h": test.h, "kruskal_p": test.p}
        for class_name, count in test.counts.items():
            columns = (f"{prefix}_{class_name}" for prefix in ("n", "q1", "median", "q3", "shapiro_p"))
            row |= zip(columns, (count, *test.quartiles[class_name], test.shapiro_p[class_name]), strict=True)
        for pair in test.pairs:
            suffix = f"{pair.first}_vs_{pair.second}"
            row |= {f"dunn_z_{suffix}": pair.z, f"dunn_p_{suffix}": pair.p, f"sidak_p_{suffix}": pair.sidak_p}
        rows.append(row)
    return pd.DataFrame(rows)


def _has_variance(values: Floats) -> bool:
    """Return whether the values differ by more than rounding error."""
    return len(values) > 1 and float(np.ptp(values)) > 1e-12
