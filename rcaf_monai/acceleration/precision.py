"""Floating-point precision: hardware support for bfloat16, and true float32."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from rcaf_monai.acceleration.operators import has_operators


def has_bfloat16(device: torch.device) -> bool:
    """Return whether bfloat16 runs in hardware. Emulated bfloat16 is slower than float32.

    Args:
        device: the device to query.
    """
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return (
        device.type == "cpu"
        and has_operators("cpu._is_avx512_bf16_supported", "ops.mkldnn._is_mkldnn_bf16_supported")
        and torch.cpu._is_avx512_bf16_supported()
        and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def select_training_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """Return bfloat16 if the device supports it and `precision` allows it, and float32 otherwise.

    Args:
        device: the device to compute on.
        precision: `float32` disables bfloat16.
    """
    return torch.bfloat16 if precision != "float32" and has_bfloat16(device) else torch.float32


def enable_autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Return a context in which convolutions and matrix products run in `dtype`.

    Args:
        device: the device to compute on.
        dtype: bfloat16, or float32, which also disables an enclosing autocast.
    """
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


@contextmanager
def use_reproducible_backends() -> Iterator[None]:
    """Compute float32 convolutions and matrix products in IEEE float32, with deterministic cuDNN kernels.

    By default cuDNN substitutes TensorFloat-32, and a caller may have enabled that or bfloat16 for other
    operators. The caller's settings are restored on exit. Autocast is unaffected.
    """
    backends: Any = torch.backends  # the precision settings have no type annotations
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    # Parents come first, so a setting that is inherited is never written, and remains inherited afterwards.
    scopes = backends, cudnn, cudnn.conv, backends.cuda.matmul, mkldnn.conv, mkldnn.matmul
    settings = [(scope, "fp32_precision", "ieee") for scope in scopes]
    with ExitStack() as stack:
        for scope, name, value in (*settings, (cudnn, "deterministic", True), (cudnn, "benchmark", False)):
            if getattr(scope, name) != value:
                stack.callback(setattr, scope, name, getattr(scope, name))
                setattr(scope, name, value)
        yield
