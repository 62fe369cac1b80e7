//! Shuffles for AVX2, where a move between the two halves of a vector costs more than one within
//! them.
//!
//! So the lines are in the order that deinterleaving each half leaves them in, and a transposing
//! load brings each row into the half where it belongs.

use std::arch::x86_64::*;

use fearless_simd::{Avx2, SimdInto, f32x8, f64x4};

use super::lanes::Lanes;
use super::{MAX_LANES, Shuffles};
use crate::butterflies::unroll;

type Singles = Lanes<f32x8<Avx2>>;
type Doubles = Lanes<f64x4<Avx2>>;

/// Applies an intrinsic to two vectors.
macro_rules! shuffle {
    ($intrinsic:expr, $a:expr, $b:expr) => {{
        let (a, b) = ($a.0, $b.0);
        // SAFETY: the vectors prove that the processor has AVX2.
        Lanes(unsafe { $intrinsic(a.into(), b.into()) }.simd_into(a.simd))
    }};
}

/// Transposes the square of four by four in each half.
#[inline(always)]
fn transposed_halves([a, b, c, d]: [Singles; 4]) -> [Singles; 4] {
    let ([ab_low, ab_high], [cd_low, cd_high]) = (a.interleave(b), c.interleave(d));
    [
        shuffle!(_mm256_shuffle_ps::<0x44>, ab_low, cd_low),
        shuffle!(_mm256_shuffle_ps::<0xee>, ab_low, cd_low),
        shuffle!(_mm256_shuffle_ps::<0x44>, ab_high, cd_high),
        shuffle!(_mm256_shuffle_ps::<0xee>, ab_high, cd_high),
    ]
}

impl Shuffles for Singles {
    type Scalar = f32;
    const COLUMNS: usize = 4;

    #[inline(always)]
    fn line_of(lane: usize) -> usize {
        lane & 1 | (lane & 2) << 1 | (lane & 4) >> 1
    }

    #[inline(always)]
    fn in_line_order(self) -> Self {
        // SAFETY: the vector proves that the processor has AVX2.
        let pairs = unsafe { _mm256_permute4x64_pd::<0xd8>(_mm256_castps_pd(self.0.into())) };
        // SAFETY: as above.
        Lanes(unsafe { _mm256_castpd_ps(pairs) }.simd_into(self.0.simd))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [shuffle!(_mm256_unpacklo_ps, self, other), shuffle!(_mm256_unpackhi_ps, self, other)]
    }

    #[inline(always)]
    fn deinterleave(self, other: Self) -> [Self; 2] {
        [
            shuffle!(_mm256_shuffle_ps::<0x88>, self, other),
            shuffle!(_mm256_shuffle_ps::<0xdd>, self, other),
        ]
    }

    #[inline(always)]
    fn transposed(mut rows: [Self; MAX_LANES]) -> [Self; MAX_LANES] {
        let upper = transposed_halves([rows[0], rows[1], rows[2], rows[3]]);
        let lower = transposed_halves([rows[4], rows[5], rows[6], rows[7]]);
        unroll::<4>(
            #[inline(always)]
            |at| {
                rows[at] = shuffle!(_mm256_permute2f128_ps::<0x20>, upper[at], lower[at]);
                rows[at + 4] = shuffle!(_mm256_permute2f128_ps::<0x31>, upper[at], lower[at]);
            },
        );
        rows
    }

    #[inline(always)]
    unsafe fn read_columns(self, row_of_lane: impl Fn(usize) -> *const f32) -> [Self; MAX_LANES] {
        let (mut rows, mut columns) = ([self; 4], [self; MAX_LANES]);
        unroll::<4>(
            #[inline(always)]
            |lane| {
                // SAFETY: the caller's promise, and `self` proves that the processor has AVX2.
                let both = unsafe { _mm256_loadu2_m128(row_of_lane(lane + 4), row_of_lane(lane)) };
                rows[lane] = Lanes(both.simd_into(self.0.simd));
            },
        );
        [columns[0], columns[1], columns[2], columns[3]] = transposed_halves(rows);
        columns
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut f32) {
        // SAFETY: the caller's promise, and the processor has the instruction.
        unsafe { _mm256_stream_ps(to, self.0.into()) }
    }
}

impl Shuffles for Doubles {
    type Scalar = f64;
    const COLUMNS: usize = 2;

    #[inline(always)]
    fn line_of(lane: usize) -> usize {
        (lane & 1) << 1 | lane >> 1
    }

    #[inline(always)]
    fn in_line_order(self) -> Self {
        // SAFETY: the vector proves that the processor has AVX2.
        Lanes(unsafe { _mm256_permute4x64_pd::<0xd8>(self.0.into()) }.simd_into(self.0.simd))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [shuffle!(_mm256_unpacklo_pd, self, other), shuffle!(_mm256_unpackhi_pd, self, other)]
    }

    #[inline(always)]
    fn deinterleave(self, other: Self) -> [Self; 2] {
        self.interleave(other)
    }

    #[inline(always)]
    fn transposed(mut rows: [Self; MAX_LANES]) -> [Self; MAX_LANES] {
        let (upper, lower) = (rows[0].interleave(rows[1]), rows[2].interleave(rows[3]));
        unroll::<2>(
            #[inline(always)]
            |at| {
                rows[at] = shuffle!(_mm256_permute2f128_pd::<0x20>, upper[at], lower[at]);
                rows[at + 2] = shuffle!(_mm256_permute2f128_pd::<0x31>, upper[at], lower[at]);
            },
        );
        rows
    }

    #[inline(always)]
    unsafe fn read_columns(self, row_of_lane: impl Fn(usize) -> *const f64) -> [Self; MAX_LANES] {
        let mut columns = [self; MAX_LANES];
        unroll::<2>(
            #[inline(always)]
            |lane| {
                // SAFETY: the caller's promise, and `self` proves that the processor has AVX2.
                let both = unsafe { _mm256_loadu2_m128d(row_of_lane(lane + 2), row_of_lane(lane)) };
                columns[lane] = Lanes(both.simd_into(self.0.simd));
            },
        );
        [columns[0], columns[1]] = columns[0].interleave(columns[1]);
        columns
    }

    #[inline(always)]
    unsafe fn stream(self, to: *mut f64) {
        // SAFETY: the caller's promise, and the processor has the instruction.
        unsafe { _mm256_stream_pd(to, self.0.into()) }
    }
}
