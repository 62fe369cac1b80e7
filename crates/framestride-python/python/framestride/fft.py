"""The functions of `numpy.fft`, and plans, on any device. It is also a backend for `scipy.fft`.

A NumPy array, or a list, gives a NumPy array. Any other DLPack object gives a `Tensor`.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._native import Plan, Tensor, next_fast_len
from ._plans import Callback, plan
from ._scipy import call_as_scipy
from ._transforms import Norm, is_tensor, transform_1d, transform_nd, trigonometric

__all__ = [
    "Callback", "Plan", "dct", "dst", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct",
    "idst", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2", "irfftn",
    "next_fast_len", "plan", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

__ua_domain__ = "numpy.scipy.fft"
__ua_function__ = call_as_scipy

_Axes: TypeAlias = Sequence[int] | None


def fft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The transform along one axis, which is first truncated or zero-padded to `n`."""
    return transform_1d("fft", a, n, axis, norm, out)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The inverse of `fft`."""
    return transform_1d("ifft", a, n, axis, norm, out)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The `n // 2 + 1` points that determine the spectrum of a real signal."""
    return transform_1d("rfft", a, n, axis, norm, out)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The inverse of `rfft`. It gives `n` real samples, by default an even number."""
    return transform_1d("irfft", a, n, axis, norm, out)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The real spectrum of half a Hermitian signal."""
    return transform_1d("hfft", a, n, axis, norm, out)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: Norm = None, out: Any = None) -> Any:
    """The inverse of `hfft`."""
    return transform_1d("ihfft", a, n, axis, norm, out)


def fftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: Norm = None, out: Any = None) -> Any:
    """The transform along `axes`, or all, which are first truncated or zero-padded to `s`."""
    return transform_nd("fft", a, s, axes, norm, out)


def ifftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: Norm = None, out: Any = None) -> Any:
    """The inverse of `fftn`."""
    return transform_nd("ifft", a, s, axes, norm, out)


def rfftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: Norm = None, out: Any = None) -> Any:
    """Half the spectrum of a real signal. The last of the axes is halved."""
    return transform_nd("rfft", a, s, axes, norm, out)


def irfftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: Norm = None, out: Any = None) -> Any:
    """The inverse of `rfftn`."""
    return transform_nd("irfft", a, s, axes, norm, out)


def fft2(
    a: Any, s: _Axes = None, axes: _Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`fftn`, along the last two axes."""
    return fftn(a, s, axes, norm, out)


def ifft2(
    a: Any, s: _Axes = None, axes: _Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`ifftn`, along the last two axes."""
    return ifftn(a, s, axes, norm, out)


def rfft2(
    a: Any, s: _Axes = None, axes: _Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`rfftn`, along the last two axes."""
    return rfftn(a, s, axes, norm, out)


def irfft2(
    a: Any, s: _Axes = None, axes: _Axes = (-2, -1), norm: Norm = None, out: Any = None
) -> Any:
    """`irfftn`, along the last two axes."""
    return irfftn(a, s, axes, norm, out)


def dct(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    """The cosine transform of type 2 or 3, as in SciPy."""
    return trigonometric("dct", x, type, n, axis, norm)


def idct(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    """The inverse of `dct` with the same arguments."""
    return trigonometric("idct", x, type, n, axis, norm)


def dst(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    """The sine transform of type 2 or 3, as in SciPy."""
    return trigonometric("dst", x, type, n, axis, norm)


def idst(x: Any, type: int = 2, n: int | None = None, axis: int = -1, norm: Norm = None) -> Any:
    """The inverse of `dst` with the same arguments."""
    return trigonometric("idst", x, type, n, axis, norm)


def fftfreq(n: int, d: float = 1.0, device: object = None, *, dtype: object = "float64") -> Any:
    """The frequencies of the transform of `n` samples, `d` apart. With a device, it is a tensor."""
    return _frequencies(n, d, device, dtype, is_real=False)


def rfftfreq(n: int, d: float = 1.0, device: object = None, *, dtype: object = "float64") -> Any:
    """As `fftfreq`, for `rfft`."""
    return _frequencies(n, d, device, dtype, is_real=True)


def fftshift(x: Any, axes: int | _Axes = None) -> Any:
    """A copy with the zero frequency in the middle of `axes`, or of all."""
    return _shift(x, axes, is_inverse=False) if is_tensor(x) else np.fft.fftshift(x, axes)


def ifftshift(x: Any, axes: int | _Axes = None) -> Any:
    """The inverse of `fftshift`."""
    return _shift(x, axes, is_inverse=True) if is_tensor(x) else np.fft.ifftshift(x, axes)


def _shift(x: Any, axes: int | _Axes, is_inverse: bool) -> Tensor:
    listed = range(len(x.shape)) if axes is None else np.atleast_1d(axes).tolist()
    return _native.shift(x, listed, is_inverse)


def _frequencies(n: int, d: float, device: object, dtype: object, is_real: bool) -> Any:
    table = _native.frequencies(n, d, is_real, dtype, device or "cpu")
    return table.numpy() if device is None else table
