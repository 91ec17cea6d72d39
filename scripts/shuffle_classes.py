"""A control for leakage: the subtype study on classes permuted between patients, under both protocols.

Run from the repository root: python -m scripts.shuffle_classes RUN [--shuffles 50]
RUN is the output directory of `rcaf subtype` with the default protocol.
"""

from pathlib import Path

import fire
import numpy as np
import pandas as pd

from rcaf_monai.artifacts.run_directory import RunRecord
from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import ID_COLUMNS, Cohort, Exam
from rcaf_monai.quantitative.settings import DEFAULTS
from rcaf_monai.subtyping.metrics import compare_with_chance
from rcaf_monai.subtyping.missingness import select_complete_cases
from rcaf_monai.subtyping.study import fit_split, select_first_split


def read_table(path):
    """Read a CSV file of the run, with ids and views as text."""
    text_columns = [*ID_COLUMNS, "view"]
    return pd.read_csv(path, dtype=dict.fromkeys(text_columns, str)).fillna(dict.fromkeys(text_columns, ""))


def main(run, shuffles=50):
    """Print each protocol's mean test balanced accuracy, and how many models pass the chance test."""
    directory = Path(run)
    lesions = read_table(directory / "predictions.csv")
    frames = read_table(directory / "features.csv").merge(lesions[[*ID_COLUMNS]])
    config = SubtypeConfig.parse(RunRecord.read(directory).settings)
    exams = tuple(
        Exam(patient_id, (), exam_id, lesion_id, group=patient_id)
        for patient_id, exam_id, lesion_id in lesions[[*ID_COLUMNS]].to_numpy()
    )
    print(f"Chance is {1 / lesions['class'].nunique():.3f}")
    for protocol in "lesion", "paper":
        scores, accepted_count = [], 0
        for seed in range(shuffles):
            permuted_classes = np.random.default_rng(seed).permutation(lesions["class"])
            classes = {exam.key: name for exam, name in zip(exams, permuted_classes, strict=True)}
            dataset = select_complete_cases(Cohort(exams, run), classes, frames, DEFAULTS, protocol).dataset
            result = fit_split(dataset, select_first_split(dataset, config), config, seed)
            scores.append(result.compute_scores(result.reduced_forest, "test").balanced_accuracy.value)
            accepted_count += compare_with_chance(result, config).is_above_chance
        standard_error = np.std(scores, ddof=1) / np.sqrt(shuffles)
        print(
            f"{protocol}: balanced accuracy {np.mean(scores):.3f}, standard error {standard_error:.3f}; "
            f"{accepted_count} of {shuffles} models pass the chance test"
        )


if __name__ == "__main__":
    fire.Fire(main)
