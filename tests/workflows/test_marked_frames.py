from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from rcaf_monai.data.phantom import simulate_frames, write_phantom
from rcaf_monai.data.phantom.overlays import CaliperStyle, draw_calipers
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.inference.predictor import Predictor
from tests.support import read_json, read_table, train_classifier

pytestmark = pytest.mark.slow


def simulate_marked_pairs(count, size):
    """Yield a frame, the same frame with calipers, and its mask."""
    for seed in range(count):
        (annotated,) = simulate_frames(label=seed % 2, seed=seed, frames=1, size=size)
        style = CaliperStyle.sample_style(np.random.default_rng(seed))
        marked = draw_calipers(annotated.frame.pixels, annotated.mask, style)
        yield annotated.frame, replace(annotated.frame, pixels=marked), annotated.mask


def test_calipers_barely_move_the_probability(tiny_run):
    predictor = Predictor.load(tiny_run / "bundle")

    def compute_mean_shift():
        probabilities = [
            [predictor.predict([frame], [mask]).probability for frame in frames]
            for *frames, mask in simulate_marked_pairs(12, 256)
        ]
        return np.abs(np.diff(probabilities)).mean()

    shift = compute_mean_shift()
    predictor.resize.remove_overlays = False
    assert shift <= min(0.02, compute_mean_shift() / 4)
    assert "calipers and text on the scan were inpainted" in (tiny_run / "report.html").read_text()


def test_calipers_barely_move_the_predicted_mask(predicted_run):
    outliner = Predictor.load(predicted_run / "bundle").outliner
    assert outliner.resize.remove_overlays
    masks = [[outliner.outline(frame) for frame in frames] for *frames, _ in simulate_marked_pairs(8, None)]
    assert np.mean([compute_dice(*pair) for pair in masks]) > 0.99


@pytest.mark.parametrize(("malignant_rate", "benign_rate"), [(0.8, 0.1), (0.5, 0.5)])
def test_audit_reports_planted_calipers(malignant_rate, benign_rate, tmp_path):
    manifest = write_phantom(tmp_path / "data", patients=40, seed=0, max_frames=1, size=256)
    rows, rng = read_table(manifest), np.random.default_rng(0)
    rows["is_marked"] = rng.random(len(rows)) < np.where(
        rows.label == "malignant", malignant_rate, benign_rate
    )
    for row in rows[rows.is_marked].itertuples():
        pixels, mask = (np.asarray(Image.open(manifest.parent / path)) for path in (row.image, row.mask))
        marked = draw_calipers(pixels, mask, CaliperStyle.sample_style(rng))
        Image.fromarray(marked).save(manifest.parent / row.image)
    settings = {"test_fraction": 0, "stage1_epochs": 1, "stage2_epochs": 0, "views": 0, "audit": True}
    run = train_classifier(tmp_path / "run", dataset_dir=manifest, **settings)

    audit, page = read_json(run / "metrics.json")["audit"], (run / "report.html").read_text()
    for label, expected_rate in rows.groupby("label")["is_marked"].mean().items():
        assert audit["overlays"][label]["value"] == pytest.approx(expected_rate)
    assert ("overlays" in audit["alarms"]) == ("Shortcut in the overlays" in page) == (malignant_rate > 0.5)
    assert "fraction of frames with calipers or text" in page
