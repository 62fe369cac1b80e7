//! Sums, extremes and softmax.

use std::cmp::Ordering;

use anyhow::{Context, Result, ensure};
use core_tensor::{Axes, Complex, DType, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, FLOATS, Tolerance, computable, random_shape};
use super::naive;
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("reductions" with each variant:
    sums_and_means_of_random_views,
    products_of_random_views,
    extremes_of_random_views,
    softmax_of_random_views,
    softmax_of_large_values,
    aligned_rows_of_every_length,
    interleaved_channels,
    long_inputs_stay_accurate,
    the_first_of_equal_extremes_in_a_long_input,
    rank_16,
    empty_axes,
    bad_axes,
);

type Allocating = fn(&Tensor, Axes) -> core_tensor::Result<Tensor>;
type Into = fn(&Tensor, Axes, &Tensor) -> core_tensor::Result<()>;

/// An array, as a random view, and the axes to reduce.
struct Trial {
    array: Array,
    tensor: Tensor,
    axes: Vec<usize>,
}

impl Trial {
    fn new(random: &mut Rng, array: Array, queue: &Queue) -> Result<Self> {
        let mut axes: Vec<usize> = (0..array.shape.len()).filter(|_| random.bool()).collect();
        random.shuffle(&mut axes);
        Ok(Self { tensor: array.scatter(random, queue)?, array, axes })
    }

    fn check(
        &self,
        random: &mut Rng,
        (allocating, into): (Allocating, Into),
        mut expected: Array,
        tolerance: Tolerance,
    ) -> Result<()> {
        let Self { array, tensor, .. } = self;
        let from_end = |&axis: &usize| axis as isize - (axis % 2 * array.shape.len()) as isize;
        let mut axes = Axes::from(&self.axes.iter().map(from_end).collect::<Vec<_>>()[..]);
        if expected.shape == array.shape || random.bool() {
            axes = axes.keep_dims();
        } else {
            let kept = (0..array.shape.len()).filter(|axis| !self.axes.contains(axis));
            expected.shape = kept.map(|axis| array.shape[axis]).collect();
        }
        let outcome = expected.expect_of(
            (random, tensor.queue()),
            tolerance,
            || allocating(tensor, axes.clone()),
            |destination| into(tensor, axes.clone(), destination),
        );
        outcome.with_context(|| format!("{axes:?} of {} {:?}", array.dtype, tensor.layout()))
    }

    fn check_sum(&self, random: &mut Rng) -> Result<()> {
        let is_exact = !self.array.dtype.real().is_float();
        let dtype = if is_exact { DType::I64 } else { self.array.dtype };
        let sums = naive::reduce(&self.array, &self.axes, dtype, |values| match is_exact {
            true => Value::Integer(values.iter().map(|x| x.integer()).fold(0, i64::wrapping_add)),
            false => Value::Complex(values.iter().map(|x| x.complex()).sum()),
        });
        self.check(random, (Tensor::sum, Tensor::sum_into), sums, Tolerance::EXACT).context("sum")
    }
}

fn sums_and_means_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for dtype in computable(fixture.device(), DType::ALL).repeat(3) {
        let (shape, is_inexact) = (random_shape(random), dtype.real().is_float());
        let array = if is_inexact { Array::small } else { Array::any }(random, &shape, dtype);
        let trial = Trial::new(random, array, &fixture.queue)?;
        trial.check_sum(random)?;
        if is_inexact {
            let means = naive::reduce(&trial.array, &trial.axes, dtype, |values| {
                Value::Complex(
                    values.iter().map(|x| x.complex()).sum::<Complex<f64>>() / values.len() as f64,
                )
            });
            let forms: (Allocating, Into) = (Tensor::mean, Tensor::mean_into);
            trial.check(random, forms, means, Tolerance::relative(4.0)).context("mean")?;
        }
    }
    Ok(())
}

/// The factors are units, with a few twos and halves, so that products are exact in any order. Odd
/// integers never wrap to zero.
fn products_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(7);
    for dtype in computable(fixture.device(), DType::ALL).repeat(3) {
        let (shape, is_inexact) = (random_shape(random), dtype.real().is_float());
        let count = shape.iter().product::<usize>();
        let array = Array::from_fn(&shape, dtype, |_| {
            let is_rare = random.usize(..count) < 4;
            let unit =
                Complex::<f64>::I.powi(random.i32(0..4) * (2 - i32::from(dtype.is_complex())));
            match dtype {
                DType::Bool => Value::Integer((!is_rare).into()),
                _ if !is_inexact => Value::Integer(random.i64(..) | 1),
                _ if is_rare => Value::Complex(unit * [0.5, 2.0][random.usize(..2)]),
                _ => Value::Complex(unit),
            }
        });
        let trial = Trial::new(random, array, &fixture.queue)?;
        let dtype = if is_inexact { dtype } else { DType::I64 };
        let products = naive::reduce(&trial.array, &trial.axes, dtype, |all| match is_inexact {
            true => Value::Complex(all.iter().map(|x| x.complex()).product()),
            false => Value::Integer(all.iter().map(|x| x.integer()).fold(1, i64::wrapping_mul)),
        });
        trial.check(random, (Tensor::prod, Tensor::prod_into), products, Tolerance::EXACT)?;
    }
    let threes = Tensor::full(&[100_001], 3, DType::I64, &fixture.queue)?;
    expect_equal(&threes.prod(..)?.to_vec()?, &[3_i64.wrapping_pow(100_001)])
}

/// Where the first NaN is, or else the first value that no other is `beyond`.
fn first_extreme(values: &[Value], beyond: Ordering) -> usize {
    let order = |a: Value, b: Value| match (a, b) {
        (Value::Integer(a), Value::Integer(b)) => Some(a.cmp(&b)),
        _ => a.float().partial_cmp(&b.float()),
    };
    let better =
        |best: usize, at| if order(values[at], values[best]) == Some(beyond) { at } else { best };
    let first_nan = values.iter().position(|value| value.float().is_nan());
    first_nan.unwrap_or_else(|| (0..values.len()).fold(0, better))
}

fn extremes_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    let kinds: [(Ordering, [(Allocating, Into); 2]); 2] = [
        (Ordering::Less, [(Tensor::min, Tensor::min_into), (Tensor::argmin, Tensor::argmin_into)]),
        (
            Ordering::Greater,
            [(Tensor::max, Tensor::max_into), (Tensor::argmax, Tensor::argmax_into)],
        ),
    ];
    let dtypes = computable(fixture.device(), DType::ALL).into_iter().filter(|d| !d.is_complex());
    for (dtype, (beyond, [value, index])) in dtypes.flat_map(|d| kinds.map(|kind| (d, kind))) {
        for make in [Array::small, Array::any] {
            let shape = random_shape(random);
            let array = make(random, &shape, dtype);
            let trial = Trial::new(random, array, &fixture.queue)?;
            let (array, axes) = (&trial.array, &trial.axes);
            let values = naive::reduce(array, axes, dtype, |all| all[first_extreme(all, beyond)]);
            trial.check(random, value, values, Tolerance::EXACT).context("the extreme")?;
            let indices = naive::reduce(array, axes, DType::I64, |all| {
                Value::Integer(first_extreme(all, beyond) as i64)
            });
            trial.check(random, index, indices, Tolerance::EXACT).context("its index")?;
        }
    }
    Ok(())
}

fn softmax_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(3);
    for dtype in computable(fixture.device(), &FLOATS).repeat(4) {
        let shape = random_shape(random);
        let array = Array::small(random, &shape, dtype);
        let trial = Trial::new(random, array, &fixture.queue)?;
        let expected = naive::softmax(&trial.array, &trial.axes);
        trial.check(
            random,
            (Tensor::softmax, Tensor::softmax_into),
            expected,
            Tolerance::relative(16.0),
        )?;
    }
    Ok(())
}

/// A GPU reads such rows four elements at a time, and softmax holds those up to 8192 in registers.
fn aligned_rows_of_every_length(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(6);
    for (length, dtype) in
        [4, 256, 260, 2048, 8192, 8196].into_iter().zip([DType::F32, DType::F16].repeat(3))
    {
        let array = Array::small(random, &[3, length], dtype);
        let trial = Trial { tensor: array.upload(&fixture.queue)?, array, axes: vec![1] };
        trial.check_sum(random)?;
        let indices = naive::reduce(&trial.array, &[1], DType::I64, |all| {
            Value::Integer(first_extreme(all, Ordering::Greater) as i64)
        });
        indices.expect(&trial.tensor.argmax(Axes::from(1).keep_dims())?, Tolerance::EXACT)?;
        let expected = naive::softmax(&trial.array, &[1]);
        expected.expect(&trial.tensor.softmax(1)?, Tolerance::relative(16.0))?;
    }
    Ok(())
}

/// The CPU reads several pixels of such images at a time.
fn interleaved_channels(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(7);
    for channels in [3, 24, 256] {
        let array = Array::small(random, &[2, 13, 15, channels], DType::F32);
        let trial = Trial { tensor: array.upload(&fixture.queue)?, array, axes: vec![1, 2] };
        trial.check_sum(random)?;
        let expected = naive::softmax(&trial.array, &trial.axes);
        expected.expect(&trial.tensor.softmax([1, 2])?, Tolerance::relative(16.0))?;
    }
    Ok(())
}

fn softmax_of_large_values(fixture: &Fixture) -> Result<()> {
    let values = [1e30, 1e30, -1e30, f32::NEG_INFINITY, -1e30, -1e30];
    let rows = Tensor::from_slice(&values, &[2, 3], &fixture.queue)?;
    expect_equal(&rows.softmax(-1)?.to_vec()?, &[0.5_f32, 0.5, 0.0, 0.0, 0.5, 0.5])
}

/// A running sum in `f32` would be wrong here by a percent or more.
fn long_inputs_stay_accurate(fixture: &Fixture) -> Result<()> {
    let (mut random, rows) = (Rng::with_seed(4), 3_000_001);
    let values: Vec<f32> = (0..2 * rows).map(|_| 0.1 + random.f32() / 1000.0).collect();
    let total = |start, step| values[start..].iter().step_by(step).map(|&x| f64::from(x)).sum();
    let tensor = Tensor::from_slice(&values, &[rows, 2], &fixture.queue)?;
    let tolerance = Tolerance::relative(8.0);
    Array::from_fn(&[], DType::F32, |_| Value::Float(total(0, 1)))
        .expect(&tensor.sum(..)?, tolerance)?;
    let means = Array::from_fn(&[2], DType::F32, |at| Value::Float(total(at[0], 2) / rows as f64));
    means.expect(&tensor.mean(0)?, tolerance)?;
    // This is the longest input that a GPU may sum in one launch.
    let first_values = Tensor::from_slice(&values[..1 << 18], &[1 << 18], &fixture.queue)?;
    let sum = values[..1 << 18].iter().map(|&x| f64::from(x)).sum();
    Array::from_fn(&[], DType::F32, |_| Value::Float(sum))
        .expect(&first_values.sum(..)?, tolerance)?;
    let ones = Tensor::full(&[100_000], 1, DType::F16, &fixture.queue)?;
    expect_equal(&ones.mean(..)?.to_vec()?, &[half::f16::ONE])
}

fn the_first_of_equal_extremes_in_a_long_input(fixture: &Fixture) -> Result<()> {
    let mut values = vec![0.0_f32; 600_000];
    (values[300_001], values[300_513], values[599_999]) = (1.0, 1.0, 1.0);
    let tensor = Tensor::from_slice(&values, &[values.len()], &fixture.queue)?;
    expect_equal(&tensor.argmax(..)?.to_vec()?, &[300_001_i64])?;
    let middle = Tensor::from_slice(&values[200_000..400_000], &[200_000], &fixture.queue)?;
    expect_equal(&middle.argmax(..)?.to_vec()?, &[100_001_i64])?;
    expect_equal(&tensor.flip(0)?.argmin(..)?.to_vec()?, &[1_i64])?;
    expect_equal(&tensor.reshape(&[1000, 600])?.transpose(0, 1)?.argmax(..)?.to_vec()?, &[1500_i64])
}

fn rank_16(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(5);
    let array = Array::small(random, &[2; 16], DType::I8);
    let tensor = array.upload(&fixture.queue)?;
    Trial { array, tensor, axes: (0..16).step_by(2).collect() }.check_sum(random)
}

fn empty_axes(fixture: &Fixture) -> Result<()> {
    let empty = Tensor::zeros(&[2, 1, 1, 0], DType::F32, &fixture.queue)?;
    expect_equal(&empty.sum(-1)?.to_vec()?, &[0.0_f32; 2])?;
    expect_equal(&empty.prod(-1)?.to_vec()?, &[1.0_f32; 2])?;
    ensure!(empty.mean(..)?.to_vec::<f32>()?[0].is_nan(), "the mean of nothing is a number");
    expect_equal(empty.max(0)?.shape(), &[1, 1, 0])?;
    expect_equal(empty.softmax(-1)?.shape(), &[2, 1, 1, 0])?;
    expect_error(empty.max(..), "axis 3 of shape [2, 1, 1, 0] has no elements to choose from")?;
    expect_error(empty.argmin(3), "has no elements to choose from")
}

fn bad_axes(fixture: &Fixture) -> Result<()> {
    let tensor = Tensor::zeros(&[2, 3], DType::U8, &fixture.queue)?;
    expect_error(tensor.sum([1, -1]), "axis 1 is repeated")?;
    expect_error(tensor.max(2), "axis 2")?;
    expect_error(tensor.mean(..), "u8")?;
    expect_error(tensor.max_into(0, &tensor.select(0, 1)?), "overlaps")
}
