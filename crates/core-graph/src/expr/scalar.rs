//! The primitives that element-wise formulas are written in, with a trait for each set of dtypes.
//!
//! `core-tensor` implements them for real values, to get the CPU's loops. This crate implements them
//! for symbols, to print the GPU's kernels. A type here is always a
//! [compute dtype](crate::compute_dtype), or `bool`.

#![allow(missing_docs, reason = "each method is the usual function of its name")]

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

/// An element of any dtype.
pub trait Any: Copy {
    /// The result of a comparison.
    type Bool: Copy + Not<Output = Self::Bool>;

    fn equals(self, other: Self) -> Self::Bool;
    fn select(condition: Self::Bool, if_true: Self, if_false: Self) -> Self;
}

/// An integer, a float or a `bool`. Every comparison with NaN is false.
pub trait Ordered: Any {
    fn less(self, other: Self) -> Self::Bool;
    fn less_or_equal(self, other: Self) -> Self::Bool;
}

/// An integer or a `bool`.
pub trait Bits:
    Any + Not<Output = Self> + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
{
}

/// An integer, a float or a complex number. Integers wrap, and give 0 for a divisor of 0.
pub trait Number:
    Any
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    /// The type of a complex number's parts. For any other number it is the type itself.
    type Real;

    fn abs(self) -> Self::Real;
}

/// An integer or a float.
pub trait Real: Number<Real = Self> + Ordered + Rem<Output = Self> {
    /// `value`, in the same type as `self`.
    fn constant(self, value: f64) -> Self;
    fn pow(self, exponent: Self) -> Self;
    /// NaN if either is.
    fn minimum(self, other: Self) -> Self;
    /// NaN if either is.
    fn maximum(self, other: Self) -> Self;
}

/// An integer. A shift by a negative count, or by all its bits or more, shifts every bit out.
pub trait Integer: Real + Bits {
    fn shift_left(self, count: Self) -> Self;
    fn shift_right(self, count: Self) -> Self;
}

/// A float.
pub trait Float: Real {
    fn is_nan(self) -> Self::Bool;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn sqrt(self) -> Self;
    fn exp(self) -> Self;
    fn log(self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;
    fn tanh(self) -> Self;
    fn erf(self) -> Self;
    fn atan2(self, x: Self) -> Self;
}

/// A complex number.
pub trait Complex: Number {
    fn conj(self) -> Self;
    fn angle(self) -> Self::Real;
}
