"""The rules, against tables that share no code or constant with the package."""

import math
from functools import cache
from itertools import combinations, product

import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.tirads.descriptors import Composition, Descriptors, Echogenicity, Focus, Margin, Shape
from rcaf_monai.tirads.management import assess_nodule, recommend_management

UNKNOWN = "cannot be determined"
COMPOSITIONS = {"cystic": 0, "spongiform": 0, "mixed": 1, "solid": 2, UNKNOWN: 2}
ECHOGENICITIES = {"anechoic": 0, "hyperechoic": 1, "isoechoic": 1, "hypoechoic": 2, "very hypoechoic": 3}
ECHOGENICITIES[UNKNOWN] = 1
SHAPES = {"wider than tall": 0, "round": 0, "taller than wide": 3}
MARGINS = {"smooth": 0, "ill-defined": 0, "lobulated": 2, "irregular": 2, "extrathyroidal extension": 3}
MARGINS[UNKNOWN] = 0
FOCUS_TYPES = {"comet tail": 0, "macrocalcification": 1, "peripheral": 2, "punctate": 3}
FOCI = {names: sum(map(FOCUS_TYPES.get, names)) for n in range(5) for names in combinations(FOCUS_TYPES, n)}
CATEGORIES = COMPOSITIONS, ECHOGENICITIES, SHAPES, MARGINS, FOCI
LEVEL_BY_TOTAL = [1, 2, 2, 3, 4, 4, 4, *[5] * 11]
SIZES = (4.99, 5, 9.99, 10, 10.01, 14.99, 15, 15.01, 20, 20.01, 24.99, 25)
# One letter for each of SIZES: n is none, u is follow-up, F is FNA.
ACR_ACTIONS = {1: "n" * 12, 2: "n" * 12, 3: "nnnnnnuuuuuF", 4: "nnnuuuFFFFFF", 5: "nuuFFFFFFFFF"}
EU_ACTIONS = {2: "n" * 12, 3: "nnnnnnnnnFFF", 4: "nnnnnnnFFFFF", 5: "nnnnFFFFFFFF"}
ACTION_NAMES = {"n": "none", "u": "follow_up", "F": "fna"}


def build_descriptors(composition=None, echogenicity=None, shape=None, margin=None, foci=None):
    return Descriptors(
        composition and Composition(composition),
        echogenicity and Echogenicity(echogenicity),
        shape and Shape(shape),
        margin and Margin(margin),
        None if foci is None else frozenset(map(Focus, foci)),
    )


@cache
def list_acr_totals(words):
    if None in words:
        index = words.index(None)
        options = set(CATEGORIES[index]) - {"anechoic"}
        return set().union(
            *(list_acr_totals((*words[:index], word, *words[index + 1 :])) for word in options)
        )
    if words[0] in ("cystic", "spongiform"):
        return {0}
    return {sum(category[word] for category, word in zip(CATEGORIES, words, strict=True))}


@cache
def list_eu_classes(words):
    for index, word in enumerate(words):
        if word in (None, UNKNOWN, "round", "anechoic"):
            options = set(CATEGORIES[index]) - {UNKNOWN, "round", "anechoic"}
            return set().union(*(list_eu_classes((*words[:index], w, *words[index + 1 :])) for w in options))
    composition, echogenicity, shape, margin, foci = words
    if composition in ("cystic", "spongiform"):
        return {2}
    if SHAPES[shape] or MARGINS[margin] or "punctate" in foci or echogenicity == "very hypoechoic":
        return {5}
    return {4 if echogenicity == "hypoechoic" else 3}


def get_expected_action(actions, levels, size):
    letters = {actions[level][i] for level in levels for i in range(12) if size in (None, SIZES[i])}
    return ACTION_NAMES[letters.pop()] if len(letters) == 1 else "undetermined"


@pytest.mark.slow
@pytest.mark.parametrize("system", ["acr", "eu"])
def test_every_combination_of_given_and_missing_descriptors(system):
    all_words = list(product(*([*category, None] for category in CATEGORIES)))
    assert len(all_words) == 6 * 7 * 4 * 7 * 17
    for index, words in enumerate(all_words):
        size, descriptors = (*SIZES, None)[index % 13], build_descriptors(*words)
        totals = list_acr_totals(words) if system == "acr" else set()
        if totals == {1}:
            with pytest.raises(InputError, match="1 point"):
                assess_nodule(descriptors, size)
            continue
        levels = {LEVEL_BY_TOTAL[total] for total in totals} or list_eu_classes(words)
        result = assess_nodule(descriptors, size, system)
        assert (result.points_min, result.points_max) == (
            min(totals, default=None),
            max(totals, default=None),
        )
        assert (result.level_min, result.level_max) == (min(levels), max(levels)), words
        actions = ACR_ACTIONS if system == "acr" else EU_ACTIONS
        assert result.recommendation == get_expected_action(actions, levels, size), (words, size)


@pytest.mark.parametrize(("system", "actions"), [("acr", ACR_ACTIONS), ("eu", EU_ACTIONS)])
def test_every_size_threshold_for_every_set_of_levels(system, actions):
    for count, size in product(range(1, 6), (*SIZES, None)):
        for levels in combinations(actions, count):
            assert recommend_management(levels, size, system) == get_expected_action(actions, levels, size)


def test_a_measured_size_is_not_moved_across_a_threshold_by_floating_point_error():
    assert recommend_management([4], math.nextafter(15, 0)) == "fna"
    assert recommend_management([4], math.nextafter(15, 16), "eu") == "none"
    assert recommend_management([4], math.nan) == "undetermined"


def test_a_blank_differs_from_cannot_be_determined():
    blank, unknown = (
        assess_nodule(build_descriptors("solid", echogenicity, "wider than tall", "smooth", ()), 20)
        for echogenicity in (None, UNKNOWN)
    )
    assert list(blank.to_columns().values()) == [3, 5, "TR3", "TR4", "undetermined"]
    assert list(unknown.to_columns().values()) == [3, 3, "TR3", "TR3", "follow_up"]


@pytest.mark.parametrize(
    ("words", "warning_count"),
    [
        (("cystic",), 0),
        (("cystic", "anechoic", "wider than tall", "smooth", ("comet tail",)), 0),
        (("cystic", None, "taller than wide"), 1),
        (("cystic", "hypoechoic"), 1),
        (("spongiform", "hypoechoic"), 0),
        (("solid", "anechoic"), 1),
    ],
)
def test_inconsistent_descriptors_give_a_warning(words, warning_count):
    assert len(assess_nodule(build_descriptors(*words), 10).warnings) == warning_count
