"""The report's sections on the forests: the paper's Tables 4 to 7, and the importances."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from rcaf_monai.quantitative.chance import SIGNIFICANCE_LEVEL
from rcaf_monai.reporting.html.charts import COLORS, GUIDE, create_chart
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    format_interval,
    format_number,
)
from rcaf_monai.subtyping.metrics import FullModelMetrics, SubtypeMetrics
from rcaf_monai.subtyping.scores import Scores, SplitScores
from rcaf_monai.subtyping.study import FeatureImportance


def build_overview_table(metrics: SubtypeMetrics) -> list[Block]:
    """Return the overall scores of both forests: on the test rows, over the further splits and out of bag.

    Args:
        metrics: the run's metrics.
    """
    repeated, rows = metrics.repeated, []
    for model in metrics, metrics.full_model:
        is_reduced = model is metrics
        scores_by_label: dict[str, Scores] = {f"Test, {model.test.rows} rows": model.test}
        if repeated:
            label = f"{repeated.splits} further splits"
            scores_by_label[label] = repeated.reduced if is_reduced else repeated.full
        scores_by_label["Out of bag (optimistic)" if is_reduced else "Out of bag"] = model.development
        title = f"{'Reduced' if is_reduced else 'Full'}, {len(model.features)} features"
        for label, scores in scores_by_label.items():
            intervals = scores.accuracy, scores.balanced_accuracy, scores.majority_baseline
            rows.append([title, label, *map(format_interval, intervals)])
    return [
        TableBlock(["Forest", "Scored on", "Accuracy", "Balanced accuracy", "Majority baseline"], rows),
        "Brackets hold 95% intervals from resampling patients or, for the further splits, the middle 95% of "
        f"their scores. Chance is a balanced accuracy of {1 / len(metrics.classes):.3f}. The baseline "
        "always predicts the most frequent training class. The reduced forest is the saved model; its "
        "features were selected on its out-of-bag rows.",
        f"Permutation test on the out-of-bag and test predictions of {metrics.chance_test.rows} patients: "
        f"{metrics.chance_test.format_result()}. A model gives votes if p < {SIGNIFICANCE_LEVEL}.",
    ]


def build_forest_sections(metrics: SubtypeMetrics) -> list[Section]:
    """Return each forest's per-class scores and confusion matrix, and the feature importances.

    Args:
        metrics: the run's metrics.
    """
    repeated = metrics.repeated
    return [
        Section(
            "Full forest", _build_model_blocks(metrics.full_model, repeated.full if repeated else None, 4)
        ),
        Section("Importance", _build_importance_blocks(metrics)),
        Section("Reduced forest", _build_model_blocks(metrics, repeated.reduced if repeated else None, 6)),
    ]


def _build_model_blocks(
    model: SubtypeMetrics | FullModelMetrics, repeated_scores: Scores | None, table_number: int
) -> list[Block]:
    return [
        f"Features: {', '.join(model.features)}.",
        _build_class_table(model.test, f"Test rows (the paper's Table {table_number})"),
        _build_confusion_table(model.test, f"Confusion matrix (the paper's Table {table_number + 1})"),
        *([_build_class_table(repeated_scores, "Mean over the further splits")] if repeated_scores else []),
    ]


def _build_class_table(scores: Scores, caption: str) -> TableBlock:
    rows = [
        [name, *map(format_interval, (class_scores.precision, class_scores.recall, class_scores.f1))]
        for name, class_scores in scores.classes.items()
    ]
    return TableBlock(["Class", "Precision", "Recall", "F1"], rows, caption)


def _build_confusion_table(scores: SplitScores, caption: str) -> TableBlock:
    rows = [
        [name, *(f"{count} ({count / sum(counts):.1%})" for count in counts)]
        for name, counts in zip(scores.classes, scores.confusion, strict=True)
    ]
    return TableBlock(["True class", *(f"Predicted {name}" for name in scores.classes)], rows, caption)


def _build_importance_blocks(metrics: SubtypeMetrics) -> list[Block]:
    importances, repeated = metrics.full_model.importance, metrics.repeated
    rows = [
        [
            name,
            format_number(importance.scaled, 2),
            format_number(importance.raw, 4),
            f"{repeated.chosen[name]:.0%}" if repeated else "n/a",
        ]
        for name, importance in importances.items()
    ]
    figure = _plot_importances(importances, metrics.features)
    return [
        "The increase in a tree's out-of-bag error when one feature is permuted, in the full forest.",
        FigureBlock(figure, "Coloured features are in the reduced forest."),
        TableBlock(["Feature", "Mean / SD", "Mean", "Selected in further splits"], rows),
    ]


def _plot_importances(importances: Mapping[str, FeatureImportance], top_features: Sequence[str]) -> Figure:
    size = (6.5, 1 + 0.2 * len(importances))
    figure, axes = create_chart("Mean increase in error / its SD over trees", size=size)
    colors = [COLORS[0] if name in top_features else GUIDE for name in importances]
    axes.barh(list(importances), [importance.scaled for importance in importances.values()], color=colors)
    axes.invert_yaxis()
    return figure
