//! Complex arithmetic over anything that adds and multiplies: a scalar, a SIMD vector, or a
//! variable in the source of a generated kernel.

use std::ops::{Add, Mul, Neg, Sub};

use core_types::{Complex, Element};

pub(crate) trait Value:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// `number`, as a value of the same kind as this one.
    fn constant(self, number: f64) -> Self;

    /// `self * factor + term`.
    #[inline(always)]
    fn times_plus(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    /// `self * factor - term`.
    #[inline(always)]
    fn times_minus(self, factor: Self, term: Self) -> Self {
        self * factor - term
    }
}

/// A precision in which transforms are computed.
pub(crate) trait Real: Value + Element + rustfft::FftNum + Into<f64> + Default {
    fn of(number: f64) -> Self;
}

macro_rules! reals {
    ($($real:ty),*) => {$(
        impl Value for $real {
            #[inline(always)]
            fn constant(self, number: f64) -> Self {
                number as Self
            }
        }

        impl Real for $real {
            #[inline(always)]
            fn of(number: f64) -> Self {
                number as Self
            }
        }
    )*};
}
reals!(f32, f64);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Point<V> {
    pub(crate) re: V,
    pub(crate) im: V,
}

// SAFETY: two fields of one type leave no padding.
unsafe impl<T: Real> bytemuck::Zeroable for Point<T> {}
// SAFETY: as above.
unsafe impl<T: Real> bytemuck::Pod for Point<T> {}

impl<T: Real> Point<T> {
    pub(crate) fn of(number: Complex<f64>) -> Self {
        Self { re: T::of(number.re), im: T::of(number.im) }
    }

    pub(crate) fn widen(self) -> Complex<f64> {
        Complex::new(self.re.into(), self.im.into())
    }
}

impl<V: Value> Point<V> {
    #[inline(always)]
    pub(crate) fn conjugate(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// Multiplies the real and the imaginary part by separate factors.
    #[inline(always)]
    pub(crate) fn scaled(self, [re, im]: [V; 2]) -> Self {
        Self { re: self.re * re, im: self.im * im }
    }

    /// `self * factor + term`, for a real factor.
    #[inline(always)]
    pub(crate) fn scaled_plus(self, factor: V, term: Self) -> Self {
        Self { re: self.re.times_plus(factor, term.re), im: self.im.times_plus(factor, term.im) }
    }

    /// `self - i * other` and `self + i * other`.
    #[inline(always)]
    pub(crate) fn minus_plus_i(self, other: Self) -> [Self; 2] {
        [
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        ]
    }
}

impl<V: Value> Add for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<V: Value> Sub for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<V: Value> Mul for Point<V> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re.times_minus(other.re, self.im * other.im),
            im: self.re.times_plus(other.im, self.im * other.re),
        }
    }
}
