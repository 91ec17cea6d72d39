"""Low-rank adapters (Hu et al., 2021, arXiv:2106.09685): fine-tuning that leaves the checkpoint unchanged."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

Network = TypeVar("Network", bound=nn.Module)

_GAIN = 2.0


class AdaptedLinear(nn.Module):
    """Computes (W + 2 U D) x + b. U starts at zero, so the layer starts as the one that it replaces.

    Args:
        layer: the layer whose `weight` W and `bias` b are kept, under the same names.
        rank: the number of rows of D, `down`, and of columns of U, `up`.
    """

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.weight, self.bias, self.gain = layer.weight, layer.bias, _GAIN
        self.down = nn.Parameter(nn.Linear(layer.in_features, rank, bias=False).weight.detach())
        self.up = nn.Parameter(torch.zeros(layer.out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs, shape (..., out_features).

        Args:
            inputs: shape (..., in_features).
        """
        update = functional.linear(self.gain * functional.linear(inputs, self.down), self.up)
        return update + functional.linear(inputs, self.weight, self.bias)

    def build_merged_layer(self) -> nn.Linear:
        """Return a frozen layer that computes the same function with one matrix product."""
        layer = nn.Linear(self.down.shape[1], self.up.shape[0], device="meta")
        weight = self.weight + self.gain * self.up @ self.down
        layer.load_state_dict({"weight": weight.detach(), "bias": self.bias.detach()}, assign=True)
        return layer.requires_grad_(False)


def add_adapters(network: nn.Module, rank: int) -> None:
    """Replace each linear layer with an `AdaptedLinear`, in place.

    Args:
        network: the module that holds the layers.
        rank: the rank of each adapter.
    """
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear):
            network.set_submodule(name, AdaptedLinear(layer, rank))


def merge_adapters(network: Network) -> Network:
    """Replace each `AdaptedLinear` with its merged layer, in place, and return `network`.

    Args:
        network: a trained network, with or without adapters.
    """
    for name, layer in list(network.named_modules()):
        if isinstance(layer, AdaptedLinear):
            network.set_submodule(name, layer.build_merged_layer())
    return network


def list_adapter_parameters(network: nn.Module) -> list[nn.Parameter]:
    """Return the factors of all adapters.

    Args:
        network: any module.
    """
    layers = [layer for layer in network.modules() if isinstance(layer, AdaptedLinear)]
    return [factor for layer in layers for factor in (layer.down, layer.up)]
