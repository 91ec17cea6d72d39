"""The body part of a DICOM image, as the BodyPartExamined terms of PS3.16 Annex L.

`body_parts.csv` holds each term of Table L-1 with its SNOMED CT code and code meaning.
"""

import csv
import re
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydicom import Dataset

THYROID_BODY_PARTS = ("THYROID", "NECK")
_SEPARATOR = "; "
"""Separates, in `Frame.body_part`, the values of different attributes."""
_SYNONYMS = {
    "NECK": ("HEADNECK", "HEADANDNECK", "NECKHEAD"),
    "ARM": (),
    "LEG": (),
    "TESTIS": ("TESTES", "TESTICLE"),
    # The defined terms of ImageType value 3 (PS3.3 C.8.5.6.1.1) that imply a region, and vendors' variants.
    "ABDOMEN": ("ABDOMINAL",),
    "BRAIN": ("NEONATALHEAD", "TRANSCRANIAL"),
    "ENDOCAVITARY": (),
    "ENDOVASCULAR": ("INTRAVASCULAR",),
    "EYE": ("OPHTHALMIC",),
    "FETUS": ("OBSTETRICAL", "OBSTETRIC", "OB", "FETALHEART"),
    "HEART": ("EPICARDIAL", "INTRACARDIAC", "TRANSESOPHAGEAL", "TRANSTHORACIC", "CARDIAC", "CARDIOLOGY",
              "TEE"),
    "MUSCULOSKELETAL": ("MSK",),
    "PELVIS": ("PELVIC", "GYNECOLOGY", "GYN"),
    "RETROPERITONEUM": ("RETROPERITONEAL",),
    "SCROTUM": ("SCROTAL",),
    "VASCULAR": (),
}  # fmt: skip
"""Further spellings of each term. A key that Annex L lacks is a term too."""
_AFFIXES = re.compile("^(LEFT|RIGHT|LT|RT|BILAT|US)|(LEFT|RIGHT|LT|RT|S)$")
_MAX_WORDS_PER_TERM = 7


def read_body_part(header: "Dataset") -> str:
    """Return the value of `Frame.body_part`: each statement of the body part in a header, in upper case.

    These are BodyPartExamined, AnatomicRegionSequence and ImageType value 3. The last reflects the scanner's
    preset, so it is used only if the others name nothing more specific than the neck.

    Args:
        header: the attributes of a DICOM image.
    """
    statements = [
        str(header.get("BodyPartExamined") or "").strip().upper(),
        ", ".join(_describe_code(item) for item in header.get("AnatomicRegionSequence") or ()),
    ]
    if set(find_body_part_terms(_SEPARATOR.join(statements))) <= {"NECK"}:
        preset = header.ImageType[2] if "ImageType" in header and header["ImageType"].VM > 2 else ""
        if find_body_part_terms(preset):
            statements.append(preset.upper())
    return _SEPARATOR.join(dict.fromkeys(filter(None, statements)))


def find_body_part_terms(body_part: str) -> tuple[str, ...]:
    """Return the standard terms that a body part names. They are never free text, so a bundle may hold them.

    Whole words are matched, longest phrase first. A site's own word, such as SMALLPARTS, gives no term.

    Args:
        body_part: as `Frame.body_part`.
    """
    return tuple(dict.fromkeys(term for text in body_part.split(_SEPARATOR) for term in _match_terms(text)))


def find_rejected_terms(body_part: str, accepted_terms: Collection[str]) -> tuple[str, ...]:
    """Return the terms of the first statement in `body_part` that names none of `accepted_terms`, if any.

    Args:
        body_part: as `Frame.body_part`.
        accepted_terms: standard terms, in any letter case.
    """
    accepted = {term.upper() for term in accepted_terms}
    for statement in body_part.split(_SEPARATOR):
        terms = find_body_part_terms(statement)
        terms = tuple(term for term in terms if term != "NECK") or terms  # NECK CAROTID is the carotid
        if terms and accepted.isdisjoint(terms):
            return terms
    return ()


def _match_terms(text: str) -> list[str]:
    words, terms, term_by_phrase = re.findall("[A-Z0-9]+", text.upper()), [], _build_phrase_index()
    while words:
        for word_count in range(min(len(words), _MAX_WORDS_PER_TERM), 0, -1):
            phrase = "".join(words[:word_count]).rstrip("0123456789")
            if term := term_by_phrase.get(phrase) or term_by_phrase.get(_AFFIXES.sub("", phrase)):
                terms.append(term)
                break
        del words[:word_count]
    return terms


def _describe_code(item: "Dataset") -> str:
    """The Annex L term of a coded region or, for any other code, its CodeMeaning."""
    from pydicom.sr.coding import Code  # its equality maps retired SRT codes to SCT

    code = Code(str(item.get("CodeValue") or ""), str(item.get("CodingSchemeDesignator") or ""), "")
    terms = (row["term"] for row in _read_annex_table() if code == Code(row["snomed_code"], "SCT", ""))
    return next(terms, str(item.get("CodeMeaning") or "").strip().upper())


@cache
def _read_annex_table() -> list[dict[str, str]]:
    table = files("rcaf_monai.imaging").joinpath("body_parts.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(table.splitlines()))


@cache
def _build_phrase_index() -> dict[str, str]:
    """The term for each code meaning, term and synonym, written without spaces or punctuation."""
    rows = _read_annex_table()
    meanings = {re.sub("[^A-Z0-9]", "", row["meaning"].upper()): row["term"] for row in rows}
    synonyms = {phrase: term for term, phrases in _SYNONYMS.items() for phrase in (term, *phrases)}
    return meanings | {row["term"]: row["term"] for row in rows} | synonyms
