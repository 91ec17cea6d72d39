"""Factories of the components that `configs/train.yaml` declares."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import nn

from rcaf_monai.config.entries import merge_entries, read_entries, redact_paths, select_entries
from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.config.scope import ComponentScope, resolve_config
from rcaf_monai.config.training import TrainConfig
from rcaf_monai.files import JsonObject

if TYPE_CHECKING:
    from monai.engines import Trainer

    from rcaf_monai.data.cohort import Cohort
    from rcaf_monai.evaluation.calibration import Calibrator
    from rcaf_monai.inference.evaluator import ExamEvaluator
    from rcaf_monai.networks.ensemble import Ensemble
    from rcaf_monai.networks.fold_model import FoldModel
    from rcaf_monai.networks.frame_encoder import FrameEncoder
    from rcaf_monai.training.cache.features import FeatureStore
    from rcaf_monai.training.cache.frames import FrameStore
    from rcaf_monai.training.estimators.base import Estimator, FoldSplit
    from rcaf_monai.training.estimators.stage import StageNetwork
    from rcaf_monai.training.scoring import BootstrapHandler

_INTERNAL_KEYS = (
    *("dataset_dir", "output_dir", "bundle_root", "imports", "cautions", "unused_settings"),
    *("components", "fold", "stage"),
)


@dataclass(frozen=True)
class StageComponents:
    """What trains one stage of one fold."""

    trainer: "Trainer"
    network: "StageNetwork"
    optimizer: torch.optim.Optimizer
    handlers: list[object]


@dataclass(frozen=True)
class ClassifierComponents:
    """Builds the parts of a classifier's training. Each call returns new objects.

    Args:
        config: the validated settings.
        entries: the resolved config.
        shared_objects: objects that every component receives in place of the entries with their ids.
    """

    config: TrainConfig
    entries: JsonObject
    shared_objects: Mapping[str, nn.Module] = field(default_factory=dict)

    @classmethod
    def load(cls, *overlays: str | Path, **overrides: object) -> Self:
        """Return the factory of `configs/train.yaml`.

        Args:
            overlays: names or paths of overlays, in order.
            overrides: values by MONAI id.
        """
        return cls(*resolve_config(TrainConfig, "train", merge_entries("train", overlays, overrides)))

    def load_pretrained_networks(self) -> Self:
        """Return a factory that shares the networks listed under `pretrained`, seeded and loaded once."""
        torch.manual_seed(self.config.seed)
        return replace(self, shared_objects=self._build_entry("pretrained"))

    def build_device(self) -> torch.device:
        """Return the training device."""
        return torch.device(self._build_entry("device"))

    def build_cohort(self, directory: Path) -> "Cohort":
        """Return the validated cohort, with its splits and folds assigned.

        Args:
            directory: where the phantom is written, if there is no `dataset_dir`.
        """
        cohort: Cohort = self._build_entry("cohort", work_directory=directory)
        return cohort

    def build_frame_store(self, cohort: "Cohort", directory: Path) -> "FrameStore":
        """Return the store of the development frames.

        Args:
            cohort: the cohort, with its splits.
            directory: where the store keeps its temporary files.
        """
        frames: FrameStore = self._build_entry("frames", cohort=cohort, work_directory=directory)
        return frames

    def build_feature_store(self, frames: "FrameStore") -> "FeatureStore":
        """Return the cache of the frozen encoder's outputs.

        Args:
            frames: the development frames.
        """
        features: FeatureStore = self._build_entry("features", frames=frames)
        return features

    def build_estimator(self) -> "Estimator":
        """Return the estimator, which can refer to this factory as `@components`."""
        estimator: Estimator = self._build_entry("estimator", components=self)
        return estimator

    def build_fold_model(self) -> "FoldModel":
        """Return an untrained model for one fold, initialized from torch's global generator."""
        model: FoldModel = self._build_entry("network")
        return model

    def build_stage(
        self, model: "FoldModel", stage: int, split: "FoldSplit", features: "FeatureStore"
    ) -> StageComponents:
        """Return the trainer of one stage, with its loaders, loss, optimizer and handlers.

        Args:
            model: the fold's model, which the trainer updates.
            stage: 1 trains the head; 2 also trains the encoder's trainable layers.
            split: the fold's training and validation exams.
            features: the feature cache.
        """
        scope = self._open_scope(
            network=model,
            stage=stage,
            fold=split.index,
            exams=split,
            features=features,
            frames=features.frames,
        )
        entry_ids = ("train::trainer", "stage_network", "optimizer", "train::handlers")
        return StageComponents(*map(scope.build_entry, entry_ids))

    def build_ensemble(self, fold_count: int) -> "Ensemble":
        """Return `network_def`, with untrained members.

        Args:
            fold_count: the number of members.
        """
        ensemble: Ensemble = self._build_entry("network_def", folds=fold_count)
        return ensemble

    def build_validation_transform(self) -> DictTransform:
        """Return the transform from resized frames and masks to the network's input, without augmentation."""
        transform: DictTransform = self._build_entry("validate::preprocessing")
        return transform

    def build_audit_encoder(self) -> tuple["FrameEncoder", torch.dtype]:
        """Return the pretrained encoder of the shortcut audit, and the dtype to run it in."""
        return self._build_entry("encoder"), self._build_entry("dtype")

    def build_calibrator(self) -> "Calibrator":
        """Return the calibrator, which validates its own settings."""
        calibrator: Calibrator = self._build_entry("calibrator")
        return calibrator

    def build_bootstrap(self) -> "BootstrapHandler":
        """Return the handler that computes a split's metrics."""
        bootstrap: BootstrapHandler = self._build_entry("bootstrap")
        return bootstrap

    def build_evaluator(self, split: str) -> "ExamEvaluator":
        """Return the engine that scores a split.

        Args:
            split: `development` or `test`.
        """
        evaluator: ExamEvaluator = self._build_entry(f"{split}_evaluator")
        return evaluator

    def describe_augmentation(self) -> str:
        """Return the class and arguments of each augmentation transform."""
        return "; ".join(map(_describe_entry, self.entries["augmentation"])) or "none"

    def describe_optimization(self) -> str:
        """Return `training_description`, or the class names if an overlay has outdated that text."""
        defaults, keys = read_entries("train"), ("loss", "optimizer", "lr_scheduler")
        default_text = ComponentScope(self.entries | _select_keys(defaults, "training_description"))
        is_outdated = _select_keys(self.entries, *keys) != _select_keys(defaults, *keys) and (
            self.config.training_description == default_text.build_entry("training_description")
        )
        if is_outdated:
            return ", ".join(_describe_entry(self.entries[key]) for key in keys)
        return self.config.training_description

    def list_settings(self, fold_count: int) -> JsonObject:
        """Return the scalar settings that affected the run, with paths redacted, for its report.

        Args:
            fold_count: the number of folds, which a manifest's own folds decide.
        """
        hidden_keys = [*_INTERNAL_KEYS, *self.config.unused_settings]
        hidden_keys += ["calibration_fraction"] * (self.config.masks != "both")
        settings: JsonObject = redact_paths(
            {
                key: value
                for key, value in (self.entries | {"folds": fold_count}).items()
                if _is_literal(value) and key not in hidden_keys and "description" not in key
            }
        )
        return settings

    def build_bundle_configs(self, fold_count: int) -> dict[str, JsonObject]:
        """Return the training config, and the shipped configs joined to this network and its transforms.

        Args:
            fold_count: the number of ensemble members.
        """
        training = self.entries | {"distributed": False, "device_name": "auto", "folds": fold_count}
        model = select_entries(training, ["network_def", "preprocessing"])
        # Label and Deploy load the weights into `network` if there is one, which in training is one fold.
        model = json.loads(re.sub(r"@network\b", "@member", json.dumps(model)))
        model["member"] = model.pop("network")
        return {"train": training} | {name: model | read_entries(name) for name in ("inference", "evaluate")}

    def _open_scope(self, **objects: object) -> ComponentScope:
        return ComponentScope(self.entries, {**self.shared_objects, **objects})

    def _build_entry(self, entry_id: str, **objects: object) -> Any:
        return self._open_scope(**objects).build_entry(entry_id)


def _select_keys(entries: JsonObject, *keys: str) -> JsonObject:
    return {key: entries[key] for key in keys}


def _is_literal(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_literal, value))
    return isinstance(value, str | int | float | None) and not str(value).startswith(("@", "$"))


def _describe_entry(entry: object) -> str:
    if not isinstance(entry, dict):
        return str(entry)
    arguments = {k: v for k, v in redact_paths(entry).items() if _is_literal(v) and not k.startswith("_")}
    class_name = str(entry.get("_target_")).rpartition(".")[2]
    return f"{class_name}({', '.join(f'{key}={value}' for key, value in arguments.items())})"
