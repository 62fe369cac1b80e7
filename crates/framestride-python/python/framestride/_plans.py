"""Transforms that are planned once, and the steps that can be fused into them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from . import _native
from ._arguments import public
from ._native import Plan, Tensor
from ._transforms import Norm, as_tensor, in_precision, precision_of
from ._typing import Self, TensorLike

Kind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


@dataclass(frozen=True, eq=False)
class Callback:
    """An element-wise step that is fused into a transform's loading or storing of its data."""

    name: str
    tensor: Tensor | None = None
    number: float = 0.0

    @classmethod
    def window(cls, values: TensorLike, axis: int = -1) -> Self:
        """Multiplies by a real vector, which is broadcast along all axes but `axis`."""
        return cls("window", as_tensor(values), axis)

    @classmethod
    def multiply(cls, values: TensorLike) -> Self:
        """Multiplies by a tensor that broadcasts to the operand."""
        return cls("multiply", as_tensor(values))

    @classmethod
    def multiply_conjugate(cls, values: TensorLike) -> Self:
        """Multiplies by the conjugate of a tensor that broadcasts to the operand."""
        return cls("multiply_conjugate", as_tensor(values))

    @classmethod
    def scale(cls, factor: float) -> Self:
        """Multiplies by a real number."""
        if np.iscomplexobj(factor):
            raise TypeError("factor must be real; for a complex one, use multiply")
        return cls("scale", number=factor)

    @classmethod
    def conjugate(cls) -> Self:
        """Negates the imaginary part."""
        return cls("conjugate")

    @classmethod
    def real_part(cls) -> Self:
        """Drops the imaginary part. In `store`, this and the next three make the result real."""
        return cls("real_part")

    @classmethod
    def magnitude(cls) -> Self:
        """The absolute value."""
        return cls("magnitude")

    @classmethod
    def power(cls) -> Self:
        """The square of the absolute value."""
        return cls("power")

    @classmethod
    def log_power(cls, floor: float = 1e-10) -> Self:
        """The power in decibels: `10 * log10(max(power, floor))`."""
        return cls("log_power", number=floor)


@public()
def plan(
    shape: int | Sequence[int],
    dtype: object,
    axes: Sequence[int] | None = None,
    *,
    kind: Kind | None = None,
    s: Sequence[int] | None = None,
    norm: Norm = None,
    device: object = "cpu",
    load: Sequence[Callback] = (),
    store: Sequence[Callback] = (),
) -> Plan:
    """Plans a transform for inputs of one shape and dtype. Calling a plan has the least overhead.

        transform = framestride.fft.plan((64, 1024), "complex64", axes=(-1,))
        spectra = transform(signals)
        transform(signals, out=spectra)

    Args:
        axes: The default is all of them.
        kind: The default is "fft" for a complex dtype, and "rfft" for a real one.
        s: For each of the axes, the length to which it is truncated or zero-padded.
        load: Steps for each element of the input, in their order. Their tensors are copied.
        store: Steps for each element of the result.
    """
    example = _native.zeros(shape, dtype, device)

    def on_the_device(callback: Callback) -> Callback:
        if callback.tensor is None:
            return callback
        moved = in_precision(callback.tensor, precision_of(example)).to(example.device)
        return replace(callback, tensor=moved.clone().contiguous())

    kind = kind or ("fft" if "complex" in example.dtype else "rfft")
    listed = range(example.ndim) if axes is None else axes
    loads, stores = (list(map(on_the_device, callbacks)) for callbacks in (load, store))
    return Plan(kind, example, listed, s, norm, loads, stores)
