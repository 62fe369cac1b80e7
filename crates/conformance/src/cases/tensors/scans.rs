//! Cumulative sums.

use anyhow::{Context, Result};
use core_tensor::{DType, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, random_shape};
use super::naive;
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("scans":
    cumulative_sums_of_random_views,
    many_long_lines_in_both_directions,
    a_long_line_stays_accurate,
    infinities_scalars_and_empty_tensors,
);

fn naive_cumsum(array: &Array, axis: usize) -> Array {
    let dtype = if array.dtype.real().is_float() { array.dtype } else { DType::I64 };
    naive::along(array, axis, dtype, |line| {
        let mut total = Value::Integer(0);
        let add = |&value: &Value| {
            total = match value {
                Value::Integer(value) => Value::Integer(value.wrapping_add(total.integer())),
                _ => Value::Complex(total.complex() + value.complex()),
            };
            total
        };
        line.iter().map(add).collect()
    })
}

fn cumulative_sums_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in computable(fixture.device(), DType::ALL).repeat(4) {
        let make = if dtype.real().is_float() { Array::small } else { Array::any };
        let shape = random_shape(random);
        let (axis, array) = (random.usize(..shape.len()), make(random, &shape, dtype));
        let tensor = array.scatter(random, queue)?;
        let outcome = naive_cumsum(&array, axis).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || tensor.cumsum(axis as isize),
            |destination| tensor.cumsum_into(axis as isize, destination),
        );
        outcome.with_context(|| format!("axis {axis} of {dtype} {:?}", tensor.layout()))?;
    }
    Ok(())
}

fn many_long_lines_in_both_directions(fixture: &Fixture) -> Result<()> {
    let array = Array::small(&mut Rng::with_seed(2), &[131, 1030], DType::F32);
    let tensor = array.upload(&fixture.queue)?;
    naive_cumsum(&array, 0).expect(&tensor.cumsum(0)?, Tolerance::EXACT)?;
    naive_cumsum(&array, 1).expect(&tensor.cumsum(-1)?, Tolerance::EXACT)
}

/// A running sum in `f32` would be wrong here by a thousand epsilons. On a GPU, no term passes
/// through more than 32 additions at each of four levels, and each adds at most half an epsilon.
fn a_long_line_stays_accurate(fixture: &Fixture) -> Result<()> {
    let mut random = Rng::with_seed(3);
    let array = Array::from_fn(&[300_001], DType::F32, |_| Value::Float(0.1 + random.f64() / 1e3));
    let sums = array.upload(&fixture.queue)?.cumsum(0)?;
    naive_cumsum(&array, 0).expect(&sums, Tolerance::relative(64.0))
}

fn infinities_scalars_and_empty_tensors(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.queue;
    for dtype in computable(fixture.device(), &[DType::F32, DType::F64]) {
        let array = Array::from_fn(&[100], dtype, |at| match at[0] {
            20 => Value::Float(f64::INFINITY),
            70 => Value::Float(f64::NEG_INFINITY),
            _ => Value::Float(1.0),
        });
        naive_cumsum(&array, 0).expect(&array.upload(queue)?.cumsum(0)?, Tolerance::EXACT)?;
    }
    let scalar = Tensor::full(&[], 7, DType::U8, queue)?;
    expect_equal(scalar.cumsum(-1)?.shape(), &[])?;
    expect_equal(&scalar.cumsum(0)?.to_vec()?, &[7_i64])?;
    expect_equal(Tensor::zeros(&[2, 0], DType::F32, queue)?.cumsum(1)?.shape(), &[2, 0])?;
    expect_error(scalar.cumsum(1), "axis 1 is out of range")
}
