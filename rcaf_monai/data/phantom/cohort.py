"""A phantom cohort on disk: PNG files and their manifest."""

from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from rcaf_monai.data.phantom.patient import PATTERNS, Shortcut, sample_patient
from rcaf_monai.data.phantom.screen import Size
from rcaf_monai.data.phantom.simulate import simulate_stills
from rcaf_monai.errors import InputError
from rcaf_monai.files import write_csv
from rcaf_monai.imaging.io.raster import SYNTHETIC_CHUNK

MIN_PARALLEL_PATIENT_COUNT = 400
"""The cohort size from which worker processes repay their start-up time."""


def write_phantom(
    output_directory: Path,
    *,
    patients: int,
    seed: int,
    max_frames: int = 10,
    mean_frames: float = 2.84,
    size: Size = None,
    shortcut: Shortcut | None = None,
    malignant_share: float = 0.4,
) -> Path:
    """Write a cohort and return its manifest, which is written last.

    Args:
        output_directory: receives `images/`, `masks/`, `parenchyma/` and `manifest.csv`.
        patients: the number of patients.
        seed: determines the cohort, on any number of cores.
        max_frames: the maximum number of frames for a patient.
        mean_frames: the mean number of frames for a patient, before `max_frames` is applied.
        size: the screen size in pixels; see `Size`.
        shortcut: `margin` prints the diagnosis beside the scan. `outline` gives malignant nodules a
            star-shaped mask and benign ones an ellipse, and makes the pixels independent of the diagnosis.
        malignant_share: the fraction of patients who are malignant, in [0, 1].
    """
    if shortcut not in (None, *get_args(Shortcut)):
        raise InputError(f"The phantom has no shortcut called {shortcut!r}.", "Choose margin or outline.")
    if min(patients, max_frames, mean_frames) < 1 or not 0 <= malignant_share <= 1:
        raise InputError(
            f"The phantom has patients={patients}, mean_frames={mean_frames}, max_frames={max_frames} "
            f"and malignant_share={malignant_share}.",
            "Give counts of 1 or more, and a malignant_share in [0, 1].",
        )
    output_directory = Path(output_directory).resolve()
    for name in "images", "masks", "parenchyma":
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    malignant_count = round(patients * malignant_share)
    diagnoses = _allocate_diagnoses(1, malignant_count) + _allocate_diagnoses(0, patients - malignant_count)
    frame_counts = np.minimum(1 + rng.negative_binomial(3, 3 / (2 + mean_frames), patients), max_frames)
    write = delayed(_write_patient)
    rows = Parallel(n_jobs=-1 if patients >= MIN_PARALLEL_PATIENT_COUNT else 1)(
        write(
            output_directory,
            f"P{index + 1:05}",
            patient_rng,
            *diagnoses[diagnosis_index],
            frame_counts[index],
            size,
            shortcut,
        )
        for index, (diagnosis_index, patient_rng) in enumerate(
            zip(rng.permutation(patients), rng.spawn(patients), strict=True)
        )
    )
    write_csv(output_directory / "manifest.csv", pd.DataFrame([row for patient in rows for row in patient]))
    return output_directory / "manifest.csv"


def _allocate_diagnoses(label: int, count: int) -> list[tuple[int, str]]:
    """Return the label and subtype of `count` patients, by quota so that a small cohort has every subtype."""
    edges = np.cumsum([pattern.fraction for pattern in PATTERNS.values()])
    return [(label, list(PATTERNS)[np.searchsorted(edges, (index + 0.5) / count)]) for index in range(count)]


def _write_patient(
    output_directory: Path,
    patient_id: str,
    rng: np.random.Generator,
    label: int,
    subtype: str,
    frame_count: int,
    size: Size,
    shortcut: Shortcut | None,
) -> list[dict[str, object]]:
    patient = sample_patient(rng, label, subtype, shortcut)
    marker = PngInfo()
    marker.add_text(SYNTHETIC_CHUNK, "1")
    rows: list[dict[str, object]] = []
    for index, still in enumerate(simulate_stills(rng, patient, frame_count, size)):
        name = f"{patient_id}_{index + 1}.png"
        paths = {"image": f"images/{name}", "mask": f"masks/{name}", "parenchyma": f"parenchyma/{name}"}
        for path, array in zip(
            paths.values(), (still.frame.pixels, still.mask, still.parenchyma), strict=True
        ):
            Image.fromarray(np.asarray(array)).save(output_directory / path, pnginfo=marker, compress_level=1)
        rows.append(
            {
                "patient_id": patient_id,
                **paths,
                "label": "malignant" if label else "benign",
                "subtype": subtype if label else "",
                "spacing_mm": still.frame.spacing and still.frame.spacing[0],
                "view": "longitudinal" if index % 2 else "transverse",
                "age": patient.age,
                "sex": patient.sex,
            }
        )
    return rows
