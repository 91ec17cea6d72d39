import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from rcaf_monai.config.analysis import LabelManifestConfig
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.sources.label import Datastore
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame
from rcaf_monai.workflows import label_manifest
from tests.data.samples import build_dicom, make_nodule_mask, make_speckle, save_dicom, save_image


def submit_label(directory, image_id, mask=None):
    return save_image(
        directory / "labels/final" / f"{image_id}.png",
        (make_nodule_mask() if mask is None else mask).astype(np.uint8),
    )


def write_datastore(directory, table, names="abc"):
    for seed, name in enumerate(names):
        save_image(directory / f"{name}.png", make_speckle(seed))
    (directory / "patients.csv").write_text(table)


def test_manifest_has_table_patient_ids_and_marks_unchanged_proposals(tmp_path):
    rows = "007,a.png,malignant,0.1\n007,b.png,,0.2\n7,c.png,benign,\n7,d.png,,\n8,e.png,benign,\n"
    write_datastore(tmp_path, "patient_id,image,label,spacing_mm\n" + rows, "abcde")
    corrected = make_nodule_mask()
    corrected[10, 20] = False
    Datastore(tmp_path).record_proposals(
        [AnnotatedFrame(Frame(make_speckle(n)), make_nodule_mask()) for n in (1, 2)]
    )
    for image_id, mask in {
        "a": make_nodule_mask(),
        "b": make_nodule_mask(),
        "c": corrected,
        "d": make_nodule_mask() & False,
    }.items():
        submit_label(tmp_path, image_id, mask)
    cohort = open_cohort(label_manifest.run(LabelManifestConfig(tmp_path)), nodule_free=True)
    rows = [(e.patient_id, e.label, s.image.name, s.mask_source) for e in cohort.exams for s in e.samples]
    assert rows == [
        ("007", 1, "a.png", "expert"),
        ("007", 1, "b.png", "predicted"),
        ("7", 0, "c.png", "expert"),
        ("7", 0, "d.png", "expert"),
    ]
    assert cohort.exams[0].samples[1].spacing == (0.2, 0.2) and cohort.exams[1].samples[1].mask == ()
    assert np.array_equal(load_sample(cohort.exams[1].samples[0]).mask, corrected)


def test_dicom_headers_give_patient_ids_and_clips_give_masked_frames(tmp_path):
    save_dicom(
        tmp_path / "clip.dcm", build_dicom(np.stack([make_speckle(n) for n in range(3)]), PatientID="x")
    )
    save_dicom(tmp_path / "still.DCM", build_dicom(make_speckle(3), PatientID="x"))
    save_dicom(tmp_path / "later.dcm", build_dicom(make_speckle(4), PatientID="x", StudyInstanceUID="1.9"))
    (tmp_path / "labels/final").mkdir(parents=True)
    planes = np.stack([make_nodule_mask() & False, make_nodule_mask(), make_nodule_mask() & False]).astype(
        np.uint8
    )
    sitk.WriteImage(sitk.GetImageFromArray(planes), tmp_path / "labels/final/clip.nrrd")
    store = Datastore(tmp_path)
    assert [s.image.name for s in store.get_exam(tmp_path / "clip.dcm").samples] == ["clip.dcm", "still.DCM"]
    (exam,) = store.read_labeled_cohort().exams
    assert (exam.key, [s.name for s in exam.samples]) == (("x", "1.2.3", ""), ["clip.dcm frame 2"])


def test_unknown_or_shared_patient_ids_are_refused(tmp_path):
    save_image(tmp_path / "patient1_1.png", make_speckle(0))
    save_dicom(tmp_path / "ann.dcm", build_dicom(make_speckle(1), PatientID="anon", PatientName="Ann"))
    save_dicom(tmp_path / "bea.dcm", build_dicom(make_speckle(2), PatientID="anon", PatientName="Bea"))
    for image_id in ("patient1_1", "ann"):
        submit_label(tmp_path, image_id)
    with pytest.raises(InputError, match=r"(?s)ann\.dcm.*patient1_1\.png.*patients\.csv"):
        label_manifest.run(LabelManifestConfig(tmp_path))
    assert not (tmp_path / "labelled.csv").exists()


def test_labelled_image_without_a_patient_is_excluded_and_listed(tmp_path, capsys):
    write_datastore(tmp_path, "patient_id,image\n1,a.png\n", "ab")
    for image_id in "ab":
        submit_label(tmp_path, image_id)
    (exam,) = open_cohort(label_manifest.run(LabelManifestConfig(tmp_path)), labels=False).exams
    assert [sample.image.name for sample in exam.samples] == ["a.png"]
    assert "Excluded: the patient of b.png is unknown" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,a.png\n2,a.png", "row 3: a.png is listed twice"),
        ("1,images/a.png", "row 2: .* is not in"),
        (",a.png", "row 2: patient_id is blank"),
    ],
)
def test_patient_table_errors_name_the_row(tmp_path, rows, message):
    write_datastore(tmp_path, f"patient_id,image\n{rows}\n")
    with pytest.raises(InputError, match=message):
        Datastore(tmp_path).validate_index()


def test_a_label_on_an_exif_rotated_image_needs_a_stated_orientation(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    save_image(tmp_path / "a.jpg", make_speckle(0), exif=exif)
    submit_label(tmp_path, "a")
    (tmp_path / "patients.csv").write_text("patient_id,image\n1,a.jpg")
    with pytest.raises(InputError, match="EXIF orientation 3"):
        Datastore(tmp_path).read_labeled_cohort()
    (tmp_path / "patients.csv").write_text("patient_id,image,orientation\n1,a.jpg,mask_as_stored")
    (exam,) = open_cohort(label_manifest.run(LabelManifestConfig(tmp_path)), labels=False).exams
    assert np.array_equal(load_sample(exam.samples[0]).mask, make_nodule_mask()[::-1, ::-1])


def test_duplicate_image_ids_are_refused(tmp_path):
    save_image(tmp_path / "a.jpg", make_speckle(0))
    save_image(tmp_path / "a.png", make_speckle(0))
    with pytest.raises(InputError, match=r"a\.jpg and a\.png"):
        Datastore(tmp_path).images  # noqa: B018
