"""The report's sections on the features: the paper's Tables 2 and 3, and the distributions."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure

from rcaf_monai.quantitative.settings import FEATURE_GROUPS, FEATURES, UNITS
from rcaf_monai.reporting.html.charts import COLORS, escape_label, style_axes
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section, TableBlock
from rcaf_monai.subtyping.dataset import SubtypeDataset
from rcaf_monai.subtyping.statistics import ALPHA, MAX_CORRELATION, FeatureTest, group_by_class

Tests = Mapping[str, FeatureTest]
_GROUP_BY_FEATURE = {name: group for group, names in FEATURE_GROUPS.items() for name in names}
_PLOT_COLUMN_COUNT = 5


def build_statistics_sections(
    dataset: SubtypeDataset, tests: Tests, dropped: Mapping[str, str]
) -> list[Section]:
    """Return the sections on the tests, the collinearity filter and the distributions.

    Args:
        dataset: all rows of the study.
        tests: the statistics of those rows, by feature name.
        dropped: the reason for dropping a feature, by feature name.
    """
    classes, selected = dataset.classes, [name for name in FEATURES if name not in dropped]
    difference_blocks: list[Block] = [
        f"Kruskal-Wallis, corrected for ties. Where p < {ALPHA}, Dunn's test follows, two-sided and "
        "Šidák-adjusted for the pairs of classes. Nothing is adjusted for testing 21 features.",
        _build_test_table(FEATURES, tests, classes, "All features (the paper's Table 2)"),
        f"Of two features with Pearson |r| > {MAX_CORRELATION}, one is dropped. These tables describe all "
        "rows; the forests repeat the selection on the training rows.",
        _build_test_table(
            selected, tests, classes, f"The {len(selected)} features that remain (the paper's Table 3)"
        ),
        *([TableBlock(["Dropped", "Reason"], list(dropped.items()))] if dropped else []),
    ]
    distribution_blocks: list[Block] = [
        FigureBlock(_plot_distributions(dataset), "Each row's value, with the quartiles."),
        _build_class_table(tests, classes, _format_quartiles, "Median (quartiles)"),
        _build_class_table(
            tests, classes, _format_normality, "Shapiro-Wilk p of normality (rows with a value)"
        ),
    ]
    return [
        Section("Differences between classes", difference_blocks),
        Section("Distributions", distribution_blocks),
    ]


def _format_p_value(value: float) -> str:
    return "n/a" if math.isnan(value) else "<0.0001" if value < 0.0001 else f"{value:.4f}"


def _build_test_table(names: Sequence[str], tests: Tests, classes: Sequence[str], caption: str) -> TableBlock:
    pairs, rows = list(combinations(classes, 2)), []
    for name in names:
        adjusted = {(pair.first, pair.second): _format_p_value(pair.sidak_p) for pair in tests[name].pairs}
        pair_cells = [adjusted.get(pair, "–") for pair in pairs]
        rows.append([_GROUP_BY_FEATURE[name], name, _format_p_value(tests[name].p), *pair_cells])
    header = ["Group", "Feature", "Kruskal-Wallis p", *(f"{first} vs {second}" for first, second in pairs)]
    return TableBlock(header, rows, caption)


def _build_class_table(
    tests: Tests, classes: Sequence[str], format_cell: Callable[[FeatureTest, str], str], caption: str
) -> TableBlock:
    rows = [
        [name, *(format_cell(test, class_name) for class_name in classes)] for name, test in tests.items()
    ]
    return TableBlock(["Feature", *classes], rows, caption)


def _format_quartiles(test: FeatureTest, class_name: str) -> str:
    lower, median, upper = test.quartiles[class_name]
    return f"{median:.3g} ({lower:.3g} to {upper:.3g})" if test.counts[class_name] else "n/a"


def _format_normality(test: FeatureTest, class_name: str) -> str:
    return f"{_format_p_value(test.shapiro_p[class_name])} ({test.counts[class_name]})"


def _plot_distributions(dataset: SubtypeDataset) -> Figure:
    names = [name for name in FEATURES if dataset.table[name].notna().any()]
    row_count, rng = math.ceil(len(names) / _PLOT_COLUMN_COUNT), np.random.default_rng(0)
    has_long_labels = sum(map(len, dataset.classes)) > 20
    figure = Figure(figsize=(10.6, (2.6 if has_long_labels else 1.9) * row_count), layout="tight")
    for plot_index, name in enumerate(names, 1):
        axes = figure.add_subplot(row_count, _PLOT_COLUMN_COUNT, plot_index)
        groups = group_by_class(dataset.table[name], dataset.table["class"])
        style_axes(axes, ylabel=UNITS.get(name, ""))
        axes.set_title(name, fontsize=9)
        for index, values in enumerate(groups.values()):
            x = index + 1 + rng.uniform(-0.2, 0.2, len(values))
            axes.plot(x, values, ".", color=COLORS[index % len(COLORS)], ms=3, alpha=0.6, rasterized=True)
        axes.boxplot(list(groups.values()), widths=0.6, showfliers=False, medianprops={"color": "black"})
        axes.set_xticks(range(1, len(groups) + 1), [escape_label(class_name) for class_name in groups])
        axes.tick_params("x", labelrotation=90 * has_long_labels)
    return figure
