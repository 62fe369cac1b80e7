"""The methods of `Tensor` that are written in Python. Importing this module adds them.

`cargo xtask interface` copies their signatures and docstrings into the stub.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from . import _indexing, _native, _numpy, _printing, _sorting
from ._native import Tensor
from ._typing import Integers, Operand

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PYTHON_TYPES: dict[object, str] = {
    bool: "bool",
    int: "int64",
    float: "float64",
    complex: "complex128",
}


def _method(name: str, *, is_property: bool = False) -> Callable[[_Function], _Function]:
    def add(function: _Function) -> _Function:
        # Python's errors about arguments use these names.
        function.__name__, function.__qualname__ = name, f"Tensor.{name}"
        setattr(Tensor, name, property(function) if is_property else function)
        return function

    return add


def _add_function(function: Callable[..., Tensor]) -> None:
    """A native function does not bind to an instance, so it needs a wrapper to be a method."""

    @_method(function.__name__)
    @functools.wraps(function)
    def call(self: Tensor, /, *operands: Any, **keywords: Any) -> Tensor:
        return function(self, *operands, **keywords)


def _add_cast(name: str, dtype: str) -> None:
    @_method(name)
    def cast(self: Tensor) -> Tensor:
        return self.to(dtype=dtype)

    cast.__doc__ = f"This tensor if it is {dtype}, or else a copy as {dtype}."


def _add_in_place(name: str, compute: Callable[[Tensor, Any], Tensor]) -> None:
    @_method(name)
    def assign(self: Tensor, other: Operand, /) -> Tensor:
        # The check comes first, since the broadcast result could be far larger than either operand.
        shape = tuple(getattr(other, "shape", ()))
        if np.broadcast_shapes(self.shape, shape) != self.shape:
            raise ValueError(f"an operand of shape {shape} does not broadcast to {self.shape}")
        self[...] = compute(self, other)
        return self


_add_cast("byte", "uint8")
_add_cast("long", "int64")
_add_cast("half", "float16")
_add_cast("float", "float32")
_add_cast("double", "float64")
_add_in_place("__ifloordiv__", operator.floordiv)
_add_in_place("__imod__", operator.mod)
_add_in_place("__ipow__", operator.pow)
_method("sort")(_sorting.sort)
_method("topk")(_sorting.topk)
_method("__repr__")(_printing.represent)
_method("__format__")(_printing.format_as_number)
_method("__array_function__")(_numpy.call_on_arrays)


@_method("numel")
def _count(self: Tensor) -> int:
    """The number of elements."""
    return math.prod(self.shape)


@_method("size", is_property=True)
def _size(self: Tensor) -> int:
    """The number of elements, as in NumPy."""
    return self.numel()


@_method("nbytes", is_property=True)
def _bytes(self: Tensor) -> int:
    """The size of all the elements in bytes."""
    return self.numel() * self.itemsize


@_method("T", is_property=True)
def _transposed(self: Tensor) -> Tensor:
    """A view with the axes in reverse order."""
    return self.permute(range(self.ndim)[::-1])


@_method("astype")
def _astype(self: Tensor, dtype: object) -> Tensor:
    """NumPy's name for `cast`."""
    return self.cast(_PYTHON_TYPES.get(dtype, dtype))


@_method("cpu")
def _cpu(self: Tensor) -> Tensor:
    """This tensor if it is on the CPU, or else a copy on the CPU."""
    return self.to("cpu")


@_method("clone")
def _clone(self: Tensor) -> Tensor:
    """A copy, in the same dim order."""
    return self.to_dim_order()


@_method("copy")
def _copy(self: Tensor) -> Tensor:
    """NumPy's name for `clone`."""
    return self.clone()


@_method("flatten")
def _flatten(self: Tensor, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """Merges the axes from `start_axis` to `end_axis` into one. It is a view if possible."""
    shape = self.shape or (1,)
    start, end = (_numpy.resolve_axis(axis, len(shape)) for axis in (start_axis, end_axis))
    if start > end:
        raise ValueError(f"flatten: axis {start_axis} comes after axis {end_axis}")
    return self.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])


@_method("clamp")
def _clamp(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """Limits each element to the range from `min` to `max`. One of the bounds may be left out."""
    if min is not None:
        return self.maximum(min) if max is None else _native.clamp(self, min, max)
    if max is None:
        raise TypeError("clamp needs a min, a max or both")
    return self.minimum(max)


@_method("clip")
def _clip(self: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """NumPy's name for `clamp`."""
    return self.clamp(min, max)


# These compare with `False`, because comparing with 0 would promote a bool tensor to integers.
@_method("any")
def _any(self: Tensor, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is not zero, over some axes or all."""
    return self.ne(False).sum(axis, keepdims=keepdims) > 0


@_method("all")
def _all(self: Tensor, axis: Integers | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is zero, over some axes or all."""
    return self.eq(False).sum(axis, keepdims=keepdims) == 0


@_method("var")
def _var(
    self: Tensor, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The variance over some axes, or all. As in NumPy, the divisor is the count minus `ddof`."""
    return _narrowed(self, _variance(self, axis, ddof, keepdims))


@_method("std")
def _std(
    self: Tensor, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
) -> Tensor:
    """The square root of `var`."""
    return _narrowed(self, _variance(self, axis, ddof, keepdims).sqrt())


def _variance(x: Tensor, axis: Integers | None, ddof: float, keepdims: bool) -> Tensor:
    x = _widened(x)
    mean = x.mean(axis, keepdims=True)
    distances, count = abs(x - mean), x.size // (mean.size or 1)
    return (distances * distances).sum(axis, keepdims=keepdims) / max(count - ddof, 0)


def _is_inexact(x: Tensor) -> bool:
    return "float" in x.dtype or "complex" in x.dtype


def _widened(x: Tensor) -> Tensor:
    """Casts 16-bit floats to 32 bits, so that a formula of several steps is rounded only once."""
    return x.to(dtype=_numpy.WIDER.get(x.dtype))


def _narrowed(model: Tensor, result: Tensor) -> Tensor:
    """Undoes `_widened`, for a real result."""
    return result.to(dtype=model.real.dtype) if _is_inexact(model) else result


def _truncated_remainder(a: Any, b: Any) -> tuple[Tensor, Tensor, str]:
    """The remainder of truncating division, a mask of where floor division differs, and the dtype.

    A 16-bit remainder is returned in 32 bits, because rounding could make it exceed the divisor.
    """
    rest = _native.fmod(a, b)
    dtype = rest.dtype
    if dtype in _numpy.WIDER:
        rest = _native.fmod(*(_widened(x) if isinstance(x, Tensor) else x for x in (a, b)))
    return rest, (rest != 0) & ((rest < 0) != (b < 0)), dtype


def _remainder(a: Any, b: Any, /) -> Tensor:
    rest, differs, dtype = _truncated_remainder(a, b)
    return _native.where(differs, rest + b, rest).to(dtype=dtype)


def _floor_divide(a: Any, b: Any, /) -> Tensor:
    rest, differs, dtype = _truncated_remainder(a, b)
    if not _is_inexact(rest):
        return _native.trunc_div(a, b) - differs
    # The floor of `a / b` can be one too high, since that quotient is already rounded.
    quotient = (_native.sub(a, rest) / b).round() - differs
    return _native.where(rest.isnan() & (b == 0), _native.div(a, b), quotient).to(dtype=dtype)


@_method("__mod__")
def _forward_remainder(self: Tensor, other: Operand, /) -> Tensor:
    return _remainder(self, other)


@_method("__floordiv__")
def _forward_floor_divide(self: Tensor, other: Operand, /) -> Tensor:
    return _floor_divide(self, other)


@_method("__rmod__")
def _reflected_remainder(self: Tensor, other: Operand, /) -> Tensor:
    return _remainder(other, self)


@_method("__rfloordiv__")
def _reflected_floor_divide(self: Tensor, other: Operand, /) -> Tensor:
    return _floor_divide(other, self)


@_method("__pos__")
def _positive(self: Tensor) -> Tensor:
    return self


@_method("__iter__")
def _rows(self: Tensor) -> Iterator[Tensor]:
    return map(self.__getitem__, range(len(self)))


@_method("__reversed__")
def _reversed_rows(self: Tensor) -> Iterator[Tensor]:
    return iter(self[::-1])


@_method("__contains__")
def _contains(self: Tensor, value: Operand, /) -> bool:
    return bool(self.eq(value).any())


@_method("__index__")
def _as_index(self: Tensor) -> int:
    if self.ndim > 0 or "int" not in self.dtype:
        raise TypeError(f"only an integer of rank 0 is an index, not {self.dtype} of {self.shape}")
    _indexing.check_not_recording()
    return int(self)


@_method("__complex__")
def _as_complex(self: Tensor) -> complex:
    return complex(self.item())


@_method("__round__")
def _rounded(self: Tensor, ndigits: int | None = None, /) -> Any:
    return round(self.item(), ndigits)


# Each of these functions becomes a method, unless a method of its name is defined above. One that
# starts with a condition does not, because PyTorch's method puts the tensor in another position.
for _name in [
    *_native.ELEMENTWISE, "argsort", "cumsum", "gather", "index_select", "log_softmax", "matmul",
    "scatter", "scatter_add", "softmax",
]:  # fmt: skip
    _function = getattr(_native, _name)
    if not hasattr(Tensor, _name) and not _function.__text_signature__.startswith("(condition,"):
        _add_function(_function)
