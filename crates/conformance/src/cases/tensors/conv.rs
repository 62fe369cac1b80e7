//! Convolution and pooling. Most operands are chosen so that every sum is exact.

use anyhow::{Context, Result, ensure};
use core_tensor::{Conv2d, DType, DimOrder, Pool2d, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable};
use super::matmul::FLOATS;
use super::naive::Window;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("products" with each variant:
    conv2d_of_aligned_halves,
    conv2d_of_random_views,
    conv2d_in_the_fastest_layout,
    pooling_of_random_views,
    small_square_windows,
    means_of_long_windows,
    extreme_windows_give_a_result_or_an_error,
    misfits,
);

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
    Ok(())
}

pub(super) fn random_window<const AXES: usize>(random: &mut Rng) -> Window<AXES> {
    let mut each = |least, most| [(); AXES].map(|()| random.usize(least..=most));
    Window { size: each(1, 4), stride: each(1, 3), padding: each(0, 2), dilation: each(1, 2) }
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

/// A GPU has specialised kernels for small square windows, in which each thread computes several
/// rows.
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
    // A sequential sum in `f32` would lose precision here, once it passes 2^24.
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
