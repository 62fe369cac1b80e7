//! Pooling to a given size, with windows that cover the input evenly.

use core_graph::PoolKind;
use core_types::Result;

use super::spatial::{check_input, with_indices};
use crate::destination::resolve;
use crate::ops::resample::{self, Table};
use crate::ops::window::axis::{per_axis, result_shape};
use crate::{Axes, Pooling, Tensor};

/// Pooling of the one to three axes that follow the batch and the channels, as in PyTorch. `sizes`
/// has one size for all of them, or a size for each.
impl Tensor {
    /// The means of windows that cover the input evenly, and give a result of these `sizes`.
    ///
    /// # Errors
    /// If the dtype is not a float, a spatial axis is empty, or memory runs out.
    pub fn adaptive_avg_pool(&self, sizes: &[usize]) -> Result<Self> {
        pool(PoolKind::Average, self, sizes, None)
    }

    /// As [`adaptive_avg_pool`](Self::adaptive_avg_pool), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn adaptive_avg_pool_into(&self, sizes: &[usize], destination: &Self) -> Result<()> {
        pool(PoolKind::Average, self, sizes, Some(destination)).map(drop)
    }

    /// The maxima of the windows of [`adaptive_avg_pool`](Self::adaptive_avg_pool).
    ///
    /// # Errors
    /// If the dtype is complex, a spatial axis is empty, or memory runs out.
    pub fn adaptive_max_pool(&self, sizes: &[usize]) -> Result<Self> {
        pool(PoolKind::Max, self, sizes, None)
    }

    /// As [`adaptive_max_pool`](Self::adaptive_max_pool), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn adaptive_max_pool_into(&self, sizes: &[usize], destination: &Self) -> Result<()> {
        pool(PoolKind::Max, self, sizes, Some(destination)).map(drop)
    }

    /// As [`adaptive_max_pool`](Self::adaptive_max_pool), with the indices that
    /// [`max_pool_with_indices`](Self::max_pool_with_indices) describes.
    ///
    /// # Errors
    /// Those of `adaptive_max_pool`.
    pub fn adaptive_max_pool_with_indices(&self, sizes: &[usize]) -> Result<(Self, Self)> {
        let maxima = self.adaptive_max_pool(sizes)?;
        with_indices(self, maxima.clone(), || tables(PoolKind::Max, self, &maxima.shape()[2..]))
    }
}

fn name(kind: PoolKind) -> &'static str {
    if kind == PoolKind::Max { "adaptive_max_pool" } else { "adaptive_avg_pool" }
}

fn pool(
    kind: PoolKind,
    input: &Tensor,
    sizes: &[usize],
    destination: Option<&Tensor>,
) -> Result<Tensor> {
    let given = check_input(name(kind), kind, input)?;
    let sizes = per_axis(name(kind), "sizes", sizes, given.len())?;
    let shape = result_shape(input.shape()[0], input.shape()[1], sizes.iter().copied());
    let result = resolve(name(kind), destination, (&shape, input.dtype()), &[input])?;
    let pairs = || given.iter().zip(&sizes);
    if result.layout().is_empty() {
        return Ok(result);
    } else if sizes.iter().all(|&size| size == 1) {
        let axes = Axes::from(&[2, 3, 4][..sizes.len()]).keep_dims();
        match kind {
            PoolKind::Max => input.max_into(axes, &result)?,
            PoolKind::Average => input.mean_into(axes, &result)?,
        }
    } else if *given != *sizes && pairs().all(|(given, size)| given % size == 0) {
        let windows = Pooling::new(&Vec::from_iter(pairs().map(|(given, size)| given / size)));
        match kind {
            PoolKind::Max => input.max_pool_into(&windows, &result)?,
            PoolKind::Average => input.avg_pool_into(&windows, &result)?,
        }
    } else {
        resample::chain(resample::cheapest_order(tables(kind, input, &sizes)?), input, &result)?;
    }
    Ok(result)
}

fn tables(kind: PoolKind, input: &Tensor, sizes: &[usize]) -> Result<Vec<Table>> {
    let table = |(axis, &outputs): (usize, &usize)| {
        let given = input.shape()[axis];
        let mut table = Table::new(
            (name(kind), kind.into()),
            (input, axis),
            outputs,
            given.div_ceil(outputs) + 1,
        )?;
        for output in 0..outputs {
            let [start, end] = [output, output + 1].map(|edge| edge as u128 * given as u128);
            let first = (start / outputs as u128) as usize;
            let taps = end.div_ceil(outputs as u128) as usize - first;
            table.push_window(first, taps, taps as f64);
        }
        Ok(table)
    };
    (2..).zip(sizes).map(table).collect()
}
