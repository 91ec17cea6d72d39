from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from rcaf_monai import InputError, read_frames
from rcaf_monai.data.duplicates import LABEL_CONFLICT_REASON, hash_pixels, resolve_duplicates
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.opening import open_cohort, read_cohort_index
from rcaf_monai.data.validation import validate_files
from tests.data.samples import make_nodule_mask, make_speckle, save_image, write_cohort


def write_manifest(directory, columns, rows):
    """Write frames 0 to 3, a JPEG copy of frame 0, and a manifest of (patient, frame, *cells) rows."""
    save_image(directory / "images" / "copy.png", make_speckle(0), format="JPEG", quality=85)
    save_image(directory / "other_mask.png", make_nodule_mask()[::-1].copy())
    lines = [",".join(map(str, (patient, f"images/{frame}.png", *cells))) for patient, frame, *cells in rows]
    return write_cohort(directory, "\n".join([f"patient_id,image,{columns}", *lines]))


def open_unlabelled_cohort(directory, column, rows, **options):
    return open_cohort(write_manifest(directory, column, rows), labels=False, masks=False, **options)


def test_pixel_hash_depends_on_shape_and_pixels_and_not_on_file_format(tmp_path):
    pixels = make_speckle(0)
    assert hash_pixels(read_frames(save_image(tmp_path / "a.bmp", pixels))[0].pixels) == hash_pixels(pixels)
    assert len({hash_pixels(pixels), hash_pixels(pixels.reshape(96, 72)), hash_pixels(pixels ^ 1)}) == 3


def test_patients_linked_by_shared_frames_are_one_group(tmp_path):
    rows = [("d", 0, ""), ("b", "copy", ""), ("b", 1, ""), ("c", 1, ""), ("a", 2, "")]
    cohort = open_unlabelled_cohort(tmp_path, "split", rows)
    assert {exam.patient_id: exam.group for exam in cohort.exams} == {"d": "b", "b": "b", "c": "b", "a": "a"}
    assert "3 patients share" in cohort.notes[0]


def test_development_copy_of_a_test_frame_is_excluded(tmp_path):
    rows = [("a", "copy", "train"), ("a", 1, "train"), ("b", 0, "train"), ("t", 0, "test")]
    cohort = open_unlabelled_cohort(tmp_path, "split", rows)
    assert [(exam.patient_id, exam.group, [s.name for s in exam.samples]) for exam in cohort.exams] == [
        ("a", "a", ["images/1.png"]),
        ("t", "t", ["images/0.png"]),
    ]
    assert [(exclusion.item, exclusion.kind) for exclusion in cohort.excluded] == [
        ("images/copy.png of patient a", "frame"),
        ("images/0.png of patient b", "frame"),
        ("patient b", "patient"),
    ]


@pytest.mark.parametrize(
    "index", [np.s_[10:], np.s_[:-10], np.s_[6:-9, 12:-5], np.s_[:, ::-1], np.s_[10:, ::-1]]
)
def test_cropped_or_mirrored_copy_of_a_test_frame_is_excluded(tmp_path, index):
    pixels = make_speckle(9, (240, 320))
    save_image(tmp_path / "images" / "original.png", pixels)
    save_image(tmp_path / "images" / "altered.png", pixels[index].copy())
    rows = [("a", "altered", "train"), ("a", 1, "train"), ("t", "original", "test")]
    (exclusion,) = open_unlabelled_cohort(tmp_path, "split", rows).excluded
    assert (exclusion.item, exclusion.reason) == (
        "images/altered.png of patient a",
        "it copies the test frame images/original.png",
    )


def test_kept_copies_of_test_frames_are_counted(tmp_path):
    rows = [("a", "copy", "train"), ("t", 0, "test")]
    cohort = open_unlabelled_cohort(tmp_path, "split", rows, drop_test_copies=False)
    assert [(exam.group, len(exam.samples)) for exam in cohort.exams] == [("a", 1), ("t", 1)]
    assert not cohort.excluded
    assert cohort.notes[0].startswith("1 of the development frames copy a test frame and were kept")


def test_shared_frame_in_two_given_folds_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"patients a and b share a frame.* but are in folds 1 and 2"):
        open_unlabelled_cohort(tmp_path, "fold", [("a", 0, 1), ("b", "copy", 2)])


@pytest.mark.parametrize(
    ("first_lesion", "second_row"),
    [
        ("", ("b", 0, "mask.png", "")),
        ("", ("b", "copy", "other_mask.png", "")),
        ("1", ("b", 0, "other_mask.png", "2")),
        ("1", ("a", 0, "mask.png", "2")),
        ("1", ("a", "copy", "mask.png", "2")),
    ],
)
def test_image_with_both_labels_is_refused(tmp_path, first_lesion, second_row):
    rows = [("a", 0, "mask.png", first_lesion, "benign"), (*second_row, "malignant")]
    path = write_manifest(tmp_path, "mask,lesion_id,label", rows)
    with pytest.raises(
        InputError, match=r"row 2: images/0.png \(benign\) and .*row 3: .* \(malignant\) are the same"
    ):
        open_cohort(path)
    assert len(open_cohort(path, labels=False).exams) == 2


def test_two_lesions_on_one_image_may_have_different_labels(tmp_path):
    rows = [("a", 0, "mask.png", 1, "benign"), ("a", 0, "other_mask.png", 2, "malignant")]
    cohort = open_cohort(write_manifest(tmp_path, "mask,lesion_id,label", rows))
    assert [(exam.lesion_id, exam.label) for exam in cohort.exams] == [("1", 0), ("2", 1)]
    assert not cohort.excluded


def test_image_with_both_labels_in_a_public_set_is_excluded_and_listed(tmp_path):
    rows = [("a", 0, "mask.png", 0), ("a", 1, "mask.png", 0), ("b", "copy", "mask.png", 1)]
    requirements = DataRequirements()
    index = read_cohort_index(write_manifest(tmp_path, "mask,label", rows), requirements)
    result = resolve_duplicates(*validate_files(replace(index, public=True), requirements), requirements)
    assert not result.errors
    assert [[sample.name for sample in exam.samples] for exam in result.cohort.exams] == [
        ["images/1.png"],
        [],
    ]
    assert [(exclusion.item, exclusion.reason) for exclusion in result.cohort.excluded] == [
        ("images/0.png of patient a", LABEL_CONFLICT_REASON),
        ("images/copy.png of patient b", LABEL_CONFLICT_REASON),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "frame_count", "expected_groups"),
    [("ddti", 356, [["150", "233", "323", "326", "349"], ["353", "396"]]), ("breast", 188, [])],
)
@pytest.mark.extended
def test_real_masks_are_valid_and_only_known_copies_are_linked(real_data, name, frame_count, expected_groups):
    cohort = open_cohort(real_data / name, labels=False)
    assert sum(len(exam.samples) for exam in cohort.exams) == frame_count
    groups = defaultdict(list)
    for exam in cohort.exams:
        groups[exam.group].append(exam.patient_id)
    assert sorted(sorted(group) for group in groups.values() if len(group) > 1) == expected_groups
