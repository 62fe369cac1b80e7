//! Cosine and sine transforms, as SciPy defines them.
//!
//! Each is one real transform of twice the length, with the zero padding and the twiddle factors
//! fused into it. A sine transform is a cosine transform with one side reversed, and alternate
//! signs on the other.

#![allow(clippy::missing_errors_doc, reason = "they are those of `Transform::rfft`")]

use std::f64::consts::FRAC_1_SQRT_2;

use super::{expect_real, real_table, table};
use core_types::internal::resolve_axis;

use crate::problem::{complex_of, precision_of};
use crate::twiddles::root;
use crate::{Callback, Execution, Norm, Result, Tensor, Transform};

/// The type of a cosine or sine transform. Each is the other's inverse, up to a factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DctType {
    /// Type II, which is the usual one.
    #[default]
    Two,
    /// Type III.
    Three,
}

/// The cosine transform of reals along `axis`.
pub fn dct(input: &Tensor, variant: DctType, axis: isize, norm: Norm) -> Result<Tensor> {
    Trigonometric { name: "dct", is_sine: false, is_inverse: false, variant, norm }
        .apply(input, axis)
}

/// The inverse of [`dct`] with the same arguments.
pub fn idct(input: &Tensor, variant: DctType, axis: isize, norm: Norm) -> Result<Tensor> {
    Trigonometric { name: "idct", is_sine: false, is_inverse: true, variant, norm }
        .apply(input, axis)
}

/// The sine transform of reals along `axis`.
pub fn dst(input: &Tensor, variant: DctType, axis: isize, norm: Norm) -> Result<Tensor> {
    Trigonometric { name: "dst", is_sine: true, is_inverse: false, variant, norm }
        .apply(input, axis)
}

/// The inverse of [`dst`] with the same arguments.
pub fn idst(input: &Tensor, variant: DctType, axis: isize, norm: Norm) -> Result<Tensor> {
    Trigonometric { name: "idst", is_sine: true, is_inverse: true, variant, norm }
        .apply(input, axis)
}

struct Trigonometric {
    name: &'static str,
    is_sine: bool,
    is_inverse: bool,
    variant: DctType,
    norm: Norm,
}

impl Trigonometric {
    fn apply(&self, input: &Tensor, axis: isize) -> Result<Tensor> {
        expect_real(self.name, input)?;
        let (rank, queue) = (input.shape().len(), input.queue());
        let (precision, at) =
            (precision_of(self.name, input.dtype())?, resolve_axis(self.name, axis, rank)?);
        let (length, is_two) =
            (input.shape()[at], (self.variant == DctType::Two) != self.is_inverse);
        let first = match (self.norm, is_two) {
            (Norm::Ortho, true) => FRAC_1_SQRT_2,
            (Norm::Ortho, false) => 2.0 * FRAC_1_SQRT_2,
            _ => 1.0,
        };
        let scale =
            self.norm.factor(self.is_inverse, 2.0 * length as f64) * if is_two { 2.0 } else { 1.0 };
        let twiddle = |k| root(k, 4 * length.max(1)) * if k == 0 { first * scale } else { scale };
        let twiddles = table(length + usize::from(is_two), complex_of(precision), queue, twiddle)?;
        let twiddles = [&(at + 1..rank).try_fold(twiddles, |twiddles, _| twiddles.unsqueeze(-1))?];
        let signs =
            |len| self.is_sine.then(|| real_table(len, precision, queue, |n| [1.0, -1.0][n % 2]));
        let signs = signs(if is_two { length } else { 2 * length }).transpose()?;
        let (signs, alternate) =
            (Vec::from_iter(&signs), self.is_sine.then(|| Callback::window(axis)));
        let reversed =
            |tensor: &Tensor| if self.is_sine { tensor.flip(axis) } else { Ok(tensor.clone()) };

        let base = if is_two { Transform::rfft(&[axis]) } else { Transform::hfft(&[axis]) };
        let (base, multiply) = (
            Transform { name: self.name, ..base }.length(2 * length),
            Callback::multiply(twiddles[0].dtype()),
        );
        let result = if is_two {
            let transform = alternate
                .into_iter()
                .fold(base, Transform::load)
                .store(multiply)
                .store(Callback::real_part());
            let whole = transform
                .apply_with(input, &Execution::new().load_data(&signs).store_data(&twiddles))?;
            reversed(&whole.slice(axis, ..length, 1)?)?
        } else {
            let transform = alternate.into_iter().fold(base.load(multiply), Transform::store);
            let whole = transform.apply_with(
                &reversed(input)?,
                &Execution::new().load_data(&twiddles).store_data(&signs),
            )?;
            whole.slice(axis, ..length, 1)?
        };
        result.contiguous()
    }
}
