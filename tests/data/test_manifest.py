from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rcaf_monai import InputError
from rcaf_monai.data.cohort import Cohort, Exam, LabelKind, Sample
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources.manifest import read_manifest, write_manifest
from rcaf_monai.imaging.frame import MaskFiles
from tests.data.samples import make_nodule_mask, save_image, write_cohort

CLEAN = """patient_id,image,mask,label,spacing_mm,split,name
007,images/0.png,mask.png,benign,0.075,train,Ann
007,images/1.png,mask.png,benign,0.075,train,Ann
7,images/2.png,mask.png,malignant,0.1,test,Zoë
"""
HEADER, *LINES = CLEAN.splitlines()
UNLABELED = DataRequirements(labels=False, masks=False)
EXPECTED = [
    ("007", 0, "development", "0.png", (0.075, 0.075), {}),
    ("007", 0, "development", "1.png", (0.075, 0.075), {}),
    ("7", 1, "test", "2.png", (0.1, 0.1), {}),
]
SAVED_AS = {
    "clean": CLEAN,
    "European Excel": "\ufeff" + CLEAN.replace(",", ";").replace(";0.", ";0,").replace("\n", "\r\n"),
    "quoted decimal commas": CLEAN.replace("0.075", '"0,075"'),
    "tabs": CLEAN.replace(",", "\t"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "capitals": CLEAN.upper(),
    "headings": CLEAN.replace(HEADER, "Patient ID,Image,Mask,Label,Spacing (mm),Split,Name"),
    "spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \n"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "title": "Thyroid study; 2024, image list\n\n" + CLEAN,
    "repeated header": "\n".join([HEADER, LINES[0], HEADER, *LINES[1:]]),
    "Windows paths": CLEAN.replace("images/", ".\\images\\"),
    "numbers": CLEAN.replace("benign", "0.0").replace("malignant", "1").replace("0.075", "7.5E-2 mm"),
    "given once": CLEAN.replace("1.png,mask.png,benign,0.075,train", "1.png,mask.png,,0.075,"),
    "header aliases": CLEAN.replace(
        HEADER, "subject_id,image_path,mask_path,diagnosis,pixel_spacing,set,name"
    ),
    "centimetres": CLEAN.replace("spacing_mm", "Pixel size (cm)")
    .replace("0.075", "0.0075")
    .replace("0.1", "0.01"),
    "validation rows": CLEAN.replace("train", "val", 1),
    **{
        f"labels {benign}/{malignant}": CLEAN.replace("benign", benign).replace("malignant", malignant)
        for benign, malignant in [("B", "M"), ("no", "yes"), ("FALSE", "TRUE"), ("Negative", "Positive")]
    },
    "a note of two lines": CLEAN.replace("Zoë", '"Zoë,\nmoved away"'),
}


def read_rows(path):
    return [
        (exam.patient_id, exam.label, exam.split, sample.image.name, sample.spacing, sample.columns)
        for exam in open_cohort(path).exams
        for sample in exam.samples
    ]


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_csv_dialects_give_the_same_rows(tmp_path, text):
    assert read_rows(write_cohort(tmp_path, text)) == EXPECTED


def test_windows_paths_resolve_through_the_manifest_directory(tmp_path):
    assert (
        read_rows(write_cohort(tmp_path / "study", CLEAN.replace("images/", "D:\\Study\\images\\")))
        == EXPECTED
    )


def write_workbook(path, sheet_count=1):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for _ in range(sheet_count):
        sheet = book.create_sheet()
        sheet.append(["Our cohort"])
        sheet.append([None, *HEADER.split(",")])
        sheet.append([None, 7, "images/0.png", "mask.png", 0, 0.075, "train"])
        sheet.append([None, None, "images/1.png", "mask.png", "Benign", "0,075", "train"])
        sheet.append([None, 7.0, "images/2.png", "mask.png", 1.0, 0.1, "test"])
        sheet["B3"].number_format = "000"
        sheet.merge_cells("B3:B4")
    book.save(path)
    return path


def test_xlsx_applies_merged_cells_and_zero_padding(tmp_path):
    write_cohort(tmp_path, "")
    write_workbook(tmp_path / "Manifest.xlsx")
    assert read_rows(tmp_path) == EXPECTED


def test_ambiguous_or_damaged_workbooks_are_refused(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", sheet_count=2)
    with pytest.raises(InputError, match="2 sheets"):
        open_cohort(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="not a readable workbook"):
        open_cohort(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("images/1.png", "images/9.png", r"cohort.csv row 3: .*9.png is missing"),
        ("images/1.png", "E:\\other\\1.png", "row 3: .* is not on this computer"),
        (
            "1.png,mask.png,benign",
            "1.png,mask.png,malignant",
            "row 3: patient 007 has two labels.*benign in row 2",
        ),
        ("\n7,", "\n007,", "row 4: patient 007 has rows in both splits"),
        ("malignant", "2", "row 4: label is '2'"),
        ("malignant", "", "row 4: label is blank"),
        ("2.png,mask.png", "2.png,", "row 4: mask is blank"),
        ("\n7,", "\n,", "row 4: patient_id is blank"),
        ("\n7,", "\n1.23457E+11,", "row 4: .* a spreadsheet wrote instead of the id"),
        ("\n7,", "\n007.0,", "row 4: patient_id is '007.0' here and '007' in another row"),
        ("test", "", "row 4: patient 7 has no split"),
        ("test", "external", "row 4: split is 'external'"),
        ("0.1", "0,1", "row 4: it has 8 cells but the header has 7"),
        ("0.1", "0.00006", "row 4: spacing_mm is '0.00006'"),
        ("0.1", "75", "row 4: spacing_mm is '75'"),
        ("0.1", "0.01 cm", "row 4: spacing_mm is '0.01 cm'"),
        ("spacing_mm", "spacing_row_mm", "row 2: the spacing columns are incomplete"),
        ("Ann", '"Ann', "row 2: a cell runs on"),
        ("name", "Label", "more than one label column"),
        ("label", "remark", "no label column"),
        ("patient_id", "id", "no patient_id column"),
        ("\n".join(LINES), "", "no rows"),
    ],
)
def test_errors_name_the_row_and_a_fix(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as raised:
        open_cohort(write_cohort(tmp_path, CLEAN.replace(old, new)))
    assert raised.value.fix


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("patient_id", ["é", "Zoë", "Müller", "São João", "Peña–1", "O’Neil", "µ°", "ÅØ"])
def test_each_encoding_gives_the_same_id(tmp_path, encoding, patient_id):
    path = tmp_path / "cohort.csv"
    path.write_bytes(f"patient_id\timage\r\n{patient_id}\ta.png\r\n".encode(encoding))
    assert read_manifest(path, UNLABELED).cohort.exams[0].patient_id == patient_id


@pytest.mark.parametrize("patient_id", ["Ã©", "张三", "Иванов", "a±≥→", "Zoë张"])
def test_valid_utf8_is_never_decoded_as_windows_1252(tmp_path, patient_id):
    path = tmp_path / "cohort.csv"
    path.write_bytes(f"patient_id,image\n{patient_id},a.png\n".encode())
    assert read_manifest(path, UNLABELED).cohort.exams[0].patient_id == patient_id


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"patient_id,image\n\x81,a.png", "not text in UTF-8"),
        ("a.csv", CLEAN.encode("utf-16-le"), "not text in UTF-8"),
        ("a.xls", b"\xd0\xcf\x11\xe0", r"in the \.xls format"),
    ],
    ids=["undefined byte", "UTF-16 without a BOM", "xls"],
)
def test_unsupported_encodings_and_formats_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_cohort(tmp_path / name)


def test_xlsx_formatting_in_the_last_cell_is_ignored(tmp_path):
    write_cohort(tmp_path, "")
    path = write_workbook(tmp_path / "cohort.xlsx")
    book = openpyxl.load_workbook(path)
    book.worksheets[1]["XFD1048576"].number_format = "0.00"
    book.worksheets[1].merged_cells.add("K10:XFC1048575")
    book.save(path)
    assert read_rows(path) == EXPECTED


@pytest.mark.parametrize(
    "placeholder", ["N/A", "nan", "-", "NULL", "None", "unknown", "?", "<NA>", "Anonymous"]
)
def test_placeholder_patient_ids_are_refused_and_never_pooled(tmp_path, placeholder):
    path = write_cohort(tmp_path, CLEAN.replace("007", placeholder))
    result = read_manifest(path, DataRequirements(predicting=True))
    assert [len(exam.samples) for exam in result.cohort.exams] == [1, 1, 1]
    assert [issue.error.cause for issue in result.errors] == [
        f"cohort.csv row {number}: patient_id is {placeholder!r}, "
        "a placeholder that would pool different patients."
        for number in (2, 3)
    ]


def test_a_study_uid_identifies_an_anonymous_exam_for_prediction_only(tmp_path):
    path = write_cohort(
        tmp_path, "patient_id,exam_id,image\nanon,1.2.3,a.png\nanon,1.2.4,b.png", frame_count=0
    )
    assert not read_manifest(path, replace(UNLABELED, predicting=True)).errors
    assert len(read_manifest(path, UNLABELED).errors) == 2


@pytest.mark.parametrize(
    ("label", "text", "expected"),
    [
        (1, "ptc", "PTC"),
        (1, "Papillary thyroid carcinoma", "PTC"),
        (1, "follicular", "FTC"),
        (0, "follicular", "other"),
        (0, "follicular adenoma", "other"),
        (1, "Anaplastic", "anaplastic"),
        (1, "metastasis S24-1000 (Doe)", "other"),
        *[
            (1, text, None)
            for text in ("PCT", "PTC+MTC", "FVPTC", "papilary", "papillary carcinoma, tall cell", "2")
        ],
    ],
)
def test_subtypes_map_to_fixed_words_or_are_refused(tmp_path, label, text, expected):
    path = write_cohort(tmp_path, f"patient_id;image;label;subtype\n1;a.png;{label};{text}", frame_count=0)
    result = read_manifest(path, UNLABELED)
    assert (result.cohort.exams[0].subtype, len(result.errors)) == (expected or "", expected is None)


@pytest.mark.parametrize(
    ("label_kind", "expected"),
    [
        ("histology S24-1000 (Doe)", "as given in the manifest"),
        ("Histology", "histology"),
        ("cytology; Doe", "as given in the manifest; cytology"),
        (LabelKind.DDTI, LabelKind.DDTI),
    ],
)
def test_public_label_kind_has_no_free_text_after_a_round_trip(tmp_path, label_kind, expected):
    path = tmp_path / "manifest.csv"
    write_manifest(Cohort((Exam("1", (Sample(path),)),), "a", label_kind=label_kind), path)
    cohort = read_manifest(path, UNLABELED).cohort
    assert (cohort.label_kind, cohort.public_label_kind) == (label_kind, expected)


def test_likely_typos_produce_notes(tmp_path):
    notes = " ".join(open_cohort(write_cohort(tmp_path, CLEAN.replace("name", "sub_typ"))).notes)
    assert "'sub_typ' is ignored. If it is meant as subtype" in notes
    assert "differ only in letter case or zeros" in notes


def test_visits_and_lesions_are_exams_of_one_patient(tmp_path):
    rows = ["a,1,L,images/0.png,0", "a,1,R,images/0.png,1", "a,2,L,images/1.png,0"]
    text = "\n".join(["patient_id,exam_id,lesion_id,image,label", *rows])
    exams = open_cohort(write_cohort(tmp_path, text), masks=False).exams
    assert [(*exam.key, exam.label, exam.group) for exam in exams] == [
        ("a", "1", "L", 0, "a"),
        ("a", "1", "R", 1, "a"),
        ("a", "2", "L", 0, "a"),
    ]


def test_write_manifest_round_trips(tmp_path):
    write_cohort(tmp_path / "data", "")
    images, mask = sorted((tmp_path / "data" / "images").iterdir()), tmp_path / "data" / "mask.png"
    box = (((20, 10), (39, 10), (39, 39), (20, 39)),)
    samples = [
        Sample(images[0], 1, mask, "1", "predicted", mask.with_name("tissue.png"), (0.1, 0.25), "transverse"),
        Sample(images[1], mask=box, mask_source="box", spacing=(1 / 3, 1 / 3)),
        Sample(images[2], mask=()),
    ]
    mask.with_name("tissue.png").write_bytes(mask.read_bytes())
    samples = [
        replace(s, columns={"Site": text}) for s, text in zip(samples, ("@home", "a,b", ""), strict=True)
    ]
    exams = (
        Exam("=1+1", (samples[0],), "<b>", "../x", 1, "PTC", "development", 0),
        Exam("007", tuple(samples[1:]), label=0, split="test"),
    )
    path = tmp_path / "run" / "manifest.csv"
    write_manifest(Cohort(exams, "a", synthetic=True, label_kind="cytology", per_image=True), path)
    restored = open_cohort(path, columns=["Site"], nodule_free=True)

    assert path.read_text().splitlines()[1].startswith("'=1+1,")
    assert (restored.synthetic, restored.label_kind, restored.per_image) == (True, "cytology", True)
    assert [replace(e, samples=(), group="") for e in restored.exams] == [
        replace(e, samples=()) for e in exams
    ]
    for old, new in zip(samples, (s for exam in restored.exams for s in exam.samples), strict=True):
        assert old == replace(
            new, mask=old.mask, origin="", digest="", pixel_hash="", synthetic=False, has_spacing=False
        )
        assert np.array_equal(load_sample(old).mask, load_sample(new).mask)
        assert load_sample(new).frame.synthetic
    assert np.array_equal(load_sample(restored.exams[0].samples[0]).mask, make_nodule_mask())


def test_orientation_and_several_mask_files_round_trip(tmp_path):
    masks = [save_image(tmp_path / name, make_nodule_mask()) for name in ("a, b.png", "c.png", "d|e.png")]
    samples = (
        Sample(tmp_path / "a.nii", mask=MaskFiles(tuple(masks[:2])), orientation="rows_first"),
        Sample(tmp_path / "b.nii", mask=masks[2]),
    )
    write_manifest(Cohort((Exam("1", samples),), "a"), tmp_path / "manifest.csv")
    (exam,) = read_manifest(tmp_path / "manifest.csv", UNLABELED).cohort.exams
    assert tuple(replace(sample, origin="") for sample in exam.samples) == samples


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.text("'=+-@0aA,;\"|. é", min_size=1, max_size=5)
        .map(str.strip)
        .filter(lambda text: any(map(str.isalnum, text))),
        unique=True,
        min_size=1,
    )
)
@pytest.mark.slow
def test_arbitrary_ids_round_trip(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "ids.csv"
    write_manifest(Cohort(tuple(Exam(text, (Sample(path),)) for text in ids), "a"), path)
    assert [
        exam.patient_id for exam in read_manifest(path, DataRequirements(False, False)).cohort.exams
    ] == ids
