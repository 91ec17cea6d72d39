"""`train`, `evaluate`, `predict` and `features` as functions. torch is imported when a call needs it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import fields
from io import StringIO
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pandas as pd

from rcaf_monai.api.results import EvaluationResult, FeatureResult, PredictionResult, TrainingResult
from rcaf_monai.config.analysis import FeaturesConfig
from rcaf_monai.config.entries import merge_entries
from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.data.sources.dataframe import write_dataframe_manifest
from rcaf_monai.errors import InputError, find_input_error, reject_unknown_names
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.files import parse_dataclass, read_json, unescape_formula

Data: TypeAlias = str | Path | pd.DataFrame
Overlays = str | Path | Sequence[str | Path]

_MANIFEST_NAME = "DataFrame.csv"
_SKIPPED_COLUMNS = ("item", "kind", "reason")


def train_model(
    data: Data | None = None, *, output_dir: str | Path, config: Overlays = (), **options: object
) -> TrainingResult:
    """Cross-validate, calibrate and test a classifier, as `rcaf train` does.

    Args:
        data: a manifest, a directory in a known layout, or a DataFrame; None for the phantom.
        output_dir: the run directory.
        config: overlays, by name or path.
        options: any option of the command, such as `folds=5`.
    """
    from rcaf_monai.workflows import train

    if not output_dir:
        raise InputError(f"output_dir is {output_dir!r}.", "Give the directory that is to hold the bundle.")
    with _prepare_paths(data, output_dir) as (data_path, directory):
        settings, components = _build_arguments("train", config, data_path, directory, options)
        if settings.distributed:
            raise InputError("train_model trains in one process.", "Run `rcaf train` under torchrun.")
        metrics = train.run(settings, components)
        assert metrics is not None
        return TrainingResult(metrics, _read_table(directory / "predictions.csv"), directory)


def evaluate_bundle(
    data: Data,
    bundle: str | Path,
    *,
    output_dir: str | Path | None = None,
    config: Overlays = (),
    **options: object,
) -> EvaluationResult:
    """Test a bundle on a labelled cohort, as `rcaf evaluate` does.

    Args:
        data: a manifest, a directory in a known layout, or a DataFrame.
        bundle: a classifier bundle, or the run that exported it.
        output_dir: receives the command's files; with None, no file is kept.
        config: overlays, by name or path.
        options: any option of the command, such as `split="test"`.
    """
    from rcaf_monai.workflows import evaluate

    with _prepare_paths(data, output_dir) as (data_path, directory):
        options = options | {"bundle": bundle} | ({} if output_dir else {"figures": False})
        arguments = _build_arguments("evaluate", config, data_path, directory, options)
        metrics = evaluate.run(*arguments)
        predictions = _read_table(directory / "predictions.csv")
        return EvaluationResult(metrics, predictions, directory if output_dir else None)


def predict_exams(
    data: Data,
    bundle: str | Path,
    *,
    output_dir: str | Path | None = None,
    embeddings: bool = False,
    config: Overlays = (),
    **options: object,
) -> PredictionResult:
    """Score exams, as `rcaf predict` does.

    Args:
        data: a manifest, an image, a DICOM file, a directory of them, or a DataFrame.
        bundle: a classifier bundle, or the run that exported it.
        output_dir: receives the command's files; with None, no file is kept.
        embeddings: whether to return the embedding of each scored frame and exam.
        config: overlays, by name or path.
        options: any option of the command, such as `prevalence=0.1`.
    """
    from rcaf_monai.inference.embeddings import EmbeddingCollector
    from rcaf_monai.inference.nodule_table import COLUMN_TYPES, TEXT_COLUMNS
    from rcaf_monai.workflows import predict

    collector = EmbeddingCollector()
    with _prepare_paths(data, output_dir) as (data_path, directory):
        arguments = _build_arguments("inference", config, data_path, directory, options | {"bundle": bundle})
        predictions = predict.run(*arguments, on_result=collector.add_result if embeddings else None)
        shift_path = directory / "shift.json"
        return PredictionResult(
            predictions if output_dir else predictions.drop(columns="page"),
            _read_table(directory / "nodules.csv", TEXT_COLUMNS).astype(COLUMN_TYPES),
            _read_skipped_items(directory / "skipped.csv"),
            parse_dataclass(ShiftResult, read_json(shift_path)) if shift_path.exists() else None,
            collector.build_embeddings() if embeddings else None,
            directory if output_dir else None,
        )


def extract_features(data: Data, *, output_dir: str | Path | None = None, **options: object) -> FeatureResult:
    """Measure the 21 quantitative features of every frame, as `rcaf features` does.

    Args:
        data: a manifest, a directory in a known layout, or a DataFrame.
        output_dir: receives the command's files; with None, no file is kept.
        options: any option of the command, such as `refine=False`.
    """
    from rcaf_monai.workflows import features

    reject_unknown_names(options, [field.name for field in fields(FeaturesConfig)])
    with _prepare_paths(data, output_dir) as (data_path, directory):
        table = features.run(FeaturesConfig.parse(options | {"data": data_path, "output_dir": directory}))
        skipped = _read_skipped_items(directory / "excluded.csv")
        return FeatureResult(table, skipped, directory if output_dir else None)


@contextmanager
def _prepare_paths(data: Data | None, output_dir: str | Path | None) -> Iterator[tuple[Path | None, Path]]:
    """Yield the absolute input and output paths, and raise the user's errors as plain `InputError`s."""
    if not isinstance(data, str | PathLike | pd.DataFrame | None):
        raise InputError(f"data is a {type(data).__name__}.", "Give a path or a DataFrame.")
    stdout_context = nullcontext() if output_dir else redirect_stdout(StringIO())  # it names deleted files
    with TemporaryDirectory() as name, stdout_context:
        manifest_path = Path(name).resolve() / _MANIFEST_NAME
        try:
            if isinstance(data, pd.DataFrame):
                write_dataframe_manifest(data, manifest_path)
                data = manifest_path
            directory = _resolve_path(output_dir or Path(name) / "output")
            yield None if data is None else _resolve_path(data), directory
        except Exception as error:
            cause = find_input_error(error)
            if cause is None:
                raise
            texts = (cause.cause, cause.fix) if isinstance(cause, InputError) else (str(cause),)
            raise InputError(*(text.replace(str(manifest_path), _MANIFEST_NAME) for text in texts)) from None


def _resolve_path(path: str | PathLike[str]) -> Path:
    if path == "":
        raise InputError("data is an empty string.", "Give a path or a DataFrame.")
    return Path(path).expanduser().resolve()


def _build_arguments(
    name: str, overlays: Overlays, data_path: Path | None, directory: Path, options: Mapping[str, object]
) -> tuple[Any, Any]:
    """Return the validated config and the component factory that the workflow takes."""
    from rcaf_monai.config.loading import build_workflow_arguments

    overrides = {**({"dataset_dir": data_path} if data_path else {}), **options, "output_dir": directory}
    for key in overrides.keys() & {"bundle", "subtype_model"}:
        if str(overrides[key]).startswith(("$", "@", "%")):  # MONAI would take a relative path for syntax
            overrides[key] = Path(str(overrides[key])).absolute()
    entries = merge_entries(name, [overlays] if isinstance(overlays, Path) else overlays, overrides)
    settings, components = build_workflow_arguments(name, entries)
    return settings, components


def _read_table(path: Path, text_columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read an output table back, with its ids, reasons and `text_columns` as the text that was written."""
    converters = dict.fromkeys([*ID_COLUMNS, *_SKIPPED_COLUMNS, *text_columns], unescape_formula)
    na_values = {name: [""] for name in pd.read_csv(path, nrows=0) if name not in converters}
    return pd.read_csv(
        path,
        converters=converters,
        keep_default_na=False,
        na_values=na_values,
        dtype={"fold": "Int64"},
        float_precision="round_trip",
    )


def _read_skipped_items(path: Path) -> pd.DataFrame:
    return _read_table(path) if path.exists() else pd.DataFrame(columns=_SKIPPED_COLUMNS)
