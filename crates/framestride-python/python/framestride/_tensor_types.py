"""The keyword `tensor_type`, which returns results as PyTorch tensors or NumPy arrays."""

import sys
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from ._native import Tensor

if TYPE_CHECKING:
    # `typing` has defaults only from Python 3.13.
    import typing_extensions

    Data = typing_extensions.TypeVar("Data", default=Tensor)
else:
    Data = TypeVar("Data")

DEFAULT_TENSOR_TYPE: Any = Tensor
"""The default of `tensor_type`. Type checkers accept only `Any` as a default for `type[Data]`."""


def check_tensor_type(tensor_type: object) -> None:
    # A caller who passes `torch.Tensor` has already imported PyTorch.
    known = Tensor, np.ndarray, getattr(sys.modules.get("torch"), "Tensor", Tensor)
    if not any(tensor_type is kind for kind in known):
        classes = "the class torch.Tensor, numpy.ndarray or framestride.Tensor"
        raise TypeError(f"tensor_type must be {classes}, not {tensor_type!r}")


def convert(tensor: Tensor, tensor_type: type[Data]) -> Data:
    """The result shares the memory, or is a copy on the CPU if the library lacks the device."""
    if tensor_type is Tensor:
        return cast(Data, tensor)
    return cast(Data, tensor.cpu().numpy() if tensor_type is np.ndarray else to_pytorch(tensor))


def to_pytorch(tensor: Tensor) -> Any:
    import torch

    return torch.from_dlpack(tensor.cpu() if tensor.device.startswith("vulkan") else tensor)
