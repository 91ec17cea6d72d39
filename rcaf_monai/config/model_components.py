"""Factories of the network and the transforms that a bundle's `inference.json` declares."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rcaf_monai.config.scope import ComponentScope
from rcaf_monai.files import JsonObject

if TYPE_CHECKING:
    from rcaf_monai.transforms.bag import ResizeScand

DictTransform = Callable[[dict[str, Any]], dict[str, Any]]
"""A MONAI dictionary transform."""


class ModelComponents:
    """Builds the parts of an exported model.

    Args:
        entries: the bundle's inference config.
    """

    def __init__(self, entries: JsonObject) -> None:
        self._entries = entries

    @property
    def split_panes(self) -> bool:
        """Whether a segmenter takes one pane at a time. A bundle without the entry takes whole frames."""
        return bool(self._entries.get("split_panes", False))

    def build_network(self, weights: Mapping[str, Tensor]) -> nn.Module:
        """Return `network_def`, frozen and in eval mode.

        Args:
            weights: its state dict. The tensors are assigned, not copied.
        """
        with torch.device("meta"), _SkipNormalInitialization():  # random weights cost more than real ones
            network: nn.Module = ComponentScope(self._entries).build_entry("network_def")
        network.load_state_dict(weights, assign=True)
        return network.eval().requires_grad_(False)

    def build_classifier_transforms(self) -> tuple["ResizeScand", DictTransform]:
        """Return a classifier's `resize` and `packing`."""
        scope = ComponentScope(self._entries)
        return scope.build_entry("resize"), scope.build_entry("packing")

    def build_segmenter_transforms(self) -> tuple[DictTransform, DictTransform]:
        """Return a segmenter's `resize` and `restore`."""
        scope = ComponentScope(self._entries)
        return scope.build_entry("resize"), scope.build_entry("restore")


class _SkipNormalInitialization(TorchFunctionMode):
    """Skips `normal_`, which on the meta device imports torch's compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if func is Tensor.normal_ else func(*args, **(kwargs or {}))
