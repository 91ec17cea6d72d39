"""The order of a nodule's visits, from dates or visit numbers. Day and month are never guessed."""

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Literal, get_args

from rcaf_monai.errors import InputError

DateOrder = Literal["dmy", "mdy", "ymd"]

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS.split(), 1)}
_TIME = re.compile(r"[t ,]+\d{1,2}:\d\d.*")
_VISIT_NUMBER = re.compile(r"(?:visit|v)?[ _-]?(\d{1,5})(?:[.,]0+)?")
"""Also matches a year, and a spreadsheet's serial number of a date."""


def rank_visits(
    texts: Mapping[str, str], series: Collection[Sequence[str]], date_order: DateOrder | None
) -> dict[str, int]:
    """Return a number that increases with time for each visit in `series`.

    Args:
        texts: each non-blank date or visit number of the column, by its location, such as `a.csv row 3`.
        series: for each nodule with several visits, their keys in `texts`.
        date_order: the order of day, month and year. If None, every order that fits all the dates must
            give the same sequence of visits.
    """
    locations = [location for visits in series for location in visits]
    numbers = {key: _VISIT_NUMBER.fullmatch(texts[key].casefold()) for key in locations}
    ranks = {key: int(match[1]) for key, match in numbers.items() if match}
    scales = {max(len(str(rank)), 3) for rank in ranks.values()}  # visit numbers, years or serial numbers
    if len(ranks) == len(locations) and len(scales) < 2:
        return ranks
    readings = _read_dates(texts, locations, [date_order] if date_order else get_args(DateOrder))
    for visits in series:
        if len({tuple(sorted(visits, key=reading.__getitem__)) for reading in readings.values()}) > 1:
            dates = ", ".join(repr(texts[key]) for key in visits)
            raise InputError(
                f"{visits[0]}: the order of the visits {dates} depends on which number is the day.",
                f"Give --date_order {' or '.join(readings)}, or write dates as 2024-01-31.",
            )
    return next(iter(readings.values()))


def _read_dates(
    texts: Mapping[str, str], required_keys: Collection[str], orders: Sequence[DateOrder]
) -> dict[DateOrder, dict[str, int]]:
    """Return the day numbers under each order that fits every date of the column."""
    readings: dict[DateOrder, dict[str, int]] = {order: {} for order in orders}
    required = set(required_keys)
    for key, text in texts.items():
        dates = {order: parsed for order in orders if (parsed := _parse_date(text, order))}
        if not dates and key not in required:
            continue
        readings = {order: reading for order, reading in readings.items() if order in dates}
        if not readings:
            cause = "does not have the format of the dates above it" if dates else "is not a valid date"
            raise InputError(
                f"{key}: {text!r} {cause}.", "Write every date as 2024-01-31, or number every visit."
            )
        for order, reading in readings.items():
            reading[key] = dates[order].toordinal()
    return readings


def _parse_date(text: str, order: str) -> date | None:
    """Return the date, or None. A leading four-digit year and a month's name override `order`."""
    text = _TIME.sub("", text.casefold())
    if compact := re.fullmatch(r"((?:19|20)\d\d)([01]\d)(\d\d)", text):
        text = "-".join(compact.groups())
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text))
    if len(parts) != 3:
        return None
    if parts[0].isdecimal() and len(parts[0]) == 4:
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha():
        order = "dmy"
    fields = dict(zip(order, parts, strict=True))
    try:
        year = int(fields["y"])
        if len(fields["y"]) == 2:
            year += 2000 if year < 69 else 1900  # POSIX's rule
        parsed = date(year, _MONTH_NUMBERS.get(fields["m"][:3]) or int(fields["m"]), int(fields["d"]))
    except (ValueError, OverflowError):
        return None
    return parsed if year >= 1900 else None
