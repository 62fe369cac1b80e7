"""Another library on the same GPU, played by direct calls to the driver.

The simulated driver runs work as late as it may, so a missing wait gives a wrong value.
"""

import ctypes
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
    """That library's tensor. Its memory comes from ours, which has nothing pending on it."""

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


def test_memory_is_not_reused_under_pytorchs_pending_work(driver, streamed_gpu, as_pytorch):
    theirs = as_pytorch(driver, streamed_gpu)
    capsule = fs.full(SIZE, 3, "uint8", streamed_gpu).__dlpack__(stream=driver.stream.value)
    address = address_in(capsule)
    fs.synchronize(streamed_gpu)
    driver.copy(address, theirs.address)
    del capsule
    reused = fs.full(SIZE, 8, "uint8", streamed_gpu)
    assert address_in(reused.__dlpack__(stream=-1)).value == address.value
    assert set(reused.tolist()) == {8}
    assert theirs.values() == {3}
