"""Types for annotations, including those that `typing` lacks in Python 3.10."""

import sys
from collections.abc import Sequence
from types import EllipsisType, GenericAlias
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

__all__ = ["Index", "Integers", "Number", "Operand", "Self", "TensorLike", "Unpack"]


class TensorLike(Protocol):
    """A framestride tensor, or any other object that supports DLPack."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


Index: TypeAlias = SupportsIndex | slice | EllipsisType | Sequence[Any] | TensorLike | None
"""One item of the key in `tensor[key]`."""
Integers: TypeAlias = int | Sequence[int]
Number: TypeAlias = complex | np.number[Any] | np.bool
Operand: TypeAlias = TensorLike | Number

if sys.version_info >= (3, 11):
    from typing import Self, Unpack
elif TYPE_CHECKING:
    # Type checkers know this package even if it is not installed.
    from typing_extensions import Self, Unpack
else:
    Self = Any

    class Unpack:
        def __class_getitem__(cls, item: object) -> object:
            return GenericAlias(cls, item)
