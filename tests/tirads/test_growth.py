import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.tirads.growth import NoduleSize, assess_growth
from rcaf_monai.tirads.visits import rank_visits


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((20, 15, 10), (24, 18, 10), "yes"),
        ((20, 15, 10), (24, 17.9, 10), "no"),
        ((9, 6.2, 5), (11, 8.2, 4), "yes"),
        ((9, 6.2, 5), (11, 8.1, 4), "no"),
        ((10, 10, 10), (15, 10, 10), "yes"),
        ((10, 10, 10), (14.9, 10, 10), "no"),
        ((20, 15, 10), (10, 8, 5), "no"),
        ((8, 10, 13), (10, 13, 8), "undetermined"),
        ((20, 15), (24, 18), "yes"),
        ((20, 15), (20, 15), "undetermined"),
        ((10,), (20,), "undetermined"),
        ((10, 10, 10), (20, 20), "undetermined"),
        ((), (), "undetermined"),
    ],
)
def test_growth_at_each_threshold(before, after, expected):
    assert assess_growth(NoduleSize(before), NoduleSize(after)) == expected


def test_named_axes_are_paired_by_name():
    assert assess_growth(NoduleSize((8, 10, 13), True), NoduleSize((10, 13, 8), True)) == "yes"


def sort_visits(texts, date_order=None, other_dates=()):
    ranks = rank_visits({text: text for text in [*texts, *other_dates]}, [texts], date_order)
    return sorted(texts, key=ranks.get)


@pytest.mark.parametrize(
    "texts",
    [
        ["2023-12-01", "2024-01-02 00:00:00", "20240201", "2024/3/1", "2024-04-01T10:00:00Z"],
        ["13.02.2024", "01.03.2024", "2024-04-01"],
        ["02/13/2024", "3/1/2024 9:30 AM"],
        ["01/02/2023", "02/01/2024"],
        ["5-Dec-99", "2 January 2024", "Feb 1st, 2024"],
        ["2", "Visit 9", "10"],
        ["45292", "45400"],
    ],
)
def test_visits_are_sorted_by_time(texts):
    assert sort_visits(texts[::-1]) == texts


def test_ambiguous_dates_need_an_option_or_evidence_from_the_column():
    texts = ["01/02/2024", "02/01/2024"]
    with pytest.raises(InputError, match="--date_order dmy or mdy"):
        sort_visits(texts)
    assert sort_visits(texts, "mdy") == texts
    assert sort_visits(texts, "dmy") == sort_visits(texts, other_dates=["25/01/2024"]) == texts[::-1]


@pytest.mark.parametrize(
    "texts",
    [["13/01/2024", "01/13/2024"], ["2024-02-30", "2024-01-01"], ["baseline", "2"], ["2025", "45292"]],
)
def test_inconsistent_or_invalid_dates_are_refused(texts):
    with pytest.raises(InputError, match="Write every date"):
        sort_visits(texts)
