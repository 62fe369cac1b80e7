import inspect
import itertools
import json
import math
import operator
import pickle

import framestride as fs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

COUNTING = np.arange(120, dtype="float32").reshape(2, 3, 4, 5)


def on(device, values, dtype=None):
    return fs.from_dlpack(np.array(values, dtype)).to(device)


def host(tensor):
    return tensor.to("cpu").numpy()


def test_a_dim_order_changes_strides_and_no_value(device):
    tensor = on(device, COUNTING, "uint8")
    moved = tensor.to_dim_order([0, 2, 3, 1], dtype=np.float32)
    assert (moved.shape, moved.strides) == ((2, 3, 4, 5), (60, 1, 15, 3))
    assert (moved.dtype, moved.device, moved.dim_order) == ("float32", device, (0, 2, 3, 1))
    assert moved.is_channels_last() and not moved.is_contiguous()
    assert_array_equal(host(moved), COUNTING)


def test_out_is_written_and_returned():
    out = np.empty((2, 4, 5, 3), "float64").transpose(0, 3, 1, 2)
    assert fs.from_dlpack(COUNTING).to_dim_order((0, 2, 3, 1), dtype="float64", out=out) is out
    assert fs.add(out, out, out=out) is out
    assert_array_equal(out, 2 * COUNTING)


def test_indexing_is_numpys():
    parts = [0, -1, None, ..., slice(None), slice(None, None, -2), slice(1, 99), slice(5, 1)]
    tensor = fs.from_dlpack(COUNTING)
    for key in itertools.product(parts, repeat=3):
        if key.count(...) < 2:
            assert_array_equal(tensor[key].numpy(), COUNTING[key], strict=True)
    assert [row.shape for row in tensor] == [(3, 4, 5)] * 2


def test_views_and_assignment_share_memory(device):
    tensor, expected = on(device, COUNTING), COUNTING.copy()
    view = tensor.permute(3, 2, 1, 0).flip(0).unsqueeze(0).squeeze(0).transpose(0, -1)
    view[0, :, 1] = 7
    expected[0, 1] = 7
    tensor.reshape(-1, 5)[-1] = on(device, [9], "float32")
    expected[1, 2, 3] = 9
    tensor += 1
    assert tensor.tolist() == (expected + 1).tolist()


# The conformance cases check every function's formula. A sample shows that the arguments arrive.
UNARY = {"neg": np.negative, "isnan": np.isnan, "log": np.log, "erf": np.vectorize(math.erf)}
BINARY = {"sub": np.subtract, "div": np.divide, "fmod": np.fmod, "atan2": np.arctan2, "lt": np.less}


@pytest.mark.parametrize("name", fs._native.ELEMENTWISE)
def test_an_elementwise_function_agrees_with_its_method_and_with_out(name):
    function = getattr(fs, name)
    assert name in fs.__all__ and function.__doc__
    *parameters, _ = inspect.signature(function).parameters
    rows = np.array([[-3, 0, 1, 2, 7], [2, 5, -4, 2, 3], [6, 9, 1, 4, 5]])
    refusals = []
    for dtype in ["float64", "int32", "complex128"]:
        operands = [
            fs.from_dlpack(row > 0 if parameter == "condition" else row.astype(dtype))
            for parameter, row in zip(parameters, rows, strict=False)
        ]
        try:
            result = function(*operands).numpy()
        except (TypeError, ValueError) as refusal:
            refusals.append(refusal)
            continue
        out = np.full_like(result, 99)
        assert function(*operands, out=out) is out
        assert_array_equal(out, result, strict=True)
        if parameters[0] == "condition":
            assert not hasattr(fs.Tensor, name)
        else:
            assert_array_equal(
                getattr(operands[0], name)(*operands[1:]).numpy(), result, strict=True
            )
    assert len(refusals) < 3, refusals


@np.errstate(invalid="ignore")
def test_some_functions_agree_with_their_formulas():
    x, y = np.array([-2.5, -0.3, 0.7, 1.5, 3.0]), np.array([[3.0], [-2.0]])
    for name, reference in UNARY.items():
        assert_allclose(getattr(fs, name)(x), reference(x), rtol=1e-13, err_msg=name)
    for name, reference in BINARY.items():
        assert_allclose(getattr(fs, name)(x, y), reference(x, y), rtol=1e-13, err_msg=name)
    assert_array_equal(fs.where(x > 0, x, np.float32(1)), np.where(x > 0, x, 1))
    assert_array_equal(fs.clamp(x, -1, y), np.clip(x, -1, y))
    assert_allclose(fs.angle(fs.conj(x + 1j)), np.angle(x - 1j))
    assert fs.trunc_div(np.array([7, -7, 1]), np.array([2, 2, 0])).tolist() == [3, -3, 0]


def test_operators_take_numbers_on_either_side(device):
    floats, bits = np.array([1, 2, 4], "float32"), np.array([1, 6, 12], "int32")
    for values, names in [(floats, "add sub mul truediv lt ge eq"), (bits, "and_ or_ xor")]:
        for function in map(vars(operator).get, names.split()):
            assert function(on(device, values), 2).tolist() == function(values, 2).tolist()
            assert function(2, on(device, values)).tolist() == function(2, values).tolist()
    tensor = on(device, floats)
    assert float(abs(-tensor) @ tensor**2) == 73
    assert (~on(device, bits)).tolist() == (~bits).tolist()
    assert tensor.max() == 4 and not tensor.min() > 1 and int(tensor.argmax()) == 2


def test_reductions_joins_and_windows(device):
    tensor = on(device, COUNTING)
    for name in ["sum", "mean", "min", "max", "argmin", "argmax"]:
        assert_allclose(host(getattr(fs, name)(tensor, 2)), getattr(np, name)(COUNTING, 2), 1e-6)
    assert tensor.sum((0, -1), keepdims=True).shape == (1, 3, 4, 1)
    powers = np.exp(np.arange(5))
    assert_allclose(host(fs.softmax(tensor, -1))[1, 2, 3], powers / powers.sum(), 1e-6)
    assert_array_equal(host(fs.concat([tensor] * 2, 1)), np.concatenate([COUNTING] * 2, 1))
    assert_array_equal(host(fs.stack([tensor] * 2, -1)), np.stack([COUNTING] * 2, -1))
    widths = [(0, 0), (1, 0), (0, 2), (1, 1)]
    for mode in ["constant", "edge", "reflect", "wrap"]:
        assert_array_equal(host(fs.pad(tensor, widths, mode)), np.pad(COUNTING, widths, mode))
    windows = np.lib.stride_tricks.sliding_window_view(COUNTING, (2, 3), (2, 3))[:, :, ::2]
    summed = fs.conv2d(tensor, fs.full((1, 3, 2, 3), 1, device=device), stride=(2, 1))
    assert_array_equal(host(summed)[:, 0], windows.sum((1, 4, 5)))
    assert_array_equal(host(fs.max_pool2d(tensor, (2, 3), (2, 1))), windows.max((4, 5)))
    assert_allclose(host(fs.avg_pool2d(tensor, (2, 3), (2, 1))), windows.mean((4, 5)), 1e-6)


def test_pickles_and_files_keep_the_values(device, tmp_path):
    tensor = on(device, COUNTING).cast("bfloat16").flip(1)
    fs.save_safetensors(tmp_path / "x.safetensors", {"x": tensor})
    loaded = fs.load_safetensors(tmp_path / "x.safetensors", device)["x"]
    for copy in [pickle.loads(pickle.dumps(tensor)), loaded]:
        assert (copy.dtype, copy.device) == ("bfloat16", device)
        assert_array_equal(host(copy.cast("float32")), COUNTING[:, ::-1])


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, r"\[2, 3\] and \[4, 3\]", lambda: fs.zeros((2, 3)) + fs.zeros((4, 3))),
        (TypeError, r'uint8 one.*cast\("float32"\)', lambda: fs.zeros(1) @ fs.zeros(1, "uint8")),
        (TypeError, "use div", lambda: fs.trunc_div(fs.zeros(1), 2)),
        (ValueError, "^bitwise_not: .* got float32$", lambda: ~fs.zeros(1)),
        (ValueError, "out of range for uint8", lambda: fs.zeros(1, "uint8") + 256),
        (TypeError, "got str", lambda: fs.add(fs.zeros(1), "1")),
        (TypeError, "must be a tensor", lambda: fs.add(1, 2)),
        (TypeError, "uint32", lambda: fs.zeros(1, "uint32")),
        (ValueError, "negative", lambda: fs.zeros((2, -1))),
        (ValueError, "cannot take shape", lambda: fs.zeros(6).reshape(-1, -1)),
        (ValueError, "limit tensor_bytes", lambda: fs.empty(2**50)),
        (ValueError, "tpu", lambda: fs.zeros(1).to("tpu")),
        (IndexError, "index 3", lambda: fs.zeros(3)[3]),
        (IndexError, "too many", lambda: fs.zeros(3)[0, 0]),
        (TypeError, "an index is", lambda: fs.zeros(3)[0.5]),
        (ValueError, "overlaps", lambda: fs.neg((x := np.zeros(4))[:3], out=x[1:])),
        (
            ValueError,
            "strides",
            lambda: fs.zeros((2, 3)).to_dim_order([1, 0], out=fs.zeros((2, 3))),
        ),
        (FileNotFoundError, "absent", lambda: fs.load_safetensors("absent.safetensors")),
    ],
)
def test_a_mistake_raises_the_usual_exception(error, words, call):
    with pytest.raises(error, match=words):
        call()


def test_devices_are_listed_and_never_mixed(gpu):
    assert {"cpu", gpu} <= {info.device for info in fs.devices()}
    with pytest.raises(ValueError, match=gpu):
        fs.zeros(1, device=gpu) + fs.zeros(1)
    with pytest.raises(TypeError, match=r'to\("cpu"\)'):
        fs.zeros(1, device=gpu).numpy()


def test_beyond_a_raised_limit_memory_runs_out():
    default = fs.get_limit("tensor_bytes")
    fs.set_limit("tensor_bytes", 2**60)
    try:
        with pytest.raises(MemoryError, match="out of memory"):
            fs.empty(2**50)
    finally:
        fs.set_limit("tensor_bytes", default)


def test_a_sequence_that_only_claims_its_length_is_refused():
    for call in [fs.zeros, fs.concat, lambda many: fs.pad(fs.zeros(1), many)]:
        with pytest.raises(ValueError, match="at most"):
            call(range(10**12))


def test_a_numpy_number_on_the_left_gives_a_tensor():
    assert isinstance(np.float32(2) * fs.zeros(3), fs.Tensor)


def test_a_tensor_can_be_on_the_right_of_a_power_or_a_product():
    left, right = np.arange(6.0).reshape(2, 3), np.arange(3.0).reshape(3, 1)
    tensor = fs.from_dlpack(right)
    np.testing.assert_allclose((2**tensor).numpy(), [[1], [2], [4]], rtol=4 * np.finfo(float).eps)
    np.testing.assert_array_equal((left @ tensor).numpy(), [[5], [14]])


@pytest.mark.parametrize("function", [operator.add, operator.sub, operator.mul, operator.truediv])
@pytest.mark.parametrize("number", [70000.0, 70000, 1e-8, 0.3])
def test_a_number_on_either_side_keeps_the_precision_of_float32(device, function, number):
    values = np.array([60000, -60000, 0.3, 3], "float16")
    tensor, wide = on(device, values), values.astype("float32")
    with np.errstate(over="ignore"):
        for ours, exact in [
            (function(tensor, number), function(wide, number)),
            (function(number, tensor), function(number, wide)),
        ]:
            assert_array_equal(host(ours), exact.astype("float16"), strict=True)


def test_an_entry_of_an_unknown_dtype_leaves_the_others_readable(tmp_path):
    entries = {
        "odd": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [0, 1]},
        "plain": {"dtype": "U8", "shape": [2], "data_offsets": [1, 3]},
    }
    header, path = json.dumps(entries).encode(), tmp_path / "mixed.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes([1, 2, 3]))
    with pytest.warns(UserWarning, match='"odd" has dtype F8_E5M2'):
        loaded = fs.load_safetensors(path)
    assert {name: tensor.tolist() for name, tensor in loaded.items()} == {"plain": [2, 3]}
