import inspect
import operator

import framestride as fs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_tensors import COUNTING, host, on


def test_a_tensor_prints_its_values(device):
    small = on(device, [[1.5, 2], [3, 4]], "float32").cast("bfloat16")
    facts = f"dtype='bfloat16', device='{device}')"
    assert repr(small) == str(small) == f"Tensor([[1.5, 2. ],\n        [3. , 4. ]], {facts}"
    assert repr(small[:0]) == f"Tensor([], shape=(0, 2), {facts}"


@pytest.mark.parametrize("shape", [(5000,), (7, 8, 6, 9)])
def test_a_large_tensor_prints_what_numpy_would(device, shape):
    values = np.arange(np.prod(shape), dtype="int32").reshape(shape)
    text = repr(on(device, values))
    assert np.array2string(values, separator=", ", prefix="Tensor(") in text
    assert f"shape={shape}" in text


def test_printing_copies_only_what_it_shows():
    assert "..., 0., 0., 0.]" in repr(fs.zeros(1).expand((2**20, 2**20)))


def test_one_element_is_a_number(device):
    half, three = on(device, 0.5, "float32").cast("bfloat16"), on(device, 3, "int32")
    assert f"{half:.3f} {half} {three:02d} {half[None]:.0%}" == "0.500 0.5 03 50%"
    assert (float(half), complex(half), round(half * 3), "abcd"[three]) == (0.5, 0.5, 2, "d")
    for mistake in [lambda: f"{fs.zeros(2):.1f}", lambda: "abcd"[half], lambda: iter(half)]:
        with pytest.raises(TypeError):
            mistake()


@pytest.mark.parametrize(
    "function",
    [
        np.mean, np.sum, np.max, np.argmin, np.std, np.any, np.median, np.sqrt, np.squeeze,
        np.transpose, np.ravel, np.cumsum, np.zeros_like, np.round, np.real, np.size,
        lambda x: np.mean(x, axis=(0, 1), dtype="float64"),
        lambda x: np.transpose(x, (0, 2, 3, 1)),
        lambda x: np.reshape(x, (6, -1)),
        lambda x: np.clip(x, 3, a_max=x[0]),
        lambda x: np.concatenate([x, COUNTING]),
        lambda x: np.where(x > 3, x, 0),
        lambda x: np.linalg.norm(x),
        lambda x: np.array([x.sum(), x.max()]),
    ],
)  # fmt: skip
def test_numpys_functions_take_a_tensor(function):
    assert_array_equal(function(fs.from_dlpack(COUNTING)), function(COUNTING), strict=True)


def test_numpy_gets_the_shape_of_a_gpus_tensor_but_no_values(gpu):
    assert np.shape(on(gpu, COUNTING)) == COUNTING.shape
    with pytest.raises(TypeError, match="cpu"):
        np.mean(on(gpu, COUNTING))


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.T,
        lambda x: x.real,
        lambda x: +x,
        lambda x: x[:1, :, :1].squeeze(),
        lambda x: x.flatten(),
        lambda x: x.astype(np.int16),
        lambda x: x.clip(min=7),
        lambda x: x.clip(max=7),
        lambda x: x.clip(3, 7),
        lambda x: (x / 7).round(),
        lambda x: x.any(-1),
        lambda x: x.all((1, 2), keepdims=True),
        lambda x: x[:0].all(),
        lambda x: x.var(),
        lambda x: x.std(1, ddof=1, keepdims=True),
    ],
)
def test_a_method_is_numpys(device, use):
    assert_allclose(host(use(on(device, COUNTING))), use(COUNTING), 1e-6, strict=True)


def test_the_methods_that_are_pytorchs(device):
    x = on(device, COUNTING, "uint8")
    casts = x.float(), x.half(), x.long(), x.byte(), x.to(np.int16), x.to("cpu", "int32")
    assert [y.dtype for y in casts] == ["float32", "float16", "int64", "uint8", "int16", "int32"]
    assert [y.device for y in casts] == [device] * 5 + ["cpu"] and x.cpu().double().sum() == 7140
    assert (x.numel(), x.size, x.half().nbytes, x.flatten(1, 2).shape) == (
        120,
        120,
        240,
        (2, 12, 5),
    )
    assert 119 in x and 120 not in x
    for copy in x.clone(), x.copy():
        copy += 1
    assert x.max() == 119
    assert_allclose(host(x.div(255).sub(0.5).abs()), abs(COUNTING / 255 - 0.5), atol=1e-7)


def test_the_functions_of_one_tensor_are_methods():
    x = fs.from_dlpack(np.array([0.25, 4.0]))
    assert (x.sqrt().tolist(), x.maximum(1).tolist()) == ([0.5, 2], [1, 4])
    assert x.sqrt.__doc__ == fs.sqrt.__doc__ and "out" in inspect.signature(x.sqrt).parameters


def test_the_statistics_of_narrow_dtypes_do_not_overflow(device):
    values = np.arange(70_000).reshape(2, -1) % 251
    for dtype, result in [("uint8", "float32"), ("int64", "float32"), ("float16", "float16")]:
        x, error = on(device, values, dtype), 4 * np.finfo(result).eps
        assert_allclose(host(x.mean(1)), values.mean(1).astype(result), error, strict=True)
        assert_allclose(host(x.std()), values.std().astype(result), error, strict=True)
    out = fs.empty(2, device=device)
    assert fs.mean(on(device, [[1, 0], [1, 1]], bool), 1, out=out).tolist() == [0.5, 1]


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32"])
@pytest.mark.parametrize("function", [operator.floordiv, operator.mod])
def test_division_rounds_down(device, dtype, function):
    a, b = np.array([[-7], [-6], [0], [1], [100]], dtype), np.array([-3, 2, 7], dtype)
    for pair, expected in [
        ((on(device, a), on(device, b)), function(a, b)),
        ((on(device, a), -3), function(a, -3)),
        ((-7, on(device, b)), function(-7, b)),
    ]:
        assert_array_equal(host(function(*pair)), expected, strict=True)


def test_a_quotient_that_rounds_up_to_a_whole_number_is_not_one():
    assert (fs.full(1, 1, "float64") // np.array([0.1, 0])).tolist() == [1 // 0.1, np.inf]


def test_operators_work_in_place():
    values = np.array([5, 9])
    x = fs.from_dlpack(values)
    x **= 2
    x //= 2
    x %= 7
    assert values.tolist() == [5, 5]


@pytest.mark.parametrize("update", [operator.imod, operator.ifloordiv, operator.ipow])
def test_an_operator_in_place_checks_the_shape_before_it_computes(update):
    # The broadcast result would be beyond the limit on a tensor's size.
    with pytest.raises(ValueError, match="does not broadcast to"):
        update(fs.zeros(1024), fs.zeros(1).expand((2**30, 1)))


def test_dtypes_are_promoted_on_every_device(device):
    pixels, halves = on(device, [0, 51, 255], "uint8"), on(device, [60000], "float16")
    for result, dtype, values in [
        (pixels / 255, "float32", [0, 0.2, 1]),
        (pixels * 0.5, "float32", [0, 25.5, 127.5]),
        (pixels - on(device, [1], "int8"), "int16", [-1, 50, 254]),
        (pixels + on(device, [1], "uint16"), "uint16", [1, 52, 256]),
        (on(device, [65535], "uint16") - on(device, [-1], "int8"), "int32", [65536]),
        (fs.where(pixels > 60.5, 1.0, 0), "float32", [0, 0, 1]),
        (fs.concat([pixels[:1], halves]), "float16", [0, 60000]),
        # The operands of rank 0 do not fit the dtype of the result.
        (halves / on(device, 120000, "float32"), "float16", [0.5]),
        (pixels.minimum(on(device, 300, "int32")), "uint8", [0, 51, 255]),
        (pixels == on(device, 256, "int32"), "bool", [False] * 3),
    ]:
        assert_allclose(host(result), np.array(values, dtype), 2e-7, strict=True)


def test_a_result_is_stored_only_in_a_kind_that_holds_it():
    pixels, floats = fs.full(2, 3, "uint8"), fs.full(2, 0.5, "float16")
    floats += pixels
    floats[1:] = pixels[1:]
    assert fs.add(floats, 1, out=np.zeros(2)).tolist() == [4.5, 4]
    for lossy in [
        lambda: operator.itruediv(pixels, 255),
        lambda: fs.sqrt(pixels, out=pixels),
        lambda: operator.setitem(pixels, ..., floats),
        lambda: operator.setitem(pixels, [0, 1], floats),
    ]:
        with pytest.raises(TypeError, match="uint8 cannot hold values of float"):
            lossy()
    assert pixels.tolist() == [3, 3]
    with pytest.raises(ValueError, match="add: expected shape"):
        fs.add(floats, 1, out=np.zeros(3))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("divisor", [0.1, 0.3, -0.3])
def test_a_remainder_of_16_bits_is_rounded_once(device, dtype, divisor):
    values = np.arange(-40, 41, dtype="float32") / 2
    expected = on(device, values % np.float32(divisor)).cast(dtype)
    remainders = on(device, values).cast(dtype) % divisor
    assert remainders.dtype == dtype and remainders.tolist() == expected.tolist()


def test_pythons_own_types_and_reversed_work(device):
    x = on(device, [1, 0], "uint8")
    assert [x.astype(kind).dtype for kind in (bool, int)] == ["bool", "int64"]
    assert [row.item() for row in reversed(x)] == [0, 1]
