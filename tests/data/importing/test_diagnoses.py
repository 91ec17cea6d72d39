import pytest

from rcaf_monai.data.importing.diagnoses import parse_diagnosis, read_diagnosis_map
from rcaf_monai.errors import InputError
from tests.pacs_exports import write_rows

BENIGN = [
    "Benign",
    "BENIGN.",
    "colloid nodule",
    "Follicular adenoma",
    "Hürthle cell adenoma",
    "Multinodular goitre",
    "nodular hyperplasia",
    "Hashimoto's thyroiditis",
    "Bethesda II",
    "Benign follicular nodule (Bethesda category 2)",
    "Benign, consistent with a colloid nodule",
    "No evidence of malignancy",
    "Negative for malignant cells",
    "non-malignant",
    "Left lobe: adenomatoid nodule; no carcinoma identified",
]
MALIGNANT = {
    "Malignant": "",
    "Bethesda VI": "",
    "positive for malignancy": "",
    "PTC": "PTC",
    "Papillary thyroid carcinoma, classic type, 1.2 cm, pT1b": "PTC",
    "papillary microcarcinoma": "PTC",
    "Follicular variant of papillary carcinoma": "PTC",
    "PTC in a background of Hashimoto thyroiditis": "PTC",
    "Minimally invasive follicular carcinoma": "FTC",
    "Malignant - medullary thyroid cancer": "MTC",
    "Anaplastic carcinoma": "anaplastic",
    "Poorly differentiated thyroid carcinoma": "poorly differentiated",
    "Hurthle cell carcinoma": "oncocytic",
    "PTC and MTC": "",
}
INDETERMINATE = [
    *(f"Bethesda {category}" for category in ("I", "III", "IV", "V", "3", "category IV")),
    "NIFTP",
    "FT-UMP",
    "AUS/FLUS",
    "Thy3f",
    "Follicular neoplasm",
    "Suspicious for papillary carcinoma",
    "Papillary carcinoma (Bethesda V)",
    "Non-invasive encapsulated follicular variant of PTC",
    "Follicular tumour of uncertain malignant potential",
    "Non-diagnostic; no malignant cells seen",
    "Malignancy cannot be excluded",
    "probably benign",
    "adenoma vs carcinoma",
]
UNRECOGNISED = [
    "PTC?",
    "carcinoma (-)",
    "malignancy: -",
    "not benign",
    "malignant: no",
    "No evidence of papillary carcinoma",
    "history of PTC",
    "r/o carcinoma",
    "parathyroid adenoma",
    "follicular",
    "thyroid nodule",
    "Bethesda II-III",
    "Bethesda V-VI",
    "benign/malignant",
    "Multinodular goitre with papillary microcarcinoma",
    "Left: PTC; right: benign",
    "cyst fluid only",
]


@pytest.mark.parametrize("text", BENIGN)
def test_benign_text_gives_label_0(text):
    assert parse_diagnosis(text).label == 0


@pytest.mark.parametrize(("text", "subtype"), MALIGNANT.items())
def test_malignant_text_gives_label_1_and_its_subtype(text, subtype):
    diagnosis = parse_diagnosis(text)
    assert (diagnosis.label, diagnosis.subtype) == (1, subtype)


@pytest.mark.parametrize("text", INDETERMINATE)
def test_indeterminate_text_gives_no_label(text):
    diagnosis = parse_diagnosis(text)
    assert diagnosis.label is None and "indeterminate" in diagnosis.reason


@pytest.mark.parametrize("text", UNRECOGNISED)
def test_negated_mixed_or_unknown_text_gives_no_label(text):
    diagnosis = parse_diagnosis(text)
    assert diagnosis.label is None and repr(text) in diagnosis.reason


@pytest.mark.parametrize("prefix", ["no", "not", "without", "negative for", "no evidence of", "r/o", "?"])
def test_a_negated_or_hedged_malignant_phrase_is_never_malignant(prefix):
    assert all(parse_diagnosis(f"{prefix} {text}").label != 1 for text in MALIGNANT)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("NIFTP", "maybe")], "row 2: label is 'maybe'"),
        ([("NIFTP", "benign"), ("niftp", "malignant")], "row 3: 'niftp' has two labels"),
    ],
)
def test_invalid_diagnosis_map_is_refused(rows, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_diagnosis_map(write_rows(tmp_path / "map.csv", [("diagnosis", "label"), *rows]))
