"""NumPy's rules for a transform's arguments and dtypes, on top of the native transform."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from . import _native

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

# Each dtype that is transformed as it is, with the real and the complex dtype of its results.
_SINGLE, _DOUBLE = (np.dtype("f"), np.dtype("F")), (np.dtype("d"), np.dtype("D"))
_RESULTS = dict.fromkeys(_SINGLE, _SINGLE) | dict.fromkeys(_DOUBLE, _DOUBLE)
_TO_REALS, _FROM_REALS = ("irfft", "hfft"), ("rfft", "ihfft")


def is_tensor(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def as_tensor(a: Any) -> _native.Tensor:
    """Converts `a` to a floating-point or complex tensor, by the dtype rules of a transform."""
    operand = _as_operand(a)
    # DLPack cannot describe an array whose elements are not aligned.
    return _native.from_dlpack(operand if is_tensor(operand) else np.require(operand, None, "A"))


def precision_of(x: _native.Tensor) -> str:
    """The real dtype in which a transform of `x` is computed."""
    return "float64" if x.dtype in ("float64", "complex128") else "float32"


def in_precision(x: _native.Tensor, precision: str) -> _native.Tensor:
    """Casts `x` to the real dtype `precision`, or to the matching complex dtype."""
    pairs = {"float32": "complex64", "float64": "complex128"}
    return x.to(dtype=pairs[precision] if "complex" in x.dtype else precision)


def like(given: object, result: _native.Tensor) -> Any:
    """The result as a NumPy array if `given` is a NumPy array or a list, or else as it is."""
    return result if is_tensor(given) else result.numpy()


def trigonometric(kind: str, a: Any, variant: int, n: int | None, axis: int, norm: Norm) -> Any:
    x = as_tensor(a)
    axis = normalize_axis_index(operator.index(axis), x.ndim)
    if n is not None:
        if n < 1:
            raise ValueError(f"n must be 1 or more, not {n}")
        kept = (*[slice(None)] * axis, slice(min(n, x.shape[axis])))
        resized = _native.zeros((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype, x.device)
        resized[kept] = x[kept]
        x = resized
    if "complex" not in x.dtype:
        return like(a, _native.trigonometric(kind, x, variant, axis, norm))
    real, imaginary = (
        _native.trigonometric(kind, part, variant, axis, norm) for part in (x.real, x.imag)
    )
    result = real + 0j
    result.imag[...] = imaginary
    return like(a, result)


def transform_1d(kind: str, a: Any, n: int | None, axis: int, norm: Norm, out: Any) -> Any:
    return _transform(kind, _as_operand(a), None if n is None else [n], [axis], norm, out)


def transform_nd(
    kind: str, a: Any, s: Sequence[int] | None, axes: Sequence[int] | None, norm: Norm, out: Any
) -> Any:
    a = _as_operand(a)
    if axes is None:
        axes = range(-len(a.shape if s is None else s), 0)
    if s is not None:
        if len(s) != len(axes):
            raise ValueError(f"s {tuple(s)} and axes {tuple(axes)} differ in length")
        if kind in _TO_REALS and len(s) > 0 and s[-1] is None:
            s = [*s[:-1], _even_length(a.shape[axes[-1]])]
        s = [a.shape[axis] if n in (-1, None) else n for n, axis in zip(s, axes, strict=True)]
    return _transform(kind, a, s, axes, norm, out)


def _even_length(half: int) -> int:
    return max(2 * half - 2, 0)


def _as_operand(a: Any) -> Any:
    """Integers and bools become float64, and NumPy's float16 becomes float32."""
    if is_tensor(a):
        tensor = _native.from_dlpack(a)
        if tensor.dtype.startswith(("float", "complex")):
            return a
        return tensor.cast("float32" if tensor.dtype == "bfloat16" else "float64")
    array = np.asarray(a)
    if array.dtype in _RESULTS:
        return array
    wider = (
        array.dtype.char if array.dtype.char in "fdFD" else {"e": "f"}.get(array.dtype.char, "d")
    )
    if not np.can_cast(array.dtype, wider):
        raise TypeError(f"dtype {array.dtype} cannot be transformed without loss")
    return array.astype(wider)


def _transform(
    kind: str, a: Any, lengths: Sequence[int] | None, axes: Sequence[int], norm: Norm, out: Any
) -> Any:
    shape = a.shape
    axes = [normalize_axis_index(operator.index(axis), len(shape)) for axis in axes]
    if kind in _TO_REALS and lengths is None and axes:
        lengths = [*(shape[axis] for axis in axes[:-1]), _even_length(shape[axes[-1]])]
    if type(a) is not np.ndarray:
        return _native.transform(kind, a, axes, lengths, norm, out)
    if kind in _FROM_REALS and a.dtype.kind == "c":
        raise TypeError(f"{kind} takes reals, not {a.dtype}")
    try:
        if out is None:
            return _native.transform(kind, a, axes, lengths, norm, None).numpy()
        if not isinstance(out, np.ndarray) or out.dtype == _RESULTS[a.dtype][kind not in _TO_REALS]:
            return _native.transform(kind, a, axes, lengths, norm, out)
    except (BufferError, ValueError):
        # NumPy also allows arrays that overlap or are not aligned. The retry below raises any
        # other error again.
        if is_tensor(out):
            raise
    result = _native.transform(kind, a.copy(), axes, lengths, norm, None).numpy()
    return result if out is None else _store(result, out)


def _store(result: NDArray[Any], out: NDArray[Any]) -> NDArray[Any]:
    if out.shape != result.shape:
        raise ValueError(f"out has the wrong shape: {out.shape}, not {result.shape}")
    np.copyto(out, result, casting="same_kind")
    return out
