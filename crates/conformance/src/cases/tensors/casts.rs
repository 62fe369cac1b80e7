//! Conversions between dtypes.

use anyhow::{Context, Result};
use core_tensor::{Complex, DType, Layout, Tensor};
use half::{bf16, f16};

use super::value::Value;
use crate::cases::{expect_equal, expect_error, random_bytes};
use crate::guarded::Fixture;

cases!("casts": every_pair_of_dtypes, to_and_among_complex_dtypes, every_small_float_and_its_midpoints, copies_keep_every_bit);

fn from_bytes(fixture: &Fixture, dtype: DType, bytes: &[u8]) -> Result<Tensor> {
    let buffer = fixture.queue.allocate(bytes.len())?;
    fixture.queue.upload(bytes, &buffer)?;
    Ok(Tensor::from_buffer(buffer, dtype, Layout::contiguous(&[bytes.len() / dtype.size()])?)?)
}

fn check_cast(fixture: &Fixture, from: DType, to: DType, bytes: &[u8]) -> Result<()> {
    let outcome = from_bytes(fixture, from, bytes)?.cast(to);
    if from != to && [from, to].contains(&DType::F64) && !fixture.device().limits().computes_f64 {
        return expect_error(outcome, "arithmetic in f64");
    }
    let converted = fixture.download(outcome?.buffer())?;
    let actual: Vec<Value> =
        converted.chunks(to.size()).map(|bytes| Value::decode(to, bytes)).collect();
    let convert = |bytes| Value::decode(from, bytes).cast(to);
    expect_equal(&actual, &bytes.chunks(from.size()).map(convert).collect::<Vec<_>>())
        .with_context(|| format!("{from} to {to}"))
}

fn every_pair_of_dtypes(fixture: &Fixture) -> Result<()> {
    let mut values = Vec::new();
    for bits in [0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63] {
        let power = 1_i64 << bits;
        for near in [-3, -1, 0, 1, 3].map(|offset| power.wrapping_add(offset)) {
            values.extend([near, near.wrapping_neg()].map(Value::Integer));
        }
        let floats = [-0.5, 0.0, 0.5].map(|offset| 2_f64.powi(bits) + offset);
        values.extend(floats.into_iter().flat_map(|value| [value, -value]).map(Value::Float));
    }
    let special =
        [0.0, 0.1, 0.999, 2.5, 6e-8, 65_519.0, 65_520.0, 1e30, 1e300, f64::INFINITY, f64::NAN];
    values.extend(special.into_iter().flat_map(|value| [value, -value]).map(Value::Float));

    let reals = || DType::ALL.iter().copied().filter(|dtype| !dtype.is_complex());
    for from in reals() {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.encode(from)).collect();
        reals().try_for_each(|to| check_cast(fixture, from, to, &bytes))?;
    }
    Ok(())
}

fn to_and_among_complex_dtypes(fixture: &Fixture) -> Result<()> {
    let points = [(1.5, -2.0), (0.25, 3.0), (-7.0, 8.0), (9.0, 0.5)]
        .map(|(re, im)| Complex::<f32>::new(re, im));
    let tensor = Tensor::from_slice(&points, &[2, 2], &fixture.queue)?;
    let has_f64 = fixture.device().limits().computes_f64;
    for dtype in [DType::ComplexF16].into_iter().chain(has_f64.then_some(DType::ComplexF64)) {
        let turned = tensor.cast(dtype)?.flip(-1)?.permute(&[1, 0])?;
        expect_equal(
            &turned.cast(DType::ComplexF32)?.to_vec()?,
            &[1, 3, 0, 2].map(|at| points[at]),
        )?;
    }
    let widened = tensor.imag()?.cast(DType::ComplexF32)?;
    expect_equal(&widened.to_vec()?, &points.map(|point| Complex::from(point.im)))?;
    expect_error(tensor.cast(DType::F32), "would drop the imaginary parts")
}

fn every_small_float_and_its_midpoints(fixture: &Fixture) -> Result<()> {
    let all: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect();
    for dtype in [DType::F16, DType::BF16] {
        check_cast(fixture, dtype, DType::F32, &all)?;
        let widen = |bits: u16| match dtype {
            DType::F16 => f16::from_bits(bits).to_f64(),
            _ => bf16::from_bits(bits).to_f64(),
        };
        let midpoints = (0..u16::MAX).map(|bits| widen(bits).midpoint(widen(bits + 1)) as f32);
        let around: Vec<f32> =
            midpoints.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).collect();
        check_cast(fixture, DType::F32, dtype, bytemuck::cast_slice(&around))?;
    }
    Ok(())
}

fn copies_keep_every_bit(fixture: &Fixture) -> Result<()> {
    // The high exponent bits are set, so that many of the floats are NaNs with all kinds of
    // payload.
    let bytes: Vec<u8> =
        random_bytes(6, 8000).chunks(2).flat_map(|pair| [pair[0] | 0xb0, pair[1] | 0x7f]).collect();
    for &dtype in DType::ALL {
        let reversed = from_bytes(fixture, dtype, &bytes)?.flip(0)?.contiguous()?;
        let expected: Vec<u8> = bytes.chunks(dtype.size()).rev().flatten().copied().collect();
        expect_equal(&fixture.download(reversed.buffer())?, &expected).context(dtype)?;
    }
    Ok(())
}
