//! Convolution and correlation by FFT.

use core_types::internal::resolve_axes;

use crate::operand::Dims;
use crate::problem::precision_of;
use crate::{Callback, Error, Execution, Result, Tensor, Transform, next_fast_len};

/// Which part of a convolution is kept, as SciPy's `mode` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvolutionMode {
    /// Every position at which the two operands overlap.
    #[default]
    Full,
    /// The central part of the full result, with the size of the first operand.
    Same,
    /// Only the positions at which the smaller operand lies wholly within the larger.
    Valid,
}

/// The linear convolution of two tensors of one rank along `axes`. The other axes are broadcast. The
/// result is real if both are, and may be a view of a larger tensor.
///
/// # Errors
/// If the ranks, precisions or devices differ, the other axes do not broadcast, a size along `axes`
/// is 0, or memory runs out.
pub fn convolve(a: &Tensor, b: &Tensor, axes: &[isize], mode: ConvolutionMode) -> Result<Tensor> {
    combine("convolve", a, b, axes, mode, None)
}

/// The cross-correlation: the convolution of `a` with the reversed conjugate of `b`.
///
/// # Errors
/// Those of [`convolve`].
pub fn correlate(a: &Tensor, b: &Tensor, axes: &[isize], mode: ConvolutionMode) -> Result<Tensor> {
    resolve_axes("correlate", axes, b.shape().len())?;
    let reversed = axes.iter().try_fold(b.clone(), |b, &axis| b.flip(axis))?;
    combine("correlate", a, &reversed, axes, mode, b.dtype().is_complex().then(Callback::conjugate))
}

fn combine(
    name: &'static str,
    a: &Tensor,
    b: &Tensor,
    axes: &[isize],
    mode: ConvolutionMode,
    on_b: Option<Callback>,
) -> Result<Tensor> {
    let (rank, precision) = (a.shape().len(), precision_of(name, a.dtype())?);
    let refuse = |problem: &str| {
        Err(Error::invalid(name, format!("shapes {:?} and {:?} {problem}", a.shape(), b.shape())))
    };
    a.device().expect_same(name, b.device())?;
    if precision_of(name, b.dtype())? != precision {
        return Err(Error::DTypeMismatch {
            operation: name,
            expected: a.dtype(),
            actual: b.dtype(),
        });
    }
    if b.shape().len() != rank {
        return refuse("differ in rank");
    }
    let (resolved, mut shape) = (resolve_axes(name, axes, rank)?, Dims::from(a.shape()));
    for (axis, (size, &other)) in shape.iter_mut().zip(b.shape()).enumerate() {
        match (resolved.contains(&axis), *size, other) {
            (true, 0, _) | (true, _, 0) => {
                return refuse(&format!("have nothing along axis {axis}"));
            }
            (true, ..) | (false, _, 1) => {}
            (false, 1, _) => *size = other,
            _ if *size != other => return refuse(&format!("do not broadcast along axis {axis}")),
            _ => {}
        }
    }
    let sizes: Dims<_> = resolved.iter().map(|&axis| [a.shape()[axis], b.shape()[axis]]).collect();
    if mode == ConvolutionMode::Valid
        && sizes.iter().any(|[a, b]| a < b)
        && sizes.iter().any(|[a, b]| a > b)
    {
        return refuse("have no valid part: neither lies within the other");
    }

    // An even length lets a real transform do half the work.
    let lengths: Dims<_> =
        sizes.iter().map(|[a, b]| 2 * next_fast_len((a + b - 1).div_ceil(2))).collect();
    let is_real = !axes.is_empty() && !a.dtype().is_complex() && !b.dtype().is_complex();
    let pair = if is_real {
        [Transform::rfft, Transform::irfft]
    } else {
        [Transform::fft, Transform::ifft]
    };
    let [forward, inverse] = pair.map(|kind| Transform { name, ..kind(axes) }.lengths(&lengths));
    let filter = on_b
        .into_iter()
        .fold(forward.clone(), Transform::load)
        .apply_with(b, &Execution::new().queue(a.queue()))?;
    let multiplying = forward.store(Callback::multiply(filter.dtype()));
    let product =
        multiplying.apply_with(&a.expand(&shape)?, &Execution::new().store_data(&[&filter]))?;
    let whole = inverse.apply(&product)?;

    let whole = if a.dtype().is_complex() || b.dtype().is_complex() || is_real {
        whole
    } else {
        whole.real()?
    };
    axes.iter().zip(sizes).try_fold(whole, |result, (&axis, [a, b])| {
        let kept = match mode {
            ConvolutionMode::Full => a + b - 1,
            ConvolutionMode::Same => a,
            ConvolutionMode::Valid => a.abs_diff(b) + 1,
        };
        let start = (a + b - 1 - kept) / 2;
        result.slice(axis, start..start + kept, 1)
    })
}
