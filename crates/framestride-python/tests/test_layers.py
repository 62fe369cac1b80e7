"""Norms, attention, indexing along an axis, and spatial operations, against NumPy.

The conformance cases check the kernels. These show that each argument arrives, on every device.
"""

import framestride as fs
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from test_tensors import host, on


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def assert_close(ours, expected):
    assert (ours.shape, ours.dtype) == (expected.shape, "float32")
    assert_allclose(host(ours), expected, rtol=1e-5, atol=1e-5)


def standardised(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def test_norms(device):
    x, weight, bias = noise(2, 6, 5), noise(6, 5), noise(1, 6, 5)[0]
    ours = [on(device, each) for each in (x, weight, bias)]
    expected = standardised(x, (1, 2), 0.1) * weight + bias
    assert_close(fs.layer_norm(ours[0], (6, 5), *ours[1:], 0.1), expected)
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True)) * weight[0]
    assert_close(fs.rms_norm(ours[0], 5, ours[1][0]), expected)
    expected = standardised(x.reshape(2, 3, 10), 2, 1e-5).reshape(x.shape)
    assert_close(
        fs.group_norm(ours[0], 3, ours[1][:, 0], ours[2][:, 0]),
        expected * weight[:, :1] + bias[:, :1],
    )
    assert_close(ours[0].log_softmax(-1), np.log(softmax(x)))


def test_attention(device):
    query, key, value, mask = noise(4, 3, 8), noise(2, 5, 8), noise(2, 5, 6), noise(3, 5)
    ours = [on(device, each) for each in (query, key, value)]
    key, value = key.repeat(2, 0), value.repeat(2, 0)
    scores = query @ key.mT
    assert_close(
        fs.scaled_dot_product_attention(*ours, on(device, mask), scale=0.3, enable_gqa=True),
        softmax(0.3 * scores + mask) @ value,
    )
    assert_close(
        fs.scaled_dot_product_attention(*ours, is_causal=True, enable_gqa=True),
        softmax(np.where(np.tri(3, 5, dtype=bool), scores / 8**0.5, -np.inf)) @ value,
    )


def test_gathering_and_scattering(device):
    x, source, index = noise(2, 4), noise(2, 3), np.array([[3, 0, 3], [1, 2, 0]])
    ours, our_source, our_index = (on(device, each) for each in (x, source, index))
    assert_close(ours.gather(1, our_index), np.take_along_axis(x, index, 1))
    assert_close(ours.index_select(-1, our_index[0]), x[:, index[0]])
    for given, values in [(our_source, source), (7, 7)]:
        written, added = x.copy(), x.copy()
        np.put_along_axis(written, index, values, 1)
        np.add.at(added, (np.arange(2)[:, None], index), values)
        assert_close(ours.scatter(1, our_index, given), written)
        assert_close(ours.scatter_add(1, our_index, given), added)


def test_sorts_sums_and_products(device):
    x = noise(5, 7).round()
    ours, rising, falling = on(device, x), x.argsort(0, "stable"), (-x).argsort(-1, "stable")
    assert_array_equal(host(ours.argsort(0)), rising, strict=True)
    assert_array_equal(host(fs.argsort(ours, descending=True)), falling, strict=True)
    values, indices = ours.sort(0)
    assert (values.tolist(), indices.tolist()) == (np.sort(x, 0).tolist(), rising.tolist())
    assert fs.sort(ours, descending=True).indices.tolist() == falling.tolist()
    assert ours.topk(2).indices.tolist() == falling[:, :2].tolist()
    assert fs.topk(ours, 3, 0, largest=False).values.tolist() == np.sort(x, 0)[:3].tolist()
    assert_close(ours.cumsum(1), x.cumsum(1))
    assert_close(ours.prod(1, keepdims=True), x.prod(1, keepdims=True))


def test_shifts(device):
    x = on(device, [1, -8], "int32")
    x <<= 2
    assert ((x >> 1).tolist(), (1 << x[:1]).tolist()) == ([2, -16], [16])


def windows(x, size, stride=1, padding=(0, 0), fill=0):
    """Each window of the spatial axes, as that many more axes at the end."""
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0)] * 2 + [padding] * len(axes), constant_values=fill)
    view = sliding_window_view(padded, [size] * len(axes), axes)
    return view[(slice(None),) * 2 + (slice(None, None, stride),) * len(axes)]


def convolved(x, weight, **options):
    axes = x.ndim - 2
    taps = ([1, *range(-axes, 0)], range(1, axes + 2))
    return np.moveaxis(np.tensordot(windows(x, weight.shape[-1], **options), weight, taps), -1, 1)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolutions(device, axes):
    conv, transposed = (getattr(fs, f"{name}{axes}d") for name in ("conv", "conv_transpose"))
    x, weight, bias = noise(2, 3, *[5] * axes), noise(4, 3, *[2] * axes), noise(4)
    ours, our_weight = on(device, x), on(device, weight)
    strided = convolved(x, weight, stride=2, padding=(1, 1))
    biased = strided + bias.reshape(4, *[1] * axes)
    assert_close(conv(ours, our_weight, on(device, bias), 2, [1] * axes), biased)
    assert_close(conv(ours[0], our_weight, padding="same"), convolved(x, weight, padding=(0, 1))[0])

    # The transpose is the adjoint: <conv(x), y> = <x, transposed(y)>.
    y = noise(*strided.shape)
    back = transposed(on(device, y), our_weight, None, 2, 1, 1)
    assert_allclose((host(back) * x).sum(), (strided * y).sum(), rtol=1e-4)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pools(device, axes):
    x, inner = noise(2, 3, *[6] * axes), tuple(range(-axes, 0))
    ours, padded = on(device, x), windows(x, 3, 2, (1, 1), np.nan)
    for name, arguments, expected in [
        ("max_pool", (3, 2, 1), np.nanmax(padded, inner)),
        ("max_pool", (4, 4, 0, 1, True), windows(x, 4, 4, (0, 2), -np.inf).max(inner)),
        ("avg_pool", (3, 2, 1), np.nan_to_num(padded).mean(inner)),
        ("avg_pool", (3, 2, 1, False, False), np.nanmean(padded, inner)),
        ("adaptive_avg_pool", (2,), windows(x, 3, 3).mean(inner)),
        ("adaptive_max_pool", ([3] * axes,), windows(x, 2, 2).max(inner)),
        ("adaptive_max_pool", ([None] * axes,), x),
    ]:
        pool = getattr(fs, f"{name}{axes}d")
        assert_close(pool(ours, *arguments), expected)
        out = fs.empty(expected.shape[1:], device=device)
        assert pool(ours[1], *arguments, out=out) is out
        assert_close(out, expected[1])


def test_resampling(device):
    x = noise(1, 2, 4, 6)
    ours = on(device, x)
    assert_close(fs.interpolate(ours, scale_factor=(2, 3)), x.repeat(2, 2).repeat(3, 3))
    assert_close(fs.interpolate(ours, (2, 3), mode="area"), windows(x, 2, 2).mean((4, 5)))
    lines = [np.interp(np.linspace(0, 5, 11), range(6), line) for line in x[0, 0]]
    assert_close(fs.interpolate(ours[0, :1], 11, None, "linear", True), np.array([lines]))

    grid = on(device, [[[[-1, -1], [1, 1], [9, -1]]]], "float32")
    corners = x[:, :, None, [0, 3, 0], [0, 5, 5]]
    assert_close(fs.grid_sample(ours, grid, padding_mode="border", align_corners=True), corners)
    assert_close(fs.grid_sample(ours, grid), corners * [0.25, 0.25, 0])


IMAGES = noise(1, 2, 4, 4)


@pytest.mark.parametrize(
    "mistake, cause",
    [
        (lambda: fs.layer_norm(IMAGES, (2, 4)), "does not end in"),
        (lambda: fs.conv1d(IMAGES, IMAGES), "conv1d: expected rank 3"),
        (lambda: fs.conv2d(IMAGES, IMAGES, stride=2, padding="same"), "stride of 1"),
        (lambda: fs.conv2d(IMAGES, IMAGES, padding="full"), "padding must be one of"),
        (lambda: fs.conv2d(IMAGES, IMAGES[0], padding="same"), "conv"),
        (lambda: fs.max_pool2d(IMAGES, (2, 2, 2)), "pool"),
        (lambda: fs.interpolate(IMAGES), "either size or scale_factor"),
        (lambda: fs.interpolate(IMAGES, 2, mode="linear"), "needs rank 3"),
        (lambda: fs.interpolate(IMAGES, scale_factor=(1, 2, 3)), "do not fit"),
        (lambda: fs.interpolate(IMAGES, scale_factor=float("nan")), "interpolate"),
        (lambda: fs.scaled_dot_product_attention(*[IMAGES] * 3, None, 0.1), "dropout_p"),
        (lambda: fs.gather(IMAGES[0, 0, 0], 0, np.array([4])), "gather"),
        (lambda: fs.topk(IMAGES, 5), "topk"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(ValueError, match=cause):
        mistake()
