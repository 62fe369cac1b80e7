//! Interpolation and grid sampling. Coordinates here are exact in every dtype, so the formulas need
//! not round them.

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, GridSampling, Interpolation, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, indices};
use super::matmul::FLOATS;
use super::naive::plane;
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("resampling":
    interpolation_by_each_filter,
    bytes_are_rounded_and_saturate,
    an_infinity_reaches_only_its_neighbours,
    grids_by_each_filter_and_border,
    wild_coordinates_stay_inside,
    misfits,
);

/// Values are up to 2, and the weights of three cubic axes sum to less than 3 in magnitude.
const BLENDS: Tolerance = Tolerance { relative: 4.0, absolute: 32.0 };

/// A tap's weight in a filter of this radius, by Keys' polynomials for a radius of 2.
fn weight(radius: f64, slope: f64, away: f64) -> f64 {
    match away.abs() {
        away if away >= radius => 0.0,
        away if radius == 1.0 => 1.0 - away,
        away if away < 1.0 => (slope + 2.0) * away.powi(3) - (slope + 3.0) * away.powi(2) + 1.0,
        away => slope * (away - 1.0) * (away - 2.0).powi(2),
    }
}

/// The sum over every combination of a tap from each axis. A tap is an index and a weight.
fn blend(array: &Array, index: &[usize], taps: &[Vec<(usize, f64)>]) -> Value {
    let pixels = plane(array, index[0], index[1]);
    let term = |choice: Vec<usize>| {
        let chosen =
            taps.iter().zip(choice).map(|(taps, choice)| taps[choice]).zip(&array.shape[2..]);
        let (pixel, weight) = chosen.fold((0, 1.0), |(pixel, product), ((at, weight), size)| {
            (pixel * size + at, product * weight)
        });
        pixels[pixel].float() * weight
    };
    Value::Float(indices(&Vec::from_iter(taps.iter().map(Vec::len))).map(term).sum())
}

/// The taps within `radius` of `centre`, at whole numbers that may lie outside the axis.
fn around(centre: f64, radius: f64) -> impl Iterator<Item = (isize, f64)> {
    let whole = (centre - radius).ceil() as isize..=(centre + radius).floor() as isize;
    whole.map(move |at| (at, at as f64 - centre))
}

fn interpolation_by_each_filter(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    let dtypes = computable(fixture.device(), &FLOATS);
    for round in 0..48 {
        let (filter, axes, dtype) =
            (round % 6, 1 + round / 6 % 3, dtypes[random.usize(..dtypes.len())]);
        let (radius, antialias) = ([0.0, 0.0, 1.0, 2.0, 1.0, 2.0][filter], filter >= 4);
        let align_corners = radius > 0.0 && random.bool();
        // An output spans a number of inputs that has few binary digits.
        let less = usize::from(align_corners);
        let given = Vec::from_iter((0..axes).map(|_| random.usize(1..[0, 1400, 24, 7][axes])));
        let sizes =
            Vec::from_iter((0..axes).map(|_| less + (1 << random.usize(..[0, 11, 5, 3][axes]))));
        let options = match filter {
            0 => Interpolation::nearest(),
            1 => Interpolation::nearest_exact(),
            2 | 4 => Interpolation::linear(),
            _ => Interpolation::cubic(),
        };
        let options = options.align_corners(align_corners).antialias(antialias);
        let taps = |axis: usize, output: usize| -> Vec<(usize, f64)> {
            let (size, start) = (given[axis], output as f64);
            let scale = (size - less) as f64 / (sizes[axis] - less) as f64;
            let middle = (start + 0.5) * scale;
            if radius == 0.0 {
                return vec![([start * scale, middle][filter] as usize, 1.0)];
            } else if !antialias {
                let centre = if align_corners { start * scale } else { middle - 0.5 };
                let tap = |(at, away): (isize, f64)| {
                    (at.clamp(0, size as isize - 1) as usize, weight(radius, -0.75, away))
                };
                return around(centre, radius).map(tap).collect();
            }
            let inside = around(middle - 0.5, radius * scale.max(1.0))
                .filter(|&(at, _)| (0..size as isize).contains(&at));
            let taps = Vec::from_iter(
                inside.map(|(at, away)| (at as usize, weight(radius, -0.5, away / scale.max(1.0)))),
            );
            let total: f64 = taps.iter().map(|(_, weight)| weight).sum();
            taps.into_iter().map(|(at, weight)| (at, weight / total)).collect()
        };
        let leading = [random.usize(1..3), [1, 3, 9][random.usize(..3)]];
        let array = Array::small(random, &[&leading[..], &given].concat(), dtype);
        let expected = Array::from_fn(&[&leading[..], &sizes].concat(), dtype, |index| {
            blend(&array, index, &Vec::from_iter((0..axes).map(|axis| taps(axis, index[2 + axis]))))
        });
        let input = array.scatter(random, queue)?;
        let outcome = expected.expect_of(
            (random, queue),
            if radius == 0.0 { Tolerance::EXACT } else { BLENDS },
            || input.interpolate(&sizes, options.clone()),
            |destination| input.interpolate_into(&sizes, options.clone(), destination),
        );
        outcome.with_context(|| format!("{options:?}: {:?} to {sizes:?}", input.layout()))?;
    }
    Ok(())
}

fn bytes_are_rounded_and_saturate(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    let array = Array::any(random, &[1, 9, 21], DType::U8);
    for (radius, options) in [(1.0, Interpolation::linear()), (2.0, Interpolation::cubic())] {
        // The weights of a doubling are multiples of 1/256, which fixed point holds exactly.
        let expected = Array::from_fn(&[1, 9, 42], DType::U8, |index| {
            let taps = around(index[2] as f64 / 2.0 - 0.25, radius);
            let taps =
                taps.map(|(at, away)| (at.clamp(0, 20) as usize, weight(radius, -0.75, away)));
            Value::Float(blend(&array, index, &[taps.collect()]).float() + 0.5)
        });
        for _ in 0..3 {
            let result = array.scatter(random, queue)?.interpolate(&[42], options.clone())?;
            expected.expect(&result, Tolerance::EXACT)?;
        }
    }
    let labels = Tensor::from_slice(&[i64::MIN, i64::MAX - 1], &[1, 1, 2], queue)?;
    let stretched = labels.interpolate(&[3], Interpolation::nearest().scale_factors(&[0.9]))?;
    expect_equal(&stretched.to_vec::<i64>()?, &[i64::MIN, i64::MAX - 1, i64::MAX - 1])
}

fn an_infinity_reaches_only_its_neighbours(fixture: &Fixture) -> Result<()> {
    let (infinity, queue) = (f32::INFINITY, &fixture.queue);
    let row = Tensor::from_slice(&[1.0, infinity, 3.0, 5.0], &[1, 1, 1, 4], queue)?;
    let wider = row.interpolate(&[1, 7], Interpolation::linear().align_corners(true))?;
    expect_equal(&wider.to_vec::<f32>()?, &[1.0, infinity, infinity, infinity, 3.0, 4.0, 5.0])?;
    let grid = Tensor::from_slice(&[-0.75_f32, 0.0, -0.5, 0.0, 0.5, 0.0], &[1, 1, 3, 2], queue)?;
    expect_equal(
        &row.grid_sample(&grid, GridSampling::linear())?.to_vec::<f32>()?,
        &[1.0, infinity, 4.0],
    )
}

fn grids_by_each_filter_and_border(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.queue);
    let dtypes = computable(fixture.device(), &FLOATS);
    for round in 0..36 {
        let (filter, border, axes, align_corners) =
            (round % 3, round / 3 % 3, 2 + round / 9 % 2, round >= 18);
        let dtype =
            if (filter, axes) == (1, 2) { dtypes[round / 3 % dtypes.len()] } else { DType::F32 };
        let options =
            [GridSampling::nearest(), GridSampling::linear(), GridSampling::cubic()][filter];
        let options =
            [options, options.border(), options.reflection()][border].align_corners(align_corners);
        let leading = [2, [1, 3, 9][random.usize(..3)]];
        let given = Vec::from_iter((0..axes).map(|_| random.usize(1..7)));
        let sizes = if axes == 2 { &[3, 47][..] } else { &[2, 1, 5] };
        let array = Array::small(random, &[&leading[..], &given].concat(), dtype);
        let grid = Array::from_fn(&[&[2], sizes, &[axes]].concat(), dtype, |_| {
            let reach = [20, 120][random.usize(..2)];
            Value::Float(f64::from(random.i32(-reach..=reach)) / 16.0)
        });
        let taps = |size: usize, coordinate: f64| -> Vec<(usize, f64)> {
            let (last, margin) = (size as f64 - 1.0, if align_corners { 0.0 } else { 0.5 });
            let extend = |mut at: f64| {
                while border == 2 && last + margin > 0.0 && !(-margin..=last + margin).contains(&at)
                {
                    at = if at < 0.0 { -2.0 * margin - at } else { 2.0 * (last + margin) - at };
                }
                if border == 0 { at } else { at.clamp(0.0, last) }
            };
            let centre = (coordinate + 1.0) / 2.0 * (last + 2.0 * margin) - margin;
            let tap = |(at, away)| (extend(at as f64), weight(filter as f64, -0.75, away));
            let taps = match filter {
                0 => vec![(extend(centre).round_ties_even(), 1.0)],
                _ => around(centre, filter as f64).map(tap).collect(),
            };
            let inside = taps.into_iter().filter(|(at, _)| (0.0..=last).contains(at));
            inside.map(|(at, weight)| (at as usize, weight)).collect()
        };
        let expected = Array::from_fn(&[&leading, sizes].concat(), dtype, |index| {
            let coordinate = |axis: usize| {
                grid.at(&[&index[..1], &index[2..], &[axes - 1 - axis]].concat()).float()
            };
            blend(
                &array,
                index,
                &Vec::from_iter((0..axes).map(|axis| taps(given[axis], coordinate(axis)))),
            )
        });
        let (input, grid) = (array.scatter(random, queue)?, grid.scatter(random, queue)?);
        let outcome = expected.expect_of(
            (random, queue),
            BLENDS,
            || input.grid_sample(&grid, options),
            |destination| input.grid_sample_into(&grid, options, destination),
        );
        outcome.with_context(|| format!("{options:?}: {:?}", input.layout()))?;
    }
    Ok(())
}

/// The input is ones amid NaN, so a read outside it would show.
fn wild_coordinates_stay_inside(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(4), &fixture.queue);
    let wild = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, -3e9, 1e19];
    let points = Vec::from_iter(wild.iter().flat_map(|&x| wild.map(|y| [x, y])));
    let grid = Tensor::from_slice(points.as_flattened(), &[1, 6, 6, 2], queue)?;
    let ones =
        Array::from_fn(&[1, 1, 3, 4], DType::F32, |_| Value::Float(1.0)).scatter(random, queue)?;
    for options in [GridSampling::nearest(), GridSampling::linear(), GridSampling::cubic()] {
        for (options, elsewhere) in
            [(options, 0.0), (options.border(), 1.0), (options.reflection(), 1.0)]
        {
            let values = ones.grid_sample(&grid, options.align_corners(true))?.to_vec::<f32>()?;
            let is_right =
                values[0] == 1.0 && values[1..].iter().all(|&x| (x - elsewhere).abs() < 1e-6);
            ensure!(is_right, "{options:?} gave {values:?}");
        }
    }
    Ok(())
}

fn misfits(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &fixture.queue);
    let (images, linear) = (zeros(&[1, 2, 3, 3])?, Interpolation::linear);
    expect_error(images.interpolate(&[0], linear()), "at least 1")?;
    expect_error(images.interpolate(&[1, 2, 3], linear()), "one for each of 2 axes")?;
    expect_error(images.interpolate(&[usize::MAX], linear()), "too many elements")?;
    expect_error(images.interpolate(&[2], linear().scale_factors(&[f64::NAN])), "scale factors")?;
    expect_error(
        images.interpolate(&[2], Interpolation::nearest().antialias(true)),
        "only linear",
    )?;
    expect_error(images.cast(DType::I32)?.interpolate(&[2], linear()), "it takes floats")?;
    for factor in [1e-18, 1e18] {
        for options in [Interpolation::nearest(), linear(), Interpolation::cubic().antialias(true)]
        {
            let result = images.interpolate(&[1, 4], options.scale_factors(&[factor]))?;
            expect_equal(&result.to_vec::<f32>()?, &[0.0; 8])?;
        }
    }
    expect_equal(zeros(&[0, 2, 3])?.interpolate(&[1 << 40], linear())?.shape(), &[0, 2, 1 << 40])?;
    let sample = |shape: &[usize]| images.grid_sample(&zeros(shape)?, GridSampling::linear());
    expect_error(sample(&[1, 3, 2]), "both must have rank 4")?;
    expect_error(sample(&[2, 3, 3, 2]), "batches differ")?;
    expect_error(sample(&[1, 3, 3, 3]), "must hold 2 coordinates")?;
    expect_equal(sample(&[1, 0, 3, 2])?.shape(), &[1, 2, 0, 3])
}
