import shutil
import subprocess

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread, uid

from rcaf_monai import InputError
from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_annotated_frames, load_sample, load_sample_frames
from rcaf_monai.data.sources.dicom import read_instance_header
from rcaf_monai.imaging.alignment import MaskTarget
from rcaf_monai.imaging.io.dicom_seg_writer import write_dicom_segmentation
from rcaf_monai.imaging.io.masks import read_mask
from tests.data.samples import SHAPE, make_nodule_mask, make_speckle, save_image
from tests.imaging.segmentations import save_segmentation, save_source

MASK = make_nodule_mask()
OTHER = np.zeros(SHAPE, bool)
OTHER[48:66, 60:88] = True
EMPTY = np.zeros(SHAPE, bool)


def load_mask(image, mask, **fields):
    return load_sample(Sample(image, mask=mask, **fields)).mask


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("FRACTIONAL", uid.ExplicitVRLittleEndian),
        ("LABELMAP", uid.ImplicitVRLittleEndian),
        ("LABELMAP", uid.RLELossless),
    ],
)
def test_segments_are_selected_by_label_or_number(tmp_path, kind, syntax):
    image, values = save_source(tmp_path / "a.dcm"), np.stack([OTHER, MASK], -1)[None]
    labels = ("Parenchyma", "Nodule")
    path = save_segmentation(tmp_path / "m", [image], values, labels, kind, transfer_syntax_uid=syntax)
    for segment, expected in {"nodule": MASK, "2": MASK, "1": OTHER, "1+Nodule": MASK | OTHER}.items():
        assert np.array_equal(load_mask(image, path, segment=segment), expected)
    annotated = load_sample(Sample(image, mask=path, segment="nodule", parenchyma=path))
    assert np.array_equal(annotated.parenchyma, OTHER)
    with pytest.raises(InputError, match=r"several segments: Parenchyma \(1\), Nodule \(2\)"):
        load_mask(image, path)


def test_repeated_label_needs_segment_numbers(tmp_path):
    image = save_source(tmp_path / "a.dcm")
    path = save_segmentation(tmp_path / "m", [image], np.stack([OTHER, MASK], -1)[None], ("Nodule", "nodule"))
    with pytest.raises(InputError, match="several segments that match 'nodule'"):
        load_mask(image, path, segment="nodule")
    assert np.array_equal(load_mask(image, path, segment="2"), MASK)


def test_fractional_segment_is_thresholded_at_half_its_maximum(tmp_path):
    image, values = save_source(tmp_path / "a.dcm"), (0.55 * MASK + 0.45 * OTHER)[None]
    path = save_segmentation(tmp_path / "m", [image], values, kind="FRACTIONAL", max_fractional_value=100)
    assert np.array_equal(load_mask(image, path), MASK)


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP"])
def test_images_of_one_size_are_matched_by_uid(tmp_path, kind):
    *images, unrelated = (save_source(tmp_path / f"{index}.dcm") for index in range(4))
    path = save_segmentation(tmp_path / "m", images, np.stack([EMPTY, OTHER, MASK]), kind=kind)
    assert np.array_equal(load_mask(images[2], path), MASK)
    assert np.array_equal(load_mask(images[1], path), OTHER)
    with pytest.raises(InputError, match="is empty"):
        load_mask(images[0], path)
    with pytest.raises(InputError, match=r"does not reference the SOPInstanceUID of 3\.dcm"):
        load_mask(unrelated, path)
    for image in (make_speckle(0), save_image(tmp_path / "a.png", make_speckle(0))):
        with pytest.raises(InputError, match="the image is not DICOM"):
            load_annotated_frames(image, path)


def test_clip_frames_are_matched_by_number(tmp_path):
    image = save_source(tmp_path / "a.dcm", 4)
    path = save_segmentation(tmp_path / "m", [image], np.stack([EMPTY, MASK, EMPTY, OTHER]))
    frames = dict(load_sample_frames(Sample(image, mask=path), range))
    assert list(frames) == [2, 4]
    assert np.array_equal(frames[2].mask, MASK) and np.array_equal(frames[4].mask, OTHER)
    with pytest.raises(InputError, match="is empty in frame 3"):
        load_mask(image, path, frame=3)


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        ("ReferencedFrameNumber", None, "without a frame number"),
        ("ReferencedFrameNumber", 3, r"references frames \[3\], but its image has 2"),
        ("ReferencedFrameNumber", 0, r"references frames \[0\]"),
        ("SpatialLocationsPreserved", "REORIENTED_ONLY", "reoriented"),
    ],
)
def test_unusable_frame_reference_is_refused(tmp_path, keyword, value, expected):
    image = save_source(tmp_path / "a.dcm", 2)
    dataset = dcmread(save_segmentation(tmp_path / "m", [image], np.stack([MASK, OTHER])))
    source = dataset.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0].SourceImageSequence[0]
    if value is None:
        delattr(source, keyword)
    else:
        setattr(source, keyword, value)
    dataset.save_as(tmp_path / "m")
    with pytest.raises(InputError, match=expected):
        load_mask(image, tmp_path / "m", frame=1)


def test_segmentation_with_other_axes_than_its_image_is_refused(tmp_path):
    image = save_source(tmp_path / "a.dcm", 2, ImageOrientationPatient=[1, 0, 0, 0, -1, 0])
    with pytest.raises(InputError, match="reoriented"):
        load_mask(image, save_segmentation(tmp_path / "m", [image], np.stack([MASK, OTHER])), frame=1)


def test_dicom_image_is_refused_as_a_mask(tmp_path):
    image = save_source(tmp_path / "a.dcm")
    with pytest.raises(InputError, match="modality US, but not a Segmentation"):
        load_mask(image, image)


@pytest.fixture(params=[(1, SHAPE, 0.3), (1, (37, 51), 0), (5, (37, 51), 0.3), (3, SHAPE, 0)], ids=str)
def written(request, tmp_path):
    """An image, its mask and its SEG. Frames of 37x51 bits do not start on byte boundaries."""
    frame_count, shape, density = request.param
    tags = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë", "LossyImageCompression": "01"}
    image = save_source(tmp_path / "a.dcm", frame_count, shape, **tags)
    mask = np.random.default_rng(0).random((frame_count, *shape)) < density
    mask[1:2] = False
    options = {"algorithm_type": "AUTOMATIC", "model_id": "abc"} if density else {}
    write_dicom_segmentation(tmp_path / "m.dcm", mask, image, **options)
    return image, mask, tmp_path / "m.dcm"


def test_written_segmentation_reads_back_exactly(written):
    image, mask, path = written
    assert np.array_equal(read_mask(path, MaskTarget(mask.shape, path=image)), mask)
    source, result = dcmread(image), hd.seg.segread(path)
    (reference,) = result.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert reference.ReferencedSOPClassUID == source.SOPClassUID
    if len(mask) > 1:
        numbers = range(1, len(mask) + 1)
        planes = result.get_pixels_by_source_frame(
            source.SOPInstanceUID, numbers, assert_missing_frames_are_empty=True
        )
    else:
        planes = result.get_pixels_by_source_instance([source.SOPInstanceUID])
    assert np.array_equal(planes[..., 0], mask)
    assert (result.PatientName, result.StudyInstanceUID) == ("Müller^Zoë", source.StudyInstanceUID)
    assert read_instance_header(path).skip_reason == "it is a result of rcaf-monai"


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
def test_written_segmentation_passes_dciodvfy(written):
    output = subprocess.run(["dciodvfy", written[2]], capture_output=True, text=True, errors="replace").stderr
    assert "Segmentation" in output.splitlines()
    assert [line for line in output.splitlines() if "Error" in line] == []


def test_writer_refuses_a_mask_that_it_cannot_reference(tmp_path):
    with pytest.raises(InputError, match="has 2 frames"):
        write_dicom_segmentation(tmp_path / "m.dcm", MASK, save_source(tmp_path / "a.dcm", 2))
    with pytest.raises(InputError, match="has no StudyInstanceUID"):
        write_dicom_segmentation(tmp_path / "m.dcm", MASK, save_image(tmp_path / "a.png", make_speckle(0)))
