"""Checking what a decoder is given."""

import io
import os
from pathlib import Path
from typing import TypeAlias

import torch
from torch import Tensor

from ... import _sources

Source: TypeAlias = "_sources.Source | Tensor"


def bytes_of(tensor: Tensor) -> bytes:
    """A copy, so that the decoder is safe from later changes to the tensor."""
    if tensor.dtype != torch.uint8 or tensor.ndim != 1:
        found = f"{tensor.dtype} of {tuple(tensor.shape)}"
        raise RuntimeError(f"a file's bytes are a 1-dimensional tensor of uint8, not {found}")
    data: bytes = tensor.cpu().numpy().tobytes()
    return data


def engine_source(source: Source) -> _sources.Source:
    if isinstance(source, Tensor):
        return bytes_of(source)
    if isinstance(source, io.TextIOBase):
        raise TypeError("the source is open as text; open it for binary reading, with 'rb'")
    # FFmpeg reads what follows this prefix as a plain path.
    if isinstance(source, str) and source.startswith("file:") and not source.startswith("file://"):
        return Path(source.removeprefix("file:"))
    is_file = hasattr(source, "read") and hasattr(source, "seek")
    if not (is_file or isinstance(source, str | os.PathLike | bytes | bytearray | memoryview)):
        raise TypeError(
            f"Unknown source type {type(source).__name__}: a source is a path, a URL, bytes, a "
            "tensor of bytes, or a file with read and seek"
        )
    return source


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"Invalid {name} {value!r}: it is one of {', '.join(map(repr, choices))}")
