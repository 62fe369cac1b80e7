"""Many files into one tensor."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Unpack

from . import _native
from ._frames import FrameBatch, batch_of
from ._native import Tensor
from ._options import FrameOptions
from ._selection import Selection
from ._sources import Source, resolve


@dataclass(frozen=True, eq=False)
class Batch:
    """A row of `data` for each source. One that failed is zeros."""

    data: Tensor
    rows: list[FrameBatch | Exception]
    """A view of each row with its times, or why it failed."""
    cpu_fallback: str | None
    """If any row for a CUDA device was decoded on the CPU and uploaded: one such file, and why."""

    @property
    def errors(self) -> dict[int, Exception]:
        """The rows that failed, by number."""
        return {at: row for at, row in enumerate(self.rows) if isinstance(row, Exception)}


def load_batch(
    sources: Iterable[Source],
    selection: Selection | Sequence[Selection],
    *,
    device: object = "cpu",
    nvdec: bool = True,
    row_options: Sequence[FrameOptions] | None = None,
    **options: Unpack[FrameOptions],
) -> Batch:
    """Reads frames of many videos into one tensor, on all threads. A bad file fails only its row.

    Args:
        sources: As for `VideoDecoder`.
        selection: One for all the sources, or one for each. Every row must get the same shape.
            Row `n` takes a shared one `.reseeded(n)`, so that random clips differ.
        device: Where the tensor is.
        nvdec: As for `VideoDecoder`.
        row_options: For each source, options that replace the shared ones, as for a random crop.
        options: Those of `FrameOptions`.
    """
    if isinstance(sources, str | bytes | os.PathLike):
        raise TypeError("load_batch takes a list of sources, not one")
    resolved, shared = list(map(resolve, sources)), _native.Format(**options)
    selections = selection
    if isinstance(selections, Selection):
        selections = list(map(selections.reseeded, range(len(resolved))))
    formats = [shared] * len(resolved)
    if row_options is not None:
        formats = [_native.Format(**(options | own)) for own in row_options]
    if not len(resolved) == len(selections) == len(formats):
        raise ValueError(f"{len(resolved)} sources need as many selections and row options")
    requests = list(zip(resolved, (each._native for each in selections), formats, strict=True))
    data, rows, fallback = _native.load_batch(requests, shared, device, nvdec)
    for row in rows:
        # A file object's `read` can meet Ctrl-C, which is no fault of that file.
        if isinstance(row, BaseException) and not isinstance(row, Exception):
            raise row
    return Batch(data, [batch_of(row) if isinstance(row, tuple) else row for row in rows], fallback)
