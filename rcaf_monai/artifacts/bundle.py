"""Classifier and segmenter bundles as values. Reading, changing and writing one needs no training run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from rcaf_monai.artifacts.bundle_files import BundleFiles, find_bundle_root, read_metadata
from rcaf_monai.artifacts.descriptor_heads import DescriptorHead
from rcaf_monai.artifacts.frame_registry import FrameRegistry
from rcaf_monai.artifacts.metadata import ClassifierMetadata, SegmenterMetadata
from rcaf_monai.artifacts.tensors import save_tensors
from rcaf_monai.config.model_components import ModelComponents
from rcaf_monai.data.cohort import Exam
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.shift import ShiftReference
from rcaf_monai.files import read_json, to_json_compatible, write_atomically, write_json
from rcaf_monai.networks.adapters import merge_adapters
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.networks.pretrained import read_state_dict

_SEGMENTER_DIRECTORY = "segmenter"
_OOD_FILE, _RANGES_FILE = "models/familiarity.pt", "models/ranges.pt"
_HASHES_FILE, _SIGNATURES_FILE = "models/training_frames.json", "models/training_signatures.pt"
_RECALIBRATION_FRAMES_FILE = "models/recalibration_frames.pt"
_SHIFT_FILE, _DESCRIPTORS_FILE = "models/shift_reference.pt", "models/descriptors.pt"


@dataclass(frozen=True)
class SegmenterBundle:
    """A trained nodule segmenter."""

    metadata: SegmenterMetadata
    files: BundleFiles

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a bundle.

        Args:
            path: a segmenter bundle, a classifier bundle that contains one, or the run that exported either.
        """
        root = find_bundle_root(path)
        root = root / _SEGMENTER_DIRECTORY if (root / _SEGMENTER_DIRECTORY).is_dir() else root
        return cls(read_metadata(root, "segmenter", SegmenterMetadata), BundleFiles.read(root))

    @property
    def components(self) -> ModelComponents:
        """The factory of its transforms."""
        return ModelComponents(self.files.configs["inference"])

    def build_network(self) -> nn.Module:
        """Return the trained network with its adapters merged, on the CPU and in eval mode."""
        return merge_adapters(self.components.build_network(self.files.weights))

    def replace_model_card(self, text: str) -> Self:
        """Return a copy with another model card.

        Args:
            text: Markdown that identifies no patient.
        """
        return replace(self, files=replace(self.files, model_card=text))

    def save(self, output_directory: Path) -> None:
        """Write the bundle atomically.

        Args:
            output_directory: its root.
        """
        with write_atomically(output_directory) as directory:
            self.files.write(directory, self.metadata)


@dataclass(frozen=True)
class ClassifierBundle:
    """A calibrated ensemble, with what is needed to detect inputs that it is not valid for."""

    metadata: ClassifierMetadata
    files: BundleFiles
    ood_tensors: Mapping[str, Tensor]
    """The fields of its `MahalanobisDetector`."""
    activation_ranges: Mapping[str, Mapping[str, Tensor]]
    """The ranges for integer precisions, by submodule name; empty if none was checked."""
    training_frame_hashes: frozenset[str]
    training_frame_signatures: Tensor | None = None
    """A row of bytes for each training frame, which recognizes a recompressed copy but holds no image."""
    segmenter: SegmenterBundle | None = None
    recalibration_frames: FrameRegistry = field(default_factory=FrameRegistry)
    """The frames that any recalibration since training was fitted on."""
    shift_reference: ShiftReference | None = None
    """What a new cohort is compared with, as a whole."""
    descriptor_heads: Mapping[str, DescriptorHead] = field(default_factory=dict)
    """A head for each finding that the bundle suggests."""

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a bundle.

        Args:
            path: its directory, or that of the run that exported it.
        """
        root = find_bundle_root(path)
        metadata = read_metadata(root, "classifier", ClassifierMetadata)
        shift_arrays = {k: v.numpy() for k, v in _read_optional_tensors(root / _SHIFT_FILE).items()}
        heads = _read_optional_tensors(root / _DESCRIPTORS_FILE)
        return cls(
            metadata,
            BundleFiles.read(root),
            read_state_dict(root / _OOD_FILE),
            _read_optional_tensors(root / _RANGES_FILE),
            frozenset(read_json(root / _HASHES_FILE)),
            _read_optional_tensors(root / _SIGNATURES_FILE).get("signatures"),
            SegmenterBundle.load(root) if metadata.has_segmenter else None,
            recalibration_frames=FrameRegistry(**_read_optional_tensors(root / _RECALIBRATION_FRAMES_FILE)),
            shift_reference=ShiftReference(**shift_arrays) if shift_arrays else None,
            descriptor_heads={name: DescriptorHead(**fields) for name, fields in heads.items()},
        )

    @property
    def components(self) -> ModelComponents:
        """The factory of its transforms."""
        return ModelComponents(self.files.configs["inference"])

    @property
    def training_frames(self) -> FrameRegistry:
        """The frames that the network was trained on."""
        return FrameRegistry(sorted(self.training_frame_hashes), self.training_frame_signatures)

    def match_seen_exams(self, exams: Sequence[Exam]) -> list[bool]:
        """Return whether each exam holds a frame that the bundle was trained or recalibrated on.

        Args:
            exams: validated exams.
        """
        matches = (frames.match_exams(exams) for frames in (self.training_frames, self.recalibration_frames))
        return [any(pair) for pair in zip(*matches, strict=True)]

    def build_network(self) -> Ensemble:
        """Return the trained ensemble, on the CPU and in eval mode."""
        return cast(Ensemble, self.components.build_network(self.files.weights))

    def replace_rule(self, rule: DecisionRule) -> Self:
        """Return a copy with another calibration, in its metadata and in its exported graph.

        Args:
            rule: the calibration and thresholds.
        """
        calibration = {"temperature": rule.temperature, "intercept": rule.intercept}
        weights = {**self.files.weights, **{key: torch.tensor(value) for key, value in calibration.items()}}
        return replace(
            self, metadata=replace(self.metadata, rule=rule), files=replace(self.files, weights=weights)
        )

    def replace_given_mask_rule(self, rule: DecisionRule | None, mask_sources: Iterable[str] = ()) -> Self:
        """Return a copy that accepts given masks, or none, beside those of its segmenter.

        Args:
            rule: the calibration and thresholds for given masks.
            mask_sources: the sources of the masks that it was fitted on.
        """
        sources = tuple(sorted({*mask_sources, "predicted"}))
        return replace(self, metadata=replace(self.metadata, given_mask_rule=rule, mask_sources=sources))

    def save(self, output_directory: Path) -> None:
        """Write the bundle atomically.

        Args:
            output_directory: its root.
        """
        with write_atomically(output_directory) as directory:
            save_tensors(directory / _OOD_FILE, self.ood_tensors)
            self.files.write(directory, self.metadata, self._build_id_salt())
            if self.recalibration_frames.hashes:
                save_tensors(directory / _RECALIBRATION_FRAMES_FILE, vars(self.recalibration_frames))
            write_json(directory / _HASHES_FILE, sorted(self.training_frame_hashes))
            if self.training_frame_signatures is not None:
                save_tensors(directory / _SIGNATURES_FILE, {"signatures": self.training_frame_signatures})
            if self.activation_ranges:
                save_tensors(directory / _RANGES_FILE, self.activation_ranges)
            if self.shift_reference:
                arrays = vars(self.shift_reference)
                save_tensors(directory / _SHIFT_FILE, {k: torch.tensor(v) for k, v in arrays.items()})
            if heads := self.descriptor_heads:
                save_tensors(directory / _DESCRIPTORS_FILE, {k: vars(head) for k, head in heads.items()})
            if self.segmenter:
                self.segmenter.save(directory / _SEGMENTER_DIRECTORY)

    def _build_id_salt(self) -> bytes:
        """Serialize what a recalibration changes outside `models/model.pt`; empty for a trained bundle."""
        metadata = self.metadata
        if metadata.recalibration is None:
            return b""
        rules = [rule for rule in (metadata.rule, metadata.given_mask_rule) if rule]
        fields = json.dumps(to_json_compatible([metadata.recalibration, *rules]))
        return fields.encode() + b"".join(tensor.numpy().tobytes() for tensor in self.ood_tensors.values())


def _read_optional_tensors(path: Path) -> dict[str, Any]:
    return read_state_dict(path) if path.exists() else {}
