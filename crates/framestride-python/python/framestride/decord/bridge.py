"""The type in which a `VideoReader` gives its frames."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .._native import Tensor

__all__ = ["Frames", "reset_bridge", "set_bridge"]

_gives_torch = False


class Frames:
    """One frame or several, as uint8 in `[…, height, width, 3]`."""

    dtype = "uint8"

    def __init__(self, data: Tensor) -> None:
        self._data, self.shape = data, data.shape

    def asnumpy(self) -> NDArray[np.uint8]:
        """The pixels. On the CPU they are not copied."""
        return self._data.to("cpu").numpy()


def set_bridge(new_bridge: Literal["native", "torch"]) -> None:
    """With "torch", every reader of the process gives PyTorch tensors."""
    global _gives_torch
    if new_bridge not in ("native", "torch"):
        raise ValueError(f'the bridge is "native" or "torch", not {new_bridge!r}')
    _gives_torch = new_bridge == "torch"


def reset_bridge() -> None:
    """Readers give `Frames` again."""
    set_bridge("native")


def bridged(data: Tensor) -> Any:
    if not _gives_torch:
        return Frames(data)
    import torch

    return torch.from_dlpack(data)
