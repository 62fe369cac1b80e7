"""Decoded frames, and when they are shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._native import Tensor

Parts: TypeAlias = tuple[Tensor, list[float], list[float], list[int]]


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame. Its time counts from the video's first."""

    data: Tensor
    pts_seconds: float
    duration_seconds: float
    index: int

    def __iter__(self) -> Iterator[Tensor | float]:
        """It unpacks as TorchCodec's does."""
        return iter((self.data, self.pts_seconds, self.duration_seconds))


@dataclass(frozen=True, eq=False)
class FrameBatch:
    """Frames or clips. The arrays have the leading axes of `data`, and an index applies to all."""

    data: Tensor
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: int | slice) -> Self:
        times = self.pts_seconds[key, ...], self.duration_seconds[key, ...]
        return type(self)(self.data[key], *times, self.indices[key, ...])

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))


@dataclass(frozen=True, eq=False)
class Planes:
    """A tensor for each of the decoder's planes. The arrays have their leading axes."""

    data: list[Tensor]
    pts_seconds: NDArray[np.float64]
    duration_seconds: NDArray[np.float64]
    indices: NDArray[np.int64]


def labels(shape: tuple[int, ...], *lists: list[float] | list[int]) -> list[NDArray[Any]]:
    """The times, the durations and the indices, as arrays."""
    dtypes = np.float64, np.float64, np.int64
    return [np.array(each, dtype).reshape(shape) for each, dtype in zip(lists, dtypes, strict=True)]


def batch_of(parts: Parts) -> FrameBatch:
    return FrameBatch(parts[0], *labels(parts[0].shape[:-3], *parts[1:]))


def only_frame(parts: Parts) -> Frame:
    data, [time], [duration], [index] = parts
    return Frame(data[0], time, duration, index)
