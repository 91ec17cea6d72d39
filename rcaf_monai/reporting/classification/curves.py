"""The charts of a classifier's results."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from rcaf_monai.evaluation.curves import BAND_GRID, Curve, DecisionCurve, RankingCurves
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.evaluation.summary import SplitMetrics
from rcaf_monai.reporting.html.charts import COLORS, GUIDE, add_legend, create_chart, escape_label
from rcaf_monai.reporting.html.page import format_interval

_WIDE_SIZE = (5.2, 3.6)
_LINE_STYLES = ("-", "--", ":")
_MARKERS = {
    "sensitivity": ("^", "Sensitivity threshold"),
    "youden": ("s", "Youden threshold"),
    "default": ("o", "Threshold 0.5"),
}


def plot_ranking_curves(curves: Mapping[str, RankingCurves], *, bands: bool) -> tuple[Figure, Figure]:
    """Return a figure of overlaid ROC curves and one of overlaid precision-recall curves.

    Args:
        curves: the curves by legend entry.
        bands: whether to shade the pointwise 95% bands.
    """
    size = 5.2, 4.2 + 0.1 * len(curves)
    roc_figure, roc_axes = create_chart("1 − specificity", "Sensitivity", size)
    pr_figure, pr_axes = create_chart("Sensitivity", "Precision", size)
    roc_axes.plot([0, 1], [0, 1], ":", color=GUIDE)
    for index, (name, pair) in enumerate(curves.items()):
        color, style = COLORS[index % len(COLORS)], _LINE_STYLES[index // len(COLORS) % len(_LINE_STYLES)]
        plots = (roc_axes, pair.roc, "default"), (pr_axes, pair.precision_recall, "steps-pre")
        for axes, curve, drawstyle in plots:
            axes.plot(curve.x, curve.y, style, color=color, drawstyle=drawstyle, label=escape_label(name))
            if bands:
                axes.fill_between(BAND_GRID, curve.low, curve.high, color=color, alpha=0.15, linewidth=0)
    for axes, location in (roc_axes, "lower right"), (pr_axes, "lower left"):
        _set_unit_limits(axes)
        add_legend(axes, location)
    return roc_figure, pr_figure


def mark_operating_points(figure: Figure, metrics: Mapping[str, SplitMetrics]) -> None:
    """Add a marker for each threshold to ROC curves, and each curve's AUC to the legend.

    Args:
        figure: the ROC figure of `plot_ranking_curves`, which is modified.
        metrics: by the legend entries of its curves.
    """
    axes = figure.axes[0]
    for line in [line for line in axes.lines if line.get_label() in metrics]:
        split_metrics = metrics[str(line.get_label())]
        line.set_label(f"{line.get_label()}: AUC {format_interval(split_metrics.roc_auc, 2)}")
        for name, (marker, _) in _MARKERS.items():
            point = split_metrics.thresholds[name]
            x, y = 1 - (point.specificity.value or 0), point.sensitivity.value or 0
            axes.plot(
                x,
                y,
                marker,
                color=line.get_color(),
                markeredgecolor="black",
                markersize=5,
                zorder=3,
                clip_on=False,
            )
    for marker, title in _MARKERS.values():
        axes.add_line(
            Line2D(
                [],
                [],
                linestyle="",
                marker=marker,
                color="black",
                fillstyle="none",
                markersize=5,
                label=title,
            )
        )
    axes.legend(loc="lower right", fontsize=8, edgecolor="none", handlelength=1.2, labelspacing=0.3)


def plot_reliability(curves: Mapping[str, Curve]) -> Figure:
    """Return a figure of the malignant fraction against the mean probability, with 95% intervals.

    Args:
        curves: reliability curves by legend entry.
    """
    figure, axes = create_chart("Predicted probability", "Malignant fraction")
    axes.plot([0, 1], [0, 1], ":", color=GUIDE)
    for name, curve in curves.items():
        errors = curve.y - curve.low, curve.high - curve.y
        axes.errorbar(curve.x, curve.y, errors, fmt="o-", markersize=3, elinewidth=0.6, label=name)
    _set_unit_limits(axes)
    add_legend(axes, "upper left")
    return figure


def plot_decision_curve(curve: DecisionCurve) -> Figure:
    """Return a figure of the net benefit of the model, of referring all exams and of referring none.

    Args:
        curve: the net benefits.
    """
    figure, axes = create_chart("Threshold probability", "Net benefit", _WIDE_SIZE)
    axes.plot(curve.thresholds, curve.model, label="Model")
    axes.plot(curve.thresholds, curve.refer_all, "--", label="Refer all")
    axes.axhline(0, color=GUIDE, label="Refer none")
    y_scale = max(curve.prevalence, 0.05)
    axes.set(xlim=(0, 0.9), ylim=(-0.2 * y_scale, 1.15 * y_scale))
    add_legend(axes, "upper right")
    return figure


def plot_learning_curves(
    history: Sequence[EpochRecord], field: Literal["loss", "validation_auc"], ylabel: str
) -> Figure:
    """Return a figure with a line for each fold, dashed in stage 1, and a dot at each selected epoch.

    Args:
        history: every epoch of every fold, in order.
        field: the field to plot.
        ylabel: the title of the y axis.
    """
    figure, axes = create_chart("Epoch, counted through the stages", ylabel, _WIDE_SIZE)
    epochs = pd.DataFrame(history).astype({field: float})
    for index, (fold, rows) in enumerate(epochs.groupby("fold")):
        color, rows = COLORS[index % len(COLORS)], rows.assign(step=np.arange(len(rows)) + 1)
        stage1, selected = rows[rows["stage"] == 1], rows[rows["is_selected"].astype(bool)]
        stage2 = rows.iloc[max(len(stage1) - 1, 0) :]
        axes.plot(stage1["step"], stage1[field], "--", color=color, linewidth=1)
        axes.plot(stage2["step"], stage2[field], color=color, label=f"fold {fold}")
        axes.plot(selected["step"], selected[field], "o", color=color, markersize=5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(axes)
    return figure


def _set_unit_limits(axes: Axes) -> None:
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
