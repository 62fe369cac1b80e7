"""Runs conformance cases in parallel, each in its own process, so a crash fails only one case."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from .common import PROGRAM, Skipped

# Each process has its own context on the GPU, which takes about half a gigabyte.
MAX_PROCESSES = 12
NOT_FINISHED = "not finished"


@dataclass(frozen=True)
class Result:
    case: str
    verdicts: list[str]
    """For each device: ok, skipped, FAILED or not finished."""
    printed: str = ""
    reasons: list[str] = field(default_factory=list)
    """Why it was skipped."""


def names() -> list[str]:
    command = [*PROGRAM, "selftest", "--list", "--", os.environ["REPORT_CASES"]]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout.split()


def run_all(
    jobs: Sequence[tuple[Sequence[str], str]], devices: list[str], seconds: float
) -> list[Result]:
    """A job is a command prefix such as a sanitizer, which may be empty, and a case's name."""
    if not jobs:
        raise Skipped("no case was chosen that it applies to")
    deadline = time.monotonic() + seconds

    def run(job: tuple[Sequence[str], str]) -> Result:
        (tool, case), left = job, deadline - time.monotonic()
        command = [*tool, *PROGRAM, "selftest", case, "--device", ",".join(devices)]
        if left <= 0:
            return Result(case, [NOT_FINISHED] * len(devices))
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=left)
        except subprocess.TimeoutExpired:
            return Result(case, [NOT_FINISHED] * len(devices))
        line = re.search(rf"^{case} +(.*)$", done.stdout, re.MULTILINE)
        verdicts = line[1].split() if line else []
        if not verdicts or (done.returncode and "FAILED" not in verdicts):
            # It crashed, or the tool found an error.
            verdicts = ["FAILED"] * len(devices)
        printed = f"{done.stdout}{done.stderr}exit status {done.returncode}"
        return Result(case, verdicts, printed, re.findall(rf"skipped {case}: (.*)", done.stdout))

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MAX_PROCESSES)) as pool:
        return list(pool.map(run, jobs))


def count(results: list[Result], column: int) -> list[int]:
    verdicts = [result.verdicts[column] for result in results]
    return [verdicts.count(word) for word in ["ok", "FAILED", "skipped", NOT_FINISHED]]


COUNTS = ["Passed", "Failed", "Skipped", "Not finished in time"]
