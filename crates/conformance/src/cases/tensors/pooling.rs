//! Pooling over one to three axes, with every option, and adaptive pooling.

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, Graph, Pooling, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, indices};
use super::conv::random_window;
use super::convolutions::extreme;
use super::naive::{Window, plane};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("pooling":
    with_every_option,
    adaptive,
    unused_indices_cost_nothing,
    extreme_options_give_a_result_or_an_error,
    misfits,
);

const DTYPES: [DType; 6] = [DType::I8, DType::I64, DType::F16, DType::F32, DType::F32, DType::F64];
/// Each of three passes rounds its sum of numbers up to 2, and its quotient.
const MEANS: Tolerance = Tolerance { relative: 4.0, absolute: 16.0 };

/// The maxima of `array` and their indices. `window` lists the pixels for an index of the result.
fn maxima(array: &Array, shape: &[usize], window: impl Fn(&[usize]) -> Vec<usize>) -> [Array; 2] {
    let best = |index: &[usize]| {
        let pixels = plane(array, index[0], index[1]);
        let wins = |next: usize, best: usize| match (pixels[next], pixels[best]) {
            (Value::Integer(next), Value::Integer(best)) => next > best,
            (next, best) => next.float() > best.float() || next.float().is_nan(),
        };
        let best = window(index)
            .into_iter()
            .reduce(|best, next| if wins(next, best) { next } else { best });
        best.map(|best| (pixels[best], Value::Integer(best as i64))).expect("no window is empty")
    };
    [
        Array::from_fn(shape, array.dtype, |index| best(index).0),
        Array::from_fn(shape, DType::I64, |index| best(index).1),
    ]
}

fn sum(array: &Array, index: &[usize], window: &[usize]) -> f64 {
    window.iter().map(|&pixel| plane(array, index[0], index[1])[pixel].float()).sum()
}

fn with_every_option(fixture: &Fixture) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    for dtype in computable(fixture.device(), &DTYPES).repeat(2) {
        for check in [check::<1>, check::<2>, check::<3>] {
            check(random, &fixture.queue, dtype)?;
        }
    }
    Ok(())
}

fn check<const AXES: usize>(random: &mut Rng, queue: &Queue, dtype: DType) -> Result<()> {
    let Window { size, stride, padding, dilation } = random_window::<AXES>(random);
    let padding = std::array::from_fn(|axis| padding[axis].min(size[axis] / 2));
    let dilation = if random.bool() { dilation } else { [1; AXES] };
    let (window, ceil_mode, counts_padding) =
        (Window { size, stride, padding, dilation }, random.bool(), random.bool());
    let divisor = (random.u8(..4) == 0).then_some(-50);
    let options = (Pooling::new(&size).stride(&stride).padding(&padding).dilation(&dilation))
        .ceil_mode(ceil_mode)
        .count_include_pad(counts_padding)
        .divisor(divisor);
    let sizes = size.map(|size| 2 * size + random.usize(..[0, 700, 20, 3][AXES]));
    let padded: [usize; AXES] = std::array::from_fn(|axis| sizes[axis] + 2 * padding[axis]);
    let count = |axis: usize| {
        let room = padded[axis] - (size[axis] - 1) * dilation[axis] - 1;
        let starts = (0..).map(|output| output * stride[axis]);
        let hangs_over =
            |start: usize| start < room + stride[axis] && start < sizes[axis] + padding[axis];
        starts.take_while(|&start| start <= room || ceil_mode && hangs_over(start)).count()
    };
    let leading = [2, [1, 3, 9][random.usize(..3)]];
    let (shape, pooled) = (
        [&leading[..], &sizes].concat(),
        Vec::from_iter(leading.into_iter().chain((0..AXES).map(count))),
    );
    let pixels =
        |index: &[usize]| Vec::from_iter(window.taps(&sizes, &index[2..]).map(|(_, pixel)| pixel));

    let mut check = || {
        let array = Array::any(random, &shape, dtype);
        let (input, [values, places]) =
            (array.scatter(random, queue)?, maxima(&array, &pooled, pixels));
        places.expect(&input.max_pool_with_indices(&options)?.1, Tolerance::EXACT)?;
        values.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || input.max_pool(&options),
            |destination| input.max_pool_into(&options, destination),
        )?;
        let array = Array::small(random, &shape, dtype);
        let input = array.scatter(random, queue)?;
        if !dtype.is_float() {
            return expect_error(input.avg_pool(&options), "it takes floats");
        }
        let means = Array::from_fn(&pooled, dtype, |index| {
            let with_padding =
                Window { padding: [0; AXES], ..window }.taps(&padded, &index[2..]).count();
            let count = if counts_padding { with_padding } else { pixels(index).len() };
            Value::Float(
                sum(&array, index, &pixels(index)) / divisor.unwrap_or(count as i64) as f64,
            )
        });
        means.expect_of(
            (random, queue),
            MEANS,
            || input.avg_pool(&options),
            |destination| input.avg_pool_into(&options, destination),
        )
    };
    check().with_context(|| format!("{options:?} on {dtype} {shape:?}"))
}

fn adaptive(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    let pairs: [(&[usize], &[usize]); 7] = [
        (&[1301], &[2]),
        (&[5], &[8]),
        (&[7, 9], &[1, 1]),
        (&[6, 9], &[3, 3]),
        (&[4, 5], &[4, 5]),
        (&[10, 7], &[3, 5]),
        (&[3, 5, 4], &[2, 5, 7]),
    ];
    for ((given, sizes), dtype) in
        pairs.into_iter().flat_map(|pair| [(pair, DType::F32), (pair, DType::F16)])
    {
        let (array, pooled) =
            (Array::small(random, &[&[2, 9], given].concat(), dtype), [&[2, 9], sizes].concat());
        // A window has the pixels that overlap its share of the axis.
        let pixels = |index: &[usize]| {
            let overlaps = |pixel: &[usize], axis: usize| {
                pixel[axis] * sizes[axis] < (index[2 + axis] + 1) * given[axis]
                    && index[2 + axis] * given[axis] < (pixel[axis] + 1) * sizes[axis]
            };
            let inside = indices(given)
                .enumerate()
                .filter(|(_, pixel)| (0..given.len()).all(|axis| overlaps(pixel, axis)));
            Vec::from_iter(inside.map(|(number, _)| number))
        };
        let means = Array::from_fn(&pooled, dtype, |index| {
            let pixels = pixels(index);
            Value::Float(sum(&array, index, &pixels) / pixels.len() as f64)
        });
        let mut check = || {
            let input = array.scatter(random, queue)?;
            let found: [Tensor; 2] = input.adaptive_max_pool_with_indices(sizes)?.into();
            for (expected, found) in maxima(&array, &pooled, pixels).iter().zip(&found) {
                expected.expect(found, Tolerance::EXACT)?;
            }
            means.expect_of(
                (random, queue),
                MEANS,
                || input.adaptive_avg_pool(sizes),
                |destination| input.adaptive_avg_pool_into(sizes, destination),
            )
        };
        check().with_context(|| format!("{dtype} {given:?} to {sizes:?}"))?;
    }
    Ok(())
}

fn unused_indices_cost_nothing(fixture: &Fixture) -> Result<()> {
    let images = Tensor::zeros(&[1, 2, 9, 9], DType::F32, &fixture.device().queue()?)?;
    let options = Pooling::new(&[3]).stride(&[2]).padding(&[1]);
    let graph =
        Graph::record(&[images], |inputs| Ok(vec![inputs[0].max_pool_with_indices(&options)?.0]))?;
    expect_equal(&[graph.command_count()], &[1])
}

/// The input is ones, so a maximum is 1, and a mean is at most 1.
fn extreme_options_give_a_result_or_an_error(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.device().queue()?);
    let ones = Tensor::full(&[1, 2, 3, 4], 1, DType::F32, queue)?;
    let mut results = 0;
    for _ in 0..800 {
        let [size, stride, padding, dilation] =
            [1, 1, 0, 1].map(|least| [(); 2].map(|()| extreme(random, least)));
        let padding = [0, 1].map(|axis| padding[axis].min(size[axis] / 2));
        let options = Pooling::new(&size)
            .stride(&stride)
            .padding(&padding)
            .dilation(&dilation)
            .ceil_mode(random.bool());
        let outcomes = [
            (ones.max_pool_with_indices(&options).map(|(maxima, _)| maxima), 1.0),
            (ones.avg_pool(&options), 0.0),
            (ones.adaptive_avg_pool(&size), 1.0),
        ];
        for (outcome, least) in outcomes {
            let Ok(result) = outcome else { continue };
            let values = result.to_vec::<f32>()?;
            ensure!(
                values.iter().all(|x| (least - 1e-6..=1.0 + 1e-6).contains(x)),
                "{options:?}: {values:?}"
            );
            results += 1;
        }
    }
    ensure!(results > 600, "only {results} windows fitted");
    Ok(())
}

fn misfits(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &fixture.queue);
    let (signals, pairs) = (zeros(&[1, 2, 2])?, || Pooling::new(&[2]));
    expect_error(zeros(&[2, 2])?.max_pool(&pairs()), "1 to 3 more axes")?;
    expect_error(zeros(&[1, 2, 0])?.adaptive_avg_pool(&[1]), "nothing to pool")?;
    expect_error(signals.max_pool(&Pooling::new(&[3])), "the window covers 3")?;
    expect_error(signals.max_pool(&pairs().padding(&[2])), "at most half")?;
    expect_error(signals.max_pool(&pairs().padding(&[1]).dilation(&[3])), "holds only padding")?;
    expect_error(signals.avg_pool(&pairs().divisor(0)), "must not be 0")?;
    expect_error(signals.adaptive_avg_pool(&[]), "one for each of 1 axes")?;
    expect_equal(signals.adaptive_avg_pool(&[0])?.shape(), &[1, 2, 0])?;
    expect_equal(zeros(&[0, 2, 4])?.max_pool_with_indices(&pairs())?.1.shape(), &[0, 2, 2])
}
