"""Parsing descriptors as clinicians type them. Text that fits values with different points is refused."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from rcaf_monai.data.sources.cells import MISSING, normalize_text
from rcaf_monai.errors import InputError
from rcaf_monai.tirads.descriptors import Composition, Echogenicity, Focus, Margin, Shape
from rcaf_monai.tirads.points import COMPOSITION_POINTS, ECHOGENICITY_POINTS, MARGIN_POINTS, SHAPE_POINTS

T = TypeVar("T")

# Each pattern must match a whole key of `_normalize_phrase`, so that a negation or a qualifier is refused.
_NOT_RECORDED = r"\?+|unknown|missing|not(recorded|reported|assessed|available|applicable|stated)"
_INDETERMINATE = (
    r"(cannot|can'?t|couldnot)(be)?(determined?|assess(ed)?)((dueto|becauseof)calcifications?)?"
    r"|indeterminate|indeterminable|undeterminable|indefinable"
)
_ALMOST = "(almost)?(completely|entirely|purely|pure)"
_ECHO = "(echoic|echogenic|echogenicity)"
_CALCIFICATION = "calc(ification|ified)?s?"
_COMPOSITIONS = {
    Composition.CYSTIC: rf"({_ALMOST}|simple)?cyst(ic)?",
    Composition.SPONGIFORM: rf"({_ALMOST})?spongiform",
    Composition.MIXED: r"mixed|(mixed|complex)?(cystic(and|&)?solid|solid(and|&)?cystic)"
    r"|(predominantly|predominately|mostly|mainly|partly|partially)(cystic|solid)",
    Composition.SOLID: rf"({_ALMOST})?solid|dense",
    Composition.INDETERMINATE: _INDETERMINATE,
}
_ECHOGENICITIES = {
    Echogenicity.ANECHOIC: rf"an{_ECHO}",
    Echogenicity.HYPERECHOIC: rf"hyper{_ECHO}?",
    Echogenicity.ISOECHOIC: rf"iso{_ECHO}?",
    Echogenicity.HYPOECHOIC: rf"((mild|slight|moderate)(ly)?)?hypo{_ECHO}?",
    Echogenicity.VERY_HYPOECHOIC: rf"(very|(marked|severe)(ly)?)hypo{_ECHO}?",
    Echogenicity.INDETERMINATE: _INDETERMINATE,
}
_SHAPES = {
    Shape.WIDER_THAN_TALL: r"wider|wider?(than|>)tall|nottallerthanwide|oval|ovoid|parallel|wtt",
    Shape.ROUND: r"round|spherical",
    Shape.TALLER_THAN_WIDE: r"taller|tall(er)?(than|>)wide|(not|non|anti)parallel|ttw",
}
_MARGINS = {
    Margin.SMOOTH: r"(welldefined)?smooth|welldefined|regular|(well)?circumscribed",
    Margin.ILL_DEFINED: r"(notcircumscribed)?((ill|poorly)defined|indistinct|blurred)",
    Margin.LOBULATED: r"(notcircumscribed)?(micro|macro)?lobulated?",
    Margin.IRREGULAR: r"(notcircumscribed)?(irregular|spiculated?|angular|jagged)",
    Margin.EXTRATHYROIDAL_EXTENSION: r"extrathyroid(al)?(extension|invasion)?|ete",
    Margin.INDETERMINATE: _INDETERMINATE,
}
_FOCI: dict[Focus | None, str] = {
    None: rf"none?|nil|absent|no({_CALCIFICATION}|(echogenic)?foci)?",
    Focus.COMET_TAIL: r"(noneor)?(large)?comettails?(art[ie]facts?)?",
    Focus.MACROCALCIFICATION: rf"(macro|coarse)({_CALCIFICATION})?",
    Focus.PERIPHERAL: rf"(peripheral(rim)?|rim|eggshell)({_CALCIFICATION})?",
    Focus.PUNCTATE: rf"punctate((echogenic)?(foci|focus)|{_CALCIFICATION})?|micro({_CALCIFICATION})?|pef",
}
_ALTERNATIVE = r"/|\bor\b"
_CONJUNCTION = r"[+,;&|\n]|\band\b"


def is_missing(text: str) -> bool:
    """Return whether a cell records no value, which is not the finding `cannot be determined`.

    Args:
        text: the cell.
    """
    return text.casefold() in MISSING or bool(re.fullmatch(_NOT_RECORDED, _normalize_phrase(text)))


def parse_composition(column: str, text: str) -> Composition:
    """Return the composition.

    Args:
        column: the column title, for the error message.
        text: a cell that is not missing.
    """
    return _parse_single_value(column, text, _COMPOSITIONS, COMPOSITION_POINTS)


def parse_echogenicity(column: str, text: str) -> Echogenicity:
    """Return the echogenicity.

    Args:
        column: the column title, for the error message.
        text: a cell that is not missing.
    """
    return _parse_single_value(column, text, _ECHOGENICITIES, ECHOGENICITY_POINTS)


def parse_shape(column: str, text: str) -> Shape:
    """Return the shape.

    Args:
        column: the column title, for the error message.
        text: a cell that is not missing.
    """
    return _parse_single_value(column, text, _SHAPES, SHAPE_POINTS)


def parse_margin(column: str, text: str) -> Margin:
    """Return the margin. Of several that are all present, the one with the most points counts.

    Args:
        column: the column title, for the error message.
        text: a cell that is not missing.
    """
    if margins := _match_phrases(text, _MARGINS, _CONJUNCTION):
        return max(margins, key=MARGIN_POINTS.__getitem__)
    return _parse_single_value(column, text, _MARGINS, MARGIN_POINTS)


def parse_foci(column: str, text: str) -> frozenset[Focus]:
    """Return the types of echogenic foci; empty for `none`.

    Args:
        column: the column title, for the error message.
        text: a cell that is not missing.
    """
    matches = _match_phrases(text, _FOCI, _CONJUNCTION)
    foci = frozenset(focus for focus in matches if focus)
    if not matches or (None in matches and foci - {Focus.COMET_TAIL}):
        raise InputError(
            f"{column} is {text!r}.",
            f"Write none, or any of {_format_words(Focus)} joined by +, as the {column}; or leave it blank.",
        )
    return foci


def _parse_single_value(column: str, text: str, patterns: Mapping[T, str], points: Mapping[T, int]) -> T:
    values = _match_phrases(text, patterns, f"{_CONJUNCTION}|{_ALTERNATIVE}")
    if len({points[value] for value in values}) != 1:
        raise InputError(
            f"{column} is {text!r}.",
            f"Write one of {_format_words(patterns)} as the {column}; or leave it blank.",
        )
    return values[0]


def _match_phrases(text: str, patterns: Mapping[T, str], separator: str) -> list[T]:
    """Return the value of the whole text, or else of each of its parts; empty if any part is unknown."""
    for phrases in [text], re.split(separator, normalize_text(text)):
        keys = [_normalize_phrase(phrase) for phrase in phrases if phrase.strip()]
        values = [value for key in keys for value, pattern in patterns.items() if re.fullmatch(pattern, key)]
        if len(values) == len(keys):
            return values
    return []


def _normalize_phrase(text: str) -> str:
    """Remove case, spaces, hyphens, a suffix such as `(2 points)`, and a noun such as `margins`."""
    phrase = re.sub(r"\(\d ?(points?|pts?)?\)|\b(margins?|borders?|shape|nodule)\b", "", normalize_text(text))
    return re.sub(r"[\s_./]|[\-‐-―](?=\s*\w)", "", re.sub(r"\(([a-z ]+)\)", r"\1", phrase))


def _format_words(values: Iterable[object]) -> str:
    return ", ".join(map(str, values))
