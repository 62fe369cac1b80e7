"""Tensors as text. NumPy's print options apply."""

import numpy as np

from ._native import Tensor
from ._numpy import WIDER

_OPENING = "Tensor("


def represent(self: Tensor) -> str:
    options = np.get_printoptions()
    is_shortened = self.size > options["threshold"]
    facts = f"dtype={self.dtype!r}, device={self.device!r})"
    try:
        shown = _edges(self, options["edgeitems"]) if is_shortened else self
        values = shown.to("cpu", WIDER.get(self.dtype) if self.dtype != "float16" else None).numpy()
    except (RuntimeError, ValueError):
        # A lost device has no values, and those of a graph cannot be read while it is recorded.
        return f"{_OPENING}shape={self.shape}, {facts}"
    threshold = 0 if is_shortened else None
    text = np.array2string(values, separator=", ", prefix=_OPENING, threshold=threshold)
    if is_shortened or (self.size == 0 and self.ndim > 1):
        facts = f"shape={self.shape}, {facts}"
    text = f"{_OPENING}{text},"
    fits = len(text.rpartition("\n")[2]) + len(facts) < options["linewidth"]
    return text + (" " if fits else "\n" + " " * len(_OPENING)) + facts


def _edges(tensor: Tensor, count: int) -> Tensor:
    """The ends of each long axis, so that little is downloaded. An extra item prints as "..."."""
    for axis, size in enumerate(tensor.shape):
        if size > 2 * count + 1:
            key = (*[slice(None)] * axis, [*range(count + 1), *range(-count, 0)])
            tensor = tensor[key]
    return tensor


def format_as_number(self: Tensor, format_spec: str, /) -> str:
    if self.ndim == 0 or (format_spec and self.size == 1):
        return format(self.item(), format_spec)
    if format_spec:
        raise TypeError(f"the format {format_spec!r} needs one element, not shape {self.shape}")
    return str(self)
