"""Spectrograms, convolution, and the input features of audio models, on any device.

A NumPy array, or a list, gives a NumPy array. Any other DLPack object gives a `Tensor`. The
keywords have the names and the defaults of PyTorch, torchaudio and SciPy.
"""

from collections.abc import Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

from . import _native
from ._arguments import public, unknown_keyword
from ._audio import AudioDecoder
from ._native import Tensor
from ._plans import Callback
from ._sources import Source
from ._transforms import as_tensor, in_precision, is_tensor, like, precision_of
from ._typing import TensorLike, Unpack

__all__ = [
    "MelOptions", "convolve", "correlate", "hann_window", "istft", "log_mel_spectrogram",
    "mel_filters", "mel_spectrogram", "mfcc", "stft", "whisper_features",
]  # fmt: skip

_Mode: TypeAlias = Literal["full", "same", "valid"]
_MelScale: TypeAlias = Literal["htk", "slaney"]


class MelOptions(TypedDict, total=False):
    """The keywords of the mel features."""

    n_fft: int
    """The number of samples in a frame."""
    hop_length: int | None
    """The number of samples from one frame to the next. The default is half a window."""
    win_length: int | None
    """The length of the Hann window, which is centred in the frame. The default is `n_fft`."""
    center: bool
    """Whether frames are centred on their times, with the signal mirrored at its ends."""
    n_mels: int
    f_min: float
    f_max: float | None
    """The default is half the sample rate."""
    mel_scale: _MelScale
    norm: Literal["slaney"] | None
    """With "slaney", each filter has an area of 1 rather than a peak of 1."""


_MEL_DEFAULTS: MelOptions = {
    "n_fft": 400,
    "hop_length": None,
    "win_length": None,
    "center": True,
    "n_mels": 128,
    "f_min": 0.0,
    "f_max": None,
    "mel_scale": "htk",
    "norm": None,
}


@public()
def hann_window(length: int, dtype: object = "float32", device: object = "cpu") -> Tensor:
    """The periodic Hann window."""
    return _native.hann_window(length, dtype, device)


@public()
def stft(
    x: Any,
    n_fft: int,
    hop_length: int | None = None,
    *,
    window: TensorLike | None = None,
    center: bool = True,
    normalized: bool = False,
    store: Sequence[Callback] = (),
) -> Any:
    """The spectra of a real signal's frames: `[..., samples]` to `[..., n_fft // 2 + 1, frames]`.

    Args:
        hop_length: The number of samples from one frame to the next. The default is `n_fft // 4`.
        window: Multiplies each frame. A shorter window is centred in the frame.
        center: Whether frames are centred on their times, with the signal mirrored at its ends.
        normalized: Divides by the square root of `n_fft`.
        store: Steps that take no tensor, such as `fft.Callback.power()`.
    """
    if any(callback.tensor is not None for callback in store):
        raise ValueError("store cannot have a step with a tensor; multiply the result instead")
    signal = as_tensor(x)
    return like(
        x, _framing(signal, n_fft, hop_length, window, center, normalized).forward(signal, store)
    )


@public()
def istft(
    x: Any,
    n_fft: int,
    hop_length: int | None = None,
    *,
    window: TensorLike | None = None,
    center: bool = True,
    normalized: bool = False,
    length: int | None = None,
) -> Any:
    """The inverse of `stft` with the same arguments. It gives `length` samples, or all."""
    spectra = as_tensor(x)
    if "complex" not in spectra.dtype:
        raise TypeError(f"x must be complex, not {spectra.dtype}: magnitudes lack the phase")
    framing = _framing(spectra, n_fft, hop_length, window, center, normalized)
    return like(x, framing.inverse(spectra, length))


@public()
def convolve(a: Any, b: Any, mode: _Mode = "full", axes: int | Sequence[int] | None = None) -> Any:
    """The linear convolution along `axes`, or all, as `scipy.signal.fftconvolve` gives it."""
    return _combine(a, b, mode, axes, is_correlation=False)


@public()
def correlate(a: Any, b: Any, mode: _Mode = "full", axes: int | Sequence[int] | None = None) -> Any:
    """The convolution of `a` with the reversed conjugate of `b`."""
    return _combine(a, b, mode, axes, is_correlation=True)


@public()
def mel_filters(
    sample_rate: float,
    n_fft: int = 400,
    n_mels: int = 128,
    *,
    f_min: float = 0.0,
    f_max: float | None = None,
    mel_scale: _MelScale = "htk",
    norm: Literal["slaney"] | None = None,
    dtype: object = "float32",
    device: object = "cpu",
) -> Tensor:
    """The weights of `[n_mels, n_fft // 2 + 1]` that turn a spectrum's power into mel bands."""
    highest = sample_rate / 2 if f_max is None else f_max
    filters = _native.Mel(n_mels, sample_rate, f_min, highest, mel_scale, norm)
    return filters.weights(n_fft, dtype, device)


@public(_MEL_DEFAULTS)
def mel_spectrogram(x: Any, sample_rate: float, **options: Unpack[MelOptions]) -> Any:
    """The power in each mel band: from `[..., samples]` to `[..., n_mels, frames]`."""
    signal = _sound(x)
    filters, framing = _mel(signal, sample_rate, options)
    return like(x, filters.power(framing, signal))


@public(_MEL_DEFAULTS)
def log_mel_spectrogram(
    x: Any, sample_rate: float, *, top_db: float | None = None, **options: Unpack[MelOptions]
) -> Any:
    """`mel_spectrogram` in decibels: at least -100, and within `top_db` of each signal's peak."""
    signal = _sound(x)
    filters, framing = _mel(signal, sample_rate, options)
    return like(x, filters.decibels(framing, signal, top_db))


@public(_MEL_DEFAULTS)
def mfcc(x: Any, sample_rate: float, n_mfcc: int = 40, **options: Unpack[MelOptions]) -> Any:
    """Cepstral coefficients, of `[..., n_mfcc, frames]`, from decibels with a `top_db` of 80."""
    signal = _sound(x)
    filters, framing = _mel(signal, sample_rate, options)
    return like(x, filters.mfcc(framing, signal, n_mfcc))


@public()
def whisper_features(
    source: "Source | TensorLike", *, n_mels: int = 80, device: object = None
) -> Any:
    """The input of Whisper: `[windows, n_mels, 3000]`, with a window for each 30 seconds.

    Args:
        source: A file, as for `AudioDecoder`; or sound of `[..., samples]` at 16 kHz, whose
            leading axes come before the windows.
        n_mels: 128 for large-v3 and its variants, and 80 for the other models.
        device: Where to compute them. The default is the samples' device, or the CPU.
    """
    given: Any = source
    is_numbers = isinstance(given, list) and not any(
        isinstance(x, str | PathLike) for x in given[:1]
    )
    if not (is_numbers or hasattr(given, "__dlpack__")):
        sound = AudioDecoder(given, sample_rate=16_000, num_channels=1, device=device or "cpu")
        return _native.whisper_features(sound.get_all_samples().data[0], n_mels)
    features = _native.whisper_features(_sound(given).to(device), n_mels)
    return like(given, features) if device is None else features


def _framing(
    x: Tensor, n_fft: int, hop: int | None, window: Any, center: bool, normalized: bool
) -> _native.Framing:
    values = _native.full(n_fft, 1, "float32", x.device) if window is None else as_tensor(window)
    if window is not None and values.size == 0:
        raise ValueError("window cannot be empty")
    hop = max(n_fft // 4, 1) if hop is None else hop
    values = in_precision(values, precision_of(x)).to(x.device)
    return _native.Framing(n_fft, hop, values, center, normalized)


def _sound(x: Any) -> Tensor:
    """The samples as floats. These features depend on the level, so int16 is divided by 32768."""
    dtype = _native.from_dlpack(x).dtype if is_tensor(x) else np.asarray(x).dtype.name
    if dtype == "int16":
        return as_tensor(x).to(dtype="float32") / 32768
    if "float" not in dtype:
        raise TypeError(f"samples are floats with full scale at 1, or int16, not {dtype}")
    return as_tensor(x)


def _mel(x: Tensor, rate: float, options: MelOptions) -> tuple[_native.Mel, _native.Framing]:
    for unknown in options.keys() - _MEL_DEFAULTS.keys():
        raise TypeError(unknown_keyword(unknown, _MEL_DEFAULTS))
    own = _MEL_DEFAULTS | options
    n_fft, highest = own["n_fft"], rate / 2 if own["f_max"] is None else own["f_max"]
    length = n_fft if own["win_length"] is None else own["win_length"]
    if own["win_length"] == 0:
        raise ValueError("win_length cannot be 0")
    hop = max(length // 2, 1) if own["hop_length"] is None else own["hop_length"]
    window = _native.hann_window(length, precision_of(x), x.device)
    filters = _native.Mel(own["n_mels"], rate, own["f_min"], highest, own["mel_scale"], own["norm"])
    return filters, _native.Framing(n_fft, hop, window, own["center"], False)


def _combine(
    a: Any, b: Any, mode: str, axes: int | Sequence[int] | None, is_correlation: bool
) -> Any:
    first, second = as_tensor(a), as_tensor(b)
    # An array or a list goes to the device of the other operand, and takes its precision.
    if is_tensor(a) and not is_tensor(b):
        second = in_precision(second, precision_of(first)).to(first.device)
    elif is_tensor(b) and not is_tensor(a):
        first = in_precision(first, precision_of(second)).to(second.device)
    wider = max(precision_of(first), precision_of(second))
    first, second = in_precision(first, wider), in_precision(second, wider)
    listed = range(first.ndim) if axes is None else np.atleast_1d(axes).tolist()
    result = _native.convolve(first, second, listed, mode, is_correlation)
    return result if is_tensor(b) else like(a, result)
