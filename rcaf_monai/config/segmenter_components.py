"""Factories of the components that `configs/segmenter.yaml` declares."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch
import yaml
from torch import nn

from rcaf_monai.config.entries import merge_entries, redact_paths, select_entries
from rcaf_monai.config.scope import ComponentScope, resolve_config
from rcaf_monai.config.training import SegmenterConfig
from rcaf_monai.files import JsonObject, get_resource_path, to_json_compatible

if TYPE_CHECKING:
    from monai.engines import Trainer

    from rcaf_monai.data.cohort import Cohort, Exam


@dataclass(frozen=True)
class SegmenterTrainingComponents:
    """What trains one segmenter."""

    network: nn.Module
    trainer: "Trainer"
    handlers: list[object]
    device: torch.device
    frame_count: int
    step_count: int


@dataclass(frozen=True)
class SegmenterComponents:
    """Builds the parts of a segmenter's training. Each call returns new objects.

    Args:
        config: the validated settings.
        entries: the resolved config.
    """

    config: SegmenterConfig
    entries: JsonObject

    @classmethod
    def load(cls, *overlays: str | Path, **overrides: object) -> Self:
        """Return the factory of `configs/segmenter.yaml`.

        Args:
            overlays: names or paths of overlays, in order.
            overrides: values by MONAI id.
        """
        entries = merge_entries("segmenter", overlays, overrides)
        return cls(*resolve_config(SegmenterConfig, "segmenter", entries))

    def build_cohort(self, directory: Path) -> "Cohort":
        """Return the validated cohort, with its test patients assigned.

        Args:
            directory: where the phantom is written, if there is no `dataset_dir`.
        """
        cohort: Cohort = ComponentScope(self.entries, {"work_directory": directory}).build_entry("cohort")
        return cohort

    def build_network(self) -> nn.Module:
        """Return the network with its pretrained encoder, on the device, initialized from `seed`."""
        return self._build_seeded_network(ComponentScope(self.entries))

    def build_training(
        self, exams: Sequence["Exam"], checkpoint_path: Path, title: str
    ) -> SegmenterTrainingComponents:
        """Return a new network with its trainer.

        Args:
            exams: the training exams.
            checkpoint_path: the file from which an interrupted training resumes.
            title: the text of the progress bar.
        """
        objects = {"exams": tuple(exams), "checkpoint": checkpoint_path, "title": title}
        scope = ComponentScope(self.entries, objects)
        return SegmenterTrainingComponents(
            network=self._build_seeded_network(scope),
            trainer=scope.build_entry("train::trainer"),
            handlers=scope.build_entry("train::handlers"),
            device=scope.build_entry("device"),
            frame_count=len(scope.build_entry("train::dataset")),
            step_count=scope.build_entry("total_steps"),
        )

    def list_settings(self) -> JsonObject:
        """Return the settings with paths redacted, for the report and the model card."""
        settings = redact_paths(to_json_compatible(self.config))
        return {key: value for key, value in settings.items() if key not in ("dataset_dir", "output_dir")}

    def build_bundle_configs(self) -> dict[str, JsonObject]:
        """Return the training config, and the inference config joined to this network and its transforms."""
        inference = yaml.safe_load((get_resource_path("bundle") / "segmenter_inference.yaml").read_bytes())
        model = select_entries(self.entries, ["network_def", "resize", "restore"])
        imports = [*inference["imports"], *model.pop("imports", ())]
        panes = {"split_panes": self.config.split_panes}
        return {"inference": model | inference | {"imports": imports} | panes, "train": self.entries}

    def _build_seeded_network(self, scope: ComponentScope) -> nn.Module:
        torch.manual_seed(self.config.seed)
        network: nn.Module = scope.build_entry("network")
        return network
