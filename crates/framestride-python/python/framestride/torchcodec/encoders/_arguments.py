"""Checking what an encoder is given."""

import torch
from torch import Tensor


def checked(name: str, data: Tensor, dtype: torch.dtype, axes: str) -> Tensor:
    """`axes` names the dimensions that `data` must have, separated by commas."""
    rank = axes.count(",") + 1
    if data.dtype != dtype:
        wanted = str(dtype).removeprefix("torch.")
        raise RuntimeError(f"{name} must have {wanted} dtype, not {data.dtype}")
    if data.ndim != rank:
        raise RuntimeError(f"{name} must be {rank}-dimensional, [{axes}], not {list(data.shape)}")
    return data.detach()


def check_writable(file: object) -> None:
    if not hasattr(file, "write"):
        raise RuntimeError(f"a file object needs a write method, which {type(file).__name__} lacks")


def tensor_of(data: bytes | None) -> Tensor:
    """A file's bytes, as a tensor."""
    return torch.frombuffer(bytearray(data or b""), dtype=torch.uint8)
