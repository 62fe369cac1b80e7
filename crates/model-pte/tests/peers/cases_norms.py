"""Norms, softmax and attention."""

from itertools import product

import torch
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401
from harness import FLOATS, Cases, aten, call, exported, group, sample, special
from torch import Tensor, nn
from torch.nn import functional


def with_noise(module: nn.Module) -> nn.Module:
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return module.eval()


@group
def softmax() -> Cases:
    for operator in (aten._softmax.default, aten._log_softmax.default):
        yield from (call(operator, sample(3, 37, dtype=dtype), -1, False) for dtype in FLOATS)
        for x, axis in [(sample(3, 4, 5), 1), (sample(), 0), (sample(2, 0), 1), (special(), 0)]:
            yield call(operator, x, axis, False)
        yield call(operator, torch.tensor([[0.0, -torch.inf], [-torch.inf] * 2]), 1, False)
        yield call(operator, sample(2, 3), 2, False).refused("axis 2")
    for operator in (aten.softmax.int, aten.log_softmax.int):
        yield call(operator, sample(3, 5), 0)
        yield call(operator, sample(3, 5, dtype=torch.float16), 1, torch.float32)


@group
def layer_and_group_norms() -> Cases:
    layer, grouped = aten.native_layer_norm.default, aten.native_group_norm.default
    mixed = (torch.bfloat16, torch.float32)
    for dtype, wide in [*zip(FLOATS, FLOATS, strict=True), mixed]:
        x = sample(2, 6, 5, 7, dtype=dtype) + 1
        weight, bias = sample(5, 7, dtype=wide), sample(5, 7, dtype=wide)
        yield call(layer, x, [5, 7], weight, bias, 1e-3)
        yield call(grouped, x, sample(6, dtype=wide), sample(6, dtype=wide), 2, 6, 35, 3, 1e-3)
    x = sample(2, 6, 5, 7)
    for has_weight, has_bias in product((False, True), repeat=2):
        affine = [sample(7) if has_weight else None, sample(7) if has_bias else None]
        yield call(layer, x, [7], *affine, 1e-5)
    pixels = x.contiguous(memory_format=torch.channels_last)
    yield call(grouped, pixels, None, sample(6), 2, 6, 35, 2, 1e-5)
    yield call(layer, sample(0, 4), [4], None, None, 1e-5)
    yield call(layer, x, [5], None, None, 1e-5).refused("does not end with [5]")
    yield call(grouped, x, None, None, 2, 6, 35, 4, 1e-5).refused("do not divide")


@group
def batch_norms() -> Cases:
    frozen, legit = aten._native_batch_norm_legit_no_training.default, aten._native_batch_norm_legit
    for dtype, shape in zip(
        FLOATS, [(2, 3, 4), (2, 3, 2, 3, 4), (2, 3, 4, 5), (9, 3)], strict=True
    ):
        x = sample(*shape, dtype=dtype)
        weight, bias, mean = (sample(3, dtype=dtype) for _ in range(3))
        variance = sample(3, dtype=dtype).abs() + 1
        yield call(frozen, x, weight, bias, mean, variance, 0.1, 1e-3)
        yield call(frozen, x, None, None, mean, variance, 0.1, 1e-3)
        yield call(legit.default, x, weight, None, mean, variance, False, 0.1, 1e-3)
        # PyTorch rounds the statistics to 16 bits before it uses them, so the reference is wider.
        yield call(legit.no_stats, x, weight, bias, True, 0.1, 1e-3).expecting(by_input_in_f64)
    x, ones = sample(2, 3, 4), torch.ones(3)
    yield call(legit.default, x, None, None, ones, ones, True, 0.1, 1e-5).refused("eval()")
    yield call(frozen, x, None, None, ones, torch.ones(4), 0.1, 1e-5).refused("shape [3]")


def by_input_in_f64(x: Tensor, weight: Tensor, bias: Tensor, *rest: float) -> tuple[Tensor, ...]:
    wide = (tensor.double() for tensor in (x, weight, bias))
    return tuple(each.to(x.dtype) for each in aten._native_batch_norm_legit.no_stats(*wide, *rest))


@group
def modules() -> Cases:
    for module in [
        nn.LayerNorm([5, 7]),
        nn.RMSNorm(7),
        nn.GroupNorm(2, 6),
        nn.InstanceNorm2d(6, affine=True),
        nn.BatchNorm2d(6),
        nn.Sequential(nn.Conv2d(6, 4, 1), nn.BatchNorm2d(4), nn.LogSoftmax(1)),
    ]:
        yield exported(type(module).__name__, with_noise(module), sample(2, 6, 5, 7)).within(16, 4)


@group
def whole_norms() -> Cases:
    """Delegates name these, which have no `out` form."""
    x, weight, bias = sample(2, 6, 7), sample(7), sample(7)
    layer, rms = aten.layer_norm.default, aten.rms_norm.default
    yield call("aten::layer_norm", x, [7], weight, bias, 1e-3, True).expecting(layer)
    grouped = call("aten::group_norm", x, 3, sample(6), sample(6), 1e-3, True)
    yield grouped.expecting(aten.group_norm.default)
    yield call("aten::rms_norm", x, [7], weight, 0.5).expecting(rms)
    for dtype in FLOATS:
        yield call("aten::rms_norm", (x / 1000).to(dtype), [6, 7], None, None).expecting(rms)


def attention_in_f64(*arguments: object) -> Tensor:
    query, *_ = arguments
    assert isinstance(query, Tensor)
    *positional, scale, is_grouped = (
        each.double() if isinstance(each, Tensor) and each.is_floating_point() else each
        for each in arguments
    )
    result: Tensor = aten.scaled_dot_product_attention(
        *positional, scale=scale, enable_gqa=is_grouped
    )
    return result.to(query.dtype)


@group
def attention() -> Cases:
    name = "aten::scaled_dot_product_attention"
    hiding = sample(9, 11) > 0
    hiding[2] = False
    for dtype, heads in zip(FLOATS, (6, 1, 2, 3), strict=True):
        query, key = sample(2, 6, 9, 8, dtype=dtype), sample(2, heads, 11, 8, dtype=dtype)
        operands = (query, key, sample(2, heads, 11, 5, dtype=dtype))
        masks = [None, hiding, sample(6, 9, 11, dtype=dtype), sample(2, 1, 1, 11)]
        for mask in masks:
            yield call(name, *operands, mask, 0.0, False, None, True).expecting(attention_in_f64)
        yield call(name, *operands, None, 0.0, True, 0.3, True).expecting(attention_in_f64)
    x = sample(2, 4, 9, 8)
    yield call(name, x, x, x, None, 0.5, False, None, False).refused("dropout")
    yield call(name, x, x[:, :3].clone(), x, None, 0.0, False, None, True).refused("3 heads")
    sdpa = functional.scaled_dot_product_attention
    yield exported("masked", sdpa, x, sample(2, 4, 11, 8), sample(2, 4, 11, 8), hiding)
    yield exported("causal", lambda x: sdpa(x, x.cos(), x.sin(), is_causal=True), x)


@group
def attention_of_language_models() -> Cases:
    name, reference = "llama::custom_sdpa.out", torch.ops.llama.custom_sdpa
    key, value = sample(2, 12, 2, 8), sample(2, 12, 2, 8)
    for queries, start, is_causal in product((1, 5), (0, 4), (False, True)):
        query = sample(2, queries, 6, 8)
        yield call(name, query, key, value, start, None, 0.0, is_causal, None).expecting(reference)
    query = sample(2, 5, 2, 8)
    yield call(name, query, key, value, 0, sample(5, 12), 0.0, False, 0.2).expecting(reference)
    yield call(name, query, key, value, 8, None, 0.0, True, None).refused("13")
