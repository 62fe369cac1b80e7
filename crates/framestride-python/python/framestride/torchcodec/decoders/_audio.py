"""Reading sound, with times on the file's own clock."""

import math
from typing import Any

import torch

from ... import _native
from ..._metadata import AudioMetadata, stream_of
from ..._sources import for_pickling, resolve
from ..._substitutes import failing_as, warn_if_truncated
from .._frames import AudioSamples
from ._arguments import Source, engine_source
from ._metadata import AudioStreamMetadata, header_fields, opening


class AudioDecoder:
    """An open audio stream.

    Args:
        source: As for `VideoDecoder`.
        stream_index: Its index among all the file's streams. The default is the best audio stream.
        sample_rate: Resamples to this rate.
        num_channels: Mixes to this many channels with FFmpeg's weights, so stereo becomes its sum
            over √2.
    """

    def __init__(
        self,
        source: Source,
        *,
        stream_index: int | None = None,
        sample_rate: int | None = None,
        num_channels: int | None = None,
    ) -> None:
        for name, number in (("sample_rate", sample_rate), ("num_channels", num_channels)):
            if number is not None and number <= 0:
                raise RuntimeError(f"{name} must be > 0, not {number}")
        source = engine_source(source)
        self._source, self._settings = resolve(source), (stream_index, sample_rate, num_channels)
        with opening(source, "audio", stream_index):
            self._open()
        self._own = own = AudioMetadata(**self._audio.metadata())
        warn_if_truncated(own.is_truncated)
        header = stream_of(self._audio.stream_metadata())
        self.stream_index = own.stream_index
        self.metadata = AudioStreamMetadata(
            **header_fields(header),
            duration_seconds=header.duration_seconds or self._audio.file_seconds(),
            begin_stream_seconds=header.start_seconds or 0.0,
        )
        # The header can be wrong about these, so they come from the first decoded samples.
        self.metadata.sample_rate = own.source_sample_rate
        self.metadata.num_channels = own.source_num_channels

    def _open(self) -> None:
        self._audio = _native.Audio(self._source, *self._settings, True, keep_power=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_source": for_pickling(self._source), "_audio": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def get_all_samples(self) -> AudioSamples:
        """The sound from time 0, or from its first sample if that is later."""
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> AudioSamples:
        """The samples that exist from `start_seconds` up to, but not including, `stop_seconds`.

        Adjacent ranges give each sample once. A range that does not overlap the sound raises
        `RuntimeError`, unless the range is empty.
        """
        start, stop = (
            float(start_seconds),
            math.inf if stop_seconds is None else float(stop_seconds),
        )
        if not start <= stop:
            raise ValueError(f"Invalid start seconds {start}: the range stops before, at {stop}")
        own, rate = self._own, self._own.sample_rate
        begin = own.start_seconds + own.first_sample_seconds
        # Matroska rounds times to milliseconds, which can put the first sample just before 0.
        begin = 0.0 if -1e-3 < begin < 0 else begin
        if start == stop:
            return AudioSamples(torch.empty(own.num_channels, 0, device="cpu"), start, 0.0, rate)
        absent = f"No audio frames lie from {start} to {stop} s"
        if stop <= begin:
            raise RuntimeError(f"{absent}: the sound starts at {begin} s")

        def on_our_clock(seconds: float) -> float:
            """The time of the nearest sample, on framestride's clock. A tie rounds up."""
            since_first = max(seconds - begin, 0) * rate + 0.5
            first = round(own.first_sample_seconds * rate)
            return seconds if math.isinf(since_first) else (first + int(since_first)) / rate

        try:
            with failing_as(RuntimeError):
                data, *_ = self._audio.samples(on_our_clock(start), on_our_clock(stop), "cpu")
        except IndexError as error:
            raise RuntimeError(f"{absent}: the sound ends before") from error
        return AudioSamples(torch.from_dlpack(data), max(start, begin), data.shape[1] / rate, rate)


class WavDecoder(AudioDecoder):
    """An open WAV file. It is no faster than an `AudioDecoder`, which reads PCM directly too."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        if not self._own.codec.startswith("pcm_"):
            raise RuntimeError(f"WavDecoder reads PCM, not {self._own.codec}; use AudioDecoder")
