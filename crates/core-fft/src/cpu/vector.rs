//! The SIMD vector types of each processor. Each lane holds a different line.

use super::Engine;
use crate::arithmetic::{Real, Value};
use crate::planner::Pass;

/// The most lanes of any vector.
pub(super) const MAX_LANES: usize = 16;

/// A value of this type proves that the processor has its instructions.
pub(super) trait Vector: Value + Send + Sync + 'static {
    type Scalar: Real;
    const LANES: usize;
    const NAME: &'static str;

    /// Runs `body`, which is inlined, with this vector type's target features enabled.
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;
    fn splat(self, scalar: Self::Scalar) -> Self;
    fn interleave(self, other: Self) -> [Self; 2];
    fn deinterleave(self, other: Self) -> [Self; 2];
    /// A non-temporal store, which bypasses the cache.
    ///
    /// # Safety
    /// `to` is aligned and writable, and [`fence`] is called before anything else uses it.
    unsafe fn stream(self, to: *mut Self::Scalar);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::ops::{Add, Mul, Neg, Sub};

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, Avx512, Level, f32x8, f32x16, f64x4, f64x8};

    use super::*;
    use crate::cpu::lanes::AcrossLanes;

    #[derive(Clone, Copy)]
    #[repr(transparent)]
    struct Lanes<V>(V);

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
        ($engine:ident, $scalar:ty: $($vector:ty, $name:literal, $detect:ident, $stream:ident;)*) => {
            $(
                impl Value for Lanes<$vector> {
                    #[inline(always)]
                    fn constant(self, number: f64) -> Self {
                        self.splat(number as $scalar)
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
                    type Scalar = $scalar;
                    const LANES: usize = size_of::<$vector>() / size_of::<$scalar>();
                    const NAME: &'static str = $name;

                    #[inline(always)]
                    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
                        self.0.simd.vectorize(body)
                    }

                    #[inline(always)]
                    fn splat(self, scalar: $scalar) -> Self {
                        Self(<$vector>::splat(self.0.simd, scalar))
                    }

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

                    #[inline(always)]
                    unsafe fn stream(self, to: *mut $scalar) {
                        // SAFETY: the caller's promise, and the processor has the instruction.
                        unsafe { $stream(to, self.0.into()) }
                    }
                }
            )*

            /// An engine for each vector type that the processor supports and the pass suits,
            /// widest first.
            pub(in crate::cpu) fn $engine(pass: &Pass) -> impl Iterator<Item = Box<dyn Engine<$scalar>>> {
                let kinds: [fn(&Pass) -> Option<Box<dyn Engine<$scalar>>>; 2] = [$(|pass| {
                    let zero = Lanes(<$vector>::splat(Level::new().$detect()?, 0.0));
                    Some(Box::new(AcrossLanes::new(zero, pass)?))
                }),*];
                kinds.into_iter().filter_map(move |kind| kind(pass))
            }
        };
    }
    vectors!(engines_f32, f32:
        f32x16<Avx512>, "AVX-512", as_avx512, _mm512_stream_ps;
        f32x8<Avx2>, "AVX2", as_avx2, _mm256_stream_ps;
    );
    vectors!(engines_f64, f64:
        f64x8<Avx512>, "AVX-512", as_avx512, _mm512_stream_pd;
        f64x4<Avx2>, "AVX2", as_avx2, _mm256_stream_pd;
    );
}

#[cfg(target_arch = "x86_64")]
pub(super) use x86::{engines_f32, engines_f64};

/// Other processors have the vector code of `rustfft`.
#[cfg(not(target_arch = "x86_64"))]
mod portable {
    use super::*;

    pub(in crate::cpu) fn engines<T>(_: &Pass) -> impl Iterator<Item = Box<dyn Engine<T>>> {
        std::iter::empty()
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) use portable::{engines as engines_f32, engines as engines_f64};
