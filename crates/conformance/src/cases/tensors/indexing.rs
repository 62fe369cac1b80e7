//! Gathering and scattering.

use anyhow::{Context, Result};
use core_tensor::{DType, Graph, Queue, Tensor};
use fastrand::Rng;

use super::array::{Array, Tolerance, computable, indices, random_shape, thinned};
use super::value::Value;
use crate::cases::{expect_equal, expect_error};
use crate::guarded::Fixture;

cases!("indexing":
    gathers_of_random_views,
    selections_of_random_views,
    scatters_of_random_views,
    whole_rows_of_a_large_table,
    long_sums_keep_their_order,
    scalars_and_empty_tensors,
    indices_out_of_bounds_are_errors,
    a_graph_checks_the_indices_of_each_run,
    misfits_are_errors,
);

/// Indices of either dtype and either sign, along an axis of `size`.
fn random_indices(random: &mut Rng, shape: &[usize], size: usize) -> Array {
    let (dtype, size) = ([DType::I32, DType::I64][random.usize(..2)], size as i64);
    Array::from_fn(shape, dtype, |_| Value::Integer(random.i64(-size..size)))
}

/// Indices along `axis` of `shape`, as an array and as a view that is often broadcast. Along the
/// other axes they may be shorter than the shape.
fn indices_into(
    random: &mut Rng,
    shape: &[usize],
    axis: usize,
    queue: &Queue,
) -> Result<(Array, Tensor)> {
    let mut sizes = Vec::from_iter(shape.iter().map(|&size| size - random.usize(..=size / 3)));
    let others = shape.iter().product::<usize>() / shape[axis];
    let most = if random.bool() { 5 } else { (20_000 / others).clamp(2, 600) };
    sizes[axis] = random.usize(1..most);
    let stored = thinned(random, &sizes);
    let stored = random_indices(random, &stored, shape[axis]);
    let tensor = stored.scatter(random, queue)?.expand(&sizes)?;
    Ok((Array::from_fn(&sizes, stored.dtype, |at| stored.at(at)), tensor))
}

/// `place`, moved along `axis` of `shape` to `index`.
fn moved(place: &[usize], shape: &[usize], axis: usize, index: Value) -> Vec<usize> {
    let mut place = place.to_vec();
    place[axis] = index.integer().rem_euclid(shape[axis] as i64) as usize;
    place
}

fn gathers_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(1), &fixture.queue);
    for dtype in DType::ALL.repeat(3) {
        let shape = random_shape(random);
        let (axis, array) = (random.usize(..shape.len()), Array::any(random, &shape, dtype));
        let (picks, indices) = indices_into(random, &shape, axis, queue)?;
        let source = array.scatter(random, queue)?;
        let element = |at: &[usize]| array.at(&moved(at, &shape, axis, picks.at(at)));
        let outcome = Array::from_fn(&picks.shape, dtype, element).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || source.gather(axis as isize, &indices),
            |to| source.gather_into(axis as isize - shape.len() as isize, &indices, to),
        );
        outcome.with_context(|| format!("axis {axis} of {source:?} by {:?}", indices.layout()))?;
    }
    Ok(())
}

fn selections_of_random_views(fixture: &Fixture) -> Result<()> {
    let (random, queue) = (&mut Rng::with_seed(2), &fixture.queue);
    for dtype in DType::ALL.repeat(2) {
        let shape = random_shape(random);
        let (axis, mut selected) = (random.usize(..shape.len()), shape.clone());
        selected[axis] = random.usize(1..7);
        let list = random_indices(random, &[selected[axis]], shape[axis]);
        let array = Array::any(random, &shape, dtype);
        let (source, indices) = (array.scatter(random, queue)?, list.scatter(random, queue)?);
        let element = |at: &[usize]| array.at(&moved(at, &shape, axis, list.values[at[axis]]));
        let outcome = Array::from_fn(&selected, dtype, element).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || source.index_select(axis as isize, &indices),
            |to| source.index_select_into(axis as isize, &indices, to),
        );
        outcome.with_context(|| format!("axis {axis} of {dtype} {:?}", source.layout()))?;
    }
    Ok(())
}

fn scatters_of_random_views(fixture: &Fixture) -> Result<()> {
    type Allocating = fn(&Tensor, isize, &Tensor, &Tensor) -> core_tensor::Result<Tensor>;
    type Into = fn(&Tensor, isize, &Tensor, &Tensor, &Tensor) -> core_tensor::Result<()>;
    let (random, queue) = (&mut Rng::with_seed(3), &fixture.queue);
    let sums = computable(fixture.device(), DType::ALL).into_iter().map(|dtype| (dtype, true));
    let kinds = Vec::from_iter(DType::ALL.iter().map(|&dtype| (dtype, false)).chain(sums));
    for (dtype, adds) in kinds.repeat(2) {
        let (allocating, into): (Allocating, Into) = match adds {
            true => (Tensor::scatter_add, Tensor::scatter_add_into),
            false => (Tensor::scatter, Tensor::scatter_into),
        };
        let make = if adds && dtype.real().is_float() { Array::small } else { Array::any };
        let shape = random_shape(random);
        let (axis, base) = (random.usize(..shape.len()), make(random, &shape, dtype));
        let (places, place_tensor) = indices_into(random, &shape, axis, queue)?;
        let larger = Vec::from_iter(places.shape.iter().map(|size| size + random.usize(..4) / 3));
        let source = make(random, &larger, dtype);

        let mut exact = base.clone();
        for at in indices(&places.shape) {
            let place = moved(&at, &shape, axis, places.at(&at));
            let flat = shape.iter().zip(place).fold(0, |flat, (size, at)| flat * size + at);
            exact.values[flat] = match (exact.values[flat], source.at(&at)) {
                (_, new) if !adds => new,
                (Value::Integer(old), new) => Value::Integer(old.wrapping_add(new.integer())),
                (old, new) => Value::Complex(old.complex() + new.complex()),
            };
        }
        let (base, source) = (base.scatter(random, queue)?, source.scatter(random, queue)?);
        let outcome = Array::from_fn(&shape, dtype, |at| exact.at(at)).expect_of(
            (random, queue),
            Tolerance::EXACT,
            || allocating(&base, axis as isize, &place_tensor, &source),
            |to| into(&base, axis as isize, &place_tensor, &source, to),
        );
        outcome
            .with_context(|| format!("adds: {adds}, axis {axis}, {:?}", place_tensor.layout()))?;
    }
    Ok(())
}

/// The CPU's threads split this work in the middle of a row.
fn whole_rows_of_a_large_table(fixture: &Fixture) -> Result<()> {
    let (mut random, queue, [rows, columns]) = (Rng::with_seed(4), &fixture.queue, [301, 777]);
    let values = Vec::from_iter(0..(rows * columns) as i32);
    let picks = Vec::from_iter((0..rows).map(|_| random.i64(0..rows as i64)));
    let table = Tensor::from_slice(&values, &[rows, columns], queue)?;
    let list = Tensor::from_slice(&picks, &[rows], queue)?;
    let row = |at: usize| &values[at * columns..][..columns];
    let selected = Vec::from_iter(picks.iter().map(|&pick| row(pick as usize))).concat();
    expect_equal(&table.index_select(0, &list)?.to_vec()?, &selected)?;

    let mut scattered = values.clone();
    for (at, &pick) in picks.iter().enumerate() {
        scattered[pick as usize * columns..][..columns].copy_from_slice(row(at));
    }
    let places = list.unsqueeze(1)?.expand(table.shape())?;
    expect_equal(&table.scatter(0, &places, &table)?.to_vec()?, &scattered)
}

/// Another order would round differently. One place gets more terms than a loop of Vulkan's
/// emulator can have iterations.
fn long_sums_keep_their_order(fixture: &Fixture) -> Result<()> {
    let (mut random, queue, count) = (Rng::with_seed(5), &fixture.queue, 80_001);
    let terms = Vec::from_iter((0..count).map(|_| random.f32() - 0.25));
    let places = Vec::from_iter((0..count).map(|_| (random.i32(0..40) - 36).max(0)));
    let mut sums = [1.0_f32; 5];
    places.iter().zip(&terms).for_each(|(&place, term)| sums[place as usize] += term);
    let places = Tensor::from_slice(&places, &[count], queue)?;
    let terms = Tensor::from_slice(&terms, &[count], queue)?;
    let ones = Tensor::full(&[5], 1, DType::F32, queue)?;
    expect_equal(&ones.scatter_add(0, &places, &terms)?.to_vec()?, &sums)
}

fn scalars_and_empty_tensors(fixture: &Fixture) -> Result<()> {
    let full = |shape: &[usize], value: i64| Tensor::full(shape, value, DType::I64, &fixture.queue);
    let expect = |tensor: Tensor, shape: &[usize], values: &[i64]| {
        expect_equal(tensor.shape(), shape).and(expect_equal(&tensor.to_vec()?, values))
    };
    let (seven, zero, none) = (full(&[], 7)?, full(&[], 0)?, full(&[0], 0)?);
    expect(seven.gather(0, &full(&[2], -1)?)?, &[2], &[7, 7])?;
    expect(full(&[3], 5)?.gather(-1, &zero)?, &[], &[5])?;
    expect(seven.index_select(0, &full(&[1], 0)?)?, &[], &[7])?;
    expect(full(&[3, 2], 5)?.index_select(0, &zero)?, &[1, 2], &[5, 5])?;
    expect(full(&[3, 2], 5)?.index_select(1, &none)?, &[3, 0], &[])?;
    expect(none.gather(0, &none)?, &[0], &[])?;
    expect(seven.scatter_add(0, &zero, &seven)?, &[], &[14])?;
    expect(full(&[1, 2], 5)?.scatter(1, &none, &none)?, &[1, 2], &[5, 5])?;
    expect_error(none.gather(0, &zero), "out of bounds for axis 0 of size 0")
}

fn indices_out_of_bounds_are_errors(fixture: &Fixture) -> Result<()> {
    let (queue, words) = (&fixture.queue, "is out of bounds for axis 0 of size 40");
    let tensor = Tensor::zeros(&[40], DType::F32, queue)?;
    let bad = [40, -41, i32::MAX.into(), i32::MIN.into(), 1 << 32, i64::MAX, i64::MIN];
    for (index, count) in bad.into_iter().flat_map(|index| [(index, 3), (index, 40)]) {
        let mut list = vec![39_i64; count];
        list[1] = index;
        let dtype =
            if i32::try_from(index).is_ok() && count == 3 { DType::I32 } else { DType::I64 };
        let list = Tensor::from_slice(&list, &[count], queue)?.cast(dtype)?;
        expect_error(tensor.gather(0, &list), words)?;
        expect_error(tensor.index_select(0, &list), words)?;
        expect_error(tensor.scatter(0, &list, &tensor), words)?;
        expect_error(tensor.scatter_add(0, &list, &tensor), words)?;
    }
    Ok(())
}

fn a_graph_checks_the_indices_of_each_run(fixture: &Fixture) -> Result<()> {
    let queue = &fixture.device().queue()?;
    let table = Tensor::from_slice(&Vec::from_iter(0..50_i64), &[50], queue)?;
    let list = |index: i64| Tensor::full(&[40], index, DType::I64, queue);
    let mut graph = Graph::record(&[list(0)?], |inputs| {
        let picked = table.index_select(0, &inputs[0])?;
        Ok(vec![table.scatter_add(0, &inputs[0], &picked)?.cumsum(0)?.slice(0, 48.., 1)?])
    })?;
    expect_error(graph.run(&[list(50)?]), "is out of bounds for axis 0 of size 50")?;
    expect_equal(&graph.run(&[list(-1)?])?[0].to_vec()?, &[1176_i64, 1225 + 40 * 49])
}

fn misfits_are_errors(fixture: &Fixture) -> Result<()> {
    let zeros = |shape: &[usize], dtype| Tensor::zeros(shape, dtype, &fixture.queue);
    let (tensor, fitting) = (zeros(&[2, 3], DType::F32)?, zeros(&[2, 3], DType::I64)?);
    expect_error(tensor.gather(2, &fitting), "axis 2 is out of range")?;
    expect_error(tensor.gather(0, &tensor), "indices must be i64 or i32, and these are f32")?;
    expect_error(tensor.gather(0, &zeros(&[2], DType::I64)?), "must have the same rank")?;
    let long = zeros(&[3, 3], DType::I32)?;
    expect_error(tensor.gather(1, &long), "longer than the tensor along axis 0")?;
    expect_error(tensor.scatter(0, &long, &tensor), "longer than the source along axis 0")?;
    expect_error(tensor.scatter(0, &fitting, &fitting), "dtypes f32 and i64 differ")?;
    expect_error(tensor.index_select(0, &fitting), "a list of indices, and got shape [2, 3]")?;
    expect_error(tensor.gather_into(0, &fitting, &tensor), "overlaps")
}
