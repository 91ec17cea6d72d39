import shutil
import socket

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from PIL import Image, ImageDraw
from scipy.special import expit, logit

from rcaf_monai import InputError, Predictor, read_frames
from rcaf_monai.files import write_json
from tests.imaging.encodings import save_nibabel
from tests.inference.exams import BUNDLE, EXAM
from tests.support import get_held_out_exams, read_json, read_table


@pytest.fixture(scope="module")
def predictor():
    return Predictor.load(BUNDLE)


@pytest.mark.slow
def test_a_moved_bundle_reproduces_the_test_rows_offline(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    predictor = Predictor.load(
        shutil.copytree(tiny_run / "bundle", tmp_path / "moved"), score_uninformative=True
    )
    expected = read_table(tiny_run / "predictions.csv").set_index("patient_id")
    for patient, rows in get_held_out_exams(tiny_run).items():
        result = predictor.predict(list(rows["image"]), list(rows["mask"]))
        assert result.status == expected.at[patient, "status"]
        if result.status == "ok":
            assert result.probability == pytest.approx(expected.at[patient, "probability"], abs=1e-6)
        assert result.decisions["youden"] == expected.at[patient, "decision_youden"]
        assert result.synthetic


def test_probability_spread_and_decisions_are_consistent(predictor):
    result = predictor.predict(*EXAM)
    assert len(result.attention) == len(EXAM[0]) > 1 and sum(result.attention) == pytest.approx(1)
    assert expit(logit(result.fold_probabilities).mean()) == pytest.approx(result.probability, abs=1e-5)
    assert result.spread == pytest.approx(np.std(result.fold_probabilities)) and result.spread > 0
    assert result.decisions == {
        name: result.probability >= threshold for name, threshold in result.thresholds.items()
    }


def test_probability_is_invariant_to_input_type_and_frame_order(predictor):
    images, masks = ([np.asarray(Image.open(path)) for path in reversed(paths)] for paths in EXAM)
    expected, result = predictor.predict(*EXAM), predictor.predict(images, masks)
    assert result.probability == pytest.approx(expected.probability, abs=1e-6)
    assert result.attention[::-1] == pytest.approx(expected.attention, abs=1e-6)


def test_no_frame_of_a_long_exam_is_dropped(predictor):
    result = predictor.predict(EXAM[0] * 12, EXAM[1] * 12)
    assert len(result.attention) == 12 * len(EXAM[0])
    assert result.probability == pytest.approx(predictor.predict(*EXAM).probability, abs=1e-5)


def test_prevalence_shifts_the_odds_and_no_decision(predictor):
    before, after = predictor.predict(*EXAM), Predictor.load(BUNDLE, prevalence=0.05).predict(*EXAM)
    assert logit(after.probability) - logit(before.probability) == pytest.approx(
        logit(0.05) - logit(before.prevalence)
    )
    assert (
        after.decisions
        == before.decisions
        == {n: after.probability >= t for n, t in after.thresholds.items()}
    )


def test_rewriting_a_ddti_caption_does_not_move_the_probability(real_data):
    predictor, frame = (
        Predictor.load(BUNDLE, refuse=False),
        Image.open(real_data / "ddti/342_1.jpg").convert("L"),
    )
    mask, rewritten = np.zeros((360, 560), bool), frame.copy()
    mask[80:160, 220:320] = True
    ImageDraw.Draw(rewritten).rectangle((0, 325, 560, 360), 0)
    ImageDraw.Draw(rewritten).text((150, 335), "BENIGN COLLOID NODULE, TIRADS 2", 255)
    scores = [predictor.predict([np.asarray(image)], [mask]).logit for image in (frame, rewritten)]
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("corrupt_input", "message"),
    [
        (lambda images, masks: (images, None), "--masks predicted"),
        (lambda images, masks: (images, masks[1:]), "as long as"),
        (lambda images, masks: (images[0], masks[0]), "list"),
        (lambda images, masks: (images[:1], [np.zeros_like(read_frames(images[0])[0].pixels)]), "empty"),
    ],
)
def test_invalid_input_raises_input_error(predictor, corrupt_input, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(*corrupt_input(*EXAM))


@pytest.mark.parametrize("source", ["predicted", "box"])
def test_masks_of_another_source_are_refused(predictor, source):
    with pytest.raises(InputError, match=f"trained on expert masks, and cannot score {source}"):
        predictor.predict(*EXAM, mask_source=source)


@pytest.mark.slow
def test_predicted_mask_bundle_reproduces_test_rows_and_ignores_given_masks(predicted_run):
    predictor = Predictor.load(predicted_run, score_uninformative=True)
    expected = read_table(predicted_run / "predictions.csv").set_index("patient_id")["probability"]
    for patient, rows in get_held_out_exams(predicted_run).items():
        bare, given = (predictor.predict(list(rows["image"]), masks) for masks in (None, list(rows["mask"])))
        assert bare.probability == given.probability == pytest.approx(expected[patient], abs=1e-6)
        assert "were not used" in given.notes[0]


def test_missing_damaged_and_later_format_bundles_raise(tmp_path):
    with pytest.raises(InputError, match="not a trained"):
        Predictor.load(tmp_path)
    bundle = shutil.copytree(BUNDLE, tmp_path / "bundle")
    (bundle / "models/model.pt").write_bytes((bundle / "models/model.pt").read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        Predictor.load(bundle)
    metadata = read_json(bundle / "configs/metadata.json")
    write_json(bundle / "configs/metadata.json", metadata | {"rcaf": metadata["rcaf"] | {"format": 99}})
    with pytest.raises(InputError, match="later release"):
        Predictor.load(bundle)


def test_meta_tensors_in_the_weights_give_the_same_result(predictor, tmp_path):
    path = shutil.copytree(BUNDLE, tmp_path / "bundle") / "models/model.pt"
    torch.save({name: MetaTensor(tensor) for name, tensor in torch.load(path).items()}, path)
    assert Predictor.load(tmp_path / "bundle").predict(*EXAM).logit == predictor.predict(*EXAM).logit


def test_result_is_independent_of_the_callers_precision_settings(predictor, monkeypatch):
    expected = predictor.predict(*EXAM)
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with torch.autocast("cpu", torch.bfloat16):
        assert predictor.predict(*EXAM).logit == expected.logit
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_volume_with_unstated_axes_needs_an_orientation(predictor, tmp_path):
    arrays = [np.asarray(Image.open(paths[0]).convert("L")) for paths in EXAM]
    image, mask = ([save_nibabel(tmp_path / n, a)] for n, a in zip(("image", "mask"), arrays, strict=True))
    with pytest.raises(InputError, match="orientation"):
        predictor.predict(image, mask)
    expected = predictor.predict(arrays[:1], arrays[1:])
    assert predictor.predict(image, mask, orientation="rows_first").logit == expected.logit
