"""Recognising users' values that must not appear in a shared output."""

import re

import pandas as pd

_PATH_PATTERN = re.compile(
    r"^(?:~[a-z]*/|\.{0,2}/|[a-z]:/)|\\|[^\s/]/[^\s/]+/"
    r"|\.(?:png|jpe?g|bmp|tiff?|dcm|ima|nii|nrrd|mh[ad]|avi|mp4|[ct]sv|xlsx?|txt|json|ya?ml|xml|pdf|docx?"
    r"|pth?|bin|ckpt|safetensors|skops|np[yz]|zip)\b",
    re.IGNORECASE,
)
_MIN_NUMERIC_IDENTIFIER = 200
"""Above ages, and sizes in mm."""


def is_path_like(text: str) -> bool:
    """Return whether text has a root, a backslash, several directory separators or a known file extension.

    Args:
        text: a manifest cell or a setting.
    """
    return bool(_PATH_PATTERN.search(text))


def is_identifier_column(values: "pd.Series[str]", patients: "pd.Series[str]") -> bool:
    """Return whether a column holds names, record numbers or dates, and not categories or measurements.

    It does if there are over half as many distinct values as patients, unless they are measurements:
    numbers that differ from the patient ids, and are small or have decimals.

    Args:
        values: the column's non-blank cells, shape (exam_count,).
        patients: each exam's patient id, with the same index.
    """
    if values.nunique() <= patients.nunique() / 2:
        return False
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.isna().any():
        return True
    id_numbers = pd.to_numeric(patients.str.extract(r"(\d+)", expand=False), errors="coerce")
    if (values == patients).mean() > 0.5 or (numbers == id_numbers).mean() > 0.5:
        return True
    return bool((numbers % 1 == 0).all() and numbers.max() >= _MIN_NUMERIC_IDENTIFIER)
