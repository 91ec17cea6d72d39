"""Parsers for the text of one table cell."""

import difflib
import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, TypeVar, get_args

from rcaf_monai.data.cohort import SUBTYPES, MaskSource
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.geometry import ORIENTATIONS

T = TypeVar("T")
SplitName = Literal["development", "validation", "test"]


def _index_words(words_by_value: Mapping[T, str]) -> dict[str, T]:
    return {word: value for value, words in words_by_value.items() for word in words.split()}


LABELS = _index_words(
    {
        0: "benign 0 b no n false negative neg benigne benigno bénin non-malignant 良性",
        1: "malignant 1 m yes y true positive pos malign maligne maligno malin cancer 恶性",
    }
)
SPLITS: dict[str, SplitName] = _index_words(
    {
        "development": "development train training dev trainval",
        "validation": "validation val valid tune tuning",
        "test": "test testing holdout heldout",
    }
)
MASK_SOURCES: dict[str, MaskSource] = {source: source for source in get_args(MaskSource)}
VIEWS = _index_words({"transverse": "transverse trans axial", "longitudinal": "longitudinal long sagittal"})
FLAGS = _index_words({True: "true yes 1", False: "false no 0"})
ORIENTATION_WORDS = {word: word for word in ORIENTATIONS}
SUBTYPE_WORDS = _index_words(
    {
        "PTC": "ptc papillary",
        "FTC": "ftc follicular",
        "MTC": "mtc medullary",
        "anaplastic": "anaplastic atc undifferentiated",
        "poorly differentiated": "poorlydifferentiated pdtc",
        "oncocytic": "oncocytic hurthle hürthle hurthlecell hürthlecell",
        "lymphoma": "lymphoma",
        "benign": "benign",
    }
)
OTHER_SUBTYPE = "other"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "–", "—", "<na>", "n.a."}
"""The case-folded cells that stand for no value."""
PLACEHOLDER_ID = re.compile(
    r"[\W_]*+(n\W?a|nan|nat|null|none|nil|unknown|unk|missing|tbd|not.?(available|applicable|known)"
    r"|anon|anonymous|anonymi[sz]ed)?[\W_]*",
    re.IGNORECASE,
)
"""Fully matches text that stands for a missing patient id, including text without a letter or digit."""


def normalize_text(text: str) -> str:
    """Return text without differences of letter case and Unicode form.

    Args:
        text: a cell, column title or file name.
    """
    return unicodedata.normalize("NFKC", text).casefold()


def find_choice(text: str, options: Mapping[str, T]) -> T | None:
    """Return the value of one of a fixed set of words, in any letter case, or None for other text.

    Args:
        text: the cell.
        options: the value of each lower-case word.
    """
    return options.get(_strip_zero_decimals(normalize_text(text)))


def parse_choice(column: str, text: str, options: Mapping[str, T]) -> T:
    """Return the result of `find_choice`, and refuse other text.

    Args:
        column: the column title, for the error message.
        text: the cell.
        options: the value of each lower-case word. The error message lists the first word of each value.
    """
    value = find_choice(text, options)
    if value is None:
        first_words = {value: word for word, value in reversed(list(options.items()))}
        raise InputError(
            f"{column} is {text!r}.", f"Write {' or '.join(sorted(first_words.values()))} as the {column}."
        )
    return value


def find_split(text: str) -> SplitName | None:
    """Return the split that text such as `train`, `Test set` or `hold-out` names, or None.

    Args:
        text: a cell or a directory name.
    """
    return SPLITS.get(re.sub(r"[\W_]+|(set|cohort|data|split)$", "", normalize_text(text)))


def parse_split(column: str, text: str) -> SplitName:
    """Return the result of `find_split`, and refuse other text.

    Args:
        column: the column title, for the error message.
        text: the cell.
    """
    return find_split(text) or parse_choice(column, text, SPLITS)


def parse_subtype(column: str, text: str) -> str:
    """Return a value of `SUBTYPE_WORDS`, or `OTHER_SUBTYPE` for text that is unrelated to `SUBTYPES`.

    Args:
        column: the column title, for the error message.
        text: the cell. A numeric code, or a variant, combination or misspelling of `SUBTYPES` is refused.
    """
    full_name = re.sub(r"[\W_]+", "", normalize_text(text))
    name = re.sub(r"(thyroid)?(micro)?(carcinoma|cancer)$", "", full_name)
    if name in SUBTYPE_WORDS:
        return SUBTYPE_WORDS[name]
    class_words = [word for word, subtype in SUBTYPE_WORDS.items() if subtype in SUBTYPES]
    if (
        re.search(r"^\d*$|[pfm]tm?c", full_name)
        or (re.search("papillar|follicul|medullar", name) and re.search("carcinom|cancer|variant", full_name))
        or sorted(name) in map(sorted, class_words)
        or difflib.get_close_matches(name, class_words, cutoff=0.85)
    ):
        raise InputError(f"{column} is {text!r}.", f"Write {', '.join(SUBTYPES)} or other as the {column}.")
    return OTHER_SUBTYPE


def parse_integer(column: str, text: str, minimum: int) -> int:
    """Return an integer that is written as `3` or `3.0`.

    Args:
        column: the column title, for the error message.
        text: the cell.
        minimum: the smallest valid value.
    """
    digits = _strip_zero_decimals(normalize_text(text))
    if not re.fullmatch(r"\d{1,9}", digits) or int(digits) < minimum:
        raise InputError(f"{column} is {text!r}.", f"Write an integer of at least {minimum} as the {column}.")
    return int(digits)


def parse_fold(column: str, text: str) -> int | None:
    """Return a fold number that is written as `3` or `fold_3`, or None for `-1`, which marks no fold.

    Args:
        column: the column title, for the error message.
        text: the cell.
    """
    if re.fullmatch(r"-1([.,]0)?", text):
        return None
    return parse_integer(column, re.sub(r"(?i)^fold[ _-]?(?=\d)", "", text), 0)


def parse_identifier(column: str, text: str) -> str:
    """Return an id, unless a spreadsheet has replaced it by a rounded number or an error value.

    Args:
        column: the column title, for the error message.
        text: the cell.
    """
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+|#(REF!|VALUE!|NAME\?|N/A|DIV/0!|NUM!|NULL!)", text, re.IGNORECASE):
        raise InputError(
            f"{column} is {text!r}, which a spreadsheet wrote instead of the id.",
            "Format the column as text and enter the ids again.",
        )
    return text


def _strip_zero_decimals(text: str) -> str:
    return re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", text)
