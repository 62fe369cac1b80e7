"""Views, casts, joins and new tensors."""

import torch
from harness import DTYPES, Cases, accepted, aten, call, exported, group, sample, special


@group
def shapes() -> Cases:
    x, scalar, empty = sample(2, 3, 4), sample(), sample(2, 0, 3)
    last = sample(2, 3, 4, 5).to(memory_format=torch.channels_last)
    for tensor in (x, scalar, empty, last, sample(3, 2, dtype=torch.bool)):
        for operator in (aten.alias_copy, aten.clone, aten.detach_copy, aten.lift_fresh_copy):
            yield call(operator.default, tensor)
        yield call(aten.view_copy.default, tensor, [1, -1])
        yield call(aten.unsqueeze_copy.default, tensor, -1)
        yield call(aten.squeeze_copy.dim, tensor, -1)
        yield call(aten.transpose_copy.int, tensor, 0, -1)
        yield call(aten.flip.default, tensor, [-1])
        yield call(aten.permute_copy.default, tensor, [-1 - axis for axis in range(tensor.dim())])
        yield call(aten.expand_copy.default, tensor, [2, *[-1] * tensor.dim()])
        yield call(aten.unfold_copy.default, tensor, -1, 1, 2)
    yield call(aten.view_copy.default, sample(1, 1), [])
    yield call(aten.view_copy.default, empty, [0, 5])
    yield call(aten.squeeze_copy.dims, sample(1, 2, 1, 1), [-1, 1, 0])
    yield call(aten.squeeze_copy.dims, sample(1, 2), [])
    yield call(aten.flip.default, x, [2, 0])
    yield call(aten.expand_copy.default, sample(3, 1), [2, 3, 0])
    yield from (call(aten.t_copy.default, each) for each in (scalar, sample(3), sample(2, 3)))
    yield call(aten.unfold_copy.default, sample(2, 9, 3), 1, 4, 2)
    yield call(aten.unfold_copy.default, x, 0, 2, 2**40)
    yield call(aten.as_strided_copy.default, x, [3, 4], [2, 5], 1)
    yield call(aten.as_strided_copy.default, x, [2, 2, 3], [0, 1, 1])
    for offset in (-9, -1, 0, 2, 4):
        yield call(aten.diagonal_copy.default, x, offset, -1, 1)
    yield call(aten.as_strided_copy.default, x, [5, 5], [5, 1]).refused("needs 25 elements")
    yield call(aten.view_copy.default, x, [-1, -1]).refused("cannot become [-1, -1]")
    yield call(aten.expand_copy.default, scalar, [2**25, 2**25]).refused("tensor_bytes")


@group
def parts() -> Cases:
    x = sample(3, 7, 2)
    for bounds in [
        (),
        (1,),
        (-1, 1),
        (1, -5, -1, 2),
        (1, None, 2**63 - 1, 3),
        (1, 5, 2),
        (0, -9, 9),
    ]:
        yield call(aten.slice_copy.Tensor, x, *bounds)
        yield call(aten.slice_scatter.default, x, aten.slice(x, *bounds) + 1, *bounds)
    for axis, index in [(0, 0), (-2, -1), (2, 1)]:
        yield call(aten.select_copy.int, x, axis, index)
        yield call(aten.select_scatter.default, x, (x.select(axis, index) * 5).int(), axis, index)
    for start, length in [(2, 3), (-3, 3), (7, 0)]:
        yield call(aten.narrow_copy.default, x, 1, start, length)
    yield from (call(aten.split_copy.Tensor, x, size, -2) for size in (1, 3, 7, 8))
    yield call(aten.split_copy.Tensor, sample(0, 2), 3)
    yield call(aten.split_with_sizes_copy.default, x, [2, 0, 5], 1)
    yield from (call(aten.unbind_copy.int, x, axis) for axis in (0, -1))
    yield call(aten.select_copy.int, x, 0, 3).refused("3 is out of range")
    yield call(aten.split_with_sizes_copy.default, x, [2, 2]).refused("add up to 4")


@group
def joins() -> Cases:
    x, scalar = sample(2, 3, 4), sample()
    last = [sample(2, c, 3, 4).to(memory_format=torch.channels_last) for c in (1, 3, 2)]
    mixed = [sample(2, 3, dtype=dtype) for dtype in (torch.bool, torch.int8, torch.uint8)]
    for tensors in ([x], [x, x + 1], last, mixed, [sample(0), x, x[:, :0]], [sample(0)] * 2):
        yield call(aten.cat.default, tensors, min(1, tensors[-1].dim() - 1))
    yield call(aten.cat.default, [x.half(), x.long()], -1)
    for tensors in ([scalar, scalar + 1], mixed, [x]):
        yield from (call(aten.stack.default, tensors, axis) for axis in (0, -1))
    for repeats in ([1, 1, 1], [2, 1, 3], [2, 1, 2, 1], [1, 0, 2]):
        yield call(aten.repeat.default, x, repeats)
    yield call(aten.repeat.default, scalar, [3])
    yield call(aten.repeat.default, x, [2**20] * 3).refused("tensor_bytes")
    for shifts, axes in [([5], []), ([1], [-1]), ([-7, 2], [1, 0]), ([1, 2], [2, 2]), ([4], [2])]:
        yield call(aten.roll.default, x, shifts, axes)
    yield call(aten.roll.default, sample(0, 2), [1], [0])
    yield from (call(aten.tril.default, x, diagonal) for diagonal in (-9, -1, 0, 2, 2**62))
    yield call(aten.tril.default, x > 0)
    for source in (sample(3, 1, dtype=torch.int32), x + 1, scalar):
        yield call(aten.copy.default, x, source)
        yield call(aten.copy_.default, x, source)


@group
def casts() -> Cases:
    for source in [*DTYPES, torch.complex64]:
        x = sample(7, dtype=source)
        for dtype in [*DTYPES, torch.complex64]:
            yield call(aten._to_copy.default, x, dtype=dtype).exactly()
    yield call(aten._to_copy.default, special(), dtype=torch.bool)
    yield call(aten._to_copy.default, special(torch.int64), dtype=torch.int8)
    x = sample(2, 3, 4, 5)
    for name in ("_to_dim_order_copy", "_clone_dim_order"):
        reorder = call(f"dim_order_ops::{name}.out", x, False, [0, 2, 3, 1])
        yield reorder.expecting(lambda x, *_: x.to(memory_format=torch.channels_last))
    for name in ("_h2d_copy", "_d2h_copy"):
        yield call(f"et_copy::{name}.out", x).expecting(torch.clone)


@group
def new_tensors() -> Cases:
    for dtype in DTYPES:
        x = sample(2, 3, dtype=dtype)
        yield from (call(aten.full.default, [2, 3], value, dtype=dtype) for value in (True, 2.7))
        yield call(aten.fill.Scalar, x, 3)
        yield call(aten.fill.Tensor, x, torch.tensor(2.5))
        yield call(aten.scalar_tensor.default, 5, dtype=dtype)
        yield from accepted([call(aten.arange.start_step, 1, 20, 3, dtype=dtype)])
    for shape in ([], [0, 2], [3, 2]):
        yield from (call(operator.default, shape) for operator in (aten.ones, aten.zeros))
        for operator in (aten.ones_like, aten.zeros_like):
            yield call(operator.default, sample(*shape), dtype=torch.int32)
        yield call(aten.full_like.default, sample(*shape), -torch.inf)
        yield call(aten.empty.memory_format, shape).expecting(torch.zeros)
        empty = call("dim_order_ops::_empty_dim_order.out", shape, None)
        yield empty.expecting(lambda shape, _: torch.zeros(shape))
    yield from (call(aten.arange.default, end) for end in (0, 5, 2.5, 200_001))
    for bounds in [(5, -3, -2), (0.1, 1.0, 0.3), (2**60, 2**60 + 5, 2), (-1.0, 1.0, 1e-5)]:
        yield call(aten.arange.start_step, *bounds)
    yield call(aten.arange.start_step, 0, 5, 0).refused("steps of 0")
    yield call(aten.arange.default, 2**50).refused("tensor_bytes")


@group
def through_the_exporter() -> Cases:
    x = sample(2, 3, 4, 5)
    yield exported("views of views", lambda x: x.permute(0, 2, 3, 1).reshape(8, -1)[1::2].t(), x)
    yield exported("a view that is returned twice", lambda x: ((x + 1).view(6, 20), x + 1), x)
    yield exported("chunks", lambda x: torch.cat(x.chunk(3, 1)[::-1], 2), x)
    yield exported("a new order", lambda x: x.to(torch.half, memory_format=torch.channels_last), x)
    yield exported("a mask", lambda x: x.masked_fill(torch.ones(4, 5).triu(1) > 0, -torch.inf), x)
    last = x.to(memory_format=torch.channels_last)
    yield exported("strides in memory", lambda x: (x + 1).as_strided([4, 7], [9, 2], 3), last)

    def assign(x: torch.Tensor) -> torch.Tensor:
        y = torch.zeros(2, 3, 4, 5)
        y[:, 1] = x[:, 0]
        y[1, :, ::2] += 2
        return y

    yield exported("assignments", assign, x)
