//! Trying a fast way to multiply matrices on the user's own device, before it is trusted.
//!
//! These ways rest on libraries, drivers and GPUs that our tests have mostly never met. A library may
//! lack code for a GPU, or be made to round `f32` to TensorFloat-32; matrix units may drop subnormals.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Mutex;

use core_types::internal::{lock, unrecorded};
use core_types::{DType, Device, Error, Queue, Result};

use crate::Tensor;

/// The side of the trial's matrices. A library might not give smaller ones to the matrix units.
pub(super) const SIDE: usize = 128;

struct Verdicts<Way>(Mutex<HashMap<Way, bool>>);

impl<Way> Default for Verdicts<Way> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

#[derive(Default)]
struct Failures(Mutex<Vec<String>>);

/// The fast ways that have failed their trials on `device`, and so are not used.
pub fn failed_trials(device: &Device) -> Vec<String> {
    lock(&device.attachment::<Failures>().0).clone()
}

/// Whether `multiply` gives an exact product. It is called once for each device and `way`, with a
/// result and two operands, each of which is column-major or else row-major.
pub(super) fn is_passed<Way: Copy + Debug + Eq + Hash + Send + 'static>(
    device: &Device,
    way: Way,
    dtype: DType,
    is_column_major: [bool; 3],
    multiply: impl FnOnce(&[Tensor; 3]) -> Result<()>,
) -> Result<bool> {
    let verdicts = device.attachment::<Verdicts<Way>>();
    if let Some(&verdict) = lock(&verdicts.0).get(&way) {
        return Ok(verdict);
    }
    let outcome =
        unrecorded(|| keeps_every_bit(&device.queue()?, dtype, is_column_major, multiply));
    tracing::debug!(%device, ?way, ?outcome, "tried a way to multiply matrices");
    let verdict = match outcome {
        Err(Error::Driver { .. } | Error::Compile { .. }) => false,
        outcome => outcome?,
    };
    if lock(&verdicts.0).insert(way, verdict).is_none() && !verdict {
        lock(&device.attachment::<Failures>().0).push(format!("{way:?}"));
    }
    Ok(verdict)
}

/// Multiplies numbers that use all of their bits by a matrix that only moves their columns.
fn keeps_every_bit(
    queue: &Queue,
    dtype: DType,
    is_column_major: [bool; 3],
    multiply: impl FnOnce(&[Tensor; 3]) -> Result<()>,
) -> Result<bool> {
    // The odd rows are subnormal in `f16`.
    let number = |row: usize, column: usize| {
        ((row * SIDE + column + 2) as f64).sqrt() / f64::from(1 << (row % 2 * 22))
    };
    let source_of = |column: usize| (5 * column + 1) % SIDE;
    let matrices: [&dyn Fn(usize, usize) -> f64; 3] =
        [&|row, column| number(row, source_of(column)), &number, &|row, column| {
            f64::from(row == source_of(column))
        }];
    let stored = |side: usize| {
        let element = |at: usize| match is_column_major[side] {
            true => matrices[side](at % SIDE, at / SIDE),
            false => matrices[side](at / SIDE, at % SIDE),
        };
        let values = Vec::from_iter((0..SIDE * SIDE).map(element));
        Tensor::from_slice(&values, &[SIDE; 2], &Queue::cpu())?.cast(dtype)
    };
    let view = |tensor: Tensor, side: usize| {
        if is_column_major[side] { tensor.transpose(0, 1) } else { Ok(tensor) }
    };
    // The result starts as something else than the answer, whatever its memory held.
    let result = stored(2)?.to(queue)?;
    multiply(&[
        view(result.clone(), 0)?,
        view(stored(1)?.to(queue)?, 1)?,
        view(stored(2)?.to(queue)?, 2)?,
    ])?;
    let (product, expected) = (result.to(&Queue::cpu())?, stored(0)?);
    Ok(*product.buffer().read()? == *expected.buffer().read()?)
}
