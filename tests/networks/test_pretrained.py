import tarfile

import pytest
import torch
from monai.data import MetaTensor
from safetensors.torch import save_file
from skimage import data, transform

from rcaf_monai.errors import InputError
from rcaf_monai.networks.encoder import Trunk, resnet
from rcaf_monai.networks.fold_model import apply_global_average_pooling
from rcaf_monai.networks.pretrained import load_pretrained, read_state_dict, read_weights
from tests.networks.encoders import LAYERS, PLANES, CustomEncoder, build_small_resnet


@pytest.mark.network
def test_pinned_resnet_weights_classify_a_cat():
    """The checkpoint's ImageNet classifier is an independent check of stride, biases and normalisation."""
    encoder = load_pretrained(resnet(), "timm/resnet50.tv_in1k").eval()
    cat = torch.from_numpy(transform.resize(data.chelsea().mean(2) / 255, (224, 224))).float()
    maps = encoder.build_trainable_layers()(Trunk(encoder, ["context"])(cat.expand(1, 3, -1, -1)))
    weights = read_weights("timm/resnet50.tv_in1k")
    logits = apply_global_average_pooling(maps) @ weights["fc.weight"].T + weights["fc.bias"]
    domestic_cats = range(281, 286)
    assert logits.softmax(1)[0, domestic_cats].sum() > 0.8


def test_local_weights_load_only_into_the_same_architecture(tmp_path):
    source, path = build_small_resnet(), tmp_path / "weights.safetensors"
    save_file(source.state_dict(), path)
    loaded = load_pretrained(resnet(LAYERS, PLANES), str(path))
    assert torch.equal(loaded.layer4[1].bn3.running_var, source.layer4[1].bn3.running_var)
    with pytest.raises(InputError, match=r"do not fit.*size mismatch"):
        load_pretrained(resnet([1, 1, 1, 1], [4, 4, 4, 4]), str(path))
    with pytest.raises(InputError, match=r"do not fit.*'layer1.1.conv1.weight' is missing"):
        load_pretrained(resnet([2, 1, 2, 2], PLANES), str(path))


def test_custom_encoder_loads_its_own_state_dict(tmp_path):
    expected = CustomEncoder().state_dict()
    torch.save(expected, tmp_path / "custom.pt")
    loaded = load_pretrained(CustomEncoder(), str(tmp_path / "custom.pt"))
    torch.testing.assert_close(loaded.state_dict(), expected, atol=0, rtol=0)


SAVERS = {
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "meta tensors": lambda state, path: torch.save({k: MetaTensor(v) for k, v in state.items()}, path),
    "training checkpoint": lambda state, path: torch.save({"epoch": 3, "state_dict": state}, path),
    "data parallel": lambda state, path: torch.save({f"module.{k}": v for k, v in state.items()}, path),
}


@pytest.mark.parametrize("saver", SAVERS)
def test_common_checkpoint_variants_load_the_same_plain_tensors(saver, tmp_path):
    expected, path = CustomEncoder().state_dict(), tmp_path / "weights.pth"
    SAVERS[saver](expected, path)
    weights = read_weights(str(path))
    assert {type(tensor) for tensor in weights.values()} == {torch.Tensor}
    torch.testing.assert_close(weights, dict(expected), atol=0, rtol=0)


def write_legacy_tar(path):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        archive.addfile(tarfile.TarInfo("storages"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*TorchScript archive")
@pytest.mark.parametrize(
    ("write_file", "message"),
    [
        (lambda path: None, "does not exist"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("hello world"), "not a weights file"),
        (lambda path: torch.save(torch.ones(2), path), "holds a Tensor, not a state dict"),
        (lambda path: torch.save(torch.nn.Linear(1, 1), path), "other than tensors.*Linear"),
        (lambda path: torch.jit.script(torch.nn.Linear(1, 1)).save(path), "TorchScript"),
        (write_legacy_tar, "legacy .tar"),
    ],
)
def test_unreadable_weights_raise_with_the_true_cause(write_file, message, tmp_path):
    write_file(tmp_path / "weights.pth")
    with pytest.raises(InputError, match=message):
        read_weights(str(tmp_path / "weights.pth"))


def test_failed_download_raises_input_error(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="could not download"):
        load_pretrained(CustomEncoder(), "nobody/nothing")


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_reading_weights_runs_no_pickled_code(tmp_path):
    torch.save({"weight": FileCreatingPickle(tmp_path / "created")}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="other than tensors"):
        read_state_dict(tmp_path / "model.pt")
    assert not (tmp_path / "created").exists()
