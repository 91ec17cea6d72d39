"""The settings of `rcaf recalibrate`. The docstring is the command's `--help`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Gt, Lt

from rcaf_monai.config.base import Config, Fraction, NonNegativeInt, PositiveInt, Precision


@dataclass(frozen=True)
class RecalibrateConfig(Config):
    """Refit a bundle's calibration, thresholds and out-of-distribution check on a local labelled cohort.

    The network is not retrained. Rows marked `test` are held out, and scored with the new bundle.

    Args:
        dataset_dir: a labelled manifest, or a directory in a known layout.
        bundle: the directory that `rcaf train` or `rcaf recalibrate` exported.
        output_dir: receives bundle/, metrics.json, predictions.csv and report.html.
        sensitivity: the target of the sensitivity threshold; by default the bundle's own.
        confidence: the probability that the threshold reaches the target; 0 takes the point estimate.
        resamples: the number of bootstrap resamples.
        seed: the seed of the folds and the bootstrap.
        device_name: auto, cpu, cuda or cuda:N.
        precision: float32 turns off the reduced precisions that the bundle was checked in.
    """

    dataset_dir: Path
    bundle: Path
    output_dir: Path
    sensitivity: Annotated[float, Gt(0), Lt(1)] | None = None
    confidence: Fraction = 0.9
    resamples: PositiveInt = 2000
    seed: NonNegativeInt = 0
    device_name: str = "auto"
    precision: Precision = "auto"
