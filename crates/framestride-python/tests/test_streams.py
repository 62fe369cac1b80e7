"""Another library on the same GPU, simulated by direct calls to the driver.

The simulated driver runs work as late as it may, so a missing wait gives a wrong value.
"""

import ctypes
import os
import subprocess
import sys
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import framestride as fs
import pytest

SIZE = 256


class Driver:
    def __init__(self, device):
        self.is_cuda, self.stream = device.startswith("cuda"), c_void_p()
        self.library = ctypes.CDLL("libcuda.so.1" if self.is_cuda else "libamdhip64.so.7")
        if self.is_cuda:
            context = c_void_p()
            self.call("cuDevicePrimaryCtxRetain", None, byref(context), 0)
            self.call("cuCtxPushCurrent_v2", None, context)
        self.create_stream()

    def create_stream(self):
        self.call(
            "cuStreamCreateWithPriority", "hipStreamCreateWithPriority", byref(self.stream), 1, 0
        )

    def call(self, cuda, hip, *arguments):
        assert self.library[cuda if self.is_cuda else hip](*arguments) == 0

    def fill(self, address, value):
        self.call(
            "cuMemsetD8Async", "hipMemsetD8Async", address, value, c_size_t(SIZE), self.stream
        )

    def copy(self, source, destination):
        direction = [] if self.is_cuda else [4]
        arguments = destination, source, c_size_t(SIZE), *direction, self.stream
        self.call("cuMemcpyAsync", "hipMemcpyAsync", *arguments)

    def finish(self):
        self.call("cuStreamSynchronize", "hipStreamSynchronize", self.stream)

    def hold_back(self, stream):
        event = c_void_p()
        self.call("cuEventCreate", "hipEventCreateWithFlags", byref(event), 2)
        self.call("cuEventRecord", "hipEventRecord", event, self.stream)
        self.call("cuStreamWaitEvent", "hipStreamWaitEvent", c_void_p(stream), event, 0)
        self.call("cuEventDestroy_v2", "hipEventDestroy", event)


def address_in(capsule):
    """A legacy capsule's structure starts with the address of the data."""
    signature = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    structure = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return c_void_p(c_void_p.from_address(structure).value)


class Foreign:
    """The other library's tensor. It uses the memory of one of ours that has no pending work."""

    def __init__(self, driver, device):
        self.driver, self.memory = driver, fs.zeros(SIZE, "uint8", device)
        self.address = address_in(self.memory.__dlpack__(stream=-1))
        self.__dlpack_device__ = self.memory.__dlpack_device__
        fs.synchronize(device)

    def __dlpack__(self, *, stream, max_version):
        self.driver.hold_back(stream)
        return self.memory.__dlpack__(stream=-1, max_version=max_version)

    def values(self):
        self.driver.finish()
        return set(self.memory.tolist())


@pytest.fixture
def driver(streamed_gpu):
    driver = Driver(streamed_gpu)
    yield driver
    fs.synchronize(streamed_gpu)
    driver.finish()
    driver.call("cuStreamDestroy_v2", "hipStreamDestroy", driver.stream)
    if driver.is_cuda:
        driver.call("cuCtxPopCurrent_v2", None, byref(c_void_p()))
        driver.call("cuDevicePrimaryCtxRelease_v2", None, 0)


@pytest.fixture
def as_pytorch(driver, monkeypatch):
    stream = SimpleNamespace(cuda_stream=driver.stream.value)
    cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda _: stream)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    return type("Tensor", (Foreign,), {"__module__": "torch"})


def test_we_read_after_the_producer_has_written(driver, streamed_gpu):
    theirs = Foreign(driver, streamed_gpu)
    driver.fill(theirs.address, 5)
    assert set((fs.from_dlpack(theirs) + 1).tolist()) == {6}


def test_the_consumer_reads_after_we_have_written(driver, streamed_gpu):
    theirs = Foreign(driver, streamed_gpu)
    capsule = (fs.full(SIZE, 3, "uint8", streamed_gpu) * 3).__dlpack__(stream=driver.stream.value)
    driver.copy(address_in(capsule), theirs.address)
    assert theirs.values() == {9}


@pytest.mark.parametrize("is_pytorch", [False, True])
def test_an_out_of_theirs_is_ready_on_their_stream(driver, streamed_gpu, as_pytorch, is_pytorch):
    out, copy = ((as_pytorch if is_pytorch else Foreign)(driver, streamed_gpu) for _ in range(2))
    fs.add(fs.full(SIZE, 3, "uint8", streamed_gpu), 4, out=out)
    driver.copy(out.address, copy.address)
    assert copy.values() == {7}


@pytest.mark.parametrize("is_overwritten", [False, True])
def test_what_a_consumer_dropped_is_kept_for_streams_it_never_named(
    driver, streamed_gpu, is_overwritten
):
    """A prefetcher imports on one stream, and trains on another."""
    theirs, ours = Foreign(driver, streamed_gpu), fs.full(SIZE, 3, "uint8", streamed_gpu)
    capsule = ours.__dlpack__()
    fs.synchronize(streamed_gpu)
    driver.copy(address_in(capsule), theirs.address)
    del capsule
    if is_overwritten:
        ours[:] = 8
    del ours
    later = [fs.full(SIZE, 8, "uint8", streamed_gpu) for _ in range(20)]
    assert {value for tensor in later for value in tensor.tolist()} == {8}
    assert theirs.values() == {3}


def test_a_consumer_may_destroy_its_stream_before_it_lets_go(driver, streamed_gpu, as_pytorch):
    capsule = fs.full(SIZE, 3, "uint8", streamed_gpu).__dlpack__(stream=driver.stream.value)
    driver.finish()
    driver.call("cuStreamDestroy_v2", "hipStreamDestroy", driver.stream)
    driver.create_stream()
    del capsule
    assert set(fs.full(SIZE, 8, "uint8", streamed_gpu).tolist()) == {8}


def test_memory_that_consumers_give_back_is_used_again(streamed_gpu):
    fs.release_memory(streamed_gpu)
    before = fs.memory_stats(streamed_gpu)
    for _ in range(2000):
        fs.empty(SIZE, "uint8", streamed_gpu).__dlpack__(stream=-1)
    assert fs.memory_stats(streamed_gpu).driver_allocations - before.driver_allocations < 300
    fs.release_memory(streamed_gpu)
    assert fs.memory_stats(streamed_gpu).used_bytes <= before.used_bytes


def test_cuda_means_what_it_does_in_pytorch(streamed_gpu, monkeypatch):
    backend = streamed_gpu.split(":")[0]
    last = [info.device for info in fs.devices() if info.device.startswith(backend)][-1]
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: int(last[-1]))
    version = SimpleNamespace(hip="6.2" if backend == "hip" else None)
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    monkeypatch.setitem(sys.modules, "torch.version", version)
    named = [fs.empty(1, device=name).device for name in ["cuda", backend, "cuda:0"]]
    assert named == [last, last, f"{backend}:0"]


LOSE_AND_RECOVER = """
import framestride as fs
try:
    for _ in range(3):
        (fs.full(4, 1, "uint8", "cuda") + 1).tolist()
except RuntimeError as error:
    print(error)
print((fs.full(4, 2, "uint8", "cuda") + 1).tolist())
"""


def test_a_lost_device_is_opened_again():
    if not any(info.device == "cuda:0" and info.kind == "emulator" for info in fs.devices()):
        pytest.skip("only the simulated driver can lose a device on request")
    losing = {"SIMULATED_COUNT_ONLY": "cuLaunchKernel", "SIMULATED_LOSE_DEVICE_AT_CALL": "2"}
    command = [sys.executable, "-c", LOSE_AND_RECOVER]
    lost, values = subprocess.check_output(command, env=os.environ | losing, text=True).splitlines()
    assert "the device was lost" in lost and values == "[3, 3, 3, 3]"
