import shutil
from dataclasses import replace

import numpy as np
import pytest
from pydicom.encaps import encapsulate
from pydicom.uid import HTJ2K

from rcaf_monai import InputError, Predictor, read_frames
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.phantom import simulate_sweep
from rcaf_monai.evaluation.rule import REJECTION_SENTENCE
from rcaf_monai.files import read_json, write_json
from rcaf_monai.imaging.frame import AnnotatedFrame
from rcaf_monai.imaging.scan_area import find_scan_area
from rcaf_monai.inference.frame_selection import select_clip_frames
from rcaf_monai.quantitative.chance import ChanceTest
from rcaf_monai.quantitative.forest import SubtypeModel
from tests.data.samples import build_dicom, save_dicom
from tests.dicom_studies import write_scan
from tests.inference.exams import BUNDLE, EXAM, IMAGES, MASKS, PREDICTED_MASKS_BUNDLE
from tests.release.outputs import FIXTURES, read_mask

REFERRED = {"default": True, "youden": True, "sensitivity": True}
PIXELS, MASK = read_frames(IMAGES[0])[0].pixels, read_mask(MASKS[0])


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(BUNDLE)


@pytest.fixture(scope="module")
def segmenting_predictor():
    return Predictor.load(PREDICTED_MASKS_BUNDLE)


def build_box_mask(height, width, shape=PIXELS.shape):
    mask = np.zeros(shape, bool)
    mask[50 : 50 + height, 40 : 40 + width] = True
    return mask


def test_out_of_distribution_frame_is_excluded_and_alone_is_refused(predictor):
    checkerboard = ((np.indices(PIXELS.shape) // 8).sum(0) % 2 * 255).astype(np.uint8)
    refusal = predictor.predict([checkerboard], [MASK])
    assert (refusal.status, refusal.probability, refusal.decisions) == ("refused", None, REFERRED)
    assert "far from" in refusal.reason and refusal.unfamiliar
    mixed = predictor.predict([*IMAGES, checkerboard], [*MASKS, MASK])
    assert mixed.probability == predictor.predict(*EXAM).probability
    assert [name for name, _ in mixed.left_out] == ["image 4"]


@pytest.mark.parametrize("grey_level", [0, 128, 255])
def test_blank_frame_is_refused_and_referred(predictor, segmenting_predictor, grey_level):
    blank = np.full_like(PIXELS, grey_level)
    for result in (predictor.predict([blank], [MASK]), segmenting_predictor.predict([blank])):
        assert (result.status, result.probability, result.decisions) == ("refused", None, REFERRED)
        assert "blank" in result.reason
    assert segmenting_predictor.predict([*IMAGES, blank]).logit == segmenting_predictor.predict(IMAGES).logit


@pytest.mark.parametrize("sides", [(1, 2), (1, 40), (30, 1)])
def test_degenerate_given_mask_raises(predictor, sides):
    with pytest.raises(InputError, match=r"image 4 cannot be used.*dot or a line"):
        predictor.predict([*IMAGES, PIXELS], [*MASKS, build_box_mask(*sides)])


def test_mask_mostly_outside_the_scan_raises(predictor):
    pixels = np.pad(PIXELS, ((0, 0), (0, 100)))
    area = find_scan_area(pixels)
    scan_end = np.flatnonzero(area.paste(area.crop(np.ones_like(pixels)))[60])[-1]
    mask = np.zeros(pixels.shape, bool)
    mask[50:70, scan_end - 5 : scan_end + 35] = True
    with pytest.raises(InputError, match="85% of its mask lies outside the scan area"):
        predictor.predict([pixels], [mask])


@pytest.mark.parametrize("sides", [(0, 0), (1, 2)])
def test_empty_or_degenerate_predicted_mask_is_no_nodule_and_referred(segmenting_predictor, sides):
    outliner = replace(
        segmenting_predictor.outliner, restore=lambda _: {"pred": build_box_mask(*sides)[None]}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segmenting_predictor, "outliner", outliner)
        result = segmenting_predictor.predict([PIXELS])
    assert (result.status, result.reason, result.probability) == ("no_nodule", "no nodule found", None)
    assert result.decisions == REFERRED


def test_clip_frames_with_invalid_masks_are_skipped_and_listed(predictor, tmp_path):
    frames = [replace(read_frames(IMAGES[0])[0], spacing=(0.4, 0.4))] * 2
    path, line = (
        write_scan(tmp_path / "clip.dcm", list(map(AnnotatedFrame, frames)), {}),
        build_box_mask(1, 40),
    )
    result = predictor.predict([path], [np.stack([line, MASK])])
    assert result.logit == predictor.predict([PIXELS], [MASK]).logit
    assert [name for name, _ in result.left_out] == ["clip.dcm frame 1"]
    with pytest.raises(InputError, match="frame 1 cannot be used"):
        predictor.predict([path], [np.stack([line, line])])


def test_file_without_a_decoder_excludes_only_that_image(segmenting_predictor, tmp_path):
    dataset = build_dicom(PIXELS)
    dataset.file_meta.TransferSyntaxUID, dataset.PixelData = HTJ2K, encapsulate([bytes(64)])
    path = save_dicom(tmp_path / "htj2k.dcm", dataset)
    result = segmenting_predictor.predict([path, *IMAGES])
    assert result.logit == segmenting_predictor.predict(IMAGES).logit
    assert [(name, "no decoder" in reason) for name, reason in result.left_out] == [("htj2k.dcm", True)]
    refusal = segmenting_predictor.predict_exam(Exam("p", (Sample(path),)))
    assert refusal.status == "refused" and "JPEG 2000" in refusal.reason


def test_selection_from_a_whole_clip_equals_the_frames_that_predict_scores(tmp_path):
    predictor = Predictor.load(PREDICTED_MASKS_BUNDLE, refuse=False)
    path = write_scan(tmp_path / "clip.dcm", simulate_sweep(label=1, seed=1, frames=30, size=128), {})
    frames = [AnnotatedFrame(frame, predictor.outliner.outline(frame)) for frame in read_frames(path)]
    indices = select_clip_frames(frames, is_predicted=True).indices
    assert indices and [frame.number - 1 for frame in predictor.predict([path]).frames] == list(indices)


def test_rejected_model_gives_no_result_by_default(predictor, tmp_path):
    bundle = shutil.copytree(BUNDLE, tmp_path / "bundle")
    metadata = read_json(bundle / "configs/metadata.json")
    metadata["rcaf"]["rule"]["notes"] = [f"The probabilities are nearly constant. {REJECTION_SENTENCE}"]
    write_json(bundle / "configs/metadata.json", metadata)
    result = Predictor.load(bundle).predict(*EXAM)
    assert (result.status, result.probability, result.decisions) == ("refused", None, REFERRED)
    assert "report rejects it" in result.reason and result.to_dict()["nodule"] is None
    for override in ({"refuse": False}, {"score_uninformative": True}):
        assert Predictor.load(bundle, **override).predict(*EXAM).logit == predictor.predict(*EXAM).logit


def test_failed_exam_has_no_decisions(predictor):
    assert predictor.build_unscored_result("failed", "damaged").decisions == {}
    assert predictor.build_unscored_result("refused", "CT").decisions == REFERRED


@pytest.mark.slow
def test_subtype_model_at_chance_gives_no_votes_by_default(tmp_path):
    model = replace(SubtypeModel.load(FIXTURES / "subtype"), chance_test=ChanceTest(0.33, 1 / 3, 0.6, 30))
    model.save(path := tmp_path / "model.skops")
    default, overridden = (
        Predictor.load(BUNDLE, subtype_model=path, refuse=refuse).predict(*EXAM, spacing=0.38)
        for refuse in (True, False)
    )
    assert default.nodule.subtype_votes is None and "chance" in default.nodule.reasons["subtype_votes"]
    assert sum(overridden.nodule.subtype_votes.values()) == pytest.approx(1)
    assert default.probability == overridden.probability
