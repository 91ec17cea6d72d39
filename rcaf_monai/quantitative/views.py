"""The lesion protocol: one set of features from all frames of a lesion."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from rcaf_monai.quantitative.settings import FEATURES


def get_pane_view(view: str, pane_count: int) -> str:
    """Return the view of each marked pane of a frame. One label cannot say which of several panes it means.

    Args:
        view: the frame's `transverse`, `longitudinal` or empty string.
        pane_count: the number of panes that the mask marks.
    """
    return view if pane_count == 1 else ""


def select_transverse_views(views: Sequence[str]) -> list[int]:
    """Return the indices of the transverse frames or, if there are none, of the frames of unknown view.

    Args:
        views: `transverse`, `longitudinal` or an empty string for each frame.
    """
    selected_view = "transverse" if "transverse" in views else ""
    return [index for index, view in enumerate(views) if view == selected_view]


def combine_views(frame_values: Sequence[Mapping[str, float]], views: Sequence[str]) -> dict[str, float]:
    """Return each feature's mean over frames. The aspect ratio uses only `select_transverse_views(views)`.

    Args:
        frame_values: the 21 features of each frame, by name. NaN values are ignored.
        views: `transverse`, `longitudinal` or an empty string for each frame.
    """
    means = {name: compute_defined_mean([values[name] for values in frame_values]) for name in FEATURES}
    means["aspect_ratio"] = compute_defined_mean(
        [frame_values[index]["aspect_ratio"] for index in select_transverse_views(views)]
    )
    return means


def compute_defined_mean(values: Sequence[float]) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none.

    Args:
        values: any numbers.
    """
    defined_values = [value for value in values if not math.isnan(value)]
    return fmean(defined_values) if defined_values else math.nan
