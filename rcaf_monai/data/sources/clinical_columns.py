"""The titles of the columns that hold TI-RADS descriptors, sizes and levels."""

import re
from collections.abc import Collection, Iterable

from rcaf_monai.data.characteristics import is_characteristic_title
from rcaf_monai.data.sources.table import normalize_column_name

_UNIT = "((in)?[mc]m)?"
_TITLE_PATTERNS = {
    "composition": "(nodule)?composition",
    "echogenicity": "(nodule)?echogen[ie]city",
    "shape": "(nodule)?shape",
    "margin": "(nodule)?(margin|border)s?",
    "foci": "(echogenic)?(foci|focus)|calcifications?",
    "diameter_mm": f"(nodule|lesion)?(max(imum|imal)?|largest|longest)?(diameter|size|dimensions?){_UNIT}",
    "height_mm": "heightmm",
    "width_mm": "widthmm",
    "length_mm": "lengthmm",
    "level": "(acr|eu|k|c)?[bt]irads(level|category|class)?",
}
"""Patterns of normalized titles. A height in cm may be the patient's, so the axes must be in mm."""
_DATE_TITLE = re.compile(r"(exam|examination|visit|study|scan|us|ultrasound)?date|dateof(exam|visit|scan)")
_VISIT_TITLE = re.compile(r"visit(no|nr|num|number)?")


def find_clinical_column(title: str) -> str | None:
    """Return the documented name of a descriptor or size column, `level` for a level, or else None.

    Args:
        title: a column title, such as `Echogenic foci`, `Size (cm)` or `ACR TI-RADS`.
    """
    key = normalize_column_name(title)
    return next((name for name, pattern in _TITLE_PATTERNS.items() if re.fullmatch(pattern, key)), None)


def select_visit_titles(titles: Collection[str]) -> list[str]:
    """Return the columns that hold the exam's date or, if there are none, the number of its visit.

    Args:
        titles: the titles of the available columns.
    """
    dates, numbers = (
        [title for title in titles if pattern.fullmatch(normalize_column_name(title))]
        for pattern in (_DATE_TITLE, _VISIT_TITLE)
    )
    return dates or numbers


def list_unrequested_titles(titles: Iterable[str], requested_names: Collection[str]) -> list[str]:
    """Return the clinical and Table 1 columns that a cohort keeps although no option names them.

    Args:
        titles: the titles of the available columns.
        requested_names: the columns that options name, in any spelling.
    """
    kept_titles = [title for title in titles if find_clinical_column(title) or is_characteristic_title(title)]
    requested_keys = set(map(normalize_column_name, requested_names))
    return [
        title for title in dict.fromkeys(kept_titles) if normalize_column_name(title) not in requested_keys
    ]
