"""A number for each exam: the age, the nodule's size, or the value of a numeric column."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rcaf_monai.data.characteristics import read_cells
from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.tirads.exams import select_cohort_titles
from rcaf_monai.tirads.findings import parse_findings

_NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?", re.IGNORECASE)
_AGE = re.compile(r"(\d+(?:[.,]\d+)?) ?(?:(m|months?)|y|yo|yrs?|years?(?: old)?)?", re.IGNORECASE)
_MAX_AGE = 120
"""Above it, a number is a year or a code for a missing value."""


def read_numbers(exams: Sequence[Exam], name: str) -> list[float]:
    """Return the largest number in each exam's rows; NaN where there is none.

    Args:
        exams: the exams of a cohort.
        name: a column title. `age` is in years, and also reads `45 y` and DICOM's `045Y`.
    """
    parse = _parse_age if normalize_column_name(name) == "age" else _parse_number
    return [
        max((value for value in map(parse, cells) if value is not None), default=np.nan)
        for cells in read_cells(exams, name)
    ]


def read_nodule_sizes(exams: Sequence[Exam]) -> pd.DataFrame:
    """Return a row for each exam: the largest diameter `size_mm`, or NaN, and whether it is `from_mask`.

    A size column takes precedence, since it can cover planes that no frame shows.

    Args:
        exams: the validated exams of a cohort.
    """
    titles, rows = select_cohort_titles(exams, [], with_descriptors=False), []
    for exam in exams:
        samples = exam.samples if titles else ()
        stated = [parse_findings([sample.columns], titles).size.diameter_mm for sample in samples]
        measured = [sample.diameter_mm for sample in exam.samples]
        rows.append((max(filter(None, stated if any(stated) else measured), default=np.nan), not any(stated)))
    return pd.DataFrame(rows, columns=["size_mm", "from_mask"])


def _parse_number(text: str) -> float | None:
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def _parse_age(text: str) -> float | None:
    match = _AGE.fullmatch(text)
    years = float(match[1].replace(",", ".")) / (12 if match[2] else 1) if match else 0
    return years if 0 < years <= _MAX_AGE else None
