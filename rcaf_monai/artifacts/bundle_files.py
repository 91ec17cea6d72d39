"""The files that every kind of bundle has: weights, MONAI's configs and metadata, and the model card."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Self, TypeVar

import torch
from torch import Tensor

from rcaf_monai import __version__
from rcaf_monai.artifacts.metadata import BUNDLE_FORMAT, BundleMetadata
from rcaf_monai.artifacts.shipped import find_shipped_bundle
from rcaf_monai.artifacts.tensors import save_tensors
from rcaf_monai.config.entries import redact_paths
from rcaf_monai.errors import InputError
from rcaf_monai.files import (
    SHIPPED_MODEL,
    JsonObject,
    get_resource_path,
    is_shipped_model,
    parse_dataclass,
    read_json,
    write_json,
    write_text,
)
from rcaf_monai.networks.pretrained import read_state_dict
from rcaf_monai.output_journal import hash_file

MODEL_CARD_FILE, RESULTS_FILE = "docs/README.md", "docs/metrics.json"
_METADATA_FILE, _WEIGHTS_FILE = "configs/metadata.json", "models/model.pt"
_CONFIG_NAMES = ("train", "inference", "evaluate")
_COMMAND_BY_KIND = {"classifier": "rcaf train", "segmenter": "rcaf train_segmenter"}

MetadataType = TypeVar("MetadataType", bound=BundleMetadata)


@dataclass(frozen=True)
class BundleFiles:
    """The content of a MONAI Bundle, without this package's own metadata."""

    weights: Mapping[str, Tensor]
    """The state dict of `network_def`."""
    configs: Mapping[str, JsonObject]
    """Each config by its file stem."""
    monai_metadata: JsonObject
    model_card: str = ""
    training_results: JsonObject | None = None
    """The aggregate results of the run that trained it."""

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Read the files. The weights are memory-mapped.

        Args:
            directory: the bundle's root, which `read_metadata` has accepted.
        """
        paths = {name: directory / "configs" / f"{name}.json" for name in _CONFIG_NAMES}
        card_path, results_path = directory / MODEL_CARD_FILE, directory / RESULTS_FILE
        return cls(
            read_state_dict(directory / _WEIGHTS_FILE),
            {name: read_json(path) for name, path in paths.items() if path.exists()},
            read_json(directory / _METADATA_FILE),
            card_path.read_text("utf-8") if card_path.exists() else "",
            read_json(results_path) if results_path.exists() else None,
        )

    def write(self, directory: Path, metadata: BundleMetadata, id_salt: bytes = b"") -> None:
        """Write the files, with paths redacted. Configs are JSON, as `monai.bundle.load` requires.

        Args:
            directory: the bundle's root.
            metadata: the `rcaf` section. Its `model_id` is computed from the weights.
            id_salt: further content that the `model_id` depends on.
        """
        save_tensors(directory / _WEIGHTS_FILE, {name: value.cpu() for name, value in self.weights.items()})
        digest = hash_file(directory / _WEIGHTS_FILE)
        digest = hashlib.sha256(digest.encode() + id_salt).hexdigest() if id_salt else digest
        metadata = replace(metadata, model_id=digest[:12])
        write_json(directory / _METADATA_FILE, self.monai_metadata | {"rcaf": metadata})
        for name, entries in self.configs.items():
            write_json(directory / "configs" / f"{name}.json", redact_paths(entries))
        write_text(directory / MODEL_CARD_FILE, self.model_card)
        if self.training_results is not None:
            write_json(directory / RESULTS_FILE, self.training_results)
        shutil.copyfile(get_resource_path("configs") / "logging.conf", directory / "configs" / "logging.conf")
        shutil.copyfile(get_resource_path("LICENSE"), directory / "LICENSE")


def build_monai_metadata() -> JsonObject:
    """Return the project's `configs/metadata.json` with the installed package versions."""
    metadata: JsonObject = read_json(get_resource_path("configs") / "metadata.json")
    return metadata | {
        "monai_version": version("monai"),
        "pytorch_version": torch.__version__.partition("+")[0],
        "numpy_version": version("numpy"),
        "required_packages_version": {"rcaf-monai": __version__, "pytorch-ignite": version("pytorch-ignite")},
    }


def find_bundle_root(path: str | Path) -> Path:
    """Return the absolute root of a bundle.

    Args:
        path: the bundle's directory, that of the run that exported it, or the shipped model's name.
    """
    if is_shipped_model(path):
        return find_shipped_bundle()
    directory = Path(path).expanduser().resolve()
    return directory / "bundle" if (directory / "run.json").exists() else directory


def read_metadata(directory: Path, kind: str | None, metadata_type: type[MetadataType]) -> MetadataType:
    """Return a bundle's `rcaf` metadata, or raise `InputError` if this release cannot open the bundle.

    Args:
        directory: the bundle's root.
        kind: `classifier` or `segmenter`; None accepts either.
        metadata_type: the dataclass of that kind.
    """
    command = _COMMAND_BY_KIND[kind or "classifier"]
    fix = f"Give the bundle directory that `{command}` wrote, or {SHIPPED_MODEL}."
    try:
        content = read_json(directory / _METADATA_FILE)["rcaf"]
        stored_kind, stored_format = content["kind"], content["format"]
        if kind in (None, stored_kind) and stored_format <= BUNDLE_FORMAT:
            read_json(directory / "configs" / "inference.json")
            return parse_dataclass(metadata_type, content)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{directory} is not a trained rcaf-monai bundle, or is damaged.", fix) from error
    if kind not in (None, stored_kind):
        raise InputError(f"{directory} is a {stored_kind} bundle, not a {kind}.", fix)
    raise InputError(
        f"{directory} has bundle format {stored_format}, from a later release.", "Upgrade rcaf-monai."
    )
