"""Timing our jobs beside PyTorch's, and comparing their results."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import framestride as fs
import numpy as np

from .common import Device, Skipped, import_torch, row, table

Job = Callable[[], Any]

# Each round repeats a job for about this long, so that the final synchronisation is negligible.
ROUND_SECONDS = 0.01
# The relative distance allowed between two results, in units of the dtype's epsilon. The error of a
# sum or a product grows as the root of its length, which is up to a few thousand here.
MAX_EPSILONS = {"float32": 100, "complex64": 100, "float16": 2, "bfloat16": 2, "uint8": 0}


def seconds_of(job: Job, wait: Job, repeats: int = 1) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        job()
    wait()
    return (time.perf_counter() - start) / repeats


def best_seconds(jobs: Sequence[Job], wait: Job, rounds: int = 7) -> list[float]:
    """Each job's best time. The jobs alternate, so that a burst of load slows them all."""
    best = [seconds_of(job, wait) for job in jobs]
    for _ in range(rounds):
        for at, job in enumerate(jobs):
            repeats = max(1, int(ROUND_SECONDS / best[at]))
            best[at] = min(best[at], seconds_of(job, wait, repeats))
    return best


def heading(device: Device) -> str:
    caveat = ": these are no GPU's times" if device["kind"] == "emulator" else ""
    return f"\n### {device['name']}: {device['description']} ({device['kind']}{caveat})\n"


class Comparison:
    """A table of our times on one device, beside those of PyTorch on the same hardware."""

    def __init__(self, device: Device) -> None:
        self.device, self.passed = device["name"], True
        self.is_gpu = device["kind"].endswith("gpu")
        self.is_emulator = device["kind"] == "emulator"
        self.random = np.random.default_rng(0)
        print(heading(device))
        try:
            self.torch, self.peer_device = self.find_peer(device)
        except Skipped as reason:
            self.torch = None
            print(f"The comparison is skipped: {reason}.\n")
        print(table(["Job", "Ours, µs", "PyTorch, µs", "Times as fast", "Difference"]))

    def find_peer(self, device: Device) -> tuple[Any, str]:
        if self.is_emulator:
            raise Skipped("PyTorch cannot run on an emulator")
        torch = import_torch()
        if not self.is_gpu:
            return torch, "cpu"
        # Otherwise PyTorch's convolutions round their inputs to TF32's ten bits.
        torch.backends.cudnn.allow_tf32 = False
        ordinals = list(range(torch.cuda.device_count()))
        if self.device.startswith("vulkan"):
            ordinals = [
                n for n in ordinals if torch.cuda.get_device_name(n) in device["description"]
            ]
        else:
            ordinals = [n for n in ordinals if self.device.endswith(f":{n}")]
        if not ordinals:
            raise Skipped("this build of PyTorch does not find that GPU")
        torch.cuda.set_device(ordinals[0])
        return torch, "cuda"

    def wait(self) -> None:
        fs.synchronize(self.device)
        if self.torch and self.is_gpu:
            self.torch.cuda.synchronize()

    def inputs(self, shape: Sequence[int], dtype: str) -> tuple[fs.Tensor, Any]:
        """The same noise for us and for PyTorch, in -1 to 1 or in all of uint8."""
        values: Any
        if dtype == "uint8":
            values = self.random.integers(0, 256, shape, "uint8")
        else:
            parts = 2 if dtype == "complex64" else 1
            values = 2 * self.random.random((*shape[:-1], parts * shape[-1]), "float32") - 1
            values = values.view("complex64") if parts == 2 else values
        ours = fs.from_dlpack(values).to(self.device).cast(dtype)
        if not self.torch:
            return ours, None
        return ours, self.torch.from_numpy(values).to(self.peer_device, getattr(self.torch, dtype))

    def difference(self, ours: fs.Tensor, theirs: Any) -> float:
        theirs = theirs.to(self.peer_device)
        wide = self.torch.complex128 if theirs.is_complex() else self.torch.float64
        mine = self.torch.from_dlpack(ours.contiguous().to("cpu")).to(self.peer_device).to(wide)
        return float((mine - theirs).abs().norm() / theirs.to(wide).abs().norm())

    def add(self, name: str, ours: Job, theirs: Job) -> None:
        result = ours()
        if not self.torch:
            print(row([name, f"{1e6 * best_seconds([ours], self.wait)[0]:.1f}", "", "", ""]))
            return
        expected = theirs()
        difference = self.difference(result, expected)
        epsilon = 0.0 if result.dtype == "uint8" else self.torch.finfo(expected.dtype).eps
        is_right = difference <= MAX_EPSILONS[result.dtype] * epsilon
        del result, expected
        self.add_times(name, [ours, theirs], difference, is_right)

    def add_with_answer(self, name: str, ours: Job, theirs: Job, exact: Any) -> None:
        """Checks our float32 result against the exact one, so the check needs no PyTorch."""
        result = ours().to("cpu").numpy()
        difference = float(np.linalg.norm(result - exact) / np.linalg.norm(exact))
        is_right = difference <= MAX_EPSILONS["float32"] * float(np.finfo(np.float32).eps)
        self.add_times(name, [ours, theirs] if self.torch else [ours], difference, is_right)

    def add_times(self, name: str, jobs: Sequence[Job], difference: float, is_right: bool) -> None:
        """`jobs` are ours and then, if there is one, PyTorch's."""
        self.passed &= is_right
        mine, *peers = best_seconds(jobs, self.wait)
        times = [f"{1e6 * mine:.1f}", "", ""]
        if peers:
            times[1:] = f"{1e6 * peers[0]:.1f}", f"{peers[0] / mine:.2f}"
        print(row([name, *times, f"{difference:.0e}{'' if is_right else ' FAILED'}"]))
