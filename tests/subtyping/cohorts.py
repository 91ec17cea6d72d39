"""Feature tables and small cohorts on disk, for the tests of the study."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from rcaf_monai.config.training import SubtypeConfig
from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.quantitative.settings import FEATURES
from rcaf_monai.subtyping.dataset import SubtypeDataset
from tests.quantitative.phantoms import make_speckled_nodule

CONFIG = SubtypeConfig(
    dataset_dir=None,
    output_dir=Path("unused"),
    target="subtype",
    classes=(),
    protocol="lesion",
    refine=True,
    feature_settings=None,
    feature_set="uncorrelated",
    trees=20,
    top=10,
    test_fraction=0.3,
    repeats=3,
    resamples=50,
    seed=0,
    split_seed=0,
    workers=1,
    phantom={},
)


def simulate_frames(seed, effect=0.0, sizes=(14, 18, 90), lesions=1):
    """Return a cohort, its classes and two correlated views of each lesion.

    Class k shifts feature k by `effect` SDs.
    """
    rng, rows, classes = np.random.default_rng(seed), [], {}
    for index, label in enumerate(rng.permutation(np.repeat([0, 1, 2], sizes))):
        for lesion in range(lesions):
            key, centre = (f"p{index}", "", str(lesion)), rng.normal(size=21) + effect * np.eye(21)[label]
            classes[key] = ("FTC", "MTC", "PTC")[label]
            for view in "transverse", "longitudinal":
                rows.append([*key, f"{key}{view}", None, view, *(centre + rng.normal(0, 0.2, 21))])
    columns = ["patient_id", "exam_id", "lesion_id", "image", "frame", "view", *FEATURES]
    exams = [Exam(patient, (), exam, lesion, group=patient) for patient, exam, lesion in classes]
    return (
        Cohort(tuple(exams), "simulated"),
        classes,
        pd.DataFrame(rows, columns=columns).assign(reference="automatic"),
    )


def simulate_dataset(seed, protocol="lesion", **options):
    cohort, classes, frames = simulate_frames(seed, **options)
    return SubtypeDataset.from_frames(frames, cohort.exams, classes, protocol)


def write_cohort(directory, kinds, views=("transverse",)):
    """Write a manifest with a patient for each of `kinds`. Each new kind has larger nodules."""
    rows, order = [], list(dict.fromkeys(kinds))
    for index, kind in enumerate(kinds):
        for view_index, view in enumerate(views):
            stem, diameter = f"{index}{view}", 5 + 4 * order.index(kind) + index / 50
            arrays = make_speckled_nodule(
                (110, 130), (0.2, 0.2), diameter, seed=10 * index + view_index, centre=(9 + index % 5, 12)
            )
            names = {"image": f"{stem}.png", "mask": f"{stem}m.png"}
            for name, array in zip(names.values(), arrays, strict=True):
                Image.fromarray(array).save(directory / name)
            rows.append(
                {"patient_id": f"0{index}-id", **names, "kind": kind, "view": view, "spacing_mm": 0.2}
            )
    pd.DataFrame(rows).to_csv(directory / "manifest.csv", index=False)
    return directory / "manifest.csv"
