"""Clips of a video, as a `FrameBatch` of `[clips, frames, …]`.

A sampling range says where a clip may start, and excludes its end. By default it ends where a clip
would run past the end of the video. Such a clip is completed by the `policy`: "repeat_last"
repeats its last frame, "wrap" starts it again, and "error" raises a `ValueError`.

Random starts come from PyTorch's generator, so `torch.manual_seed` fixes them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .._selection import Policy
from ._frames import FrameBatch
from .decoders import VideoDecoder

__all__ = [
    "clips_at_random_indices",
    "clips_at_random_timestamps",
    "clips_at_regular_indices",
    "clips_at_regular_timestamps",
]


def clips_at_random_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start on random frames. A negative bound of the range counts from the end."""
    _check_positive(num_clips=num_clips)
    clip = _ByIndex(decoder, num_frames_per_clip, num_indices_between_frames, policy)
    start, end = clip.starts_within(sampling_range_start, sampling_range_end)
    return clip.read(torch.randint(start, end, (num_clips,)))


def clips_at_regular_indices(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    num_indices_between_frames: int = 1,
    sampling_range_start: int = 0,
    sampling_range_end: int | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start on frames spread evenly from the first of the range to its last."""
    _check_positive(num_clips=num_clips)
    clip = _ByIndex(decoder, num_frames_per_clip, num_indices_between_frames, policy)
    start, end = clip.starts_within(sampling_range_start, sampling_range_end)
    return clip.read(torch.linspace(start, end - 1, num_clips, dtype=torch.int32))


def clips_at_random_timestamps(
    decoder: VideoDecoder,
    *,
    num_clips: int = 1,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start at random times. By default their frames are `1 / average_fps` apart."""
    _check_positive(num_clips=num_clips)
    clip = _ByTime(decoder, num_frames_per_clip, seconds_between_frames, policy)
    start, end = clip.starts_within(sampling_range_start, sampling_range_end)
    return clip.read(start + (end - start) * torch.rand(num_clips, dtype=torch.float64))


def clips_at_regular_timestamps(
    decoder: VideoDecoder,
    *,
    seconds_between_clip_starts: float,
    num_frames_per_clip: int = 1,
    seconds_between_frames: float | None = None,
    sampling_range_start: float | None = None,
    sampling_range_end: float | None = None,
    policy: Policy = "repeat_last",
) -> FrameBatch:
    """Clips that start at regular intervals. By default frames are `1 / average_fps` apart."""
    _check_positive(seconds_between_clip_starts=seconds_between_clip_starts)
    clip = _ByTime(decoder, num_frames_per_clip, seconds_between_frames, policy)
    start, end = clip.starts_within(sampling_range_start, sampling_range_end)
    starts = torch.arange(start, end, seconds_between_clip_starts, dtype=torch.float64)
    # Rounding can make the last start equal to the end, which is excluded.
    return clip.read(starts[starts < end])


def _check_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        if not number > 0:
            raise ValueError(f"{name} ({number}) must be > 0")


def _check_order(start: float, end: float) -> None:
    if not start < end:
        raise ValueError(
            f"sampling_range_start ({start}) must be smaller than sampling_range_end ({end}), "
            "which is at most the end of the video, and by default leaves room for a whole clip"
        )


class _Clip:
    """The length and frame spacing of a clip, in indices or in seconds."""

    def __init__(
        self,
        read: Callable[[Tensor], FrameBatch],
        frames: int,
        step: float,
        end: float,
        policy: str,
    ) -> None:
        _check_positive(num_frames_per_clip=frames)
        if policy not in ("repeat_last", "wrap", "error"):
            raise ValueError(f'Invalid policy {policy!r}: it is "repeat_last", "wrap" or "error"')
        self._read, self._frames, self._step, self._policy = read, frames, step, policy
        self.end, self.span = end, (frames - 1) * step

    def read(self, starts: Tensor) -> FrameBatch:
        """A clip from each start."""
        numbers = torch.arange(self._frames, device="cpu")
        places = starts.cpu().double()[:, None] + numbers.double() * self._step
        present = (places < self.end).sum(1, keepdim=True)
        if self._policy == "error" and present.min() < self._frames:
            raise ValueError('a clip runs beyond the number of frames, and the policy is "error"')
        taken = numbers % present if self._policy == "wrap" else numbers.minimum(present - 1)
        flat = self._read(places.gather(1, taken).flatten())
        parts = flat.data, flat.pts_seconds, flat.duration_seconds
        return FrameBatch(*(part.unflatten(0, places.shape) for part in parts))


class _ByIndex(_Clip):
    def __init__(self, decoder: VideoDecoder, frames: int, step: int, policy: str) -> None:
        _check_positive(num_indices_between_frames=step)
        super().__init__(decoder.get_frames_at, frames, step, len(decoder), policy)

    def starts_within(self, start: int, end: int | None) -> tuple[int, int]:
        count = int(self.end)
        if end is None:
            end = max(count - int(self.span), 1)
        start, end = (bound + count if bound < 0 else bound for bound in (start, min(end, count)))
        _check_order(start := max(start, 0), end)
        return start, end


class _ByTime(_Clip):
    def __init__(self, decoder: VideoDecoder, frames: int, step: float | None, policy: str) -> None:
        metadata = decoder.metadata
        if metadata.average_fps is None or metadata.end_stream_seconds is None:
            raise ValueError(
                "sampling by time needs average_fps and end_stream_seconds in metadata"
            )
        step = 1 / metadata.average_fps if step is None else step
        _check_positive(seconds_between_frames=step)
        self._begin = metadata.begin_stream_seconds or 0.0
        read = decoder.get_frames_played_at
        super().__init__(read, frames, step, metadata.end_stream_seconds, policy)

    def starts_within(self, start: float | None, end: float | None) -> tuple[float, float]:
        for name, bound in (("sampling_range_start", start), ("sampling_range_end", end)):
            if bound is not None and bound < self._begin:
                raise ValueError(f"{name} ({bound}) must be at least {self._begin}, the first time")
        start = self._begin if start is None else start
        end = self.end - self.span if end is None else min(end, self.end)
        _check_order(start, end)
        return start, end
