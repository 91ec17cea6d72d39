"""From the cells of a table or manifest to a nodule's descriptors and size."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rcaf_monai.data.sources.clinical_columns import find_clinical_column
from rcaf_monai.data.sources.table import normalize_column_name
from rcaf_monai.errors import InputError
from rcaf_monai.tirads import words
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES, Descriptors
from rcaf_monai.tirads.growth import NoduleSize
from rcaf_monai.tirads.sizes import parse_axes

T = TypeVar("T")

AXIS_NAMES = ("height_mm", "width_mm", "length_mm")
_MAX_ROUNDING_MM = 0.5


@dataclass(frozen=True)
class Findings:
    """What was recorded of one nodule at one visit."""

    descriptors: Descriptors
    size: NoduleSize
    errors: tuple[InputError, ...] = ()
    """One for each invalid or conflicting value. Such a value is missing in the fields above."""


NO_FINDINGS = Findings(Descriptors(), NoduleSize())


def select_finding_titles(titles: Iterable[str]) -> dict[str, str]:
    """Return the title of each descriptor and size column, by documented name.

    Args:
        titles: the titles of a table's columns. Two with one meaning are refused, unless they are sizes and
            one is `diameter_mm`.
    """
    candidates: dict[str, list[str]] = {}
    for title in titles:
        if (name := find_clinical_column(title)) and name != "level":
            candidates.setdefault(name, []).append(title)
    if exact := [t for t in candidates.get("diameter_mm", []) if normalize_column_name(t) == "diametermm"]:
        candidates["diameter_mm"] = exact
    for name, matches in candidates.items():
        if len(matches) > 1:
            raise InputError(
                f"the columns {' and '.join(map(repr, matches))} each give the {name}.",
                "Merge them, or rename all but one.",
            )
    return {name: matches[0] for name, matches in candidates.items()}


def parse_findings(rows: Sequence[Mapping[str, str]], titles: Mapping[str, str]) -> Findings:
    """Return the findings of one nodule. A value that is given in one of its rows applies to all.

    Args:
        rows: the cells of each row, by column title.
        titles: the result of `select_finding_titles`.
    """
    errors: list[InputError] = []

    def read_value(name: str, parse: Callable[[str, str], T]) -> T | None:
        try:
            return _parse_agreeing_cells(titles[name], rows, parse) if name in titles else None
        except InputError as error:
            errors.append(error)
            return None

    descriptors = Descriptors(
        read_value("composition", words.parse_composition),
        read_value("echogenicity", words.parse_echogenicity),
        read_value("shape", words.parse_shape),
        read_value("margin", words.parse_margin),
        read_value("foci", words.parse_foci),
    )
    size = NoduleSize(read_value("diameter_mm", parse_axes) or ())
    axes = [read_value(name, parse_axes) or () for name in AXIS_NAMES]
    named = NoduleSize(tuple(length for lengths in axes for length in lengths), has_named_axes=True)
    is_complete = all(len(lengths) == 1 for lengths in axes)
    if size.diameter_mm and named.diameter_mm:
        excess = named.diameter_mm - size.diameter_mm
        if (abs(excess) if is_complete else excess) > _MAX_ROUNDING_MM:
            cause = (
                f"the diameter is {size.diameter_mm:g} mm, but the largest axis is {named.diameter_mm:g} mm."
            )
            errors.append(InputError(cause, "Give the largest of the three axes as the diameter."))
            return Findings(descriptors, NoduleSize(), tuple(errors))
    return Findings(descriptors, named if is_complete else size, tuple(errors))


def read_findings(rows: Sequence[Mapping[str, str]]) -> Findings:
    """Return the findings of one nodule under any of the accepted titles; none if those are ambiguous.

    Args:
        rows: the cells of each row, by column title.
    """
    try:
        titles = select_finding_titles(dict.fromkeys(title for row in rows for title in row))
    except InputError as error:
        return replace(NO_FINDINGS, errors=(error,))
    return parse_findings(rows, titles)


def list_absent_names(titles: Mapping[str, str]) -> list[str]:
    """Return the descriptors, and `diameter_mm`, that no column gives.

    Args:
        titles: the result of `select_finding_titles`.
    """
    has_size = "diameter_mm" in titles or all(name in titles for name in AXIS_NAMES)
    return [name for name in DESCRIPTOR_NAMES if name not in titles] + ["diameter_mm"] * (not has_size)


def format_missing_names(descriptors: Descriptors, diameter_mm: float | None) -> str:
    """Return the `missing` cell of a result table: the names of the unknown values, joined by `+`.

    Args:
        descriptors: the descriptors that were assessed.
        diameter_mm: the size that was assessed.
    """
    return "+".join(descriptors.missing_names + ("diameter_mm",) * (diameter_mm is None))


def _parse_agreeing_cells(
    title: str, rows: Sequence[Mapping[str, str]], parse: Callable[[str, str], T]
) -> T | None:
    texts = [row.get(title, "") for row in rows]
    texts_by_value = {parse(title, text): text for text in texts if not words.is_missing(text)}
    if len(texts_by_value) > 1:
        raise InputError(
            f"{title} is {' and '.join(map(repr, texts_by_value.values()))} in the rows of one nodule.",
            "Give each nodule its own lesion_id and each visit its own exam_id, or make the rows agree.",
        )
    return next(iter(texts_by_value), None)
