"""The graphs inside XNNPACK and Vulkan delegates, with every node that the exporter writes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.vulkan.quantizer import vulkan_quantizer
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from harness import Case, Cases, exported, group, sample
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional
from torchao import quantization
from torchao.quantization.granularity import PerAxis, PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

et_vk = torch.ops.et_vk


class Branches(nn.Module):
    """Applies each function or layer to the same inputs, so that one export tests them all."""

    def __init__(self, *branches: Callable[..., Any]) -> None:
        super().__init__()
        self.branches = branches
        self.layers = nn.ModuleList(each for each in branches if isinstance(each, nn.Module))
        self.eval().requires_grad_(False)

    def forward(self, *inputs: Tensor) -> list[Any]:
        return [branch(*inputs) for branch in self.branches]


def on_xnnpack(name: str, model: Any, *inputs: Tensor, **options: Any) -> Case:
    return exported(name, model, *inputs).alone(
        partitioner=XnnpackPartitioner(enable_bf16=True), **options
    )


def on_vulkan(name: str, model: Any, *inputs: Tensor, **options: Any) -> Case:
    return exported(name, model, *inputs).alone(partitioner=VulkanPartitioner(), **options)


def levels(case: Case, count: int) -> Case:
    """Allows an error of this many of the 255 steps between a result's extremes.

    PyTorch's simulation of a quantised model has float biases, and rounds at other places.
    """
    span = max(float(result.max() - result.min()) for result in case.expected())
    return case.within(1, magnitude=count * span / 255 / torch.finfo(torch.float32).eps)


def calibrated(model: nn.Module, x: Tensor, quantizer: Any = None, **options: Any) -> Any:
    if quantizer is None:
        config = xnnpack_quantizer.get_symmetric_quantization_config(**options)
        quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    observed = prepare_pt2e(torch.export.export(model.eval(), (x,)).module(), quantizer)
    observed(x)
    return convert_pt2e(observed)


def converted(layer: nn.Module, config: Any) -> nn.Module:
    model = nn.Sequential(layer)
    quantization.quantize_(model, config, lambda each, _: each is layer)
    return model


def windows() -> Branches:
    return Branches(
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        nn.Sequential(nn.Conv2d(4, 8, (2, 3), groups=4, bias=False), nn.Hardtanh(-0.2, 0.4)),
        nn.ConvTranspose2d(4, 6, (3, 2), (2, 1), padding=(1, 0), output_padding=(1, 0), groups=2),
        nn.MaxPool2d((3, 2), 2, padding=(1, 0), ceil_mode=True),
        nn.AvgPool2d((3, 2), (2, 1), padding=1, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1),
        nn.Upsample((9, 4), mode="bilinear"),
        nn.Upsample((9, 4), mode="bilinear", align_corners=True),
    )


@group
def xnnpack_floats() -> Cases:
    unary = [torch.abs, torch.ceil, torch.cos, torch.exp, torch.floor, torch.neg, torch.sigmoid]
    unary += [torch.sin, torch.square, torch.tanh, torch.clone, functional.gelu, nn.Hardswish()]
    unary += [nn.LeakyReLU(0.2), nn.Softmax(-1), lambda x: x.clamp(max=0.3)]
    yield on_xnnpack("unary", Branches(*unary), sample(3, 5))
    yield on_xnnpack("roots", Branches(torch.log, torch.sqrt, torch.rsqrt), sample(7).abs())
    binary = [torch.add, torch.sub, torch.mul, torch.div, torch.minimum, torch.maximum]
    yield on_xnnpack("binary", Branches(*binary), sample(2, 1, 3), sample(4, 3))
    yield on_xnnpack("scalars", lambda x, y: (x * y, y + y), sample(3), sample())
    weights = sample(5, 2)
    moves = Branches(
        *(lambda x, n=n: torch.cat([x * k for k in range(n)], -2) for n in (2, 3, 4, 5)),
        lambda x: functional.pad(x, (1, 2, 0, 3), value=0.5),
        lambda x: x.permute(2, 0, 1)[1:4, :, -2:].reshape(-1, 3),
        lambda x: x @ x.transpose(1, 2),
        lambda x: x.flatten(0, 1) @ weights,
        nn.Conv1d(3, 4, 2, padding=1),
    )
    yield on_xnnpack("moves", moves, sample(2, 3, 5))
    slopes = nn.PReLU(4)
    slopes.weight.data = sample(4)
    yield on_xnnpack("windows", Branches(windows(), slopes), sample(2, 4, 6, 7))


@group
def xnnpack_operands() -> Cases:
    last = torch.channels_last
    layers = Branches(nn.Conv2d(3, 4, 2), nn.AdaptiveAvgPool2d(1), torch.relu)
    yield on_xnnpack("channels-last", layers, sample(2, 3, 4, 5).to(memory_format=last))
    model = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.MaxPool2d(2), nn.ReLU())
    shapes = [{0: Dim("batch", max=4), 3: 2 * Dim("half", min=2, max=6)}]
    later = [(sample(1, 3, 4, 12),), (sample(4, 3, 4, 4),)]
    yield on_xnnpack("dynamic", model, sample(2, 3, 4, 8), dynamic_shapes=shapes, later_calls=later)
    for dtype in (torch.float16, torch.bfloat16):
        model = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Linear(4, 3)).to(dtype)
        yield on_xnnpack("16 bits", model, sample(1, 3, 4, 5, dtype=dtype)).within(2)


def quantisable() -> Branches:
    first = nn.Conv2d(4, 8, (3, 2), padding=1)
    return Branches(
        nn.Sequential(first, nn.ReLU()),
        nn.Conv2d(4, 4, 3, stride=2, groups=4),
        nn.Conv2d(4, 6, 1),
        nn.ConvTranspose2d(4, 6, (2, 3), stride=2),
        nn.Sequential(nn.Flatten(), nn.Linear(120, 6)),
        lambda x: x + x.flip(1),
    )


@group
def xnnpack_quantised() -> Cases:
    x = sample(1, 4, 5, 6)
    for by_channel in (False, True):
        model = calibrated(quantisable(), x, is_per_channel=by_channel)
        yield levels(on_xnnpack("static", model, x), 2)
    # With one image or one row, a scale for each is the scale of the whole tensor.
    model = calibrated(nn.Conv2d(4, 3, 2), x, is_per_channel=True, is_dynamic=True)
    yield levels(on_xnnpack("dynamic", model, x), 1)
    row, narrow = sample(1, 7), {"weight_qmin": -8, "weight_qmax": 7}
    model = calibrated(nn.Linear(7, 5), row, is_per_channel=True, is_dynamic=True, **narrow)
    yield levels(on_xnnpack("4 bits by channel", model, row), 1)
    for dtype, groups in ((torch.int4, PerGroup(32)), (torch.int8, PerAxis(0))):
        config = quantization.Int8DynamicActivationIntxWeightConfig(dtype, groups)
        yield levels(
            on_xnnpack("by token", converted(nn.Linear(64, 5), config), sample(2, 3, 64)), 1
        )


@group
def vulkan_floats() -> Cases:
    yield on_vulkan("windows", windows(), sample(1, 4, 6, 7))
    mixed = Branches(
        # The integer 1 is stored as the float that comes before it.
        lambda x: functional.hardtanh(x, 0.0, 1.0).softmax(1),
        lambda x: x.split([1, 2], 1),
        lambda x: torch.where(x > 0, x, torch.full_like(x, 3)).argmax(-1),
        lambda x: x.permute(2, 0, 1).unsqueeze(0)[:, 1::2].sum(2),
        nn.LayerNorm(4),
        nn.RMSNorm(4, eps=1e-3),
        nn.Linear(4, 3),
    )
    yield on_vulkan("mixed", mixed, sample(2, 3, 4))
    yield on_vulkan("embedding", nn.Embedding(10, 4), sample(2, 3, dtype=torch.int64).abs())

    def resized(x: Tensor) -> Tensor:
        return (x.view(x.shape[1] * 2, 2) + 1)[: x.shape[1] + 1]

    shapes, later = [{1: Dim("length", min=3, max=9)}], [(sample(1, 7, 4),)]
    yield on_vulkan("sizes", resized, sample(1, 5, 4), dynamic_shapes=shapes, later_calls=later)


@group
def vulkan_own_operators() -> Cases:
    def own(name: str, function: Callable[..., Any], *inputs: Tensor) -> Case:
        return on_vulkan(name, function, *inputs, preserve_ops=[getattr(et_vk, name).default])

    heads = sample(1, 3, 4, 16), sample(1, 3, 2, 16)
    yield own("apply_rotary_emb", et_vk.apply_rotary_emb, *heads, sample(3, 8), sample(3, 8))
    tables = sample(6, 8), sample(6, 8)
    yield own("apply_rotary_emb_hf", lambda *x: et_vk.apply_rotary_emb_hf(*x, 2), *heads, *tables)
    rotate = et_vk.apply_rotary_emb_interleaved
    yield own("apply_rotary_emb_interleaved", rotate, sample(2, 3, 8), sample(3, 4, 2))
    yield own("grid_priors", lambda x: et_vk.grid_priors(x, 8, 0.5), sample(1, 2, 3, 4))
    yield own("sdpa", et_vk.sdpa, *(sample(1, 2, 3, 4) for _ in range(3)), sample(1, 1, 3, 3))
    yield own("rms_norm", lambda x, w: et_vk.rms_norm(x, w, 1e-3), sample(2, 3, 4), sample(4))


@group
def vulkan_quantised() -> Cases:
    x = sample(1, 4, 5, 6)
    yield levels(on_vulkan("static", calibrated(quantisable(), x, is_per_channel=True), x), 2)
    rows = sample(3, 32)
    for bits in (4, 8):
        config = vulkan_quantizer.get_symmetric_quantization_config(weight_bits=bits)
        quantizer = vulkan_quantizer.VulkanQuantizer().set_global(config)
        yield on_vulkan("weights by channel", calibrated(nn.Linear(32, 6), rows, quantizer), rows)
    config = quantization.IntxWeightOnlyConfig(torch.int4, PerGroup(16))
    yield on_vulkan("weights by group", converted(nn.Linear(32, 8), config), rows)
    ids = sample(2, 3, dtype=torch.int64).abs()
    yield on_vulkan("embedding", converted(nn.Embedding(10, 32), config), ids)
    config = quantization.Int8DynamicActivationIntxWeightConfig(torch.int4, PerGroup(16))
    yield levels(on_vulkan("by token", converted(nn.Linear(32, 8), config), rows), 1)
