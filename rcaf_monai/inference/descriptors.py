"""Suggested descriptors. A suggestion is never a `Descriptors` value, so it cannot enter the points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rcaf_monai.tirads.binary_findings import BINARY_FINDINGS
from rcaf_monai.tirads.descriptors import CYSTIC_COMPOSITIONS, Descriptors

if TYPE_CHECKING:
    from torch import Tensor

    from rcaf_monai.artifacts.descriptor_heads import DescriptorHead

SUGGESTION_COLUMNS = {f.descriptor: f"suggested_{f.descriptor}" for f in BINARY_FINDINGS.values()}
"""The column of `nodules.csv` for each descriptor that can be suggested."""


@dataclass(frozen=True)
class Suggestion:
    """The class that a bundle predicts for a descriptor that was not typed."""

    descriptor: str
    text: str
    """Such as `solid`, or `isoechoic or hyperechoic`."""


def suggest_descriptors(
    heads: Mapping[str, "DescriptorHead"], trunk_features: "Tensor", typed: Descriptors
) -> tuple[Suggestion, ...]:
    """Return a suggestion from each head whose descriptor is missing; none for a typed cyst.

    Args:
        heads: the bundle's heads, by their keys in `BINARY_FINDINGS`.
        trunk_features: those of one nodule's frames, shape (frame_count, branches, channels).
        typed: the nodule's typed findings.
    """
    if typed.composition in CYSTIC_COMPOSITIONS:
        return ()
    features = trunk_features.flatten(1).mean(0).cpu()
    return tuple(
        Suggestion(f.descriptor, (f.positive if heads[name].predict_classes(features) else f.negative).text)
        for name, f in BINARY_FINDINGS.items()
        if name in heads and f.descriptor in typed.missing_names
    )


def format_suggestion_columns(suggestions: Sequence[Suggestion]) -> dict[str, str]:
    """Return a cell for each of `SUGGESTION_COLUMNS`; empty where nothing is suggested.

    Args:
        suggestions: those of one nodule.
    """
    return {
        column: "; ".join(suggestion.text for suggestion in suggestions if suggestion.descriptor == name)
        for name, column in SUGGESTION_COLUMNS.items()
    }
