//! The vectors of AVX-512 and of AVX2. [`Vector`] says why the processor has their instructions.
//!
//! The instructions for the minimum and the maximum return their second operand if either is NaN.

use std::arch::x86_64::*;
use std::ops::{Add, Div, Mul, Sub};

use super::Vector;

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512);

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256);

macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl $operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the processor has the instructions.
                unsafe { Self($intrinsic(self.0, other.0)) }
            }
        }
    )*};
}
operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Avx2: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);

impl Avx512 {
    #[inline(always)]
    fn first_lanes(count: usize) -> __mmask16 {
        ((1_u32 << count) - 1) as __mmask16
    }
}

impl Avx2 {
    #[inline(always)]
    fn first_lanes(count: usize) -> __m256i {
        // SAFETY: the processor has the instructions.
        unsafe {
            _mm256_cmpgt_epi32(
                _mm256_set1_epi32(count as i32),
                _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
            )
        }
    }
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const TILE_WIDTH: usize = 4;

    #[inline(always)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the processor has the instructions.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm512_set1_ps(value)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { Self(_mm512_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { _mm512_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { Self(_mm512_maskz_loadu_ps(Self::first_lanes(count), from)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { _mm512_mask_storeu_ps(to, Self::first_lanes(count), self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
    }

    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm512_max_ps(low.0, self.0)) }
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm512_min_ps(high.0, self.0)) }
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe {
            let is_less = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, bound.0);
            Self(_mm512_mask_blend_ps(is_less, otherwise.0, then.0))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: the processor has the instructions.
        unsafe {
            let first = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
            [
                Self(_mm512_permutex2var_ps(self.0, first, other.0)),
                Self(_mm512_permutex2var_ps(self.0, second, other.0)),
            ]
        }
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0)))) }
    }
}

impl Vector for Avx2 {
    const LANES: usize = 8;
    const TILE_WIDTH: usize = 2;

    #[inline(always)]
    fn enable<R>(body: impl FnOnce() -> R) -> R {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: the processor has the instructions.
        unsafe { enabled(body) }
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm256_set1_ps(value)) }
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { Self(_mm256_loadu_ps(from)) }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { _mm256_storeu_ps(to, self.0) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { Self(_mm256_maskload_ps(from, Self::first_lanes(count))) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the processor has the instructions, and the caller vouches for the memory.
        unsafe { _mm256_maskstore_ps(to, Self::first_lanes(count), self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
    }

    #[inline(always)]
    fn at_least(self, low: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm256_max_ps(low.0, self.0)) }
    }

    #[inline(always)]
    fn at_most(self, high: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm256_min_ps(high.0, self.0)) }
    }

    #[inline(always)]
    fn if_less(self, bound: Self, then: Self, otherwise: Self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe {
            let is_less = _mm256_cmp_ps::<_CMP_LT_OQ>(self.0, bound.0);
            Self(_mm256_blendv_ps(otherwise.0, then.0, is_less))
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: the processor has the instructions.
        unsafe {
            let (low, high) =
                (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [
                Self(_mm256_permute2f128_ps::<0x20>(low, high)),
                Self(_mm256_permute2f128_ps::<0x31>(low, high)),
            ]
        }
    }

    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        // SAFETY: the processor has the instructions.
        unsafe { Self(_mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0)))) }
    }
}
