import json
from collections import Counter

import numpy as np
import pytest

from rcaf_monai import InputError
from rcaf_monai.data.inputs import open_inputs
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources.manifest import write_manifest
from tests.data.samples import make_nodule_mask, make_speckle, save_image

MASK = make_nodule_mask() * np.uint8(255)


def summarize_exams(cohort):
    return [(exam.patient_id, exam.label, exam.split, len(exam.samples)) for exam in cohort.exams]


def test_thyroidxl_gives_patient_labels_splits_and_descriptors(tmp_path):
    frames = ["train/01_A_0", "train/01_A_1", "train/02_B_0", "train/03_C_0", "test/04_D_0", "test/05_E_0"]
    for seed, frame in enumerate(frames):
        save_image(tmp_path / f"{frame.replace('/', '/images/')}.png", make_speckle(seed))
        save_image(tmp_path / f"{frame.replace('/', '/masks/')}.png", MASK * (seed != 1))
    records = {
        f"0{n}": {"age": age, "gender": 2, "conclusion": n, "nodule_1": {"TIRADS": 4, "Histopathology": None}}
        for n, age in enumerate((60, 1964, 35, None), 1)
    }
    (tmp_path / "stats").mkdir()
    (tmp_path / "stats" / "id2info_eng.json").write_text(json.dumps(records))

    cohort = open_cohort(tmp_path, columns=["age", "sex", "TI-RADS", "verification"])
    assert summarize_exams(cohort) == [
        ("01", 1, "development", 1),
        ("02", 1, "development", 1),
        ("03", 0, "development", 1),
        ("04", 0, "test", 1),
    ]
    assert [list(exam.samples[0].columns.values()) for exam in cohort.exams[:2]] == [
        ["60", "F", "4", "histology"],
        ["", "F", "4", "cytology"],
    ]
    assert [exclusion.item for exclusion in cohort.excluded] == [
        "patient 05",
        "train/images/01_A_1.png of patient 01",
    ]
    with pytest.raises(InputError, match="no site column"):
        open_cohort(tmp_path, columns=["site"])


def test_tn3k_gives_one_exam_per_image(tmp_path):
    for seed, name in enumerate(["trainval-{}/0000.jpg", "trainval-{}/0001.jpg", "test-{}/0000.jpg"]):
        save_image(tmp_path / name.format("image"), make_speckle(seed))
        save_image(tmp_path / name.format("mask"), MASK)
    with pytest.raises(InputError, match="holds no diagnoses"):
        open_cohort(tmp_path)
    (tmp_path / "label4trainval.csv").write_text("0001.jpg,1\n0000.jpg,0\n")
    (tmp_path / "label4test.csv").write_text("0000.jpg,1\n")

    cohort = open_cohort(tmp_path)
    assert summarize_exams(cohort) == [
        ("trainval-0000", 0, "development", 1),
        ("trainval-0001", 1, "development", 1),
        ("test-0000", 1, "test", 1),
    ]
    assert cohort.per_image
    assert "figures are per image" in cohort.notes[0]


def test_tn5000_boxes_become_masks(tmp_path):
    box = "<bndbox><xmin>60</xmin><ymin>10</ymin><xmax>120</xmax><ymax>29</ymax></bndbox>"
    for directory in ("Annotations", "ImageSets/Main"):
        (tmp_path / directory).mkdir(parents=True)
    for number, seed in enumerate((0, 1, 2, 2)):
        save_image(tmp_path / "JPEGImages" / f"0{number}.jpg", make_speckle(seed))
        xml = f"<annotation><object><name>{min(number, 1)}</name>{box}</object></annotation>"
        (tmp_path / "Annotations" / f"0{number}.xml").write_text(xml)
    for split, names in {"train": "00\n02\n", "val": "01\n", "test": "03\n"}.items():
        (tmp_path / "ImageSets" / "Main" / f"{split}.txt").write_text(names)

    cohort = open_cohort(tmp_path)
    assert summarize_exams(cohort) == [
        ("00", 0, "development", 1),
        ("01", 1, "development", 1),
        ("03", 1, "test", 1),
    ]
    assert "copies the test frame JPEGImages/03.jpg" in cohort.excluded[0].reason
    assert "bounding boxes" in " ".join(cohort.notes)
    sample = cohort.exams[0].samples[0]
    mask = load_sample(sample).mask
    assert (sample.mask_source, mask.sum(), mask[10:30, 60:].all()) == ("box", 20 * 36, True)


def test_images_and_masks_pair_by_stem(tmp_path):
    save_image(tmp_path / "images" / "benign" / "a.jpg", make_speckle(0))
    save_image(tmp_path / "images" / "malignant" / "a.png", make_speckle(1))
    save_image(tmp_path / "masks" / "benign" / "a.png", MASK)
    save_image(tmp_path / "masks" / "spare.png", MASK)
    (tmp_path / "images" / "._a.png").write_bytes(b"left by macOS")
    with pytest.raises(InputError, match="malignant/a names 1 of the images and 0 of the masks"):
        open_cohort(tmp_path)
    save_image(tmp_path / "masks" / "malignant" / "a_mask.png", MASK)

    cohort = open_cohort(tmp_path)
    assert summarize_exams(cohort) == [("benign/a", 0, None, 1), ("malignant/a", 1, None, 1)]
    assert [exclusion.item for exclusion in cohort.excluded] == ["masks/spare"]


def make_second_mask():
    mask = np.zeros_like(MASK)
    mask[48:66, 66:88] = 255
    return mask


@pytest.mark.parametrize("names", [("a_mask", "a_mask_1"), ("a", "a-mask2"), ("a_seg_1", "a_seg_2")])
def test_further_mask_files_are_read_as_a_union(tmp_path, names):
    save_image(tmp_path / "images/benign/a.png", make_speckle(0))
    for name, mask in zip(names, (MASK, make_second_mask()), strict=True):
        save_image(tmp_path / f"masks/benign/{name}.png", mask)
    cohort = open_cohort(tmp_path)
    assert not cohort.excluded
    assert np.array_equal(load_sample(cohort.exams[0].samples[0]).mask, (MASK | make_second_mask()) > 0)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a", "1 of the images and 2 of the masks"),
        ("a_2", "another mask of a"),
        ("a_mask copy", "another mask of a"),
    ],
)
def test_an_ambiguous_second_mask_file_is_refused(tmp_path, name, message):
    save_image(tmp_path / "images/a.png", make_speckle(0))
    save_image(tmp_path / "masks/a_mask.png", MASK)
    save_image(tmp_path / f"masks/{name}.png", make_second_mask())
    with pytest.raises(InputError, match=message):
        open_cohort(tmp_path, labels=False)


def test_busi_masks_pair_with_their_images_and_round_trip(tmp_path):
    root = tmp_path / "busi"
    stems = [f"{name}/{name} (1)" for name in ("benign", "malignant", "normal")]
    for seed, stem in enumerate(stems):
        save_image(root / f"{stem}.png", make_speckle(seed))
        save_image(root / f"{stem}_mask.png", MASK * (seed < 2))
    save_image(root / f"{stems[0]}_mask_1.png", make_second_mask())

    cohort = open_cohort(root)
    assert summarize_exams(cohort) == [(stems[0], 0, None, 1), (stems[1], 1, None, 1)]
    assert [exam.patient_id for exam in open_inputs(root, masks=False).exams] == stems
    assert open_cohort(root, labels=False, nodule_free=True).exams[2].samples[0].mask == ()

    write_manifest(cohort, tmp_path / "run/manifest.csv")
    restored = open_cohort(tmp_path / "run")
    assert summarize_exams(restored) == summarize_exams(cohort)
    assert (restored.per_image, restored.public_label_kind) == (True, "as given by the directory names")
    assert np.array_equal(load_sample(restored.exams[0].samples[0]).mask, (MASK | make_second_mask()) > 0)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("train", "val", "test"), {"train": "development", "val": "development", "test": "test"}),
        (("train", "val"), {"train": "development", "val": "test"}),
        (("train",), {"train": None}),
    ],
)
def test_directory_names_give_the_split(tmp_path, names, expected):
    for seed, name in enumerate(names):
        save_image(tmp_path / f"images/{name}/benign/a.png", make_speckle(seed))
        save_image(tmp_path / f"masks/{name}/benign/a.png", MASK)
    assert {exam.patient_id.split("/")[0]: exam.split for exam in open_cohort(tmp_path).exams} == expected


def test_ddti_excludes_arrows_and_truncated_contours(tmp_path):
    def build_region(kind, *points):
        return {"regionType": kind, "points": [{"x": x, "y": y} for x, y in points]}

    square = build_region("freehand", (20, 10), (39, 10), (39, 29), (20, 29))
    others = [
        build_region("arrow", (1, 1), (60, 1), (60, 60)),
        build_region("freehand", (0, 60), (50, 60), (50, 394)),
    ]
    svg = json.dumps([square, *others])
    for case, score in enumerate(("3", "4a", "")):
        marks = (
            f"<mark><image>2</image><svg>{svg[:50]}</svg></mark><mark><image>1</image><svg>{svg}</svg></mark>"
        )
        (tmp_path / f"{case}.xml").write_text(
            f"<case><age>4{case}</age><tirads>{score}</tirads>{marks}</case>"
        )
        for frame in (1, 2):
            save_image(tmp_path / f"{case}_{frame}.jpg", make_speckle(10 * case + frame))

    cohort = open_cohort(tmp_path, columns=["age"])
    assert summarize_exams(cohort) == [("0", 0, None, 1), ("1", 1, None, 1)]
    assert cohort.exams[1].samples[0].columns.items() >= {"age": "41", "tirads": "4a"}.items()
    assert cohort.exams[1].samples[0].columns["sex"] == ""
    assert load_sample(cohort.exams[0].samples[0]).mask.sum() == 400
    assert "not pathology" in cohort.label_kind
    assert summarize_exams(open_cohort(tmp_path, labels=False, masks=False))[2] == ("2", None, None, 2)


@pytest.mark.slow
@pytest.mark.extended
def test_real_ddti_counts_and_duplicate_groups(real_data):
    cohort = open_cohort(real_data / "ddti", labels=False)
    assert Counter(exam.label for exam in cohort.exams) == {0: 42, 1: 180, None: 63}
    assert Counter(exclusion.kind for exclusion in cohort.excluded) == {"frame": 12, "patient": 8}
    grouped = {exam.patient_id: exam.group for exam in cohort.exams if exam.group != exam.patient_id}
    assert grouped == dict.fromkeys(("233", "323", "326", "349"), "150") | {"396": "353"}
    assert len(cohort.notes) == 1  # no mask is cut by its scan area


def test_an_unknown_directory_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"is not a manifest, .* or a known layout"):
        open_cohort(tmp_path)


def test_busbra_groups_views_by_case_and_gives_descriptors(tmp_path):
    rows = {
        "0001-l": "1,invasive ductal carcinoma,malignant,4,Scanner A @10-14MHz",
        "0001-r": "1,invasive ductal carcinoma,malignant,4,Scanner A @10-14MHz",
        "0002-s": "2,cyst,benign,2,Scanner B",
        "0003-s": "3,fibroadenoma,benign,3,Scanner B",
    }
    lines = ["ID,Case,Histology,Pathology,BIRADS,Device,BBOX"]
    for seed, (name, cells) in enumerate(rows.items()):
        save_image(tmp_path / f"Images/bus_{name}.png", make_speckle(seed))
        save_image(tmp_path / f"Masks/mask_{name}.png", MASK > 0)
        lines.append(f'bus_{name},{cells},"[20,10,42,30]"')
    (tmp_path / "bus_data.csv").write_text("\n".join(lines))
    (tmp_path / "Masks/mask_0003-s.png").unlink()
    cohort = open_cohort(tmp_path, columns=("histology", "BI-RADS", "scanner"))
    assert summarize_exams(cohort) == [("1", 1, None, 2), ("2", 0, None, 1)]
    assert (cohort.name, cohort.label_kind, cohort.per_image) == ("BUS-BRA", "biopsy", False)
    (sample,) = cohort.exams[1].samples
    assert sample.columns == {"histology": "cyst", "BI-RADS": "2", "scanner": "Scanner B"}
    assert np.array_equal(load_sample(sample).mask, MASK > 0)
    (tmp_path / "bus_data.csv").write_text("\n".join([*lines, "bus_0002-r,2,cyst,malignant,2,Scanner B,"]))
    with pytest.raises(InputError, match="row 6: case 2 is both benign and malignant"):
        open_cohort(tmp_path)
