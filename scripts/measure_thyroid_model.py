"""Measure a classifier bundle with a segmenter on data sets that it was not trained on.

python -m scripts.measure_thyroid_model ddti DDTI_DIRECTORY
python -m scripts.measure_thyroid_model nodule_free IMAGE...
python -m scripts.measure_thyroid_model calipers MANIFEST
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import fire
import numpy as np

from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.data.phantom.overlays import CaliperStyle, draw_calipers
from rcaf_monai.evaluation.bootstrap import compute_mean_interval
from rcaf_monai.files import SHIPPED_MODEL
from rcaf_monai.imaging.io.readers import read_frames
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.imaging.overlays import detect_overlays
from rcaf_monai.imaging.panes import find_panes
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.training.segmentation.dataset import collect_cases


def measure_dice(directory: str, bundle: str = SHIPPED_MODEL) -> None:
    """Print the Dice and the statuses of the single-pane frames of a cohort.

    Args:
        directory: a cohort with masks.
        bundle: the classifier.
    """
    predictor, scores, groups, statuses = Predictor.load(bundle), [], [], Counter()
    for case in collect_cases(open_cohort(Path(directory), labels=False).exams):
        frame, reference = case.load()
        if len(find_panes(frame)) == 1:
            mask = predictor.outliner.outline(frame)
            scores.append(compute_dice(mask, reference))
            groups.append(case.exam.group)
            status = (
                predictor.predict([frame], [mask], mask_source="predicted").status if mask.any() else None
            )
            statuses[status or "no_nodule"] += 1
    interval = format_interval(compute_mean_interval(np.array(scores), groups, 2000, 0))
    print(f"Dice on {len(scores)} frames: {interval}, median {np.median(scores):.3f}; {dict(statuses)}")


def count_false_nodules(*paths: str, bundle: str = SHIPPED_MODEL) -> None:
    """Print the number of nodule-free images in which the segmenter marks something.

    Args:
        paths: still images.
        bundle: the classifier.
    """
    outliner = Predictor.load(bundle).outliner
    marked_count = sum(bool(outliner.outline(read_frames(path)[0]).any()) for path in paths)
    print(f"{marked_count} of {len(paths)} images are marked")


def measure_caliper_effect(manifest: str, count: int = 100, bundle: str = SHIPPED_MODEL) -> None:
    """Print how far synthetic calipers move the result of bare images that have no overlay.

    Args:
        manifest: a cohort with masks, which position the calipers.
        count: the number of images, drawn with seed 0.
        bundle: the classifier.
    """
    predictor, rng, shifts, status_changes = Predictor.load(bundle), np.random.default_rng(0), [], 0
    samples = [exam.samples[0] for exam in open_cohort(Path(manifest), labels=False).exams]
    for index in rng.permutation(len(samples)):
        annotated = load_sample(samples[index])
        frame = annotated.frame
        if len(shifts) + status_changes == count:
            break
        if detect_overlays(frame.pixels).mask.any() or (plain := predictor.predict([frame])).status != "ok":
            continue
        pixels = draw_calipers(frame.pixels, annotated.mask, CaliperStyle.sample_style(rng))
        if (marked := predictor.predict([replace(frame, pixels=pixels)])).status == "ok":
            shifts.append(abs(marked.probability - plain.probability))
        else:
            status_changes += 1
    print(f"Shift on {len(shifts)} images: mean {np.mean(shifts):.4f}, maximum {max(shifts):.3f}")
    print(f"{status_changes} further images lost their score")


if __name__ == "__main__":
    fire.Fire({"ddti": measure_dice, "nodule_free": count_false_nodules, "calipers": measure_caliper_effect})
