"""`nodules.csv`: a row for each scored nodule, with its growth across the visits of its `lesion_id`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, Exam, format_exam_name
from rcaf_monai.data.sources.clinical_columns import select_visit_titles
from rcaf_monai.errors import InputError
from rcaf_monai.inference.descriptors import SUGGESTION_COLUMNS, format_suggestion_columns
from rcaf_monai.inference.nodule_result import NoduleResult
from rcaf_monai.inference.result import ExamResult
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES
from rcaf_monai.tirads.findings import AXIS_NAMES, format_missing_names
from rcaf_monai.tirads.growth import NoduleSize
from rcaf_monai.tirads.series import GrowthResult, assess_series, format_growth_columns
from rcaf_monai.tirads.table import NoduleRecord
from rcaf_monai.tirads.visits import DateOrder
from rcaf_monai.tirads.words import is_missing

COLUMN_TYPES = {
    **dict.fromkeys([*AXIS_NAMES, "diameter_mm", "volume_ml"], "float64"),
    "taller_than_wide": "boolean",
}
"""The measurement columns, whose cells are empty where the value is unknown."""
TEXT_COLUMNS = (
    *("level_min", "level_max", "recommendation", "missing", *format_growth_columns(None), "visit"),
    *(*DESCRIPTOR_NAMES, *SUGGESTION_COLUMNS.values(), "laterality", "frames", "warnings"),
)


@dataclass(frozen=True)
class _Row:
    cells: dict[str, object]
    warnings: tuple[str, ...]
    record: NoduleRecord
    """The visit and the size for growth. Its `number` is the row's index."""


class NoduleTableBuilder:
    """Collects the rows of `nodules.csv` as exams are scored. It keeps no pixels.

    Args:
        threshold_names: the thresholds that get a `decision_NAME` column.
    """

    def __init__(self, threshold_names: Iterable[str]) -> None:
        decisions = [f"decision_{name}" for name in threshold_names]
        self._columns = [*ID_COLUMNS, "nodule", "probability", *decisions, *COLUMN_TYPES]
        self._columns += ["points_min", "points_max", *TEXT_COLUMNS, "synthetic"]
        self._rows: list[_Row] = []

    def add_result(self, exam: Exam, result: ExamResult) -> None:
        """Add a row for each nodule of one exam.

        Args:
            exam: supplies the ids and the date of the visit.
            result: its result. Without a probability, it has no nodules.
        """
        visit = _read_visit(exam)
        for nodule in result.nodules:
            findings = replace(nodule.findings, size=_select_growth_size(nodule))
            record = NoduleRecord(len(self._rows), format_exam_name(exam.key), exam.key, visit, findings, ())
            cells = {**exam.ids, **_format_nodule(nodule), "visit": visit, "synthetic": result.synthetic}
            self._rows.append(_Row(cells, nodule.warnings, record))

    def build_table(self, date_order: DateOrder | None) -> pd.DataFrame:
        """Return the rows in the order of scoring.

        Args:
            date_order: the order of day, month and year; None to accept only dates that need none.
        """
        growth_by_index, rows = self._assess_growth(date_order), []
        for index, row in enumerate(self._rows):
            growth = growth_by_index.get(index)
            warnings = " ".join([*row.warnings, growth.warning if growth else ""]).strip()
            rows.append({**row.cells, **format_growth_columns(growth), "warnings": warnings})
        return pd.DataFrame(rows, columns=self._columns).astype(COLUMN_TYPES)

    def _assess_growth(self, date_order: DateOrder | None) -> dict[int, GrowthResult]:
        """An invalid or ambiguous date makes growth undetermined, and does not affect the scores."""
        records = [row.record for row in self._rows]
        try:
            return assess_series(records, date_order)
        except InputError as error:
            unordered = assess_series([replace(record, visit="") for record in records], None)
            return {index: replace(result, warning=error.single_line) for index, result in unordered.items()}


def _format_nodule(nodule: NoduleResult) -> dict[str, object]:
    return {
        "nodule": nodule.number,
        "laterality": nodule.laterality,
        "frames": "; ".join(dict.fromkeys(view.frame.name for view in nodule.views)),
        "probability": nodule.probability,
        **{f"decision_{name}": is_referred for name, is_referred in nodule.decisions.items()},
        **{name: getattr(nodule.dimensions, name) for name in COLUMN_TYPES if nodule.dimensions},
        "diameter_mm": nodule.diameter_mm,
        **nodule.assessment.to_columns(),
        "missing": format_missing_names(nodule.descriptors, nodule.diameter_mm),
        **nodule.descriptors.to_columns(),
        **format_suggestion_columns(nodule.suggestions),
    }


def _select_growth_size(nodule: NoduleResult) -> NoduleSize:
    """Return two or three typed axes, or else the measured ones if their directions are known."""
    typed, measured = nodule.findings.size, nodule.dimensions
    if len(typed.axes_mm) > 1 or measured is None or not (measured.height_mm and measured.width_mm):
        return typed
    if measured.length_mm:
        return NoduleSize((measured.height_mm, measured.width_mm, measured.length_mm), has_named_axes=True)
    is_transverse = any(view.frame.view == "transverse" for view in nodule.views)
    return (
        NoduleSize((measured.height_mm, measured.width_mm), has_named_axes=True) if is_transverse else typed
    )


def _read_visit(exam: Exam) -> str:
    """Return the date or visit number on which the exam's rows agree, or else ""."""
    rows = [sample.columns for sample in exam.samples]
    cells = {row[title] for row in rows for title in select_visit_titles(row) if not is_missing(row[title])}
    return cells.pop() if len(cells) == 1 else ""
