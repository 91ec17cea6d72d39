import re

import pandas as pd
import pytest

from rcaf_monai.errors import InputError
from rcaf_monai.tirads import words
from rcaf_monai.tirads.descriptors import Composition, Echogenicity, Focus, Margin, Shape
from rcaf_monai.tirads.sizes import parse_axes, validate_size_unit

PARSERS = {
    Composition: words.parse_composition,
    Echogenicity: words.parse_echogenicity,
    Shape: words.parse_shape,
    Margin: words.parse_margin,
}
SYNONYMS = [
    (Composition.CYSTIC, "Cystic or almost completely cystic|pure cyst"),
    (Composition.MIXED, "Mixed cystic and solid|predominantly solid|predominantly cystic|solid-cystic"),
    (Composition.SOLID, "dense|Solid or almost completely solid (2 points)"),
    (Composition.INDETERMINATE, "indeterminate|Cannot be determined due to calcification"),
    (Echogenicity.HYPERECHOIC, "hyperechogenicity|Hyperechoic or isoechoic|hyper/iso"),
    (Echogenicity.HYPOECHOIC, "hypo-echoic|mildly hypoechoic|hypoechogenicity"),
    (Echogenicity.VERY_HYPOECHOIC, "marked hypoechogenicity|Markedly hypoechoic"),
    (Shape.WIDER_THAN_TALL, "oval|parallel|not taller than wide|wide > tall"),
    (Shape.TALLER_THAN_WIDE, "Taller|not parallel|taller>wide"),
    (Margin.SMOOTH, "well defined|well defined smooth|circumscribed|smooth margins"),
    (Margin.ILL_DEFINED, "ill- defined|not circumscribed - indistinct"),
    (Margin.LOBULATED, "microlobulated|macrolobulated|Lobulated or irregular|well-defined, lobulated"),
    (Margin.IRREGULAR, "spiculated|not circumscribed - angular&indistinct"),
    (Margin.EXTRATHYROIDAL_EXTENSION, "Extra-thyroidal extension|irregular + ETE"),
]


@pytest.mark.parametrize("value_type", PARSERS)
def test_documented_words_are_read_with_any_case_and_separator(value_type):
    for value in value_type:
        for separator in " ", "-", "_", "", "–":
            text = re.sub("[ -]", separator, value.value).title()
            assert PARSERS[value_type]("column", text) is value


@pytest.mark.parametrize(("value", "texts"), SYNONYMS)
def test_synonyms(value, texts):
    assert {PARSERS[type(value)]("column", text) for text in texts.split("|")} == {value}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("None", set()),
        ("non", set()),
        ("no calcifications", set()),
        ("None or large comet-tail artifacts", {Focus.COMET_TAIL}),
        ("Peripheral (rim) calcifications", {Focus.PERIPHERAL}),
        ("punctate + microcalcifications", {Focus.PUNCTATE}),
        ("micro and macrocalcifications", {Focus.PUNCTATE, Focus.MACROCALCIFICATION}),
        ("comet tail+macrocalcification; peripheral, Punctate echogenic foci", set(Focus)),
    ],
)
def test_foci(text, expected):
    assert words.parse_foci("foci", text) == expected


@pytest.mark.parametrize(
    ("parse", "texts"),
    [
        (words.parse_composition, "solid or cystic|solid?|not solid|2|complex|none"),
        (words.parse_echogenicity, "heterogeneous|iso/hypoechoic|iso-hypoechoic|complex cystic/solid"),
        (words.parse_shape, "irregular|yes|taller < wide|cannot be determined"),
        (words.parse_margin, "not circumscribed|smooth or irregular|no extrathyroidal extension|halo"),
        (
            words.parse_foci,
            "in a mass|yes|+|none+punctate|micro or macro|micro/macro|punctate -|punctate (-)",
        ),
        (parse_axes, "<5|10-12|12,8,9|0|-3|12 x 8 x 9 x 4|12 x|1.2|30 cm|12 ml|1 cm x 8 x 9 mm|nan mm"),
    ],
)
def test_ambiguous_text_is_refused_with_its_value(parse, texts):
    for text in texts.split("|"):
        with pytest.raises(InputError, match=re.escape(f"column_mm is {text!r}")):
            parse("column_mm", text)


def test_missing_values_exclude_findings():
    assert all(map(words.is_missing, ["", "N/A", "-", "?", "Unknown", "not recorded"]))
    assert not any(map(words.is_missing, ["none", "no", "cannot be determined", "0"]))


@pytest.mark.parametrize(
    ("title", "text", "expected"),
    [
        ("diameter_mm", "12,5", (12.5,)),
        ("diameter_mm", "1.25E+01", (12.5,)),
        ("diameter_mm", "1.5 CM", (15,)),
        ("diameter_mm", "1.5mm", (1.5,)),
        ("diameter_mm", "8 x 12 X 9", (8, 12, 9)),
        ("diameter_mm", "1,2×0,8×.9 cm", (12, 8, 9)),
        ("diameter_mm", "1.1 cm * 8 mm", (11, 8)),
        ("Size (cm)", "2.3", (23,)),
        ("Size (cm)", "23 mm", (23,)),
        ("size", "23 mm", (23,)),
    ],
)
def test_sizes_are_converted_to_mm(title, text, expected):
    assert parse_axes(title, text) == expected


def test_a_unit_is_never_guessed():
    with pytest.raises(InputError, match="without a unit"):
        parse_axes("size", "12")
    with pytest.raises(InputError, match="unlikely to be in cm"):
        parse_axes("size_cm", "12")
    texts = ["2.1", "2.5", "3.4", "4.0", ""]
    with pytest.raises(InputError, match=r"median of diameter_mm is 2\.95"):
        validate_size_unit("diameter_mm", texts)
    validate_size_unit("diameter_cm", texts)
    validate_size_unit("diameter_mm", [*texts, "8", "12", "15", "22"])


def test_every_margin_of_the_breast_sheet_is_read(real_data):
    margins = pd.read_csv(real_data / "breast/manifest.csv")["margin"]
    assert {words.parse_margin("margin", text) for text in margins} == {
        Margin.SMOOTH,
        Margin.ILL_DEFINED,
        Margin.LOBULATED,
        Margin.IRREGULAR,
    }
