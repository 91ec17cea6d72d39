"""Inferring the meaning of a manifest column that does not have a documented name."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from rcaf_monai.data.folders import SUFFIXES
from rcaf_monai.data.sources import cells
from rcaf_monai.data.sources.spacing import MM_PER_UNIT, parse_spacing_title
from rcaf_monai.data.sources.table import normalize_column_name

_ID_SUFFIXES = ("id", "uid", "no", "nr", "num", "number", "index", "idx", "code")
_PATH_SUFFIXES = ("", "s", "path", "file", "name", "filename", "filepath")


def _combine_words(stems: str, suffixes: Sequence[str]) -> set[str]:
    return {stem + suffix for stem in stems.split() for suffix in suffixes}


ALIASES = {
    "patient_id": _combine_words("patient subject participant case", ("", *_ID_SUFFIXES)) | {"pid", "ptid"},
    "image": _combine_words("image img", _PATH_SUFFIXES) | {"file", "filename", "filepath", "path"},
    "mask": _combine_words("mask seg segmentation", _PATH_SUFFIXES) | {"labelpath", "labelfile"},
    "exam_id": _combine_words("exam examination visit", ("", *_ID_SUFFIXES))
    | _combine_words("study studyinstance accession", _ID_SUFFIXES),
    "lesion_id": _combine_words("lesion nodule tumor tumour", ("", *_ID_SUFFIXES)),
    "label": {
        "diagnosis", "finaldiagnosis", "dx", "pathology", "groundtruth", "class", "target", "labels",
        "malignant", "ismalignant", "malignancy", "benignmalignant",
    },
    "fold": _combine_words("fold kfold cvfold", ("", "s", *_ID_SUFFIXES)),
}  # fmt: skip
"""The normalized titles that stand for each documented column."""

_ID_ENDING = f"({'|'.join(_ID_SUFFIXES)}|key|name|ref|date)"
_SIMILAR_TITLES = {
    "lesion_id": rf".*(lesion|nodule|tumou?r){_ID_ENDING}",
    "exam_id": rf"(.*(exam|examination|study|visit|accession|encounter|session|timepoint|case){_ID_ENDING})"
    r"|study|accession|encounter|session|timepoint|case|(scan|acquisition)?date",
    "split": r"(datasub|sub)?sets?(name|id|type|\d+)?"
    r"|.*(split(?!screen|view)|partition|traintest|trainval).*",
    "fold": r".*(?<!vocal)(?<!skin)(?<!scaf)fold(?!er|change).*|cv|crossval(idation)?",
}
_SPLIT_FLAG_TITLE = r"(is|in|for|use|usefor)?(train|training|test|testing|val|validation|holdout)(set|flag)?"
_SPACING_TITLE = r".*(spacing|pixdim|physicaldelta|m(per)?(pixel|px)$|(pixels?|px)(per)?[mc]m).*|pp[mc]m"
_SCALE_TITLE = (
    r"(image|pixel|axial|lateral|x|y)?(resolution|scale|calibration|res)[xy]?([mc]m)?"
    r"|.*(pixel|px)(size|width|height|dim).*"
)
MIN_TYPO_SIMILARITY = 0.85
MIN_SPLIT_WORD_FRACTION = 0.2
"""The fraction of split words above which a column with any title resembles a split."""


@dataclass(frozen=True)
class ColumnMatch:
    """The documented column that a manifest column stands for or resembles."""

    column: str
    is_readable: bool
    """False if it only resembles `column`, so that its cells cannot be interpreted."""


def infer_column(title: str, texts: Sequence[str], needs_labels: bool) -> ColumnMatch | None:
    """Return the meaning of a column, or None if it is unrelated to all documented columns.

    Args:
        title: the column title.
        texts: the cell of each row.
        needs_labels: whether the command requires labels. If not, an alias of `label` with any other
            word is not an error but an unrelated column.
    """
    key = normalize_column_name(title)
    values = [cells.normalize_text(text) for text in texts if text.casefold() not in cells.MISSING]
    column = next((column for column, aliases in ALIASES.items() if key in aliases), None)
    if column in ("patient_id", "image", "mask"):
        return ColumnMatch(column, True)
    if not values:
        return None
    if match := _match_split_values(key, values, len(texts)):
        return match
    if column == "label":
        is_label = [cells.find_choice(value, cells.LABELS) is not None for value in values]
        return ColumnMatch(column, True) if all(is_label) or (needs_labels and any(is_label)) else None
    if column:
        is_flag = set(values) <= {"yes", "no", "true", "false"}
        return (
            None
            if is_flag or all(value.endswith(SUFFIXES) for value in values)
            else ColumnMatch(column, True)
        )
    if spacing_title := parse_spacing_title(title):
        return ColumnMatch(spacing_title.column, True)
    column = _find_similar_column(key, values)
    return ColumnMatch(column, False) if column else None


def resembles_exam_id(title: str) -> bool:
    """Return whether a title, such as `case_id`, may name an exam.

    Args:
        title: the column title.
    """
    return bool(re.fullmatch(_SIMILAR_TITLES["exam_id"], normalize_column_name(title)))


def _match_split_values(key: str, values: Sequence[str], row_count: int) -> ColumnMatch | None:
    """Recognise a split by its cells, whatever its title."""
    splits = [split for value in values if (split := cells.find_split(value))]
    if not {"development", "test"} & set(splits):  # `valid` alone may be a quality flag
        return None
    is_complete = len(splits) == row_count or len(set(splits)) > 1
    if (2 * len(splits) > len(values) and is_complete) or re.fullmatch(_SIMILAR_TITLES["split"], key):
        return ColumnMatch("split", True)
    return ColumnMatch("split", False) if len(splits) > MIN_SPLIT_WORD_FRACTION * row_count else None


def _find_similar_column(key: str, values: Sequence[str]) -> str | None:
    for column, pattern in _SIMILAR_TITLES.items():
        if re.fullmatch(pattern, key):
            return column
    if re.fullmatch(_SPLIT_FLAG_TITLE, key) and all(
        value == "x" or cells.find_choice(value, cells.FLAGS) is not None for value in values
    ):
        return "split"
    if _resembles_spacing(key, values):
        return "spacing_mm"
    names = {
        normalize_column_name(name): name for name in ("split", "fold", "lesion_id", "exam_id", "spacing_mm")
    }
    typos = difflib.get_close_matches(key, names, 1, MIN_TYPO_SIMILARITY)
    return names[typos[0]] if typos else None


def _resembles_spacing(key: str, values: Sequence[str]) -> bool:
    if re.search("slice|frame|^z|z(mm)?$", key):
        return False
    if re.fullmatch(".*(spacing|pixel|pixelsize)units?", key):
        return bool(set(values) & (MM_PER_UNIT.keys() - {"mm"}))
    if re.fullmatch(_SPACING_TITLE, key):
        return any(re.match(r"\W*\d", value) for value in values)
    # An integer under these titles is a number of pixels or a score.
    return bool(re.fullmatch(_SCALE_TITLE, key)) and any(
        re.match(r"\W?\d*[.,]\d*[1-9]", value) for value in values
    )
