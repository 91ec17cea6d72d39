"""The results with the segmenter's masks, of a bundle that also accepts given masks."""

from rcaf_monai.evaluation.analysis import ClassificationMetrics
from rcaf_monai.reporting.classification.summary_cells import format_summary_cells
from rcaf_monai.reporting.exam.page import THRESHOLD_NAMES
from rcaf_monai.reporting.html.page import Section, TableBlock, WarningBlock, format_interval
from rcaf_monai.reporting.markdown import format_markdown_table

_TITLE = "From bare images"
_METHOD = (
    "The other results use the given masks. For an image without one, the bundle predicts a mask and applies "
    "a second calibration. That was fitted on the out-of-fold scores of development exams that the segmenter "
    "was not trained on, which are the development exams of this table."
)


def build_bare_image_section(metrics: ClassificationMetrics) -> Section:
    """Return the report's section; no blocks unless the run had `masks: both`.

    Args:
        metrics: the run's `metrics.json`.
    """
    if metrics.predicted_masks is None:
        return Section(_TITLE, [])
    header, *rows = _list_rows(metrics)
    warnings = map(WarningBlock, metrics.predicted_masks.rule.notes)
    return Section(_TITLE, [_METHOD, *warnings, TableBlock(header, rows, name="bare_images")])


def format_bare_image_section(metrics: ClassificationMetrics) -> str:
    """Return the model card's section, in Markdown; empty unless the run had `masks: both`.

    Args:
        metrics: the run's `metrics.json`.
    """
    if metrics.predicted_masks is None:
        return ""
    header, *rows = _list_rows(metrics)
    paragraphs = [f"## {_TITLE}", _METHOD, *metrics.predicted_masks.rule.notes]
    return "\n\n" + "\n\n".join([*paragraphs, format_markdown_table(header, rows)])


def _list_rows(metrics: ClassificationMetrics) -> list[list[str]]:
    results = metrics.predicted_masks
    assert results is not None and metrics.segmenter is not None
    splits = {name: m for name, m in (("development", results.development), ("test", results.test)) if m}
    columns = [format_summary_cells(split) for split in splits.values()]
    return [
        ["", *map(str.title, splits)],
        ["Exams (malignant)", *(f"{m.counts.exams:,} ({m.counts.malignant:,})" for m in splits.values())],
        ["Dice", *(format_interval(metrics.segmenter[name].dice) for name in splits)],
        *([title, *(cells[title] for cells in columns)] for title in columns[0]),
        *(
            [f"Threshold: {THRESHOLD_NAMES[name]}", *[f"{value:.4f}"] * len(splits)]
            for name, value in results.rule.thresholds.items()
        ),
    ]
