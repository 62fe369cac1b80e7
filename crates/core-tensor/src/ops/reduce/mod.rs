//! Sums, extremes and softmax, over any axes.

mod axes;
mod complex_product;
mod cpu;
pub(crate) mod gpu;
mod plan;
pub(super) mod softmax;

use core_graph::{Op, Reduce, ReduceKind};
use core_types::Result;

pub use self::axes::Axes;
pub(crate) use self::cpu::folds::{Fold, Ordered, Sum};
use self::plan::{Kind, Plan};
use crate::walk::{Axis, Walk};
use crate::{Tensor, ops};

macro_rules! reductions {
    ($($(#[$doc:meta])* $kind:ident $name:ident $into:ident;)*) => {
        /// Reductions. The result lacks the reduced axes, unless [`Axes::keep_dims`] keeps them.
        impl Tensor {$(
            $(#[$doc])*
            ///
            /// # Errors
            /// If an axis is out of bounds or repeated, the dtype does not suit, an extreme is asked of
            /// no elements, or memory runs out.
            pub fn $name(&self, axes: impl Into<Axes>) -> Result<Self> {
                self.reduce(ReduceKind::$kind, &axes.into(), None)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into `destination`.")]
            ///
            /// # Errors
            /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
            pub fn $into(&self, axes: impl Into<Axes>, destination: &Self) -> Result<()> {
                self.reduce(ReduceKind::$kind, &axes.into(), Some(destination)).map(drop)
            }
        )*}
    };
}

reductions! {
    /// The sum. That of integers or of `bool` is an `i64`, which wraps.
    Sum sum sum_into;
    /// The mean of floats or complex numbers. That of no elements is NaN.
    Mean mean mean_into;
    /// The product. That of integers or of `bool` is an `i64`, which wraps.
    Prod prod prod_into;
    /// The least element, or NaN if there is one.
    Min min min_into;
    /// The greatest element, or NaN if there is one.
    Max max max_into;
    /// Where the first [`min`](Self::min) is, as an `i64` that counts through the axes in row-major order.
    ArgMin argmin argmin_into;
    /// Where the first [`max`](Self::max) is, as an `i64` that counts through the axes in row-major order.
    ArgMax argmax argmax_into;
}

impl Tensor {
    fn reduce(&self, kind: ReduceKind, axes: &Axes, destination: Option<&Self>) -> Result<Self> {
        let reduce = Reduce {
            kind,
            axes: axes.resolve(kind.name(), self.shape())?,
            keeps_dims: axes.keeps_dims,
        };
        ops::apply(&Op::Reduce(reduce), &[self], destination)
    }
}

pub(super) fn run(
    Reduce { kind, axes, keeps_dims }: Reduce,
    source: &Tensor,
    result: &Tensor,
) -> Result<()> {
    let mut result = result.clone();
    for axis in (0..source.layout().rank()).filter(|&axis| !keeps_dims && axes.contains(axis)) {
        result = result.unsqueeze(axis as isize)?;
    }
    if source.dtype().is_complex() && kind == ReduceKind::Prod {
        complex_product::run(axes, source, &result)
    } else if source.dtype().is_complex() {
        plan::run(kind.into(), axes, &source.real()?, &result.real()?, None)?;
        plan::run(kind.into(), axes, &source.imag()?, &result.imag()?, None)
    } else {
        plan::run(kind.into(), axes, source, &result, None)
    }
}

/// Multiplies matrices by vectors on a GPU. The tensors are the matrices, the result and the
/// vectors, all trimmed. `outputs` has strides in all three, and `k` in the matrices and the
/// vectors.
pub(crate) fn sum_products(
    outputs: Walk<3>,
    k: Axis<2>,
    [matrices, result, vectors]: [&Tensor; 3],
) -> Result<()> {
    let plan = Plan { kind: Kind::SumOfProducts, outputs, elements: Walk::new([k], [0; 2]) };
    gpu::run(plan, matrices, result, Some(vectors))
}
