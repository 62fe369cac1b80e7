"""Timing jobs beside each other."""

import time
from collections.abc import Callable, Sequence

Job = Callable[[], object]


def best_milliseconds(
    jobs: Sequence[Job], rounds: int = 9, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each job's best time. The jobs alternate, so that a burst of load slows them all."""

    def milliseconds(job: Job) -> float:
        start = clock()
        job()
        return (clock() - start) * 1e3

    turns = [[milliseconds(job) for job in jobs] for _ in range(rounds)]
    return [min(times) for times in zip(*turns, strict=True)]
