"""Element-wise operators and activations."""

from collections.abc import Iterator
from typing import Any

import torch
from harness import FLOATS, Case, Cases, accepted, aten, call, exported, group, sample, special
from torch import Tensor
from torch.nn import functional

UNARY = """abs acos acosh angle asin asinh atan atanh bitwise_not ceil cos cosh erf exp expm1 floor
    isinf isnan log log10 log1p log2 logical_not logit neg reciprocal round rsqrt sign sin sinh sqrt
    tan tanh trunc"""
ACTIVATIONS = "elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu relu sigmoid silu"
COMPARISONS = "eq ge gt le lt ne"


def nonzero(*shape: int, dtype: torch.dtype) -> Tensor:
    values = sample(*shape, dtype=dtype)
    return torch.where(values == 0, torch.ones_like(values), values)


def pairs() -> Iterator[tuple[Tensor, Tensor]]:
    """Operands that broadcast and promote. The second has no zeros."""
    for first, second, shape in [
        (torch.float32, torch.float32, (3, 1)),
        (torch.int64, torch.int64, (5,)),
        (torch.bool, torch.bool, (5,)),
        (torch.uint8, torch.int8, (2, 1, 1)),
        (torch.int32, torch.float16, (5,)),
        (torch.bfloat16, torch.float16, (5,)),
        (torch.float32, torch.float64, ()),
        (torch.int16, torch.float64, ()),
        (torch.int8, torch.int64, ()),
    ]:
        yield sample(3, 5, dtype=first), nonzero(*shape, dtype=second)
    yield sample(0, 2), sample(1)


def with_tensors(operator: Any, **keywords: Any) -> Cases:
    return accepted(call(operator, a, b, **keywords) for a, b in pairs())


def with_numbers(operator: Any, **keywords: Any) -> Cases:
    return accepted(
        call(operator, sample(3, 5, dtype=dtype), number, **keywords)
        for dtype, number in [
            (torch.float32, -3),
            (torch.float16, 0.75),
            (torch.int32, -2),
            (torch.uint8, 3),
            (torch.int64, 2.5),
            (torch.bool, True),
        ]
    )


def of_each_dtype(name: str) -> Cases:
    operator = getattr(aten, name).default
    yield from accepted(
        call(operator, sample(5, dtype=dtype)) for dtype in (torch.bool, torch.int16)
    )
    for dtype in FLOATS:
        values = torch.cat([sample(16, dtype=dtype), special(dtype)])
        # PyTorch's own routines disagree about these at an infinity.
        is_unsettled = name in ("gelu", "hardswish", "silu")
        yield from accepted([call(operator, values[:-3] if is_unsettled else values)])


@group
def unary() -> Cases:
    for name in UNARY.split():
        yield from of_each_dtype(name)
    yield from (call(aten.exp.default, sample(*shape)) for shape in ([], [0, 3]))
    yield call(aten.log2.default, 2.0 ** torch.arange(-30, 30)).exactly()
    yield call(aten.log10.default, torch.tensor([10.0**n for n in range(8)])).exactly()
    yield call(aten.logit.default, special(), 0.01)


@group
def activations() -> Cases:
    for name in ACTIVATIONS.split():
        yield from of_each_dtype(name)
    for dtype in (torch.float32, torch.bfloat16):
        x = sample(2, 4, 3, dtype=dtype) * 3
        yield call(aten.elu.default, x, 0.5, 2, 1.5)
        yield call(aten.gelu.default, x, approximate="tanh")
        yield call(aten.glu.default, x, -2)
        yield call(aten.hardtanh.default, x, 0, 6.0)
        yield call(aten.leaky_relu.default, x, 0.2)
        for count in (1, 4):
            slopes = sample(count, dtype=dtype)
            yield call("aten::prelu.out", x, slopes).expecting(functional.prelu)
    yield call(aten.hardtanh.default, sample(9, dtype=torch.int32), -2.5, 3.5)
    yield call(aten.gelu.default, sample(2), approximate="fast").refused("approximate")


@group
def arithmetic() -> Cases:
    for operator in (aten.add, aten.sub, aten.mul, aten.div):
        yield from with_tensors(operator.Tensor)
        yield from with_numbers(operator.Scalar)
    yield from with_tensors(aten.add.Tensor, alpha=3)
    yield from with_numbers(aten.sub.Scalar, alpha=2)
    yield from with_numbers(aten.rsub.Scalar)
    yield call(aten.rsub.Scalar, sample(4), 2, 0.5)
    yield call(aten.add.Scalar, special(torch.uint8), -300)
    yield call(aten.mul.Tensor, special(torch.int32), special(torch.int32))
    yield call(aten.div.Scalar, sample(4, dtype=torch.float16) * 1000, 100_000)
    yield call(aten.div.Tensor, special(), special()[:, None])
    for operator in (aten.atan2, aten.maximum, aten.minimum):
        yield from with_tensors(operator.default)
        yield call(operator.default, special(), special()[:, None])


@group
def rounded_divisions() -> Cases:
    for mode in ("floor", "trunc"):
        yield from with_tensors(aten.div.Tensor_mode, rounding_mode=mode)
        yield from with_numbers(aten.div.Scalar_mode, rounding_mode=mode)
    yield call(aten.div.Tensor_mode, sample(3), sample(3), rounding_mode=None)
    yield from with_tensors(aten.floor_divide.default)
    for operator in (aten.fmod, aten.remainder):
        yield from with_tensors(operator.Tensor)
        yield from with_numbers(operator.Scalar)
    for overload in (aten.floor_divide.default, aten.fmod.Tensor, aten.remainder.Tensor):
        yield call(overload, special(), special()[:, None])
        yield call(overload, torch.arange(-9.0, 9), torch.tensor(0.1))


@group
def powers() -> Cases:
    yield from with_tensors(aten.pow.Tensor_Tensor)
    yield call(aten.pow.Tensor_Tensor, special(), special()[:, None])
    for exponent in (0, 1, 2, 3.0, 0.5, -0.5, -1, -2, 2.5, 5):
        for x in (special(), sample(5, dtype=torch.float16), sample(5, dtype=torch.int32)):
            yield from accepted([call(aten.pow.Tensor_Scalar, x, exponent)])
    for base in (2, 0.5):
        yield call(aten.pow.Scalar, base, sample(5))
        yield call(aten.pow.Scalar, base, sample(5, dtype=torch.uint8))


@group
def comparisons() -> Cases:
    for name in COMPARISONS.split():
        operator = getattr(aten, name)
        yield from with_tensors(operator.Tensor)
        yield from with_numbers(operator.Scalar)
        yield call(operator.Tensor, special(), special()[:, None])
    yield call(aten.eq.Scalar, torch.tensor([0.1, 0.2], dtype=torch.float16), 0.1)

    def all_close(a: Tensor, b: Tensor, equal_nan: bool, overload: str) -> Case:
        case = call(f"aten::allclose.{overload}", a, b, 1e-3, 1e-8, equal_nan, False)
        return case.expecting(lambda *given: torch.tensor([torch.allclose(*given[:5])]))

    yield all_close(special(), special() * 1.0001, True, "out")
    yield all_close(special(), special() * 1.01, True, "out")
    yield all_close(special(), special(), False, "Tensor")
    yield all_close(sample(2), torch.full([2], torch.inf), False, "Tensor")


@group
def logic() -> Cases:
    for operator in (aten.bitwise_and, aten.bitwise_or, aten.bitwise_xor):
        yield from with_tensors(operator.Tensor)
        yield from with_numbers(operator.Scalar)
    for operator in (aten.logical_and, aten.logical_or, aten.logical_xor):
        yield from accepted(call(operator.default, b, a) for a, b in pairs())
    for operator in (aten.bitwise_left_shift, aten.bitwise_right_shift):
        yield from with_tensors(operator.Tensor)
        yield from (call(operator.Tensor_Scalar, special(torch.int32), by) for by in (3, 32))


@group
def choices() -> Cases:
    for a, b in pairs():
        yield call(aten.where.self, sample(*a.shape, dtype=torch.bool), a, b)
        bounds = [(b, None), (None, b), (b, a[:1])]
        yield from accepted(call(aten.clamp.Tensor, a, *both) for both in bounds)
    for x in (special(), special(torch.float16), sample(9, dtype=torch.int8)):
        for both in [(-1, 2), (0.5, None), (None, 1), (3, -3)]:
            yield call(aten.clamp.default, x, *both)
        yield call(aten.masked_fill.Scalar, x, sample(2, len(x), dtype=torch.bool), -2.5)
    yield call(aten.clamp.default, special(), None, None).refused("min, max or both")


@group
def through_the_exporter() -> Cases:
    x, whole, half = sample(3, 4), sample(3, 4, dtype=torch.int32), sample(4, dtype=torch.float16)
    yield exported("numbers", lambda x: (2 - x * 0.5 + 1) / 3, x)
    yield exported("numbers", lambda x: (x * 0.5, x // 4, x % -3, x / 2, x + True), whole)
    yield exported("numbers", lambda x: (x * 0.1, x + 1, x > 0.1, x**2), half)
    yield exported("promotion", lambda a, b: torch.where(a > 0, a, b) + a.sum(), whole, half)
    for function in (functional.softplus, functional.mish, functional.hardswish, functional.selu):
        yield exported(function.__name__, function, x)
