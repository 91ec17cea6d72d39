"""The growth of each nodule in a table, across the visits of its `lesion_id`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rcaf_monai.tirads.growth import Growth, assess_growth
from rcaf_monai.tirads.table import NoduleRecord
from rcaf_monai.tirads.visits import DateOrder, rank_visits
from rcaf_monai.tirads.words import is_missing


@dataclass(frozen=True)
class GrowthResult:
    """The growth of a nodule up to one visit."""

    since_previous: Growth
    since_first: Growth
    warning: str = ""


_UNORDERED = GrowthResult(
    Growth.UNDETERMINED,
    Growth.UNDETERMINED,
    "Growth needs the order of this nodule's visits. Give each a different exam_date or visit number.",
)


def format_growth_columns(growth: GrowthResult | None) -> dict[str, str]:
    """Return the growth cells of a result table, by column.

    Args:
        growth: None for a first visit, whose cells are empty.
    """
    return {
        "significant_growth": growth.since_previous.value if growth else "",
        "significant_growth_since_first": growth.since_first.value if growth else "",
    }


def assess_series(records: Sequence[NoduleRecord], date_order: DateOrder | None) -> dict[int, GrowthResult]:
    """Return the growth by row number. A first visit, and a row without `lesion_id`, has no entry.

    Args:
        records: the nodules of a table. The order of rows is never taken as the order of visits.
        date_order: the order of day, month and year; None to accept only dates that need none.
    """
    by_lesion: dict[tuple[str, str], list[NoduleRecord]] = {}
    for record in records:
        patient_id, _, lesion_id = record.key
        if not is_missing(lesion_id):
            by_lesion.setdefault((patient_id, lesion_id), []).append(record)
    series = [visits for visits in by_lesion.values() if len(visits) > 1]
    dated_series = [visits for visits in series if all(record.visit for record in visits)]
    ranks = rank_visits(
        {record.origin: record.visit for record in records if record.visit},
        [[record.origin for record in visits] for visits in dated_series],
        date_order,
    )
    results = {record.number: _UNORDERED for visits in series for record in visits}
    for visits in dated_series:
        if max(Counter(ranks[record.origin] for record in visits).values()) > 1:
            continue
        first, *later_visits = ordered = sorted(visits, key=lambda record: ranks[record.origin])
        del results[first.number]
        for previous, record in zip(ordered, later_visits, strict=False):
            size = record.findings.size
            results[record.number] = GrowthResult(
                assess_growth(previous.findings.size, size), assess_growth(first.findings.size, size)
            )
    return results
