import pytest
import torch
from monai.networks.nets import ResNet

from rcaf_monai.inference.runner import EnsembleRunner
from rcaf_monai.networks.dinov2 import Dinov2
from rcaf_monai.networks.encoder import Trunk
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.networks.fold_model import apply_global_average_pooling
from rcaf_monai.networks.frame_encoder import IMAGENET_MEAN, IMAGENET_STD
from rcaf_monai.networks.fusion import GatedFusion
from rcaf_monai.networks.rcaf import RCAF
from tests.networks.encoders import LAYERS, PLANES, CustomEncoder, build_small_resnet

ENCODERS = {"resnet": build_small_resnet, "dinov2": lambda: Dinov2(2, 12, 2), "custom": CustomEncoder}


def build_fold_model(encoder):
    return RCAF(encoder.build_trainable_layers(), encoder.feature_count, GatedFusion(8), width=8)


def test_frozen_then_trainable_layers_equal_the_resnet_on_lesion_then_context():
    encoder, packed = build_small_resnet(), torch.rand(2, 3, 64, 64)
    grey = torch.stack([packed[0, 1], packed[0, 0], packed[1, 1], packed[1, 0]]).unsqueeze(1)
    normalized = (grey - torch.tensor(IMAGENET_MEAN).view(3, 1, 1)) / torch.tensor(IMAGENET_STD).view(3, 1, 1)
    features = apply_global_average_pooling(encoder.build_trainable_layers()(Trunk(encoder)(packed)))
    torch.testing.assert_close(features, encoder(normalized), atol=1e-4, rtol=1e-4)


def test_trunk_splits_a_stock_monai_resnet_like_the_default_encoder():
    encoder, packed = build_small_resnet(), torch.rand(1, 3, 64, 64)
    stock = ResNet(
        "bottleneck", LAYERS, PLANES, 2, conv1_t_stride=2, feed_forward=False, bias_downsample=False
    )
    stock.load_state_dict(encoder.state_dict())
    assert torch.equal(Trunk(stock)(packed), Trunk(encoder)(packed))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ENCODERS)
def test_runner_and_torchscript_equal_the_ensemble_for_any_encoder(name):
    torch.manual_seed(0)
    encoder, packed = ENCODERS[name](), torch.rand(3, 3, 56, 56)
    ensemble = Ensemble(Trunk(encoder), build_fold_model(encoder), 2).requires_grad_(False)
    exam = packed.transpose(0, 1)[None]
    runner = EnsembleRunner(ensemble, torch.device("cpu"), "float32", {}, [])
    logits, _ = runner.classify(runner.encode(packed))
    torch.testing.assert_close(logits.mean(0).sigmoid(), ensemble(exam)[0])
    torch.testing.assert_close(torch.jit.script(ensemble)(exam), ensemble(exam))


def test_fold_models_and_trunk_do_not_alias_the_encoders_parameters():
    encoder = CustomEncoder()
    modules = [encoder, Trunk(encoder), build_fold_model(encoder), build_fold_model(encoder)]
    addresses = [parameter.data_ptr() for module in modules for parameter in module.parameters()]
    assert len(set(addresses)) == len(addresses)
    assert all(parameter.requires_grad for parameter in encoder.parameters())
