"""The metadata of a file, of its streams, and of their pictures."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from . import _native
from ._sources import Source, resolve


@dataclass(frozen=True, kw_only=True)
class VideoMetadata:
    """The stream that a `VideoDecoder` reads. Sizes are after rotation, and before resizing."""

    num_frames: int
    """How many frames a player shows, whatever the header claims."""
    width: int
    height: int
    average_fps: float
    duration_seconds: float
    start_seconds: float
    """The first frame's timestamp in the file. All other times are relative to it."""
    rotation: int
    """The degrees by which stored pictures are rotated clockwise for display."""
    is_mirrored: bool
    codec: str
    stream_index: int
    is_truncated: bool
    """Whether the file is truncated. The other fields then describe the part that is there."""


@dataclass(frozen=True, kw_only=True)
class PictureMetadata:
    """The metadata that needs a decoded picture. Names are FFmpeg's, and None means untagged."""

    pixel_format: str
    bit_depth: int
    matrix: str | None
    primaries: str | None
    transfer: str | None
    is_full_range: bool
    hdr: Literal["pq", "hlg"] | None
    is_interlaced: bool
    pixel_aspect_ratio: float | None
    """A pixel's width over its height, before rotation: the container's, or else the stream's."""


@dataclass(frozen=True, kw_only=True)
class AudioMetadata:
    """The stream that an `AudioDecoder` reads, after any resampling and mixing."""

    sample_rate: int
    num_channels: int
    source_sample_rate: int
    source_num_channels: int
    duration_seconds: float | None
    """The length that the file claims."""
    start_seconds: float
    """The file's timestamp of time 0, which is its first video frame, or else its first sample."""
    first_sample_seconds: float
    """The time of the first sample. It is negative if the sound starts before the video."""
    codec: str
    stream_index: int
    is_truncated: bool
    """Whether the file is truncated."""


@dataclass(frozen=True, kw_only=True)
class StreamMetadata:
    """A stream's metadata in the file's header. A field is None if absent or not applicable."""

    index: int
    kind: Literal["video", "cover_art", "audio", "subtitle", "other"]
    codec: str
    start_seconds: float | None
    duration_seconds: float | None
    bit_rate: int | None
    width: int | None
    height: int | None
    average_fps: float | None
    sample_rate: int | None
    num_channels: int | None
    time_base: Fraction | None
    """The seconds in one unit of its timestamps."""
    num_frames: int | None
    """How many frames the header lists. An edit list may hide some of them."""
    rotation: int | None
    """The degrees by which stored pictures are rotated clockwise for display."""
    pixel_aspect: Fraction | None
    """A pixel's width over its height, before rotation."""
    pixel_format: str | None
    matrix: str | None
    primaries: str | None
    transfer: str | None
    sample_format: str | None
    """FFmpeg's name for the format in which sound is decoded, such as fltp."""
    tags: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class ContainerMetadata:
    """The metadata in a file's header. It is not checked against the file's packets."""

    format: str
    duration_seconds: float | None
    bit_rate: int | None
    tags: dict[str, str]
    streams: list[StreamMetadata]
    best_video_stream: int | None
    best_audio_stream: int | None


def stream_of(fields: dict[str, Any]) -> StreamMetadata:
    """Converts the native module's fields, in which a ratio is a pair of integers."""
    for name in ("time_base", "pixel_aspect"):
        fields[name] = fields[name] and Fraction(*fields[name])
    return StreamMetadata(**fields)


def probe(source: Source) -> ContainerMetadata:
    """Reads a file's header, and the start of each stream."""
    fields = _native.container_metadata(resolve(source))
    streams = list(map(stream_of, fields.pop("streams")))
    return ContainerMetadata(streams=streams, **fields)
