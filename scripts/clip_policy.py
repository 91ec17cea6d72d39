"""Compare policies for selecting a clip's frames, on phantom sweeps in which most frames miss the nodule.

python -m scripts.clip_policy BUNDLE [--patients 80] [--frames 60]
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan

import fire
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score
from tqdm import trange

from rcaf_monai import Predictor
from rcaf_monai.data.phantom import simulate_frames, simulate_sweep
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.inference.frame_selection import select_clip_frames
from rcaf_monai.inference.key_frames import MAX_KEY_FRAMES
from scripts.benchmark.measure import print_table


@dataclass(frozen=True)
class PolicyResult:
    """One patient's result under one policy. The defaults describe a referral for lack of a nodule."""

    label: int
    probability: float = 1.0
    scored_count: int = 0
    nodule_free_count: int = 0
    """The number of scored frames whose reference mask is empty."""
    still_attention: float = nan


def main(bundle: str, patients: int = 80, frames: int = 60) -> None:
    """Print a Markdown table with a row for each policy.

    Args:
        bundle: a bundle trained on the phantom with `--masks predicted`.
        patients: the number of new phantom patients, each with one still and one sweep.
        frames: the length of each sweep.
    """
    predictor, results = Predictor.load(bundle, refuse=False), defaultdict(list)
    for index in trange(patients):
        for name, result in _apply_policies(predictor, index % 2, 10_000 + index, frames).items():
            results[name].append(result)
    print_table(
        ["Frames", "ROC-AUC", "Brier", "Scored", "Of which miss", "The still's attention"],
        [[name, *_format_summary(policy_results)] for name, policy_results in results.items()],
    )


def _apply_policies(predictor: Predictor, label: int, seed: int, frame_count: int) -> dict[str, PolicyResult]:
    """Simulate one patient, and score the still together with the sweep frames that each policy selects."""
    assert predictor.outliner, "the bundle contains no segmenter"
    reference = [
        *simulate_sweep(label=label, seed=seed, frames=frame_count),
        *simulate_frames(label=label, seed=seed, frames=1),
    ]
    predicted = [replace(item, mask=predictor.outliner.outline(item.frame)) for item in reference]
    still_index, find_area = frame_count, predictor.resize.find_area
    is_valid = [
        not find_frame_defect(item.frame, item.mask, find_area(item.frame.pixels), is_predicted=True)
        for item in predicted
    ]
    selections = {
        "The still alone": [],
        "Every frame": range(frame_count),
        f"{MAX_KEY_FRAMES} evenly spaced frames": [
            int((step + 0.5) * frame_count / MAX_KEY_FRAMES) for step in range(MAX_KEY_FRAMES)
        ],
        "The rule": select_clip_frames(predicted[:still_index], find_area, is_predicted=True).indices,
    }
    results = dict.fromkeys(selections, PolicyResult(label))
    for name, selection in selections.items():
        if indices := [index for index in (*selection, still_index) if is_valid[index]]:
            result = predictor.predict(
                [predicted[i].frame for i in indices],
                [predicted[i].mask for i in indices],
                mask_source="predicted",
                lesion_id="1",
            )
            results[name] = PolicyResult(
                label,
                result.probability,
                scored_count=len(indices),
                nodule_free_count=sum(not reference[index].mask.any() for index in indices),
                still_attention=result.attention[-1] if is_valid[still_index] else 0.0,
            )
    return results


def _format_summary(results: Sequence[PolicyResult]) -> list[str]:
    table = pd.DataFrame(results)
    return [
        f"{roc_auc_score(table['label'], table['probability']):.3f}",
        f"{brier_score_loss(table['label'], table['probability']):.3f}",
        f"{table['scored_count'].mean():.1f}",
        f"{table['nodule_free_count'].mean():.1f}",
        f"{table['still_attention'].mean():.2f}",
    ]


if __name__ == "__main__":
    fire.Fire(main)
