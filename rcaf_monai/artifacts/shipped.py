"""The shipped model, which the package stores without the tensors of its public encoder."""

import hashlib
import json
import shutil
from pathlib import Path

from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, equal

from rcaf_monai.artifacts.tensors import hash_tensors, save_tensors
from rcaf_monai.errors import InputError
from rcaf_monai.files import SHIPPED_MODEL, write_atomically
from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.pretrained import load_pretrained, read_state_dict
from rcaf_monai.output_journal import hash_file

PACKED_DIRECTORY = Path(__file__).parents[1] / "models" / SHIPPED_MODEL
ENCODER_WEIGHTS = "facebook/dinov2-small"


def find_shipped_bundle() -> Path:
    """Return the shipped model as an ordinary bundle in the Hugging Face cache; the first call writes it."""
    from huggingface_hub import cached_assets_path

    hashes = [hash_file(path) for path in sorted(PACKED_DIRECTORY.rglob("*")) if path.is_file()]
    version = hashlib.sha256("".join(hashes).encode()).hexdigest()[:12]
    directory: Path = cached_assets_path("rcaf-monai", SHIPPED_MODEL, version) / "bundle"
    if not directory.exists():
        with FileLock(directory.with_suffix(".lock")):
            if not directory.exists():
                unpack_bundle(PACKED_DIRECTORY, directory, _load_encoder_state())
    return directory


def pack_bundle(root: Path, output_directory: Path, encoder_state: dict[str, Tensor]) -> None:
    """Copy a bundle, with each `.pt` file as safetensors that omit the encoder's unchanged tensors.

    Args:
        root: the bundle's directory.
        output_directory: the directory to write.
        encoder_state: the state dict of the pretrained encoder.
    """
    with write_atomically(output_directory) as directory:
        shutil.copytree(root, directory, ignore=shutil.ignore_patterns("*.pt"))
        for path in root.rglob("*.pt"):
            tensors, sources = read_state_dict(path), {}
            for name, tensor in tensors.items():
                source = name.rpartition("encoder.")[2]
                if source in encoder_state and equal(tensor, encoder_state[source]):
                    sources[name] = source
            own_tensors = {name: value.contiguous() for name, value in tensors.items() if name not in sources}
            header = {"sources": sources, "sha256": hash_tensors(tensors[name] for name in sources)}
            target = (directory / path.relative_to(root)).with_suffix(".safetensors")
            save_file(own_tensors, target, {"encoder": json.dumps(header)})


def unpack_bundle(packed_directory: Path, output_directory: Path, encoder_state: dict[str, Tensor]) -> None:
    """Write the bundle that `pack_bundle` was given.

    Args:
        packed_directory: the result of `pack_bundle`.
        output_directory: the bundle's new root.
        encoder_state: the state dict of the pretrained encoder.
    """
    with write_atomically(output_directory) as directory:
        for path in (path for path in packed_directory.rglob("*") if path.is_file()):
            target = directory / path.relative_to(packed_directory)
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".safetensors":
                save_tensors(target.with_suffix(".pt"), _restore_tensors(path, encoder_state))
            else:
                shutil.copyfile(path, target)


def _restore_tensors(path: Path, encoder_state: dict[str, Tensor]) -> dict[str, Tensor]:
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["encoder"])
    shared_tensors = {name: encoder_state[source] for name, source in header["sources"].items()}
    if hash_tensors(shared_tensors.values()) != header["sha256"]:
        raise InputError(
            f"the downloaded {ENCODER_WEIGHTS} is not the checkpoint that the model was trained with.",
            "Delete it from the Hugging Face cache, and try again.",
        )
    return read_state_dict(path) | shared_tensors


def _load_encoder_state() -> dict[str, Tensor]:
    try:
        return load_pretrained(Dinov2(), ENCODER_WEIGHTS).state_dict()
    except InputError as error:
        raise InputError(
            f"{SHIPPED_MODEL} needs its encoder once: {error.cause}",
            f"Without a connection, run `rcaf export {SHIPPED_MODEL} --output_dir DIRECTORY` on another "
            "machine, copy that directory here, and give its path as the bundle.",
        ) from error
