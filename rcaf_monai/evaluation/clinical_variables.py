"""Manifest columns, such as age and sex, as the variables of a baseline regression."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.sources.cells import normalize_text
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.clinical_scores import build_exam_index
from rcaf_monai.tirads.words import is_missing

_NUMBER = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?) ?(?:y|yrs?|years?)?")
_MAX_CATEGORY_COUNT = 15


@dataclass(frozen=True)
class ClinicalVariables:
    """The named columns of a cohort."""

    table: pd.DataFrame
    """By exam key: floats for a measurement, and text for a category. NaN is missing."""
    errors: tuple[InputError, ...] = ()
    """One for each cell of a measurement that is not a number, and so counts as missing."""


def read_clinical_variables(exams: Sequence[Exam], columns: Sequence[str]) -> ClinicalVariables:
    """Return each exam's values. A column is a measurement if most of its cells are numbers.

    Args:
        exams: the exams of a cohort.
        columns: keys of `Sample.columns`.
    """
    table, errors = pd.DataFrame(index=build_exam_index(exams)), []
    for column in columns:
        cells = [
            {
                normalize_text(text): s.origin
                for s in exam.samples
                if not is_missing(text := s.columns[column])
            }
            for exam in exams
        ]
        texts = [text for origins in cells for text in origins]
        numbers = {text: float(m[1].replace(",", ".")) for text in texts if (m := _NUMBER.fullmatch(text))}
        if 2 * sum(text in numbers for text in texts) <= len(texts):
            table[column] = pd.array([" / ".join(sorted(origins)) or None for origins in cells], object)
            if table[column].nunique() > _MAX_CATEGORY_COUNT:
                cause = f"{column} has {table[column].nunique()} different values that are not numbers."
                errors.append(
                    InputError(cause, f"Write numbers, or at most {_MAX_CATEGORY_COUNT} categories.")
                )
            continue
        table[column] = [
            max((numbers[t] for t in origins if t in numbers), default=np.nan) for origins in cells
        ]
        errors += [
            InputError(
                f"{origin}: {column} is {text!r}.", f"Write a number as the {column}, or leave it blank."
            )
            for origins in cells
            for text, origin in origins.items()
            if text not in numbers
        ]
    return ClinicalVariables(table, tuple(errors))
