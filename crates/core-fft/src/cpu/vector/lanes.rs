//! The vectors of `fearless_simd`, as [`Vector`]s.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::{Add, Mul, Neg, Sub};

use fearless_simd::prelude::*;

use super::{Shuffles, Vector};
use crate::arithmetic::Value;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::cpu) struct Lanes<V>(pub(in crate::cpu) V);

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<V: $trait<Output = V>> $trait for Lanes<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);

impl<V: Neg<Output = V>> Neg for Lanes<V> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! vectors {
    ($name:literal: $($vector:ty),*) => {$(
        impl Value for Lanes<$vector> {
            #[inline(always)]
            fn constant(self, number: f64) -> Self {
                self.splat(number as _)
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, term: Self) -> Self {
                Self(self.0.mul_add(factor.0, term.0))
            }

            #[inline(always)]
            fn times_minus(self, factor: Self, term: Self) -> Self {
                Self(self.0.mul_sub(factor.0, term.0))
            }
        }

        impl Vector for Lanes<$vector> {
            const NAME: &'static str = $name;

            #[inline(always)]
            fn enable<R>(self, body: impl FnOnce() -> R) -> R {
                self.0.simd.vectorize(
                    #[inline(always)]
                    || {
                        // A vector on the stack makes the compiler align the frame. Otherwise it
                        // spills registers to slots that may straddle two cache lines.
                        black_box(&mut MaybeUninit::<Self>::uninit());
                        body()
                    },
                )
            }

            #[inline(always)]
            fn splat(self, scalar: Self::Scalar) -> Self {
                Self(<$vector>::splat(self.0.simd, scalar))
            }

            #[inline(always)]
            fn reversed(self) -> Self {
                Self(self.0.reverse())
            }
        }
    )*};
}

/// For instruction sets that interleave whole vectors at the cost of any other shuffle.
macro_rules! whole_shuffles {
    ($($vector:ty, $scalar:ty $(, $stream:ident)?;)*) => {$(
        impl Shuffles for Lanes<$vector> {
            type Scalar = $scalar;

            #[inline(always)]
            fn interleave(self, other: Self) -> [Self; 2] {
                let (low, high) = self.0.interleave(other.0);
                [Self(low), Self(high)]
            }

            #[inline(always)]
            fn deinterleave(self, other: Self) -> [Self; 2] {
                let (even, odd) = self.0.deinterleave(other.0);
                [Self(even), Self(odd)]
            }

            $(
                #[inline(always)]
                unsafe fn stream(self, to: *mut $scalar) {
                    // SAFETY: the caller's promise, and the processor has the instruction.
                    unsafe { $stream(to, self.0.into()) }
                }
            )?
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm512_stream_pd, _mm512_stream_ps};

    use fearless_simd::{Avx2, Avx512, f32x8, f32x16, f64x4, f64x8};

    use super::*;

    vectors!("AVX2": f32x8<Avx2>, f64x4<Avx2>);
    vectors!("AVX-512": f32x16<Avx512>, f64x8<Avx512>);
    whole_shuffles!(f32x16<Avx512>, f32, _mm512_stream_ps; f64x8<Avx512>, f64, _mm512_stream_pd;);

    // With this, a processor that lacks AVX-512 still tests the code for its width.
    #[cfg(test)]
    vectors!("pairs of AVX2": f32x16<Avx2>);
    #[cfg(test)]
    whole_shuffles!(f32x16<Avx2>, f32;);
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use fearless_simd::{Neon, f32x4, f64x2};

    use super::*;

    vectors!("NEON": f32x4<Neon>, f64x2<Neon>);
    whole_shuffles!(f32x4<Neon>, f32; f64x2<Neon>, f64;);
}
