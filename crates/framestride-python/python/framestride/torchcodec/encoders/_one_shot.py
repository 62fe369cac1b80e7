"""Writing one tensor as a whole file."""

import io
import os
from collections.abc import Callable, Mapping
from typing import TypedDict

import torch
from torch import Tensor

from ..._typing import Unpack
from ..._writing import WritableFile
from ._arguments import tensor_of
from ._streams import Encoder


class VideoOptions(TypedDict, total=False):
    """As for `Encoder.add_video`."""

    codec: str | None
    pixel_format: str | None
    crf: float | None
    preset: str | int | None
    extra_options: Mapping[str, object] | None


class VideoEncoder:
    """Writes uint8 of `[frames, 3, height, width]`, with the options of `Encoder.add_video`."""

    def __init__(self, frames: Tensor, *, frame_rate: float) -> None:
        _check("frames", frames, (4,), torch.uint8, "frame_rate", frame_rate)
        self._frames, self._frame_rate = frames, frame_rate

    def to_file(self, dest: str | os.PathLike[str], **options: Unpack[VideoOptions]) -> None:
        """The extension selects the container."""
        self._write(lambda encoder: encoder.open_file(dest), options)

    def to_file_like(
        self, file_like: WritableFile, format: str, **options: Unpack[VideoOptions]
    ) -> None:
        """`format` is a container, such as "mp4"."""
        self._write(lambda encoder: encoder.open_file_like(file_like, format=format), options)

    def to_tensor(self, format: str, **options: Unpack[VideoOptions]) -> Tensor:
        """The file's bytes."""
        self.to_file_like(file := io.BytesIO(), format, **options)
        return tensor_of(file.getvalue())

    def _write(self, open: Callable[[Encoder], Encoder], options: VideoOptions) -> None:
        encoder, (height, width) = Encoder(), self._frames.shape[2:]
        stream = encoder.add_video(
            height=height, width=width, frame_rate=self._frame_rate, **options
        )
        with open(encoder):
            stream.add_frames(self._frames)


class AudioOptions(TypedDict, total=False):
    """The file's format. By default it has the samples' channel count and sample rate."""

    bit_rate: int | None
    num_channels: int | None
    sample_rate: int | None


class AudioEncoder:
    """Writes float32 of `[channels, samples]` or `[samples]`, with full scale at 1."""

    def __init__(self, samples: Tensor, *, sample_rate: int) -> None:
        _check("samples", samples, (1, 2), torch.float32, "sample_rate", sample_rate)
        self._samples, self._sample_rate = torch.atleast_2d(samples), sample_rate

    def to_file(self, dest: str | os.PathLike[str], **options: Unpack[AudioOptions]) -> None:
        """The extension selects the container."""
        self._write(lambda encoder: encoder.open_file(dest), **options)

    def to_file_like(
        self, file_like: WritableFile, format: str, **options: Unpack[AudioOptions]
    ) -> None:
        """`format` is a container, such as "wav"."""
        self._write(lambda encoder: encoder.open_file_like(file_like, format=format), **options)

    def to_tensor(self, format: str, **options: Unpack[AudioOptions]) -> Tensor:
        """The file's bytes."""
        self.to_file_like(file := io.BytesIO(), format, **options)
        return tensor_of(file.getvalue())

    def _write(
        self,
        open: Callable[[Encoder], Encoder],
        *,
        bit_rate: int | None = None,
        num_channels: int | None = None,
        sample_rate: int | None = None,
    ) -> None:
        stream = (encoder := Encoder()).add_audio(
            sample_rate=self._sample_rate,
            num_channels=len(self._samples),
            bit_rate=bit_rate,
            out_num_channels=num_channels,
            out_sample_rate=sample_rate,
        )
        with open(encoder):
            stream.add_samples(self._samples)


def _check(
    name: str, data: Tensor, ranks: tuple[int, ...], dtype: torch.dtype, rate_name: str, rate: float
) -> None:
    if not isinstance(data, Tensor):
        raise ValueError(f"{name} must be a Tensor, not {type(data).__name__}")
    if data.ndim not in ranks or data.dtype != dtype:
        wanted = f"{dtype} with {' or '.join(map(str, ranks))} dimensions"
        raise ValueError(f"{name} must be {wanted}, not {data.dtype} of {list(data.shape)}")
    if not rate > 0:
        raise ValueError(f"{rate_name} must be > 0, not {rate}")
