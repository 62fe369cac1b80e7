"""What decoders and samplers return."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor


@dataclass(repr=False)
class Printed:
    """Prints a field on each line. For `data` it prints only the shape."""

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__}:"]
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            lines.append(f"data (shape): {value.shape}" if name == "data" else f"{name}: {value}")
        return "\n  ".join(lines) + "\n"


def _check_rank(data: Tensor, rank: int) -> None:
    if data.ndim != rank:
        raise ValueError(f"data must be {rank}-dimensional, and its shape is {tuple(data.shape)}")


@dataclass(repr=False)
class Frame(Printed):
    """One frame. It unpacks into its three fields."""

    data: Tensor
    pts_seconds: float
    """The presentation timestamp, as the file stores it."""
    duration_seconds: float

    def __post_init__(self) -> None:
        _check_rank(self.data, 3)
        self.pts_seconds = float(self.pts_seconds)
        self.duration_seconds = float(self.duration_seconds)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))


@dataclass(repr=False)
class FrameBatch(Printed):
    """Frames or clips. The times are on the CPU, and have the leading axes of `data`."""

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __post_init__(self) -> None:
        shape = tuple(self.data.shape)
        if len(shape) < 3:
            raise ValueError(f"data must be at least 3-dimensional, and its shape is {shape}")
        for name in ("pts_seconds", "duration_seconds"):
            if (own := tuple(getattr(self, name).shape)) != shape[:-3]:
                raise ValueError(f"{name} is {own}, not the leading dimensions of data, {shape}")

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> "FrameBatch":
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator["FrameBatch"]:
        return map(FrameBatch, self.data, self.pts_seconds, self.duration_seconds)


@dataclass(repr=False)
class AudioSamples(Printed):
    """Audio samples. It unpacks into its four fields."""

    data: Tensor
    """float32 of `[channels, samples]`, with full scale at 1."""
    pts_seconds: float
    """The time of the first sample, on the file's own clock."""
    duration_seconds: float
    sample_rate: int

    def __post_init__(self) -> None:
        _check_rank(self.data, 2)
        self.pts_seconds, self.sample_rate = float(self.pts_seconds), int(self.sample_rate)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds, self.sample_rate))
