"""Reductions, products and distances."""

import torch
from harness import DTYPES, FLOATS, Cases, accepted, aten, call, exported, group, sample, special
from torch.nn import functional


@group
def over_axes() -> Cases:
    x, scalar, empty = sample(3, 4, 5), sample(), sample(2, 0, 3)
    lists = [(x, [], False), (x, [-1, 0], True), (x, [1], False), (scalar, [-1], True)]
    for operator in (aten.amax.default, aten.amin.default, aten.sum.dim_IntList, aten.mean.dim):
        yield from (call(operator, *each) for each in [*lists, (empty, [0], False)])
    for operator in (aten.sum.dim_IntList, aten.mean.dim, aten.any.dims):
        yield from (call(operator, *each) for each in [(x, None, True), (empty, [1], False)])
    yield from (call(aten.any.dims, tensor > 1, *rest) for tensor, *rest in lists)
    for operator in (aten.argmax.default, aten.argmin.default, aten.max.dim, aten.min.dim):
        for each in [(x, -2, True), (x.round(), 0), (scalar, 0), (special(), 0), (empty, 2)]:
            yield call(operator, *each)
    yield from (call(aten.argmax.default, x, None, keep) for keep in (False, True))
    yield call(aten.amax.default, empty, [1]).refused("no elements")
    yield call(aten.sum.dim_IntList, x, [1, -2]).refused("twice")


@group
def dtypes() -> Cases:
    for dtype in DTYPES:
        x = sample(3, 4, dtype=dtype)
        whole = (aten.any, aten.max, aten.min, aten.mean, aten.argmin)
        yield from accepted(call(operator.default, x) for operator in whole)
        yield call(aten.any.dim, x * (x > 0), -1, True)
        yield call(aten.sum.dim_IntList, x, [0])
        yield call(aten.sum.dim_IntList, x, [0], dtype=torch.float32)
        yield call(aten.mean.dim, x, [0], dtype=torch.float64)
    yield call(aten.sum.dim_IntList, sample(9) * 3, [0], dtype=torch.int32)
    yield call(aten.sum.dim_IntList, special(torch.int8).repeat(200), [0], dtype=torch.int8)


@group
def moments() -> Cases:
    for dtype in [*FLOATS, torch.complex64]:
        x = sample(3, 4, 5, dtype=dtype) + 3
        yield call(aten.var.correction, x, [-1, 0], correction=0, keepdim=True)
        yield call(aten.var_mean.correction, x, [1])
    x = sample(3, 4, 5)
    yield from (call(aten.var.dim, x, [1], unbiased, True) for unbiased in (False, True))
    yield from (call(aten.var.correction, x, [0], correction=each) for each in (0.5, 3, 7))
    yield from (call(aten.var_mean.correction, each) for each in (x, sample(), sample(0, 2)))


@group
def products() -> Cases:
    for dtype in [*FLOATS, torch.uint8, torch.int32, torch.int64, torch.complex64]:
        a, b = sample(2, 3, 5, dtype=dtype), sample(2, 5, 4, dtype=dtype)
        bias = sample(4, dtype=dtype)
        yield call(aten.bmm.default, a, b)
        yield call(aten.mm.default, a[0], b[0])
        yield call(aten.addmm.default, bias, a[0], b[0])
        yield call(aten.addmm.default, bias, a[0], b[0], beta=2, alpha=3).within(2, 5)
        yield call(aten.linear.default, a, b[0].t().contiguous(), bias)
        yield call(aten.matmul.default, a, b[0, :, 0].clone())
    for dtype in (torch.float32, torch.int32):
        yield call(aten.mm.default, sample(2, 0, dtype=dtype), sample(0, 3, dtype=dtype))
        yield call(aten.bmm.default, sample(0, 2, 3, dtype=dtype), sample(0, 3, 1, dtype=dtype))
    yield call(
        aten.mm.default, sample(150, 99, dtype=torch.int32), sample(99, 150, dtype=torch.int32)
    )
    yield call(aten.addmm.default, torch.tensor(torch.nan), sample(2, 3), sample(3, 2), beta=0)
    yield call(aten.linear.default, sample(5), sample(3, 5))
    yield call(aten.mm.default, sample(2, 3), sample(2, 3)).refused("do not fit")


@group
def distances() -> Cases:
    a, b = sample(2, 1, 3, 4).round(), sample(3, 5, 4).round()
    for p in (0.0, 0.5, 1.0, 2.0, 3.0, torch.inf):
        yield call(aten._cdist_forward.default, a, b, p, None)
        yield call(aten._pdist_forward.default, sample(5, 3), p)
    yield call(aten._cdist_forward.default, sample(150, 99), sample(150, 99), torch.inf, None)
    yield call(aten._cdist_forward.default, sample(2, 0), sample(3, 0), 2.0, None)
    yield call(aten._pdist_forward.default, sample(1, 3), 2.0)


@group
def through_the_exporter() -> Cases:
    x = sample(2, 3, 4)
    yield exported("a linear layer", torch.nn.Linear(4, 5), x)
    yield exported("einsum", lambda x: torch.einsum("bik,bjk->ji", x, x), x)
    yield exported("normalize", functional.normalize, x)
    yield exported("statistics", lambda x: (x.std(1), x.logsumexp(-1), (x > -1).all(0)), x)
    yield exported("only the indices", lambda x: x.max(1).indices, x)
