"""Access to torch's private operators, which any release may remove."""

from collections.abc import Callable
from operator import attrgetter

import torch
from torch import Tensor


def has_operators(*names: str) -> bool:
    """Return whether torch was built with oneDNN and has all of these operators.

    Args:
        names: dotted paths below `torch`, such as `ops.mkldnn._convolution_pointwise`.
    """
    try:
        attrgetter(*names)(torch)
    except AttributeError:
        return False
    return bool(torch.backends.mkldnn.is_available())


class PackedWeight:
    """Caches a weight in the memory layout that oneDNN requires, which depends on the input's shape.

    Given another layout, the kernel converts it at every call, which can take ten times the kernel's time.

    Args:
        pack: returns the packed weight for an input shape.
    """

    OPERATORS = ("ops.mkldnn._get_mkldnn_serialized_md",)

    def __init__(self, pack: Callable[[torch.Size], Tensor]) -> None:
        self.pack = pack
        self.by_shape: dict[torch.Size, Tensor] = {}
        self.by_layout: dict[bytes, Tensor] = {}

    def __call__(self, shape: torch.Size) -> Tensor:
        """Return the packed weight. Shapes with the same layout use one copy.

        Args:
            shape: the input's shape (N, C, h, w).
        """
        if shape not in self.by_shape:
            packed = self.pack(shape)
            layout = torch.ops.mkldnn._get_mkldnn_serialized_md(packed).numpy().tobytes()
            self.by_shape[shape] = self.by_layout.setdefault(layout, packed)
        return self.by_shape[shape]
