"""The sorts that give both values and indices."""

from typing import NamedTuple

from . import _native
from ._native import Tensor
from ._typing import TensorLike


class Sorted(NamedTuple):
    """Sorted values, and the index that each had along the axis."""

    values: Tensor
    indices: Tensor


def sort(x: TensorLike, axis: int = -1, descending: bool = False, *, stable: bool = True) -> Sorted:
    """Sorts each line along an axis. It is always stable, and NaN is the greatest value."""
    return Sorted(*_native.sort(x, None, axis, descending))


def topk(
    x: TensorLike, k: int, axis: int = -1, largest: bool = True, sorted: bool = True
) -> Sorted:
    """The `k` largest or smallest values along an axis. They are always sorted."""
    return Sorted(*_native.sort(x, k, axis, largest))
