"""NumPy's advanced indexing: lists, arrays and masks, on any device.

The axes that are indexed by lists are merged into one, so that the native module need only copy
positions along a single axis. `Tensor` calls `gather` and `scatter` for a key that has a list.
"""

import math
import operator
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Tensor

IS_RECORDING = ContextVar("IS_RECORDING", default=False)
"""Whether this thread is running a function that a `Graph` is recording."""


@dataclass(frozen=True)
class _Lookup:
    view: Tensor
    """The tensor after the key's slices, with the list-indexed axes next to each other."""
    axis: int
    """The first of the list-indexed axes."""
    count: int
    """The number of list-indexed axes."""
    positions: NDArray[np.int64]
    """The selected elements of those axes, as flat indices in row-major order."""

    def shape_with(self, *listed: int) -> tuple[int, ...]:
        """The view's shape with these sizes in place of the list-indexed axes."""
        return (*self.view.shape[: self.axis], *listed, *self.view.shape[self.axis + self.count :])

    def merged(self) -> Tensor:
        listed = self.view.shape[self.axis : self.axis + self.count]
        return self.view.reshape(self.shape_with(math.prod(listed)))

    def new_result(self) -> tuple[Tensor, Tensor]:
        """An empty tensor for the result, and a view of it with one axis for all the positions."""
        shape = self.shape_with(*self.positions.shape)
        result = _native.empty(shape, self.view.dtype, self.view.device)
        return result, result.reshape(self.shape_with(self.positions.size))


def gather(tensor: Tensor, key: Any) -> Tensor:
    lookup = _look_up(tensor, key)
    result, flat = lookup.new_result()
    _native.take(lookup.merged(), lookup.axis, lookup.positions.ravel(), flat)
    return result


def scatter(tensor: Tensor, key: Any, value: Any) -> None:
    is_mask = isinstance(key, Tensor) and key.dtype == "bool" and key.device == tensor.device
    if is_mask and key.shape == tensor.shape and isinstance(value, int | float):
        # This fast path takes one pass, and the mask stays on its device.
        number = _native.full((), value, tensor.dtype, tensor.device)
        _native.where(key, number, tensor, out=tensor)
        return
    lookup = _look_up(tensor, key)
    (values, flat), merged = lookup.new_result(), lookup.merged()
    values[...] = value
    _native.put(merged, lookup.axis, lookup.positions.ravel(), flat)
    # This does nothing unless merging the axes made a copy.
    lookup.view[...] = merged.reshape(lookup.view.shape)


def as_values(nested: Sequence[Any], tensor: Tensor) -> Tensor:
    """Converts a list that is being assigned to a part of `tensor` to a tensor on its device."""
    values = np.asarray(nested)
    if values.dtype.kind in "iu" and "int" in tensor.dtype:
        # This refuses a number that the dtype cannot hold, which a cast would wrap.
        values = np.array(values.tolist(), tensor.dtype)
    is_narrowed = values.dtype.kind == "f" and "float" in tensor.dtype
    return (
        _native.from_dlpack(values)
        .to(dtype=tensor.dtype if is_narrowed else None)
        .to(tensor.device)
    )


def check_not_recording() -> None:
    """A replay sees the new values of the tensors that it uses, but an index is read only once."""
    if IS_RECORDING.get():
        raise ValueError(
            "a graph cannot index by a tensor or an array, since it would read that only while it "
            "is recorded; give a list of fixed positions, or use `where`"
        )


def is_list(part: Any) -> bool:
    """Whether a part of a key is a list, an array or a mask."""
    return hasattr(part, "__len__") and not isinstance(part, str) and getattr(part, "ndim", 1) > 0


def _as_array(part: Any) -> NDArray[Any] | None:
    """A part of a key as an index array, or None for a slice, None or an ellipsis.

    As in NumPy, an integer counts as an index array in a key that also has a list.
    """
    if part is None or part is ... or isinstance(part, slice):
        return None
    if hasattr(part, "__dlpack__"):
        check_not_recording()
        part = part if isinstance(part, np.ndarray) else _native.from_dlpack(part).cpu()
    array = np.asarray(part)
    if array.size == 0 and array.dtype != bool:
        return array.astype(np.int64)
    if array.dtype == bool and array.ndim == 0:
        raise TypeError("a single bool is no index")
    if array.dtype.kind not in "iub":
        raise TypeError(f"an index array has integers or bools, not {array.dtype}")
    return array


def _look_up(tensor: Tensor, key: Any) -> _Lookup:
    parts = key if isinstance(key, tuple) else (key,)
    arrays = list(map(_as_array, parts))
    basic: list[Any] = []
    starts = []
    for part, array in zip(parts, arrays, strict=True):
        starts.append(len(basic))
        basic += [part] if array is None else [slice(None)] * _axes_of(array)
    view = tensor[tuple(basic)]

    # Each item of the basic key is one axis of the view, except for an ellipsis.
    ellipsis = next((at for at, part in enumerate(basic) if part is ...), len(basic))
    axes: list[int] = []
    positions = np.zeros((), np.int64)
    for start, array in zip(starts, arrays, strict=True):
        if array is not None:
            first = start if start < ellipsis else start + view.ndim - len(basic)
            axes += range(first, first + _axes_of(array))
            sizes = view.shape[first : first + _axes_of(array)]
            positions = _extended(positions, _positions(array, sizes), math.prod(sizes))

    listed = [at for at, array in enumerate(arrays) if array is not None]
    if listed[-1] - listed[0] == len(listed) - 1:
        return _Lookup(view, axes[0], len(axes), positions)
    # As in NumPy, if the lists are not adjacent in the key, their axes come first in the result.
    others = [axis for axis in range(view.ndim) if axis not in axes]
    return _Lookup(view.permute(axes + others), 0, len(axes), positions)


def _axes_of(array: NDArray[Any]) -> int:
    return array.ndim if array.dtype == bool else 1


def _positions(array: NDArray[Any], sizes: tuple[int, ...]) -> NDArray[np.int64]:
    if array.dtype == bool:
        if array.shape != sizes:
            raise IndexError(f"a mask of shape {array.shape} does not fit axes of {sizes}")
        return np.flatnonzero(array)
    [size] = sizes
    for index in map(operator.index, (array.min(), array.max()) if array.size else ()):
        if not -size <= index < size:
            raise IndexError(f"index {index} is out of range: there are {size}")
    return array.astype(np.int64) % max(size, 1)


def _extended(outer: NDArray[np.int64], inner: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    try:
        return outer * size + inner
    except ValueError:
        shapes = f"{outer.shape} and {inner.shape}"
        raise IndexError(f"index arrays of shapes {shapes} do not broadcast") from None
