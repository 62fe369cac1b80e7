//! Cosine and sine transforms, as SciPy defines them.
//!
//! By Makhoul's method, each is one real transform of the same length, with its twiddle factors
//! fused into it. Its samples are the even ones and then the odd ones backwards. Its half spectrum
//! holds the first half of the coefficients as real parts, and the others backwards as imaginary
//! parts. A sine transform is a cosine transform with one side reversed, and alternate
//! signs on the other.

#![allow(clippy::missing_errors_doc, reason = "they are those of `Transform::rfft`")]

use std::f64::consts::FRAC_1_SQRT_2;

use super::{expect_real, real_table, table};
use core_types::internal::resolve_axis;

use crate::twiddles::{Roots, root};
use crate::{Callback, DType, Execution, Norm, Queue, Result, Tensor, Transform};

/// Up to this length, a product by a matrix costs less than the copies round a transform.
const LONGEST_BY_MATRIX: usize = 64;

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
        let (shape, queue) = (input.shape(), input.queue());
        let forward = Transform { name: self.name, ..Transform::ihfft(&[axis]) }.norm(Norm::None);
        let (half_shape, complex) = forward.result(input.into())?;
        let at = resolve_axis(self.name, axis, shape.len())?;
        let (length, is_two) = (shape[at], (self.variant == DctType::Two) != self.is_inverse);
        let output = Tensor::empty(shape, complex.real(), queue)?;
        if length <= LONGEST_BY_MATRIX {
            let [lines, results] =
                [&input.cast(output.dtype())?, &output].map(|tensor| tensor.transpose(axis, -1));
            lines?.matmul_into(&self.matrix(length, is_two, &output)?, &results?)?;
            return Ok(output);
        }
        let twiddles = self.twiddles(length, is_two, complex, queue)?;
        let twiddles = [&(at + 1..shape.len()).try_fold(twiddles, |table, _| table.unsqueeze(-1))?];
        let (multiply, spectrum) =
            (Callback::multiply(complex), Tensor::empty(&half_shape, complex, queue)?);
        let samples = Tensor::empty(shape, output.dtype(), queue)?;

        // Each pair is a part of the signal or of the coefficients, and its place in the transform.
        let (signal, coefficients) = if is_two { (input, &output) } else { (&output, input) };
        let coefficients =
            if self.is_sine { coefficients.flip(axis)? } else { coefficients.clone() };
        let (evens, points) = (length.div_ceil(2), length / 2 + 1);
        let even = [signal.slice(axis, .., 2)?, samples.slice(axis, ..evens, 1)?];
        let odd = [signal.slice(axis, 1.., 2)?, samples.slice(axis, evens.., -1)?];
        let lower = [coefficients.slice(axis, ..points, 1)?, spectrum.real()?];
        // Type II has the middle coefficient of an even length twice, and must store it only once.
        let upper_len = if is_two { evens } else { points } - 1;
        let upper = [
            coefficients.slice(axis, length - upper_len.., -1)?,
            spectrum.imag()?.slice(axis, 1..=upper_len, 1)?,
        ];
        let negate = || if self.is_sine { odd[1].neg_into(&odd[1]) } else { Ok(()) };
        if is_two {
            even[0].cast_into(&even[1])?;
            odd[0].cast_into(&odd[1])?;
            negate()?;
            let execution = Execution::new().store_data(&twiddles);
            forward.store(multiply).apply_into_with(&samples, &spectrum, &execution)?;
            lower[1].copy_into(&lower[0])?;
            upper[1].copy_into(&upper[0])?;
        } else {
            lower[0].cast_into(&lower[1])?;
            upper[0].cast_into(&upper[1])?;
            spectrum.imag()?.slice(axis, ..1, 1)?.fill(0)?;
            let backward = Transform { name: self.name, ..Transform::hfft(&[axis]) };
            let execution = Execution::new().load_data(&twiddles);
            backward
                .length(length)
                .load(multiply)
                .apply_into_with(&spectrum, &samples, &execution)?;
            negate()?;
            even[1].copy_into(&even[0])?;
            odd[1].copy_into(&odd[0])?;
        }
        Ok(output)
    }

    /// The normalisation of the first coefficient, and of the others.
    fn scales(&self, length: usize, is_two: bool) -> [f64; 2] {
        let first = match (self.norm, is_two) {
            (Norm::Ortho, true) => FRAC_1_SQRT_2,
            (Norm::Ortho, false) => 2.0 * FRAC_1_SQRT_2,
            _ => 1.0,
        };
        let scale =
            self.norm.factor(self.is_inverse, 2.0 * length as f64) * if is_two { 2.0 } else { 1.0 };
        [first * scale, scale]
    }

    /// The whole transform, as a matrix that multiplies a row. It has the dtype and the queue of `like`.
    fn matrix(&self, length: usize, is_two: bool, like: &Tensor) -> Result<Tensor> {
        let [first, scale] = self.scales(length, is_two);
        let cosines = Vec::from_iter((0..4 * length).map(|power| root(power, 4 * length).re));
        let entry = |at: usize| {
            let (from, to) = (at / length, at % length);
            let (sample, k) = if is_two { (from, to) } else { (to, from) };
            let k = if self.is_sine { length - 1 - k } else { k };
            let sign = if self.is_sine && sample % 2 == 1 { -1.0 } else { 1.0 };
            // In type III, each coefficient but the first stands for its mirror image too.
            let scale = if k == 0 { first } else { scale * if is_two { 1.0 } else { 2.0 } };
            sign * scale * cosines[k * (2 * sample + 1) % (4 * length)]
        };
        real_table(length * length, like.dtype(), like.queue(), entry)?.reshape(&[length, length])
    }

    /// The factor of each point of the half spectrum, with the normalisation.
    fn twiddles(&self, length: usize, is_two: bool, dtype: DType, queue: &Queue) -> Result<Tensor> {
        let ([first, scale], roots) = (self.scales(length, is_two), Roots::<f64>::new(4 * length));
        table(length / 2 + 1, dtype, queue, |k| {
            let root = roots.get(k).widen() * if k == 0 { first } else { scale };
            if is_two { root.conj() } else { root }
        })
    }
}
