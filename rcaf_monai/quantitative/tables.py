"""A cohort's features as tables, with one row for each frame or for each lesion."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

from rcaf_monai.data.cohort import ID_COLUMNS, Exam, Exclusion, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.files import write_csv
from rcaf_monai.quantitative.features import Measurement, measure_panes
from rcaf_monai.quantitative.settings import FeatureSettings
from rcaf_monai.quantitative.views import combine_views, get_pane_view, select_transverse_views

_MIN_PARALLEL_SAMPLE_COUNT = 48


def build_frame_table(
    exams: Sequence[Exam], settings: FeatureSettings, dataset_path: Path, workers: int | None = None
) -> pd.DataFrame:
    """Measure every frame, and return the content of `features.csv`: a row for each sample and pane.

    Args:
        exams: the exams to measure.
        settings: thresholds and distances.
        dataset_path: a manifest or a directory. The `image` column is relative to that directory.
        workers: the number of processes; None for one per core.
    """
    root = (dataset_path.parent if dataset_path.is_file() else dataset_path).absolute()
    samples = [(exam, number, sample) for exam in exams for number, sample in enumerate(exam.samples, 1)]
    job_count = (workers or -1) if len(samples) >= _MIN_PARALLEL_SAMPLE_COUNT else 1
    parallel = Parallel(job_count, return_as="generator")
    results = parallel(delayed(_measure_sample)(sample, settings) for _, _, sample in samples)
    results = tqdm(results, "Measuring", len(samples), leave=False, unit="frame", delay=2, disable=None)
    rows = [
        {**exam.ids, **_identify_sample(sample, root), **values, "sample_number": number}
        for (exam, number, sample), pane_rows in zip(samples, results, strict=True)
        for values in pane_rows
    ]
    return pd.DataFrame(rows).astype(
        {"frame": "Int64", "pane": "Int64", "spacing_row_mm": float, "spacing_column_mm": float}
    )


def write_feature_tables(
    output_directory: Path, frames: pd.DataFrame, exclusions: Sequence[Exclusion]
) -> None:
    """Write `features.csv` and, if there are exclusions, `excluded.csv`.

    Args:
        output_directory: the run directory.
        frames: a table from `build_frame_table`.
        exclusions: the frames and patients that were excluded.
    """
    write_csv(output_directory / "features.csv", frames)
    if exclusions:
        write_csv(output_directory / "excluded.csv", pd.DataFrame(exclusions)[["item", "kind", "reason"]])


def count_frames(frames: pd.DataFrame) -> int:
    """Count the measured frames. A split screen counts once, although each of its panes has a row.

    Args:
        frames: a table from `build_frame_table`.
    """
    return len(frames.drop_duplicates([*ID_COLUMNS, "sample_number"]))


def count_remarks(frames: pd.DataFrame) -> Counter[str]:
    """Count the frames that have each reason for a missing value, and each warning.

    Args:
        frames: a table from `build_frame_table`.
    """
    reasons = [entry.partition(":")[0] for cell in frames["reason"] for entry in cell.split("; ") if entry]
    warnings = [entry for cell in frames["warnings"] for entry in cell.split("; ") if entry]
    return Counter([*(f"values are missing, as {reason}" for reason in reasons), *warnings])


def build_lesion_rows(frames: pd.DataFrame) -> pd.DataFrame:
    """Return the ids and the 21 features of each lesion (the lesion protocol).

    Args:
        frames: a table from `build_frame_table`.
    """
    return pd.DataFrame(
        dict(zip(ID_COLUMNS, key, strict=True)) | _combine_rows(rows)
        for key, rows in frames.groupby([*ID_COLUMNS], sort=False)
    )


def build_image_rows(frames: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each frame, with its lesion's transverse aspect ratio (the paper's protocol).

    Args:
        frames: a table from `build_frame_table`.
    """
    table = frames.copy()
    for _, rows in frames.groupby([*ID_COLUMNS], sort=False):
        other_views = rows.index.delete(select_transverse_views(list(rows["view"])))
        table.loc[other_views, "aspect_ratio"] = _combine_rows(rows)["aspect_ratio"]
    return table


def _combine_rows(rows: pd.DataFrame) -> dict[str, float]:
    return combine_views(rows.to_dict("records"), list(rows["view"]))


def _identify_sample(sample: Sample, root: Path) -> dict[str, object]:
    image = sample.image.absolute()
    path = image.relative_to(root) if image.is_relative_to(root) else image
    return {"image": path.as_posix(), "frame": sample.frame}


def _measure_sample(sample: Sample, settings: FeatureSettings) -> list[dict[str, object]]:
    measurements = measure_panes(load_sample(sample), settings)
    view = get_pane_view(sample.view, len(measurements))
    return [{"view": view, **_build_row(sample, measurement)} for measurement in measurements]


def _build_row(sample: Sample, measurement: Measurement) -> dict[str, object]:
    frame = measurement.pane.frame
    warnings = list(measurement.warnings)
    if sample.mask_source == "box":
        warnings.append("the mask is a bounding box, so it includes other tissue and has no shape or margin")
    row_mm, column_mm = frame.spacing or (None, None)
    return {
        **measurement.values,
        "spacing_row_mm": row_mm,
        "spacing_column_mm": column_mm,
        "reference": "automatic" if measurement.lesion.parenchyma is None else "given",
        "mask_source": sample.mask_source,
        "parts": measurement.component_count,
        "refinement_dice": measurement.refinement_dice,
        "synthetic": frame.synthetic,
        "reason": measurement.format_reasons(),
        "warnings": "; ".join(warnings),
        "pane": measurement.pane.number,
    }
