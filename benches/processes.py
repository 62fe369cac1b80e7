"""Running framestride for a benchmark."""

import os
import subprocess
from pathlib import Path


def peak_megabytes(words: list[str]) -> float:
    """Runs a command, and returns its peak resident memory.

    A child's peak starts at its parent's size, so the caller must stay small.
    """
    _, status, usage = os.wait4(os.posix_spawn(words[0], words, os.environ), 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
    return usage.ru_maxrss * 1024 / 1e6


class Worker(subprocess.Popen[str]):
    """The example `timed_jobs`, which stays running between its jobs."""

    def __init__(self, example: Path) -> None:
        super().__init__([example], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def do(self, job: str, numbers: list[int], videos: list[Path], output: str = "-") -> None:
        words = [job, ",".join(map(str, numbers)), output, *videos]
        print(*words, sep="\t", file=self.stdin, flush=True)
        if not (self.stdout and self.stdout.readline()):
            raise SystemExit(f"the job {job} failed")
