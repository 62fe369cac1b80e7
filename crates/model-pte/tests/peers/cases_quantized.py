"""Quantisation. The integers must be exactly PyTorch's, also at ties."""

import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401
import torch
from harness import Case, Cases, call, group, sample
from torch import Tensor

quantized = torch.ops.quantized_decomposed
RANGES = [(0, 255, torch.uint8), (-127, 127, torch.int8), (-32768, 32767, torch.int16)]


def out(name: str, *arguments: object, overload: str = "", **keywords: object) -> Case:
    """The `out` forms are registered with PyTorch only by a library that the wheel lacks."""
    function = getattr(getattr(quantized, name), overload.lower() or "default")
    spelled = f"quantized_decomposed::{name}.{overload}{'_' if overload else ''}out"
    case = call(spelled, *arguments, *keywords.values()).exactly()
    return case.expecting(lambda *given: function(*given[: len(arguments)], **keywords))


@group
def per_tensor() -> Cases:
    ties = torch.arange(-600, 600) * 0.05
    scale, zero_point = torch.tensor([0.1], dtype=torch.float64), torch.tensor([3])
    for bounds in RANGES:
        for x in (ties, ties.half(), sample()):
            yield out("quantize_per_tensor", x, 0.1, 3, *bounds)
        yield out("quantize_per_tensor", ties, scale, zero_point, *bounds, overload="Tensor")
        integers = quantized.quantize_per_tensor(ties, 0.1, 3, *bounds)
        for dtype in (None, torch.float16):
            yield out("dequantize_per_tensor", integers, 0.1, 3, *bounds, out_dtype=dtype)
        yield out("dequantize_per_tensor", integers, scale, zero_point, *bounds, overload="Tensor")
        for x in (sample(3, 9), sample(9).abs(), torch.zeros(2)):
            yield out("choose_qparams", x, *bounds[:2], 1e-6, bounds[2], overload="Tensor")

    def add(a: Tensor, *rest: object) -> Tensor:
        left = quantized.dequantize_per_tensor(a, *rest[:4], torch.uint8)
        right = quantized.dequantize_per_tensor(*rest[4:9], torch.uint8)
        return quantized.quantize_per_tensor(left + right, *rest[9:], torch.uint8)

    a, b = torch.randint(0, 256, (2, 99), dtype=torch.uint8)
    arguments = (a, 0.1, 100, 0, 255, b, 0.3, 7, 0, 255, 0.2, 30, 0, 255)
    yield call("quantized_decomposed::add.out", *arguments).expecting(add)


@group
def per_channel_and_token() -> Cases:
    x, bounds = (torch.arange(-300, 300) * 0.05).view(2, 3, 100), (-128, 127, torch.int8)
    integers = torch.randint(-128, 128, x.shape, dtype=torch.int8)
    for dtype in (torch.float32, torch.float64):
        scales, zero_points = torch.tensor([0.1, 0.3, 0.05], dtype=dtype), torch.tensor([1, 0, -9])
        yield out("quantize_per_channel", x, scales, zero_points, 1, *bounds)
        for each in (zero_points, None):
            yield out("dequantize_per_channel", integers, scales, each, 1, *bounds)
        scales, zero_points = (each.repeat(2).view(2, 3, 1) for each in (scales, zero_points))
        yield out("quantize_per_token", x, scales, zero_points, *bounds)
        yield out("dequantize_per_token", integers, scales, zero_points, *bounds, torch.float32)
    for each in (x, sample(9, 30), torch.zeros(1, 2)):
        yield out("choose_qparams_per_token_asymmetric", each, torch.int8)


@group
def weights() -> Cases:
    indices = torch.tensor([[4, 0, 4], [1, 2, 3]])
    for name, dtype, bounds in [
        ("embedding_byte", torch.int8, (-128, 127)),
        ("embedding_4bit", torch.uint8, (-8, 7)),
        ("embedding_2bit", torch.uint8, (-2, 1)),
    ]:
        table, scales = torch.randint(0, 256, (5, 8)).to(dtype), sample(5, 2)
        yield out(name, table, sample(5), None, *bounds, indices)
        yield out(name, table, scales, sample(5, 2).round(), *bounds, indices)
        half = torch.float16
        yield out(name, table, scales.half(), None, *bounds, indices, overload="dtype", dtype=half)
        outside = out(name, table, scales, None, *bounds, indices + 1)
        row = outside.reference(table, scales, None, *bounds, indices)
        yield outside.refused("is out of bounds").expecting(lambda *_, row=row: row)

    x, matrix = sample(3, 7), sample(7, 7, dtype=torch.int8)
    product = call("quantized_decomposed::mixed_mm.out", x, matrix, sample(7), None)
    yield product.expecting(lambda x, w, s, _: x @ (w * s[:, None])).within(8, 10)
    layer = call("quantized_decomposed::mixed_linear.out", x, matrix, sample(7, 2), None, None)
    yield layer.expecting(lambda x, w, s, *_: x @ (w * s[:, torch.arange(7) // 4]).t()).within(
        8, 10
    )
