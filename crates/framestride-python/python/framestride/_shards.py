"""Dividing a list of videos into tasks of about equal work, without opening any."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ._native import VIDEO_EXTENSIONS
from ._sources import resolve

# Each shard opens its file again, which costs too much for a shard smaller than this.
_MIN_SHARD_BYTES = 4 << 20


@dataclass(frozen=True)
class Shard:
    """One of `count` consecutive ranges of a video's clips."""

    path: str
    index: int
    count: int
    video: int
    """The index of the video among all the videos."""


def find_videos(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
) -> list[tuple[str, int]]:
    """Each video and its size, which is 0 if unknown. In a folder, videos are found by suffix."""
    found: list[tuple[str, int]] = []
    for path in map(resolve, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not isinstance(path, Path):
            found.append((str(path), 0))
            continue
        files = sorted(filter(_is_video, path.rglob("*"))) if path.is_dir() else [path]
        found += [(str(file), file.stat().st_size if file.exists() else 0) for file in files]
    if not found:
        raise FileNotFoundError(f"there are no videos in {paths}")
    return found


def _is_video(path: Path) -> bool:
    is_named = path.suffix[1:].lower() in VIDEO_EXTENSIONS
    # macOS leaves a hidden file with the same suffix beside each file that it copies.
    return is_named and not path.name.startswith(".") and not path.is_dir()


def plan_tasks(sizes: list[tuple[str, int]], tasks: int, can_split: bool) -> list[list[Shard]]:
    """About `tasks` lists: small files are grouped, and large ones are divided if `can_split`."""
    total = sum(max(size, 1) for _, size in sizes)
    planned: dict[int, list[Shard]] = {}
    before = 0
    for video, (path, size) in enumerate(sizes):
        count = max(1, min(size * tasks // total, size // _MIN_SHARD_BYTES)) if can_split else 1
        for index in range(count):
            task = (before * count + size * index) * tasks // (total * count)
            planned.setdefault(task, []).append(Shard(path, index, count, video))
        before += max(size, 1)
    return list(planned.values())
