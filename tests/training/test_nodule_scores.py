from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from rcaf_monai import Predictor
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.phantom import simulate_sweep
from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.training.cache.frames import FrameStore
from rcaf_monai.training.out_of_fold import OutOfFoldPredictor
from tests.dicom_studies import write_scan
from tests.inference.exams import BUNDLE, IMAGES, MASKS
from tests.inference.nodules import draw_ellipse, simulate_pixels
from tests.support import read_json

CPU = torch.device("cpu")


def save_image(path, values):
    Image.fromarray(values).save(path)
    return path


@pytest.fixture(scope="module")
def exams(tmp_path_factory):
    """Separate stills, a lesion_id, a mask with two components, and frames of a clip beside a still."""
    directory = tmp_path_factory.mktemp("exams")
    stills = tuple(Sample(image, mask=mask) for image, mask in zip(IMAGES, MASKS, strict=True))
    two_masks = draw_ellipse(30, 30, (70, 55)) | draw_ellipse(16, 20, (70, 100))
    two_nodules = Sample(
        save_image(directory / "a.png", simulate_pixels(1)), mask=save_image(directory / "b.png", two_masks)
    )
    sweep = simulate_sweep(label=1, seed=1, frames=3, on_nodule=1, size=128)
    path = write_scan(directory / "clip.dcm", sweep, {})
    clip = [Sample(path, n, save_image(directory / f"{n}.png", f.mask)) for n, f in enumerate(sweep, 1)]
    return [
        Exam("stills", stills, fold=0),
        Exam("lesion", (two_nodules, *stills), lesion_id="a", fold=0),
        Exam("components", (stills[0], two_nodules), fold=0),
        Exam("one_frame", (two_nodules,), fold=0),
        Exam("clip", (*clip, stills[1]), fold=0),
    ]


@pytest.mark.parametrize("pooling", ["nodule", "exam"])
@pytest.mark.parametrize("excludes_first_frames", [False, True])
def test_out_of_fold_scores_equal_those_of_predict(exams, tmp_path, pooling, excludes_first_frames):
    bundle = Predictor.load(BUNDLE).bundle
    network = bundle.build_network()
    del network.members[1:]
    runner = EnsembleRunner(network, CPU, "float32", {}, ())
    bundle = replace(bundle, metadata=replace(bundle.metadata, pooling=pooling))
    predictor = Predictor(bundle, runner, refuse=False)
    frames = FrameStore(exams, predictor.resize, tmp_path, CPU, pooling)
    excluded = frozenset(frames.get_frame_indices(exam)[0] for exam in exams if excludes_first_frames)
    scores = OutOfFoldPredictor(runner, frames, predictor.packing, excluded).score_exams(exams, "")
    scored_exams = [replace(exam, samples=exam.samples[int(excludes_first_frames) :]) for exam in exams]
    assert list(scores) == [exam.key for exam in scored_exams if exam.samples]
    for exam in (exam for exam in scored_exams if exam.samples):
        expected = predictor.predict_exam(exam)
        assert scores[exam.key].logit == pytest.approx(expected.logit, abs=1e-5), exam.key
        assert list(scores[exam.key].attention.values()) == pytest.approx(expected.attention, abs=1e-5)


def test_default_bundle_and_its_graph_take_the_highest_frame(tiny_run):
    assert read_json(tiny_run / "bundle/configs/metadata.json")["rcaf"]["pooling"] == "nodule"
    network = Predictor.load(tiny_run).bundle.build_network().requires_grad_(False)
    image = torch.rand((2, 3, 3, 64, 64), generator=torch.Generator().manual_seed(0))
    frame_probabilities = torch.cat([network(frame) for frame in image.split(1, 2)], 1)
    np.testing.assert_allclose(network(image)[:, 0], frame_probabilities.amax(1), atol=1e-6)


def test_paper_overlay_pools_whole_exams():
    assert ClassifierComponents.load("paper").config.pooling == "exam"
