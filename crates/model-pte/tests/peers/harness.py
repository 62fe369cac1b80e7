"""What a file of cases is written with.

A file named `cases_*.py` has functions marked `@group`, each of which yields cases:

    @group
    def sums() -> Cases:
        yield call(aten.add.Scalar, sample(2, 3), 1.5)
        yield exported("a residual", lambda x: x + x.relu(), sample(2, 3))

`call` writes one instruction, so it is quick, and tests exactly the overload that it names.
`exported` goes through `torch.export` and ExecuTorch's passes, as a user's model does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    reference: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    # For one instruction: PyTorch's overload, or a name such as "aten::add.out".
    operator: Any = None
    # For an exported case that needs a program of its own: the options of `alone`.
    options: Mapping[str, Any] | None = None
    roundings: float | None = None
    magnitude: float = 1.0
    refusal: str | None = None

    def within(self, roundings: float, magnitude: float = 1.0) -> Case:
        """Allows a float an error of `roundings * epsilon * (abs(expected) + magnitude)`.

        The default is 8 roundings, and one for the floats of 16 bits.
        """
        return replace(self, roundings=roundings, magnitude=magnitude)

    def exactly(self) -> Case:
        return self.within(0)

    def expecting(self, reference: Callable[..., Any]) -> Case:
        """Takes the results from another function of the same arguments."""
        return replace(self, reference=reference)

    def refused(self, words: str) -> Case:
        """Expects an error that has these words.

        The result is declared as one `float32`, unless `expecting` follows.
        """
        return replace(self, refusal=words, reference=lambda *_, **__: torch.zeros(()))

    def alone(self, **options: Any) -> Case:
        """Exports it as a program of its own.

        The options are `partitioner`, `dynamic_shapes`, `preserve_ops`, and `later_calls`, which
        is a list of other arguments to call the same program with.
        """
        return replace(self, options=options)

    def results(self, arguments: Sequence[Any] | None = None) -> Any:
        """What PyTorch returns. It gets copies, since it may write to them."""
        given = (self.arguments if arguments is None else arguments, self.keywords)
        positional, keywords = tree_map_only(Tensor, torch.clone, given)
        with torch.no_grad():
            return self.reference(*positional, **keywords)

    def expected(self, arguments: Sequence[Any] | None = None) -> list[Tensor]:
        return [
            torch.as_tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
            for result in tree_leaves(self.results(arguments))
        ]


Cases = Iterator[Case]
GROUPS: dict[str, Callable[[], list[Case]]] = {}


def group(generate: Callable[[], Iterable[Case]]) -> Callable[[], Iterable[Case]]:
    """Makes a test of these cases for each device."""

    def seeded() -> list[Case]:
        torch.manual_seed(0)
        return list(generate())

    GROUPS[f"{generate.__module__.removeprefix('cases_')}.{generate.__name__}"] = seeded
    return generate


def call(operator: Any, /, *arguments: Any, **keywords: Any) -> Case:
    """One instruction, which calls the `out` form of a functional overload of PyTorch.

    For what PyTorch lacks, give the name as a file spells it and all arguments in order, and
    follow with `expecting`.
    """
    shown = [*map(describe, arguments), *(f"{k}={describe(v)}" for k, v in keywords.items())]
    return Case(f"{operator}({', '.join(shown)})", operator, arguments, keywords, operator)


def exported(name: str, function: Callable[..., Any], *inputs: Tensor) -> Case:
    """A function or a module, which returns a tensor or several."""
    return Case(f"{name}({', '.join(map(describe, inputs))})", function, inputs)


def accepted(cases: Iterable[Case]) -> Cases:
    """Leaves out the cases that PyTorch refuses, so that a group can try every dtype."""
    for case in cases:
        try:
            case.results()
        except (RuntimeError, TypeError, IndexError):
            continue
        yield case


def describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(describe, value))}]"
    return repr(value)


def sample(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Normal floats, or integers below 10 in magnitude."""
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    low, high = {torch.bool: (0, 2), torch.uint8: (0, 10)}.get(dtype, (-9, 10))
    return torch.randint(low, high, shape).to(dtype)


def special(dtype: torch.dtype = torch.float32) -> Tensor:
    """Infinities, NaN, zeros and ties; or the extremes of an integer."""
    if dtype.is_floating_point:
        finite = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 8.0, 100.0, -100.0]
        return torch.tensor([*finite, torch.inf, -torch.inf, torch.nan], dtype=dtype)
    return torch.tensor([torch.iinfo(dtype).min, torch.iinfo(dtype).max, 0, 1], dtype=dtype)
