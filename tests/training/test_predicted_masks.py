from dataclasses import replace

import numpy as np
import pytest
import torch

from rcaf_monai import InputError
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom import write_phantom
from rcaf_monai.data.splits import assign_splits
from rcaf_monai.evaluation.segmentation import compute_segmentation_metrics
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.training.segmentation.predicted_masks import predict_masks
from tests.support import train_classifier
from tests.tiny_segmenter import TINY_SEGMENTER

# A barely trained network gives about 0.2 everywhere, so at that threshold any change of weights shows.
SHORT_SCHEDULE = TINY_SEGMENTER | {"steps": 4, "image_size": 56, "threshold": 0.2, "speck": 0.0}
pytestmark = pytest.mark.slow


def run_segmenters(cohort, directory, settings, masks="predicted"):
    config = ClassifierComponents.load(masks=masks, calibration_fraction=0.4).config
    return predict_masks(SegmenterComponents.load(**settings), cohort, directory, config)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    manifest = write_phantom(
        tmp_path_factory.mktemp("phantom"), patients=8, seed=1, mean_frames=1.3, size=160
    )
    opened = open_cohort(manifest, labels=False)
    return assign_splits(opened, folds=2, test_fraction=0.25, split_seed=0)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("segmenters")


@pytest.fixture(scope="module")
def predicted(cohort, directory):
    return run_segmenters(cohort, directory, SHORT_SCHEDULE)


def load_masks(exam):
    return [load_sample(sample).mask for sample in exam.samples]


@pytest.mark.parametrize("fold", [0, 1, None], ids=["fold 0", "fold 1", "test"])
def test_no_patients_mask_comes_from_a_model_trained_on_that_patient(cohort, predicted, tmp_path, fold):
    """Corrupt some patients' masks: a model that was trained on them changes, and their own must not."""
    corner = (((20.0, 20.0), (90.0, 20.0), (20.0, 90.0)),)
    exams = [
        replace(exam, samples=tuple(replace(sample, mask=corner) for sample in exam.samples))
        if exam.fold == fold
        else exam
        for exam in cohort.exams
    ]
    repeated = run_segmenters(replace(cohort, exams=tuple(exams)), tmp_path, SHORT_SCHEDULE)
    for before, after in zip(predicted.cohort.exams, repeated.cohort.exams, strict=True):
        assert before.samples
        is_unchanged = np.array_equal(load_masks(before), load_masks(after))
        assert is_unchanged == (fold is None or before.fold == fold)


def test_single_segmenter_is_independent_of_the_masks_of_the_exams_that_it_holds_out(cohort, tmp_path):
    first = run_segmenters(cohort, tmp_path / "first", SHORT_SCHEDULE, "both")
    keys = {exam.key for exam in first.cohort.exams}
    assert {exam.fold for exam in first.cohort.exams} == {0, 1, None}
    assert first.segmenter.metadata.patients == len(cohort.exams) - len(keys)
    corner = (((20.0, 20.0), (90.0, 20.0), (20.0, 90.0)),)
    exams = [
        replace(exam, samples=tuple(replace(sample, mask=corner) for sample in exam.samples))
        if exam.key in keys
        else exam
        for exam in cohort.exams
    ]
    second = run_segmenters(replace(cohort, exams=tuple(exams)), tmp_path / "second", SHORT_SCHEDULE, "both")
    torch.testing.assert_close(second.segmenter.files.weights, first.segmenter.files.weights, atol=0, rtol=0)


def test_the_bundle_predicts_the_test_masks_and_the_summary_scores_them(cohort, predicted):
    outliner, dice = Outliner.from_bundle(predicted.segmenter, torch.device("cpu")), []
    for given, exam in zip(cohort.select_split("test"), predicted.cohort.select_split("test"), strict=True):
        for reference, sample in zip(load_masks(given), exam.samples, strict=True):
            loaded = load_sample(sample)
            assert sample.mask_source == "predicted"
            assert np.array_equal(outliner.outline(loaded.frame), loaded.mask)
            dice.append(compute_segmentation_metrics(loaded.mask, reference).dice)
    assert predicted.summaries["test"].dice.value == pytest.approx(np.mean(dice))
    assert predicted.summaries["development"].patients == len(cohort.select_split("development"))


def test_finished_segmenters_are_reused_but_never_for_other_folds(cohort, directory, predicted, capsys):
    assert run_segmenters(cohort, directory, SHORT_SCHEDULE).cohort == predicted.cohort
    assert "Segmenter" not in capsys.readouterr().err
    moved_exam = next(exam for exam in cohort.exams if exam.fold == 0)
    exams = tuple(replace(exam, fold=1) if exam is moved_exam else exam for exam in cohort.exams)
    run_segmenters(replace(cohort, exams=exams), directory, SHORT_SCHEDULE)
    progress = capsys.readouterr().err
    assert [f"Segmenter {number} of 3" in progress for number in (1, 2, 3)] == [True, True, False]


def test_exams_with_no_nodule_found_stay_in_the_cohort(cohort, tmp_path):
    empty = run_segmenters(cohort, tmp_path, SHORT_SCHEDULE | {"threshold": 0.999, "steps": 1})
    assert [(exam.key, exam.samples) for exam in empty.cohort.exams] == [(e.key, ()) for e in cohort.exams]
    frames = sum(len(exam.samples) for exam in cohort.exams)
    assert [item.reason for item in empty.cohort.excluded] == ["no nodule found"] * frames
    assert empty.summaries["test"].dice.value == 0


def test_a_fold_with_no_nodule_found_stops_training_with_the_cause(tmp_path):
    with pytest.raises(InputError, match="no nodule in any exam of fold 0"):
        train_classifier(
            tmp_path, masks="predicted", segmenter=SHORT_SCHEDULE | {"threshold": 0.999, "steps": 1}
        )
