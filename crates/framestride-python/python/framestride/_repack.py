"""Rewriting a data set so that it is cheap to sample."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict

from . import _native
from ._arguments import public
from ._typing import Unpack

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Job: TypeAlias = tuple[Path, Path]


class RepackOptions(TypedDict, total=False):
    """The keywords of `repack`."""

    shorter_side: int | None
    """The maximum length of the shorter side in pixels. The default is 256."""
    key_interval: int | None
    """The maximum number of frames from one key frame to the next. The default is 16."""
    quality: int | None
    """From 0 to 100, which is the best. The default is 55."""
    codec: str | None
    """The default is h264."""
    allow_truncated: bool
    """Whether a truncated file is repacked as far as it goes."""


REPACK_DEFAULTS: RepackOptions = {"allow_truncated": False}
"""The defaults that signatures show. The other options default to None."""


@dataclass(frozen=True)
class RepackReport:
    """The outcome for each video, by the path of its source."""

    written: dict[Path, Path]
    """The copies that this call wrote."""
    kept: dict[Path, Path]
    """The copies that an earlier call had already written, with the same settings."""
    errors: dict[Path, Exception]
    """The exception of each video that could not be repacked."""


def plan(paths: Paths, folder: str | os.PathLike[str]) -> list[Job]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return _native.plan_repack([os.fspath(path) for path in listed], os.fspath(folder))


def report(jobs: Sequence[Job], outcomes: Sequence[bool | Exception]) -> RepackReport:
    made = RepackReport({}, {}, {})
    for (source, copy), outcome in zip(jobs, outcomes, strict=True):
        if isinstance(outcome, Exception):
            made.errors[source] = outcome
        else:
            (made.written if outcome else made.kept)[source] = copy
    return made


def raise_for_errors(made: RepackReport, on_error: str) -> RepackReport:
    if made.errors and on_error == "raise":
        raise next(iter(made.errors.values()))
    return made


def check_policy(on_error: str) -> None:
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}")


@public(REPACK_DEFAULTS)
def repack(
    paths: Paths,
    folder: str | os.PathLike[str],
    *,
    on_error: Literal["raise", "skip"] = "raise",
    progress: Callable[[float], object] | None = None,
    **options: Unpack[RepackOptions],
) -> RepackReport:
    """Rewrites videos smaller and with frequent key frames, on all threads, as `folder/NAME.mp4`.

    Frame numbers, times and sound stay the same. A second call resumes where the first stopped,
    and no source is ever replaced.

    Args:
        paths: Videos, and folders to search for them.
        folder: Where the copies go.
        on_error: Once the good files are done, whether to "raise" the error of the first bad one,
            or to "skip" the bad ones and list them in the report.
        progress: Is called periodically with the fraction that is done, from 0 to 1.
        options: The keywords of `RepackOptions`.
    """
    check_policy(on_error)
    jobs = plan(paths, folder)
    outcomes = _native.run_repack(jobs, progress, **options)
    if progress is not None:
        progress(1.0)
    return raise_for_errors(report(jobs, outcomes), on_error)
