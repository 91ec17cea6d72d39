import csv
from importlib.resources import files

import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes

from rcaf_monai import read_frames
from rcaf_monai.data.sources.dicom import get_rejection_reason
from rcaf_monai.imaging.anatomy import (
    THYROID_BODY_PARTS,
    find_body_part_terms,
    find_rejected_terms,
    read_body_part,
)
from tests.data.samples import build_dicom, make_speckle, save_dicom

ANNEX_L = list(csv.DictReader((files("rcaf_monai.imaging") / "body_parts.csv").read_text().splitlines()))


def build_code_sequence(value, meaning="", scheme="SCT"):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return [item]


def build_image_type(preset):
    return ["ORIGINAL", "PRIMARY", preset]


@pytest.mark.parametrize("column", ["term", "snomed_code", "meaning"])
def test_only_thyroid_and_neck_entries_of_annex_l_are_accepted(column):
    accepted = set()
    for row in ANNEX_L:
        header = Dataset()
        if column == "term":
            header.BodyPartExamined = row["term"]
        elif column == "snomed_code":
            header.AnatomicRegionSequence = build_code_sequence(row["snomed_code"])
        else:
            header.AnatomicRegionSequence = build_code_sequence("1", row["meaning"], "99LOCAL")
        if not find_rejected_terms(read_body_part(header), THYROID_BODY_PARTS):
            accepted.add(row["term"])
    assert len(ANNEX_L) == 317
    assert accepted == {"THYROID", "NECK", "HEADNECK"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ()),
        ("SMALLPARTS", ()),
        ("SMALL PARTS", ()),
        ("LT THYROID", ()),
        ("THYROID_GLAND", ()),
        ("HEAD AND NECK", ()),
        ("NECK SOFT TISSUE", ()),
        ("THYROID CAROTID", ()),
        ("LEFT BREAST", ("BREAST",)),
        ("RTBREAST", ("BREAST",)),
        ("KIDNEYS", ("KIDNEY",)),
        ("LOWER LIMB", ("LOWERLIMB",)),
        ("NECK CAROTID", ("CAROTID",)),
        ("PARATHYROID", ("PARATHYROID",)),
    ],
)
def test_free_text_is_matched_by_whole_term(text, expected):
    assert find_rejected_terms(text, THYROID_BODY_PARTS) == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"AnatomicRegionSequence": build_code_sequence(codes.SCT.Breast.value)}, "BREAST"),
        ({"AnatomicRegionSequence": build_code_sequence("T-04000", scheme="SRT")}, "BREAST"),
        ({"AnatomicRegionSequence": build_code_sequence("1", "Left lobe of thyroid gland")}, None),
        ({"BodyPartExamined": "NECK", "AnatomicRegionSequence": build_code_sequence("32062004")}, "CCA"),
        (
            {"BodyPartExamined": "THYROID", "AnatomicRegionSequence": build_code_sequence("76752008")},
            "BREAST",
        ),
        ({"BodyPartExamined": "THYROID", "AnatomicRegionSequence": build_code_sequence("45048000")}, None),
        ({"ImageType": build_image_type("ABDOMINAL")}, "ABDOMEN"),
        ({"ImageType": build_image_type("FETAL HEART")}, "FETUS"),
        ({"ImageType": build_image_type("SMALL PARTS")}, None),
        ({"ImageType": build_image_type("US BIOPSY")}, None),
        ({"BodyPartExamined": "NECK", "ImageType": build_image_type("VASCULAR")}, "VASCULAR"),
        ({"BodyPartExamined": "THYROID", "ImageType": build_image_type("ABDOMINAL")}, None),
    ],
)
def test_header_is_refused_unless_bundle_was_trained_on_its_terms(tmp_path, tags, expected):
    (frame,) = read_frames(save_dicom(tmp_path / "a", build_dicom(make_speckle(0), **tags)))
    reason = f"its body part is {expected}, not thyroid or neck" if expected else ""
    assert get_rejection_reason("US", frame.body_part) == reason
    stored_terms = [*THYROID_BODY_PARTS, *find_body_part_terms(frame.body_part)]
    assert get_rejection_reason("US", frame.body_part, stored_terms) == ""


@pytest.mark.parametrize("term", ["ARM", "LEG", "FETUS", "BREAST", "ABDOMENPELVIS"])
def test_terms_stored_in_format_1_bundles_are_accepted_by_them(term):
    assert find_rejected_terms(term, THYROID_BODY_PARTS) == (term,)
    assert find_rejected_terms(f"LEFT {term}", [*THYROID_BODY_PARTS, term]) == ()


def test_terms_contain_no_free_text():
    assert find_body_part_terms("DOE JANE BREAST 1970; LIVER") == ("BREAST", "LIVER")
