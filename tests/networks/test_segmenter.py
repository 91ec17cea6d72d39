import pytest
import torch
from safetensors.torch import save_file

from rcaf_monai.errors import InputError
from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.pretrained import load_pretrained
from rcaf_monai.networks.segmenter import Segmenter, build_parameter_groups


def build_segmenter(**options):
    torch.manual_seed(0)
    return Segmenter(Dinov2(depth=4, width=24, heads=2), width=48, **options).eval()


def test_mirror_averages_a_frame_and_its_mirror_image_but_not_in_training():
    image, plain, mirrored = torch.rand(2, 1, 28, 42), build_segmenter(), build_segmenter(mirror=True)
    torch.testing.assert_close(mirrored(image), (plain(image) + plain(image.flip(3)).flip(3)) / 2)
    torch.testing.assert_close(mirrored.train()(image), plain(image))


def test_a_frames_logits_do_not_depend_on_its_batch():
    image, model = torch.rand(3, 1, 28, 28), build_segmenter().train()
    torch.testing.assert_close(model(image)[1:2], model(image[1:2]), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchscript_gives_the_same_logits():
    image, model = torch.rand(2, 1, 28, 42), build_segmenter(mirror=True)
    torch.testing.assert_close(torch.jit.script(model)(image), model(image))


def test_parameter_groups_decay_by_block_and_cover_the_trainable_parameters():
    model = build_segmenter()
    groups = build_parameter_groups(model, encoder_lr=1.0, layer_decay=0.5, frozen_blocks=1)
    assert [group.get("lr") for group in groups] == [None, 1.0, 0.5, 0.25]
    assert groups[1]["params"][0] is next(model.encoder.blocks[3].parameters())
    model(torch.rand(1, 1, 28, 28)).sum().backward()
    trained_parameters = {parameter for parameter in model.parameters() if parameter.grad is not None}
    assert trained_parameters == {parameter for group in groups for parameter in group["params"]}


def test_weights_of_another_architecture_are_refused(tmp_path):
    save_file({"conv1.weight": torch.zeros(1)}, tmp_path / "resnet.safetensors")
    with pytest.raises(InputError, match="do not fit"):
        load_pretrained(build_segmenter(), str(tmp_path / "resnet.safetensors"))
