"""Writing video, sound and images."""

import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, SupportsFloat, TypeAlias, TypedDict

from . import _native
from ._arguments import public
from ._typing import Self, TensorLike, Unpack


class WritableFile(Protocol):
    """A binary file, which need not seek."""

    def write(self, data: bytes, /) -> object: ...


Destination: TypeAlias = str | os.PathLike[str] | WritableFile | None
"""A path, a file object, or None for bytes."""
EncoderOptions: TypeAlias = Mapping[str, str | int | float]


class EncodingOptions(TypedDict, total=False):
    """The keywords that say how a video is encoded."""

    codec: str | None
    """h264, hevc, vp9, av1, ffv1, or the name of an FFmpeg encoder."""
    quality: int | None
    """From 0 to 100, which is the best. The default is 60."""
    bit_rate: int | None
    """The target bit rate in bits per second, in place of a quality."""
    lossless: bool
    """Whether uint8 frames decode to exactly the same values."""
    key_interval: int | None
    """The maximum number of frames from one key frame to the next. The default is 120."""
    pixel_format: str | None
    """FFmpeg's name for the pixel format, such as yuv444p."""
    bit_depth: int | None
    nvenc: bool
    """Whether the CUDA device that holds the frames encodes them. Not tested on hardware."""
    encoder_options: EncoderOptions | None
    """The encoder's own options, such as `{"preset": "slow"}`. They override the other keywords."""
    audio_codec: str | None
    audio_bit_rate: int | None


ENCODING_DEFAULTS: EncodingOptions = {"lossless": False, "nvenc": False}
"""The defaults that signatures show. The other options default to None."""


def resolve_destination(destination: Destination, format: str | None) -> tuple[object, str | None]:
    """The destination as the native module takes it, and its format unless a path implies it."""
    if isinstance(destination, str | os.PathLike):
        return os.fsdecode(destination), format
    if destination is not None and not hasattr(destination, "write"):
        kind = type(destination).__name__
        raise TypeError(f"a destination is a path, a file with write, or None, not {kind}")
    name = getattr(destination, "name", None)
    format = format or (Path(name).suffix if isinstance(name, str) else None)
    if not format:
        raise ValueError('bytes and file objects need a format, such as format="mp4"')
    return destination, format


def as_text(options: EncoderOptions | None) -> dict[str, str]:
    values = (options or {}).items()
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in values}


def encoding_of(options: EncodingOptions, **more: object) -> _native.Encoding:
    for name in options.keys() - EncodingOptions.__annotations__.keys():
        raise TypeError(f"there is no encoding option {name!r}")
    keywords: Any = {**options, "encoder_options": as_text(options.get("encoder_options")), **more}
    return _native.Encoding(**keywords)


class _Writer:
    _writer: _native.Writer
    _is_open = False
    _bytes: bytes | None = None

    def _start(self, writer: _native.Writer) -> None:
        self._writer, self._is_open, self._process = writer, True, os.getpid()

    def close(self) -> None:
        """Completes the file, which only now appears. A second call does nothing."""
        if self._is_open:
            self._is_open = False
            self._bytes = self._writer.finish()

    def abort(self) -> None:
        """Discards the file. An existing file at the destination stays as it was."""
        self._is_open = False
        self._writer.abort()

    def getvalue(self) -> bytes:
        """The file's bytes, once a writer whose destination is None has been closed."""
        if self._bytes is None:
            raise ValueError("only a writer whose destination is None has bytes, once it is closed")
        return self._bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()

    def __del__(self) -> None:
        if self._is_open and self._process == os.getpid():
            message = f"a {type(self).__name__} was never closed, so its file was not written"
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class VideoWriter(_Writer):
    """Writes a video in any number of calls, in memory that does not grow with its length.

    Use it in `with`, or call `close`. The file appears only then, and an exception leaves an
    existing file unchanged.

    Args:
        destination: A path, a binary file object, or None for the bytes that `getvalue` gives.
        fps: The frame rate.
        sample_rate: The sample rate of the sound, if the file is to have sound.
        num_channels: The number of audio channels.
        format: mp4, mov, mkv, webm or avi. The default is the extension of the path.
        dimension_order: The order of the axes. The default is inferred from the shape.
        options: The keywords of `EncodingOptions`.
    """

    @public(ENCODING_DEFAULTS)
    def __init__(
        self,
        destination: Destination,
        fps: float,
        *,
        sample_rate: int | None = None,
        num_channels: int | None = None,
        format: str | None = None,
        dimension_order: Literal["NCHW", "NHWC"] | None = None,
        **options: Unpack[EncodingOptions],
    ) -> None:
        sound = None
        if sample_rate is not None and num_channels is not None:
            sound = sample_rate, num_channels
        elif (sample_rate, num_channels) != (None, None):
            raise ValueError("sound needs both sample_rate and num_channels")
        encoding = encoding_of(options, dimension_order=dimension_order)
        self._start(
            _native.Writer.of_video(resolve_destination(destination, format), fps, sound, encoding)
        )

    @public()
    def write(self, frames: TensorLike, pts_seconds: Iterable[SupportsFloat] | None = None) -> None:
        """Adds frames, or one frame, from any device: RGB or grey, as uint8 or floats in 0 to 1.

        With `pts_seconds`, each frame gets that timestamp. The first call must then have it too.
        """
        self._writer.write(frames, None if pts_seconds is None else list(map(float, pts_seconds)))

    @public()
    def end_at(self, seconds: float) -> None:
        """Makes the last frame with a timestamp end at `seconds`, and not after `1 / fps`."""
        self._writer.end_at(seconds)

    @public()
    def write_audio(self, samples: TensorLike) -> None:
        """Adds `[channels, samples]`. It may be ahead of the frames, or behind, by any amount."""
        self._writer.write_audio(samples)


class AudioWriter(_Writer):
    """Writes sound in any number of calls. It is closed as a `VideoWriter` is.

    Args:
        destination: A path, a binary file object, or None for the bytes that `getvalue` gives.
        sample_rate: If the codec does not support it, the sound is resampled to the next rate up.
        num_channels: The size of the first axis of the samples.
        format: wav, flac, mp3, m4a, opus or ogg. The default is the extension of the path.
        codec: The name of an FFmpeg encoder, such as pcm_f32le.
        bit_rate: In bits per second, over all channels.
        encoder_options: The encoder's own options.
    """

    @public()
    def __init__(
        self,
        destination: Destination,
        *,
        sample_rate: int,
        num_channels: int,
        format: str | None = None,
        codec: str | None = None,
        bit_rate: int | None = None,
        encoder_options: EncoderOptions | None = None,
    ) -> None:
        encoding = _native.SoundEncoding(codec, bit_rate, as_text(encoder_options))
        sound = sample_rate, num_channels
        self._start(
            _native.Writer.of_audio(resolve_destination(destination, format), sound, encoding)
        )

    @public()
    def write(self, samples: TensorLike) -> None:
        """Adds `[channels, samples]` or `[samples]`, as floats with full scale at 1, or int16."""
        self._writer.write_audio(samples)


@public()
def save_audio(
    destination: Destination,
    samples: TensorLike,
    sample_rate: int,
    *,
    format: str | None = None,
    codec: str | None = None,
    bit_rate: int | None = None,
    encoder_options: EncoderOptions | None = None,
) -> bytes | None:
    """Writes samples as one file, as an `AudioWriter` does. The destination None gives bytes."""
    shape = _native.from_dlpack(samples).shape
    with AudioWriter(
        destination,
        sample_rate=sample_rate,
        num_channels=shape[0] if len(shape) > 1 else 1,
        format=format,
        codec=codec,
        bit_rate=bit_rate,
        encoder_options=encoder_options,
    ) as writer:
        writer.write(samples)
    return writer._bytes


@public()
def save_image(
    destination: Destination,
    picture: TensorLike,
    *,
    format: str | None = None,
    quality: int | None = None,
    dimension_order: Literal["NCHW", "NHWC"] | None = None,
) -> bytes | None:
    """Writes a PNG or a JPEG. For the destination None, it returns the bytes.

    Args:
        destination: A path, a binary file object, or None.
        picture: Grey or RGB, and for a PNG also with alpha; as uint8, uint16 or floats in 0 to 1.
        format: png or jpeg. The default is the extension of the path.
        quality: A JPEG's quality, from 1 to 100. The default is 90.
        dimension_order: The order of the axes. The default is inferred from the shape.
    """
    place, format = resolve_destination(destination, format)
    path = place if isinstance(place, str) else None
    kind = format or Path(path or "").suffix
    data = _native.save_image(path, picture, kind, quality, dimension_order)
    if data is None or destination is None or isinstance(destination, str | os.PathLike):
        return data
    while data:
        # A raw file may take fewer bytes, and many other objects return nothing.
        count = destination.write(data)
        data = data[count:] if isinstance(count, int) and count > 0 else b""
    return None
