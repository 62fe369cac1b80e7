import gc
import weakref

import framestride as fs
import numpy as np
import pytest

DTYPES = "bool uint8 int8 uint16 int16 int32 int64 float16 float32 float64 complex64 complex128"


class Legacy:
    """A producer from before DLPack 1."""

    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", DTYPES.split())
@pytest.mark.parametrize("wrap", [lambda array: array, Legacy])
def test_both_ways_share_memory(dtype, wrap):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)[::-1, :, 1::2].T
    tensor = fs.from_dlpack(wrap(array))
    back = np.from_dlpack(wrap(tensor))
    assert (tensor.dtype, tensor.strides) == (dtype, (2, 4, -12))
    assert (back.ctypes.data, back.strides, back.dtype) == (array.ctypes.data, array.strides, dtype)
    assert tensor.tolist() == array.tolist()


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1,) * 16])
def test_odd_shapes(shape):
    array = np.ones(shape)
    np.testing.assert_array_equal((fs.from_dlpack(array) * 2).numpy(), array * 2, strict=True)


def test_memory_lives_exactly_as_long_as_its_last_user():
    array = np.arange(5.0)
    watched, tensor = weakref.ref(array), fs.from_dlpack(array)
    unconsumed = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0))]
    back = tensor[1:].numpy()
    del array, tensor, unconsumed
    gc.collect()
    assert watched() is not None and back.tolist() == [1, 2, 3, 4]
    del back
    assert watched() is None


def test_read_only_memory_stays_so():
    tensor = fs.from_dlpack(np.frombuffer(b"abc", "uint8"))
    with pytest.raises(ValueError, match="read-only"):
        tensor[1:] += 1
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    assert not tensor.numpy().flags.writeable
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    assert tensor.tolist() == list(b"abc")


def test_a_capsule_is_consumed_once():
    capsule = np.arange(3).__dlpack__()
    assert fs.from_dlpack(capsule).tolist() == [0, 1, 2]
    with pytest.raises(BufferError, match="used already"):
        fs.from_dlpack(capsule)


@pytest.mark.parametrize(
    ("error", "words", "given"),
    [
        (TypeError, "got list", [1]),
        (TypeError, "uint32", np.zeros(1, "uint32")),
        (BufferError, "rank 17", np.zeros((1,) * 17)),
        (ValueError, "multiple of 4", np.zeros(9, "uint8")[1:].view("float32")),
    ],
)
def test_what_cannot_be_viewed_is_refused(error, words, given):
    with pytest.raises(error, match=words):
        fs.from_dlpack(given)


def test_a_gpu_tensor_reaches_numpy_only_by_a_copy(gpu):
    tensor = fs.full(3, 7, device=gpu)
    assert np.from_dlpack(tensor, device="cpu").tolist() == [7] * 3
    with pytest.raises(BufferError):
        np.from_dlpack(tensor, device="cpu", copy=False)


def test_streams_have_the_standards_meanings(streamed_gpu):
    tensor = fs.zeros(1, device=streamed_gpu)
    is_cuda = streamed_gpu.startswith("cuda")
    assert tensor.__dlpack_device__() == (2 if is_cuda else 10, 0)
    for stream in [None, -1, 1 if is_cuda else 0]:
        assert fs.from_dlpack(tensor.__dlpack__(stream=stream)).tolist() == [0]
    for stream in [-2, 0] if is_cuda else [-2, 1, 2]:
        with pytest.raises(ValueError, match="stream"):
            tensor.__dlpack__(stream=stream)
