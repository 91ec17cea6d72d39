"""What release 0.1.0 stored gives the same results through the documented Python names."""

import pytest

from rcaf_monai import Predictor, read_frames
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.forest import SubtypeModel
from tests.release.outputs import (
    EXPECTED,
    FIXTURES,
    assert_mask_matches,
    assert_values_match,
    read_exam_result,
    read_mask,
    read_table,
)

INPUTS = FIXTURES / "inputs"
FIELDS = ("status", "probability", "decisions", "thresholds", "fold_probabilities", "spread")


@pytest.mark.parametrize("bundle", ["rcaf", "plus", "predicted_masks"])
def test_predictor_returns_the_released_results(bundle):
    predictor = Predictor.load(FIXTURES / bundle)
    for patient_id, rows in read_table(INPUTS / "exams.csv").groupby("patient_id"):
        images, masks = ([INPUTS / path for path in rows[column]] for column in ("image", "mask"))
        result = (
            predictor.predict(images) if bundle == "predicted_masks" else predictor.predict(images, masks)
        )
        expected = read_exam_result(f"predict_{bundle}", patient_id)
        assert_values_match(
            {key: getattr(result, key) for key in FIELDS}, {key: expected[key] for key in FIELDS}
        )
        assert_values_match(result.attention, [frame["attention"] for frame in expected["frames"]])


def test_predictor_accepts_arrays_and_a_prevalence():
    predictor = Predictor.load(FIXTURES / "rcaf", prevalence=0.1, precision="float32")
    pixels = read_frames(INPUTS / "images/003_1.png")[0].pixels
    result = predictor.predict([pixels], [read_mask(INPUTS / "masks/003_1.png")])
    assert_values_match(result.probability, read_exam_result("predict_subtype", "003")["probability"])


@pytest.mark.parametrize("bundle", ["segmenter", "predicted_masks"])
def test_outliner_returns_the_released_masks(bundle):
    outliner = Outliner.load(
        FIXTURES / ("segmenter" if bundle == "segmenter" else "predicted_masks/segmenter")
    )
    for image in read_table(INPUTS / "exams.csv")["image"]:
        path = INPUTS / image
        expected_path = EXPECTED / f"segment_{bundle}/masks/{path.stem}.png"
        assert_mask_matches(outliner.outline(read_frames(path)[0]), expected_path)


def test_subtype_model_returns_the_released_features_and_votes():
    model, frame = SubtypeModel.load(FIXTURES / "subtype"), read_frames(INPUTS / "images/006_1.dcm")[0]
    mask, expected = (
        read_mask(INPUTS / "masks/006_1.png"),
        read_exam_result("predict_subtype", "006")["nodule"],
    )
    values = measure(frame.pixels, mask, frame.spacing, settings=model.settings).values
    assert_values_match(values, expected["features"])
    assert_values_match(model.votes(values), expected["subtype_votes"])
