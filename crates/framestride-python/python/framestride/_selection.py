"""Selections of frames, which are independent of any one video."""

import math
import operator
import random
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from ._arguments import public
from ._native import Selection as NativeSelection
from ._typing import Self

Policy: TypeAlias = Literal["repeat_last", "wrap", "error"]
"""How to complete a clip that runs past the end of the video."""

# In a recipe for clips, the seed is an integer, None for regular clips, or this marker.
_UNSEEDED = "unseeded"


class Selection:
    """A list of frames or of clips, for any video. Times count from its first frame.

    Clips add an axis to the result. Unless a sampling range says otherwise, they start only where a
    whole clip fits. Without a `seed`, random clips are drawn from Python's `random` at each use.
    """

    _recipe: tuple[Any, ...]
    _fixed: NativeSelection
    _frames_per_clip: int | None
    _tolerance: float | None

    def __init__(self) -> None:
        raise TypeError("make a Selection with one of its class methods, such as uniform")

    @classmethod
    def _make(
        cls, *recipe: Any, frames_per_clip: int | None = None, tolerance: float | None = None
    ) -> Self:
        made = cls.__new__(cls)
        made._recipe, made._frames_per_clip, made._tolerance = recipe, frames_per_clip, tolerance
        # An unseeded selection is built here too, so that a wrong argument is refused at once.
        made._fixed = made._build(seed=0)
        return made

    def _build(self, seed: int) -> NativeSelection:
        """The native selection. `seed` is used only if this selection is unseeded."""
        maker, *arguments = self._recipe
        if self._is_unseeded:
            arguments[1] = seed
        built: NativeSelection = getattr(NativeSelection, maker)(*arguments)
        return built if self._tolerance is None else built.within(self._tolerance)

    @property
    def _remake(self) -> "partial[Self]":
        return partial(self._make, frames_per_clip=self._frames_per_clip, tolerance=self._tolerance)

    @property
    def _is_unseeded(self) -> bool:
        return self._frames_per_clip is not None and self._recipe[2] == _UNSEEDED

    @property
    def _native(self) -> NativeSelection:
        """The selection for one use."""
        # Python reseeds `random` in a forked child, and a DataLoader does so in each worker.
        return self._build(random.getrandbits(64)) if self._is_unseeded else self._fixed

    def __reduce__(self) -> tuple[object, ...]:
        return self._remake, self._recipe

    @public()
    def reseeded(self, offset: int) -> Self:
        """This selection with `offset` added to its seed, if it has one."""
        if self._frames_per_clip is None or self._recipe[2] in (None, _UNSEEDED):
            return self
        maker, clips, seed, *rest = self._recipe
        return self._remake(maker, clips, (seed + offset) % 2**64, *rest)

    @public()
    def within(self, seconds: float) -> Self:
        """Lets each frame, or each clip as a whole, move by up to `seconds` to decode faster.

        Different frames stay different and keep their order, and the same file always gives the
        same choice. The result's `indices` and `pts_seconds` are those of the frames chosen.
        """
        if not seconds >= 0:
            raise ValueError(f"seconds must be 0 or more, not {seconds}")
        return self._remake(*self._recipe, tolerance=float(seconds))

    def __repr__(self) -> str:
        moved = "" if self._tolerance is None else f".within(seconds={self._tolerance})"
        return f"Selection{self._recipe}{moved}"

    @property
    def frames_per_clip(self) -> int | None:
        """None unless it selects clips."""
        return self._frames_per_clip

    @classmethod
    @public()
    def indices(cls, indices: Iterable[SupportsIndex]) -> Self:
        """These frames, in this order and with any repeats."""
        return cls._make("indices", frame_numbers(indices))

    @classmethod
    @public()
    def slice(cls, start: int | None = None, stop: int | None = None, step: int = 1) -> Self:
        """`[start:stop:step]`, which by default is every frame."""
        return cls._make("slice", start, stop, step)

    @classmethod
    @public()
    def uniform(cls, count: int) -> Self:
        """`round(linspace(0, num_frames - 1, count))`."""
        return cls._make("uniform", count)

    @classmethod
    def key_frames(cls) -> Self:
        """The key frames, which depend on no other frame and so are the cheapest to decode."""
        return cls._make("key_frames")

    @classmethod
    @public()
    def times(cls, seconds: Iterable[SupportsFloat]) -> Self:
        """The frame that is displayed at each time."""
        return cls._make("times", list(map(float, seconds)))

    @classmethod
    @public()
    def during(
        cls,
        start_seconds: float = 0,
        stop_seconds: float = math.inf,
        fps: float | None = None,
        *,
        min_frames: int = 0,
        max_frames: int | None = None,
    ) -> Self:
        """Each frame that is displayed in that range. With `fps`, samples the range at that rate.

        If that rate gives fewer than `min_frames` or more than `max_frames`, it is raised or
        lowered to give that many.
        """
        if fps is None and (min_frames or max_frames is not None):
            raise ValueError("min_frames and max_frames need fps")
        if max_frames is not None and max_frames < 1:
            raise ValueError(f"max_frames must be at least 1, not {max_frames}")
        if max_frames is not None and min_frames > max_frames:
            raise ValueError(f"min_frames, {min_frames}, is above max_frames, {max_frames}")
        return cls._make("during", start_seconds, stop_seconds, fps, min_frames, max_frames)

    @classmethod
    @public()
    def clips_at_regular_indices(
        cls,
        *,
        num_clips: int = 1,
        num_frames_per_clip: int = 1,
        num_indices_between_frames: int = 1,
        sampling_range_start: int = 0,
        sampling_range_end: int | None = None,
        policy: Policy = "repeat_last",
    ) -> Self:
        """Clips that start on frames spread evenly from the first possible to the last."""
        clip = num_frames_per_clip, num_indices_between_frames
        rest = *clip, (sampling_range_start, sampling_range_end), policy
        return cls._make(
            "clips_by_index", num_clips, None, *rest, frames_per_clip=num_frames_per_clip
        )

    @classmethod
    @public()
    def clips_at_random_indices(
        cls,
        *,
        num_clips: int = 1,
        num_frames_per_clip: int = 1,
        num_indices_between_frames: int = 1,
        sampling_range_start: int = 0,
        sampling_range_end: int | None = None,
        policy: Policy = "repeat_last",
        seed: int | None = None,
    ) -> Self:
        """Clips that start on random frames."""
        clip = num_frames_per_clip, num_indices_between_frames
        rest = _or_unseeded(seed), *clip, (sampling_range_start, sampling_range_end), policy
        return cls._make("clips_by_index", num_clips, *rest, frames_per_clip=num_frames_per_clip)

    @classmethod
    @public()
    def clips_at_regular_timestamps(
        cls,
        *,
        seconds_between_clip_starts: float,
        num_frames_per_clip: int = 1,
        seconds_between_frames: float | None = None,
        sampling_range_start: float | None = None,
        sampling_range_end: float | None = None,
        policy: Policy = "repeat_last",
    ) -> Self:
        """Clips that start at regular intervals. Their frames are consecutive by default."""
        clip = seconds_between_clip_starts, num_frames_per_clip, seconds_between_frames
        rest = *clip, _seconds(sampling_range_start, sampling_range_end), policy
        return cls._make("clips_by_time", 0, None, *rest, frames_per_clip=num_frames_per_clip)

    @classmethod
    @public()
    def clips_at_random_timestamps(
        cls,
        *,
        num_clips: int = 1,
        num_frames_per_clip: int = 1,
        seconds_between_frames: float | None = None,
        sampling_range_start: float | None = None,
        sampling_range_end: float | None = None,
        policy: Policy = "repeat_last",
        seed: int | None = None,
    ) -> Self:
        """Clips that start at random times. Their frames are consecutive by default."""
        clip = _or_unseeded(seed), None, num_frames_per_clip, seconds_between_frames
        rest = *clip, _seconds(sampling_range_start, sampling_range_end), policy
        return cls._make("clips_by_time", num_clips, *rest, frames_per_clip=num_frames_per_clip)


def _or_unseeded(seed: int | None) -> int | str:
    return _UNSEEDED if seed is None else seed


def _seconds(start: float | None, end: float | None) -> tuple[float, float]:
    return start or 0.0, math.inf if end is None else end


def frame_numbers(indices: Iterable[SupportsIndex]) -> list[int]:
    """The indices as a list. A mask is refused, since its bools would select frames 0 and 1."""
    listed = indices.tolist() if hasattr(indices, "tolist") else list(indices)
    if any(isinstance(index, bool | np.bool) for index in listed):
        raise TypeError("indices must be integers, not a mask; numpy.flatnonzero converts one")
    return list(map(operator.index, listed))
