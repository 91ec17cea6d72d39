"""Parsing a rating, such as `4a` or `TR4`, and recognising the scheme of a column of ratings."""

import re
from collections.abc import Iterable

import numpy as np

from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError
from rcaf_monai.tirads.words import is_missing

_RATING = re.compile(r"(?:(?:[a-z]+[ -]?)?(?:tr|[bt]i-?rads)[ _-]?)?([+-]?\d*\.?\d+(?:e[+-]?\d+)?) ?([abc]?)")
_SUBCATEGORY_OFFSETS = {"": 0.0, "a": 0.1, "b": 0.2, "c": 0.3}
_SCHEME = re.compile(r"([a-z]*?)(tirads|birads|tr(?=\d|$))")


def parse_rating(text: str, location: str) -> float:
    """Return a rating as a number, or NaN if it is missing. Higher is more suspicious: 4 < 4a < 4b < 4c < 5.

    Args:
        text: a number, or a category such as `4a`, `TR4` or `BI-RADS 4a`.
        location: the row and column, or the option, for the error message.
    """
    if match := _RATING.fullmatch(text.casefold()):
        return float(match[1]) + _SUBCATEGORY_OFFSETS[match[2]]
    if is_missing(text):
        return np.nan
    raise InputError(
        f"{location} is {text!r}, which is not a score.",
        "Write a number such as 0.7, or a category such as 4a or TR4, or leave it blank.",
    )


def identify_scheme(title: str, texts: Iterable[str]) -> str:
    """Return `acr`, `eu` or `birads` if a column's title and cells agree on it, and otherwise other text.

    TI-RADS without a prefix is ACR's. The caller checks that the values are its levels.

    Args:
        title: the column title.
        texts: its distinct cells.
    """
    matches = [_SCHEME.match(normalize_column_name(text)) for text in (title, *texts)]
    schemes = {"birads" if match[2] == "birads" else match[1] for match in matches if match}
    if schemes == {""}:
        return "acr" if find_clinical_column(title) == "level" or any(matches[1:]) else ""
    return "+".join(sorted(schemes - {""}))
