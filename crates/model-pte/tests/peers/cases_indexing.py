"""Indexing, masks, sorting, and running sums and products."""

import torch
from harness import DTYPES, Case, Cases, accepted, aten, call, exported, group, sample, special
from torch import Tensor
from torch.nn import functional


def below(size: int, *shape: int) -> Tensor:
    return torch.randint(0, size, shape)


def mask(*shape: int) -> Tensor:
    return sample(*shape, dtype=torch.bool)


def fails_when_run(case: Case, words: str, like: Tensor) -> Case:
    """Values are checked after shapes are, so the file must declare the right result."""
    return case.refused(words).expecting(lambda *_, **__: like)


@group
def along_one_axis() -> Cases:
    for dtype in [*DTYPES, torch.complex64]:
        x, index, source = sample(4, 5, dtype=dtype), below(5, 3, 6), sample(4, 7, dtype=dtype)
        yield call(aten.embedding.default, x, below(4, 2, 3))
        yield call(aten.gather.default, x, -1, index)
        yield call(aten.index_select.default, x, 1, below(5, 7).int())
        yield call(aten.scatter.src, x, 1, index, source)
        yield call(aten.scatter.value, x, 1, index, 2.5)
        # PyTorch rounds after each term of 16 bits, so these are integers.
        whole = [sample(*each.shape, dtype=torch.int8).to(dtype) for each in (x, source)]
        yield call(aten.scatter_add.default, whole[0], 1, index, whole[1])
    x, scalar, zero, none = sample(4, 5), sample(), torch.tensor(0), below(1, 0)
    yield from (call(aten.embedding.default, x, index) for index in (zero, none, zero.int()))
    yield from (call(aten.index_select.default, x, -1, index) for index in (zero, none))
    yield call(aten.index_select.default, scalar, 0, zero)
    yield call(aten.gather.default, scalar, 0, below(1, 3))
    yield call(aten.gather.default, x, 0, none)
    yield call(aten.scatter.value, scalar, -1, zero, 3)
    yield call(aten.scatter.src, x, 0, none, x)
    yield call(aten.scatter_add.default, x, 0, below(4, 99, 5), sample(99, 5))
    yield call(aten.embedding.default, scalar, zero).refused("must have rank 2")
    yield fails_when_run(call(aten.embedding.default, x, torch.arange(1, 5)), "out of bounds", x)
    yield fails_when_run(call(aten.scatter.value, x, 0, torch.tensor([[4]]), 1), "out of bounds", x)


def selections() -> list[list[Tensor | None]]:
    """Lists of indices into a tensor of shape [3, 4, 5, 6]."""
    rows, columns, none = torch.tensor([[2], [-3]]), torch.tensor([3, 0, -2]), below(1, 0)
    three = torch.tensor([True, False, True, True])
    return [
        [rows],
        [None, None, columns.int()],
        [torch.tensor(1)],
        [rows, columns],
        [None, rows, columns.int()],
        [rows, None, columns],
        [None, columns, None, torch.tensor(-1)],
        [rows, columns, torch.tensor([4]), columns],
        [mask(3, 4, 5, 6)],
        [None, mask(4, 5)],
        [None, three, columns],
        [None, three, None, rows],
        [torch.zeros(3, 4, dtype=torch.bool)],
        [None, none],
        [none, torch.tensor([1])],
    ]


@group
def advanced_reads() -> Cases:
    x = sample(3, 4, 5, 6)
    yield from (call(aten.index.Tensor, x, indices) for indices in selections())
    for dtype in DTYPES:
        yield call(aten.index.Tensor, sample(3, 4, dtype=dtype), [below(3, 5), below(4, 5)])
    yield call(aten.index.Tensor, x, [None, mask(4).byte()])
    yield call(aten.index.Tensor, sample(3, 0), [below(3, 2)])
    one = torch.tensor([1])
    # As positions in both axes together, the second and third of these would be in bounds.
    for first, index in [([], 3), ([one], 4), ([one, None], -6)]:
        case, axis = call(aten.index.Tensor, x, [*first, one * index]), len(first)
        words = f"out of bounds for axis {axis} of size {x.shape[axis]}"
        yield fails_when_run(case, words, aten.index.Tensor(x, [*first, one]))
    for indices, words in [
        ([one] * 5, "too many"),
        ([mask(4)], "does not fit"),
        ([below(3, 2), below(3, 3)], "do not broadcast"),
        ([one.float()], "int64 or int32"),
    ]:
        yield call(aten.index.Tensor, x, indices).refused(words)


@group
def advanced_writes() -> Cases:
    x = sample(3, 4, 5, 6)
    for indices in selections():
        shape = aten.index.Tensor(x, indices).shape
        for values in (sample(*shape), sample(*shape[-1:]), sample()):
            for adds in (False, True):
                yield call(aten.index_put.default, x, indices, values, adds)
    repeated = [torch.tensor([1, 2, 1, 1])]
    for dtype in DTYPES:
        base, values = (sample(size, 2, dtype=torch.int8).to(dtype) for size in (3, 4))
        yield call(aten.index_put.default, base, repeated, values, True)
        yield call(aten.index_put.default, base, [mask(3)], values[0].clone(), True)
        yield call(aten.index_put_.default, base, repeated, values)
    three = [torch.tensor([True, False, True, True])]
    for count in (2, 4, 5):
        case = call(aten.index_put.default, sample(4), three, sample(count))
        yield fails_when_run(case, "the mask", sample(4))
    case = call(aten.index_put.default, sample(2), repeated, sample())
    yield fails_when_run(case, "out of bounds", sample(2))


@group
def masks() -> Cases:
    for dtype in [*DTYPES, torch.complex64]:
        x = sample(3, 4, 5, dtype=dtype)
        yield call(aten.masked_select.default, x, mask(4, 1))
        yield call(aten.masked_scatter.default, x, mask(4, 5), sample(8, 8, dtype=dtype))
        yield call(aten.nonzero.default, x * mask(3, 4, 5))
    true, false = torch.tensor(True), torch.tensor(False)
    for x in (true, false, sample(2, 0), special(), mask(3000)):
        yield call(aten.nonzero.default, x)
    for x, picks in [
        (sample(3), mask(2, 3)),
        (sample(), true),
        (sample(2), false),
        (sample(0), true),
    ]:
        yield call(aten.masked_select.default, x, picks)
        yield call(aten.masked_scatter.default, x, picks, sample(6))
    yield call(aten.masked_scatter.default, sample(2), false, sample(0))
    for count in (0, 2):
        case = call(aten.masked_scatter.default, sample(3), true, sample(count))
        yield fails_when_run(case, "more true", sample(3))


@group
def repeats() -> Cases:
    for counts in ([0, 2, 0, 0, 3, 1, 0], [0, 0], [], below(4, 100).tolist()):
        for dtype in (torch.int32, torch.int64):
            given = torch.tensor(counts, dtype=dtype)
            yield call(aten.repeat_interleave.Tensor, given)
            yield call(aten.repeat_interleave.Tensor, given, output_size=sum(counts))
    for counts, size in [([2, -1], None), ([-2], None), ([2, 1], 2), ([2, 1], 4), ([2**62] * 4, 0)]:
        case = call(aten.repeat_interleave.Tensor, torch.tensor(counts), output_size=size)
        yield fails_when_run(case, "add up to", below(1, 1 if size is None else size))
    for arguments in [(3, None), (2, -1), (0, 0)]:
        case = call("aten::repeat_interleave.self_int", sample(2, 3), *arguments)
        yield case.expecting(torch.repeat_interleave)


@group
def sorting() -> Cases:
    for dtype in DTYPES:
        x = sample(3, 70, dtype=dtype)
        yield call(aten.sort.stable, x, stable=True, descending=True)
        yield call(aten.argsort.stable, x, stable=True, dim=0)
    yield call(aten.sort.stable, special(), stable=True)
    # With ties, these may give any of several orders.
    x = sample(4, 90, 3)
    yield from (call(aten.sort.default, *each) for each in [(x,), (x, 1, True), (sample(),)])
    yield call("aten::argsort", x, 1, True).expecting(torch.argsort)
    for each in [(x, 2), (x, 5, 1), (x, 90, -2, False), (x, 0), (sample(), 1), (special(), 3)]:
        yield call(aten.topk.default, *each)
    yield call(aten.topk.default, x, 4).refused("fewer than 4")


@group
def running_sums_and_products() -> Cases:
    for dtype in [*DTYPES, torch.complex64]:
        x = sample(3, 4, dtype=dtype)
        yield call(aten.cumsum.default, x, -1)
        yield from accepted([call(aten.cumsum.default, x, 0, dtype=torch.int32)])
        # PyTorch rounds after each factor of 16 bits, so these are small integers.
        factors = (sample(3, 4, dtype=torch.int8) % 2 + 1).to(dtype)
        yield call(aten.prod.default, factors)
        yield call(aten.prod.dim_int, factors, 0, True)
    for x in (sample(), sample(2, 0), sample(5, 3), mask(5, 3)):
        yield call(aten.cumsum.default, x, -1, dtype=torch.float64)
        yield call(aten.prod.default, x, dtype=torch.float32)
        yield call(aten.prod.dim_int, x, -1)


@group
def through_the_exporter() -> Cases:
    def assign(x: Tensor, rows: Tensor) -> Tensor:
        x = x.clone()
        x[:, rows] = 1.5
        x[x < 0] = 0
        return x

    x, rows = sample(3, 4, 5), torch.tensor([3, 0, 3])
    yield exported("an embedding", torch.nn.Embedding(4, 6), rows)
    yield exported("subscripts", lambda x, rows: (x[:, rows, rows], x[1:, :, [4, 0]]), x, rows)
    yield exported("assignments", assign, x, rows)
    yield exported("index_add", lambda x, rows: x.index_add(1, rows, x[:, :3]), x, rows)
    yield exported("index_copy", lambda x, rows: x.index_copy(2, rows[:2], x[..., :2]), x, rows)
    yield exported("take", lambda x: x.take_along_dim(x.argsort(1), 1), x)
    yield exported("the best", lambda x: x.topk(2), x)
    yield exported("one_hot", lambda rows: functional.one_hot(rows, 4).cumsum(0), rows)

    def positive(x: Tensor) -> tuple[Tensor, ...]:
        return x[x > 0] * 2, (x > 1).nonzero(), x.masked_select(x < 0).sum()

    later_calls = [[sample(3, 4, 5)], [-x.abs()], [x]]
    yield exported("shapes from values", positive, x).alone(later_calls=later_calls)
