"""The style of all charts. Figures are plain objects: no pyplot, no global state."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's palette, which colour-blind readers can distinguish."""
GUIDE = "#8a939e"
"""The colour of reference lines."""


def create_chart(
    xlabel: str = "", ylabel: str = "", size: tuple[float, float] = (3.5, 3.3)
) -> tuple[Figure, Axes]:
    """Return a figure with one styled plot.

    Args:
        xlabel: the title of the x axis.
        ylabel: the title of the y axis.
        size: width and height in inches. At the default, three figures fit across the page.
    """
    figure = Figure(figsize=size, layout="tight")
    axes = figure.add_subplot()
    style_axes(axes, xlabel, ylabel)
    return figure, axes


def style_axes(axes: Axes, xlabel: str = "", ylabel: str = "") -> None:
    """Apply the common style to a plot.

    Args:
        axes: the plot, which is modified.
        xlabel: the title of the x axis.
        ylabel: the title of the y axis.
    """
    axes.set_prop_cycle(color=COLORS)
    axes.set_xlabel(escape_label(xlabel), fontsize=9)
    axes.set_ylabel(escape_label(ylabel), fontsize=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e8ed", linewidth=0.6)
    axes.set_axisbelow(True)


def add_legend(axes: Axes, location: str = "best") -> None:
    """Add a legend of the labelled lines.

    Args:
        axes: the plot, which is modified.
        location: a matplotlib legend location, such as `upper left`.
    """
    axes.legend(loc=location, fontsize=8, frameon=False)  # type: ignore[call-overload]


def escape_label(text: str) -> str:
    """Escape text for matplotlib, where `$` starts a formula and a leading `_` hides a legend entry.

    Args:
        text: a user's text.
    """
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")
