"""The results of a few exams, as plain text for the terminal."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, format_exam_name


def format_exam_summaries(predictions: pd.DataFrame, nodules: pd.DataFrame, directory: Path) -> Iterator[str]:
    """Yield a line for each exam, one for each of its nodules, and one with the path of its page.

    Args:
        predictions: the content of `predictions.csv`.
        nodules: the content of `nodules.csv`.
        directory: the output directory, to which each `page` is relative.
    """
    for _, exam in predictions.iterrows():
        ids = exam[list(ID_COLUMNS)]
        if exam["status"] == "ok":
            summary = _format_risk(exam)
        else:
            summary = f"no probability ({exam['reason'].rstrip('.')})" + ", refer" * (
                exam["status"] != "failed"
            )
        yield f"{format_exam_name(tuple(ids))}: {summary}"
        for _, nodule in nodules[nodules[list(ID_COLUMNS)].eq(ids).all(axis=1)].iterrows():
            side = f" ({nodule['laterality']})" if nodule["laterality"] else ""
            size = "" if pd.isna(nodule["diameter_mm"]) else f", {nodule['diameter_mm']:.1f} mm"
            yield f"  Nodule {nodule['nodule']}{side}: {_format_risk(nodule)}{size}"
        yield f"  {directory / exam['page']}"


def _format_risk(row: "pd.Series[float]") -> str:
    """The decision is that of the sensitivity threshold."""
    return f"risk {row['probability']:.1%}, {'refer' if row['decision_sensitivity'] else 'do not refer'}"
