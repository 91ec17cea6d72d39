"""Settings of the commands that apply a bundle. Their defaults and descriptions are in `configs/`."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, Self

from annotated_types import Gt, Lt

from rcaf_monai.config.base import Config, Names, NonNegativeInt, PositiveInt, Precision


@dataclass(frozen=True)
class PredictorConfig(Config):
    """The settings that `predict` and `evaluate` share. Without `bundle`, the config's own bundle is used."""

    dataset_dir: Path
    bundle: Path | None
    output_dir: Path
    prevalence: Annotated[float, Gt(0), Lt(1)] | None
    refuse: bool
    device_name: str
    precision: Precision


@dataclass(frozen=True)
class PredictConfig(PredictorConfig):
    """The settings of `configs/inference.yaml`."""

    subtype_model: Path | None
    system: Literal["acr", "eu"] = "acr"
    """This and `date_order` have defaults, since a bundle of release 0.1.0 stores neither."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """Validate the settings. `output_dir` defaults to the first unused of `runs/predict[-N]`.

        Args:
            values: settings by field name, typed or as text.
        """
        if values.get("output_dir") is None:
            paths = (Path("runs", "predict" + f"-{number}" * (number > 1)) for number in count(1))
            values = {**values, "output_dir": next(path for path in paths if not path.exists())}
        return super().parse(values)


@dataclass(frozen=True)
class EvaluateConfig(PredictorConfig):
    """The settings of `configs/evaluate.yaml`."""

    split: Literal["all", "test"]
    masks: Literal["auto", "predicted"]
    subgroups: Names
    clinical: Names
    figures: bool
    resamples: PositiveInt
    seed: NonNegativeInt


@dataclass(frozen=True)
class SegmentConfig(Config):
    """The settings of `configs/segment.yaml`."""

    dataset_dir: Path
    bundle: Path
    output_dir: Path
    any_body_part: bool
    dicom_seg: bool
    device_name: str


@dataclass(frozen=True)
class ExportConfig(Config):
    """Copy a model, with all of its weights, to a directory that predicts without a network.

    Args:
        bundle: thyroid-tn3k, a bundle directory, or the run that holds one.
        output_dir: the new bundle directory.
    """

    bundle: Path
    output_dir: Path
