from operator import attrgetter

import pytest
import torch

from rcaf_monai.acceleration.precision import use_reproducible_backends

OPERATORS = ("cudnn.conv", "cuda.matmul", "mkldnn.conv", "mkldnn.matmul")


def get_settings():
    precisions = [attrgetter(f"{name}.fp32_precision")(torch.backends) for name in OPERATORS]
    return [*precisions, torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark]


@pytest.mark.parametrize(
    ("scope", "name", "value"),
    [
        (torch.backends, "fp32_precision", "none"),
        (torch.backends, "fp32_precision", "tf32"),
        (torch.backends, "fp32_precision", "ieee"),
        (torch.backends.cudnn, "fp32_precision", "tf32"),
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
        (torch.backends.cudnn, "benchmark", True),
    ],
)
def test_ieee_float32_overrides_and_then_restores_the_users_settings(scope, name, value):
    defaults, default = get_settings(), getattr(scope, name)
    setattr(scope, name, value)
    try:
        user_settings = get_settings()
        with pytest.raises(ZeroDivisionError), use_reproducible_backends():
            assert get_settings() == ["ieee"] * len(OPERATORS) + [True, False]
            raise ZeroDivisionError
        assert get_settings() == user_settings
    finally:
        setattr(scope, name, default)
    assert get_settings() == defaults  # so no inherited setting became an explicit one
