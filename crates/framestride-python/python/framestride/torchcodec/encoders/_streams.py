"""Writing any number of streams to one file, a part at a time."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from ... import _native
from ..._substitutes import failing_as
from ..._typing import Self
from ..._writing import WritableFile
from ._arguments import check_writable, checked


class Encoder:
    """Add streams, open a destination, give the streams their data, and close it.

    An exception within `with` leaves no file, and an existing file stays unchanged.
    """

    def __init__(self) -> None:
        self._streams: list[VideoStream | AudioStream] = []
        self._writer: _native.Writer | None = None
        self._was_opened, self._process = False, os.getpid()

    def add_video(
        self,
        *,
        height: int,
        width: int,
        frame_rate: float,
        device: "str | torch.device | None" = None,
        codec: str | None = None,
        pixel_format: str | None = None,
        crf: float | None = None,
        preset: str | int | None = None,
        extra_options: Mapping[str, object] | None = None,
    ) -> "VideoStream":
        """Adds a stream for frames of this size and rate.

        Args:
            device: Has no effect: frames are converted on the device that holds them.
            codec: The name of a codec or an encoder, such as "hevc" or "h264_nvenc".
            pixel_format: FFmpeg's name, such as "yuv444p".
            crf: The encoder's constant rate factor. Lower is better.
            preset: The encoder's balance of speed and size, if it has any.
            extra_options: Other options of the encoder or of the container. One that neither has
                is left out, with a warning.
        """
        self._check_new(height=height, width=width, frame_rate=frame_rate)
        given = {"crf": crf, "preset": preset, **(extra_options or {})}
        options = {key: str(value) for key, value in given.items() if value is not None}
        encoding = partial(
            _native.Encoding,
            codec=codec,
            pixel_format=pixel_format,
            nvenc=(codec or "").endswith("_nvenc"),
            dimension_order="NCHW",
        )
        stream = VideoStream(self, (3, height, width), frame_rate, encoding, options)
        self._streams.append(stream)
        return stream

    def add_audio(
        self,
        *,
        sample_rate: int,
        num_channels: int,
        bit_rate: int | None = None,
        out_num_channels: int | None = None,
        out_sample_rate: int | None = None,
    ) -> "AudioStream":
        """Adds a stream for sound, which is mixed and resampled if the `out_` keywords ask."""
        self._check_new(
            sample_rate=sample_rate,
            num_channels=num_channels,
            out_num_channels=out_num_channels,
            out_sample_rate=out_sample_rate,
        )
        for name, number in (("sample_rate", sample_rate), ("num_channels", num_channels)):
            if not hasattr(number, "__index__"):
                raise TypeError(f"{name} must be an integer, not {number!r}")
        if bit_rate is not None and bit_rate < 0:
            raise RuntimeError(f"bit_rate={bit_rate} must be >= 0")
        # A bit rate of 0 leaves the choice to FFmpeg's encoder.
        stored = bit_rate or 0, out_sample_rate, out_num_channels
        self._streams.append(stream := AudioStream(self, sample_rate, num_channels, stored))
        return stream

    def open_file(self, dest: str | os.PathLike[str]) -> Self:
        """Starts a file, whose extension selects its container."""
        return self._open(os.fspath(dest), Path(dest).suffix)

    def open_file_like(self, dest: WritableFile, *, format: str) -> Self:
        """Starts a container such as "mp4". The file object gets all the bytes at `close`."""
        check_writable(dest)
        return self._open(dest, format)

    def close(self) -> None:
        """Completes the file. A second call does nothing."""
        writer, self._writer, self._was_opened = self._writer, None, True
        if writer is not None:
            with failing_as(RuntimeError):
                writer.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None and self._writer is not None:
            self._writer.abort()
            self._writer = None
        self.close()

    def __del__(self) -> None:
        if self._writer is not None and self._process == os.getpid():
            message = "an Encoder was never closed, so its file was not written"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _check_new(self, **positive: float | None) -> None:
        if self._was_opened:
            raise RuntimeError("the encoder has been opened or closed already")
        for name, number in positive.items():
            if number is not None and not number > 0:
                raise RuntimeError(f"{name} must be > 0, not {number}")

    def _open(self, destination: object, format: str) -> Self:
        self._check_new()
        if not self._streams:
            raise RuntimeError("there is no stream to write: call add_video or add_audio first")
        extension = format.removeprefix(".").lower().replace("matroska", "mkv")
        with failing_as(RuntimeError):
            plans = [stream._plan(extension) for stream in self._streams]
            self._writer = _native.Writer.of_streams((destination, extension), plans)
        # The streams refer to the encoder, and a cycle would delay the warning of `__del__`.
        self._was_opened, self._streams = True, []
        return self


class _Stream:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._number = encoder, len(encoder._streams)

    def _write(self, data: Tensor) -> None:
        if self._encoder._writer is None:
            state = "closed" if self._encoder._was_opened else "not open yet"
            raise RuntimeError(f"the encoder is {state}, so it takes no data")
        with failing_as(RuntimeError):
            self._encoder._writer.write_stream(self._number, data)


class VideoStream(_Stream):
    """What `Encoder.add_video` returns."""

    def __init__(
        self,
        encoder: Encoder,
        shape: tuple[int, ...],
        rate: float,
        encoding: Callable[..., _native.Encoding],
        options: dict[str, str],
    ) -> None:
        super().__init__(encoder)
        self._shape, self._rate, self._encoding = shape, float(rate), encoding
        self._options = options

    def add_frames(self, frames: Tensor) -> None:
        """Adds uint8 of `[frames, 3, height, width]`, from any device."""
        frames = checked("frames", frames, torch.uint8, "frames, 3, height, width")
        if (shape := tuple(frames.shape[1:])) != self._shape:
            raise RuntimeError(f"all frames have the same dimensions, {self._shape}, not {shape}")
        self._write(frames)

    def _plan(self, extension: str) -> tuple[float, _native.Encoding]:
        """Drops unknown options, as TorchCodec does. Opening a throwaway writer finds them."""
        plan = self._rate, self._encoding(encoder_options=self._options)
        try:
            if self._options:
                _native.Writer.of_streams((None, extension), [plan]).abort()
        except ValueError as error:
            unknown = re.search(r'the encoder \S+ has no option "(.*)"', str(error))
            # Any other error is raised again for the real file, and then includes its name.
            if unknown and unknown[1] in self._options:
                warnings.warn(f"{unknown[0]}, so it is left out", RuntimeWarning, stacklevel=2)
                del self._options[unknown[1]]
                return self._plan(extension)
        return plan


class AudioStream(_Stream):
    """What `Encoder.add_audio` returns."""

    def __init__(
        self, encoder: Encoder, rate: int, channels: int, stored: tuple[int | None, ...]
    ) -> None:
        super().__init__(encoder)
        self._rate, self._channels, self._stored = rate, channels, stored

    def add_samples(self, samples: Tensor) -> None:
        """Adds float32 of `[channels, samples]`, with full scale at 1."""
        samples = checked("samples", samples, torch.float32, "channels, samples")
        if len(samples) != self._channels:
            raise RuntimeError(f"the stream has {self._channels} channels, not {len(samples)}")
        self._write(samples)

    def _plan(self, extension: str) -> tuple[int, int, _native.SoundEncoding]:
        # framestride's default for Matroska is Opus, which would change the rate to 48 kHz.
        # In a Matroska file without video, only FFmpeg 6 and later can record AAC's encoder delay.
        has_video = any(isinstance(stream, VideoStream) for stream in self._encoder._streams)
        codec = ("aac" if has_video else "flac") if extension == "mkv" else None
        bit_rate, rate, channels = self._stored
        encoding = _native.SoundEncoding(codec, bit_rate, None, rate, channels)
        return self._rate, self._channels, encoding
