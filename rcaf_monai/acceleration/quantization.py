"""ResNet layers in 8-bit integers, on oneDNN's kernels.

An activation x is stored as the byte round(x / step), with a step for each channel. The steps are folded into
the adjacent weights, so the kernels see scales of one. The blocks of a layer use the same steps for their
residual sum.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache, partial

import torch
from torch import Tensor, nn

from rcaf_monai.acceleration.operators import PackedWeight, has_operators
from rcaf_monai.acceleration.resnet_layers import ConvNorm, get_main_path, get_shortcut
from rcaf_monai.networks.encoder import Layers

ActivationRanges = Mapping[str, Tensor]
"""For each convolution's input and each block's and shortcut's output: mean and peak by channel (2, C)."""

MAX_WEIGHT_BY_PRECISION = {"int8": 127, "int7": 64}
"""Without VNNI, a CPU adds two products in 16 bits, which overflows with 8-bit weights."""

QUANTIZATION_OPERATORS = (
    *PackedWeight.OPERATORS,
    "cpu._is_avx2_supported",
    "ops.onednn.qconv_prepack",
    "ops.onednn.qconv_pointwise",
    "ops.onednn.qconv2d_pointwise.binary",
)
_HEADROOM = 1.1
_SHORTCUT_ZERO_POINT = 128
"""A shortcut's output is signed, so it is stored with this offset."""


def list_integer_precisions(device: torch.device) -> list[str]:
    """Return the keys of `MAX_WEIGHT_BY_PRECISION` that run without overflow and faster than float32.

    Args:
        device: the device to query.
    """
    if (
        device.type != "cpu"
        or not has_operators(*QUANTIZATION_OPERATORS)
        or not torch.cpu._is_avx2_supported()
    ):
        return []
    return [name for name, max_weight in MAX_WEIGHT_BY_PRECISION.items() if _is_overflow_free(max_weight)]


@cache
def _is_overflow_free(max_weight: int) -> bool:
    """Multiply the maximum input by the maximum weight. The CPU's flags ignore `ONEDNN_MAX_CPU_ISA`."""
    conv, ones = nn.utils.skip_init(nn.Conv2d, 64, 16, 1, bias=False), torch.ones(64)
    nn.init.ones_(conv.weight)
    output_step = torch.full((16,), 64 * 255 / 200)
    layer = QuantizedConv(ConvNorm(conv, nn.BatchNorm2d(16)), ones, ones, output_step, max_weight)
    max_input = torch.full((1, 64, 4, 4), 255, dtype=torch.uint8).to(memory_format=torch.channels_last)
    return bool((layer(max_input) == 200).all())


def measure_ranges(layers: Layers, batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """Return the `ActivationRanges` that `QuantizedLayers` needs.

    Args:
        layers: residual layers in float32.
        batches: representative inputs, each of shape (N, C, h, w).
    """
    batch_ranges: dict[str, list[Tensor]] = defaultdict(list)

    def record_range(name: str, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        x = inputs[0] if isinstance(module, nn.Conv2d) else output
        batch_ranges[name].append(torch.stack([x.mean((0, 2, 3)), x.abs().amax((0, 2, 3))]))

    with ExitStack() as hooks, torch.no_grad():
        for name, module in layers.named_modules():
            if name and not isinstance(module, nn.BatchNorm2d | nn.ReLU):
                hooks.enter_context(module.register_forward_hook(partial(record_range, name)))
        for batch in batches:
            layers(batch.float())
    stacks = {name: torch.stack(values) for name, values in batch_ranges.items()}
    return {name: torch.stack([stack[:, 0].mean(0), stack[:, 1].amax(0)]) for name, stack in stacks.items()}


class QuantizedConv(nn.Module):
    """A convolution and its BatchNorm, from uint8 to uint8. Saturation at zero acts as the ReLU.

    Args:
        layer: the convolution and its BatchNorm.
        input_mean: the mean input, shape (C,). The bias compensates for the weights' rounding error on it.
        input_step: the value of one input level, shape (C,).
        output_step: the value of one output level, shape (C',).
        max_weight: the maximum magnitude of an integer weight.
        zero_point: the output level that represents zero.
    """

    def __init__(
        self,
        layer: ConvNorm,
        input_mean: Tensor,
        input_step: Tensor,
        output_step: Tensor,
        max_weight: int,
        zero_point: float = 0,
    ) -> None:
        super().__init__()
        (weight, bias), conv = layer.fold_batch_norm(), layer.conv
        weight *= input_step.view(1, -1, 1, 1)
        scale = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / max_weight
        exact = weight.div_(scale.view(-1, 1, 1, 1))
        rounded = exact.round()
        bias += scale * (exact.sub_(rounded).sum((2, 3)) @ (input_mean / input_step))
        self.geometry = list(conv.stride), list(conv.padding), list(conv.dilation), conv.groups
        self.scale, self.bias = scale / output_step, bias / output_step + zero_point
        integers = rounded.to(torch.int8).contiguous()
        self.packed_weight = PackedWeight(
            partial(torch.ops.onednn.qconv_prepack, integers, self.scale, 1.0, 0, *self.geometry)
        )
        self.weight_zero_points = torch.zeros(len(scale), dtype=torch.long)

    def forward(self, x: Tensor, residual: Tensor | None = None, residual_scale: float = 1.0) -> Tensor:
        """Return uint8 maps, shape (N, C', h', w').

        Args:
            x: channels-last uint8 maps, shape (N, C, h, w).
            residual: uint8 maps to add, which are overwritten; shape (N, C', h', w').
            residual_scale: the value of one level of `residual`, in output levels.
        """
        operands = x, 1.0, 0, self.packed_weight(x.shape), self.scale, self.weight_zero_points
        options = self.bias, *self.geometry, 1.0, 0, None
        operators = torch.ops.onednn
        output: Tensor = (
            operators.qconv_pointwise(*operands, *options, "none", [], "")
            if residual is None
            else operators.qconv2d_pointwise.binary(
                *operands, residual, *options, residual_scale, 0, "sum", 1.0, "none", [], ""
            )
        )
        return output


class QuantizedBlock(nn.Module):
    """A residual block of quantized convolutions.

    Args:
        block: a basic or bottleneck block.
        name: the block's key in `ranges`.
        ranges: the result of `measure_ranges`.
        input_step: the value of one input level, shape (C,).
        output_step: the value of one output level, shape (C',).
        max_weight: the maximum magnitude of an integer weight.
    """

    def __init__(
        self,
        block: nn.Module,
        name: str,
        ranges: ActivationRanges,
        input_step: Tensor,
        output_step: Tensor,
        max_weight: int,
    ) -> None:
        super().__init__()
        main_path, shortcut = get_main_path(block), get_shortcut(block)
        means, peaks = zip(*(ranges[f"{name}.{conv_name}"] for conv_name in main_path), strict=True)
        steps = [input_step, *map(_compute_steps, peaks[1:]), output_step]
        *inner, self.last = [
            QuantizedConv(layer, means[index], steps[index], steps[index + 1], max_weight)
            for index, layer in enumerate(main_path.values())
        ]
        self.inner = nn.Sequential(*inner)
        self.shortcut: nn.Module = nn.Identity()
        self.shortcut_scale = 1.0
        if shortcut is not None:
            shortcut_peak = ranges[f"{name}.downsample"][1]
            self.shortcut_scale = _HEADROOM * float((shortcut_peak / output_step).max()) / 127
            step = output_step * self.shortcut_scale
            self.shortcut = QuantizedConv(
                shortcut, means[0], input_step, step, max_weight, _SHORTCUT_ZERO_POINT
            )
            self.last.bias -= _SHORTCUT_ZERO_POINT * self.shortcut_scale

    def forward(self, x: Tensor) -> Tensor:
        """Return the block's uint8 output maps.

        Args:
            x: uint8 maps, shape (N, C, h, w); overwritten if the shortcut is the identity.
        """
        output: Tensor = self.last(self.inner(x), self.shortcut(x), self.shortcut_scale)
        return output


class QuantizedLayers(nn.Module):
    """Quantized residual layers with floating-point input and output.

    Args:
        layers: residual layers without a stem.
        ranges: the result of `measure_ranges` for `layers`.
        precision: a key of `MAX_WEIGHT_BY_PRECISION`.
    """

    def __init__(self, layers: Layers, ranges: ActivationRanges, precision: str) -> None:
        super().__init__()
        max_weight = MAX_WEIGHT_BY_PRECISION[precision]
        step = _compute_steps(ranges[f"{next(layers.named_children())[0]}.0.conv1"][1])
        self.input_step, self.blocks = step.view(-1, 1, 1), nn.Sequential()
        for layer_name, layer in layers.named_children():
            blocks = {f"{layer_name}.{index}": block for index, block in layer.named_children()}
            layer_step = _compute_steps(torch.stack([ranges[name][1] for name in blocks]).amax(0))
            for name, block in blocks.items():
                self.blocks.append(QuantizedBlock(block, name, ranges, step, layer_step, max_weight))
                step = layer_step
        self.output_step = step.view(-1, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Return the output of the float32 layers, up to quantization error.

        Args:
            x: non-negative maps, shape (N, C, h, w).
        """
        x = (x / self.input_step).add_(0.5).clamp_(max=255).to(torch.uint8, memory_format=torch.channels_last)
        output: Tensor = self.blocks(x) * self.output_step
        return output


def _compute_steps(peak: Tensor) -> Tensor:
    """Return the geometric mean of the per-channel and per-tensor steps, to limit the weights' range."""
    max_peak = peak.max().clamp(min=1e-6)
    return _HEADROOM * (peak.clamp(min=max_peak / 100) * max_peak).sqrt() / 255
