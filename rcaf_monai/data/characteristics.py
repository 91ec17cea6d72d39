"""The columns that describe a patient, found by their usual titles; and cut points for numeric columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sources.cells import MISSING
from rcaf_monai.data.sources.table import normalize_column_name

SIZE = "size"
"""With cut points, the name of the nodule's diameter, which needs no column."""
_TITLE_PATTERNS = {
    "age": ("age", "(patients?|pt)?age(at[a-z]+?)?((in)?(years?|yrs?|y))?"),
    "sex": ("sex", "(patients?|pt)?(sex|gender)(mf|fm)?"),
    "scanner": (
        "scanner",
        "(us|ultrasound)?(scanner|machine|device)(model|name)?|manufacturers?model(name)?",
        "manufacturer|vendor",
    ),
}
"""Patterns of normalized titles, in order of precedence."""
_LATERALITY_PATTERNS = {"left": "l|lt|left", "right": "r|rt|right", "isthmus": "isthmus|isthmic"}
_CUT_POINTS = re.compile(r"(.+?)((?::\s*[+-]?(?:\d+\.?\d*|\.\d+)\s*)+)")


@dataclass(frozen=True)
class Grouping:
    """One entry of `--subgroups`."""

    name: str
    cut_points: tuple[float, ...] = ()
    """In ascending order. Each is the lowest value of a subgroup."""


def parse_grouping(text: str) -> Grouping:
    """Return the name and the cut points of an entry of `--subgroups`.

    Args:
        text: such as `scanner` or `age:45:55`.
    """
    if match := _CUT_POINTS.fullmatch(text):
        return Grouping(match[1].strip(), tuple(sorted({float(part) for part in match[2].split(":")[1:]})))
    return Grouping(text)


def list_required_columns(entries: Iterable[str]) -> tuple[str, ...]:
    """Return the column names without cut points. A size or an age that is cut is found under any title.

    Args:
        entries: column names, each optionally with cut points.
    """
    return tuple(
        grouping.name
        for grouping in map(parse_grouping, entries)
        if not (grouping.cut_points and normalize_column_name(grouping.name) in (SIZE, "age"))
    )


def is_characteristic_title(title: str) -> bool:
    """Return whether a column holds the age, the sex or the scanner.

    Args:
        title: a column title, such as `Age (years)` or `Gender`.
    """
    key = normalize_column_name(title)
    return any(re.fullmatch(pattern, key) for patterns in _TITLE_PATTERNS.values() for pattern in patterns)


def read_cells(exams: Sequence[Exam], name: str) -> list[list[str]]:
    """Return the cells of each exam that are not missing. Without such a column, every list is empty.

    Args:
        exams: the exams of a cohort.
        name: `age`, `sex` or `scanner`, which match their usual titles; or a title in any spelling.
    """
    key = normalize_column_name(name)
    titles = dict.fromkeys(title for exam in exams for sample in exam.samples for title in sample.columns)
    for pattern in _TITLE_PATTERNS.get(key, (re.escape(key),)):
        for title in (title for title in titles if re.fullmatch(pattern, normalize_column_name(title))):
            cells = [_read_exam_cells(exam, title) for exam in exams]
            if any(cells):
                return cells
    return [[] for _ in exams]


def read_laterality(columns: Mapping[str, str]) -> str:
    """Return `left`, `right` or `isthmus` if a row's `laterality` names exactly one of them, or else "".

    Args:
        columns: the `Sample.columns` of the row.
    """
    text = " ".join(cell for title, cell in columns.items() if normalize_column_name(title) == "laterality")
    sides = [
        side for side, pattern in _LATERALITY_PATTERNS.items() if re.search(rf"(?i)\b({pattern})\b", text)
    ]
    return sides[0] if len(sides) == 1 else ""


def _read_exam_cells(exam: Exam, title: str) -> list[str]:
    texts = (" ".join(sample.columns.get(title, "").split()) for sample in exam.samples)
    return [text for text in texts if text.casefold() not in MISSING]
