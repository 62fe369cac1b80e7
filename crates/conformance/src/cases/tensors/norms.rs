//! Layer, RMS and group norms, and the logarithm of softmax.

use anyhow::{Context, Result};
use core_tensor::{DType, DimOrder, Tensor};
use fastrand::Rng;

use super::array::{Array, FLOATS, Tolerance, computable, random_shape};
use super::naive;
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("norms" with each variant:
    layer_and_rms_norms_of_random_views,
    contiguous_rows_of_every_length,
    group_norms_in_any_order,
    rows_beyond_the_registers,
    a_large_mean_costs_no_accuracy,
    nan_stays_in_its_row,
    log_softmax_of_random_views,
    empty_inputs,
    bad_operands,
);

const EPSILON: f64 = 1e-3;
/// A result is the sum of a bias and a product, each of magnitude up to a few.
const TOLERANCE: Tolerance = Tolerance { relative: 16.0, absolute: 16.0 };

/// A weight and a bias.
type Affine<T> = [Option<T>; 2];

/// The norm of each run of `len` values. `parameter` gives the place of a value's weight and bias.
fn reference(
    input: &Array,
    (len, is_centred): (usize, bool),
    [weight, bias]: Affine<&Array>,
    parameter: impl Fn(usize) -> usize,
) -> Array {
    let mut values = Vec::new();
    for row in input.values.chunks(len) {
        let row = Vec::from_iter(row.iter().map(|x| x.float()));
        let mean = if is_centred { pairwise_sum(&row) / len as f64 } else { 0.0 };
        let squares = Vec::from_iter(row.iter().map(|x| (x - mean).powi(2)));
        let deviation = (pairwise_sum(&squares) / len as f64 + EPSILON).sqrt();
        for x in row {
            let of = |array: &Array| array.values[parameter(values.len())].float();
            let y = (x - mean) / deviation * weight.map_or(1.0, of) + bias.map_or(0.0, of);
            values.push(Value::Float(y).cast(input.dtype));
        }
    }
    Array { values, ..input.clone() }
}

/// A running sum would be less accurate than the results in `f64` that it is compared with.
fn pairwise_sum(values: &[f64]) -> f64 {
    match values.split_at(values.len() / 2) {
        ([], rest) => rest.iter().sum(),
        (first, second) => pairwise_sum(first) + pairwise_sum(second),
    }
}

/// A weight and a bias, each of which is often absent, and their tensors.
fn parameters(
    (random, fixture): (&mut Rng, &Fixture),
    shape: &[usize],
    dtype: DType,
) -> Result<(Affine<Array>, Affine<Tensor>)> {
    let arrays = [(); 2].map(|()| (random.u8(..4) > 0).then(|| Array::noise(random, shape, dtype)));
    let [weight, bias] = (arrays.each_ref())
        .map(|array| array.as_ref().map(|array| array.scatter(random, &fixture.queue)).transpose());
    Ok((arrays, [weight?, bias?]))
}

fn check_last_axes(
    (random, fixture): (&mut Rng, &Fixture),
    (input, tensor): (&Array, &Tensor),
    count: usize,
) -> Result<()> {
    let shape = &input.shape[input.shape.len() - count..];
    let (arrays, [weight, bias]) = parameters((random, fixture), shape, input.dtype)?;
    let (len, weight, bias) = (shape.iter().product(), weight.as_ref(), bias.as_ref());
    let context =
        |name| format!("{name} over {count} axes of {} {:?}", input.dtype, tensor.layout());
    reference(input, (len, true), arrays.each_ref().map(Option::as_ref), |at| at % len)
        .expect_of(
            (random, &fixture.queue),
            TOLERANCE,
            || tensor.layer_norm(count, weight, bias, EPSILON),
            |destination| tensor.layer_norm_into(count, weight, bias, EPSILON, destination),
        )
        .with_context(|| context("layer_norm"))?;
    reference(input, (len, false), [arrays[0].as_ref(), None], |at| at % len)
        .expect_of(
            (random, &fixture.queue),
            TOLERANCE,
            || tensor.rms_norm(count, weight, EPSILON),
            |destination| tensor.rms_norm_into(count, weight, EPSILON, destination),
        )
        .with_context(|| context("rms_norm"))
}

fn layer_and_rms_norms_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for dtype in computable(fixture.device(), &FLOATS).repeat(4) {
        let shape = random_shape(random);
        let input = Array::noise(random, &shape, dtype);
        let tensor = input.scatter(random, &fixture.queue)?;
        let count = if random.bool() { 1 } else { random.usize(1..=shape.len()) };
        check_last_axes((random, fixture), (&input, &tensor), count)?;
    }
    Ok(())
}

/// The lengths lie on both sides of a vector, of a block of a sum, and of a GPU's registers.
fn contiguous_rows_of_every_length(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    let lengths = [1, 3, 16, 17, 384, 1027, 8192, 8196];
    for (length, dtype) in lengths.into_iter().zip([DType::F32, DType::F16].repeat(4)) {
        let input = Array::noise(random, &[2 + 5000 / length, length], dtype);
        check_last_axes((random, fixture), (&input, &input.upload(&fixture.queue)?), 1)?;
    }
    Ok(())
}

fn group_norms_in_any_order(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(3);
    let shapes: [(&[usize], usize); 5] = [
        (&[2, 12, 5, 7], 3),
        (&[2, 6, 9, 4], 6),
        (&[1, 40, 37], 1),
        (&[3, 8], 2),
        (&[2, 4, 2, 3, 5], 2),
    ];
    let dtypes = computable(fixture.device(), &FLOATS).into_iter().cycle();
    for ((shape, groups), dtype) in shapes.repeat(2).into_iter().zip(dtypes) {
        let input = Array::noise(random, shape, dtype);
        let (arrays, [weight, bias]) = parameters((random, fixture), &shape[1..2], dtype)?;
        let (plane, weight, bias): (usize, _, _) =
            (shape[2..].iter().product(), weight.as_ref(), bias.as_ref());
        let arrays = arrays.each_ref().map(Option::as_ref);
        let expected = reference(&input, (shape[1] / groups * plane, true), arrays, |at| {
            at / plane % shape[1]
        });
        let planar = input.upload(&fixture.queue)?;
        let order =
            DimOrder::new(&Vec::from_iter([0].into_iter().chain(2..shape.len()).chain([1])))?;
        for tensor in
            [planar.to_dim_order(&order, None)?, input.scatter(random, &fixture.queue)?, planar]
        {
            let outcome = expected.expect_of(
                (random, &fixture.queue),
                TOLERANCE,
                || tensor.group_norm(groups, weight, bias, EPSILON),
                |destination| tensor.group_norm_into(groups, weight, bias, EPSILON, destination),
            );
            outcome.with_context(|| format!("{groups} groups of {dtype} {:?}", tensor.layout()))?;
        }
    }
    Ok(())
}

/// A GPU reads such rows in several chunks, of which the last is partial.
fn rows_beyond_the_registers(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(7), &fixture.queue);
    for (length, dtype) in [(20_000, DType::F32), (9001, DType::F32), (8200, DType::BF16)] {
        let mut input = Array::noise(random, &[4, length], dtype);
        input.values[2 * length - 1] = Value::Float(f64::NAN);
        input.values[2 * length..3 * length - 5].fill(Value::Float(f64::NEG_INFINITY));
        let tensor = input.upload(queue)?;
        check_last_axes((random, fixture), (&input, &tensor), 1)?;
        let weights = naive::softmax(&Array { dtype: DType::F64, ..input.clone() }, &[1]);
        let of_weights = |function: fn(f64) -> f64| {
            Array::from_fn(&input.shape, dtype, |at| Value::Float(function(weights.at(at).float())))
        };
        of_weights(|weight| weight).expect(&tensor.softmax(1)?, Tolerance::relative(16.0))?;
        of_weights(f64::ln).expect(&tensor.log_softmax(1)?, TOLERANCE)?;
    }
    let input = Array::noise(random, &[1, 6, 61, 60], DType::F32);
    let arrays = [(); 2].map(|()| Array::noise(random, &[6], DType::F32));
    let (weight, bias) = (arrays[0].upload(queue)?, arrays[1].scatter(random, queue)?);
    let actual = input.upload(queue)?.group_norm(2, Some(&weight), Some(&bias), EPSILON)?;
    reference(&input, (3 * 61 * 60, true), arrays.each_ref().map(Some), |at| at / (61 * 60))
        .expect(&actual, TOLERANCE)
}

/// A variance that is the mean square less the squared mean would have no right digit here.
fn a_large_mean_costs_no_accuracy(fixture: &Fixture) -> Result<()> {
    let (random, mean) = (&mut Rng::with_seed(4), 1e4);
    // Reductions and maps, which serve the longer rows, round the mean to `f32` once or twice.
    let rounded_mean = Tolerance { absolute: 4.0 * mean, ..TOLERANCE };
    for (shape, tolerance) in
        [([3, 777], TOLERANCE), ([2, 30_000], rounded_mean), ([1, 600_000], rounded_mean)]
    {
        let input = Array::from_fn(&shape, DType::F32, |_| Value::Float(mean + 4.0 * random.f64()));
        let actual = input.upload(&fixture.queue)?.layer_norm(1, None, None, EPSILON)?;
        reference(&input, (shape[1], true), [None; 2], |_| 0).expect(&actual, tolerance)?;
    }
    Ok(())
}

fn nan_stays_in_its_row(fixture: &Fixture) -> Result<()> {
    let mut input = Array::noise(&mut Rng::with_seed(5), &[4, 21], DType::F32);
    (input.values[20], input.values[45]) = (Value::Float(f64::NAN), Value::Float(f64::INFINITY));
    let tensor = input.upload(&fixture.queue)?;
    check_last_axes((&mut Rng::with_seed(5), fixture), (&input, &tensor), 1)?;
    for result in [tensor.softmax(1)?, tensor.log_softmax(1)?] {
        expect_equal(&result.is_nan()?.sum(1)?.to_vec()?, &[21_i64, 0, 21, 0])?;
    }
    Ok(())
}

fn log_softmax_of_random_views(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(6);
    for dtype in computable(fixture.device(), &FLOATS).repeat(3) {
        let shape = random_shape(random);
        let (input, axis) = (Array::noise(random, &shape, dtype), random.usize(..shape.len()));
        let weights = naive::softmax(&Array { dtype: DType::F64, ..input.clone() }, &[axis]);
        let expected =
            Array::from_fn(&shape, dtype, |at| Value::Float(weights.at(at).float().ln()));
        let tensor = input.scatter(random, &fixture.queue)?;
        let outcome = expected.expect_of(
            (random, &fixture.queue),
            TOLERANCE,
            || tensor.log_softmax(axis as isize),
            |destination| tensor.log_softmax_into(axis as isize, destination),
        );
        outcome.with_context(|| format!("axis {axis} of {dtype} {:?}", tensor.layout()))?;
    }
    let far_apart = Tensor::from_slice(&[1e4, -1e4, f32::NEG_INFINITY], &[3], &fixture.queue)?;
    expect_equal(&far_apart.log_softmax(0)?.to_vec()?, &[0.0, -2e4, f32::NEG_INFINITY])
}

fn empty_inputs(fixture: &Fixture) -> Result<()> {
    for shape in [[0, 4, 3], [2, 0, 3], [2, 4, 0]] {
        let empty = Tensor::zeros(&shape, DType::F32, &fixture.queue)?;
        expect_equal(empty.layer_norm(1, None, None, EPSILON)?.shape(), &shape)?;
        expect_equal(empty.group_norm(2, None, None, EPSILON)?.shape(), &shape)?;
    }
    Ok(())
}

fn bad_operands(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, &fixture.queue);
    let (input, short) = (zeros(&[2, 6], DType::F32)?, zeros(&[1], DType::F32)?);
    expect_error(input.layer_norm(3, None, None, EPSILON), "the last 3 axes of [2, 6]")?;
    expect_error(input.rms_norm(0, None, EPSILON), "the last 0 axes")?;
    expect_error(input.layer_norm(1, None, Some(&short), EPSILON), "the bias must have shape [6]")?;
    expect_error(input.rms_norm(1, Some(&zeros(&[6], DType::F16)?), EPSILON), "f16")?;
    expect_error(input.group_norm(4, None, None, EPSILON), "6 channels do not divide into 4")?;
    expect_error(input.group_norm(0, None, None, EPSILON), "into 0 groups")?;
    expect_error(short.group_norm(1, None, None, EPSILON), "rank 2 or more")?;
    expect_error(zeros(&[2, 6], DType::I32)?.group_norm(2, None, None, EPSILON), "takes floats")?;
    expect_error(input.layer_norm_into(1, None, None, EPSILON, &input), "overlaps")
}
