"""NumPy's functions on tensors."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index as resolve_axis

from ._native import Tensor

__all__ = ["WIDER", "call_on_arrays", "resolve_axis"]

WIDER = {"float16": "float32", "bfloat16": "float32", "complex32": "complex64"}
"""For each dtype of 16-bit floats, the dtype in which it is computed, which NumPy also has."""
# These functions read no values, so they work on any device.
_SHAPE_FUNCTIONS = (np.ndim, np.shape, np.size)
_AN_ARRAY = np.empty(0)


def call_on_arrays(
    self: Tensor,
    func: Callable[..., Any],
    types: Collection[type],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Runs a NumPy function, with each tensor replaced by an array that shares its memory.

    Otherwise `np.mean` would call the tensor's own `mean`, with keywords that the method lacks.
    """
    if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
        return NotImplemented
    if func not in _SHAPE_FUNCTIONS:
        args, kwargs = _shared(args), {name: _shared(value) for name, value in kwargs.items()}
    return _AN_ARRAY.__array_function__(func, (np.ndarray,), args, kwargs)


def _shared(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_shared, value))
    return value.numpy() if isinstance(value, Tensor) else value
