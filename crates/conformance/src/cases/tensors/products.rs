//! Products of matrices, convolution and pooling. Most of their operands make every sum exact.

use anyhow::{Context, Result, ensure};
use core_tensor::{Conv2d, DType, DimOrder, Graph, Pool2d, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, thinned};
use super::naive::{self, Window};
use super::value::Value;
use crate::cases::{Skip, expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("products":
    matmul_of_random_views,
    matmul_of_vectors_and_nothing,
    long_sums_of_noise,
    products_that_fill_a_gpu,
    a_recorded_product,
    products_of_aligned_halves,
    conv2d_of_aligned_halves,
    conv2d_of_random_views,
    conv2d_in_the_fastest_layout,
    pooling_of_random_views,
    small_square_windows,
    means_of_long_windows,
    extreme_windows_give_a_result_or_an_error,
    misfits,
);

const FLOATS: [DType; 6] =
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
/// their depth, and take one row or one column as a reduction.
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
            let outcome = expected.expect_of(
                (random, queue),
                tolerance,
                || ours.matmul(theirs),
                |destination| ours.matmul_into(theirs, destination),
            );
            outcome.with_context(|| format!("{:?} times {:?}", ours.layout(), theirs.layout()))?;
        }
    }
    Ok(())
}

/// Only these get the larger tiles. They are too large for the naive loops, so the CPU is the judge.
fn products_that_fill_a_gpu(fixture: &Fixture) -> Result<()> {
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
        // No BLAS takes a reversed axis.
        let reversed = |all: &[Tensor]| all[0].flip(-1)?.matmul(&all[1]);
        check([&[batch, rows, 19], &[batch, 19, columns], &[]], dtype, &reversed)?;
    }
    for (rows, columns) in [(124, 120), (63, 128), (125, 56)] {
        // No BLAS takes a reversed batch.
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
    expect_no_failed_trial(fixture)
}

/// A vendor's BLAS and a split depth both need scratch memory, which a graph moves to its arena.
fn a_recorded_product(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(9), &fixture.queue);
    let [first, second, weights] =
        [[20, 2700], [20, 2700], [2700, 20]].map(|shape| Array::small(random, &shape, DType::F32));
    let uploaded = weights.upload(queue)?;
    let mut graph =
        Graph::record(&[first.upload(queue)?], |inputs| Ok(vec![inputs[0].matmul(&uploaded)?]))?;
    let outputs = graph.run(&[second.upload(queue)?])?;
    naive::matmul(&[], &second, &weights).expect(&outputs[0], Tolerance::EXACT)
}

/// A fast way that fails its trial is replaced by the plain kernel, so no result would show it.
fn expect_no_failed_trial(fixture: &Fixture) -> Result<()> {
    let failed = core_tensor::internal::failed_trials(fixture.device());
    ensure!(
        failed.is_empty(),
        "these gave wrong results on this device, and are not used: {failed:?}"
    );
    Ok(())
}

/// Matrix units take 16-bit floats in aligned runs of eight. The products are too small for a BLAS.
fn products_of_aligned_halves(fixture: &Fixture) -> Result<()> {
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
    expect_no_failed_trial(fixture)
}

fn conv2d_of_aligned_halves(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(12), &fixture.queue);
    let orders = [DimOrder::new(&[0, 1, 2, 3])?, DimOrder::channels_last(4)?];
    for number in 0..10 {
        let dtype = if number % 5 == 4 { DType::BF16 } else { DType::F16 };
        let (window, groups) = (random_window(random), random.usize(1..3));
        let (channels, outputs) = ([8, 24, 40][number % 3], [4, 7, 68][random.usize(..3)]);
        let shape = [2, groups * channels, random.usize(7..10), random.usize(7..14)];
        let arrays = [
            &shape[..],
            &[groups * outputs, channels, window.size[0], window.size[1]],
            &[groups * outputs],
        ]
        .map(|shape| Array::small(random, shape, dtype));
        let images = arrays[0].upload(queue)?.to_dim_order(&orders[number % 2], None)?;
        let (weights, bias) =
            (arrays[1].scatter(random, queue)?, arrays[2].scatter(random, queue)?);
        let options = options(window).groups(groups);
        let expected =
            window.convolve(&arrays[0], &arrays[1], Some(&arrays[2])).context("no output")?;
        let outcome = expected.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || images.conv2d(&weights, Some(&bias), options),
            |destination| images.conv2d_into(&weights, Some(&bias), options, destination),
        );
        outcome.with_context(|| {
            format!("{window:?}: {:?}, {:?}", images.layout(), weights.layout())
        })?;
    }
    expect_no_failed_trial(fixture)
}

fn random_window(random: &mut Rng) -> Window {
    let mut pair = |least, most| [(); 2].map(|()| random.usize(least..=most));
    Window { size: pair(1, 4), stride: pair(1, 3), padding: pair(0, 2), dilation: pair(1, 2) }
}

fn options(Window { stride, padding, dilation, .. }: Window) -> Conv2d {
    Conv2d::new().stride(stride).padding(padding).dilation(dilation)
}

fn conv2d_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    for dtype in computable(fixture.device(), &FLOATS).repeat(6) {
        let (window, groups) = (random_window(random), random.usize(1..4));
        let [channels, outputs] = [(); 2].map(|()| [1, 3, 5, 18][random.usize(..4)]);
        let shape =
            [random.usize(1..3), groups * channels, random.usize(1..14), random.usize(1..20)];
        let [rows, columns] = window.size;
        let arrays =
            [&shape[..], &[groups * outputs, channels, rows, columns], &[groups * outputs]]
                .map(|shape| Array::small(random, shape, dtype));
        let tensors = arrays.iter().map(|array| array.scatter(random, queue));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let (images, weights, bias) =
            (&tensors[0], &tensors[1], random.bool().then_some(&tensors[2]));
        let options = options(window).groups(groups);
        let Some(expected) = window.convolve(&arrays[0], &arrays[1], bias.map(|_| &arrays[2]))
        else {
            expect_error(images.conv2d(weights, bias, options), "the padded image is only")?;
            continue;
        };
        let outcome = expected.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || images.conv2d(weights, bias, options),
            |destination| images.conv2d_into(weights, bias, options, destination),
        );
        outcome.with_context(|| {
            format!("{window:?}: {:?}, {:?}", images.layout(), weights.layout())
        })?;
    }
    Ok(())
}

fn conv2d_in_the_fastest_layout(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.queue);
    let (last, taps_first) = (DimOrder::channels_last(4)?, DimOrder::new(&[2, 3, 1, 0])?);
    for (channels, outputs, size, stride) in
        [(3, 16, 7, 2), (24, 70, 3, 1), (33, 20, 1, 1), (20, 8, 1, 2)]
    {
        let window = Window {
            size: [size; 2],
            stride: [stride; 2],
            padding: [size / 2; 2],
            dilation: [1; 2],
        };
        let [images, weights, bias] =
            [&[2, channels, 9, 15][..], &[outputs, channels, size, size], &[outputs]]
                .map(|shape| Array::small(random, shape, DType::F32));
        let result = images.upload(queue)?.to_dim_order(&last, None)?.conv2d(
            &weights.upload(queue)?.to_dim_order(&taps_first, None)?,
            Some(&bias.upload(queue)?),
            options(window),
        )?;
        anyhow::ensure!(result.layout().is_channels_last(), "it gave {:?}", result.layout());
        let expected = window.convolve(&images, &weights, Some(&bias)).context("no output")?;
        expected.expect(&result, Tolerance::EXACT).with_context(|| format!("{window:?}"))?;
    }
    Ok(())
}

fn pooling_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(4), &fixture.queue);
    let dtypes = [DType::U8, DType::I16, DType::F16, DType::F32, DType::F64];
    for dtype in computable(fixture.device(), &dtypes).repeat(4) {
        let Window { size, stride, padding, .. } = random_window(random);
        let padding = [0, 1].map(|axis| padding[axis].min(size[axis] / 2));
        let window = Window { size, stride, padding, dilation: [1; 2] };
        let options = Pool2d::new(size).stride(stride).padding(padding);
        let shape = [2, random.usize(1..20), random.usize(4..12), random.usize(4..40)];
        let mut check = || {
            let array = Array::any(random, &shape, dtype);
            let images = array.scatter(random, queue)?;
            window.max_pool(&array).context("no output")?.expect_of(
                (random, queue),
                Tolerance::EXACT,
                || images.max_pool2d(options),
                |destination| images.max_pool2d_into(options, destination),
            )?;
            let array = Array::small(random, &shape, dtype);
            let images = array.scatter(random, queue)?;
            if !dtype.is_float() {
                return expect_error(images.avg_pool2d(options), &dtype.to_string());
            }
            window.avg_pool(&array).context("no output")?.expect_of(
                (random, queue),
                Tolerance::relative(4.0),
                || images.avg_pool2d(options),
                |destination| images.avg_pool2d_into(options, destination),
            )
        };
        check().with_context(|| format!("{window:?} on {shape:?}"))?;
    }
    Ok(())
}

/// A GPU has kernels of their own for these, whose threads each take several rows.
fn small_square_windows(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(10), &fixture.queue);
    for (side, row_stride, dtype) in [
        (2, 2, DType::F16),
        (3, 1, DType::F32),
        (3, 2, DType::F32),
        (5, 2, DType::BF16),
        (7, 1, DType::F32),
    ] {
        for height in 11..15 {
            let (stride, padding) =
                ([row_stride, random.usize(1..4)], [random.usize(..=side / 2), side / 2]);
            let window = Window { size: [side; 2], stride, padding, dilation: [1; 2] };
            let pool = Pool2d::new(window.size).stride(stride).padding(padding);
            let shape = [2, 3, height, random.usize(3..20)];
            let mut check = || {
                let any = Array::any(random, &shape, dtype);
                let maxima = any.scatter(random, queue)?.max_pool2d(pool)?;
                window.max_pool(&any).context("no output")?.expect(&maxima, Tolerance::EXACT)?;

                let arrays = [&shape[..], &[6, 1, side, side], &[6]]
                    .map(|shape| Array::small(random, shape, dtype));
                let [images, weights, bias] =
                    arrays.each_ref().map(|array| array.scatter(random, queue));
                let (images, weights, bias, options) =
                    (images?, weights?, bias?, options(window).groups(3));
                let means = window.avg_pool(&arrays[0]).context("no output")?;
                means.expect(&images.avg_pool2d(pool)?, Tolerance::relative(4.0))?;
                window
                    .convolve(&arrays[0], &arrays[1], Some(&arrays[2]))
                    .context("no output")?
                    .expect_of(
                        (random, queue),
                        Tolerance::EXACT,
                        || images.conv2d(&weights, Some(&bias), options),
                        |destination| {
                            images.conv2d_into(&weights, Some(&bias), options, destination)
                        },
                    )
            };
            check().with_context(|| format!("{window:?} on {shape:?}"))?;
        }
    }
    Ok(())
}

fn means_of_long_windows(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(5), &fixture.queue);
    let window = Window { size: [40, 33], stride: [7, 9], padding: [2, 5], dilation: [1; 2] };
    let options = Pool2d::new(window.size).stride(window.stride).padding(window.padding);
    let array = Array::small(random, &[2, 3, 50, 45], DType::F32);
    let means = array.scatter(random, queue)?.avg_pool2d(options)?;
    window.avg_pool(&array).context("no output")?.expect(&means, Tolerance::relative(4.0))?;
    // One by one, a sum in `f32` stops growing at 2^24.
    let odd = Tensor::full(&[1, 1, 256, 256], 1025, DType::F32, queue)?;
    expect_equal(&odd.avg_pool2d(Pool2d::new([256; 2]))?.to_vec::<f32>()?, &[1025.0])
}

/// The images are ones, so a maximum is 1, and a mean or a sum is within the number of taps.
fn extreme_windows_give_a_result_or_an_error(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(7), &fixture.device().queue()?);
    let one = Tensor::full(&[1, 1, 1, 1], 1, DType::F32, queue)?;
    let huge = [1 << 31, 1 << 32, 1 << 59, (1 << 60) - 8, 1 << 62, 1 << 63, usize::MAX];
    let mut pair = |least: usize| {
        [(); 2]
            .map(|()| if random.bool() { random.usize(least..4) } else { huge[random.usize(..7)] })
    };
    let (images, mut results) = (one.expand(&[2, 2, 3, 4])?, 0);
    for round in 0..3000 {
        let (size, padding, dilation) = (pair(1), pair(0), pair(1));
        // A huge padding has as huge a stride, so that the result is small enough to compute.
        let stride = [0, 1].map(|axis| padding[axis].max(1));
        let pool = Pool2d::new(size).stride(stride).padding(padding);
        let options = Conv2d::new().stride(stride).padding(padding).dilation(dilation);
        let weights = one.expand(&[1 + round % 2 * 4, 2, 1 + round % 3, 2])?;
        let outcomes = [
            images.max_pool2d(pool),
            images.avg_pool2d(pool),
            images.conv2d(&weights, None, options),
        ];
        for (outcome, range) in outcomes.into_iter().zip([1.0..=1.0, 0.0..=1.0, 0.0..=12.0]) {
            let Ok(result) = outcome else { continue };
            let values = result.to_vec::<f32>()?;
            ensure!(values.iter().all(|x| range.contains(x)), "{pool:?}, {options:?}: {values:?}");
            results += 1;
        }
    }
    ensure!(results > 100, "only {results} windows fitted");

    // The number of taps of this window does not fit in 64 bits.
    let wide = one.expand(&[1, 1, 1 << 58, 1])?;
    let window = Pool2d::new([1 << 58, 2048]).padding([0, 1024]);
    ensure!(wide.avg_pool2d(window).is_err(), "a window of 2^69 taps was accepted");
    Ok(())
}

fn misfits(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &fixture.queue);
    let (images, weights, plain) = (zeros(&[1, 6, 5, 5])?, zeros(&[4, 6, 3, 3])?, Conv2d::new());
    expect_error(zeros(&[2, 3])?.matmul(&zeros(&[4, 5])?), "[2, 3] and [4, 5] do not fit")?;
    expect_error(zeros(&[])?.matmul(&images), "include a scalar")?;
    expect_error(images.conv2d(&weights, None, plain.groups(2)), "are not 2 equal groups")?;
    expect_error(images.conv2d(&weights, None, plain.stride([0, 1])), "stride must be at least 1")?;
    expect_error(images.conv2d(&weights, None, plain.padding([usize::MAX; 2])), "too large")?;
    expect_error(images.conv2d(&weights, Some(&zeros(&[6])?), plain), "do not fit")?;
    expect_error(images.select(0, 0)?.conv2d(&weights, None, plain), "rank 4")?;
    expect_error(images.max_pool2d(Pool2d::new([2, 2]).padding([2, 0])), "at most half")?;
    let vast = Pool2d::new([1 << 20; 2]).padding([1 << 19; 2]);
    expect_error(images.max_pool2d(vast), "far more than")?;
    expect_error(images.cast(DType::F16)?.fill(100_000), "out of range for f16")?;
    let empty = zeros(&[2, 1, 1, 0])?;
    expect_error(empty.avg_pool2d(Pool2d::new([1, 1])), "the padded image is only [1, 0]")?;
    let no_images = images.slice(0, ..0, 1)?;
    expect_equal(no_images.conv2d(&weights, None, plain)?.shape(), &[0, 4, 3, 3])?;
    expect_equal(no_images.max_pool2d(Pool2d::new([2, 2]))?.shape(), &[0, 6, 2, 2])
}
