from dataclasses import replace

import numpy as np
import pytest

from rcaf_monai import Predictor
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.phantom import simulate_frames, simulate_sweep
from rcaf_monai.inference.encoded_exam import encode_exams
from rcaf_monai.inference.exam_scoring import POOLED_EXAM_NOTE
from tests.dicom_studies import write_scan
from tests.inference.exams import BUNDLE, EXAM, IMAGES, MASKS
from tests.inference.nodules import SPACING_MM, draw_ellipse, save_nodule_bundle, simulate_pixels

TWO_MASKS = draw_ellipse(30, 30, (70, 55)), draw_ellipse(16, 20, (70, 100))


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    return Predictor.load(save_nodule_bundle(tmp_path_factory.mktemp("nodules") / "bundle"), refuse=False)


@pytest.fixture(scope="module")
def released_predictor():
    return Predictor.load(BUNDLE, refuse=False)


def record_encoded_counts(predictor, monkeypatch):
    counts, encode = [], predictor.runner.encode
    monkeypatch.setattr(
        predictor.runner, "encode", lambda frames: counts.append(len(frames)) or encode(frames)
    )
    return counts


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("has_spacing", [True, False])
def test_exam_without_lesion_id_has_the_result_of_its_highest_image(predictor, seed, has_spacing):
    stills = [simulate_frames(label=i == 0, seed=10 * seed + i, frames=1, size=128)[0] for i in range(3)]
    images = [still.frame if has_spacing else still.frame.pixels for still in stills]
    masks = [still.mask for still in stills]
    alone = [predictor.predict([image], [mask]) for image, mask in zip(images, masks, strict=True)]
    highest, result = max(alone, key=lambda item: item.logit), predictor.predict(images, masks)
    assert result.probability == result.nodules[0].probability == pytest.approx(highest.probability, abs=1e-5)
    assert result.decisions == result.nodules[0].decisions == highest.decisions
    assert result.attention == pytest.approx([float(item is highest) for item in alone])
    assert result.nodule is result.nodules[0].description
    assert [nodule.number for nodule in result.nodules] == list(range(1, len(result.nodules) + 1))
    assert sorted(view.frame_index for nodule in result.nodules for view in nodule.views) == [0, 1, 2]
    for nodule in result.nodules:
        assert nodule.logit == pytest.approx(max(alone[v.frame_index].logit for v in nodule.views), abs=1e-5)
        assert sum(view.attention for view in nodule.views) == pytest.approx(1)


def test_lesion_id_pools_all_images_as_the_released_bundle_does(predictor, released_predictor):
    result, expected = predictor.predict(*EXAM, lesion_id="a"), released_predictor.predict(*EXAM)
    (nodule,) = result.nodules
    assert (nodule.lesion_id, nodule.logit, result.attention) == ("a", expected.logit, expected.attention)
    assert [view.attention for view in nodule.views] == list(expected.attention)


def test_components_of_one_frame_are_scored_and_measured_separately(predictor, monkeypatch):
    pixels = simulate_pixels(1)
    alone = [predictor.predict([pixels], [mask], spacing=SPACING_MM).nodules[0] for mask in TWO_MASKS]
    counts = record_encoded_counts(predictor, monkeypatch)
    result = predictor.predict([pixels], [np.any(TWO_MASKS, 0)], spacing=SPACING_MM)
    assert len(result.to_dict()["frames"][0]["outlines"]) == 2 and len(result.explanation.heat_maps) == 1
    assert counts == [2]
    for nodule, expected in zip(result.nodules, sorted(alone, key=lambda n: -n.logit), strict=True):
        assert nodule.logit == pytest.approx(expected.logit, abs=1e-5)
        assert nodule.dimensions == expected.dimensions
        assert np.array_equal(nodule.views[0].mask, expected.views[0].mask)


def test_each_frame_with_one_component_is_encoded_once(predictor, released_predictor, monkeypatch):
    for model in (predictor, released_predictor):
        counts = record_encoded_counts(model, monkeypatch)
        model.predict(*EXAM).to_dict()
        assert counts == [len(IMAGES)]


def test_released_bundle_pools_the_exam_and_lists_each_nodule(predictor, released_predictor):
    exam = [simulate_pixels(1)], [np.any(TWO_MASKS, 0)]
    result = released_predictor.predict(*exam)
    assert result.logit == pytest.approx(predictor.predict(*exam, lesion_id="a").logit, abs=1e-5)
    expected_logits = [nodule.logit for nodule in predictor.predict(*exam).nodules]
    assert [nodule.logit for nodule in result.nodules] == pytest.approx(expected_logits, abs=1e-5)
    assert (result.pooling, result.notes, len(expected_logits)) == ("exam", (POOLED_EXAM_NOTE,), 2)


def test_sweep_is_pooled_as_one_nodule_with_its_dicom_laterality(predictor, released_predictor, tmp_path):
    sweep = simulate_sweep(label=1, seed=1, frames=20, size=128)
    path = write_scan(tmp_path / "clip.dcm", sweep, {"ImageLaterality": "R"})
    exam = [path], [np.stack([frame.mask for frame in sweep])]
    result, expected = predictor.predict(*exam), released_predictor.predict(*exam)
    (nodule,) = result.nodules
    assert len(nodule.views) > 1 and nodule.laterality == "right"
    assert result.logit == expected.logit == expected.nodules[0].logit


def test_out_of_distribution_frame_joins_no_nodule_in_prediction_or_recalibration(predictor):
    exam = Exam("p", tuple(Sample(image, mask=mask) for image, mask in zip(*EXAM, strict=True)))
    (encoded,) = encode_exams(predictor, [exam])
    highest = int(np.argmax(predictor.predict_exam(exam).attention))
    retained = [index for index in range(len(IMAGES)) if index != highest]

    class Detector:
        def compute_distance(self, summary):
            return 2.0 * (summary == encoded.summary[highest]).all(1)

    refusing = Predictor(predictor.bundle, predictor.runner)
    refusing.ood_detector = Detector()
    result = refusing.predict_exam(exam)
    expected = predictor.predict_exam(replace(exam, samples=tuple(exam.samples[i] for i in retained)))
    assert [frame.name for frame in result.frames] == [IMAGES[index].name for index in retained]
    assert result.logit == pytest.approx(expected.logit, abs=1e-5)
    assert encoded.compute_row(predictor.runner, Detector()).logit == pytest.approx(expected.logit, abs=1e-5)


def test_boxes_are_scored_but_not_measured(predictor):
    metadata = replace(predictor.bundle.metadata, mask_sources=("box",))
    box_predictor = Predictor(replace(predictor.bundle, metadata=metadata), predictor.runner, refuse=False)
    (nodule,) = box_predictor.predict(IMAGES[:1], MASKS[:1], spacing=0.2, mask_source="box").nodules
    assert (nodule.dimensions, nodule.diameter_mm, nodule.descriptors.shape) == (None, None, None)
    assert nodule.to_record().tirads["recommendation"] == "undetermined"
