"""Settings of the commands that train. Their defaults and descriptions are in `configs/`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Lt, MultipleOf

from rcaf_monai.config.base import (
    Config,
    Fraction,
    Names,
    NonNegativeFloat,
    NonNegativeInt,
    Pooling,
    PositiveInt,
    Precision,
)
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject


@dataclass(frozen=True)
class TrainConfig(Config):
    """The settings of `configs/train.yaml`."""

    dataset_dir: Path | None
    output_dir: Path
    masks: Literal["given", "predicted", "both"]
    calibration_fraction: Annotated[float, Gt(0), Lt(1)]
    pooling: Pooling
    subgroups: Names
    clinical: Names
    seed: NonNegativeInt
    split_seed: NonNegativeInt
    test_fraction: Fraction
    drop_test_copies: bool
    folds: Annotated[int, Ge(2)]
    validation_fraction: Fraction
    validate_on_fold: bool
    site_validation: bool
    stage1_epochs: NonNegativeInt
    stage2_epochs: NonNegativeInt
    patience: NonNegativeInt | None
    stage1_lr: NonNegativeFloat
    stage2_lr: NonNegativeFloat
    encoder_lr: NonNegativeFloat
    average_weights: bool
    weight_decay: NonNegativeFloat
    dropout: Fraction
    batch_size: PositiveInt
    max_frames: NonNegativeInt
    encoder_weights: str
    image_size: Annotated[int, Ge(32)]
    scan_area: bool
    remove_overlays: bool
    views: NonNegativeInt
    cache_gb: NonNegativeFloat
    calibrate_intercept: bool
    sensitivity: float
    confidence: float
    resamples: PositiveInt
    audit: bool
    figures: bool
    device_name: str
    precision: Precision
    distributed: bool
    cautions: list[str]
    segmenter: JsonObject
    model_description: str
    training_description: str
    unused_settings: Names

    def __post_init__(self) -> None:
        if self.distributed and self.masks != "given":
            raise InputError(f"--masks {self.masks} trains on one device.", "Run it without torchrun.")


@dataclass(frozen=True)
class SegmenterConfig(Config):
    """The settings of `configs/segmenter.yaml`."""

    dataset_dir: Path | None
    output_dir: Path
    seed: NonNegativeInt
    split_seed: NonNegativeInt
    test_fraction: Fraction
    validation_fraction: Fraction
    steps: PositiveInt | None
    batch_size: PositiveInt
    encoder_lr: NonNegativeFloat
    layer_decay: NonNegativeFloat
    frozen_blocks: NonNegativeInt
    adapter_rank: NonNegativeInt
    decoder_lr: NonNegativeFloat
    weight_decay: NonNegativeFloat
    encoder_weights: str
    depth: PositiveInt
    image_size: Annotated[int, Ge(14), MultipleOf(14)]
    start_size: Annotated[int, Ge(14), MultipleOf(14)] | None
    scan_area: bool
    remove_overlays: bool
    split_panes: bool
    mirror: bool
    threshold: Fraction
    peak: Fraction
    speck: Fraction
    resamples: NonNegativeInt
    device_name: str
    precision: Precision


@dataclass(frozen=True)
class SubtypeConfig(Config):
    """The settings of `configs/subtype.yaml`."""

    dataset_dir: Path | None
    output_dir: Path
    target: str
    classes: Names
    protocol: Literal["lesion", "paper"]
    refine: bool
    feature_settings: JsonObject | None
    feature_set: Literal["uncorrelated", "paper"]
    trees: Annotated[int, Ge(10)]
    top: PositiveInt
    test_fraction: Annotated[float, Gt(0), Lt(1)]
    repeats: NonNegativeInt
    resamples: NonNegativeInt
    seed: NonNegativeInt
    split_seed: NonNegativeInt
    workers: PositiveInt | None
    phantom: JsonObject
