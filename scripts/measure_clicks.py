"""Measure the Dice that one simulated click adds to a segmenter's masks. docs/label.md has the results.

python -m scripts.measure_clicks BUNDLE MANIFEST [--other_count 40] [--output_csv FILE]
"""

from pathlib import Path

import fire
import numpy as np
import pandas as pd
from scipy import ndimage

from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.sources.manifest import read_manifest
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.frame import AnnotatedFrame, Mask
from rcaf_monai.imaging.measurement import compute_dice
from rcaf_monai.inference.clicks import Point, apply_clicks
from rcaf_monai.inference.outliner import Outliner


def simulate_click(reference: Mask, generator: np.random.Generator) -> Point:
    """Return a random pixel that is at least half as far from the nodules' boundary as any other.

    Args:
        reference: the true nodules, shape (rows, columns).
        generator: the source of randomness.
    """
    distances = ndimage.distance_transform_edt(np.pad(reference, 1))[1:-1, 1:-1]
    row, column = generator.choice(np.argwhere(distances >= distances.max() / 2)).tolist()
    return row, column


def score_click(outliner: Outliner, annotated: AnnotatedFrame, proposal: Mask, seed: int) -> dict[str, float]:
    """Return the Dice before a click, after it, and after also removing the false components by a click each.

    Args:
        outliner: the segmenter.
        annotated: a frame with its true mask.
        proposal: the segmenter's mask of the frame.
        seed: of the click's position.
    """
    reference = annotated.mask
    click = simulate_click(reference, np.random.default_rng(seed))
    try:
        corrected = apply_clicks(outliner, annotated.frame, proposal, [click], [])
    except InputError:  # the click is outside the scan area
        corrected = proposal
    labels, _ = ndimage.label(corrected, np.ones((3, 3)))
    cleaned = corrected & np.isin(labels, labels[reference])
    masks = {"before": proposal, "after": corrected, "after_removals": cleaned}
    return {name: compute_dice(mask, reference) for name, mask in masks.items()}


def main(bundle: str, manifest: str, other_count: int = 40, output_csv: str | None = None) -> None:
    """Print the mean Dice of the worst tenth of the frames, and of a random sample of the others.

    Args:
        bundle: a segmenter, or a classifier that contains one.
        manifest: frames with nodule masks that the segmenter was not trained on.
        other_count: the size of that sample, which shows what a click does to a good mask.
        output_csv: a file for the Dice of each clicked frame.
    """
    outliner = Outliner.load(bundle)
    cohort = read_manifest(Path(manifest), DataRequirements(labels=False)).cohort
    samples = [sample for exam in cohort.exams for sample in exam.samples]
    frames = [load_sample(sample) for sample in samples]
    proposals = [outliner.outline(annotated.frame) for annotated in frames]
    scores = [compute_dice(mask, annotated.mask) for mask, annotated in zip(proposals, frames, strict=True)]
    worst, others = np.split(np.argsort(scores, kind="stable"), [round(len(frames) / 10)])
    groups = {"worst tenth": worst, "others": np.random.default_rng(0).permutation(others)[:other_count]}
    table = pd.DataFrame(
        {"group": name, "image": samples[index].name}
        | score_click(outliner, frames[index], proposals[index], index)
        for name, indices in groups.items()
        for index in indices
    )
    if output_csv:
        table.to_csv(output_csv, index=False)
    print(f"{len(frames)} frames, mean Dice {np.mean(scores):.3f}")
    for name, rows in table.groupby("group", sort=False):
        gains = rows["after"] - rows["before"]
        print(
            f"{name}, {len(rows)} frames: {rows['before'].mean():.3f} to {rows['after'].mean():.3f}, gain "
            f"{gains.mean():+.3f} (standard error {gains.sem():.3f}); "
            f"{rows['after_removals'].mean():.3f} after also removing the false components"
        )


if __name__ == "__main__":
    fire.Fire(main)
