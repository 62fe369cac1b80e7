//! Concatenation, stacking and padding.

use anyhow::{Context, Result};
use core_tensor::{DType, Padding, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, random_shape};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("joins": concat_of_random_views, stack_of_random_views, every_padding, misfits);

const DTYPES: [DType; 3] = [DType::U8, DType::F32, DType::ComplexF32];

fn concat_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in DTYPES.repeat(5) {
        let shape = random_shape(random);
        let (whole, axis) = (Array::any(random, &shape, dtype), random.usize(..shape.len()));
        let mut cuts = [0, random.usize(..=shape[axis]), random.usize(..=shape[axis]), shape[axis]];
        cuts.sort_unstable();
        let mut parts = Vec::new();
        for cut in cuts.windows(2) {
            let mut shape = shape.clone();
            shape[axis] = cut[1] - cut[0];
            let part = Array::from_fn(&shape, dtype, |index| {
                let mut index = index.to_vec();
                index[axis] += cut[0];
                whole.at(&index)
            });
            parts.push(part.scatter(random, queue)?);
        }
        whole.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || Tensor::concat(&parts, axis as isize),
            |destination| Tensor::concat_into(&parts, axis as isize, destination),
        )?;
    }
    Ok(())
}

fn stack_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    for dtype in DTYPES.repeat(3) {
        let mut shape = random_shape(random);
        let arrays = [(); 3].map(|()| Array::any(random, &shape, dtype));
        let parts = arrays.iter().map(|array| array.scatter(random, queue));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let axis = random.usize(..=shape.len());
        shape.insert(axis, arrays.len());
        let from_end = axis as isize - shape.len() as isize;
        let stacked = Array::from_fn(&shape, dtype, |index| {
            arrays[index[axis]].at(&[&index[..axis], &index[axis + 1..]].concat())
        });
        stacked.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || Tensor::stack(&parts, from_end),
            |destination| Tensor::stack_into(&parts, from_end, destination),
        )?;
    }
    Ok(())
}

/// The index that `at` repeats, on an axis of `size`.
fn source_of(padding: Padding, at: isize, size: isize) -> Option<usize> {
    let period = (2 * size - 2).max(1);
    let source = match padding {
        Padding::Edge => at.clamp(0, size - 1),
        Padding::Wrap => at.rem_euclid(size),
        Padding::Reflect => at.rem_euclid(period).min((-at).rem_euclid(period)),
        _ => at,
    };
    (0..size).contains(&source).then_some(source as usize)
}

fn every_padding(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.queue);
    let paddings = [Padding::constant(7), Padding::Edge, Padding::Reflect, Padding::Wrap];
    for (padding, dtype) in paddings.into_iter().cycle().zip(DTYPES.repeat(12)) {
        let shape: Vec<usize> = (0..random.usize(1..4)).map(|_| random.usize(1..6)).collect();
        let array = Array::any(random, &shape, dtype);
        let first = random.usize(..shape.len());
        let width = |axis| [(); 2].map(|()| if axis < first { 0 } else { random.usize(..14) });
        let widths: Vec<[usize; 2]> = (0..shape.len()).map(width).collect();
        let padded: Vec<usize> = shape.iter().zip(&widths).map(|(n, [a, b])| a + n + b).collect();
        let expected = Array::from_fn(&padded, dtype, |index| {
            let source = |axis: usize| {
                let at = index[axis] as isize - widths[axis][0] as isize;
                source_of(padding, at, shape[axis] as isize)
            };
            let index: Option<Vec<usize>> = (0..shape.len()).map(source).collect();
            index.map_or(Value::Integer(7), |index| array.at(&index))
        });
        let (tensor, widths) = (array.scatter(random, queue)?, &widths[first..]);
        let outcome = expected.expect_of(
            (random, queue),
            Tolerance::EXACT,
            || tensor.pad(widths, padding),
            |destination| tensor.pad_into(widths, padding, destination),
        );
        outcome.with_context(|| format!("{padding:?} of {widths:?} round {shape:?}"))?;
    }
    Ok(())
}

fn misfits(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::U8, &fixture.queue);
    let (small, large, empty) = (zeros(&[2, 3])?, zeros(&[2, 4])?, zeros(&[2, 1, 1, 0])?);
    expect_error(Tensor::concat(&[&small, &large], 0), "[2, 3] and [2, 4] do not fit")?;
    expect_error(Tensor::stack(&[&small, &large], 1), "[2, 3] and [2, 4] do not fit")?;
    expect_error(Tensor::concat(&[&small, &small.cast(DType::I8)?], 0), "x.cast(DType::I16)")?;
    expect_error(Tensor::stack(&[] as &[Tensor], 0), "at least one tensor")?;
    expect_error(small.pad(&[[1, 1]; 3], Padding::Edge), "has fewer axes")?;
    expect_error(small.pad(&[[usize::MAX; 2]], Padding::Edge), "too many elements")?;
    expect_error(empty.pad(&[[1, 0]], Padding::Wrap), "nothing to repeat along axis 3")?;
    expect_equal(&empty.pad(&[[1, 1]], Padding::constant(9))?.to_vec()?, &[9_u8; 4])?;
    expect_equal(Tensor::stack(&[&empty, &empty], 0)?.shape(), &[2, 2, 1, 1, 0])
}
