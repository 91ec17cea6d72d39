"""A bundle's `models/descriptors.pt`: a linear head for each finding that it suggests."""

from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class DescriptorHead:
    """Predicts one of `BINARY_FINDINGS` from the trunk's pooled features. Its fields are the stored keys."""

    weight: Tensor
    """Float32, shape (branches × channels,)."""
    bias: float

    def predict_classes(self, features: Tensor) -> Tensor:
        """Return True for the positive class, shape (...).

        Args:
            features: averaged over a nodule's frames, on the CPU, shape (..., branches × channels).
        """
        return features.double() @ self.weight.double() + self.bias > 0
