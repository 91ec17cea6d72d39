"""A cohort's clinical score, from a column or from TI-RADS descriptors, and its biopsy decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS, Exam, Sample
from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.ratings import identify_scheme, parse_rating
from rcaf_monai.tirads.exams import assess_exam, select_cohort_titles
from rcaf_monai.tirads.management import System, format_level
from rcaf_monai.tirads.words import is_missing

_SYSTEM_NAMES: dict[System, str] = {"acr": "ACR TI-RADS", "eu": "EU-TIRADS"}
_DEFAULT_CUT_POINT = "4"


@dataclass(frozen=True)
class ClinicalScore:
    """A score for each exam, with the rule that turns it into a decision."""

    name: str
    rule: str
    """When it calls for a biopsy, as a clause; empty if it has no rule and no cut point was given."""
    table: pd.DataFrame
    """By exam key: `label`, `score`, `rating` (text), `biopsy` (0 or 1), `diameter_mm`; NaN if unknown."""
    errors: tuple[InputError, ...] = ()
    """One for each invalid cell, which counts as missing."""


def list_score_columns(exams: Sequence[Exam]) -> list[str]:
    """Return the titles of the TI-RADS and BI-RADS columns that have any value.

    Args:
        exams: the exams of a cohort.
    """
    return [title for title in _list_filled_titles(exams) if find_clinical_column(title) == "level"]


def has_descriptors(exams: Sequence[Exam]) -> bool:
    """Return whether any exam has a `composition`. Breast cohorts have the other descriptors' titles too.

    Args:
        exams: the exams of a cohort.
    """
    return "composition" in map(find_clinical_column, _list_filled_titles(exams))


def read_clinical_score(
    exams: Sequence[Exam], column: str, cut_point: str | None = None, *, strict: bool = False
) -> ClinicalScore:
    """Return the score in a column; or, for an absent TI-RADS column, the level that the descriptors give.

    An exam takes the highest rating of its frames.

    Args:
        exams: labelled exams.
        column: a key of `Sample.columns`, in any spelling.
        cut_point: the lowest rating that calls for a biopsy, such as `4b`. It replaces the score's own rule.
        strict: raise `InputError` for an invalid rating, instead of listing it in `errors`.
    """
    errors: list[InputError] = []
    key = normalize_column_name(column)
    titles = [title for title in _list_filled_titles(exams) if normalize_column_name(title) == key]
    if len(titles) > 1:
        errors.append(InputError(f"the cohort has more than one {column} column.", "Rename all but one."))
    texts = dict.fromkeys(s.columns[title] for title in titles for exam in exams for s in exam.samples)
    scheme, rating_texts = identify_scheme(column, texts), dict[float, str]()
    ratings = [
        [_read_rating(sample, title, scheme, rating_texts, errors) for sample in exam.samples]
        for title in titles[:1]
        for exam in exams
    ]
    if strict and errors:
        raise errors[0]
    has_levels = rating_texts.keys() <= {1, 2, 3, 4, 5}
    system = next((system for system in _SYSTEM_NAMES if system == scheme and has_levels), None)
    if not titles and not (system and has_descriptors(exams)):
        raise InputError(
            f"the cohort has no {column} column with values.", "Add it, or add the TI-RADS descriptors."
        )
    if system:
        table, name = _assess_exams(exams, system, ratings, errors), _SYSTEM_NAMES[system]
        rating_texts = rating_texts or {level: format_level(level, system) for level in range(1, 6)}
    else:
        table = pd.DataFrame({"score": [np.fmax.reduce(values, initial=np.nan) for values in ratings]})
        name = "BI-RADS" if scheme == "birads" else column
    table = table.assign(label=[exam.label for exam in exams], rating=table["score"].map(rating_texts))
    default_cut_point = _DEFAULT_CUT_POINT if system or scheme == "birads" else None
    table, rule = _apply_rule(table, cut_point, default_cut_point)
    return ClinicalScore(name, rule, table.set_axis(build_exam_index(exams)), tuple(errors))


def build_exam_index(exams: Sequence[Exam]) -> pd.MultiIndex:
    """Return the keys of the exams.

    Args:
        exams: the exams, in the order of the result.
    """
    return pd.MultiIndex.from_tuples([exam.key for exam in exams], names=ID_COLUMNS)


def _list_filled_titles(exams: Sequence[Exam]) -> list[str]:
    cells = dict.fromkeys(
        cell for exam in exams for sample in exam.samples for cell in sample.columns.items()
    )
    return list(dict.fromkeys(title for title, text in cells if not is_missing(text)))


def _read_rating(
    sample: Sample, title: str, scheme: str, rating_texts: dict[float, str], errors: list[InputError]
) -> float:
    """Return a rating or NaN, and record its text in `rating_texts` or its error in `errors`."""
    try:
        value = parse_rating(sample.columns[title], f"{sample.origin}: {title}")
    except InputError as error:
        errors.append(error)
        return np.nan
    if np.isnan(value) or (scheme == "birads" and value in (0, 6)):  # incomplete, and known cancer
        return np.nan
    rating_texts.setdefault(value, sample.columns[title])
    return value


def _assess_exams(
    exams: Sequence[Exam], system: System, levels: Sequence[Sequence[float]], errors: list[InputError]
) -> pd.DataFrame:
    """Return `score`, `biopsy` and `diameter_mm`, from the typed levels or, if empty, from descriptors."""
    titles = select_cohort_titles(exams, errors, with_descriptors=not levels)
    results = [
        assess_exam(exam, titles, system, levels[i] if levels else None) for i, exam in enumerate(exams)
    ]
    errors += [error for result in results for error in result.errors]
    rows = [(result.level, result.needs_fna, result.diameter_mm) for result in results]
    return pd.DataFrame(np.array(rows, float), columns=["score", "biopsy", "diameter_mm"])


def _apply_rule(table: pd.DataFrame, cut_point: str | None, default: str | None) -> tuple[pd.DataFrame, str]:
    """Keep TI-RADS management if at least half of the sizes that matter are given; else apply a cut point."""
    remark = ""
    if "biopsy" in table and not cut_point:
        sizes = table["diameter_mm"][table["score"] > 2]
        if 2 * sizes.count() >= len(sizes):
            return table, "its level and size thresholds recommend FNA"
        remark = ", since too few sizes are given for its size thresholds"
    table = table.assign(biopsy=np.nan, diameter_mm=np.nan)
    if not (cut_point := cut_point or default):
        return table, ""
    is_biopsied = table["score"] >= parse_rating(cut_point, "--cut_point")
    biopsy = is_biopsied.astype(float).where(table["score"].notna())
    return table.assign(biopsy=biopsy), f"it is {cut_point} or higher{remark}"
