"""Measure on BUS-BRA whether benign lesions dilute a cancer, and what it costs not to pool two views.

python -m scripts.measure_nodules BUSBRA_DIRECTORY RUN_DIRECTORY

A small `plus` model is trained on some patients, unless RUN_DIRECTORY holds it. Other patients are scored by
`Predictor`, without spacing, laterality or view. Giving a `lesion_id` provides the pooled baseline.
"""

import argparse
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from rcaf_monai import Predictor, train_model
from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.sources.layouts.busbra import BusBraLayout
from rcaf_monai.inference.result import ExamFrame, ExamResult
from rcaf_monai.inference.runner import EncodedFrames

TRAINING_PATIENT_COUNT, TEST_PATIENT_COUNT, DRAWS_PER_CANCER, RESAMPLE_COUNT = 200, 300, 2, 2000


def train_bundle(exams: Sequence[Exam], run_directory: Path) -> None:
    """Train `plus` at 112 pixels on all of `exams`, into `run_directory`."""
    rows = [(e.patient_id, s.image, s.mask, e.label) for e in exams for s in e.samples]
    manifest = pd.DataFrame(rows, columns=["patient_id", "image", "mask", "label"])
    options = {
        "image_size": 112,
        "audit": False,
        "test_fraction": 0,
        "precision": "float32",
        "figures": False,
    }
    train_model(manifest, output_dir=run_directory, config="plus", resamples=200, **options)


def cache_encodings(predictor: Predictor) -> None:
    """Make `predictor` encode each pair of a file and a mask once."""
    encode_frames, cache = predictor.encode_frames, dict[tuple[str, int], EncodedFrames]()

    def encode_cached(frames: Sequence[ExamFrame]) -> EncodedFrames:
        keys = [(frame.name, hash(frame.mask.tobytes())) for frame in frames]
        cache.update({k: encode_frames([f]) for k, f in zip(keys, frames, strict=True) if k not in cache})
        return reduce(EncodedFrames.append_frames, (cache[key] for key in keys))

    predictor.encode_frames = encode_cached  # type: ignore[method-assign]


def predict_together(predictor: Predictor, exams: Sequence[Exam], lesion_id: str = "") -> ExamResult:
    """Score the images of all `exams` as one exam, which a non-empty `lesion_id` pools."""
    samples = tuple(sample for exam in exams for sample in exam.samples)
    return predictor.predict_exam(Exam("", samples, lesion_id=lesion_id))


def print_ranking(predictor: Predictor, exams: Sequence[Exam]) -> None:
    """Print the ROC-AUC of two-view `exams` by nodule and pooled, with a paired bootstrap interval."""
    labels = np.array([exam.label for exam in exams])
    logits = np.array([[predict_together(predictor, [e], i).logit for i in ("", "1")] for e in tqdm(exams)])
    by_nodule, pooled = (roc_auc_score(labels, column) for column in logits.T)
    draws = np.random.default_rng(0).integers(len(exams), size=(RESAMPLE_COUNT, len(exams)))
    differences = [np.subtract(*(roc_auc_score(labels[d], c) for c in logits[d].T)) for d in draws]
    low, high = np.percentile(differences, [2.5, 97.5])
    print(f"ROC-AUC of {len(exams)} patients: {by_nodule:.3f} by nodule, {pooled:.3f} pooled")
    print(f"Difference: {by_nodule - pooled:+.4f} ({low:+.4f} to {high:+.4f})", flush=True)


def print_referrals(predictor: Predictor, exams: Sequence[Exam]) -> None:
    """Print how often each cancer of `exams` is referred alone, and beside two of their benign lesions."""
    benign, cancers = ([exam for exam in exams if exam.label == label] for label in (0, 1))
    rng, rows = Random(0), []
    for cancer in tqdm(cancers):
        rows.append({"exam": "the cancer alone", **predict_together(predictor, [cancer]).decisions})
        for _ in range(DRAWS_PER_CANCER):
            parts = rng.sample([cancer, *rng.sample(benign, 2)], 3)
            result, images = predict_together(predictor, parts), {sample.image for sample in cancer.samples}
            nodule = next(n for n in result.nodules if any(view.frame.path in images for view in n.views))
            rows.append({"exam": "with two benign: the exam", **result.decisions})
            rows.append({"exam": "with two benign: the cancer's nodule", **nodule.decisions})
            rows.append(
                {"exam": "with two benign: pooled", **predict_together(predictor, parts, "1").decisions}
            )
    print(f"Fraction referred, of {len(cancers)} cancers:")
    print(pd.DataFrame(rows).groupby("exam", sort=False).mean().round(3).to_string())


def main() -> None:
    """Parse the arguments, train if necessary, and print both measurements."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("run_directory", type=Path)
    arguments = parser.parse_args()
    cohort = BusBraLayout().read_cohort(arguments.directory.resolve(), DataRequirements()).cohort
    exams = Random(0).sample(cohort.exams, len(cohort.exams))
    if not (arguments.run_directory / "report.html").exists():
        train_bundle(exams[:TRAINING_PATIENT_COUNT], arguments.run_directory)
    test_exams = [exam for exam in exams[TRAINING_PATIENT_COUNT:] if len(exam.samples) == 2]
    predictor = Predictor.load(arguments.run_directory, refuse=False)
    cache_encodings(predictor)
    print_ranking(predictor, test_exams[:TEST_PATIENT_COUNT])
    print_referrals(predictor, test_exams[:TEST_PATIENT_COUNT])


if __name__ == "__main__":
    main()
