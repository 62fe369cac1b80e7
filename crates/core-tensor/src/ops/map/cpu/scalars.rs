//! The primitives of element-wise formulas, for the types that the CPU computes in.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};

use bytemuck::Pod;
use core_graph::expr::scalar::{self, Any, Bits, Float, Integer, Number, Ordered, Real};
use core_types::Complex;

use crate::cpu::maths::Elementary;

/// A value whose operators follow framestride's rules rather than Rust's: integers wrap, for one.
#[derive(Clone, Copy)]
pub(super) struct Scalar<T>(T);

/// A value that a loop loads from a slice, or stores in one.
pub(super) trait Stored: Copy {
    type Element: Pod;

    fn load(element: Self::Element) -> Self;
    fn store(self) -> Self::Element;
}

/// Any byte but 0 is true.
impl Stored for Scalar<bool> {
    type Element = u8;

    #[inline(always)]
    fn load(element: u8) -> Self {
        Self(element != 0)
    }

    #[inline(always)]
    fn store(self) -> u8 {
        self.0.into()
    }
}

/// Defines methods that are always inlined, as they must be for a loop over them to vectorise.
macro_rules! inlined {
    ($($name:ident($($parameter:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameter)*) -> $result {
            $body
        }
    )*};
}

macro_rules! stored_as_itself {
    ($($T:ty),*) => {$(
        impl Stored for Scalar<$T> {
            type Element = $T;

            inlined! {
                load(element: $T) -> Self = Self(element);
                store(self) -> $T = self.0;
            }
        }
    )*};
}
// The unsigned ones are for choices, which move elements of any dtype as words.
stored_as_itself!(u8, u16, u32, u64, u128, i32, i64, f32, f64, Complex<f32>, Complex<f64>);

impl<T: Copy + PartialEq> Any for Scalar<T> {
    type Bool = Scalar<bool>;

    inlined! {
        equals(self, other: Self) -> Self::Bool = Scalar(self.0 == other.0);
        select(condition: Self::Bool, a: Self, b: Self) -> Self = if condition.0 { a } else { b };
    }
}

impl<T: Copy + PartialOrd> Ordered for Scalar<T> {
    inlined! {
        less(self, other: Self) -> Self::Bool = Scalar(self.0 < other.0);
        less_or_equal(self, other: Self) -> Self::Bool = Scalar(self.0 <= other.0);
    }
}

/// Implements operators on the inner values `$a` and `$b`.
macro_rules! operators {
    ($T:ty: $($trait:ident $method:ident |$a:ident $(, $b:ident)?| $body:expr;)*) => {$(
        impl $trait for Scalar<$T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self $(, Self($b): Self)?) -> Self {
                let Self($a) = self;
                Self($body)
            }
        }
    )*};
}

macro_rules! bits {
    ($($T:ty),*) => {$(
        impl Bits for Scalar<$T> {}

        operators! { $T:
            Not not |a| !a;
            BitAnd bitand |a, b| a & b;
            BitOr bitor |a, b| a | b;
            BitXor bitxor |a, b| a ^ b;
        }
    )*};
}
bits!(bool, i32, i64);

macro_rules! integers {
    ($($T:ty),*) => {$(
        operators! { $T:
            Neg neg |a| a.wrapping_neg();
            Add add |a, b| a.wrapping_add(b);
            Sub sub |a, b| a.wrapping_sub(b);
            Mul mul |a, b| a.wrapping_mul(b);
            Div div |a, b| if b == 0 { 0 } else { a.wrapping_div(b) };
            Rem rem |a, b| if b == 0 { 0 } else { a.wrapping_rem(b) };
        }

        impl Number for Scalar<$T> {
            type Real = Self;

            inlined!(abs(self) -> Self = Self(self.0.wrapping_abs()););
        }

        impl Real for Scalar<$T> {
            inlined! {
                constant(self, value: f64) -> Self = Self(value as $T);
                pow(self, exponent: Self) -> Self = Self(integer_power(self.0.into(), exponent.0.into()) as $T);
                minimum(self, other: Self) -> Self = Self(self.0.min(other.0));
                maximum(self, other: Self) -> Self = Self(self.0.max(other.0));
            }
        }

        impl Integer for Scalar<$T> {
            inlined! {
                shift_left(self, count: Self) -> Self =
                    Self(if (0..<$T>::BITS as $T).contains(&count.0) { self.0 << count.0 } else { 0 });
                shift_right(self, count: Self) -> Self =
                    Self(self.0 >> count.0.cast_unsigned().min((<$T>::BITS - 1).into()));
            }
        }
    )*};
}
integers!(i32, i64);

/// Exponentiation by squaring. A negative power rounds towards zero, as a division does.
fn integer_power(mut base: i64, mut exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let mut result = 1_i64;
    exponent &= i64::MAX;
    while exponent > 0 {
        result = result.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    result
}

macro_rules! floats {
    ($($T:ty),*) => {$(
        operators! { $T:
            Neg neg |a| -a;
            Add add |a, b| a + b;
            Sub sub |a, b| a - b;
            Mul mul |a, b| a * b;
            Div div |a, b| a / b;
            Rem rem |a, b| a % b;
        }

        impl Number for Scalar<$T> {
            type Real = Self;

            inlined!(abs(self) -> Self = Self(self.0.abs()););
        }

        impl Real for Scalar<$T> {
            inlined! {
                constant(self, value: f64) -> Self = Self(value as $T);
                pow(self, exponent: Self) -> Self =
                    Self(if exponent.0 == 2.0 { self.0 * self.0 } else { self.0.powf(exponent.0) });
                minimum(self, other: Self) -> Self = if other.0 < self.0 || other.0.is_nan() { other } else { self };
                maximum(self, other: Self) -> Self = if other.0 > self.0 || other.0.is_nan() { other } else { self };
            }
        }

        impl Float for Scalar<$T> {
            inlined! {
                is_nan(self) -> Self::Bool = Scalar(self.0.is_nan());
                floor(self) -> Self = Self(self.0.floor());
                ceil(self) -> Self = Self(self.0.ceil());
                round_ties_even(self) -> Self = Self(self.0.round_ties_even());
                sqrt(self) -> Self = Self(self.0.sqrt());
                exp(self) -> Self = Self(self.0.exponential());
                log(self) -> Self = Self(self.0.logarithm());
                sin(self) -> Self = Self(self.0.sin());
                cos(self) -> Self = Self(self.0.cos());
                tanh(self) -> Self = Self(self.0.hyperbolic_tangent());
                erf(self) -> Self = Self(self.0.error_function());
                atan2(self, x: Self) -> Self = Self(self.0.atan2(x.0));
            }
        }

        operators! { Complex<$T>:
            Neg neg |a| -a;
            Add add |a, b| a + b;
            Sub sub |a, b| a - b;
            Mul mul |a, b| a * b;
            // Smith's method, which squares nothing and so does not overflow early.
            Div div |a, b| {
                let is_steep = b.re.abs() < b.im.abs();
                let turn = |z: Complex<$T>| if is_steep { Complex::new(z.im, -z.re) } else { z };
                let (top, bottom) = (turn(a), turn(b));
                let ratio = bottom.im / bottom.re;
                let quotient = Complex::new(top.re + top.im * ratio, top.im - top.re * ratio)
                    / (bottom.re + bottom.im * ratio);
                if b == Complex::ZERO { a / 0.0 } else { quotient }
            };
        }

        impl scalar::Complex for Scalar<Complex<$T>> {
            inlined! {
                conj(self) -> Self = Self(self.0.conj());
                angle(self) -> Self::Real = Scalar(self.0.im.atan2(self.0.re));
            }
        }
    )*};
}
floats!(f32, f64);

impl Number for Scalar<Complex<f32>> {
    type Real = Scalar<f32>;

    /// The squares of an `f32` fit an `f64`, and unlike `hypot` this vectorises.
    #[inline(always)]
    fn abs(self) -> Self::Real {
        let (re, im) = (f64::from(self.0.re), f64::from(self.0.im));
        let is_infinite = re.is_infinite() || im.is_infinite();
        Scalar(if is_infinite { f32::INFINITY } else { (re * re + im * im).sqrt() as f32 })
    }
}

impl Number for Scalar<Complex<f64>> {
    type Real = Scalar<f64>;

    inlined!(abs(self) -> Self::Real = Scalar(self.0.re.hypot(self.0.im)););
}
