"""A Ray Data source of model-ready clips, and repacking on a cluster.

It needs the extra `framestride[ray]`.
"""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import ray
from ray.data.block import BlockAccessor, BlockMetadata

from . import _native, _repack
from ._arguments import public
from ._frames import FrameBatch
from ._options import FRAME_DEFAULTS, FrameOptions, format_of, needs_a_call_for_each_clip, reseeded
from ._repack import REPACK_DEFAULTS, Job, Paths, RepackOptions, RepackReport
from ._selection import Selection
from ._shards import Shard, find_videos, plan_tasks
from ._typing import Unpack
from ._video import VideoDecoder

__all__ = ["read_videos", "repack"]

_Reporter: TypeAlias = Callable[[str, Exception], object]
_BLOCK_BYTES = 32 << 20
# Few enough that the nodes finish together, and enough to outweigh the cost of starting a task.
_JOBS_PER_TASK = 4


@public(FRAME_DEFAULTS)
def read_videos(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    selection: Selection,
    *,
    on_error: Literal["raise", "skip"] | _Reporter = "raise",
    allow_truncated: bool = False,
    num_cpus: float = 1,
    override_num_blocks: int | None = None,
    **options: Unpack[FrameOptions],
) -> ray.data.Dataset:
    """A dataset with a row for each clip: `path`, `clip`, `frames`, `pts_seconds` and `indices`.

    A selection of frames is one clip. Random clips, crops and flips without a seed are drawn again
    for each row, each time the dataset is read. Other rows are the same however the work is
    divided.

    Args:
        paths: Files, URLs, or folders to search. Every node must see them under the same names.
        selection: What to take from each video.
        on_error: What to do at a file or a clip that cannot be read: raise, log the cause and skip
            it, or call this function on the worker with the path and the error, and skip it.
        allow_truncated: As for `VideoDecoder`.
        num_cpus: The CPUs that each task reserves, which is also its number of threads.
        override_num_blocks: How many tasks to plan, as for Ray's own sources.
        options: The keywords of `FrameOptions`.
    """
    if not callable(on_error) and on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise', 'skip' or a function, not {on_error!r}")
    # This checks the options, so that a wrong one is not reported as a bad file by every worker.
    _native.load_batch([], format_of(options), "cpu", False)
    report = on_error if callable(on_error) else _log if on_error == "skip" else None
    reader = _Reader(
        selection, options, allow_truncated, report, threads=max(1, math.floor(num_cpus))
    )
    return ray.data.read_datasource(
        _Videos(find_videos(paths), reader),
        num_cpus=num_cpus,
        override_num_blocks=override_num_blocks,
    )


@public(REPACK_DEFAULTS)
def repack(
    paths: Paths,
    folder: str | os.PathLike[str],
    *,
    on_error: Literal["raise", "skip"] = "raise",
    num_cpus: float = 1,
    **options: Unpack[RepackOptions],
) -> RepackReport:
    """As `framestride.repack`, on a cluster whose nodes see the files under the same names.

    Each task reserves `num_cpus`, and has as many threads. Ray retries a task whose worker dies.
    """
    _repack.check_policy(on_error)
    # This checks the options, so that a wrong one is not reported as a bad file by every worker.
    _native.run_repack([], None, **options)
    jobs = _repack.plan(paths, folder)
    located = [(source.absolute(), copy.absolute()) for source, copy in jobs]
    task = ray.remote(num_cpus=num_cpus)(_run_jobs)
    pending = [
        task.remote(located[start : start + _JOBS_PER_TASK], max(1, math.floor(num_cpus)), options)
        for start in range(0, len(jobs), _JOBS_PER_TASK)
    ]
    outcomes = [outcome for part in ray.get(pending) for outcome in part]
    return _repack.raise_for_errors(_repack.report(jobs, outcomes), on_error)


def _run_jobs(jobs: list[Job], threads: int, options: RepackOptions) -> list[bool | Exception]:
    _native.set_num_threads(threads)
    return _native.run_repack(jobs, None, **options)


def _log(path: str, error: Exception) -> None:
    logging.getLogger(__name__).warning("skipped: %s", error)


@dataclass(frozen=True)
class _Reader:
    selection: Selection
    options: FrameOptions
    allow_truncated: bool
    report: _Reporter | None
    threads: int

    def blocks(self, shards: Sequence[Shard]) -> Iterator[Any]:
        _native.set_num_threads(self.threads)
        for shard in shards:
            for numbers, frames in self._clips(shard):
                columns = {"path": np.full(len(numbers), shard.path), "clip": numbers}
                arrays = {"pts_seconds": frames.pts_seconds, "indices": frames.indices}
                arrays["frames"] = frames.data.numpy()
                for name, array in arrays.items():
                    columns[name] = array.reshape(len(numbers), -1, *array.shape[1:])
                yield BlockAccessor.batch_to_block(columns)

    def _clips(self, shard: Shard) -> Iterator[tuple[Any, FrameBatch]]:
        options = reseeded(self.options, shard.video)
        try:
            decoder = VideoDecoder(shard.path, allow_truncated=self.allow_truncated, **options)
            indices = np.array(decoder.get_indices(self.selection.reseeded(shard.video)), np.int64)
            frame = decoder.get_frames_at([]).data
        except (OSError, ValueError, IndexError) as error:
            # Every shard of the file fails alike, so only the first reports the error. An
            # OSError may be transient, so each shard reports that.
            if self.report is None:
                raise
            if shard.index == 0 or isinstance(error, OSError):
                self.report(shard.path, error)
            return
        if len(indices) == 0:
            return
        clips = indices.reshape(-1, self.selection.frames_per_clip or len(indices))
        in_order = np.argsort(clips[:, 0], kind="stable")
        if self.selection._is_unseeded:
            # Each shard has drawn different clips, so they are divided by clip number.
            own = in_order[in_order % shard.count == shard.index]
        else:
            own = np.array_split(in_order, shard.count)[shard.index]
        clip_bytes = clips.shape[1] * math.prod(frame.shape[1:]) * np.dtype(frame.dtype).itemsize
        at_once = 1 if needs_a_call_for_each_clip(options) else max(1, _BLOCK_BYTES // clip_bytes)
        for start in range(0, len(own), at_once):
            yield from self._decode(shard.path, decoder, clips, own[start : start + at_once])

    def _decode(
        self, path: str, decoder: VideoDecoder, clips: Any, numbers: Any
    ) -> Iterator[tuple[Any, FrameBatch]]:
        try:
            frames = decoder._clip(clips[numbers].flat, numbers[0])
        except (OSError, ValueError) as error:
            if self.report is None:
                raise
            if len(numbers) == 1:
                self.report(path, error)
                return
            # Bisecting loses only the damaged clips, whichever others were decoded with them.
            for half in np.array_split(numbers, 2):
                yield from self._decode(path, decoder, clips, half)
        else:
            yield numbers, frames


class _Videos(ray.data.Datasource):  # type: ignore[misc]
    def __init__(self, sizes: list[tuple[str, int]], reader: _Reader) -> None:
        super().__init__()
        self._sizes, self._reader = sizes, reader

    def get_name(self) -> str:
        return "Videos"

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *_: object, **__: object) -> list[ray.data.ReadTask]:
        can_split = self._reader.selection.frames_per_clip is not None
        return [
            ray.data.ReadTask(
                partial(self._reader.blocks, shards),
                BlockMetadata(
                    num_rows=None,
                    size_bytes=None,
                    exec_stats=None,
                    input_files=[shard.path for shard in shards],
                ),
            )
            for shards in plan_tasks(self._sizes, parallelism, can_split)
        ]
