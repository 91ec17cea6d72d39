import os
import subprocess
import sys

import pytest
import torch

from rcaf_monai.acceleration.quantization import QuantizedLayers, list_integer_precisions, measure_ranges
from rcaf_monai.networks.encoder import Trunk
from rcaf_monai.networks.fold_model import apply_global_average_pooling
from tests.networks.encoders import build_small_resnet

PRECISIONS = list_integer_precisions(torch.device("cpu"))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("block", ["basic", "bottleneck"])
def test_quantized_features_of_unseen_frames_have_under_5_percent_error(block, precision):
    encoder = build_small_resnet(block)
    maps, layers = Trunk(encoder)(torch.rand(24, 3, 64, 64)), encoder.build_trainable_layers()
    quantized_layers = QuantizedLayers(layers, measure_ranges(layers, [maps[:40]]), precision)
    expected = apply_global_average_pooling(layers(maps[40:]))
    actual = apply_global_average_pooling(quantized_layers(maps[40:]))
    assert 0 < (actual - expected).norm() / expected.norm() < 0.05


@pytest.mark.slow
@pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="this CPU has no AVX2")
def test_kernels_limited_to_avx2_offer_only_int7():
    script = (
        "import torch, rcaf_monai.inference.runner as r; print(*r.list_fast_precisions(torch.device('cpu')))"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split() == [
        "int7"
    ]
    assert "int8" in PRECISIONS or not torch.cpu._is_vnni_supported()
