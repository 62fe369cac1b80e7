"""The functions that have PyTorch's names take its arguments, and give its results."""

import itertools

import framestride as fs
import pytest
import torch
from torch.nn import functional


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def compare(name, *arguments, **keywords):
    expected = (getattr(functional, name, None) or getattr(torch, name))(*arguments, **keywords)
    ours = getattr(fs, name)(*arguments, **keywords)
    pairs = zip(ours, expected, strict=True) if isinstance(ours, tuple) else [(ours, expected)]
    for got, wanted in pairs:
        context = f"{name}{[getattr(each, 'shape', each) for each in arguments]} {keywords}: {{}}"
        torch.testing.assert_close(torch.from_dlpack(got), wanted, msg=context.format)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
def test_norms(dtype):
    x, plane, row = (each.to(dtype) for each in (noise(2, 6, 5), noise(6, 5), noise(6)))
    compare("layer_norm", x, (6, 5), plane, plane * 2, 0.1)
    compare("layer_norm", x, [5])
    compare("rms_norm", x * 1e-3, (5,))
    compare("rms_norm", x, (6, 5), weight=plane, eps=0.5)
    compare("group_norm", x, num_groups=3, weight=row, bias=-row)
    compare("log_softmax", x, 1)


def test_attention():
    query, key, value = noise(2, 4, 3, 8), noise(2, 4, 5, 8), noise(2, 4, 5, 6)
    for keywords in [
        {},
        {"is_causal": True, "scale": 0.7},
        {"attn_mask": noise(2, 1, 3, 5)},
        {"attn_mask": noise(3, 5) > 0.5},
    ]:
        compare("scaled_dot_product_attention", query, key, value, **keywords)
        shared = key[:, :2], value[:, :2]
        compare("scaled_dot_product_attention", query, *shared, **keywords, enable_gqa=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.uint8])
def test_operations_along_an_axis(dtype):
    x = (noise(4, 5).abs() * 3).to(dtype)
    distinct, index = noise(4, 5).argsort(), torch.tensor([[0, 3, 0], [2, 1, 2]])
    for axis in (0, -1):
        compare("gather", x, axis, index)
        compare("index_select", x, axis, index[0])
        compare("scatter_add", x, axis, index, x)
        compare("scatter", x, axis, index, 9)
        compare("cumsum", x, axis)
        compare("prod", x, axis)
        for name, descending in itertools.product(("sort", "argsort"), (False, True)):
            compare(name, x, axis=axis, descending=descending, stable=True)
    compare("scatter", x, 1, distinct, x)
    compare("topk", distinct.to(dtype), 2)
    compare("topk", distinct.to(dtype), 3, 1, False)


def spatial_inputs(axes):
    """A batch, and one item with no batch axis."""
    x = noise(2, 4, *(9, 8, 7)[:axes])
    return x, x[0]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_convolutions(axes):
    weight, bias, steps = noise(4, 2, *(2, 3, 1)[:axes]) / 4, noise(4), (2, 1, 3)[:axes]
    for x in spatial_inputs(axes):
        compare(f"conv{axes}d", x, weight, bias, steps, 1, 2, 2)
        for padding in ("same", "valid", steps):
            compare(f"conv{axes}d", x, weight, padding=padding, dilation=steps[::-1], groups=2)
        compare(f"conv_transpose{axes}d", x, weight)
        compare(f"conv_transpose{axes}d", x, weight, bias, 3, steps, 1, 2, 2)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pools(axes):
    size = (3, 2, 4)[:axes]
    for x, flag in itertools.product(spatial_inputs(axes), (False, True)):
        compare(f"max_pool{axes}d", x, size, ceil_mode=flag)
        compare(f"max_pool{axes}d", x, 3, size, 1, 2, flag)
        compare(f"avg_pool{axes}d", x, size, 2, 1, flag, not flag)
        compare(f"avg_pool{axes}d", x, 3, padding=1, ceil_mode=flag)
        for kind in ("avg", "max"):
            compare(f"adaptive_{kind}_pool{axes}d", x, size if flag else 5)
        if axes > 1:
            compare(f"avg_pool{axes}d", x, 2, divisor_override=3)
            compare(f"adaptive_avg_pool{axes}d", x, (None, *size[1:]))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_interpolation(axes):
    x, linear = spatial_inputs(axes)[0], ("linear", "bilinear", "trilinear")[axes - 1]
    modes = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area", linear)]
    modes.append({"mode": linear, "align_corners": True})
    if axes == 2:
        modes += [{"mode": "bicubic"}, {"mode": "bicubic", "antialias": True}]
    for keywords in modes:
        compare("interpolate", x, (5, 11, 4)[:axes], **keywords)
        compare("interpolate", x, scale_factor=1.7, **keywords)
        factors = (0.6, 2.3, 1.5)[:axes]
        compare("interpolate", x, scale_factor=factors, recompute_scale_factor=True, **keywords)


@pytest.mark.parametrize("axes", [2, 3])
def test_grid_sampling(axes):
    x, grid = spatial_inputs(axes)[0].double(), noise(2, *[3] * axes, axes).double()
    modes = ["bilinear", "nearest", "bicubic"][: 5 - axes]
    for options in itertools.product(modes, ("zeros", "border", "reflection"), (False, True)):
        compare("grid_sample", x, grid, *options)
