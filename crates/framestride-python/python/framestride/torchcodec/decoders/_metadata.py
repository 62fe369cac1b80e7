"""The metadata of a file and its streams. Fields can be assigned to, and added."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from ... import _metadata as engine
from ... import _sources
from ..._substitutes import failing_as
from .._frames import Printed
from ._arguments import Source, engine_source


@dataclass(repr=False)
class StreamMetadata(Printed):
    """A stream's metadata in the file's header. A field that the header lacks is None."""

    duration_seconds_from_header: float | None
    begin_stream_seconds_from_header: float | None
    bit_rate: float | None
    """In bits per second, or 0 if it is unknown."""
    codec: str | None
    time_base: Fraction | None
    """The seconds in one unit of its timestamps."""
    stream_index: int
    media_type: str
    """video, audio, subtitle, data or attachment."""


@dataclass(repr=False)
class VideoStreamHeaderMetadata(StreamMetadata):
    """A video stream's header. Sizes are after rotation, and names are FFmpeg's."""

    width: int | None
    height: int | None
    num_frames_from_header: int | None
    average_fps_from_header: float | None
    pixel_aspect_ratio: Fraction | None
    """A pixel's width over its height; 0 if it is unknown."""
    rotation: float | None
    """The degrees by which stored pictures are rotated anticlockwise for display."""
    color_primaries: str | None
    color_space: str | None
    color_transfer_characteristic: str | None
    pixel_format: str | None


@dataclass(repr=False)
class VideoStreamMetadata(VideoStreamHeaderMetadata):
    """Adds what indexing found, under either `seek_mode`. Times are on the file's own clock."""

    begin_stream_seconds_from_content: float | None
    end_stream_seconds_from_content: float | None
    num_frames_from_content: int | None
    duration_seconds: float | None
    begin_stream_seconds: float | None
    end_stream_seconds: float | None
    """When the last frame ends."""
    num_frames: int | None
    average_fps: float | None
    """The number of frames over the duration."""


@dataclass(repr=False)
class AudioStreamHeaderMetadata(StreamMetadata):
    """An audio stream's header, before any resampling or mixing."""

    sample_rate: int | None
    num_channels: int | None
    sample_format: str | None


@dataclass(repr=False)
class AudioStreamMetadata(AudioStreamHeaderMetadata):
    """Adds two fields that fill in what the stream's header leaves out."""

    duration_seconds: float | None
    """The stream's duration, or else the whole file's."""
    begin_stream_seconds: float | None


@dataclass(repr=False)
class DemuxerMetadata(Printed):
    """The metadata in a file's header."""

    duration_seconds_from_header: float | None
    bit_rate_from_header: float | None
    best_video_stream_index: int | None
    best_audio_stream_index: int | None


@dataclass(repr=False)
class ContainerMetadata(DemuxerMetadata):
    """Adds every stream, in the order of their indices."""

    streams: list[StreamMetadata]


def get_container_metadata(source: Source) -> ContainerMetadata:
    """Reads a file's header, and the start of each stream."""
    with failing_as(RuntimeError):
        file = engine.probe(engine_source(source))
    kinds = {"video": VideoStreamHeaderMetadata, "audio": AudioStreamHeaderMetadata}
    headers = map(header_fields, file.streams)
    streams = [kinds.get(header["media_type"], StreamMetadata)(**header) for header in headers]
    best = file.best_video_stream, file.best_audio_stream
    return ContainerMetadata(file.duration_seconds, file.bit_rate, *best, streams)


def _media_type(stream: engine.StreamMetadata) -> str:
    other = "attachment" if "filename" in stream.tags else "data"
    return {"cover_art": "video", "other": other}.get(stream.kind, stream.kind)


def anticlockwise(degrees: int | None) -> float | None:
    """A clockwise angle as an anticlockwise one, from -180 up to 180."""
    return None if degrees is None else float((180 - degrees) % 360 - 180)


def header_fields(stream: engine.StreamMetadata) -> dict[str, Any]:
    """The fields of the header's class for a stream of this kind."""
    fields: dict[str, Any] = {
        "duration_seconds_from_header": stream.duration_seconds,
        "begin_stream_seconds_from_header": stream.start_seconds,
        "bit_rate": stream.bit_rate or 0,
        "codec": stream.codec,
        "time_base": stream.time_base,
        "stream_index": stream.index,
        "media_type": _media_type(stream),
    }
    if fields["media_type"] == "audio":
        fields["sample_rate"], fields["num_channels"] = stream.sample_rate, stream.num_channels
        fields["sample_format"] = stream.sample_format
    elif fields["media_type"] == "video":
        is_sideways = stream.rotation in (90, 270)
        fields |= {
            "width": stream.height if is_sideways else stream.width,
            "height": stream.width if is_sideways else stream.height,
            "num_frames_from_header": stream.num_frames,
            "average_fps_from_header": stream.average_fps,
            "pixel_aspect_ratio": stream.pixel_aspect or Fraction(0),
            "rotation": anticlockwise(stream.rotation),
            "color_primaries": stream.primaries,
            "color_space": stream.matrix,
            "color_transfer_characteristic": stream.transfer,
            "pixel_format": stream.pixel_format,
        }
    return fields


@contextmanager
def opening(
    source: _sources.Source, kind: Literal["video", "audio"], index: int | None
) -> Iterator[None]:
    """Raises `ValueError` for a missing stream, and `RuntimeError` for any other failure."""
    with failing_as(RuntimeError):
        try:
            yield
            return
        except (ValueError, OverflowError) as error:
            failure, kinds = error, list(map(_media_type, engine.probe(source).streams))
    if index is None and kind not in kinds:
        raise ValueError(str(failure)) from failure
    if index is not None and not 0 <= index < len(kinds):
        raise ValueError(f"{index} is not a valid stream index: the file has {len(kinds)} streams")
    if index is not None and kinds[index] != kind:
        article = "a" if kind == "video" else "an"
        raise ValueError(
            f"stream {index} holds {kinds[index]}, so it is not {article} {kind} stream"
        )
    raise RuntimeError(str(failure)) from failure
