"""Reading sound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic

from . import _native
from ._arguments import public
from ._metadata import AudioMetadata
from ._sources import Source, for_pickling, resolve
from ._tensor_types import DEFAULT_TENSOR_TYPE, Data, check_tensor_type, convert
from ._writing import Destination, EncoderOptions, as_text, resolve_destination


@dataclass(frozen=True, eq=False)
class AudioSamples(Generic[Data]):
    """Audio samples: float32 of shape `[channels, samples]`, with full scale at 1."""

    data: Data
    pts_seconds: float
    duration_seconds: float
    sample_rate: int

    def __iter__(self) -> Iterator[Any]:
        """Yields the four fields, so that it unpacks as TorchCodec's `AudioSamples` does."""
        return iter((self.data, self.pts_seconds, self.duration_seconds, self.sample_rate))


class AudioDecoder(Generic[Data]):
    """An open audio stream. Its times are on the same clock as the file's video.

    Args:
        source: As for `VideoDecoder`.
        stream_index: Its index among all the file's streams. The default is the best audio stream.
        sample_rate: Resamples to this rate.
        num_channels: Mixes to this many channels.
        allow_truncated: Treats a truncated file as ending where its data does.
            Otherwise a request that goes beyond the cut is an error.
        device: The device of the returned tensors.
        tensor_type: As for `VideoDecoder`.
    """

    @public()
    def __init__(
        self,
        source: Source,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
        allow_truncated: bool = False,
        device: object = "cpu",
        tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    ) -> None:
        check_tensor_type(tensor_type)
        self._source, self._device, self._tensor_type = resolve(source), device, tensor_type
        self._allow_truncated = allow_truncated
        self._audio = _native.Audio(
            self._source, stream_index, sample_rate, num_channels, allow_truncated
        )
        self.metadata = AudioMetadata(**self._audio.metadata())

    def __getstate__(self) -> dict[str, Any]:
        names = ("stream_index", "sample_rate", "num_channels")
        options = {name: getattr(self.metadata, name) for name in names}
        options |= {"allow_truncated": self._allow_truncated, "tensor_type": self._tensor_type}
        return {"source": for_pickling(self._source), "device": self._device, **options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        AudioDecoder.__init__(self, **state)

    def get_all_samples(self) -> AudioSamples[Data]:
        """The sound from time 0 to its end."""
        return self.get_samples_played_in_range()

    @public()
    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples[Data]:
        """The samples of a range of time. Only that range is decoded.

        Time 0 is the first frame of the file's video, or the first sample if it has no video.
        """
        stop = math.inf if stop_seconds is None else stop_seconds
        data, start, duration, rate = self._audio.samples(start_seconds, stop, self._device)
        return AudioSamples(convert(data, self._tensor_type), start, duration, rate)

    @public()
    def save(
        self,
        destination: Destination,
        start_seconds: float = 0.0,
        stop_seconds: float | None = None,
        *,
        format: str | None = None,
        codec: str | None = None,
        bit_rate: int | None = None,
        encoder_options: EncoderOptions | None = None,
    ) -> bytes | None:
        """Writes a range of time as a new file. The keywords are those of `AudioWriter`."""
        stop = math.inf if stop_seconds is None else stop_seconds
        encoding = _native.SoundEncoding(codec, bit_rate, as_text(encoder_options))
        return self._audio.save(
            start_seconds, stop, resolve_destination(destination, format), encoding
        )
