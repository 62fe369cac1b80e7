//! Sorting, and the first `k` of a sort.

use std::cmp::Ordering;

use anyhow::{Context, Result};
use core_tensor::{DType, Order, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, random_shape};
use super::naive;
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("sorting":
    sorts_of_random_views,
    a_long_line_with_many_ties,
    special_values,
    scalars_empty_tensors_and_misfits,
);

fn compare(a: Value, b: Value) -> Ordering {
    match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(&b),
        _ => {
            let (a, b) = (a.float(), b.float());
            a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan()))
        }
    }
}

/// The first `k` indices of the standard library's stable sort.
fn naive_top(line: &[Value], k: usize, order: Order) -> Vec<usize> {
    let mut indices = Vec::from_iter(0..line.len());
    indices.sort_by(|&a, &b| match order {
        Order::Ascending => compare(line[a], line[b]),
        Order::Descending => compare(line[b], line[a]),
    });
    indices.truncate(k);
    indices
}

fn sorts_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in DType::ALL.repeat(4).into_iter().filter(|dtype| !dtype.is_complex()) {
        let shape = random_shape(random);
        let longest = (0..shape.len()).max_by_key(|&axis| shape[axis]).context("no axis")?;
        let axis = if random.bool() { longest } else { random.usize(..shape.len()) };
        let (size, order) = (shape[axis], [Order::Ascending, Order::Descending][random.usize(..2)]);
        let array = Array::any(random, &shape, dtype);
        let tensor = array.scatter(random, queue)?;
        let expected = |k: usize| {
            let values = naive::along(&array, axis, dtype, |line| {
                naive_top(line, k, order).into_iter().map(|at| line[at]).collect()
            });
            let indices = naive::along(&array, axis, DType::I64, |line| {
                naive_top(line, k, order).into_iter().map(|at| Value::Integer(at as i64)).collect()
            });
            (values, indices)
        };
        let mut check = || {
            let (k, axis) = (1 + (random.usize(..size) >> random.u8(..6)), axis as isize);
            for (k, actual) in
                [(size, tensor.sort(axis, order)?), (k, tensor.top_k(k, axis, order)?)]
            {
                let (values, indices) = expected(k);
                indices.expect(&actual.1, Tolerance::EXACT)?;
                values.expect(&actual.0, Tolerance::EXACT)?;
            }
            expected(size).1.expect_of(
                (random, queue),
                Tolerance::EXACT,
                || tensor.argsort(axis, order),
                |destination| tensor.argsort_into(axis, order, destination),
            )
        };
        check()
            .with_context(|| format!("{order:?}, axis {axis}, {dtype} {:?}", tensor.layout()))?;
    }
    Ok(())
}

/// The CPU shares one such line among its threads, and a GPU needs many passes.
fn a_long_line_with_many_ties(fixture: &Fixture) -> Result<()> {
    let (mut random, size) = (Rng::with_seed(2), 70_001);
    // The values drift upwards, so new ones keep displacing the greatest so far.
    let value = |at: &[usize]| Value::Integer(at[0] as i64 / 100 + random.i64(-900..0));
    let array = Array::from_fn(&[size], DType::F32, value);
    let tensor = array.upload(&fixture.queue)?;
    let sorted = naive_top(&array.values, size, Order::Descending);
    for k in [1, 70, 5000, size] {
        let indices = tensor.top_k(k, 0, Order::Descending)?.1.to_vec::<i64>()?;
        expect_equal(&Vec::from_iter(indices.iter().map(|&at| at as usize)), &sorted[..k])?;
    }
    Ok(())
}

fn special_values(fixture: &Fixture) -> Result<()> {
    let (tiny, infinity) = (f32::from_bits(1), f32::INFINITY);
    let values = [f32::NAN, 0.0, tiny, -f32::NAN, -0.0, infinity, -tiny, -infinity, 0.0];
    let tensor = Tensor::from_slice(&values, &[values.len()], &fixture.queue)?;
    let indices = |order| tensor.argsort(0, order)?.to_vec::<i64>();
    expect_equal(&indices(Order::Ascending)?, &[7, 6, 1, 4, 8, 2, 5, 0, 3])?;
    expect_equal(&indices(Order::Descending)?, &[0, 3, 5, 2, 1, 4, 8, 6, 7])
}

fn scalars_empty_tensors_and_misfits(fixture: &Fixture) -> Result<()> {
    let full = |shape: &[usize], dtype| Tensor::full(shape, 7, dtype, &fixture.queue);
    let (value, index) = full(&[], DType::I64)?.top_k(1, -1, Order::Ascending)?;
    expect_equal(&[value.shape(), index.shape()], &[&[], &[]])?;
    expect_equal(&[value.to_vec::<i64>()?, index.to_vec()?].concat(), &[7, 0])?;
    expect_equal(full(&[2, 0], DType::F32)?.sort(1, Order::Ascending)?.0.shape(), &[2, 0])?;
    let matrix = full(&[2, 3], DType::F32)?;
    expect_equal(matrix.top_k(0, 1, Order::Descending)?.0.shape(), &[2, 0])?;
    expect_error(matrix.top_k(4, 1, Order::Descending), "has fewer than 4 elements")?;
    expect_error(matrix.argsort(2, Order::Ascending), "axis 2 is out of range")?;
    expect_error(full(&[2], DType::ComplexF32)?.sort(0, Order::Ascending), "it takes real numbers")
}
