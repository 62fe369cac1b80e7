//! Pooling, on images of shape `[batch, channels, height, width]`. Its kernels are in `window`.

mod adaptive;
mod options;
mod spatial;

use core_graph::{Op, Pool, PoolKind};
use core_types::{Layout, Result};

pub use self::options::{Pool2d, Pooling};
use super::window::{Kind, Windows};
use crate::{Padding, Tensor, ops};

/// The mean of a larger window than this is left to a reduction, which adds in a tree and so has a
/// smaller rounding error.
const MAX_DIRECT_TERMS: usize = 1024;

impl Tensor {
    /// The greatest element of each window, or NaN if it has one. Padding is never chosen.
    ///
    /// # Errors
    /// If the rank is not 4, the dtype is complex, the window does not fit, or memory runs out.
    pub fn max_pool2d(&self, options: Pool2d) -> Result<Self> {
        self.pool(PoolKind::Max, options, None)
    }

    /// As [`max_pool2d`](Self::max_pool2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn max_pool2d_into(&self, options: Pool2d, destination: &Self) -> Result<()> {
        self.pool(PoolKind::Max, options, Some(destination)).map(drop)
    }

    /// The mean of each window. Padding counts as zeros, as it does in PyTorch.
    ///
    /// # Errors
    /// If the rank is not 4, the dtype is not a float, the window does not fit, or memory runs out.
    pub fn avg_pool2d(&self, options: Pool2d) -> Result<Self> {
        self.pool(PoolKind::Average, options, None)
    }

    /// As [`avg_pool2d`](Self::avg_pool2d), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn avg_pool2d_into(&self, options: Pool2d, destination: &Self) -> Result<()> {
        self.pool(PoolKind::Average, options, Some(destination)).map(drop)
    }

    fn pool(&self, kind: PoolKind, options: Pool2d, destination: Option<&Self>) -> Result<Self> {
        let Pool2d { size, sliding } = options;
        ops::apply(&Op::Pool(Pool { kind, size, sliding }), &[self], destination)
    }
}

pub(super) fn run(
    pool @ Pool { kind, size, sliding }: Pool,
    images: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let kind = match kind {
        PoolKind::Max => Kind::Maximum,
        PoolKind::Average if size[0].saturating_mul(size[1]) <= MAX_DIRECT_TERMS => Kind::Average,
        PoolKind::Average => return average_by_reduction(pool, images, result),
    };
    let shape = images.shape();
    let geometry = sliding.geometry(pool.kind.name(), [shape[2], shape[3]], size)?;
    Windows::new(kind, geometry, shape[1], result, images, None, None)?.run_directly()
}

/// Views each window as two more axes of the padded images, and takes the mean over those.
fn average_by_reduction(
    Pool { size, sliding, .. }: Pool,
    images: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let images = match sliding.padding {
        [0, 0] => images.clone(),
        padding => images.pad(&padding.map(|width| [width; 2]), Padding::constant(0))?,
    };
    let (layout, within, shape) = (images.layout(), &images.strides()[2..], result.shape());
    let between = [0, 1].map(|axis| {
        if shape[2 + axis] > 1 { within[axis] * sliding.stride[axis] as isize } else { 0 }
    });
    let strides = [&layout.strides()[..2], &between, within].concat();
    let windows = Layout::new(&[shape, &size].concat(), &strides, layout.offset())?;
    images.view(windows)?.mean_into([4, 5], result)
}
