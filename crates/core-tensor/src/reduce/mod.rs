//! Sums, extremes and softmax, over any axes.

mod axes;
mod cpu;
mod folds;
pub(crate) mod kernel;
pub(crate) mod softmax_kernel;

use core_types::{DType, Error, Layout, Result};

pub use self::axes::Axes;
use self::axes::AxisSet;
pub(crate) use self::folds::Ordered;
use crate::Tensor;
use crate::checks::{Shape, Takes};
use crate::destination::resolve;
use crate::elementwise::op::Op;
use crate::elementwise::{self, Input};
use crate::number::held;
use crate::walk::{Axis, Walk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Sum,
    Mean,
    /// Of each element less its output's shift.
    SumOfExponentials,
    /// Of each element times its own factor, which lies in the shifts. Only a GPU does this.
    SumOfProducts,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

impl Kind {
    fn is_extreme(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
    }

    fn gives_index(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }

    fn takes(self) -> Takes {
        match self {
            Self::Sum => Takes::Any,
            Self::Mean => Takes::Inexact,
            Self::SumOfExponentials | Self::SumOfProducts => Takes::Floats,
            _ => Takes::Ordered,
        }
    }

    fn result_dtype(self, dtype: DType) -> DType {
        if self.gives_index() || self == Self::Sum && Takes::Bits.has(dtype) {
            DType::I64
        } else {
            dtype
        }
    }
}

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
                self.reduce(stringify!($name), Kind::$kind, &axes.into(), None)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into `destination`.")]
            ///
            /// # Errors
            /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
            pub fn $into(&self, axes: impl Into<Axes>, destination: &Self) -> Result<()> {
                self.reduce(stringify!($name), Kind::$kind, &axes.into(), Some(destination)).map(drop)
            }
        )*}
    };
}

reductions! {
    /// The sum. That of integers or of `bool` is an `i64`, which wraps.
    Sum sum sum_into;
    /// The mean of floats or complex numbers. That of no elements is NaN.
    Mean mean mean_into;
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
    /// `e^x`, scaled so that it sums to 1 over `axes`. Large values do not overflow.
    ///
    /// # Errors
    /// If an axis is out of bounds or repeated, the dtype is not a float, or memory runs out.
    pub fn softmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.softmax_to(&axes.into(), None)
    }

    /// As [`softmax`](Self::softmax), into `destination`.
    ///
    /// # Errors
    /// Also if the destination is not what the result would be, or overlaps itself or this tensor.
    pub fn softmax_into(&self, axes: impl Into<Axes>, destination: &Self) -> Result<()> {
        self.softmax_to(&axes.into(), Some(destination)).map(drop)
    }

    fn softmax_to(&self, axes: &Axes, destination: Option<&Self>) -> Result<Self> {
        Takes::Floats.check("softmax", self.dtype())?;
        let reduced = axes.resolve("softmax", self.layout())?;
        let result = resolve("softmax", destination, (self.shape(), self.dtype()), &[self])?;
        if result.layout().is_empty() {
            return Ok(result);
        }
        if !self.device().is_cpu() && softmax_kernel::run_if_rows_fit(reduced, self, &result)? {
            return Ok(result);
        }
        let shape = self.shape_after(reduced, true);
        let scratch =
            || resolve("softmax", None, (&shape, held(self.dtype())), &[&self.to(result.queue())?]);
        let (greatest, totals) = (scratch()?, scratch()?);
        run(Kind::Max, reduced, self, &greatest, None)?;
        run(Kind::SumOfExponentials, reduced, self, &totals, Some(&greatest))?;
        elementwise::run(
            Op::Softmax,
            self.dtype(),
            [self.clone(), greatest, totals].map(Input::Tensor),
            &result,
        )?;
        Ok(result)
    }

    fn shape_after(&self, reduced: AxisSet, keeps_dims: bool) -> Shape {
        let size =
            |(axis, &size)| if reduced.has(axis) { keeps_dims.then_some(1) } else { Some(size) };
        self.shape().iter().enumerate().filter_map(size).collect()
    }

    fn reduce(
        &self,
        operation: &'static str,
        kind: Kind,
        axes: &Axes,
        destination: Option<&Self>,
    ) -> Result<Self> {
        kind.takes().check(operation, self.dtype())?;
        let reduced = axes.resolve(operation, self.layout())?;
        let mut reduced_axes = (0..self.layout().rank()).filter(|&axis| reduced.has(axis));
        if let Some(axis) =
            reduced_axes.clone().find(|&axis| kind.is_extreme() && self.shape()[axis] == 0)
        {
            let reason =
                format!("axis {axis} of shape {:?} has no elements to choose from", self.shape());
            return Err(Error::invalid(operation, reason));
        }
        let shape = self.shape_after(reduced, axes.keeps_dims);
        let result =
            resolve(operation, destination, (&shape, kind.result_dtype(self.dtype())), &[self])?;
        let mut kept = result.clone();
        if !axes.keeps_dims {
            kept = reduced_axes.try_fold(kept, |kept, axis| kept.unsqueeze(axis as isize))?;
        }
        if self.dtype().is_complex() {
            run(kind, reduced, &self.real()?, &kept.real()?, None)?;
            run(kind, reduced, &self.imag()?, &kept.imag()?, None)?;
        } else {
            run(kind, reduced, self, &kept, None)?;
        }
        Ok(result)
    }
}

/// A reduction of at least one element to each of at least one output.
#[derive(Clone, Debug)]
struct Plan {
    kind: Kind,
    /// Positions in the source, the result and the shifts.
    outputs: Walk<3>,
    /// For one output: how far each element is from there in the source, and its index.
    elements: Walk<2>,
}

impl Plan {
    /// Whether an output's elements are nearer to each other in memory than to the next output's.
    fn elements_are_denser(&self) -> bool {
        spacing(&self.elements.axes[0]) <= spacing(&self.outputs.axes[0])
    }

    fn divisor(&self) -> usize {
        if self.kind == Kind::Mean { self.elements.count() } else { 1 }
    }
}

/// Orders axes by how far apart their elements are in the source. One that does not move comes last.
fn spacing<const SIDES: usize>(axis: &Axis<SIDES>) -> (bool, bool, isize) {
    (axis.size == 1, axis.strides[0] == 0, axis.strides[0])
}

/// Multiplies matrices by vectors on a GPU. The tensors are trimmed, and are the matrices, the
/// result and the vectors. `outputs` has positions in each, and `depth` in the first and the last.
pub(crate) fn sum_products(
    outputs: Walk<3>,
    depth: Axis<2>,
    [matrices, result, vectors]: [&Tensor; 3],
) -> Result<()> {
    let plan = Plan { kind: Kind::SumOfProducts, outputs, elements: Walk::new([depth], [0; 2]) };
    kernel::run(plan, matrices, result, Some(vectors))
}

/// The result and the shifts have the source's rank, and size 1 along the reduced axes.
fn run(
    kind: Kind,
    reduced: AxisSet,
    source: &Tensor,
    result: &Tensor,
    shifts: Option<&Tensor>,
) -> Result<()> {
    if source.layout().is_empty() {
        return if kind == Kind::Mean { result.fill(f64::NAN) } else { result.fill(0) };
    }
    let (source, result) = (source.trimmed()?, result.trimmed()?);
    let layouts = [source.layout(), result.layout(), shifts.unwrap_or(&result).layout()];
    let axes = source.shape().iter().copied().enumerate().rev();
    let outputs = (axes.clone().filter(|&(axis, _)| !reduced.has(axis)))
        .map(|(axis, size)| Axis { size, strides: layouts.map(|layout| layout.strides()[axis]) });
    // Where indices do not matter, they do not keep axes from merging.
    let mut index_stride = isize::from(kind.gives_index());
    let elements = axes.filter(|&(axis, _)| reduced.has(axis)).map(|(axis, size)| {
        let strides = [source.strides()[axis], index_stride];
        index_stride *= size as isize;
        Axis { size, strides }
    });
    let start = layouts.map(|layout| Layout::offset(layout) as isize);
    let plan =
        Plan { kind, outputs: Walk::new(outputs, start), elements: Walk::new(elements, [0; 2]) };
    tracing::trace!(?plan, "reduce");
    if result.device().is_cpu() {
        cpu::run(plan, &source, &result, shifts)
    } else {
        kernel::run(plan, &source, &result, shifts)
    }
}
