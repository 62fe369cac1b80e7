"""Convolution, pooling, interpolation, grid sampling and padding."""

from itertools import product
from typing import Any

import torch
from harness import DTYPES, FLOATS, Case, Cases, accepted, aten, call, exported, group, sample
from torch import Tensor
from torch.nn import functional

SIZES = [[11], [7, 10], [5, 6, 7]]


def spelled(name: str, overload: str, *arguments: Any) -> Case:
    """A call as a delegate spells it, for overloads that have no `out` form in PyTorch."""
    reference = getattr(getattr(aten, name), overload)
    return call(f"aten::{name}.{overload}", *arguments).expecting(reference)


def small(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """Integers from -2 to 2, so that sums are exact in any order, and maxima have ties."""
    return torch.randint(-2, 3, shape).to(dtype)


@group
def convolutions() -> Cases:
    steps = [(1, 1, 1, 1), (2, 0, 1, 2), (3, 2, 2, 4), (2, 1, 2, 1)]
    for sizes, is_transposed, (stride, padding, dilation, groups) in product(
        SIZES, (False, True), steps
    ):
        channels = (4, 8 // groups) if is_transposed else (8, 4 // groups)
        x, weights = small(2, 4, *sizes), small(*channels, *[3, 2, 3][: len(sizes)])
        bias, extra = small(8) if padding else None, stride - 1 if is_transposed else 0
        options = ([stride] * len(sizes), [padding], [dilation], is_transposed, [extra], groups)
        yield call(aten.convolution.default, x, weights, bias, *options).within(8, 32)
    for dtype in FLOATS:
        x, weights = small(1, 3, 6, 5, dtype=dtype), small(5, 3, 3, 2, dtype=dtype)
        yield call(aten.convolution.default, x, weights, None, [2, 1], [1, 0], [1], False, [0], 1)
    x, weights = small(0, 2, 5), small(3, 2, 2)
    yield call(aten.convolution.default, x, weights, None, [1], [0], [1], False, [0], 1)
    yield call(aten.convolution.default, x, weights, None, [1], [-1], [1], False, [0], 1).refused(
        "negative"
    )


@group
def pooling() -> Cases:
    for sizes, batch, ceil_mode in product(SIZES, ([2], []), (False, True)):
        axes = len(sizes)
        x = small(*batch, 3, *sizes)
        holed = x.masked_fill(sample(*x.shape) > 1.5, torch.nan)
        for size, stride, padding, dilation in [(2, [], 0, 1), (3, [2], 1, 1), (2, [3], 1, 2)]:
            window = ([size] * axes, stride * axes, [padding] * axes)
            options = (*window, [dilation] * axes, ceil_mode)
            yield spelled(f"max_pool{axes}d", "default", x, *options).exactly()
            yield spelled(f"max_pool{axes}d_with_indices", "default", holed, *options).exactly()
            yield spelled(f"avg_pool{axes}d", "default", x, *window, ceil_mode, bool(batch))
        yield spelled(f"max_pool{axes}d", "default", x, [2] * axes).exactly()
    for dtype in DTYPES:
        x = sample(1, 2, 5, 6, dtype=dtype)
        yield from accepted(
            [call(aten.max_pool2d_with_indices.default, x, [3, 2], [2], [1]).exactly()]
        )
    for dtype in FLOATS:
        yield call(
            aten.avg_pool2d.default, small(2, 7, 6, dtype=dtype), [3], [2], [1], True, True, 5
        )
    yield call(aten.avg_pool2d.default, sample(4, 4), [2]).refused("expected rank 3 or 4")


@group
def adaptive_pooling() -> Cases:
    for sizes, batch, wanted in product(SIZES, ([2], []), ([1, 1, 1], [3, 4, 9], [5, 2, 7])):
        axes = len(sizes)
        x, name = sample(*batch, 3, *sizes), f"{'_' * (axes > 1)}adaptive_avg_pool{axes}d"
        yield spelled(name, "default", x, wanted[:axes])
        yield spelled(f"adaptive_max_pool{axes}d", "default", x.round(), wanted[:axes]).exactly()
    yield call(aten._adaptive_avg_pool2d.default, sample(2, 6, 8), [3, 2])


NEAREST = [
    (f"{name}{axes}d", axes, ())
    for name in ("upsample_nearest", "_upsample_nearest_exact")
    for axes in (1, 2, 3)
]
BLENDS = [
    (name, axes, (align_corners,))
    for name, axes in [
        ("upsample_linear1d", 1),
        ("upsample_bilinear2d", 2),
        ("upsample_trilinear3d", 3),
        ("upsample_bicubic2d", 2),
        ("_upsample_bilinear2d_aa", 2),
        ("_upsample_bicubic2d_aa", 2),
    ]
    for align_corners in (False, True)
]


@group
def interpolation() -> Cases:
    for name, axes, aligned in NEAREST + BLENDS:
        x = sample(2, 3, *SIZES[axes - 1])
        cases = [
            spelled(name, "vec", x, [4, 23, 2][:axes], *aligned, None),
            spelled(name, "vec", x, None, *aligned, [1.7, 0.45, 2.0][:axes]),
            call(getattr(aten, name).default, x, [13, 3, 9][:axes], *aligned),
            call(
                getattr(aten, name).default,
                x,
                [8, 14, 3][:axes],
                *aligned,
                *[0.8, 1.45, 0.5][:axes],
            ),
        ]
        # Coordinates of up to 11 are rounded to `float32`, and neighbours differ by up to 6.
        yield from (case.within(8, 8) if aligned else case.exactly() for case in cases)
    # PyTorch ignores these factors for a small image, but not for a large one or for a signal.
    for sizes in ([4, 6], [4, 70], [4]):
        x, factors = sample(1, 2, *sizes), [1.1, 2.1][: len(sizes)]
        yield spelled(f"upsample_nearest{len(sizes)}d", "vec", x, None, factors).exactly()
    x = sample(1, 2, 5, 4)
    yield call("aten::upsample_nearest2d.vec_out", x, [7, 9], None).expecting(
        aten.upsample_nearest2d.vec
    )
    yield call("aten::upsample_bilinear2d.vec_out", x, [10, 8], False, None).expecting(
        aten.upsample_bilinear2d.vec
    )
    yield call("aten::upsample_nearest2d.vec_out", x, None, None).refused("output_size")


@group
def interpolation_of_other_dtypes() -> Cases:
    pixels = torch.randint(256, (1, 3, 37, 50), dtype=torch.uint8)
    for name, axes, aligned in NEAREST + BLENDS:
        operator = getattr(aten, name).default
        if axes == 2:
            yield from (
                call(operator, pixels, size, *aligned) for size in ([9, 7], [37, 81], [50, 31])
            )
            yield call(
                operator, sample(1, 2, 7, 10, dtype=torch.float64), [12, 4], *aligned
            ).within(8, 8)
    for dtype in (torch.float16, torch.bfloat16):
        yield call(aten.upsample_bilinear2d.default, small(1, 2, 5, 4, dtype=dtype), [10, 2], False)


@group
def grid_sampling() -> Cases:
    for mode, padding, align_corners in product(range(3), range(3), (False, True)):
        options = (mode, padding, align_corners)
        # Coordinates of up to 30 are rounded to `float32`, and neighbours differ by up to 6.
        yield call(
            aten.grid_sampler_2d.default, sample(2, 3, 5, 8), sample(2, 6, 7, 2) * 1.5, *options
        ).within(8, 24)
        if mode < 2:
            x, grid = sample(2, 2, 1, 4, 5), sample(2, 3, 2, 5, 3) * 1.5
            yield call(aten.grid_sampler_3d.default, x, grid, *options).within(8, 24)
    x, grid = sample(1, 1, 2, 2), sample(1, 2, 2, 2)
    yield call(aten.grid_sampler_2d.default, x, grid, 3, 0, False).refused("0, 1 or 2")


@group
def padding() -> Cases:
    for dtype in DTYPES:
        yield call(aten.constant_pad_nd.default, sample(2, 3, dtype=dtype), [1, 2], 2.5).exactly()
    x = sample(2, 3, 4)
    for widths in ([], [-1, 2, 1, -2], [-4, 0], [-2, -2, 0, 0, 1, 0], [3, -4]):
        yield call(aten.constant_pad_nd.default, x, widths, -torch.inf).exactly()
    yield call(aten.constant_pad_nd.default, sample(2, 0), [1, 1]).exactly()
    yield call(aten.constant_pad_nd.default, x, [-3, -2]).refused("cut more")
    yield call(aten.constant_pad_nd.default, x, [1]).refused("not pairs")
    for kind, sizes, batch in product(("reflection", "replication"), SIZES, ([2], [])):
        operator, x = getattr(aten, f"{kind}_pad{len(sizes)}d").default, sample(*batch, 2, *sizes)
        for widths in ([2, 3, 0, 4, 1, 1], [-4, 5, 2, -1, -1, -1]):
            yield call(operator, x, widths[: 2 * len(sizes)]).exactly()


@group
def pixels() -> Cases:
    for batch in ([], [2], [2, 3]):
        yield call(aten.pixel_shuffle.default, sample(*batch, 18, 2, 5), 3).exactly()
        yield call(aten.pixel_unshuffle.default, sample(*batch, 3, 4, 6), 2).exactly()
    yield call(aten.pixel_shuffle.default, sample(0, 4, 2, 5), 2)
    yield call(aten.pixel_shuffle.default, sample(6, 2, 2), 2).refused("4 does not divide")
    yield call(aten.pixel_unshuffle.default, sample(6, 2, 2), 0).refused("at least 1")


@group
def channels_last() -> Cases:
    """A convolution's result is channels-last, so here the others get such an input."""

    def decode(x: Tensor, first: Tensor, second: Tensor, grid: Tensor) -> tuple[Tensor, ...]:
        x = functional.conv2d(x, first, padding=1)
        return (
            functional.conv_transpose2d(x, second, stride=2, padding=1),
            functional.max_pool2d(x, 3, 2, ceil_mode=True),
            functional.interpolate(x, scale_factor=2, mode="bilinear"),
            functional.grid_sample(x, grid, align_corners=False),
            functional.pixel_shuffle(x, 2),
            functional.pixel_unshuffle(x, 2),
            functional.pad(x, (1, 2, 2, 1), mode="reflect"),
        )

    inputs = (small(2, 3, 6, 8), small(16, 3, 3, 3), small(16, 5, 4, 4), small(2, 3, 4, 2) / 2)
    yield exported("decode", decode, *inputs).within(8, 32)
