"""Memory that is cached for reuse, and allocations that the system refuses."""

import os
import subprocess
import sys

import framestride as fs
import pytest


def test_a_steady_loop_allocates_nothing_until_memory_is_released(device):
    kept = fs.full(1000, 3, device=device)
    fs.release_memory(device)
    before = fs.memory_stats(device)

    def allocations_after_a_round():
        for size in [1000, 3000, 77]:
            fs.fft.rfft(fs.zeros(size, device=device) + 1).tolist()
        return fs.memory_stats(device).driver_allocations

    counts = [allocations_after_a_round() for _ in range(12)]
    assert counts[5] == counts[-1]
    assert fs.memory_stats(device).cached_bytes > 0
    fs.release_memory()
    after = fs.memory_stats(device)
    assert after.cached_bytes == 0 and after.used_bytes <= before.used_bytes
    assert (kept + 1).tolist() == [4] * 1000


def test_the_pool_keeps_no_more_than_was_in_use_at_once():
    fs.release_memory("cpu")
    held = fs.memory_stats().used_bytes
    for mebibytes in range(20, 61, 2):
        fs.empty(mebibytes << 20, "uint8")
    assert fs.memory_stats().cached_bytes <= held + (60 << 20)


def test_kernels_on_disk_are_deleted_only_when_asked(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMESTRIDE_CACHE_DIR", str(tmp_path))
    (tmp_path / "notes.txt").write_text("not a kernel")
    fs.release_memory(gpu)
    assert (fs.zeros(1, device=gpu) + 1).item() == 1
    fs.release_memory(gpu)
    assert len(os.listdir(tmp_path)) > 1
    fs.release_memory(gpu, disk=True)
    assert os.listdir(tmp_path) == ["notes.txt"]


UNDER_A_CAP = """
import resource, sys
import framestride as fs

fs.set_num_threads(4)
images, weights = fs.empty((1, 16, 96, 96)), fs.empty((32, 16, 3, 3))
signal, matrix = fs.empty(100_003), fs.empty((500, 500))
work = eval("lambda: " + sys.argv[1])
pages = int(open("/proc/self/statm").read().split()[0])
cap = pages * resource.getpagesize() + (int(sys.argv[2]) << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
held = []
try:
    while True:
        held.append(work())
except MemoryError:
    held.clear()
    print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space through /proc")
@pytest.mark.parametrize(
    "work",
    [
        "fs.zeros(16) + 1",
        "matrix.transpose(0, 1).contiguous()",
        "matrix @ matrix",
        "fs.softmax(matrix, 0)",
        "fs.conv2d(images, weights)",
        "fs.fft.fft(signal)",
        "fs.fft.rfft2(matrix)",
    ],
)
def test_refused_memory_is_an_exception(work):
    for mebibytes in [1, 5, 12, 23, 40]:
        command = [sys.executable, "-c", UNDER_A_CAP, work, str(mebibytes)]
        run = subprocess.run(command, capture_output=True, text=True)
        assert (run.returncode, run.stdout) == (0, "refused\n"), f"{mebibytes} MiB: {run.stderr}"
