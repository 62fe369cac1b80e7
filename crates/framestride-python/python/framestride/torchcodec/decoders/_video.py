"""Reading frames, with times on the file's own clock."""

import json
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, Literal, SupportsIndex

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ... import _frames, _native, _video
from ..._metadata import VideoMetadata, stream_of
from ..._options import FrameOptions
from ..._selection import Selection
from ..._substitutes import failing_as, warn_if_truncated
from .._frames import Frame, FrameBatch
from .._pipeline import Pipeline
from ._arguments import Source, check_choice, engine_source
from ._cuda import CpuFallbackStatus
from ._metadata import VideoStreamMetadata, anticlockwise, header_fields, opening


class VideoDecoder:
    """An open video, whose frames can be read in any order. A read is exact, or it raises.

    Args:
        source: A path, a URL, a file's bytes or a tensor of them, or a binary file that can seek.
        stream_index: Its index among all the file's streams. The default is the best video stream.
        dimension_order: The order of the axes. In memory, the channels are last in both.
        num_ffmpeg_threads: Has no effect; `framestride.set_num_threads` sets them for the process.
        device: The device of the returned frames. The default is PyTorch's default device.
        seek_mode: Has no effect, since frames are always exact.
        transforms: Objects of the module `transforms`, or their torchvision `v2` counterparts.
            They are applied in order.
        output_dtype: uint8; float32, in 0 to 1; or "auto", which is float32 beyond 8 bits.
        custom_frame_mappings: ffprobe's JSON. It is checked, but framestride uses its own index.
    """

    def __init__(
        self,
        source: Source,
        *,
        stream_index: int | None = None,
        dimension_order: Literal["NCHW", "NHWC"] = "NCHW",
        num_ffmpeg_threads: int = 1,
        device: "str | torch.device | None" = None,
        seek_mode: Literal["exact", "approximate"] = "exact",
        transforms: Sequence[object] | None = None,
        output_dtype: "torch.dtype | Literal['auto']" = torch.uint8,
        custom_frame_mappings: str | bytes | IO[Any] | None = None,
    ) -> None:
        check_choice("seek mode", seek_mode, ("exact", "approximate"))
        check_choice("dimension order", dimension_order, ("NCHW", "NHWC"))
        check_choice("output_dtype", output_dtype, (torch.uint8, torch.float32, "auto"))
        if not isinstance(num_ffmpeg_threads, SupportsIndex):
            raise ValueError(f"num_ffmpeg_threads is an integer, not {num_ffmpeg_threads!r}")
        if custom_frame_mappings is not None:
            _check_frame_mappings(custom_frame_mappings, seek_mode)
        place = torch.get_default_device() if device is None else torch.device(device)
        source = engine_source(source)
        with opening(source, "video", stream_index):
            self._video = _video.VideoDecoder(
                source, stream_index=stream_index, device=str(place), allow_truncated=True
            )
            header = stream_of(self._video._video.stream_metadata())
            if output_dtype == "auto":
                is_deep = self._video.get_picture_metadata().bit_depth > 8
                output_dtype = torch.float32 if is_deep else torch.uint8
        own = self._video.metadata
        warn_if_truncated(own.is_truncated)

        self._pipeline = Pipeline.of(transforms or (), (own.height, own.width))
        dtype = "uint8" if output_dtype == torch.uint8 else "float32"
        self._options: FrameOptions = {"dtype": dtype, "dimension_order": "NHWC", "tone_map": False}
        self._options |= self._pipeline.options
        self._is_planar = dimension_order == "NCHW"
        self._knows_fallback = place.type == "cpu"

        self._time_base = (header.time_base or 1).as_integer_ratio()
        [[self._last_start, _]] = self._video._video.times([own.num_frames - 1])
        ends = own.start_seconds, own.start_seconds + own.duration_seconds, own.duration_seconds
        self._begin, self._end, duration = self._in_whole_ticks(ends).tolist()
        self.stream_index = own.stream_index
        self.metadata = _stream_metadata(
            own, header_fields(header), self._begin, self._end, duration
        )

    def __len__(self) -> int:
        return len(self._video)

    def __getitem__(self, key: SupportsIndex | slice) -> Tensor:
        """The pixels of one frame, or of a slice of them."""
        if isinstance(key, slice):
            return self.get_frames_in_range(key.start, key.stop, key.step).data
        if not isinstance(key, SupportsIndex):
            raise TypeError(f"Unsupported key type {type(key).__name__}: use an integer or a slice")
        return self.get_frame_at(key).data

    def __iter__(self) -> Iterator[Tensor]:
        with failing_as(RuntimeError):
            for batch in self._video.stream(**self._options):
                yield self._pixels(batch)[0]

    @property
    def cpu_fallback(self) -> CpuFallbackStatus:
        """Whether any frames for a CUDA device were decoded on the CPU."""
        return CpuFallbackStatus(self._knows_fallback, self._video.cpu_fallback)

    def get_frame_at(self, index: SupportsIndex) -> Frame:
        """One frame. A negative index counts from the end."""
        return _only_frame(self.get_frames_at([index]))

    def get_frames_at(self, indices: "Tensor | Iterable[SupportsIndex]") -> FrameBatch:
        """These frames, in this order and with any repeats."""
        if isinstance(indices, Tensor):
            indices = indices.flatten().long().tolist()
        try:
            listed, count = list(map(operator.index, indices)), len(self)
        except TypeError as error:
            raise RuntimeError(f"indices are integers: {error}") from error
        for index in listed:
            if not -count <= index < count:
                rule = f"must be less than {count} and at least {-count}"
                raise IndexError(f"Invalid frame index={index}: in this video an index {rule}")
        return self._read(index % count for index in listed)

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> FrameBatch:
        """The frames of `[start:stop:step]`."""
        return self._read(range(len(self))[start:stop:step])

    def get_frame_played_at(self, seconds: float) -> Frame:
        """The frame that is displayed at a time."""
        self._check_time("pts in seconds", seconds, IndexError)
        return _only_frame(self._read(self._displayed_at([seconds])))

    def get_frames_played_at(self, seconds: "Tensor | Iterable[float]") -> FrameBatch:
        """The frame that is displayed at each time."""
        listed = seconds.flatten().tolist() if isinstance(seconds, Tensor) else seconds
        try:
            times = list(map(float, listed))
        except (TypeError, ValueError) as error:
            raise ValueError(f"times are numbers of seconds: {error}") from error
        for time in times:
            self._check_time("pts in seconds", time, RuntimeError)
        return self._read(self._displayed_at(times))

    def get_frames_played_in_range(
        self, start_seconds: float, stop_seconds: float, fps: float | None = None
    ) -> FrameBatch:
        """Each frame that is displayed from `start_seconds` up to, but excluding, `stop_seconds`.

        With `fps`, the range is sampled at that rate, and the frame count is rounded to nearest.
        Frames are labelled with the times at which they were sampled.
        """
        start, stop = float(start_seconds), float(stop_seconds)
        if not start <= stop:
            raise ValueError(f"Invalid start seconds {start}: the range stops before, at {stop}")
        self._check_time("start seconds", start, ValueError)
        if stop > self._end:
            raise ValueError(f"Invalid stop seconds {stop}: the video ends at {self._end}")
        if start == stop:
            return self.get_frames_at([])
        if fps is None:
            [first], [last] = (
                self._displayed_at([start]),
                self._displayed_at([stop], just_before=True),
            )
            return self._read(range(first, max(first, last) + 1))
        if not 0 < (exact_count := (stop - start) * fps) <= _native.get_limit("frames"):
            raise RuntimeError(f"fps must be positive, and within the limit frames, not {fps}")
        times = start + np.arange(math.floor(exact_count + 0.5)) * (1 / fps)
        data = self._read(self._displayed_at(times)).data
        return FrameBatch(data, *map(torch.from_numpy, (times, np.full_like(times, 1 / fps))))

    def get_all_frames(self, fps: float | None = None) -> FrameBatch:
        """Every frame. With `fps`, samples the video at that many frames per second."""
        return self.get_frames_played_in_range(self._begin, self._end, fps)

    def _check_time(self, name: str, seconds: float, refusal: type[Exception]) -> None:
        if not self._begin <= seconds < self._end:
            early = f"must be greater than or equal to {self._begin}, where the video starts"
            rule = early if seconds < self._begin else f"must be less than its end, {self._end}"
            raise refusal(f"Invalid {name} {seconds}: a time {rule}")

    def _displayed_at(self, seconds: ArrayLike, *, just_before: bool = False) -> list[int]:
        """The frame that is displayed at each time, or just before it.

        framestride treats a time up to a microsecond before a frame as that frame's start, and
        TorchCodec does not. So this allows only for floating-point rounding error.
        """
        own = np.asarray(seconds, np.float64) - self._begin
        near = self._video.get_indices(Selection.times(np.minimum(own, self._last_start).tolist()))
        starts = np.array([start for start, _ in self._video._video.times(near)])
        error = max(1e-9, 4 * math.ulp(self._end))
        is_late = starts > own + (-error if just_before else error)
        return [max(index - int(late), 0) for index, late in zip(near, is_late, strict=True)]

    def _in_whole_ticks(self, seconds: ArrayLike) -> NDArray[np.float64]:
        """Rounds away floating-point error, so that times are whole multiples of the time base."""
        (units, per), times = self._time_base, np.asarray(seconds, np.float64)
        whole = np.rint(times * (per / units)) * units / per
        return np.where(np.abs(whole - times) < 1e-9, whole, times)

    def _pixels(self, batch: _frames.FrameBatch) -> Tensor:
        self._knows_fallback = True
        data = self._pipeline.finish(torch.from_dlpack(batch.data))
        return data.permute(0, 3, 1, 2) if self._is_planar else data

    def _read(self, indices: Iterable[int]) -> FrameBatch:
        with failing_as(RuntimeError):
            batch = self._video.get_frames(Selection.indices(indices), **self._options)
        times = self._in_whole_ticks((batch.pts_seconds + self._begin, batch.duration_seconds))
        return FrameBatch(self._pixels(batch), *map(torch.from_numpy, times))


def _stream_metadata(
    video: VideoMetadata, header: dict[str, Any], begin: float, end: float, duration: float
) -> VideoStreamMetadata:
    header["width"], header["height"] = video.width, video.height
    # The rotation can be in the coded pictures rather than in the container's header.
    header["rotation"] = anticlockwise(video.rotation or None) or header["rotation"]
    if header["begin_stream_seconds_from_header"] is None:
        header["begin_stream_seconds_from_header"] = begin
    rate = video.num_frames / duration
    return VideoStreamMetadata(
        **header,
        begin_stream_seconds_from_content=begin,
        end_stream_seconds_from_content=end,
        num_frames_from_content=video.num_frames,
        duration_seconds=duration,
        begin_stream_seconds=begin,
        end_stream_seconds=end,
        num_frames=video.num_frames,
        average_fps=video.average_fps if math.isclose(rate, video.average_fps) else rate,
    )


def _only_frame(batch: FrameBatch) -> Frame:
    return Frame(batch.data[0], batch.pts_seconds.item(), batch.duration_seconds.item())


def _check_frame_mappings(mappings: str | bytes | IO[Any], seek_mode: str) -> None:
    if seek_mode != "exact":
        raise ValueError(f"custom_frame_mappings cannot be given with seek_mode={seek_mode!r}")
    try:
        text = mappings if isinstance(mappings, str | bytes) else mappings.read()
        names = {name.removeprefix("pkt_") for name in json.loads(text)["frames"][0]}
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            "Invalid custom frame mappings: they are JSON that lists frames"
        ) from error
    if lacking := {"pts", "duration", "key_frame"} - names:
        raise ValueError(f"Invalid custom frame mappings: their frames lack {sorted(lacking)}")
