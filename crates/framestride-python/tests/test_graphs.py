import collections
from concurrent.futures import ThreadPoolExecutor

import framestride as fs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_tensors import host, on


def test_a_graph_repeats_the_operations_on_new_inputs(device):
    window, calls = np.hanning(16).astype("float32"), []
    weights = on(device, window)

    def spectrum(pixels, offset):
        calls.append(repr(pixels))
        return fs.fft.rfft(pixels[[2, 0]] / 255 * weights).abs() + offset

    graph = fs.Graph(spectrum, fs.zeros((3, 16), "uint8", device), fs.zeros(1, device=device))
    inputs = np.random.default_rng(0).integers(0, 256, (4, 3, 16), "uint8")
    results = [graph(on(device, x), on(device, [n], "float32")) for n, x in enumerate(inputs)]
    for n, (x, result) in enumerate(zip(inputs, results, strict=True)):
        assert_allclose(host(result), abs(np.fft.rfft(x[[2, 0]] / 255 * window)) + n, atol=1e-5)
    assert calls == [f"Tensor(shape=(3, 16), dtype='uint8', device='{device}')"]
    assert graph.scratch_bytes > 0


def test_a_replay_reads_the_graphs_inputs_and_overwrites_its_results(device):
    scale = fs.full(2, 2, device=device)
    graph = fs.Graph(lambda x: x * scale, fs.zeros(2, device=device))
    graph.inputs[0][...] = 3
    first = graph.replay()
    assert first.tolist() == [6, 6]
    scale += 1
    assert graph.replay().tolist() == first.tolist() == [9, 9]


@pytest.mark.parametrize("kind", [tuple, list, collections.namedtuple("Pair", "low high")._make])
def test_results_come_as_the_function_gave_them(kind):
    results = fs.Graph(lambda x: kind([x.min(), x.max()]), np.zeros(2))(np.array([4.0, 1.0]))
    assert type(results) is type(kind([0, 0])) and list(map(float, results)) == [1, 4]


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x if x.sum() > 0 else -x,
        lambda x: x / x.max().item(),
        lambda x: x[x > 0],
        lambda x: x + fs.from_dlpack(np.sqrt(x.cpu())).to(x.device),
    ],
)
def test_reading_values_while_recording_is_refused(device, read):
    with pytest.raises(ValueError, match="recorded"):
        fs.Graph(read, fs.full(3, 1, device=device))
    assert fs.Graph(fs.neg, fs.zeros(1))(fs.full(1, 2)).item() == -2


def test_mistakes_are_named():
    with pytest.raises(ZeroDivisionError):
        fs.Graph(lambda x: 1 / 0, fs.zeros(1))
    with pytest.raises(TypeError, match="not ndarray"):
        fs.Graph(lambda x: np.zeros(1), fs.zeros(1))
    with pytest.raises(ValueError, match=r"Graph: expected shape \[1\], got \[2\]"):
        fs.Graph(fs.neg, fs.zeros(1))(fs.zeros(2))


def test_threads_that_share_a_graph_get_their_own_results():
    graph = fs.Graph(lambda x: (x + 1).max(), fs.zeros(10_000))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: graph(fs.full(10_000, n)).item(), range(200))
        assert list(results) == list(range(1, 201))


def test_what_a_replay_could_not_repeat_is_refused():
    x, positions = fs.from_dlpack(np.arange(4.0)), np.array([0, 1])
    for index in (
        positions,
        positions > 0,
        fs.from_dlpack(positions),
        fs.from_dlpack(positions)[1],
    ):
        with pytest.raises(ValueError, match="cannot index by a tensor or an array"):
            fs.Graph(lambda a, index=index: a[:2][index], x)
    assert x[positions].tolist() == [0, 1]

    def accumulate(a):
        total = fs.from_dlpack(np.zeros(4))
        total += a
        return total

    with pytest.raises(ValueError, match="write to a copy"):
        fs.Graph(accumulate, x)


def test_a_chain_is_one_command_with_the_values_of_its_steps():
    def chain(x):
        return ((x / 255 - 0.45) / 0.225).clamp(-2, 2).tanh()

    frames = fs.from_dlpack(np.arange(6000).astype("uint8"))
    graph = fs.Graph(chain, fs.zeros([6000], "uint8"))
    assert graph.command_count == 1
    assert_array_equal(graph(frames).numpy(), chain(frames).numpy())


def test_a_write_through_another_import_of_the_same_array_keeps_its_place():
    state = np.ones(4, "float32")
    read, written = fs.from_dlpack(state), fs.from_dlpack(state)

    def step(x):
        before = read * x
        fs.add(written, 1, out=written)
        return before + 0.5

    graph = fs.Graph(step, fs.zeros([4]))
    assert_array_equal(graph(fs.full([4], 10.0)).numpy(), [20.5] * 4)
