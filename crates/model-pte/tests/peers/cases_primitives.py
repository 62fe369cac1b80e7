"""Single numbers, dynamic shapes and loops."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from harness import DTYPES, Case, Cases, call, exported, group, sample
from torch import Tensor
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim


def primitive(name: str, reference: Callable[..., Any], *arguments: Any) -> Case:
    return call(f"executorch_prim::{name}", *arguments).expecting(reference).exactly()


@group
def numbers() -> Cases:
    names = "add eq floordiv ge gt le lt mod mul sub truediv"
    binary = {name: getattr(operator, name) for name in names.split()}
    binary |= {"sym_max": torch.sym_max, "sym_min": torch.sym_min}
    for name, function in binary.items():
        for a, b in [(7, 2), (-7, 2), (7, -2), (-6, -6), (7.5, -2), (1, 0.1)]:
            yield primitive(f"{name}.Scalar", function, a, b)
    yield primitive("add.Scalar", operator.add, 2**62, 1)
    yield primitive("floordiv.int", operator.floordiv, 9, 4)
    yield primitive("mod.int", operator.mod, 9, 4)
    unary = {"ceil": math.ceil, "neg": operator.neg, "round": round, "trunc": math.trunc}
    for name, function in (unary | {"sym_float": float, "sym_int": int}).items():
        yield from (primitive(f"{name}.Scalar", function, a) for a in (3, 2.5, -3.5))
    for flag in (False, True):
        yield primitive("sym_not.Scalar", operator.not_, flag)
        yield primitive("sym_ite.Scalar", torch.sym_ite, flag, 3, 4)
    yield primitive("mul.Scalar", operator.mul, 2**62, 2).refused("does not fit")
    yield primitive("floordiv.Scalar", operator.floordiv, -(2**63), -1).refused("does not fit")
    yield primitive("ceil.Scalar", math.ceil, math.inf).refused("does not fit")
    yield primitive("mod.Scalar", operator.mod, 1, 0).refused("the divisor is 0")


@group
def from_tensors() -> Cases:
    yield call("aten::sym_size.int", sample(2, 3), -1).expecting(Tensor.size)
    yield call("aten::sym_numel", sample(2, 3)).expecting(Tensor.numel)
    for dtype in DTYPES:
        yield call("aten::_local_scalar_dense", sample(1, dtype=dtype)).expecting(Tensor.item)


@group
def dynamic_shapes() -> Cases:
    def by_length(x: Tensor) -> tuple[Tensor, ...]:
        length = x.shape[0]
        ramp = torch.arange(length) * (1 / length)
        pairs = (x + ramp[:, None]).view(length * 2, 2)
        return pairs.sum(1), x.repeat(2, 1)[length - 1 :], x.mean(0)

    yield exported("sizes", by_length, sample(5, 4)).alone(
        dynamic_shapes=[{0: Dim("length", min=2, max=64)}],
        later_calls=[[sample(9, 4)], [sample(2, 4)]],
    )


@group
def loops() -> Cases:
    def mapped(rows: Tensor, y: Tensor) -> Tensor:
        return map_rows(lambda row, y: row.sin() + y, rows, y)

    def scanned(rows: Tensor, start: Tensor) -> Any:
        return scan(lambda total, row: (total * 0.5 + row, total - row), start, rows)

    for function in (mapped, scanned):
        case = exported(function.__name__, function, sample(4, 3), sample(3))
        yield case.alone(later_calls=[[sample(4, 3), sample(3)]])
