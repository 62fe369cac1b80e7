//! Pooling over one to three axes. The usual windows are one 2-D operation, and the others are
//! pooled along one axis after another.

use core_graph::{DTypeSet, Op, Pool, PoolKind};
use core_types::{DType, Error, Result};

use super::Pooling;
use crate::destination::resolve;
use crate::ops::resample::{self, Table};
use crate::ops::window::axis::{PerAxis, WindowAxis, result_shape, sliding, spatial};
use crate::{Tensor, ops};

/// Pooling of a tensor that has a batch, channels and one to three more axes, as in PyTorch.
impl Tensor {
    /// The greatest element of each window, or NaN if it has one. Padding is never chosen.
    ///
    /// # Errors
    /// If the dtype is complex, a window does not fit or holds only padding, or memory runs out.
    pub fn max_pool(&self, options: &Pooling) -> Result<Self> {
        Windows::new(PoolKind::Max, self, options)?.pool(None)
    }

    /// As [`max_pool`](Self::max_pool), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn max_pool_into(&self, options: &Pooling, destination: &Self) -> Result<()> {
        Windows::new(PoolKind::Max, self, options)?.pool(Some(destination)).map(drop)
    }

    /// As [`max_pool`](Self::max_pool), and where each maximum is, as an `i64` that counts through the
    /// spatial axes in row-major order. It is the first of equal elements, or the last NaN.
    ///
    /// # Errors
    /// Those of `max_pool`.
    pub fn max_pool_with_indices(&self, options: &Pooling) -> Result<(Self, Self)> {
        let windows = Windows::new(PoolKind::Max, self, options)?;
        with_indices(self, windows.pool(None)?, || windows.tables())
    }

    /// The mean of each window.
    ///
    /// # Errors
    /// If the dtype is not a float, the window does not fit, the divisor is 0, or memory runs out.
    pub fn avg_pool(&self, options: &Pooling) -> Result<Self> {
        Windows::new(PoolKind::Average, self, options)?.pool(None)
    }

    /// As [`avg_pool`](Self::avg_pool), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn avg_pool_into(&self, options: &Pooling, destination: &Self) -> Result<()> {
        Windows::new(PoolKind::Average, self, options)?.pool(Some(destination)).map(drop)
    }
}

/// Pairs the maxima of `input` with their positions.
pub(super) fn with_indices(
    input: &Tensor,
    maxima: Tensor,
    tables: impl FnOnce() -> Result<Vec<Table>>,
) -> Result<(Tensor, Tensor)> {
    let indices = match maxima.layout().is_empty() {
        true => Tensor::empty(maxima.shape(), DType::I64, input.queue()),
        false => resample::positions_of_maxima(&tables()?, input),
    };
    Ok((maxima, indices?))
}

/// Checks the dtype and the shape of what is pooled, and returns its spatial sizes.
pub(super) fn check_input<'a>(
    name: &'static str,
    kind: PoolKind,
    input: &'a Tensor,
) -> Result<&'a [usize]> {
    let accepted = if kind == PoolKind::Max { DTypeSet::Ordered } else { DTypeSet::Float };
    accepted.check(name, input.dtype())?;
    let sizes = spatial(name, input.shape())?;
    if sizes.contains(&0) {
        return Err(Error::invalid(name, format!("shape {:?} has nothing to pool", input.shape())));
    }
    Ok(sizes)
}

struct Windows<'a> {
    name: &'static str,
    kind: PoolKind,
    input: &'a Tensor,
    options: &'a Pooling,
    axes: PerAxis<WindowAxis>,
}

impl<'a> Windows<'a> {
    fn new(kind: PoolKind, input: &'a Tensor, options: &'a Pooling) -> Result<Self> {
        let name = if kind == PoolKind::Max { "max_pool" } else { "avg_pool" };
        let sizes = check_input(name, kind, input)?;
        if options.divisor == Some(0) {
            return Err(Error::invalid(name, "the divisor must not be 0"));
        }
        let axes = options.steps.place(name, sizes, &options.size, |_, axis| {
            let WindowAxis { window, padding, .. } = axis;
            if padding > window / 2 {
                return Err(format!(
                    "the padding {padding} must be at most half the window, {window}"
                ));
            }
            axis.count_windows(options.ceil_mode)
        })?;
        Ok(Self { name, kind, input, options, axes })
    }

    fn pool(&self, destination: Option<&Tensor>) -> Result<Tensor> {
        let Self { name, kind, input, ref axes, .. } = *self;
        let shape =
            result_shape(input.shape()[0], input.shape()[1], axes.iter().map(|axis| axis.output));
        let result = resolve(name, destination, (&shape, input.dtype()), &[input])?;
        let as_images = |axes: [WindowAxis; 2], input: &Tensor, result: &Tensor| {
            let pool = Pool { kind, size: axes.map(|axis| axis.window), sliding: sliding(axes) };
            ops::run(&Op::Pool(pool), &[input], result)
        };
        match axes[..] {
            _ if result.layout().is_empty() => {}
            [width] if self.is_usual() => {
                as_images(
                    [WindowAxis::identity(1), width],
                    &input.unsqueeze(2)?,
                    &result.unsqueeze(2)?,
                )?;
            }
            [height, width] if self.is_usual() => as_images([height, width], input, &result)?,
            _ => resample::chain(resample::cheapest_order(self.tables()?), input, &result)?,
        }
        Ok(result)
    }

    /// Whether the 2-D operation computes these windows.
    fn is_usual(&self) -> bool {
        let Pooling { counts_padding, divisor, .. } = *self.options;
        self.axes.iter().all(|axis| {
            let divides_by_window = divisor.is_none() && (counts_padding || axis.padding == 0);
            axis.dilation == 1
                && axis.padding <= axis.input
                && axis.count_windows(false) == Ok(axis.output)
                && (self.kind == PoolKind::Max || divides_by_window)
        })
    }

    fn tables(&self) -> Result<Vec<Table>> {
        (0..self.axes.len()).map(|at| self.table(at)).collect()
    }

    fn table(&self, at: usize) -> Result<Table> {
        let (&Self { name, input, options, .. }, axis) = (self, self.axes[at]);
        let mut table =
            Table::new((name, self.kind.into()), (input, at + 2), axis.output, axis.window)?
                .dilated(axis.dilation);
        let padded = WindowAxis { input: axis.padded() as usize, padding: 0, ..axis };
        let taps_of = |axis: WindowAxis, output| {
            axis.inside(axis.position(output, 0), axis.dilation, axis.window)
        };
        for output in 0..axis.output {
            let taps = taps_of(axis, output);
            if taps.is_empty() {
                let reason = format!("along axis {}, window {output} holds only padding", at + 2);
                return Err(Error::invalid(name, reason));
            }
            let first = axis.position(output, taps.start) as usize;
            let divisor = match options.divisor {
                Some(divisor) if at == 0 => divisor as f64,
                Some(_) => 1.0,
                None if options.counts_padding => taps_of(padded, output).len() as f64,
                None => taps.len() as f64,
            };
            table.push_window(first, taps.len(), divisor);
        }
        Ok(table)
    }
}
