"""The dates of a table column. A cell such as 01/02/2024 keeps both readings unless the order is known."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Literal

from rcaf_monai.data.sources.cells import normalize_text

DateOrder = Literal["dmy", "mdy"]

_TIME = re.compile(r"[t\s,]+\d{1,2}:\d\d.*$")
_FORMATS_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "fixed": (
        *("%Y %m %d", "%Y %b %d"),
        *(f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")),
    ),
}
_EXCEL_EPOCH = date(1899, 12, 30)
_MONTH_COUNT = 12


def parse_dates(texts: Sequence[str], order: DateOrder | None) -> list[frozenset[date]]:
    """Return the possible readings of each cell: none if it is no date, and two if it is ambiguous.

    Args:
        texts: the cells of one column.
        order: whether the day or the month comes first. If None, cells such as 25/03/2024 decide it,
            provided that they all agree.
    """
    readings = list(map(_parse_date, texts))
    proven_orders = {next(iter(reading)) for reading in readings if len(reading) == 1} - {"fixed"}
    orders = {order} if order else proven_orders or {"dmy", "mdy"}
    dates = [
        frozenset(value for name, value in reading.items() if name in {*orders, "fixed"})
        for reading in readings
    ]
    if not _is_partly_converted(readings):
        return dates
    return [
        values | {value.replace(month=value.day, day=value.month)}
        if (value := reading.get("fixed"))
        else values
        for values, reading in zip(dates, readings, strict=True)
    ]


def _is_partly_converted(readings: Sequence[dict[str, date]]) -> bool:
    """Excel in the other locale swaps day and month where it can, and leaves the other cells as text."""
    text_readings = [reading for reading in readings if reading and "fixed" not in reading]
    return (
        bool(text_readings)
        and all(len(reading) == 1 for reading in text_readings)
        and all(reading["fixed"].day <= _MONTH_COUNT for reading in readings if "fixed" in reading)
    )


def _parse_date(text: str) -> dict[str, date]:
    """Return the date under each key of `_FORMATS_BY_ORDER` that gives a valid one."""
    text = _TIME.sub("", normalize_text(text))
    if serial := re.fullmatch(r"([3-6]\d{4})([.,]\d+)?", text):
        return {"fixed": _EXCEL_EPOCH + timedelta(int(serial[1]))}
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)(\.0)?$", r"\1 \2 \3", text)
    text = " ".join(re.findall(r"\d+|[a-z]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)))
    dates = {}
    for order, formats in _FORMATS_BY_ORDER.items():
        for date_format in formats:
            with suppress(ValueError):
                dates[order] = datetime.strptime(text, date_format).date()
                break
    return dates
