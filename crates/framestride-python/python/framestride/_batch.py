"""Reading many files into one tensor, or into a list of tensors."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias

from . import _native
from ._arguments import public
from ._frames import FrameBatch, Parts, batch_of, timing_arrays
from ._options import FRAME_DEFAULTS, FrameOptions, draw_format, format_of, reseeded
from ._selection import Selection
from ._sources import Resolved, Source, VideoSource, resolve
from ._tensor_types import DEFAULT_TENSOR_TYPE, Data, check_tensor_type, convert
from ._typing import Unpack

_Request: TypeAlias = tuple[Resolved, _native.Selection | bool, _native.Format]


@dataclass(frozen=True, eq=False)
class Batch(Generic[Data]):
    """A row of `data` for each source that was not skipped, in order."""

    data: Data
    rows: list[FrameBatch[Data] | Exception]
    """For each source, a view of its row with its times, or the exception if it failed."""
    cpu_fallback: str | None
    """If any row for a CUDA device was decoded on the CPU and uploaded: one such file, and why."""
    source_indices: list[int]
    """For each row of `data`, the index of its source. Use it to pick the matching labels."""

    @property
    def errors(self) -> dict[int, Exception]:
        """The exception of each source that was skipped or zeroed, by the source's index."""
        return _errors(self.rows)


@dataclass(frozen=True, eq=False)
class BatchList(Generic[Data]):
    """A tensor in `data` for each source that was not skipped, in order."""

    data: list[Data]
    rows: list[FrameBatch[Data] | Exception]
    """For each source, its tensor with its times, or the exception if it failed."""
    cpu_fallback: str | None
    """As for `Batch`."""
    source_indices: list[int]
    """For each tensor in `data`, the index of its source."""

    @property
    def errors(self) -> dict[int, Exception]:
        """The exception of each source that was skipped, by the source's index."""
        return _errors(self.rows)


@public(FRAME_DEFAULTS)
def load_batch(
    sources: Iterable[VideoSource],
    selection: Selection | Sequence[Selection],
    *,
    on_error: Literal["raise", "skip", "zeros"] = "raise",
    device: object = "cpu",
    tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    nvdec: bool | Literal["always"] = True,
    allow_truncated: bool = False,
    row_options: Sequence[FrameOptions] | None = None,
    **options: Unpack[FrameOptions],
) -> Batch[Data]:
    """Reads frames of many videos into one tensor, on all threads.

    Args:
        sources: As for `VideoDecoder`.
        selection: One for all the sources, or one for each. With a shared selection, source `n`
            uses `selection.reseeded(n)`, so that random clips differ.
        on_error: What to do with a source that cannot be read: raise its error, leave its row out,
            or fill its row with zeros. Rows of different shapes are always a ValueError;
            `load_batch_list` allows them.
        device: The device of the returned tensor.
        tensor_type: As for `VideoDecoder`.
        nvdec: As for `VideoDecoder`.
        allow_truncated: As for `VideoDecoder`.
        row_options: For each source, options that replace the shared ones.
        options: The keywords of `FrameOptions`. Source `n` adds `n` to the seed of a
            `RandomResizedCrop` or a `RandomFlip` among them.
    """
    requests = _requests(sources, selection, row_options, options)
    return _load_stacked(requests, options, device, tensor_type, nvdec, allow_truncated, on_error)


@public(FRAME_DEFAULTS)
def load_batch_list(
    sources: Iterable[VideoSource],
    selection: Selection | Sequence[Selection],
    *,
    on_error: Literal["raise", "skip"] = "raise",
    device: object = "cpu",
    tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    nvdec: bool | Literal["always"] = True,
    allow_truncated: bool = False,
    row_options: Sequence[FrameOptions] | None = None,
    **options: Unpack[FrameOptions],
) -> BatchList[Data]:
    """Reads frames of many videos on all threads, into a tensor for each.

    They may differ in size and in their number of frames. The arguments are those of `load_batch`.
    """
    requests = _requests(sources, selection, row_options, options)
    return _load_listed(requests, options, device, tensor_type, nvdec, allow_truncated, on_error)


@public(FRAME_DEFAULTS)
def load_images(
    sources: Iterable[Source],
    *,
    alpha: bool = False,
    on_error: Literal["raise", "skip", "zeros"] = "raise",
    device: object = "cpu",
    tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    row_options: Sequence[FrameOptions] | None = None,
    **options: Unpack[FrameOptions],
) -> Batch[Data]:
    """Reads images on all threads, into one tensor of `[images, channels, height, width]`.

    Each is a JPEG, PNG, WebP, GIF, AVIF or HEIC, whatever its name, and is rotated by its EXIF
    orientation. `alpha=True` adds the alpha channel, which is never normalised. The other arguments
    are those of `load_batch`.
    """
    requests = _requests(sources, bool(alpha), row_options, options)
    return _load_stacked(requests, options, device, tensor_type, False, False, on_error)


@public(FRAME_DEFAULTS)
def load_image_list(
    sources: Iterable[Source],
    *,
    alpha: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    device: object = "cpu",
    tensor_type: type[Data] = DEFAULT_TENSOR_TYPE,
    row_options: Sequence[FrameOptions] | None = None,
    **options: Unpack[FrameOptions],
) -> BatchList[Data]:
    """As `load_images`, into a tensor for each image, so that they may differ in size."""
    requests = _requests(sources, bool(alpha), row_options, options)
    return _load_listed(requests, options, device, tensor_type, False, False, on_error)


def _load_stacked(
    requests: list[_Request],
    options: FrameOptions,
    device: object,
    tensor_type: type[Data],
    nvdec: bool | Literal["always"],
    allow_truncated: bool,
    on_error: str,
) -> Batch[Data]:
    check_tensor_type(tensor_type)
    data, rows, fallback = _native.load_batch(
        requests, format_of(options), device, nvdec, allow_truncated, on_error
    )
    kept = [at for at, row in enumerate(rows) if on_error != "skip" or isinstance(row, tuple)]
    _raise_interruption(rows)
    # Converting can copy the tensor, so the rows are made as views of the converted one.
    whole: Any = convert(data, tensor_type)
    places = {source: place for place, source in enumerate(kept)}

    def view(source: int, parts: Parts) -> FrameBatch[Data]:
        shape = parts[0].shape
        return FrameBatch(
            whole[places[source]].reshape(shape), *timing_arrays(shape[:-3], *parts[1:])
        )

    outcomes = [view(at, row) if isinstance(row, tuple) else row for at, row in enumerate(rows)]
    return Batch(whole, outcomes, fallback, kept)


def _load_listed(
    requests: list[_Request],
    options: FrameOptions,
    device: object,
    tensor_type: type[Data],
    nvdec: bool | Literal["always"],
    allow_truncated: bool,
    on_error: str,
) -> BatchList[Data]:
    check_tensor_type(tensor_type)
    rows, fallback = _native.load_batch_list(
        requests, format_of(options), device, nvdec, allow_truncated, on_error
    )
    _raise_interruption(rows)
    outcomes = [batch_of(row, tensor_type) if isinstance(row, tuple) else row for row in rows]
    kept = {at: row.data for at, row in enumerate(outcomes) if isinstance(row, FrameBatch)}
    return BatchList(list(kept.values()), outcomes, fallback, list(kept))


def _requests(
    sources: Iterable[VideoSource],
    wanted: Selection | Sequence[Selection] | bool,
    row_options: Sequence[FrameOptions] | None,
    options: FrameOptions,
) -> list[_Request]:
    """For images, `wanted` is whether their alpha is kept."""
    if isinstance(sources, str | bytes | os.PathLike):
        raise TypeError("sources must be a list of sources, not one")
    resolved = list(map(resolve, sources))
    if isinstance(wanted, Selection):
        wanted = list(map(wanted.reseeded, range(len(resolved))))
    if row_options is None:
        row_options = [{}] * len(resolved)
    formats = [draw_format(reseeded(options, at) | own) for at, own in enumerate(row_options)]
    parts: Sequence[_native.Selection | bool] = (
        [wanted] * len(resolved) if isinstance(wanted, bool) else [each._native for each in wanted]
    )
    if not len(resolved) == len(parts) == len(formats):
        raise ValueError(f"{len(resolved)} sources need as many selections and row options")
    return list(zip(resolved, parts, formats, strict=True))


def _raise_interruption(rows: list[Parts | Exception]) -> None:
    for row in rows:
        # A file object's `read` can raise KeyboardInterrupt, which must not count as a bad file.
        if isinstance(row, BaseException) and not isinstance(row, Exception):
            raise row


def _errors(rows: Sequence[object]) -> dict[int, Exception]:
    return {at: row for at, row in enumerate(rows) if isinstance(row, Exception)}
