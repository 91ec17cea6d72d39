"""Writing and hashing tensors."""

import hashlib
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path

import torch
from torch import Tensor, nn

from rcaf_monai.files import write_atomically


def save_tensors(path: Path, content: Mapping[str, object]) -> None:
    """Write `torch.save`'s format atomically. Python writes, as torch reports ENOSPC as an internal error.

    Args:
        path: the file.
        content: tensors and plain values, which `torch.load(weights_only=True)` can read.
    """
    buffer = BytesIO()
    torch.save(content, buffer)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getbuffer())


def hash_weights(networks: Iterable[nn.Module]) -> str:
    """Return the SHA-256 of the state of some networks.

    Args:
        networks: the networks, on any device.
    """
    return hash_tensors(tensor for network in networks for tensor in network.state_dict().values())


def hash_tensors(tensors: Iterable[Tensor]) -> str:
    """Return the SHA-256 of the values of some tensors.

    Args:
        tensors: the tensors, in order, on any device.
    """
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
