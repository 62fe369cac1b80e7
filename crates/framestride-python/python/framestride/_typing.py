"""Names for annotations, of which `typing` lacks some in Python 3.10."""

import sys
from collections.abc import Sequence
from types import EllipsisType, GenericAlias
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

__all__ = ["Index", "Self", "TensorLike", "Unpack"]


class TensorLike(Protocol):
    """A tensor of ours, or any other that has DLPack."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


Index: TypeAlias = SupportsIndex | slice | EllipsisType | Sequence[Any] | TensorLike | None
"""One part of a key."""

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
