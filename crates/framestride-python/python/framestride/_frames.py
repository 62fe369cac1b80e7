"""Decoded frames, and their presentation times."""

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from ._indexing import is_list
from ._native import Tensor
from ._tensor_types import Data, convert
from ._typing import Index, Self

Parts: TypeAlias = tuple[Tensor, list[float], list[float], list[int]]


@dataclass(frozen=True, eq=False)
class Frame(Generic[Data]):
    """One frame. Its time is relative to the video's first frame."""

    data: Data
    pts_seconds: float
    duration_seconds: float
    index: int

    def __iter__(self) -> Iterator[Any]:
        """Yields three fields, so that it unpacks as TorchCodec's `Frame` does."""
        return iter((self.data, self.pts_seconds, self.duration_seconds))


@dataclass(frozen=True, eq=False)
class FrameBatch(Generic[Data]):
    """Frames or clips. The arrays have the leading axes of `data`, and are indexed with it."""

    data: Data
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]

    def __len__(self) -> int:
        return len(cast(Sized, self.data))

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Self:
        whole: Any = self.data
        has_list = any(map(is_list, key if isinstance(key, tuple) else [key]))
        if has_list:
            # An array of uint8 is a mask to PyTorch and positions to NumPy, so both get lists.
            data = whole[tuple(leading := _leading_part(key, len(whole.shape), self.indices.ndim))]
        else:
            data, leading = whole[key], _leading_part(key, len(whole.shape), self.indices.ndim)
        arrays: list[NDArray[Any]] = [self.pts_seconds, self.duration_seconds, self.indices]
        # With the ellipsis, one element is an array of rank 0 and not a scalar.
        label_key = (*leading, ...)
        return type(self)(data, *(array[label_key] for array in arrays))

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True, eq=False)
class Planes(Generic[Data]):
    """A tensor for each of the decoder's planes. The arrays have the planes' leading axes."""

    data: list[Data]
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]


def _leading_part(key: Index | tuple[Index, ...], rank: int, leading: int) -> list[Any]:
    """The part of a valid index into `rank` axes that applies to the first `leading` of them."""
    parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
    if any(map(is_list, parts)):
        # A list on the pixels' axes could move them in front of the frames'.
        if len(parts) > leading or any(part is None or part is ... for part in parts):
            raise TypeError("a list can only choose among frames or clips; for pixels, index .data")
        return [part.tolist() if hasattr(part, "tolist") else part for part in parts]
    if ... in parts:
        at, named = parts.index(...), len(parts) - parts.count(None) - 1
        parts[at : at + 1] = [slice(None)] * (rank - named)
    # Each part except None indexes one axis.
    taking = [at for at, part in enumerate(parts) if part is not None]
    return parts[: taking[leading]] if leading < len(taking) else parts


def timing_arrays(shape: tuple[int, ...], *lists: list[float] | list[int]) -> list[NDArray[Any]]:
    """The times, the durations and the indices, as arrays."""
    dtypes = np.float64, np.float64, np.int64
    return [np.array(each, dtype).reshape(shape) for each, dtype in zip(lists, dtypes, strict=True)]


def batch_of(parts: Parts, tensor_type: type[Data]) -> FrameBatch[Data]:
    return FrameBatch(
        convert(parts[0], tensor_type), *timing_arrays(parts[0].shape[:-3], *parts[1:])
    )


def only_frame(parts: Parts, tensor_type: type[Data]) -> Frame[Data]:
    data, [time], [duration], [index] = parts
    return Frame(convert(data[0], tensor_type), time, duration, index)
