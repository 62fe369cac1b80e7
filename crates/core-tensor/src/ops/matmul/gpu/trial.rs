//! Checks a fast path for matmul (BLAS or matrix units) on the user's own device, before its first
//! use.
//!
//! These paths depend on libraries, drivers and GPUs of which our tests cover few. A library may
//! lack code for a GPU, or be configured to round `f32` to TensorFloat-32; matrix units may flush
//! subnormals to zero.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Mutex;

use core_types::internal::{lock, without_capture};
use core_types::{DType, Device, Error, Queue, Result};

use crate::Tensor;

/// The rows and columns of the trial's matrices. A library might not use matrix units for smaller
/// ones.
pub(super) const SIZE: usize = 128;

struct Verdicts<FastPath>(Mutex<HashMap<FastPath, bool>>);

impl<FastPath> Default for Verdicts<FastPath> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

/// The fast paths for matmul that have failed their trials on `device`, and so are not used.
pub fn failed_trials(device: &Device) -> Vec<String> {
    lock(&device.attachment::<Failures>().0).clone()
}

/// Whether `multiply` gives an exact product. The verdict is cached for each device and
/// `fast_path`. `multiply` gets the result and the two operands, in the orders that
/// `is_column_major` gives.
pub(super) fn is_passed<FastPath: Copy + Debug + Eq + Hash + Send + 'static>(
    device: &Device,
    fast_path: FastPath,
    dtype: DType,
    is_column_major: [bool; 3],
    multiply: impl FnOnce(&[Tensor; 3]) -> Result<()>,
) -> Result<bool> {
    let verdicts = device.attachment::<Verdicts<FastPath>>();
    if let Some(&verdict) = lock(&verdicts.0).get(&fast_path) {
        return Ok(verdict);
    }
    let outcome =
        without_capture(|| keeps_every_bit(&device.queue()?, dtype, is_column_major, multiply));
    tracing::debug!(%device, ?fast_path, ?outcome, "tried a way to multiply matrices");
    let verdict = match outcome {
        Err(Error::Driver { .. } | Error::Compile { .. }) => false,
        outcome => outcome?,
    };
    if lock(&verdicts.0).insert(fast_path, verdict).is_none() && !verdict {
        lock(&device.attachment::<Failures>().0).push(format!("{fast_path:?}"));
    }
    Ok(verdict)
}

/// Multiplies numbers that use all of their bits by a permutation matrix, so that any lost bit
/// shows.
fn keeps_every_bit(
    queue: &Queue,
    dtype: DType,
    is_column_major: [bool; 3],
    multiply: impl FnOnce(&[Tensor; 3]) -> Result<()>,
) -> Result<bool> {
    // The odd rows are subnormal in `f16`.
    let number = |row: usize, column: usize| {
        ((row * SIZE + column + 2) as f64).sqrt() / f64::from(1 << (row % 2 * 22))
    };
    let source_of = |column: usize| (5 * column + 1) % SIZE;
    let matrices: [&dyn Fn(usize, usize) -> f64; 3] =
        [&|row, column| number(row, source_of(column)), &number, &|row, column| {
            f64::from(row == source_of(column))
        }];
    let stored = |operand: usize| {
        let element = |at: usize| match is_column_major[operand] {
            true => matrices[operand](at % SIZE, at / SIZE),
            false => matrices[operand](at / SIZE, at % SIZE),
        };
        let values = Vec::from_iter((0..SIZE * SIZE).map(element));
        Tensor::from_slice(&values, &[SIZE; 2], &Queue::cpu())?.cast(dtype)
    };
    let view = |tensor: Tensor, operand: usize| {
        if is_column_major[operand] { tensor.transpose(0, 1) } else { Ok(tensor) }
    };
    // The result starts with wrong values, so that a call which writes nothing cannot pass.
    let result = stored(2)?.to(queue)?;
    multiply(&[
        view(result.clone(), 0)?,
        view(stored(1)?.to(queue)?, 1)?,
        view(stored(2)?.to(queue)?, 2)?,
    ])?;
    let (actual, expected) = (result.to(&Queue::cpu())?, stored(0)?);
    Ok(*actual.buffer().read()? == *expected.buffer().read()?)
}
