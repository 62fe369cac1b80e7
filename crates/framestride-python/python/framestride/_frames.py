"""Decoded frames, and when they are shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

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


def batch_of(parts: Parts) -> FrameBatch:
    data, times, durations, indices = parts
    shape = data.shape[:-3]
    seconds = np.array(times).reshape(shape), np.array(durations).reshape(shape)
    return FrameBatch(data, *seconds, np.array(indices, np.int64).reshape(shape))


def only_frame(parts: Parts) -> Frame:
    data, [time], [duration], [index] = parts
    return Frame(data[0], time, duration, index)
