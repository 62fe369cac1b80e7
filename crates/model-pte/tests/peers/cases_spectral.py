"""Fourier transforms and complex numbers."""

import torch
from harness import Cases, aten, call, exported, group, sample

# The outputs of an unscaled transform of 90 points are about 10 in magnitude.
MAGNITUDE = 10


@group
def transforms() -> Cases:
    real, spectrum = sample(2, 6, 15), sample(2, 6, 15, dtype=torch.complex64)
    for norm, axes in enumerate([[2], [1, 2], [2, 1]]):
        length = real.shape[axes[-1]]
        half = aten._fft_r2c(real, axes, 0, True).contiguous()
        yield call(aten._fft_c2r.default, half / 10, axes, norm, length).within(8, MAGNITUDE)
        for flag in (False, True):
            yield call(aten._fft_r2c.default, real, axes, norm, flag).within(8, MAGNITUDE)
            yield call(aten._fft_c2c.default, spectrum, axes, norm, flag).within(8, MAGNITUDE)

    def blur(x: torch.Tensor) -> torch.Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(x + 1) * torch.linspace(1, 0, 8), s=(6, 15))

    yield exported("a filter", blur, real)


@group
def complex_numbers() -> Cases:
    z, w = sample(3, 4, dtype=torch.complex64), sample(4, dtype=torch.complex64)
    for operator in (aten._conj_physical, aten.abs, aten.angle, aten.neg, aten.reciprocal):
        yield call(operator.default, z)
    yield from (call(operator.default, z / 0) for operator in (aten.isinf, aten.isnan))
    for operator in (aten.add, aten.sub, aten.mul, aten.div, aten.eq):
        yield from (call(operator.Tensor, z, other) for other in (w, sample(3, 1)))
    yield call(aten.pow.Tensor_Scalar, z, 2)
    yield call(aten.mean.dim, z, [0])
    yield from (call(aten.view_as_real_copy.default, each) for each in (z, z[0, 0], z[:0]))
    yield from (call(aten.view_as_complex_copy.default, sample(*s, 2)) for s in ([], [3]))

    def rotate(x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        return torch.view_as_real(torch.view_as_complex((x + 1).view(3, 4, 2)) * turns).flatten(1)

    yield exported("a rotary embedding", rotate, sample(3, 8), w)
