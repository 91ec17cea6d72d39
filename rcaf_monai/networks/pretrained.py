"""Reading weights from a local file or the Hugging Face Hub."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol, TypeVar, runtime_checkable
from zipfile import is_zipfile

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from rcaf_monai.errors import InputError

Network = TypeVar("Network", bound=nn.Module)

REVISIONS = {
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
_STATE_DICT_KEYS = ("state_dict", "model_state_dict", "model")
_RESAVE_FIX = "Load it in your own code if you trust it, and torch.save its state dict as plain tensors."


@runtime_checkable
class PretrainedStateLoader(Protocol):
    """A network whose published checkpoint has other tensor names than its own state dict."""

    def load_pretrained_state(self, weights: Mapping[str, Tensor]) -> None:
        """Load a checkpoint; raise `KeyError` for a missing tensor and `RuntimeError` for a wrong shape.

        Args:
            weights: the checkpoint's tensors, by their published names.
        """


def load_pretrained(network: Network, weights: str) -> Network:
    """Load pretrained weights into `network`, and return it. Surplus tensors are ignored.

    Args:
        network: a `PretrainedStateLoader`, or any module whose tensor names are those of the checkpoint.
        weights: a Hugging Face model name, a local file, or `random` to keep the initial weights.
    """
    if weights == "random":
        return network
    state = read_weights(weights)
    try:
        if isinstance(network, PretrainedStateLoader):
            network.load_pretrained_state(state)
        else:
            names = [name for name in network.state_dict() if not name.endswith("num_batches_tracked")]
            network.load_state_dict({name: state[name] for name in names}, strict=False)
    except (KeyError, RuntimeError) as error:
        detail = str(error).splitlines()[-1].strip()
        cause = f"the tensor {detail} is missing." if isinstance(error, KeyError) else detail
        raise InputError(
            f"the weights {weights} do not fit {type(network).__name__}: {cause}",
            "Give weights of the same architecture: a ResNet with torchvision's or timm's tensor names, "
            "or DINOv2 with Hugging Face's.",
        ) from error
    return network


def read_weights(weights: str) -> dict[str, Tensor]:
    """Return the tensors of a checkpoint, without a trainer's wrapping or DataParallel's `module.` prefix.

    Args:
        weights: a local file or a Hugging Face model name.
    """
    path = Path(weights).expanduser()
    is_local = path.is_file() or path.is_absolute() or path.suffix in (".safetensors", ".pt", ".pth")
    checkpoint = read_state_dict(path if is_local else _download_weights(weights))
    entries: list[object] = [checkpoint.get(key) for key in _STATE_DICT_KEYS]
    state: Mapping[str, Tensor] = next((entry for entry in entries if isinstance(entry, Mapping)), checkpoint)
    return {str(name).removeprefix("module."): tensor for name, tensor in state.items()}


def read_state_dict(path: Path) -> dict[str, Tensor]:
    """Return the entries of a file, with each `MetaTensor` as a plain tensor. No pickled code is executed.

    Args:
        path: a safetensors file, or a PyTorch file in the zip or the legacy format.
    """
    if not path.is_file():
        raise InputError(f"the weights file {path} does not exist.", "Check the path, or copy it again.")
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=is_zipfile(path))
    except Exception as error:  # the unpickler raises arbitrary exception types on a damaged file
        raise _build_read_error(path, error) from error
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not a state dict.", _RESAVE_FIX)
    return {
        name: value.as_subclass(Tensor) if isinstance(value, Tensor) else value
        for name, value in content.items()
    }


def _build_read_error(path: Path, error: Exception) -> InputError:
    if isinstance(error, PermissionError):
        return InputError(f"{path} cannot be read: {error.strerror}.", "Change its permissions.")
    if unsafe_global := re.search(r"GLOBAL (\S+)", str(error)):
        return InputError(
            f"{path} holds something other than tensors ({unsafe_global[1]}), which is unsafe to load.",
            _RESAVE_FIX,
        )
    if unsafe_format := re.search(r"legacy \.tar format|TorchScript archive", str(error)):
        return InputError(f"{path} is unsafe to load: its type is {unsafe_format[0]}.", _RESAVE_FIX)
    return InputError(f"{path} is damaged, or is not a weights file.", "Copy the file again.")


def _download_weights(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "model.safetensors", revision=REVISIONS.get(name)))
    except Exception as error:  # the client's errors have no common base class
        raise InputError(
            f"could not download the weights {name} from huggingface.co ({type(error).__name__}).",
            "Check the name and the connection, or fetch model.safetensors elsewhere and give its path.",
        ) from error
