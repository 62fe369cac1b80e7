//! The signal-processing functions, each compared with its definition.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use anyhow::{Context, Result};
use core_fft::{Callback, ConvolutionMode, DctType, Norm, Stft, Transform};
use core_tensor::{DType, Tensor};

use super::operands::{download, random_points, upload};
use super::reference::{Point, expect_close, root, sum, tolerance};
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("signal": shifts_and_frequencies, cosine_and_sine_transforms, short_time_transform, convolution_and_correlation, results_of_f16_are_f32_unless_asked);

/// Compares a result with its definition. The tolerance allows for `transforms` consecutive
/// transforms of `points` points.
fn check(
    actual: &Tensor,
    expected: impl IntoIterator<Item = Point>,
    points: usize,
    transforms: u8,
) -> Result<()> {
    let (values, expected) = (download(actual)?, Vec::from_iter(expected));
    expect_equal(&[values.len()], &[expected.len()])?;
    let tolerance = f64::from(transforms).sqrt() * tolerance(actual.dtype(), points);
    expect_close(values.into_iter().zip(expected).map(Into::into), tolerance, 0.0)
}

fn shifts_and_frequencies(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.queue;
    let frequencies = core_fft::fftfreq(5, 0.1, DType::F32, queue)?;
    expect_equal(&frequencies.to_vec()?, &[0.0_f32, 2.0, 4.0, -4.0, -2.0])?;
    expect_equal(
        &core_fft::fftfreq(4, 0.5, DType::F32, queue)?.to_vec()?,
        &[0.0_f32, 0.5, -1.0, -0.5],
    )?;
    expect_equal(&core_fft::rfftfreq(4, 0.5, DType::F32, queue)?.to_vec()?, &[0.0_f32, 0.5, 1.0])?;
    let grid = Tensor::from_slice(&[0_u8, 1, 2, 3, 4, 5], &[2, 3], queue)?;
    let shifted = core_fft::fftshift(&grid, &[0, -1])?;
    expect_equal(&shifted.to_vec()?, &[5_u8, 3, 4, 2, 0, 1])?;
    expect_equal(&core_fft::ifftshift(&shifted, &[1])?.to_vec()?, &[3_u8, 4, 5, 0, 1, 2])
}

fn cosine_and_sine_transforms(fixture: &Fixture) -> Result<()> {
    // Short lengths are a product by a matrix, and the others a transform of reals.
    let norms = [Norm::Backward, Norm::Ortho, Norm::Forward];
    let trials = [15, 66].into_iter().flat_map(|length| norms.map(|norm| (length, norm)));
    for (length, norm) in trials.chain([(1, Norm::Backward), (75, Norm::Ortho)]) {
        let values = random_points(&mut fastrand::Rng::with_seed(4), 2 * length, true);
        let input = upload(&values, &[length, 2], DType::F32, &fixture.queue)?;
        for (is_sine, variant) in
            [false, true].into_iter().flat_map(|s| [(s, DctType::Two), (s, DctType::Three)])
        {
            // Type III is the transpose of type II, with half the weight on one frequency.
            let entry = |k: usize, n: usize| {
                let angle =
                    PI * ((k + usize::from(is_sine)) * (2 * n + 1)) as f64 / (2 * length) as f64;
                let weight = match (k == if is_sine { length - 1 } else { 0 }, norm, variant) {
                    (true, Norm::Ortho, _) => FRAC_1_SQRT_2,
                    (true, _, DctType::Three) => 0.5,
                    _ => 1.0,
                };
                let power = [(Norm::Ortho, -0.5), (Norm::Forward, -1.0)]
                    .iter()
                    .find(|each| each.0 == norm)
                    .map_or(0.0, |each| each.1);
                2.0 * weight
                    * (2.0 * length as f64).powf(power)
                    * if is_sine { angle.sin() } else { angle.cos() }
            };
            let expected = (0..2 * length).map(|at| {
                let factor = |from| {
                    if variant == DctType::Two { entry(at / 2, from) } else { entry(from, at / 2) }
                };
                sum((0..length).map(|from| values[2 * from + at % 2] * factor(from)))
            });
            let [forward, inverse] = if is_sine {
                [core_fft::dst, core_fft::idst]
            } else {
                [core_fft::dct, core_fft::idct]
            };
            let actual = forward(&input, variant, 0, norm)?;
            (check(&actual, expected, 2 * length, 1))
                .and_then(|()| {
                    check(&inverse(&actual, variant, -2, norm)?, values.clone(), 2 * length, 2)
                })
                .with_context(|| format!("sine: {is_sine}, {variant:?}, {norm:?}, {length}"))?;
        }
    }
    Ok(())
}

fn short_time_transform(fixture: &Fixture) -> Result<()> {
    let (samples, length, hop, frames) = (100, 16, 5, 21);
    let values = random_points(&mut fastrand::Rng::with_seed(5), 2 * samples, true);
    let signal = upload(&values, &[2, samples], DType::F32, &fixture.queue)?;
    let stft =
        Stft::new(length).hop(hop).window(&core_fft::hann_window(14, DType::F32, &fixture.queue)?);
    let expected = (0..2 * 9 * frames).map(|at| {
        let (row, k, frame) = (at / frames / 9, at / frames % 9, at % frames);
        sum((1..15).map(|n| {
            let place = (frame * hop + n).abs_diff(length / 2);
            let hann = (PI * (n - 1) as f64 / 14.0).sin().powi(2);
            values[row * samples + place.min(2 * (samples - 1) - place)]
                * hann
                * root(k * n, length)
        }))
    });
    let spectra = stft.forward(&signal)?;
    expect_equal(spectra.shape(), &[2, 9, frames])?;
    check(&spectra, expected.clone(), length, 1)?;
    check(
        &stft.clone().store(Callback::magnitude()).forward(&signal)?,
        expected.map(|point| point.norm().into()),
        length,
        1,
    )?;
    check(&stft.inverse(&spectra, None)?, values.clone(), length, 2)?;

    let blocks = Stft::new(length).hop(length).centred(false);
    let covered =
        (0..2 * samples).map(|at| if at % samples < 96 { values[at] } else { Point::ZERO });
    check(&blocks.inverse(&blocks.forward(&signal)?, Some(samples))?, covered, length, 2)?;
    expect_error(stft.clone().hop(14).inverse(&spectra, None), "gives sample 7 no weight")?;
    expect_error(stft.clone().hop(usize::MAX).inverse(&spectra, Some(4)), "reach too far")?;
    expect_error(stft.forward(&signal.slice(1, ..8, 1)?), "frames of 16 need 9 samples")?;
    expect_error(stft.inverse(&signal, None), "expected shape [.., 9, frames], got [2, 100]")
}

fn convolution_and_correlation(fixture: &Fixture) -> Result<()> {
    for dtype in [DType::F32, DType::ComplexF32] {
        let mut random = fastrand::Rng::with_seed(6);
        let [images, filters] =
            [9 * 12, 2 * 4 * 3].map(|count| random_points(&mut random, count, !dtype.is_complex()));
        let a = upload(&images, &[1, 9, 12], dtype, &fixture.queue)?;
        let b = upload(&filters, &[2, 4, 3], dtype, &fixture.queue)?;
        for (extent, [top, left], [height, width]) in [
            (ConvolutionMode::Full, [0, 0], [12, 14]),
            (ConvolutionMode::Same, [1, 1], [9, 12]),
            (ConvolutionMode::Valid, [3, 2], [6, 10]),
        ] {
            for correlates in [false, true] {
                let expected = (0..2 * height * width).map(|at: usize| {
                    let (which, y, x) =
                        (at / width / height, top + at / width % height, left + at % width);
                    sum((0..12).filter_map(|tap| {
                        let (y, x) = (
                            y.checked_sub(tap / 3).filter(|&y| y < 9)?,
                            x.checked_sub(tap % 3).filter(|&x| x < 12)?,
                        );
                        let by = if correlates {
                            filters[12 * which + 11 - tap].conj()
                        } else {
                            filters[12 * which + tap]
                        };
                        Some(images[12 * y + x] * by)
                    }))
                });
                let actual = if correlates { core_fft::correlate } else { core_fft::convolve }(
                    &a,
                    &b,
                    &[1, 2],
                    extent,
                )?;
                expect_equal(actual.shape(), &[2, height, width])?;
                check(&actual, expected, 12 * 14, 3)
                    .with_context(|| format!("{dtype}, {extent:?}"))?;
            }
        }
        expect_error(
            core_fft::convolve(&a, &b, &[2], ConvolutionMode::Full),
            "do not broadcast along axis 1",
        )?;
        expect_error(
            core_fft::convolve(&a, &b, &[0, 1, 2], ConvolutionMode::Valid),
            "neither lies within the other",
        )?;
    }
    Ok(())
}

/// Each sum here is 2^17 or more, which `f16` cannot hold.
fn results_of_f16_are_f32_unless_asked(fixture: &Fixture) -> Result<()> {
    let signal = Tensor::full(&[256], 512, DType::F16, &fixture.queue)?;
    let (stft, sum) = (Stft::new(256).centred(false), f64::from(1 << 17));
    let halves = Tensor::full(&[129, 1], 1, DType::ComplexF16, &fixture.queue)?;
    for (result, dtype, first) in [
        (core_fft::rfft(&signal, 0)?, DType::ComplexF32, sum),
        (core_fft::fft(&signal.cast(DType::ComplexF16)?, 0)?, DType::ComplexF32, sum),
        (core_fft::dct(&signal, DctType::Two, 0, Norm::Backward)?, DType::F32, 2.0 * sum),
        (
            core_fft::convolve(&signal, &signal, &[0], ConvolutionMode::Valid)?,
            DType::F32,
            512.0 * sum,
        ),
        (stft.forward(&signal)?, DType::ComplexF32, sum),
        (stft.inverse(&halves, None)?, DType::F32, 1.0),
    ] {
        expect_equal(&[result.dtype()], &[dtype])?;
        let pair = [download(&result)?[0], first.into()];
        expect_close([pair], tolerance(DType::F32, 512), first)?;
    }
    let narrow = Tensor::empty(&[129], DType::ComplexF16, &fixture.queue)?;
    Transform::rfft(&[0]).norm(Norm::Forward).apply_into(&signal, &narrow)?;
    expect_equal(&download(&narrow)?[..1], &[512.0.into()])
}
