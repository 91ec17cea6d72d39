"""The report's section with the participant flow diagram and Table 1."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from rcaf_monai.evaluation.analysis import CohortAnalysis
from rcaf_monai.evaluation.participants import Distribution, ParticipantFlow, SplitFlow
from rcaf_monai.reporting.html.page import Block, FigureBlock, Section, TableBlock, format_number

_EXCLUSION_TITLES = {
    "copy_of_test_frame": "copy of a test frame",
    "no_usable_frame": "no usable frame",
    "no_label": "no diagnosis",
    "outside_split": "outside the selected split",
    "no_nodule": "no nodule shown",
    "no_image": "mask without an image",
    "conflicting_labels": "one image with both diagnoses",
    "not_b_mode": "not B-mode, or blank",
    "no_valid_mask": "no valid annotation",
    "other": "unreadable, or another reason",
}
_WIDTH, _BOX_WIDTH, _LINE_HEIGHT, _PADDING, _GAP = 7.2, 2.8, 0.17, 0.08, 0.3
"""The diagram's dimensions, in inches."""


def build_participant_section(analysis: CohortAnalysis) -> Section:
    """Return the flow diagram and Table 1.

    Args:
        analysis: the run's statistics.
    """
    flow, characteristics = analysis.metrics.flow, analysis.metrics.characteristics
    assert flow and characteristics
    unit, columns = "image" if analysis.cohort.per_image else "patient", list(characteristics.values())
    rows = [[f"{unit.capitalize()}s", *(f"{column.patients:,}" for column in columns)]]
    rows.append(
        ["With a malignant nodule, n (%)", *(_format_count(c.malignant, c.patients) for c in columns)]
    )
    rows += _build_distribution_rows("Age (years)", [column.age for column in columns])
    rows += _build_category_rows("Sex", [column.sex for column in columns])
    rows += _build_distribution_rows("Nodule size (mm)", [column.size_mm for column in columns])
    if columns[0].size_mm:
        rows.append(["Nodule size (mm), measured on masks", *(f"{c.sizes_from_masks:,}" for c in columns)])
    rows += _build_category_rows("Scanner", [column.scanner for column in columns])
    header = ["Characteristic", *map(str.title, characteristics)]
    blocks: list[Block] = [
        FigureBlock(plot_participant_flow(flow, unit), "Participant flow.", "participant_flow"),
        TableBlock(header, rows, f"Table 1. Characteristics, with each {unit} counted once", "table_1"),
        "Age is at the first exam. Size is the largest diameter of the largest nodule: from a size column, "
        "or else from the masks where the spacing is known.",
    ]
    variables = {"age": "age", "sex": "sex", "size_mm": "nodule size", "scanner": "scanner"}
    if absent := [title for field, title in variables.items() if getattr(columns[0], field) is None]:
        blocks.append(f"The data give no {', '.join(absent)}.")
    return Section("Participants", blocks)


def plot_participant_flow(flow: ParticipantFlow, unit: str) -> Figure:
    """Return the diagram from the input to each split's scored exams.

    Args:
        flow: the counts.
        unit: `patient` or `image`.
    """
    figure = Figure()
    axes, center = figure.add_axes((0, 0, 1, 1)), _WIDTH / 2
    splits = flow.splits.values()
    input_lines = ["Input", _format_sizes(unit, flow.input_patients, flow.input_exams)]
    input_bottom = _draw_box(axes, center, _PADDING * 2, input_lines)
    side_top, side_left = input_bottom + _GAP / 2, center + _GAP
    side_bottom = _draw_box(
        axes, side_left + _BOX_WIDTH / 2, side_top, _format_exclusions(flow), is_list=True
    )
    _draw_arrow(axes, (center, (side_top + side_bottom) / 2), (side_left, (side_top + side_bottom) / 2))
    top = side_bottom + _GAP / 2
    _draw_arrow(axes, (center, input_bottom), (center, top))
    if len(splits) > 1:
        sizes = _format_sizes(unit, sum(s.patients for s in splits), sum(s.exams for s in splits))
        included_bottom = _draw_box(axes, center, top, ["Included", sizes])
        top, positions = included_bottom + _GAP * 1.5, [_WIDTH / 4, _WIDTH * 3 / 4]
        for x in positions:
            branch = included_bottom + _GAP / 2
            axes.plot([center, center, x], [included_bottom, branch, branch], color="black", linewidth=0.8)
            _draw_arrow(axes, (x, branch), (x, top))
    else:
        positions = [center]
    for x, (name, split) in zip(positions, flow.splits.items(), strict=True):
        sizes = (
            f"{_format_sizes(unit, split.patients, split.exams)}, {_format_quantity(split.frames, 'frame')}"
        )
        bottom = _draw_box(axes, x, top, [name.title(), sizes])
        _draw_arrow(axes, (x, bottom), (x, bottom + _GAP))
        height = _draw_box(axes, x, bottom + _GAP, _format_outcomes(split), is_list=True) + _PADDING
    figure.set_size_inches(_WIDTH, height)
    axes.set(xlim=(0, _WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _format_quantity(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _format_sizes(unit: str, patient_count: int, exam_count: int) -> str:
    return f"{_format_quantity(patient_count, unit)}, {_format_quantity(exam_count, 'exam')}"


def _format_exclusions(flow: ParticipantFlow) -> list[str]:
    lines = []
    for noun, counts in (
        ("exam", flow.excluded_exams),
        ("frame", flow.excluded_frames),
        ("file", flow.excluded_files),
    ):
        if counts or noun == "exam":
            lines.append(f"Excluded: {_format_quantity(sum(counts.values()), noun)}")
            lines += [f"    {_EXCLUSION_TITLES[kind]}: {count:,}" for kind, count in counts.items()]
    return lines


def _format_outcomes(split: SplitFlow) -> list[str]:
    return [
        f"Scored: {_format_quantity(split.scored, 'exam')}",
        f"    malignant: {split.scored_malignant:,}",
        f"    benign: {split.scored - split.scored_malignant:,}",
        f"Refused: {_format_quantity(split.refused, 'exam')}",
        f"No nodule found: {_format_quantity(split.no_nodule, 'exam')}",
    ]


def _draw_box(axes: Axes, x: float, top: float, lines: Sequence[str], is_list: bool = False) -> float:
    """Draw a box that is centred on `x`, and return the y of its lower edge."""
    left, height = x - _BOX_WIDTH / 2, len(lines) * _LINE_HEIGHT + 2 * _PADDING
    axes.add_patch(Rectangle((left, top), _BOX_WIDTH, height, fill=False, linewidth=0.8))
    for index, line in enumerate(lines):
        position = left + 2 * _PADDING if is_list else x, top + _PADDING + (index + 0.5) * _LINE_HEIGHT
        axes.text(*position, line, ha="left" if is_list else "center", va="center", fontsize=8)
    return top + height


def _draw_arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    style = {"arrowstyle": "-|>", "color": "black", "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", end, start, arrowprops=style)


def _format_count(count: int, total: int) -> str:
    return f"{count:,} ({count / total:.1%})"


def _build_distribution_rows(title: str, columns: Sequence[Distribution | None]) -> Iterator[list[str]]:
    if not (values := list(filter(None, columns))):
        return
    for name, template, fields in (
        ("median (IQR)", "{} ({} to {})", ("median", "lower_quartile", "upper_quartile")),
        ("mean (SD)", "{} ({})", ("mean", "standard_deviation")),
    ):
        cells = (template.format(*(format_number(getattr(v, f), 1) for f in fields)) for v in values)
        yield [
            f"{title}, {name}",
            *(cell if v.count else "n/a" for cell, v in zip(cells, values, strict=True)),
        ]
    yield [f"{title}, missing", *(_format_count(v.missing, v.count + v.missing) for v in values)]


def _build_category_rows(title: str, columns: Sequence[Mapping[str, int] | None]) -> Iterator[list[str]]:
    counts = list(filter(None, columns))
    for name in counts[0] if counts else ():
        yield [f"{title}: {name}", *(_format_count(column[name], sum(column.values())) for column in counts)]
