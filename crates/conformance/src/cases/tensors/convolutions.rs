//! Convolution over one to three axes, and its transpose. Every sum here is exact.

use anyhow::{Context, Result, ensure};
use core_tensor::{Convolution, DType, DimOrder, Graph, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, indices};
use super::conv::random_window;
use super::matmul::FLOATS;
use super::naive::{Window, plane};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("convolutions":
    over_one_to_three_axes,
    volumes_by_each_method,
    factorised_volumes_need_no_copy,
    transposed,
    extreme_options_give_a_result_or_an_error,
    misfits,
);

fn options<const AXES: usize>(window: Window<AXES>, groups: usize) -> Convolution {
    let Window { stride, padding, dilation, .. } = window;
    Convolution::new().stride(&stride).padding(&padding).dilation(&dilation).groups(groups)
}

/// Small random arrays of these shapes, and tensors of them in random views.
fn operands(
    (random, queue): (&mut Rng, &Queue),
    shapes: [&[usize]; 3],
    dtype: DType,
) -> Result<([Array; 3], Vec<Tensor>)> {
    let arrays = shapes.map(|shape| Array::small(random, shape, dtype));
    let tensors = arrays.iter().map(|array| array.scatter(random, queue)).collect::<Result<_>>()?;
    Ok((arrays, tensors))
}

/// `channels` are the groups, and the inputs and the outputs of each.
fn check_conv<const AXES: usize>(
    (random, queue): (&mut Rng, &Queue),
    window: Window<AXES>,
    [groups, channels, outputs]: [usize; 3],
    dtype: DType,
) -> Result<()> {
    let sizes = window.size.map(|size| random.usize(2 * size - 1..2 * size + 3));
    let shape = [&[2, groups * channels][..], &sizes].concat();
    let weights = [&[groups * outputs, channels][..], &window.size].concat();
    let (arrays, tensors) = operands((random, queue), [&shape, &weights, &weights[..1]], dtype)?;
    let (bias, options) = (random.bool().then_some(&tensors[2]), options(window, groups));
    let expected = window.convolve(&arrays[0], &arrays[1], bias.map(|_| &arrays[2]));
    let outcome = expected.context("no output")?.expect_of(
        (random, queue),
        Tolerance::EXACT,
        || tensors[0].conv(&tensors[1], bias, &options),
        |destination| tensors[0].conv_into(&tensors[1], bias, &options, destination),
    );
    outcome.with_context(|| format!("{options:?}: {:?}, {weights:?}", tensors[0].layout()))
}

fn random_channels(random: &mut Rng) -> [usize; 3] {
    [random.usize(1..3), random.usize(1..4), [1, 5][random.usize(..2)]]
}

fn over_one_to_three_axes(fixture: &Fixture) -> Result<()> {
    fn check<const AXES: usize>(random: &mut Rng, queue: &Queue, dtype: DType) -> Result<()> {
        let (window, channels) = (random_window::<AXES>(random), random_channels(random));
        check_conv((random, queue), window, channels, dtype)
    }
    let random = &mut Rng::with_seed(1);
    for dtype in computable(fixture.device(), &FLOATS).repeat(2) {
        for check in [check::<1>, check::<2>, check::<3>] {
            check(random, &fixture.queue, dtype)?;
        }
    }
    Ok(())
}

fn volumes_by_each_method(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    for (size, stride, padding, channels) in [
        ([1, 3, 3], [1, 2, 1], [0, 1, 1], [1, 3, 5]),
        ([1, 1, 1], [2, 2, 2], [0, 0, 0], [1, 3, 5]),
        ([3, 1, 1], [2, 1, 1], [1, 0, 0], [2, 3, 5]),
        ([1, 2, 1], [1, 1, 1], [2, 0, 0], [1, 2, 5]),
        ([3, 3, 2], [2, 1, 2], [4, 1, 0], [2, 2, 5]),
        ([3, 3, 3], [1, 2, 1], [1, 1, 1], [3, 1, 1]),
    ] {
        for dtype in [DType::F32, DType::F32, DType::BF16] {
            let window = Window { size, stride, padding, dilation: [1; 3] };
            check_conv((random, &fixture.queue), window, channels, dtype)?;
        }
    }
    Ok(())
}

fn factorised_volumes_need_no_copy(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &fixture.queue);
    let volumes = zeros(&[2, 3, 4, 5, 6])?.to_dim_order(&DimOrder::channels_last(5)?, None)?;
    for (size, stride) in [([1, 3, 3], [1, 2, 2]), ([3, 1, 1], [2, 1, 1]), ([1, 1, 1], [2, 2, 2])] {
        let (weights, bias) = (zeros(&[&[2, 3][..], &size].concat())?, zeros(&[2])?);
        let options = Convolution::new().stride(&stride).padding(&size.map(|size| size / 2));
        let convolve =
            |inputs: &[Tensor]| Ok(vec![inputs[0].conv(&weights, Some(&bias), &options)?]);
        let graph = Graph::record(std::slice::from_ref(&volumes), convolve)?;
        ensure!(graph.command_count() == 1, "{size:?} took {} commands", graph.command_count());
    }
    let options = Convolution::new().channels_last();
    expect_equal(
        zeros(&[2, 3, 5])?.conv(&zeros(&[4, 3, 2])?, None, &options)?.strides(),
        &[16, 1, 4],
    )
}

fn transposed(fixture: &Fixture) -> Result<()> {
    let (random, dtypes) = (&mut Rng::with_seed(3), computable(fixture.device(), &FLOATS));
    for dtype in dtypes.into_iter().chain([DType::F32; 6]) {
        for check in [check_transposed::<1>, check_transposed::<2>, check_transposed::<3>] {
            check(random, &fixture.queue, dtype)?;
        }
    }
    Ok(())
}

fn check_transposed<const AXES: usize>(
    random: &mut Rng,
    queue: &Queue,
    dtype: DType,
) -> Result<()> {
    let (window, [groups, channels, outputs]) =
        (random_window::<AXES>(random), random_channels(random));
    let Window { size, stride, padding, dilation } = window;
    let extra: [usize; AXES] =
        std::array::from_fn(|axis| random.usize(..stride[axis].max(dilation[axis])));
    let sizes = padding.map(|padding| 2 * padding + random.usize(1..3));
    let shape = [&[random.usize(1..3), groups * channels][..], &sizes].concat();
    let weights = [&[groups * channels, outputs][..], &size].concat();
    let (arrays, tensors) =
        operands((random, queue), [&shape, &weights, &[groups * outputs]], dtype)?;
    let (bias, options) =
        (random.bool().then_some(&tensors[2]), options(window, groups).output_padding(&extra));

    // Each input adds its weights to the window that it would have read in an ordinary convolution.
    let grown: [usize; AXES] = std::array::from_fn(|axis| {
        (sizes[axis] - 1) * stride[axis] + (size[axis] - 1) * dilation[axis] + extra[axis] + 1
            - 2 * padding[axis]
    });
    let result_shape = [&[shape[0], groups * outputs][..], &grown].concat();
    let mut sums = Vec::from_iter(
        indices(&result_shape)
            .map(|index| bias.map_or(0.0, |_| arrays[2].values[index[1]].float())),
    );
    for (index, value) in indices(&shape).zip(&arrays[0].values) {
        for output in 0..outputs {
            let start = ((index[0] * groups + index[1] / channels) * outputs + output)
                * grown.iter().product::<usize>();
            for (tap, pixel) in window.taps(&grown, &index[2..]) {
                sums[start + pixel] +=
                    value.float() * plane(&arrays[1], index[1], output)[tap].float();
            }
        }
    }
    let values = sums.into_iter().map(|sum| Value::Float(sum).cast(dtype)).collect();
    let outcome = Array { shape: result_shape, dtype, values }.expect_of(
        (random, queue),
        Tolerance::EXACT,
        || tensors[0].conv_transpose(&tensors[1], bias, &options),
        |destination| tensors[0].conv_transpose_into(&tensors[1], bias, &options, destination),
    );
    outcome.with_context(|| format!("{options:?}: {:?}, {weights:?}", tensors[0].layout()))
}

/// A number from `least` that is small, or else too large for any result that grows with it.
pub(super) fn extreme(random: &mut Rng, least: usize) -> usize {
    let huge = [1 << 44, 1 << 59, (1 << 60) - 8, 1 << 62, 1 << 63, usize::MAX];
    if random.u8(..4) > 0 { random.usize(least..4) } else { huge[random.usize(..huge.len())] }
}

/// The operands are ones, so each result is at most the number of terms.
fn extreme_options_give_a_result_or_an_error(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(4), &fixture.device().queue()?);
    let ones = Tensor::full(&[2, 2, 2, 1, 3], 1, DType::F32, queue)?;
    let mut results = 0;
    for _ in 0..600 {
        let [stride, padding, dilation] =
            [1, 0, 1].map(|least| [(); 3].map(|()| extreme(random, least)));
        let options = Convolution::new().stride(&stride).padding(&padding).dilation(&dilation);
        let longer = options.clone().output_padding(&[extreme(random, 0) / 3]);
        for result in [ones.conv(&ones, None, &options), ones.conv_transpose(&ones, None, &longer)]
            .into_iter()
            .flatten()
        {
            let values = result.to_vec::<f32>()?;
            ensure!(values.iter().all(|x| (0.0..=12.0).contains(x)), "{longer:?}: {values:?}");
            results += 1;
        }
    }
    ensure!(results > 30, "only {results} windows fitted");
    Ok(())
}

fn misfits(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &fixture.queue);
    let (signals, weights, plain) = (zeros(&[1, 4, 5])?, zeros(&[4, 4, 3])?, Convolution::new);
    let conv = |options: Convolution| signals.conv(&weights, None, &options);
    let transpose = |options: Convolution| signals.conv_transpose(&weights, None, &options);
    expect_error(zeros(&[4, 5])?.conv(&weights, None, &plain()), "1 to 3 more axes")?;
    expect_error(signals.conv(&zeros(&[4, 4])?, None, &plain()), "differ in rank")?;
    expect_error(conv(plain().stride(&[1, 1])), "one for each of 1 axes")?;
    expect_error(conv(plain().dilation(&[0])), "dilation must be at least 1")?;
    expect_error(conv(plain().dilation(&[3])), "the window covers 7")?;
    expect_error(conv(plain().groups(2)), "are not 2 equal groups")?;
    expect_error(conv(plain().output_padding(&[1])), "only conv_transpose")?;
    expect_error(signals.conv_into(&weights, None, &plain().padding(&[1]), &signals), "overlap")?;
    expect_error(transpose(plain().groups(3)), "in 3 equal groups")?;
    expect_error(transpose(plain().output_padding(&[1])), "must be less than the stride")?;
    expect_error(transpose(plain().padding(&[4])), "leaves nothing")?;
    let none = zeros(&[0, 4, 5])?;
    expect_equal(none.conv(&weights, None, &plain())?.shape(), &[0, 4, 3])?;
    expect_equal(none.conv_transpose(&weights, None, &plain())?.shape(), &[0, 4, 7])?;
    let bias = Tensor::from_slice(&[1_f32, 2.0], &[2], &fixture.queue)?;
    let only_bias =
        zeros(&[1, 0, 1, 2, 2])?.conv(&zeros(&[2, 0, 1, 1, 2])?, Some(&bias), &plain())?;
    expect_equal(&only_bias.to_vec::<f32>()?, &[1.0, 1.0, 2.0, 2.0])
}
