"""The backend for `scipy.fft.set_backend`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._transforms import is_tensor, transform_1d, transform_nd

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def _along_one(
    kind: str,
    x: Any,
    n: Any = None,
    axis: Any = -1,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: int | None = None,
) -> Any:
    return transform_1d(kind, x, n, axis, norm, None)


def _along_many(
    kind: str,
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    overwrite_x: bool = False,
    workers: int | None = None,
) -> Any:
    s, axes = (None if given is None else np.atleast_1d(given).tolist() for given in (s, axes))
    return transform_nd(kind, x, s, axes, norm, None)


def _along_two(
    kind: str, x: Any, s: Any = None, axes: Any = (-2, -1), *rest: Any, **more: Any
) -> Any:
    return _along_many(kind, x, s, axes, *rest, **more)


_FORMS: dict[str, Callable[..., Any]] = {"": _along_one, "2": _along_two, "n": _along_many}
_METHODS = {kind + suffix: (form, kind) for kind in _KINDS for suffix, form in _FORMS.items()}


def call_as_scipy(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs a function of `scipy.fft`, or returns NotImplemented so that SciPy runs it.

    SciPy gets the other transforms, arrays of long doubles or objects, and calls with a `plan`.
    """
    x, options = args[0] if args else kwargs.get("x"), dict(kwargs)
    if method.__name__ not in _METHODS or options.pop("plan", None) is not None:
        return NotImplemented
    if not is_tensor(x) and not np.can_cast(np.asarray(x).dtype, np.complex128):
        return NotImplemented
    form, kind = _METHODS[method.__name__]
    return form(kind, *args, **options)
