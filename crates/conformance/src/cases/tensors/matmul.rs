//! Matrix multiplication. Most operands are chosen so that every sum is exact.

use anyhow::{Context, Result, ensure};
use core_tensor::{Conv2d, DType, DimOrder, Graph, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, thinned};
use super::naive;
use super::value::Value;
use crate::cases::{Skip, expect_equal};
use crate::guarded::Fixture;
use crate::variants::with_each_variant;

cases!("products" with each variant:
    matmul_of_random_views,
    matmul_of_vectors_and_nothing,
    long_sums_of_noise,
    matmul_and_conv2d_that_fill_a_gpu,
    a_recorded_matmul,
    matmul_of_aligned_halves,
);

pub(super) const FLOATS: [DType; 6] =
    [DType::F32, DType::F16, DType::F32, DType::BF16, DType::F32, DType::F64];

fn matmul_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in computable(fixture.device(), &FLOATS).repeat(4) {
        let mut sizes = [random.usize(1..4), random.usize(1..80), random.usize(60..150)];
        random.shuffle(&mut sizes);
        sizes[random.usize(..3)] += random.usize(..2) * 30;
        let batch: Vec<usize> = (0..random.usize(..3)).map(|_| random.usize(1..4)).collect();
        let mut batches = [batch.clone(), thinned(random, &batch)];
        random.shuffle(&mut batches);
        let [left, right] = [0, 1].map(|side| {
            Array::small(random, &[&batches[side], &sizes[side..side + 2]].concat(), dtype)
        });
        let (ours, theirs) = (left.scatter(random, queue)?, right.scatter(random, queue)?);
        let outcome = naive::matmul(&batch, &left, &right).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || ours.matmul(&theirs),
            |destination| ours.matmul_into(&theirs, destination),
        );
        outcome.with_context(|| format!("{:?} times {:?}", ours.layout(), theirs.layout()))?;
    }
    Ok(())
}

fn matmul_of_vectors_and_nothing(fixture: &Fixture) -> Result<()> {
    let matrix = Tensor::from_slice(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3], &fixture.queue)?;
    let (row, column) = (matrix.select(0, 0)?, matrix.select(1, 0)?);
    expect_equal(&matrix.matmul(&row)?.to_vec()?, &[14.0_f32, 32.0])?;
    expect_equal(&column.matmul(&matrix)?.to_vec()?, &[17.0_f32, 22.0, 27.0])?;
    expect_equal(row.matmul(&row)?.shape(), &[])?;
    let empty = Tensor::zeros(&[2, 1, 1, 0], DType::F32, &fixture.queue)?;
    expect_equal(&empty.matmul(&empty.transpose(2, 3)?)?.to_vec()?, &[0.0_f32; 2])?;
    expect_equal(empty.transpose(2, 3)?.matmul(&empty)?.shape(), &[2, 1, 0, 0])
}

/// Dense operands of these sizes go to the vendor's BLAS, where there is one. Our own kernels split
/// the K axis for them, and treat a single row or column as a reduction.
fn long_sums_of_noise(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(6), &fixture.queue);
    let shapes = [[1, 24, 2100, 22], [2, 1, 9000, 60], [3, 70, 1028, 5], [1, 130, 8200, 1]];
    let dtypes = computable(fixture.device(), &FLOATS);
    for (&dtype, [batch, rows, depth, columns]) in dtypes.iter().zip(shapes.into_iter().cycle()) {
        let [left, right] = [[batch, rows, depth], [batch, depth, columns]]
            .map(|shape| Array::from_fn(&shape, dtype, |_| Value::Float(2.0 * random.f64() - 1.0)));
        let expected = naive::matmul(&[batch], &left, &right);
        // Each addition rounds a sum of about sqrt(depth) / 3 by up to half an epsilon, and these errors
        // add as a random walk, to about depth / 15 epsilons. Inputs rounded to TensorFloat-32 would
        // give 800 times the root of the depth.
        let tolerance = Tolerance { relative: 1.0, absolute: depth as f64 / 2.0 };
        let columns_first = DimOrder::new(&[0, 2, 1])?;
        let forms = |array: &Array, random: &mut Rng| -> Result<[Tensor; 3]> {
            let dense = array.upload(queue)?;
            Ok([dense.to_dim_order(&columns_first, None)?, dense, array.scatter(random, queue)?])
        };
        let (lefts, rights) = (forms(&left, random)?, forms(&right, random)?);
        for (ours, theirs) in
            [(0, 0), (0, 1), (1, 0), (1, 1), (2, 2)].map(|(a, b)| (&lefts[a], &rights[b]))
        {
            let seed = random.u64(..);
            let outcome = with_each_variant(fixture.device(), || {
                expected.expect_of(
                    (&mut Rng::with_seed(seed), queue),
                    tolerance,
                    || ours.matmul(theirs),
                    |destination| ours.matmul_into(theirs, destination),
                )
            });
            outcome.with_context(|| format!("{:?} times {:?}", ours.layout(), theirs.layout()))?;
        }
    }
    Ok(())
}

/// Only problems of this size get the larger tiles. They are too large for the naive loops, so the
/// CPU device gives the expected results.
fn matmul_and_conv2d_that_fill_a_gpu(fixture: &Fixture) -> Result<()> {
    ensure!(!fixture.device().is_cpu(), Skip("the CPU gives the expected results"));
    let (random, queue, cpu) = (&mut Rng::with_seed(8), &fixture.queue, &Queue::cpu());
    let batch = if fixture.device().info().class().is_gpu() { 256 } else { 8 };
    let mut check =
        |shapes: [&[usize]; 3],
         dtype,
         operation: &dyn Fn(&[Tensor]) -> core_tensor::Result<Tensor>| {
            let arrays = shapes.map(|shape| Array::small(random, shape, dtype));
            let [ours, theirs] = [queue, cpu].map(|queue| -> Result<Vec<f32>> {
                let tensors =
                    arrays.iter().map(|array| array.upload(queue)).collect::<Result<Vec<_>>>()?;
                Ok(operation(&tensors)?.to(cpu)?.cast(DType::F32)?.to_vec()?)
            });
            expect_equal(&ours?, &theirs?).with_context(|| format!("{dtype} {shapes:?}"))
        };
    let last = DimOrder::channels_last(4)?;
    for (rows, columns, dtype) in
        [(124, 120, DType::F32), (63, 127, DType::F16), (125, 60, DType::F32)]
    {
        // No BLAS accepts a negative stride, so this runs our own kernel.
        let reversed = |all: &[Tensor]| all[0].flip(-1)?.matmul(&all[1]);
        check([&[batch, rows, 19], &[batch, 19, columns], &[]], dtype, &reversed)?;
    }
    for (rows, columns) in [(124, 120), (63, 128), (125, 56)] {
        // No BLAS accepts a negative batch stride, so this runs our own kernel.
        let reversed = |all: &[Tensor]| all[0].flip(0)?.matmul(&all[1]);
        check([&[batch, rows, 40], &[batch, 40, columns], &[]], DType::F16, &reversed)?;
    }
    for (channels, outputs, order, dtype) in [
        (3, 124, None, DType::F32),
        (3, 60, Some(&last), DType::F32),
        (8, 124, Some(&last), DType::F16),
        (8, 60, None, DType::F16),
    ] {
        let convolve = |all: &[Tensor]| {
            let images =
                order.map_or(Ok(all[0].clone()), |order| all[0].to_dim_order(order, None))?;
            images.conv2d(&all[1], Some(&all[2]), Conv2d::new().padding([1, 0]))
        };
        check(
            [&[batch, channels, 14, 10], &[outputs, channels, 3, 2], &[outputs]],
            dtype,
            &convolve,
        )?;
    }
    Ok(())
}

/// A vendor's BLAS and a split-K kernel both need scratch memory, which a graph moves to its arena.
fn a_recorded_matmul(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(9), &fixture.queue);
    let [first, second, weights] =
        [[20, 2700], [20, 2700], [2700, 20]].map(|shape| Array::small(random, &shape, DType::F32));
    let uploaded = weights.upload(queue)?;
    let mut graph =
        Graph::record(&[first.upload(queue)?], |inputs| Ok(vec![inputs[0].matmul(&uploaded)?]))?;
    let outputs = graph.run(&[second.upload(queue)?])?;
    naive::matmul(&[], &second, &weights).expect(&outputs[0], Tolerance::EXACT)
}

/// Matrix units take 16-bit floats in aligned runs of eight. These matrices are too small to be
/// sent to a BLAS.
fn matmul_of_aligned_halves(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(11), &fixture.queue);
    let orders = [DimOrder::new(&[0, 1, 2])?, DimOrder::new(&[0, 2, 1])?];
    let shapes = [[2, 72, 40, 136], [1, 16, 1048, 24], [3, 67, 48, 8], [1, 8, 72, 131]];
    for (number, [batch, rows, depth, columns]) in shapes.repeat(3).into_iter().enumerate() {
        let dtype = if number % 5 == 4 { DType::BF16 } else { DType::F16 };
        let [left, right] = [[batch, rows, depth], [batch, depth, columns]]
            .map(|shape| Array::small(random, &shape, dtype));
        let (ours, theirs) = (
            left.upload(queue)?.to_dim_order(&orders[number / 2 % 2], None)?,
            right.upload(queue)?.to_dim_order(&orders[(number + number / 4) % 2], None)?,
        );
        let outcome = naive::matmul(&[batch], &left, &right).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || ours.matmul(&theirs),
            |destination| ours.matmul_into(&theirs, destination),
        );
        outcome.with_context(|| format!("{:?} times {:?}", ours.layout(), theirs.layout()))?;
    }
    Ok(())
}
